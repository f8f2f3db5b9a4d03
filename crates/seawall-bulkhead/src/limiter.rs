//! The state behind a [`Bulkhead`](crate::Bulkhead).

use std::sync::{Arc, OnceLock};
use std::task::Waker;

use seawall_core::internal::sync::{AtomicBool, AtomicUsize, Counter, Mutex, Ordering};
use seawall_core::internal::{Clock, Gate, Guard, Issuer, Ticket, WatcherId};
use seawall_core::{Reason, Rejected, Verdict};
use tokio::time::Instant;

use crate::BulkheadSnapshot;
use crate::adaptive::{Adaptive, Controller};
use crate::gauge::{BORROWS, Gauge, Reading, WAITING, WATCHED};
use crate::ledger::Ledger;

#[derive(Debug)]
pub(crate) struct Limiter {
    pub(crate) gauge: Gauge,
    pub(crate) ledger: Arc<Mutex<Ledger>>,
    /// The permits reserved for it. A lone bulkhead's floor is `usize::MAX`, so all are its own.
    /// This and the ceiling are `Relaxed`, because they change only under the ledger's lock.
    floor: AtomicUsize,
    ceiling: AtomicUsize,
    adaptive: Option<Box<Adaptive>>,
    /// `Relaxed`: a call that races a change of mode may go by either.
    shadow: AtomicBool,
    shadowed: Counter,
    /// Holds the calls that shadow mode let in, and that would have been in the queue.
    would_wait: OnceLock<Arc<Self>>,
    full: Refusal,
    queue_timeout: Refusal,
}

#[derive(Debug)]
struct Refusal {
    rejected: Rejected,
    count: Counter,
}

impl Refusal {
    #[cold]
    fn make(&self) -> Rejected {
        self.count.increment();
        let (name, reason) = (self.rejected.name(), self.rejected.reason());
        tracing::debug!(?name, ?reason, "bulkhead rejected a call");
        self.rejected.clone()
    }
}

impl Limiter {
    pub(crate) fn new(
        name: Arc<str>,
        floor: usize,
        ceiling: usize,
        ledger: Arc<Mutex<Ledger>>,
    ) -> Self {
        let clock = Clock::start();
        let refusal = |reason| Refusal {
            rejected: Rejected::by_clock(Arc::clone(&name), reason, clock),
            count: Counter::default(),
        };
        Self {
            gauge: Gauge::new(floor, ceiling),
            ledger,
            floor: AtomicUsize::new(floor),
            ceiling: AtomicUsize::new(ceiling),
            adaptive: None,
            shadow: AtomicBool::new(false),
            shadowed: Counter::default(),
            would_wait: OnceLock::new(),
            full: refusal(Reason::Full),
            queue_timeout: refusal(Reason::QueueTimeout),
        }
    }

    pub(crate) fn adaptive(name: Arc<str>, adaptive: Adaptive) -> Self {
        let fixed = Self::new(name, usize::MAX, adaptive.limit(), Arc::default());
        Self { adaptive: Some(Box::new(adaptive)), ..fixed }
    }

    pub(crate) fn name(&self) -> &str {
        self.full.rejected.name()
    }

    pub(crate) fn floor(&self) -> usize {
        self.floor.load(Ordering::Relaxed)
    }

    pub(crate) fn ceiling(&self) -> usize {
        self.ceiling.load(Ordering::Relaxed)
    }

    pub(crate) fn resize(&self, floor: usize, ceiling: usize, ledger: &mut Ledger) {
        self.ceiling.store(ceiling, Ordering::Relaxed);
        self.floor.store(floor, Ordering::Relaxed);
        ledger.resize(self);
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        if self.adapt(|controller| controller.set_limit(limit)).is_none() {
            self.set_ceiling(|| limit);
        }
    }

    pub(crate) fn set_shadow(&self, shadow: bool) {
        self.with_ledger(|_| self.shadow.store(shadow, Ordering::Relaxed));
    }

    #[inline]
    pub(crate) fn is_shadowing(&self) -> bool {
        self.shadow.load(Ordering::Relaxed)
    }

    /// Shadow mode's stand-in for a place in a line of `length`, which lasts as long as the call.
    #[cold]
    pub(crate) fn pretend_to_wait(&self, length: usize) -> Option<Guard<Self>> {
        let new = || Arc::new(Self::new("".into(), usize::MAX, usize::MAX, Arc::default()));
        let line = self.would_wait.get_or_init(new);
        line.gauge.add_if(|now| now.in_flight() < length && now.has_own_free()).ok()?;
        self.hold_back();
        Some(line.guard())
    }

    /// Deals with a call that gets neither a permit nor a place in line.
    #[cold]
    pub(crate) fn turn_away(&self) -> Result<Guard<Self>, Rejected> {
        if !self.is_shadowing() {
            return Err(self.refuse());
        }
        self.hold_back();
        self.shadowed.increment();
        Ok(Guard::inert())
    }

    fn set_ceiling(&self, ceiling: impl FnOnce() -> usize) {
        self.with_ledger(|ledger| self.resize(self.floor(), ceiling(), ledger));
    }

    /// Tells an adaptive bulkhead's controller something, and applies the limit that follows.
    #[inline]
    pub(crate) fn adapt<T>(&self, act: impl FnOnce(&mut Controller) -> T) -> Option<T> {
        self.adaptive.as_deref().map(|adaptive| self.adapt_slowly(adaptive, act))
    }

    #[inline(never)]
    fn adapt_slowly<T>(&self, adaptive: &Adaptive, act: impl FnOnce(&mut Controller) -> T) -> T {
        let (output, changed) = adaptive.update(act);
        if changed {
            self.set_ceiling(|| adaptive.limit());
        }
        output
    }

    pub(crate) fn snapshot(&self) -> BulkheadSnapshot {
        let baseline = self.adapt(|controller| controller.baseline());
        let ledger = self.ledger.lock();
        BulkheadSnapshot {
            limit: ledger.reach(self),
            in_flight: self.gauge.read().in_flight(),
            waiting: ledger.waiting(self),
            rejected_full: self.full.count.get(),
            rejected_queue_timeout: self.queue_timeout.count.get(),
            shadowed: self.shadowed.get(),
            shadow: self.is_shadowing(),
            adaptive: baseline.is_some(),
            baseline: baseline.flatten(),
        }
    }

    /// Runs `act` under the ledger's lock. Then, with the lock released, wakes whom it concerns.
    pub(crate) fn with_ledger<T>(&self, act: impl FnOnce(&mut Ledger) -> T) -> T {
        Ledger::with(&self.ledger, |ledger| {
            let output = act(ledger);
            ledger.tell_watchers(self);
            output
        })
    }

    /// Takes a permit, unless none is free or others wait for one.
    #[inline]
    pub(crate) fn try_take(&self) -> bool {
        match self.gauge.add_if(|now| now.has_own_free() && !now.has(WAITING | WATCHED)) {
            Ok(_) => true,
            Err(reading) => !is_plainly_full(reading) && self.take_slowly(),
        }
    }

    /// The guard for a permit that has been taken.
    #[inline]
    pub(crate) fn guard(self: &Arc<Self>) -> Guard<Self> {
        let ticket = self.adapt(|controller| controller.admit(self.gauge.read().in_flight()));
        // A fixed limit has no use for a verdict.
        Guard::new(Arc::clone(self), ticket.unwrap_or(Ticket { judged: true, ..Ticket::default() }))
    }

    /// Notes that a call found no permit free, whether it then waits or is rejected.
    #[inline]
    pub(crate) fn hold_back(&self) {
        self.adapt(Controller::hold_back);
    }

    pub(crate) fn time_out(&self) -> Rejected {
        self.queue_timeout.make()
    }

    #[inline(never)]
    fn has_room(&self) -> bool {
        self.ledger.lock().has_room(self)
    }

    #[inline(never)]
    fn take_slowly(&self) -> bool {
        self.with_ledger(|ledger| ledger.take(self))
    }

    #[inline(never)]
    fn release_slowly(&self) {
        self.with_ledger(|ledger| ledger.give_back(self));
    }
}

#[inline]
fn is_plainly_full(reading: Reading) -> bool {
    !reading.has_own_free() && !reading.has(BORROWS)
}

impl Issuer for Limiter {
    fn answered(&self, ticket: &mut Ticket) {
        self.adapt(|controller| controller.answered(ticket));
    }

    fn record(&self, ticket: &Ticket, verdict: Verdict) {
        self.adapt(|controller| controller.record(ticket, verdict));
    }

    #[inline]
    fn release(&self) {
        if self.gauge.remove_if(|now| now.excess() == 0 && !now.has(WAITING)).is_err() {
            self.release_slowly();
        }
    }
}

impl Gate for Limiter {
    #[inline]
    fn is_admitting(&self) -> bool {
        let reading = self.gauge.read();
        reading.has_own_free() || (reading.has(BORROWS) && self.has_room()) || self.is_shadowing()
    }

    #[inline]
    fn is_clear(&self) -> bool {
        self.is_admitting()
    }

    #[inline(always)]
    fn admit(self: &Arc<Self>) -> Result<Guard<Self>, Rejected> {
        if self.try_take() { Ok(self.guard()) } else { self.turn_away() }
    }

    fn refuse(&self) -> Rejected {
        self.hold_back();
        self.full.make()
    }

    fn park(&self, watcher: &mut WatcherId, waker: &Waker) -> Option<Instant> {
        let waker = waker.clone();
        // Not `with_ledger`, which would wake a caller that shadow mode lets park on a full bulkhead.
        let _replaced = self.ledger.lock().park(self, watcher, waker);
        None
    }

    fn unpark(&self, watcher: &WatcherId) {
        self.with_ledger(|ledger| ledger.unpark(watcher));
    }
}
