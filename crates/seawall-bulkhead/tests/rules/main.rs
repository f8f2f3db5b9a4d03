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

use seawall_bulkhead::Bulkhead;
use seawall_core::Permit;

/// Takes every permit that is free.
fn fill(bulkhead: &Bulkhead) -> Vec<Permit> {
    std::iter::from_fn(|| bulkhead.try_acquire().ok()).take(10_000).collect()
}
