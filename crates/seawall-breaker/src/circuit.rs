//! The machine made safe to share: a lock around it, a clock, and a way past both when healthy.

use std::sync::Arc;
use std::task::Waker;

use seawall_core::internal::sync::{Counter, Mutex};
use seawall_core::internal::{
    Clock, Gate, Guard, Issuer, Listener, Outbox, PackedTicket, Ticket, Time, WatcherId, Watchers,
    wake,
};
use seawall_core::{Outcome, Reason, Rejected, Verdict};
use tokio::time::Instant;

use crate::report::TransitionLog;
use crate::rules::{Machine, Settings};
use crate::summary::{Summary, Tally};
use crate::{CircuitBreakerSnapshot, Transition};

/// The state behind a breaker.
///
/// The order is fixed. What calls write is beside the reference count, and what they only read is
/// further on, in a cache line that every core can keep.
#[derive(Debug)]
#[repr(C)]
pub struct Circuit {
    tally: Tally,
    rejections: Counter,
    shadowed: Counter,
    pub(crate) outbox: Outbox<Transition>,
    summary: Summary,
    clock: Clock,
    rejected: Rejected,
    locked: Mutex<Locked>,
}

#[derive(Debug)]
struct Locked {
    machine: Machine,
    watchers: Watchers,
    /// Every watcher has an alarm set no later than this.
    watched_until: Time,
    log: Option<Arc<TransitionLog>>,
}

impl Circuit {
    pub(crate) fn new(
        name: Arc<str>,
        settings: Settings,
        rng: fastrand::Rng,
        listeners: Vec<Listener<Transition>>,
    ) -> Self {
        let (clock, tally) = (Clock::start(), Tally::default());
        let machine = Machine::new(Arc::clone(&name), settings, rng);
        Self {
            summary: Summary::new(&machine.outlook(), &tally),
            tally,
            clock,
            rejected: Rejected::by_clock(name, Reason::Open, clock),
            rejections: Counter::default(),
            shadowed: Counter::default(),
            locked: Mutex::new(Locked {
                machine,
                watchers: Watchers::default(),
                watched_until: Time::ZERO,
                log: None,
            }),
            outbox: Outbox::new(listeners),
        }
    }

    pub(crate) fn name(&self) -> &str {
        self.rejected.name()
    }

    pub(crate) fn snapshot(&self) -> CircuitBreakerSnapshot {
        let snapshot = self.quiet_snapshot();
        self.notify();
        snapshot
    }

    /// This runs no listener, so the caller may hold a lock, inside `defer_wakes`.
    pub fn quiet_snapshot(&self) -> CircuitBreakerSnapshot {
        let (mut snapshot, _) = self.update(Machine::snapshot);
        snapshot.totals.rejected = self.rejections.get();
        snapshot.totals.shadowed = self.shadowed.get();
        snapshot
    }

    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.summary.is_at_rest()
    }

    /// Its settings, and whether it is set to shadow mode. This runs no listener.
    pub fn settings(&self) -> (Settings, bool) {
        self.locked.lock().machine.settings()
    }

    /// A number that changes whenever its state does, or an override begins or ends.
    pub fn period(&self) -> u32 {
        self.summary.period()
    }

    /// Whether it is in shadow mode, with no override in force.
    #[inline]
    pub fn is_shadowing(&self) -> bool {
        self.summary.is_shadowing()
    }

    /// Whether the rules would admit a call, whatever the mode.
    #[inline]
    pub fn rules_admit(&self) -> bool {
        self.summary.admits_freely()
            || self.summary.is_admitting(&self.clock).unwrap_or_else(|| self.is_admitting_slowly())
    }

    /// Admits a call, and fills in its ticket unless only shadow mode lets it through. Returning the
    /// ticket instead would cost a tenth of a call, in stalls on the copy.
    #[inline(always)]
    pub fn enter(&self, ticket: &mut Ticket) -> Result<(), Rejected> {
        let Some(admitted) = self.summary.admit(&self.clock) else {
            return self.enter_slowly(ticket);
        };
        *ticket = admitted;
        Ok(())
    }

    #[inline(never)]
    fn enter_slowly(&self, ticket: &mut Ticket) -> Result<(), Rejected> {
        let Some(admitted) = self.admit_slowly() else { return self.turn_away() };
        *ticket = admitted;
        Ok(())
    }

    /// Stops applying `overdue_after` to a call, whose owner will do so. False if it was not applied.
    pub fn unlist(&self, ticket: &mut Ticket) -> bool {
        ticket.listed && self.with_machine(|machine| machine.unlist(ticket))
    }

    /// Ends a call whose verdict belongs in the totals, and is no evidence for the rules.
    pub fn count_only(&self, ticket: &mut Ticket, verdict: Verdict) {
        if !std::mem::replace(&mut ticket.judged, true) {
            self.with_machine(|machine| machine.count_only(ticket, verdict));
        }
    }

    /// Counts a call that the rules do not admit. `Ok` if shadow mode lets it through.
    #[cold]
    pub fn turn_away(&self) -> Result<(), Rejected> {
        if !self.is_shadowing() {
            return Err(self.refuse());
        }
        self.shadowed.increment();
        Ok(())
    }

    /// Tells the log and the listeners of the transitions that they have not heard of.
    pub fn notify(&self) {
        self.outbox.deliver(|transition| {
            let log = self.locked.lock().log.clone();
            transition.log(self.is_shadowing(), log.as_deref());
        });
    }

    /// It belongs to a downstream. The first log stays.
    pub fn log_to(&self, log: &Arc<TransitionLog>) {
        self.locked.lock().log.get_or_insert_with(|| Arc::clone(log));
    }

    /// Brings the machine up to date and runs `act` on it. Then, with the lock released, tells
    /// whoever needs to know what changed.
    pub(crate) fn with_machine<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> T {
        let (output, changed_state) = self.update(act);
        if changed_state {
            self.notify();
        }
        output
    }

    /// As [`with_machine`](Self::with_machine), but only says whether there is cause to notify.
    pub(crate) fn update<T>(&self, act: impl FnOnce(&mut Machine) -> T) -> (T, bool) {
        let now = self.clock.now();
        let mut locked = self.locked.lock();
        let Locked { machine, watchers, watched_until, .. } = &mut *locked;

        let was_admitting = machine.is_admitting() || machine.is_shadowing();
        machine.add_successes(self.tally.suspend());
        machine.advance(now);
        let output = act(machine);

        let outlook = machine.outlook();
        self.rejected.set_retry_at(outlook.retry_at);
        self.summary.publish(&outlook, &self.tally);
        let news = (outlook.admitting || outlook.shadow) != was_admitting
            || outlook.holds_until < *watched_until;
        let wakers = news.then(|| {
            *watched_until = Time::ZERO;
            watchers.take_all()
        });
        let transitions = machine.take_transitions();
        let changed = !transitions.is_empty();
        if changed {
            self.outbox.post(transitions);
        }
        drop(locked);

        wakers.into_iter().flatten().for_each(wake);
        (output, changed)
    }

    #[inline(never)]
    fn is_admitting_slowly(&self) -> bool {
        self.with_machine(|machine| machine.is_admitting())
    }

    #[cold]
    #[inline(never)]
    fn admit_otherwise(&self) -> Option<Ticket> {
        self.summary.admit(&self.clock).or_else(|| self.admit_slowly())
    }

    #[inline(never)]
    fn admit_slowly(&self) -> Option<Ticket> {
        let refused = self.summary.is_admitting(&self.clock) == Some(false);
        if refused { None } else { self.with_machine(Machine::admit) }
    }

    #[inline(never)]
    fn record_slowly(&self, ticket: &Ticket, verdict: Verdict) {
        let is_timely = || self.summary.is_timely(ticket.stopwatch, &self.clock);
        if !(is_routine(ticket, verdict) && self.tally.count(ticket.period, is_timely)) {
            self.with_machine(|machine| machine.record(ticket, verdict));
        }
    }
}

#[inline]
fn is_routine(ticket: &Ticket, verdict: Verdict) -> bool {
    verdict.outcome() == Outcome::Success && !ticket.listed
}

impl Issuer for Circuit {
    fn answered(&self, ticket: &mut Ticket) {
        // Only the machine gives out serial numbers, and only to calls that it must hear from.
        if ticket.serial == 0 {
            ticket.stopwatch.stop(self.clock.now());
        } else {
            self.with_machine(|machine| machine.answered(ticket));
        }
    }

    #[inline]
    fn record(&self, ticket: &Ticket, verdict: Verdict) {
        if !(is_routine(ticket, verdict) && self.count_success(ticket.period)) {
            self.record_slowly(ticket, verdict);
        }
    }

    #[inline(always)]
    fn count_success(&self, period: u32) -> bool {
        self.tally.count(period, || false)
    }

    #[inline]
    fn release(&self) {}
}

impl Gate for Circuit {
    #[inline(always)]
    fn is_admitting(&self) -> bool {
        self.rules_admit() || self.is_shadowing()
    }

    #[inline]
    fn is_clear(&self) -> bool {
        self.summary.admits_freely()
    }

    #[inline(always)]
    fn admit(self: &Arc<Self>) -> Result<Guard<Self>, Rejected> {
        // Each arm packs its own ticket, so that the plain one's is a constant but for the period.
        let ticket: PackedTicket = match self.summary.admit_plainly() {
            Some(ticket) => ticket.into(),
            None => match self.admit_otherwise() {
                Some(ticket) => ticket.into(),
                None => return self.turn_away().map(|()| Guard::inert()),
            },
        };
        Ok(Guard::new(Arc::clone(self), ticket))
    }

    #[inline(always)]
    fn refuse(&self) -> Rejected {
        self.rejections.increment();
        tracing::debug!(name = ?self.name(), "circuit breaker rejected a call");
        self.rejected.clone()
    }

    #[cold]
    fn inner_failed(self: &Arc<Self>) {
        self.with_machine(|machine| {
            if let Some(ticket) = machine.admit() {
                machine.record(&ticket, Outcome::Failure.into());
            }
        });
    }

    fn park(&self, watcher: &mut WatcherId, waker: &Waker) -> Option<Instant> {
        let waker = waker.clone();
        let mut locked = self.locked.lock();
        let holds_until = locked.machine.outlook().holds_until;
        locked.watched_until = locked.watched_until.max(holds_until);
        let _replaced = locked.watchers.insert(watcher, waker);
        drop(locked);
        self.clock.instant(holds_until)
    }

    fn unpark(&self, watcher: &WatcherId) {
        let _removed = self.locked.lock().watchers.remove(watcher);
    }
}
