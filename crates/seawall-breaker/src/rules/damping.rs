//! What more is asked of a [damped](crate::Trip::damped) breaker that has closed lately.
//!
//! Errors just under the failure rate cross it by chance every few windows, and run into a streak
//! every few hundred calls. Each opening then loses seconds of calls that would mostly succeed.

use std::time::Duration;

use seawall_core::internal::Time;

use super::TripRules;
use crate::Counts;

/// A dependency is well again once its errors are under this share of the failure rate.
const WELL: f64 = 0.2;

/// One more failure makes a chance streak half as common. Two would find an outage too slowly at one
/// call a second, so the rest of the saving comes from [`HALVINGS`].
const LONGER_STREAK: u32 = 1;

/// How often the first cooldown is halved after a streak that may be chance.
pub(super) const HALVINGS: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub(super) struct Damping {
    /// Until then, the answers to the first calls may all still be on their way.
    pub(super) answers_due: Time,
}

impl Damping {
    /// For a breaker that closes `now`, after a trial that took `latency`.
    pub(super) fn new(now: Time, latency: Duration) -> Self {
        Self { answers_due: now + latency.saturating_mul(2) }
    }

    pub(super) fn is_over(trip: &TripRules, counts: Counts) -> bool {
        counts.calls >= trip.calls_needed().into() && !is_flaky(trip, counts.failures, counts.calls)
    }

    /// Whether enough failed before the present streak for that to be chance.
    pub(super) fn doubts_streak(trip: &TripRules, counts: Counts) -> bool {
        let before = |count: u64| count.saturating_sub(counts.consecutive);
        is_flaky(trip, before(counts.failures), before(counts.calls))
    }

    /// The rules that apply in `trip`'s place.
    pub(super) fn rules(trip: &TripRules, counts: Counts) -> TripRules {
        let longer = if Self::doubts_streak(trip, counts) { LONGER_STREAK } else { 0 };
        TripRules {
            failure_rate: trip.failure_rate.map(|rate| rate.midpoint(1.0)),
            consecutive: trip.consecutive.map(|streak| streak.saturating_add(longer)),
            ..*trip
        }
    }
}

fn is_flaky(trip: &TripRules, failures: u64, calls: u64) -> bool {
    trip.failure_rate.is_some_and(|rate| failures as f64 > WELL * rate * calls as f64)
}
