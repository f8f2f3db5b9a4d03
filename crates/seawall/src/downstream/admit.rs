//! Decides whether an attempt may be sent, in this order:
//!
//! 1. Neither its deadline nor its scope's may have passed.
//! 2. The breaker must not be open, so that nobody queues for a dependency that is known to be sick.
//! 3. It takes the bulkhead's permit, or waits for one. If there is a rate, it [waits for that](super::pace) first.
//! 4. It takes the breaker's permit, as it is sent.
//!
//! The first three begin when the attempt is made, unless there is a rate. The last waits until it is polled,
//! and so do the timeout and the stopwatches: time in the queue, or in a future that nobody awaits, is not held
//! against the dependency.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use seawall_bulkhead::internal::{Admission, Asking, QueueLimits, Slot, Waiter};
use seawall_core::internal::{Gate, poll_yield};
use seawall_core::{Priority, Rejected};
use tokio::time::Instant;

use super::Parts;
use super::pace::Pacing;
use super::sent::Sent;
use super::settings::Terms;
use super::settle::Permits;
use crate::endpoints::Roster;

/// A long queue hands every permit to the waiter with the least time left. If that is too little,
/// no attempt succeeds and none is judged. So once a [short](Terms::is_short) attempt has timed out,
/// waiters with as little time are rejected, for this many times the usual time.
const REJECT_SHORT_FOR: u32 = 10;

/// With no queue set, a call of high priority still waits this long for the next permit, in a line of
/// a tenth of the limit. Otherwise a flood of lesser calls would have it rejected as often as they are.
const URGENT_WAIT: Duration = Duration::from_millis(100);
const PERMITS_PER_URGENT_WAITER: usize = 10;

pub(super) enum Admitting {
    /// In line, and not yet polled.
    Joined(Option<Pin<Box<Waiter>>>),
    Queued(Pin<Box<Waiter>>),
    /// It would be rejected, but the scope that it is first polled in may change that.
    Undecided,
    /// Its downstream has a rate, so it takes steps 1 to 3 as it is polled.
    Paced(Pacing),
    /// It needs only the breaker's permit.
    Ready(Slot),
    /// Only shadow mode lets it through. It would not have been sent, so nobody hears how it goes.
    Shadowed,
    Rejected(Rejected),
}

impl Admitting {
    /// Steps 1 to 3. `now` saves reading the clock again.
    #[inline(always)]
    pub(super) fn start(parts: &Parts, terms: &Terms, now: Option<Instant>) -> Self {
        if parts.rates.meter().is_some() {
            return Self::Paced(Pacing::default());
        }
        match Self::if_stopped(parts, terms, now) {
            Some(stopped) => stopped,
            None => Self::enter(parts, terms, terms.deadline),
        }
    }

    /// Steps 1 and 2.
    #[inline(always)]
    pub(super) fn if_stopped(parts: &Parts, terms: &Terms, now: Option<Instant>) -> Option<Self> {
        if (terms.deadline.is_some() || terms.scope.deadline().is_some())
            && now.is_none_or(|now| terms.end() <= Some(now))
            && let Some(late) = Self::if_late(parts, *terms)
        {
            return Some(late);
        }
        let circuit = parts.circuit();
        if !circuit.rules_admit() {
            if !circuit.is_shadowing() {
                return Some(Self::Rejected(circuit.refuse()));
            }
            // Otherwise it must still pass the bulkhead, and the breaker counts it in step 4.
            if parts.bulkhead.is_shadowing() {
                return Some(circuit.turn_away().map_or_else(Self::Rejected, |()| Self::Shadowed));
            }
        }
        None
    }

    /// Step 3, with no wait beyond `until`.
    #[inline(always)]
    pub(super) fn enter(parts: &Parts, terms: &Terms, until: Option<Instant>) -> Self {
        let (circuit, bulkhead) = (parts.circuit(), &parts.bulkhead);
        let priority = terms.scope.rank();
        let queue = move || {
            let QueueLimits { length, wait } = parts.queue(priority);
            QueueLimits {
                length,
                wait: until.map_or(wait, |until| wait.min(until - Instant::now())),
            }
        };
        match bulkhead.enter(&terms.scope, terms.asking, queue) {
            Admission::Admitted(Slot::WouldBeRejected) if circuit.is_shadowing() => Self::Shadowed,
            Admission::Admitted(slot) => Self::Ready(slot),
            Admission::Queued(waiter) => Self::Joined(Some(waiter)),
            Admission::Undecided => Self::Undecided,
            Admission::Rejected(rejected) => Self::Rejected(rejected),
        }
    }

    #[inline(never)]
    fn if_late(parts: &Parts, terms: Terms) -> Option<Self> {
        terms.end().filter(|&end| end <= Instant::now()).map(|_| match terms.asking {
            Asking::Early => Self::Undecided,
            _ => Self::Rejected(parts.too_late(&terms)),
        })
    }

    /// At a call's first poll, goes over steps 1 to 3 for the scope that it turns out to be in.
    #[inline(never)]
    fn revise(&mut self, permits: &mut Permits, terms: &Terms, has_new_scope: bool) {
        match self {
            Self::Joined(Some(waiter)) => waiter.as_mut().rescope(&terms.scope),
            Self::Undecided => {
                let asking = Asking::at_first_poll(has_new_scope);
                *self = Self::start(&permits.downstream.0, &Terms { asking, ..*terms }, None);
                permits.slot = self.slot();
            }
            _ => {}
        }
    }

    /// What it has been given, which [`Permits`] must now hold.
    #[inline]
    pub(super) fn slot(&self) -> Option<Slot> {
        if let Self::Ready(slot) = self { Some(*slot) } else { None }
    }

    /// Ends the wait, and takes step 4. If it is admitted, `permits` says when it was sent.
    #[inline(always)]
    pub(super) fn poll(
        &mut self,
        permits: &mut Permits,
        (terms, roster): (&mut Terms, Option<&Roster>),
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        if std::mem::replace(&mut terms.asking, Asking::Finally) == Asking::Early {
            let has_new_scope = terms.scope.refresh();
            if has_new_scope || matches!(self, Self::Undecided) {
                self.revise(permits, terms, has_new_scope);
            }
        }
        loop {
            let admitted = match self {
                Self::Ready(_) | Self::Shadowed => Self::finish(permits, terms, false),
                Self::Paced(pacing) => {
                    let paid = ready!(pacing.poll(permits, (terms, roster), cx));
                    Self::end_wait(paid, pacing.waited_since(), permits, terms)
                }
                // Calls that were made together with it may since have taken the breaker's trials.
                Self::Joined(waiter) => {
                    let (circuit, waiter) = (permits.downstream.0.circuit(), waiter.take());
                    let waiter = waiter.filter(|_| circuit.is_admitting());
                    *self = waiter.map_or_else(|| Self::Rejected(circuit.refuse()), Self::Queued);
                    continue;
                }
                Self::Queued(waiter) => {
                    let granted =
                        ready!(waiter.as_mut().poll(cx)).map(|slot| permits.slot = Some(slot));
                    Self::end_wait(granted, Some(waiter.joined), permits, terms)
                }
                Self::Undecided => unreachable!("only a call that has not been polled is"),
                Self::Rejected(rejected) => return poll_yield(cx).map(|()| Err(rejected.clone())),
            };
            let Err(rejected) = admitted else { return Poll::Ready(Ok(())) };
            permits.release();
            *self = Self::Rejected(rejected);
        }
    }

    #[inline(never)]
    fn end_wait(
        result: Result<(), Rejected>,
        since: Option<Instant>,
        permits: &mut Permits,
        terms: &Terms,
    ) -> Result<(), Rejected> {
        since
            .into_iter()
            .for_each(|since| permits.downstream.0.journal.count_wait(since.elapsed()));
        result.and_then(|()| Self::finish(permits, terms, since.is_some()))
    }

    #[inline(always)]
    fn finish(permits: &mut Permits, terms: &Terms, has_waited: bool) -> Result<(), Rejected> {
        let (parts, now) = (&*permits.downstream.0, Instant::now());
        let time = terms.within(terms.usual_time(), now);
        let is_short = terms.is_short(time);
        if time.is_zero() || terms.scope.deadline().is_some_and(|deadline| deadline <= now) {
            return Err(parts.too_late(terms));
        }
        if is_short && has_waited && parts.rejects_short(terms, now) {
            return Err(parts.bulkhead.time_out());
        }
        if let Some(slot) = permits.slot {
            parts.circuit().enter(&mut permits.breaker)?;
            parts.bulkhead.start(slot, &mut permits.bulkhead);
        }
        let sent = permits.sent.insert(Sent::new(now, time, is_short));
        terms.scope.deadline().into_iter().for_each(|deadline| sent.cut_by_scope(deadline));
        permits.begin_trace();
        Ok(())
    }
}

impl Parts {
    pub(super) fn queue(&self, priority: Priority) -> QueueLimits {
        let queue = self.settings.get().queue;
        if queue != QueueLimits::default() || priority < Priority::High {
            return queue;
        }
        let length = self.bulkhead.bulkhead().limit() / PERMITS_PER_URGENT_WAITER;
        QueueLimits { length, wait: URGENT_WAIT }
    }

    /// The rejection of a call that has no time left, by whichever deadline came first.
    #[cold]
    pub(super) fn too_late(&self, terms: &Terms) -> Rejected {
        if terms.end() == terms.deadline {
            self.bulkhead.time_out()
        } else {
            self.bulkhead.expire()
        }
    }

    #[cold]
    fn rejects_short(&self, terms: &Terms, now: Instant) -> bool {
        let lately = terms.usual_time().saturating_mul(REJECT_SHORT_FOR);
        self.last_short_timeout.lock().is_some_and(|at| now - at < lately)
    }
}
