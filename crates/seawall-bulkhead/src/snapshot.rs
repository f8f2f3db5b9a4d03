use std::time::Duration;

/// A bulkhead at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BulkheadSnapshot {
    /// The most calls that it admits at once.
    pub limit: usize,
    /// The calls that hold a permit. It is above the limit for a while after that is lowered.
    pub in_flight: usize,
    /// The calls in its queue.
    pub waiting: usize,
    /// Calls rejected, since it was built, for want of a permit or a place in the queue.
    pub rejected_full: u64,
    /// Calls rejected, since it was built, after waiting for as long as they may.
    pub rejected_queue_timeout: u64,
    /// Calls rejected, since it was built, because their [`Scope`](seawall_core::Scope) had no time left.
    pub rejected_deadline_passed: u64,
    /// Calls that it would have rejected, and admitted because it is in shadow mode.
    pub shadowed: u64,
    /// Whether it is in shadow mode.
    pub shadow: bool,
    /// Whether it learns its limit.
    pub adaptive: bool,
    /// The mean latency with no queue, once an adaptive bulkhead has measured it.
    pub baseline: Option<Duration>,
}
