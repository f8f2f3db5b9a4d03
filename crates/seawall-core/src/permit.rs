use std::fmt;

use crate::Verdict;
use crate::internal::{Guard, InFlight, Issuer};

/// The right to make one call, from a circuit breaker or a bulkhead.
///
/// [`record`](Self::record) how the call ended, and drop the permit when the call holds nothing
/// more. A permit dropped without a verdict counts as [`Cancelled`](crate::Outcome::Cancelled).
#[must_use = "dropping a permit cancels the call and frees its slot"]
pub struct Permit(pub(crate) Held);

pub(crate) enum Held {
    Guard(Guard<dyn Issuer>),
    Boxed(Box<dyn InFlight>),
}

impl Permit {
    /// Reports how the call ended: an [`Outcome`](crate::Outcome), or a fuller [`Verdict`].
    ///
    /// Only the first verdict counts. A bulkhead's slot stays taken until the permit is dropped.
    pub fn record(&mut self, verdict: impl Into<Verdict>) {
        match &mut self.0 {
            Held::Guard(guard) => guard.record(verdict.into()),
            Held::Boxed(call) => call.record(verdict.into()),
        }
    }

    /// Reports that a good answer has begun, and that the rest of it is streaming.
    ///
    /// The call's latency ends here, and it can no longer become overdue.
    #[inline]
    pub fn answered(&mut self) {
        match &mut self.0 {
            Held::Guard(guard) => guard.answered(),
            Held::Boxed(call) => call.answered(),
        }
    }

    #[doc(hidden)]
    #[inline]
    pub fn reader_waits(&mut self, since: Option<tokio::time::Instant>) {
        if let Held::Boxed(call) = &mut self.0 {
            call.reader_waits(since);
        }
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}
