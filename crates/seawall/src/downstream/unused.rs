//! Warnings for a setting that can have no effect. A reload may bring one at any time, so calls look.

use std::sync::atomic::Ordering::Relaxed;

use super::{CallSettings, Parts};
use crate::retry::Replay;

#[derive(Clone, Copy)]
pub(super) enum Unused {
    Retries,
    Hedge,
    RetryMark,
    HedgeMark,
    ByRun,
    CostRate,
    CostMark,
    Headers,
}

impl Unused {
    fn advice(self) -> &'static str {
        match self {
            Self::Retries => {
                "`retry` has no effect on a layer that cannot copy requests: use `retry_methods` for gRPC, and `replay_with` for any other service"
            }
            Self::Hedge => {
                "`hedge` has no effect on a layer that cannot tell which requests are safe to race, or cannot copy them: use `hedge_if`, and `replay_with` unless it is HTTP or gRPC"
            }
            Self::RetryMark => "`retry_methods` has no effect until the downstream has `retry` set",
            Self::HedgeMark => {
                "`hedge_if` and `call_hedged` send no hedge until the downstream has `hedge` set"
            }
            Self::ByRun => {
                "`retry` and `hedge` have no effect on `run`, since a future can be run only once: use `call` or `call_hedged`"
            }
            Self::CostRate => {
                "`cost_rate` charges a call nothing until it is settled, unless the layer or the `call` is given a `cost`"
            }
            Self::CostMark => "`cost` has no effect until the downstream has `cost_rate` set",
            Self::Headers => {
                "`follow_rate_headers` has no effect unless the protocol is HTTP or gRPC"
            }
        }
    }
}

impl Parts {
    /// Each is logged once for a downstream and all of its keys.
    #[cold]
    pub(super) fn warn_of(&self, unused: Unused) {
        let bit = 1 << unused as u8;
        if self.journal.warned.load(Relaxed) & bit == 0
            && self.journal.warned.fetch_or(bit, Relaxed) & bit == 0
        {
            tracing::warn!(downstream = ?self.name, "{}", unused.advice());
        }
    }

    pub(super) fn check_layer<P, Req, C: Replay<P, Req>>(&self, settings: &CallSettings) {
        let (has_retries, has_hedge) = (settings.retries.is_some(), settings.hedge.is_some());
        let checks = [
            (Unused::Retries, has_retries && !C::COPIES),
            (Unused::Hedge, has_hedge && !(C::COPIES && C::RACES)),
            (Unused::RetryMark, !has_retries && C::MARKS_REPEATS),
            (Unused::HedgeMark, !has_hedge && C::MARKS_RACES),
        ];
        checks.into_iter().filter(|check| check.1).for_each(|(unused, _)| self.warn_of(unused));
    }
}
