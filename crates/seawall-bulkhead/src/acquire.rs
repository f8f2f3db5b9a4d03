//! A permit that may have to be waited for, as a future.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use seawall_core::internal::{Guard, poll_yield};
use seawall_core::{Permit, Rejected};

use crate::limiter::{Limiter, Slot};
use crate::waiter::{Admission, QueueLimits, Waiter};

/// An [`Admission`] for the bulkhead's own methods and layers, whose calls hold a guard.
#[derive(Debug)]
pub(crate) enum Entry {
    Admitted(Guard<Limiter>),
    Rejected(Rejected),
    Waiting(Pin<Box<Waiter>>, Arc<Limiter>),
}

impl Entry {
    #[inline]
    pub(crate) fn new(bulkhead: &Arc<Limiter>, queue: QueueLimits) -> Self {
        if bulkhead.try_take() {
            return Self::Admitted(bulkhead.guard(Slot::Permit));
        }
        match Admission::when_full(bulkhead, queue, bulkhead.modes.plain()) {
            Admission::Admitted(slot) => Self::Admitted(bulkhead.guard(slot)),
            Admission::Queued(waiter) => Self::Waiting(waiter, Arc::clone(bulkhead)),
            Admission::Rejected(rejected) => Self::Rejected(rejected),
        }
    }

    #[inline]
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Guard<Limiter>, Rejected>> {
        match self {
            Self::Admitted(guard) => Poll::Ready(Ok(guard.take())),
            Self::Rejected(rejected) => poll_yield(cx).map(|()| Err(rejected.clone())),
            Self::Waiting(waiter, bulkhead) => {
                waiter.as_mut().poll(cx).map_ok(|slot| bulkhead.guard(slot))
            }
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
        let entry = entry.get_or_insert_with(|| Entry::new(bulkhead, *limits));
        entry.poll(cx).map_ok(Guard::into_permit)
    }
}
