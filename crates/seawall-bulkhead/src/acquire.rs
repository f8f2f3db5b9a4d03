//! Waiting in line for a permit.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::pin_project;
use seawall_core::internal::{Alarm, Guard, deadline_after, poll_yield};
use seawall_core::{Permit, Rejected};
use tokio::time::Instant;

use crate::ledger::WaiterId;
use crate::limiter::Limiter;

/// The bounds on one wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueueLimits {
    pub(crate) length: usize,
    pub(crate) wait: Duration,
}

/// A call's standing with a bulkhead.
#[derive(Debug)]
pub(crate) enum Entry {
    Admitted(Guard<Limiter>),
    Rejected(Rejected),
    /// Boxed, so that the future of a call that does not wait stays small.
    Waiting(Pin<Box<Waiter>>),
}

impl Entry {
    #[inline]
    pub(crate) fn new(bulkhead: &Arc<Limiter>, QueueLimits { length, wait }: QueueLimits) -> Self {
        if bulkhead.try_take() {
            return Self::Admitted(bulkhead.guard());
        }
        let may_wait = length > 0 && !wait.is_zero();
        if may_wait && bulkhead.is_shadowing() {
            let place = bulkhead.pretend_to_wait(length).map_or_else(|| bulkhead.turn_away(), Ok);
            return place.map_or_else(Self::Rejected, Self::Admitted);
        }
        let join = || {
            bulkhead.with_ledger(|ledger| {
                (ledger.waiting(bulkhead) < length).then(|| ledger.join(bulkhead))
            })
        };
        match may_wait.then(join).flatten().inspect(|_| bulkhead.hold_back()) {
            Some(place) => Self::Waiting(Box::pin(Waiter {
                standing: Standing { bulkhead: Arc::clone(bulkhead), place: Some(place) },
                alarm: Alarm::at(deadline_after(Instant::now(), wait)),
            })),
            None => bulkhead.turn_away().map_or_else(Self::Rejected, Self::Admitted),
        }
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Guard<Limiter>, Rejected>> {
        match self {
            Self::Admitted(guard) => Poll::Ready(Ok(guard.take())),
            Self::Rejected(rejected) => poll_yield(cx).map(|()| Err(rejected.clone())),
            Self::Waiting(waiter) => waiter.as_mut().poll(cx),
        }
    }
}

#[pin_project]
#[derive(Debug)]
pub(crate) struct Waiter {
    standing: Standing,
    #[pin]
    alarm: Alarm,
}

/// A place in line. Dropping it gives up the place, or the permit that came for it.
#[derive(Debug)]
struct Standing {
    bulkhead: Arc<Limiter>,
    place: Option<WaiterId>,
}

impl Waiter {
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Guard<Limiter>, Rejected>> {
        let this = self.project();
        let Standing { bulkhead, place } = this.standing;
        let here = place.expect("polled after completion");
        let waker = cx.waker().clone();
        let in_line =
            bulkhead.with_ledger(|ledger| Some(ledger.waker(bulkhead, here)?.replace(waker)));
        if in_line.is_some() {
            ready!(this.alarm.poll(cx));
        }
        *place = None;
        // A permit that comes on the same tick as the deadline is taken, not lost.
        Poll::Ready(match in_line.and_then(|_| bulkhead.with_ledger(|l| l.leave(bulkhead, here))) {
            Some(_) => Err(bulkhead.time_out()),
            None => Ok(bulkhead.guard()),
        })
    }
}

impl Drop for Standing {
    fn drop(&mut self) {
        let Some(place) = self.place else { return };
        self.bulkhead.with_ledger(|ledger| {
            let waker = ledger.leave(&self.bulkhead, place);
            if waker.is_none() {
                ledger.give_back(&self.bulkhead);
            }
            waker
        });
    }
}

/// The future of [`Bulkhead::acquire`](crate::Bulkhead::acquire). Dropping it leaves the line.
#[derive(Debug)]
#[must_use = "futures do nothing unless polled"]
pub struct Acquire {
    pub(crate) bulkhead: Arc<Limiter>,
    pub(crate) limits: QueueLimits,
    pub(crate) entry: Option<Entry>,
}

impl Acquire {
    /// Asks now instead of at the first poll, and returns the answer if there is no need to wait.
    #[doc(hidden)]
    pub fn start(&mut self) -> Option<Result<Permit, Rejected>> {
        match Entry::new(&self.bulkhead, self.limits) {
            Entry::Admitted(guard) => Some(Ok(guard.into_permit())),
            Entry::Rejected(rejected) => Some(Err(rejected)),
            waiting => {
                self.entry = Some(waiting);
                None
            }
        }
    }
}

impl Future for Acquire {
    type Output = Result<Permit, Rejected>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { bulkhead, limits, entry } = self.get_mut();
        let entry = entry.get_or_insert_with(|| Entry::new(bulkhead, *limits));
        entry.poll(cx).map_ok(Guard::into_permit)
    }
}
