//! A permit that may have to be waited for, as a future.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use seawall_core::internal::{Guard, poll_yield};
use seawall_core::{Permit, Rejected, Scope};

use crate::limiter::{Limiter, Slot};
use crate::waiter::{Admission, Asking, QueueLimits, Waiter};

/// An [`Admission`] for the bulkhead's own methods and layers, whose calls hold a guard.
#[derive(Debug)]
pub(crate) enum Entry {
    Admitted(Guard<Limiter>),
    Rejected(Rejected),
    Waiting(Pin<Box<Waiter>>, Arc<Limiter>),
    /// With the scope that it was made in, and its place in line if there was one.
    Unpolled(Option<Pin<Box<Waiter>>>, Arc<Limiter>, QueueLimits, Scope),
}

impl Entry {
    #[inline]
    pub(crate) fn new(bulkhead: &Arc<Limiter>, queue: QueueLimits) -> Self {
        Self::ask(bulkhead, queue, Asking::Early)
    }

    #[inline]
    fn ask(bulkhead: &Arc<Limiter>, queue: QueueLimits, asking: Asking) -> Self {
        if bulkhead.try_take() {
            return Self::Admitted(bulkhead.guard(Slot::Permit));
        }
        Self::when_full(Arc::clone(bulkhead), queue, Scope::current(), asking)
    }

    fn when_full(bulkhead: Arc<Limiter>, queue: QueueLimits, scope: Scope, asking: Asking) -> Self {
        let shadow = bulkhead.modes.plain();
        match Admission::when_full(&bulkhead, queue, (&scope, asking), shadow, |_, _| true) {
            Admission::Admitted(slot) => Self::Admitted(bulkhead.guard(slot)),
            Admission::Queued(waiter) => Self::Unpolled(Some(waiter), bulkhead, queue, scope),
            Admission::Undecided => Self::Unpolled(None, bulkhead, queue, scope),
            Admission::Rejected(rejected) => Self::Rejected(rejected),
        }
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Guard<Limiter>, Rejected>> {
        loop {
            *self = match self {
                Self::Admitted(guard) => return Poll::Ready(Ok(guard.take())),
                Self::Rejected(rejected) => return poll_yield(cx).map(|()| Err(rejected.clone())),
                Self::Waiting(waiter, bulkhead) => {
                    return waiter.as_mut().poll(cx).map_ok(|slot| bulkhead.guard(slot));
                }
                Self::Unpolled(waiter, bulkhead, queue, scope) => {
                    match (waiter.take(), scope.refresh()) {
                        (Some(mut waiter), has_new_scope) => {
                            if has_new_scope {
                                waiter.as_mut().rescope(scope);
                            }
                            Self::Waiting(waiter, Arc::clone(bulkhead))
                        }
                        (None, true) => Self::ask(bulkhead, *queue, Asking::Finally),
                        (None, false) => {
                            Self::when_full(Arc::clone(bulkhead), *queue, *scope, Asking::ForAPlace)
                        }
                    }
                }
            };
        }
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

impl Future for Acquire {
    type Output = Result<Permit, Rejected>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { bulkhead, limits, entry } = self.get_mut();
        let entry = entry.get_or_insert_with(|| Entry::ask(bulkhead, *limits, Asking::Finally));
        entry.poll(cx).map_ok(Guard::into_permit)
    }
}
