//! The rates of a downstream or an inbound, in JSON.

use seawall::{BucketSnapshot, RateSnapshot};
use serde::Serialize;

#[derive(Serialize)]
pub(crate) struct RateStatus {
    calls: Option<Bucket>,
    cost: Option<Bucket>,
    fleet_share: Option<f64>,
    waiting: usize,
    remaining: Option<u64>,
    paused_seconds_left: Option<f64>,
}

#[derive(Serialize)]
struct Bucket {
    per_second: f64,
    available: f64,
}

impl RateStatus {
    pub(crate) fn of(rate: &RateSnapshot) -> Self {
        let &RateSnapshot { calls, cost, fleet_share, waiting, remaining, paused_for, .. } = rate;
        let bucket =
            |it: BucketSnapshot| Bucket { per_second: it.per_second, available: it.available };
        let paused_seconds_left = paused_for.map(|time| time.as_secs_f64());
        Self {
            calls: calls.map(bucket),
            cost: cost.map(bucket),
            fleet_share,
            waiting,
            remaining,
            paused_seconds_left,
        }
    }
}
