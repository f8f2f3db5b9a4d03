//! Ends an attempt: whose fault it was, then the permits and the latencies.

use std::mem;
use std::sync::Arc;

use seawall_bulkhead::internal::Slot;
use seawall_core::internal::{Hold, InFlight, Ticket};
use seawall_core::protocol::Judges;
use seawall_core::{Outcome, Permit, Verdict};
use tokio::time::Instant;

use super::Downstream;
use super::send::Sent;

/// All that an attempt holds, under one reference to its downstream. Dropping it cancels the attempt.
pub(super) struct Permits {
    pub(super) downstream: Downstream,
    pub(super) slot: Option<Slot>,
    pub(super) breaker: Ticket,
    pub(super) bulkhead: Ticket,
    /// Set from when the attempt is sent until its latency is recorded.
    pub(super) sent: Option<Sent>,
    /// Whether the deadline [cut it short](super::settings::Terms::is_short).
    pub(super) is_short: bool,
}

impl Permits {
    #[inline]
    pub(super) fn new(downstream: Downstream, slot: Option<Slot>) -> Self {
        let (breaker, bulkhead) = (Ticket::NO_VERDICT, Ticket::NO_VERDICT);
        Self { downstream, slot, breaker, bulkhead, sent: None, is_short: false }
    }

    /// Runs the dependency's code, given the downstream's name. If it panics, the attempt has failed.
    #[inline(always)]
    pub(super) fn supervise<T>(&mut self, work: impl FnOnce(&Arc<str>) -> T) -> T {
        struct FailOnPanic<'a>(&'a mut Permits);

        impl Drop for FailOnPanic<'_> {
            fn drop(&mut self) {
                self.0.finish(Outcome::Failure.into());
            }
        }

        let armed = FailOnPanic(self);
        let output = work(&armed.0.downstream.0.name);
        mem::forget(armed);
        output
    }

    /// Ends the attempt, or hands these to its response's body.
    #[inline(always)]
    pub(super) fn settle<R, P: Judges<R>>(
        &mut self,
        protocol: &P,
        result: Result<R, P::Error>,
        head: Verdict,
    ) -> Result<R, P::Error> {
        self.record_latency(head);
        match result {
            Ok(response) => Ok(protocol.track(response, head, self)),
            Err(error) => {
                self.finish(head);
                Err(error)
            }
        }
    }

    /// Frees whatever is held. An attempt that has had no verdict was cancelled.
    #[inline]
    pub(super) fn release(&mut self) {
        if self.slot.is_some() || self.sent.is_some() {
            self.finish(Outcome::Cancelled.into());
        }
    }

    /// What the breaker and the adaptive limit are told of an attempt that ended with `verdict`.
    #[inline]
    fn blame(&self, verdict: Verdict) -> Verdict {
        if self.is_short && verdict.is_timeout() {
            *self.downstream.0.last_short_timeout.lock() = Some(Instant::now());
            return Outcome::Cancelled.into();
        }
        verdict
    }

    #[inline]
    fn record_latency(&mut self, verdict: Verdict) {
        if let Some(sent) = self.sent.take() {
            self.downstream.0.latencies.record(sent.at, verdict.outcome() == Outcome::Success);
        }
    }
}

impl InFlight for Permits {
    fn answered(&mut self) {
        let parts = &*self.downstream.0;
        self.breaker.answered(parts.circuit());
        self.bulkhead.answered(parts.bulkhead.issuer());
    }

    #[inline]
    fn record(&mut self, verdict: Verdict) {
        self.record_latency(verdict);
        let (parts, verdict) = (&*self.downstream.0, self.blame(verdict));
        self.breaker.record(parts.circuit(), verdict);
        self.bulkhead.record(parts.bulkhead.issuer(), verdict);
    }
}

impl Hold for &mut Permits {
    fn record(&mut self, verdict: Verdict) {
        InFlight::record(*self, verdict);
    }

    fn into_permit(self) -> Permit {
        mem::replace(self, Permits::new(self.downstream.clone(), None)).into_permit()
    }

    /// The verdict comes first, so that the waiter who gets the permit meets a breaker that knows.
    #[inline(always)]
    fn finish(self, verdict: Verdict) {
        InFlight::record(self, verdict);
        if let Some(slot) = self.slot.take() {
            self.downstream.0.bulkhead.vacate(slot);
        }
    }
}

impl Drop for Permits {
    #[inline]
    fn drop(&mut self) {
        self.release();
    }
}
