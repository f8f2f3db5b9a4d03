//! The breaker's rules: plain types that are handed the time and return decisions. There is no
//! clock, lock, log or future here.

mod damping;
mod evidence;
mod machine;
mod overdue;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod settings;
mod trials;
mod window;

use seawall_core::{Outcome, Verdict};

pub(crate) use self::machine::{Machine, Outlook};
pub use self::settings::{Settings, TripRules};

/// A success or a failure. Other outcomes are not evidence.
#[derive(Clone, Copy, Debug, Default)]
struct CallResult {
    failed: bool,
    slow: bool,
    timed_out: bool,
}

impl CallResult {
    fn of(verdict: Verdict, slow: bool) -> Option<Self> {
        let failed = match verdict.outcome() {
            Outcome::Success => false,
            Outcome::Failure => true,
            _ => return None,
        };
        Some(Self { failed, slow, timed_out: verdict.is_timeout() })
    }
}
