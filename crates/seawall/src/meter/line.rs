//! The calls that wait for rate, in the order of a bulkhead's line.
//!
//! Only the first may go, so small calls cannot starve a large one. Each keeps its own timer, and nothing is
//! handed to a waiter. So one whose future is not being polled would hold up the rest, and loses its seat.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::task::Waker;
use std::time::Duration;

use seawall_bulkhead::internal::{Line, WaiterId};
use seawall_core::Priority;
use seawall_core::internal::wake;
use tokio::time::Instant;

/// How long the first waiter has to answer when it is woken.
const GRACE: Duration = Duration::from_millis(250);

pub(super) struct Seat {
    /// `None` once it has been woken.
    pub(super) waker: Option<Waker>,
    /// When it should have been polled again.
    pub(super) due: Instant,
}

#[derive(Default)]
pub(super) struct Seats {
    line: Line<Seat>,
    /// Those whose seat went to a higher priority, until they leave.
    displaced: HashSet<WaiterId>,
}

impl Seats {
    /// The waiters that a newcomer of this priority would be behind.
    pub(super) fn ahead_of(&self, priority: Priority) -> usize {
        self.line.ahead_of(priority)
    }

    /// Whether nobody is before this call, which need not be in line.
    pub(super) fn is_next(&mut self, id: WaiterId, priority: Priority, now: Instant) -> bool {
        while let Some((rank, first, seat)) = self.line.first_mut() {
            if (Reverse(priority), id) <= (Reverse(rank), first) {
                break;
            }
            if now < seat.due {
                return false;
            }
            if seat.waker.is_some() {
                self.wake_first(now);
                return false;
            }
            self.line.remove(first);
            self.wake_first(now);
        }
        true
    }

    /// When the first must have answered, if it has been woken.
    pub(super) fn grace_ends(&mut self) -> Option<Instant> {
        self.line.first_mut().and_then(|(_, _, seat)| seat.waker.is_none().then_some(seat.due))
    }

    pub(super) fn wake_first(&mut self, now: Instant) {
        if let Some((_, _, seat)) = self.line.first_mut()
            && let Some(waker) = seat.waker.take()
        {
            seat.due = now + GRACE;
            wake(waker);
        }
    }

    /// Whether a newcomer finds room, if need be by displacing the newest waiter of a lower priority.
    pub(super) fn make_room(&mut self, priority: Priority, length: usize) -> bool {
        if self.line.newcomers() < length {
            return true;
        }
        let Some(last) = self.line.last_below(priority).filter(|_| length > 0) else {
            return false;
        };
        self.displaced.insert(last);
        self.line.remove(last).and_then(|seat| seat.waker).into_iter().for_each(wake);
        true
    }

    pub(super) fn is_displaced(&self, id: WaiterId) -> bool {
        self.displaced.contains(&id)
    }

    /// Returns the seat that it had, to be dropped outside the lock.
    pub(super) fn sit(&mut self, id: WaiterId, priority: Priority, seat: Seat) -> Option<Seat> {
        let before = self.line.remove(id);
        self.line.insert(id, priority, seat);
        before
    }

    /// The same.
    pub(super) fn leave(&mut self, id: WaiterId, now: Instant) -> Option<Seat> {
        let was_first = self.line.first() == Some(id);
        let seat = self.line.remove(id);
        self.displaced.remove(&id);
        if was_first {
            self.wake_first(now);
        }
        seat
    }
}
