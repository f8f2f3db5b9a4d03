//! Attempts that the deadline leaves less than half their usual time.
//!
//! Such an attempt is worth making, since most answers come in far less. If it runs out of time, that
//! is not the dependency's fault, so it gives no verdict. But a long queue hands every permit to the
//! caller with the least time left, and then no attempt would succeed and none would be judged. So
//! once one has run out, waiters that would be rushed are turned away for a while.

use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Guard, Issuer, Stopwatch, Ticket, Time};
use seawall_core::{Outcome, Permit, Verdict};
use tokio::time::Instant;

use super::Downstream;

/// How long they are turned away, in usual times. Trying again wastes at most half of one.
const WARY_FOR: u32 = 10;

pub(super) fn is_rushed(time: Duration, usual_time: Duration) -> bool {
    time < usual_time / 2
}

/// When a rushed attempt last ran out of time.
#[derive(Debug, Default)]
pub(super) struct LastMiss(Mutex<Option<Instant>>);

impl LastMiss {
    pub(super) fn is_recent(&self, usual_time: Duration) -> bool {
        self.0.lock().is_some_and(|at| at.elapsed() < usual_time.saturating_mul(WARY_FOR))
    }
}

/// Stands between a rushed attempt and one of its permits, through to the end of its body.
struct Excuse {
    /// Only its own call takes this lock.
    permit: Mutex<Permit>,
    downstream: Downstream,
}

/// A permit that passes on all that it is told, except a timeout.
#[cold]
pub(super) fn excuse_timeouts(permit: Permit, downstream: &Downstream) -> Permit {
    let excuse = Excuse { permit: Mutex::new(permit), downstream: downstream.clone() };
    // Only a permit whose stopwatch runs is told of a head.
    let ticket = Ticket { stopwatch: Stopwatch::Running(Time::ZERO), ..Ticket::default() };
    Guard::new(Arc::new(excuse), ticket).into_permit()
}

impl Issuer for Excuse {
    fn answered(&self, _: &mut Ticket) {
        self.permit.lock().answered();
    }

    fn record(&self, _: &Ticket, mut verdict: Verdict) {
        if verdict.is_timeout() {
            *self.downstream.0.last_miss.0.lock() = Some(Instant::now());
            verdict = Outcome::Cancelled.into();
        }
        self.permit.lock().record(verdict);
    }

    /// The permit is dropped with this, which is next.
    fn release(&self) {}
}
