//! Asking for a permit, and waiting in line for it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::{pin_project, pinned_drop};
use seawall_core::Rejected;
use seawall_core::internal::{Alarm, deadline_after};
use tokio::time::Instant;

use crate::ledger::{Ledger, WaiterId, WaiterState};
use crate::limiter::{Limiter, Slot};

/// The bounds on one wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueLimits {
    pub length: usize,
    pub wait: Duration,
}

/// A bulkhead's answer to a call.
#[derive(Debug)]
pub enum Admission {
    Admitted(Slot),
    /// Boxed, so that the future of a call that does not wait stays small.
    Queued(Pin<Box<Waiter>>),
    Rejected(Rejected),
}

impl Admission {
    /// The answer to a call that found no permit free.
    #[cold]
    pub(crate) fn when_full(bulkhead: &Arc<Limiter>, queue: QueueLimits, shadow: bool) -> Self {
        let length = if queue.wait.is_zero() { 0 } else { queue.length };
        let join = |ledger: &mut Ledger| {
            (ledger.waiting(&bulkhead.gauge) < length).then(|| ledger.join(bulkhead.clone()))
        };
        let may_wait = length > 0 && !shadow;
        let Some(id) = may_wait.then(|| bulkhead.with_ledger(join)).flatten() else {
            return bulkhead.turn_away(shadow, length).map_or_else(Self::Rejected, Self::Admitted);
        };
        bulkhead.hold_back();
        Self::Queued(Box::pin(Waiter {
            bulkhead: Arc::clone(bulkhead),
            id: Some(id),
            alarm: Alarm::at(deadline_after(Instant::now(), queue.wait)),
        }))
    }
}

/// A call in line. Dropping it gives up its place, or the permit that came for it.
#[pin_project(PinnedDrop)]
#[derive(Debug)]
pub struct Waiter {
    bulkhead: Arc<Limiter>,
    /// `None` once it has left.
    id: Option<WaiterId>,
    #[pin]
    alarm: Alarm,
}

impl Future for Waiter {
    type Output = Result<Slot, Rejected>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (bulkhead, id) = (&**this.bulkhead, this.id.expect("polled after completion"));
        // Wakers are foreign code, so they are cloned and dropped outside the lock.
        let mut waker = Some(cx.waker().clone());
        let is_waiting = bulkhead.with_ledger(|ledger| {
            let WaiterState::Waiting(registered) = ledger.state(id) else { return false };
            std::mem::swap(registered, &mut waker);
            true
        });
        if is_waiting {
            ready!(this.alarm.poll(cx));
        }
        *this.id = None;
        // A permit that comes on the same tick as the deadline is taken, not lost.
        Poll::Ready(if leave(bulkhead, id) { Ok(Slot::Permit) } else { Err(bulkhead.time_out()) })
    }
}

#[pinned_drop]
impl PinnedDrop for Waiter {
    fn drop(self: Pin<&mut Self>) {
        if self.id.is_some_and(|id| leave(&self.bulkhead, id)) {
            self.bulkhead.vacate(Slot::Permit);
        }
    }
}

/// Sheds the waiter if it is still in line. Returns whether it had been granted a permit.
fn leave(bulkhead: &Limiter, id: WaiterId) -> bool {
    let (_waker, granted) =
        bulkhead.with_ledger(|ledger| (ledger.shed(&bulkhead.gauge, id), ledger.leave(id)));
    granted
}
