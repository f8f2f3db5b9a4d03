use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::{Admitted, Gate, Guard};
use seawall_core::protocol::Wraps;
use seawall_core::{Permit, Rejected};

use crate::limiter::Limiter;
use crate::waiter::QueueLimits;
use crate::{Acquire, AdaptiveBuilder, BulkheadFuture, BulkheadSnapshot};

/// A cap on the calls in flight to one dependency. Clones share its permits.
///
/// Put it in a [`BulkheadLayer`](crate::BulkheadLayer), [`run`](Self::run) a future under it, or
/// ask it by hand:
///
/// ```
/// # use seawall_bulkhead::Bulkhead;
/// # use seawall_core::Reason;
/// let bulkhead = Bulkhead::new("maps", 1);
///
/// let permit = bulkhead.try_acquire()?;
/// assert_eq!(bulkhead.try_acquire().unwrap_err().reason(), Reason::Full);
///
/// drop(permit);
/// assert_eq!(bulkhead.in_flight(), 0);
/// # Ok::<(), seawall_core::Rejected>(())
/// ```
///
/// It spawns no task, and needs a runtime only for a call that waits.
#[derive(Clone)]
pub struct Bulkhead(pub(crate) Arc<Limiter>);

impl Bulkhead {
    /// A bulkhead that holds up to `limit` calls. A limit of zero rejects them all, and no limit
    /// admits more than 2³⁰ − 1 at once.
    pub fn new(name: impl fmt::Display, limit: usize) -> Self {
        Self(Arc::new(Limiter::new(name.to_string().into(), usize::MAX, limit, Arc::default())))
    }

    /// A bulkhead that learns its limit from the latency of its calls, from 1 to 1,000.
    ///
    /// It admits all that the dependency can take, and sheds what would only wait in a queue there.
    /// It learns from verdicts, so [`record`](Permit::record) one on each permit that you take by
    /// hand, and put a timeout inside it.
    pub fn adaptive(name: impl fmt::Display) -> Self {
        Self::adaptive_builder(name).build().expect("the defaults are valid")
    }

    /// Starts an [adaptive](Self::adaptive) bulkhead with bounds of your own.
    pub fn adaptive_builder(name: impl fmt::Display) -> AdaptiveBuilder {
        AdaptiveBuilder::new(name.to_string().into())
    }

    /// Its name, as it appears in rejections and logs.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Takes a permit without waiting. Drop it to free the slot.
    ///
    /// # Errors
    ///
    /// If no permit is free.
    pub fn try_acquire(&self) -> Result<Permit, Rejected> {
        self.0.admit().map(Guard::into_permit)
    }

    /// Takes a permit, waiting in line for up to `wait` unless `length` callers already do.
    ///
    /// The line is joined at the first poll, and is served by [`Priority`](seawall_core::Priority) and
    /// then in order. A call that finds it full, or loses its place to a higher one, is rejected with
    /// [`Reason::Full`](seawall_core::Reason::Full), and one whose wait runs out with
    /// [`Reason::QueueTimeout`](seawall_core::Reason::QueueTimeout).
    pub fn acquire(&self, length: usize, wait: Duration) -> Acquire {
        Acquire { bulkhead: Arc::clone(&self.0), limits: QueueLimits { length, wait }, entry: None }
    }

    /// Runs `future` as one call, or rejects it unpolled. The permit is taken at the first poll.
    pub fn run<P, F, T, E>(&self, protocol: P, future: F) -> BulkheadFuture<F, P>
    where
        F: Future<Output = Result<T, E>>,
        P: Wraps<T, E>,
    {
        BulkheadFuture(Admitted::lazy(protocol, Arc::clone(&self.0), future))
    }

    /// Changes the limit under load.
    ///
    /// A higher one admits waiters at once. A lower one cancels nothing, and admits nothing until
    /// the calls in flight are below it. An adaptive bulkhead goes on learning from there, within
    /// its bounds.
    pub fn set_limit(&self, limit: usize) {
        self.0.set_limit(limit);
    }

    /// In shadow mode it admits, with no wait, the calls that find no permit free. They hold no
    /// permit. It counts those that its queue, if it has one, would have had no room for.
    ///
    /// This reaches every downstream that uses it.
    pub fn set_shadow(&self, shadow: bool) {
        self.0.with_ledger(|_| self.0.modes.set_for_all(shadow));
    }

    /// The most calls that it admits at once.
    pub fn limit(&self) -> usize {
        self.snapshot().limit
    }

    /// The calls that hold a permit.
    pub fn in_flight(&self) -> usize {
        self.0.gauge.read().in_flight()
    }

    /// Its load and its counts now.
    pub fn snapshot(&self) -> BulkheadSnapshot {
        self.0.snapshot()
    }
}

impl fmt::Debug for Bulkhead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulkhead").field("name", &self.name()).finish_non_exhaustive()
    }
}
