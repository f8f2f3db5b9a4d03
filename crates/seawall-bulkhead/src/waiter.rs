//! Asking for a permit, and waiting in line for it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::{pin_project, pinned_drop};
use seawall_core::internal::{Alarm, deadline_after};
use seawall_core::{Rejected, Scope};
use tokio::time::Instant;

use crate::ledger::{Ledger, WaiterState};
use crate::limiter::{Limiter, Slot};
use crate::line::WaiterId;

/// The bounds on one wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueLimits {
    pub length: usize,
    pub wait: Duration,
}

/// Which time a call is asking for a permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asking {
    /// As it is made. It may yet be [put in a scope](Scope::refresh) of its own.
    Early,
    /// At its first poll.
    Finally,
    /// At its first poll, in the scope in which it was left [undecided](Admission::Undecided).
    ForAPlace,
    /// It has begun, and gave its permit up for a while. It goes first in its priority, however long
    /// the line is.
    Again,
}

impl Asking {
    /// For a call that was left undecided.
    pub fn at_first_poll(has_new_scope: bool) -> Self {
        if has_new_scope { Self::Finally } else { Self::ForAPlace }
    }
}

/// A bulkhead's answer to a call.
#[derive(Debug)]
pub enum Admission {
    Admitted(Slot),
    /// Boxed, so that the future of a call that does not wait stays small.
    Queued(Pin<Box<Waiter>>),
    /// The line is full, and its priority is not yet certain. It must ask again at its first poll.
    Undecided,
    Rejected(Rejected),
}

impl Admission {
    /// The answer to a call that has taken no permit. `has_room` may shorten its wait, or refuse it.
    #[cold]
    pub(crate) fn when_full(
        bulkhead: &Arc<Limiter>,
        mut queue: QueueLimits,
        (scope, asking): (&Scope, Asking),
        shadow: bool,
        has_room: impl FnOnce(&mut Ledger, &mut QueueLimits) -> bool,
    ) -> Self {
        let length = if queue.wait.is_zero() { 0 } else { queue.length };
        let (gauge, priority, is_new) = (&bulkhead.gauge, scope.rank(), asking != Asking::Again);
        if shadow && !is_new {
            // It was counted, if at all, when it first asked.
            return Self::Admitted(Slot::WouldBeRejected);
        }
        let may_displace = asking != Asking::Early || scope.is_entered();
        let join = |ledger: &mut Ledger| {
            let has_place = !is_new
                || has_room(ledger, &mut queue)
                    && (asking != Asking::ForAPlace && ledger.places_taken(gauge) < length
                        || may_displace
                            && ledger.shed_chosen(gauge, |line| line.last_below(priority)));
            has_place.then(|| ledger.join(bulkhead.clone(), priority, is_new, Instant::now()))
        };
        let may_wait = (length > 0 || !is_new) && !shadow;
        let Some(id) = may_wait.then(|| bulkhead.with_ledger(join)).flatten() else {
            if may_wait && asking == Asking::Early {
                return Self::Undecided;
            }
            return bulkhead.turn_away(shadow, length).map_or_else(Self::Rejected, Self::Admitted);
        };
        bulkhead.hold_back();
        let joined = Instant::now();
        let until = deadline_after(joined, queue.wait);
        let alarm = Alarm::at(earlier(until, scope));
        Self::Queued(Box::pin(Waiter {
            bulkhead: Arc::clone(bulkhead),
            id: Some(id),
            joined,
            until,
            alarm,
        }))
    }
}

fn earlier(until: Option<Instant>, scope: &Scope) -> Option<Instant> {
    until.into_iter().chain(scope.deadline()).min()
}

/// A call in line. Dropping it gives up its place, or the permit that came for it.
#[pin_project(PinnedDrop)]
#[derive(Debug)]
pub struct Waiter {
    bulkhead: Arc<Limiter>,
    /// `None` once it has left.
    id: Option<WaiterId>,
    pub joined: Instant,
    /// The end of the queue's own wait. The alarm is earlier if the scope's deadline is.
    until: Option<Instant>,
    #[pin]
    alarm: Alarm,
}

impl Waiter {
    /// Gives it the priority and the deadline of the scope that it turns out to be in.
    pub fn rescope(self: Pin<&mut Self>, scope: &Scope) {
        let mut this = self.project();
        let (bulkhead, id) = (&**this.bulkhead, this.id.expect("it has not been polled"));
        bulkhead.with_ledger(|ledger| ledger.reorder(&bulkhead.gauge, id, scope.rank()));
        this.alarm.set(Alarm::at(earlier(*this.until, scope)));
    }
}

impl Future for Waiter {
    type Output = Result<Slot, Rejected>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let (bulkhead, id) = (&**this.bulkhead, this.id.expect("polled after completion"));
        // Wakers are foreign code, so they are cloned and dropped outside the lock.
        let mut waker = Some(cx.waker().clone());
        let is_waiting = bulkhead.with_ledger(|ledger| {
            let WaiterState::Waiting(registered) = ledger.state(id) else { return false };
            std::mem::swap(registered, &mut waker);
            true
        });
        if is_waiting {
            ready!(this.alarm.as_mut().poll(cx));
        }
        *this.id = None;
        // A permit that comes on the same tick as the deadline is taken, not lost.
        Poll::Ready(match (leave(bulkhead, id), is_waiting) {
            (true, _) => Ok(Slot::Permit),
            (false, false) => Err(bulkhead.displace()),
            _ if this.alarm.deadline() == *this.until => Err(bulkhead.time_out()),
            _ => Err(bulkhead.expire()),
        })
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
