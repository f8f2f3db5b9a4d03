//! A limit that learns from latency.
//!
//! It holds mean latency a little above a [baseline], judging one [round] of calls at a time. Only
//! less load can tell a queue from a dependency that has become slower. So before any large cut, and
//! [now and then](schedule) while it is shedding anyway, it [dips](dip) and measures.
//!
//! All but this file, [`hung`] and the builder are pure: they are handed the time, and return decisions.

mod baseline;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod bounds;
mod builder;
mod controller;
mod dip;
mod hung;
mod round;
mod schedule;
mod spread;
mod steering;
#[cfg(test)]
mod testing;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32};
use std::time::Duration;

use seawall_core::internal::sync::{AtomicUsize, Mutex};
use seawall_core::internal::{AtomicTime, Clock, Stopwatch, Ticket, Time};
use seawall_core::{Outcome, Verdict};

pub use self::bounds::Bounds;
pub use self::builder::AdaptiveBuilder;
pub(crate) use self::controller::Controller;
use self::hung::Unanswered;

/// A [`Controller`] made safe to share. Only the calls of a round take its lock and read the clock.
///
/// Everything is `Relaxed`. A call that reads a stale flag is only left out of a round, or takes the
/// lock for nothing. Whoever applies `limit` reads it under the ledger's lock, which orders it.
#[derive(Debug)]
pub(crate) struct Adaptive {
    controller: Mutex<Controller>,
    limit: AtomicUsize,
    /// Zero, until it has one.
    baseline: AtomicTime,
    is_probing: AtomicBool,
    /// Whether a round is taking calls.
    is_sampling: AtomicBool,
    /// The controller is told when this many more calls that are in no round have answered.
    countdown: AtomicI64,
    /// Calls that found no permit free, of which it has not been told.
    held_back: AtomicU32,
    /// From when it wants to be told that a call was held back or failed.
    due: AtomicTime,
    unanswered: Unanswered,
    clock: Clock,
}

/// Whether the limit has changed, and must be applied.
#[must_use]
pub(crate) struct Changed(pub(crate) bool);

impl Adaptive {
    fn new(controller: Controller) -> Self {
        Self {
            limit: AtomicUsize::new(controller.limit(0)),
            is_probing: AtomicBool::new(controller.is_probing()),
            controller: Mutex::new(controller),
            baseline: AtomicTime::new(Time::ZERO),
            is_sampling: AtomicBool::new(true),
            countdown: AtomicI64::new(0),
            held_back: AtomicU32::new(0),
            due: AtomicTime::new(Time::ZERO),
            unanswered: Unanswered::default(),
            clock: Clock::start(),
        }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Relaxed)
    }

    pub(crate) fn progress(&self) -> (Duration, bool) {
        (self.baseline.get().since(Time::ZERO), self.is_probing.load(Relaxed))
    }

    /// Fills in the ticket of a call that starts now.
    #[inline]
    pub(crate) fn start(&self, ticket: &mut Ticket, in_flight: impl FnOnce() -> usize) -> Changed {
        *ticket = Ticket { awaits_head: true, ..Ticket::default() };
        let changed = match self.is_sampling.load(Relaxed) {
            true => {
                self.update(|it| {
                    it.admit(ticket, in_flight().saturating_sub(self.unanswered.hung()))
                })
                .1
            }
            false => Changed(false),
        };
        ticket.serial = self.unanswered.add().into();
        changed
    }

    /// A call counts at its head, so that a long body cannot hold up a round.
    pub(crate) fn answered(&self, ticket: &mut Ticket) -> Changed {
        let changed = self.record(ticket, Outcome::Success.into());
        (ticket.awaits_head, ticket.stopwatch) = (false, Stopwatch::Off);
        changed
    }

    #[inline]
    pub(crate) fn record(&self, ticket: &Ticket, verdict: Verdict) -> Changed {
        let was_hung = ticket.awaits_head && self.unanswered.remove(ticket.serial as u32);
        let is_in_round = matches!(ticket.stopwatch, Stopwatch::Running(_));
        if is_in_round || was_hung || (verdict.is_timeout() && !ticket.awaits_head) {
            return self.update(|it| it.record(ticket, verdict, was_hung)).1;
        }
        match verdict.outcome() {
            Outcome::Success if ticket.awaits_head && self.countdown.fetch_sub(1, Relaxed) == 1 => {
                self.update(Controller::counted_down).1
            }
            Outcome::Failure => self.update_if_due(),
            _ => Changed(false),
        }
    }

    pub(crate) fn hold_back(&self) -> Changed {
        self.held_back.fetch_add(1, Relaxed);
        self.update_if_due()
    }

    fn update_if_due(&self) -> Changed {
        if self.clock.now() < self.due.get() {
            Changed(false)
        } else {
            self.update(Controller::stir).1
        }
    }

    #[inline(never)]
    pub(crate) fn update<T>(&self, act: impl FnOnce(&mut Controller) -> T) -> (T, Changed) {
        let now = self.clock.now();
        let mut controller = self.controller.lock();
        controller.hold_back(self.held_back.swap(0, Relaxed));
        controller.advance(now, || self.unanswered.age());
        let output = act(&mut controller);

        self.is_sampling.store(controller.is_sampling(), Relaxed);
        self.due.set(controller.due());
        self.baseline.set(Time::ZERO + controller.baseline().unwrap_or_default());
        self.is_probing.store(controller.is_probing(), Relaxed);
        if let Some(answers) = controller.take_countdown() {
            self.countdown.store(answers.into(), Relaxed);
        }
        let limit = controller.limit(self.unanswered.hung());
        (output, Changed(self.limit.swap(limit, Relaxed) != limit))
    }
}
