use std::time::Duration;

use seawall_core::Priority;
use seawall_ratelimit::Rate;
use tokio::time::Instant;

use super::Meter;
use super::bucket::Bucket;

/// The rates of a [`Downstream`](crate::Downstream) or an [`Inbound`](crate::Inbound) at one moment.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RateSnapshot {
    /// Its `rate`.
    pub calls: Option<BucketSnapshot>,
    /// Its `cost_rate`.
    pub cost: Option<BucketSnapshot>,
    /// This instance's share of them, if they are a fleet's.
    pub fleet_share: Option<f64>,
    /// The calls that are waiting for rate.
    pub waiting: usize,
    /// The calls that the provider last said were left, until that quota resets.
    pub remaining: Option<u64>,
    /// For how much longer the provider will take no call. Each endpoint has its own.
    pub paused_for: Option<Duration>,
}

/// One rate in a [`RateSnapshot`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BucketSnapshot {
    /// As it was set.
    pub rate: Rate,
    /// What this instance earns in a second.
    pub per_second: f64,
    /// What may go now. Below zero, it is a debt.
    pub available: f64,
}

impl Meter {
    /// `None` while it has nothing to enforce.
    pub(crate) fn snapshot(&self) -> Option<RateSnapshot> {
        let (state, now) = (self.state.lock(), Instant::now());
        let read = |it: &Bucket| BucketSnapshot {
            rate: it.rate,
            per_second: it.each_second(),
            available: it.level(now),
        };
        let provider = state.settings.follows_headers.then_some(&self.provider);
        state.settings.is_on().then(|| RateSnapshot {
            calls: state.calls.as_ref().map(read),
            cost: state.cost.as_ref().map(read),
            fleet_share: state.share(),
            waiting: state.seats.ahead_of(Priority::Low),
            remaining: provider.and_then(|it| it.remaining(now)),
            paused_for: provider.map(|it| it.pause(now)).filter(|pause| !pause.is_zero()),
        })
    }
}
