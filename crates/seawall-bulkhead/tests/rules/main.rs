//! The bulkhead's rules, through its handle and its layer, in paused time.

mod keyed;
mod limit;
mod pool;
mod pool_gain;
mod queue;
mod readiness;
mod shadow;
mod sizing;
mod workloads;

use std::time::SystemTime;

use seawall_bulkhead::{AdaptiveBuilder, Bulkhead};
use seawall_core::Permit;

/// Its dips do not depend on the time of day.
fn adaptive() -> AdaptiveBuilder {
    Bulkhead::adaptive_builder("test").wall_clock(SystemTime::UNIX_EPOCH)
}

/// Takes every permit that is free.
fn fill(bulkhead: &Bulkhead) -> Vec<Permit> {
    std::iter::from_fn(|| bulkhead.try_acquire().ok()).take(10_000).collect()
}
