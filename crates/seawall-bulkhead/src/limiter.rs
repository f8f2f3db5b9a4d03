//! The state behind a [`Bulkhead`](crate::Bulkhead).

use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use seawall_core::internal::sync::{Counter, Mutex};
use seawall_core::internal::{Clock, Gate, Guard, Issuer, Ticket, WatcherId};
use seawall_core::{Reason, Rejected, Verdict};
use tokio::time::Instant;

use crate::BulkheadSnapshot;
use crate::adaptive::{Adaptive, Changed, Controller};
use crate::gauge::{BORROWS, Gauge, Reading, WAITING, WATCHED};
use crate::ledger::Ledger;
use crate::mode::Modes;

#[derive(Debug)]
pub(crate) struct Limiter {
    pub(crate) gauge: Gauge,
    pub(crate) ledger: Arc<Mutex<Ledger>>,
    adaptive: Option<Box<Adaptive>>,
    pub(crate) modes: Modes,
    shadowed: Counter,
    /// Holds the calls that shadow mode let in, and that would have been in the queue.
    would_wait: OnceLock<Arc<Self>>,
    full: Refusal,
    queue_timeout: Refusal,
    /// Made when first needed, since most calls have no scope.
    deadline_passed: OnceLock<Box<Refusal>>,
}

/// What a call that was admitted holds. Whoever is given one must vacate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Slot {
    /// One of the bulkhead's permits.
    Permit,
    /// In shadow mode, the place in the queue that the call would have had, until it ends.
    WouldWait,
    /// Nothing: only shadow mode lets the call through.
    WouldBeRejected,
}

#[derive(Debug)]
struct Refusal {
    rejected: Rejected,
    count: Counter,
}

impl Refusal {
    fn new(name: Arc<str>, reason: Reason) -> Self {
        Self {
            rejected: Rejected::by_clock(name, reason, Clock::start()),
            count: Counter::default(),
        }
    }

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
        let refusal = |reason| Refusal::new(Arc::clone(&name), reason);
        Self {
            gauge: Gauge::new(floor, ceiling),
            ledger,
            adaptive: None,
            modes: Modes::default(),
            shadowed: Counter::default(),
            would_wait: OnceLock::new(),
            full: refusal(Reason::Full),
            queue_timeout: refusal(Reason::QueueTimeout),
            deadline_passed: OnceLock::new(),
        }
    }

    pub(crate) fn adaptive(name: Arc<str>, adaptive: Adaptive) -> Self {
        let fixed = Self::new(name, usize::MAX, adaptive.limit(), Arc::default());
        Self { adaptive: Some(Box::new(adaptive)), ..fixed }
    }

    pub(crate) fn name(&self) -> &str {
        self.full.rejected.name()
    }

    pub(crate) fn set_limit(&self, limit: usize) {
        if self.adapt(|controller| controller.set_limit(limit)).is_none() {
            self.set_ceiling(|| limit);
        }
    }

    /// Deals with a call that gets no permit, and will not wait. In shadow mode it may take one of
    /// `queue_length` places that stand for the queue.
    #[cold]
    pub(crate) fn turn_away(&self, shadow: bool, queue_length: usize) -> Result<Slot, Rejected> {
        if !shadow {
            return Err(self.refuse());
        }
        self.hold_back();
        let has_room = |now: Reading| now.in_flight() < queue_length && now.has_own_free();
        if queue_length > 0 && self.would_wait().gauge.add_if(has_room).is_ok() {
            return Ok(Slot::WouldWait);
        }
        self.shadowed.increment();
        Ok(Slot::WouldBeRejected)
    }

    fn would_wait(&self) -> &Arc<Self> {
        let new = || Arc::new(Self::new("".into(), usize::MAX, usize::MAX, Arc::default()));
        self.would_wait.get_or_init(new)
    }

    #[inline]
    pub(crate) fn vacate(&self, slot: Slot) {
        match slot {
            Slot::Permit => self.release(),
            Slot::WouldWait => self.would_wait().release(),
            Slot::WouldBeRejected => {}
        }
    }

    fn set_ceiling(&self, ceiling: impl FnOnce() -> usize) {
        self.with_ledger(|ledger| ledger.resize(&self.gauge, self.gauge.floor(), ceiling()));
    }

    /// Tells an adaptive bulkhead's controller something, and applies the limit that follows.
    pub(crate) fn adapt<T>(&self, act: impl FnOnce(&mut Controller) -> T) -> Option<T> {
        let mut output = None;
        self.tell(|adaptive| {
            let (result, changed) = adaptive.update(act);
            output = Some(result);
            changed
        });
        output
    }

    #[inline]
    fn tell(&self, act: impl FnOnce(&Adaptive) -> Changed) {
        if let Some(adaptive) = &self.adaptive {
            self.tell_adaptive(adaptive, act);
        }
    }

    /// Kept out of line, so that a fixed limit's calls stay small.
    #[inline(never)]
    fn tell_adaptive(&self, adaptive: &Adaptive, act: impl FnOnce(&Adaptive) -> Changed) {
        if let Changed(true) = act(adaptive) {
            self.set_ceiling(|| adaptive.limit());
        }
    }

    pub(crate) fn snapshot(&self) -> BulkheadSnapshot {
        let baseline = self.adapt(|controller| controller.baseline());
        let ledger = self.ledger.lock();
        BulkheadSnapshot {
            limit: ledger.reach(&self.gauge),
            in_flight: self.gauge.read().in_flight(),
            waiting: ledger.waiting(&self.gauge),
            rejected_full: self.full.count.get(),
            rejected_queue_timeout: self.queue_timeout.count.get(),
            rejected_deadline_passed: self.deadline_passed.get().map_or(0, |it| it.count.get()),
            shadowed: self.shadowed.get(),
            shadow: self.modes.plain(),
            adaptive: baseline.is_some(),
            baseline: baseline.flatten(),
        }
    }

    /// Runs `act` under the ledger's lock. Then, with the lock released, wakes whom it concerns.
    pub(crate) fn with_ledger<T>(&self, act: impl FnOnce(&mut Ledger) -> T) -> T {
        Ledger::with(&self.ledger, |ledger| {
            let output = act(ledger);
            ledger.tell_watchers(&self.gauge);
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

    /// Fills in the ticket of a call that has a permit, and starts now. A fixed limit needs none.
    #[inline]
    pub(crate) fn start(&self, ticket: &mut Ticket) {
        self.tell(|adaptive| adaptive.start(ticket, || self.gauge.read().in_flight()));
    }

    /// Starts the call that holds `slot`, under a guard that vacates it.
    #[inline]
    pub(crate) fn guard(self: &Arc<Self>, slot: Slot) -> Guard<Self> {
        match slot {
            Slot::Permit => {
                let mut ticket = Ticket::NO_VERDICT;
                self.start(&mut ticket);
                Guard::new(Arc::clone(self), ticket)
            }
            Slot::WouldWait => Guard::new(Arc::clone(self.would_wait()), Ticket::NO_VERDICT),
            Slot::WouldBeRejected => Guard::inert(),
        }
    }

    /// Notes that a call found no permit free, whether it then waits or is rejected.
    #[inline]
    pub(crate) fn hold_back(&self) {
        self.tell(Adaptive::hold_back);
    }

    pub(crate) fn time_out(&self) -> Rejected {
        self.queue_timeout.make()
    }

    /// The rejection of a waiter that lost its place.
    pub(crate) fn displace(&self) -> Rejected {
        self.full.make()
    }

    pub(crate) fn expire(&self) -> Rejected {
        let new = || Box::new(Refusal::new(self.name().into(), Reason::DeadlinePassed));
        self.deadline_passed.get_or_init(new).make()
    }

    /// The latency with no queue or else zero, and whether the limit is probing. This takes no lock.
    pub(crate) fn progress(&self) -> (Duration, bool) {
        self.adaptive.as_deref().map(Adaptive::progress).unwrap_or_default()
    }

    #[inline(never)]
    fn has_room(&self) -> bool {
        self.ledger.lock().has_room(&self.gauge)
    }

    #[inline(never)]
    fn take_slowly(&self) -> bool {
        self.with_ledger(|ledger| ledger.take(&self.gauge))
    }

    #[inline(never)]
    fn release_slowly(&self) {
        self.with_ledger(|ledger| ledger.give_back(&self.gauge));
    }
}

#[inline]
fn is_plainly_full(reading: Reading) -> bool {
    !reading.has_own_free() && !reading.has(BORROWS)
}

impl AsRef<Gauge> for Limiter {
    fn as_ref(&self) -> &Gauge {
        &self.gauge
    }
}

impl Issuer for Limiter {
    fn answered(&self, ticket: &mut Ticket) {
        self.tell(|adaptive| adaptive.answered(ticket));
    }

    fn record(&self, ticket: &Ticket, verdict: Verdict) {
        self.tell(|adaptive| adaptive.record(ticket, verdict));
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
        reading.has_own_free() || (reading.has(BORROWS) && self.has_room()) || self.modes.plain()
    }

    #[inline]
    fn is_clear(&self) -> bool {
        self.is_admitting()
    }

    #[inline(always)]
    fn admit(self: &Arc<Self>) -> Result<Guard<Self>, Rejected> {
        if self.try_take() {
            return Ok(self.guard(Slot::Permit));
        }
        self.turn_away(self.modes.plain(), 0).map(|slot| self.guard(slot))
    }

    fn refuse(&self) -> Rejected {
        self.hold_back();
        self.full.make()
    }

    fn park(&self, watcher: &mut WatcherId, waker: &Waker) -> Option<Instant> {
        let waker = waker.clone();
        // Not `with_ledger`, which would wake a caller that shadow mode lets park on a full bulkhead.
        let _replaced = self.ledger.lock().park(&self.gauge, watcher, waker);
        None
    }

    fn unpark(&self, watcher: &WatcherId) {
        self.with_ledger(|ledger| ledger.unpark(watcher));
    }
}
