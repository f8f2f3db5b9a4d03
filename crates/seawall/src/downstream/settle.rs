//! Ends an attempt: whose fault it was, then the permits and the latencies.

use std::mem;

use seawall_bulkhead::internal::Slot;
use seawall_core::internal::{Ending, Hold, InFlight, Notice, Rare, Ticket, Time, Watched};
use seawall_core::protocol::Judges;
use seawall_core::{Outcome, Permit, Verdict};
use tokio::time::Instant;

use super::Downstream;
use super::blame::{Blame, End, whose_fault};
use super::sent::Sent;
use super::trace::Trace;
use crate::endpoints::Visit;
use crate::journal::Mishap;
use crate::meter::Bill;

/// All that an attempt holds, under one reference to its downstream. Dropping it cancels the attempt.
pub(super) struct Permits {
    pub(super) downstream: Downstream,
    pub(super) slot: Option<Slot>,
    pub(super) breaker: Ticket,
    pub(super) bulkhead: Ticket,
    /// Set if the request could be seen.
    pub(super) request: Option<Watched>,
    /// Set if it went to one of several endpoints, until it has its verdict.
    pub(super) visit: Rare<Box<Visit>>,
    /// Set from when the attempt is sent until it has its verdict.
    pub(super) sent: Option<Sent>,
    /// When its head came, or it ended without one, by the clock of its latencies. Never, until then.
    answered_at: Time,
    /// Its time until then.
    pub(super) took: Time,
    /// Whether its caller is waiting for it to be admitted, or for the retry that will take its place.
    pub(super) is_awaited: bool,
    /// Whether the journal counts it as overdue.
    pub(super) is_overdue: bool,
    /// Whether it has taken over the breaker's `overdue_after`.
    pub(super) times_itself: bool,
    /// Set from when it has paid its downstream's meter, until it has its answer.
    pub(super) is_metered: bool,
    pub(super) has_paid_call: bool,
    /// Until then, what it paid is given back if it ends.
    pub(super) has_gone_out: bool,
    pub(super) bill: Rare<Box<Bill>>,
    /// Set if anyone is watching, from when it is sent until it has its verdict.
    pub(super) trace: Rare<Box<Trace>>,
}

impl Permits {
    #[inline]
    pub(super) fn new(downstream: Downstream, slot: Option<Slot>) -> Self {
        let (breaker, bulkhead) = (Ticket::NO_VERDICT, Ticket::NO_VERDICT);
        let (sent, answered_at, times_itself) = (None, Time::NEVER, false);
        Self {
            downstream,
            slot,
            breaker,
            bulkhead,
            request: None,
            visit: Rare::NONE,
            sent,
            answered_at,
            is_awaited: false,
            is_overdue: false,
            times_itself,
            is_metered: false,
            has_paid_call: false,
            has_gone_out: false,
            bill: Rare::NONE,
            took: Time::ZERO,
            trace: Rare::NONE,
        }
    }

    /// Runs the dependency's code. If it panics, the attempt has failed.
    #[inline(always)]
    pub(super) fn supervise<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        struct FailOnPanic<'a>(&'a mut Permits);

        impl Drop for FailOnPanic<'_> {
            fn drop(&mut self) {
                self.0.finish(Outcome::Failure.into());
            }
        }

        let armed = FailOnPanic(self);
        let output = work(armed.0);
        mem::forget(armed);
        output
    }

    /// An answer of ours, corrected by what is known of the request.
    pub(super) fn amended<R, P: Judges<R>>(
        &self,
        protocol: &P,
        mut result: Result<R, P::Error>,
    ) -> Result<R, P::Error> {
        self.request.iter().for_each(|request| protocol.amend(&mut result, request));
        result
    }

    /// Ends the attempt, or hands these to its response's body.
    #[inline(always)]
    pub(super) fn settle<R, P: Judges<R>>(
        &mut self,
        protocol: &P,
        result: Result<R, P::Error>,
        head: Verdict,
    ) -> Result<R, P::Error> {
        self.record_latency();
        match result {
            Ok(response) => Ok(protocol.track(response, head, self)),
            Err(error) => {
                self.sent.iter_mut().for_each(|sent| sent.is_unanswered = true);
                self.finish(head);
                Err(error)
            }
        }
    }

    /// Frees whatever is held. An attempt that has had no verdict was given up.
    #[inline]
    pub(super) fn release(&mut self) {
        if self.slot.is_some() || self.sent.is_some() {
            self.finish(Verdict::from(Outcome::Cancelled).ended(Ending::Abandoned));
        }
    }

    /// What the breaker and the adaptive limit are told of an attempt that ended badly.
    #[cold]
    fn blame(&mut self, verdict: Verdict) -> Verdict {
        self.record_latency();
        let (parts, Some(sent)) = (&*self.downstream.0, &self.sent) else { return verdict };
        let end = match verdict.ending() {
            Ending::Abandoned => End::Abandoned,
            _ if verdict.outcome() != Outcome::Failure => return verdict,
            _ if sent.has_timed_out => End::TimedOut,
            Ending::ReportedTimeout => End::ReportedTimeout,
            _ if verdict.is_timeout() => End::TimedOut,
            _ => End::Failed,
        };
        let mut facts = sent.facts(&parts.latencies, self.request.as_ref());
        // That other endpoints are answering says nothing of this one.
        facts.is_overtaken &= self.visit.as_ref().is_none_or(|visit| visit.is_overtaken());
        facts.is_short &= verdict.is_timeout() && facts.cut_from.is_none();
        if facts.is_short {
            *parts.last_short_timeout.lock() = Some(Instant::now());
        }
        match (whose_fault(end, &facts), end) {
            (Blame::Dependency, End::Abandoned) => Verdict::TIMEOUT,
            (Blame::Dependency, _) | (_, End::Abandoned) => verdict,
            (Blame::Caller, _) => Outcome::Cancelled.into(),
            (Blame::Upload | Blame::Process, _) => Outcome::Ignored.into(),
        }
    }

    /// `seen` is how it ended for its caller, and `verdict` what is held against the dependency.
    #[cold]
    fn count_bad_end(&self, seen: Verdict, verdict: Verdict) {
        let (parts, Some(sent)) = (&*self.downstream.0, &self.sent) else { return };
        parts.journal.count_attempt(
            seen.outcome() == Outcome::Success,
            self.took,
            parts.latencies.now(),
        );
        Mishap::of(seen).into_iter().for_each(|mishap| parts.journal.count_mishap(mishap));
        // Any other failure has a result, which says more.
        match seen.ending() {
            _ if verdict.outcome() != Outcome::Failure => {}
            Ending::Abandoned => self.note_error("its caller left when it was overdue"),
            _ if sent.is_in_body && seen.ran_out() => self.note_error("its body timed out"),
            _ if sent.is_in_body => self.note_error("its body failed"),
            _ => {}
        }
    }

    #[cold]
    pub(super) fn note_error(&self, error: &str) {
        let parts = &*self.downstream.0;
        let is_injected = self.trace.as_ref().is_some_and(|trace| trace.is_injected());
        if !parts.bulkhead.is_for_server() {
            parts.journal.note_error(&parts.name, error, is_injected);
        }
    }

    /// The downstream's breaker stands for all of the endpoints, so it does not weigh the failure of one
    /// while another is well.
    #[inline(never)]
    fn leave_endpoint(&mut self, verdict: Verdict) {
        let parts = &*self.downstream.0;
        if self.visit.take().is_some_and(|mut visit| visit.end(verdict, parts.patience())) {
            parts.circuit().count_only(&mut self.breaker, verdict);
        }
    }

    /// Counts the time to the head, once. The stopwatches leave out what was not the dependency's.
    #[inline(always)]
    fn record_latency(&mut self) {
        let (Some(sent), Time::NEVER) = (&mut self.sent, self.answered_at) else { return };
        if self.is_overdue {
            self.downstream.0.journal.end_overdue();
        }
        let now = Instant::now();
        let elapsed = sent.elapsed(now);
        self.answered_at = self.downstream.0.latencies.record(elapsed, now);
        self.took = elapsed;
        let lost = sent.answered(elapsed, self.request.as_ref());
        if !lost.is_zero() {
            self.breaker.stopwatch.discount(lost);
            // A server holds no permit during an upload, and a pause of its process is its queue.
            if !self.downstream.0.bulkhead.is_for_server() {
                self.downstream.0.bulkhead.discount(&mut self.bulkhead, lost);
            }
        }
    }
}

impl InFlight for Permits {
    fn answered(&mut self) {
        let parts = &*self.downstream.0;
        self.sent.iter_mut().for_each(Sent::enter_body);
        self.visit.iter_mut().for_each(|visit| visit.answered());
        self.breaker.answered(parts.circuit());
        self.bulkhead.answered(parts.bulkhead.issuer());
    }

    #[inline(always)]
    fn record(&mut self, mut verdict: Verdict) {
        let seen = verdict;
        if verdict.outcome() != Outcome::Success || verdict.ending() == Ending::Abandoned {
            verdict = self.blame(verdict);
            self.count_bad_end(seen, verdict);
        } else if let Some(sent) = &self.sent {
            // Only now, or a dependency that sends heads and then hangs would seem to be well.
            let latencies = &self.downstream.0.latencies;
            let now = if sent.has_heard_since_head() { latencies.now() } else { self.answered_at };
            latencies.record_success(sent.longest_silence(), now);
            self.downstream.0.journal.count_attempt(true, self.took, now);
        }
        if self.trace.is_some() {
            self.end_trace(seen, verdict);
        }
        if self.is_metered {
            self.close_bill(&Notice::default());
        }
        self.sent = None;
        if self.visit.is_some() {
            self.leave_endpoint(verdict);
        }
        let parts = &*self.downstream.0;
        self.breaker.record(parts.circuit(), verdict);
        self.bulkhead.record(parts.bulkhead.issuer(), verdict);
    }

    fn reader_waits(&mut self, since: Option<Instant>) {
        self.sent.iter_mut().for_each(|sent| sent.reader_waits(since));
    }
}

impl Hold for &mut Permits {
    fn record(&mut self, verdict: Verdict) {
        InFlight::record(*self, verdict);
    }

    fn into_permit(self) -> Permit {
        let mut held = mem::replace(self, Permits::new(self.downstream.clone(), None));
        *self.bill = held.bill.take();
        held.into_permit()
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
        if self.is_awaited {
            self.downstream.0.journal.count_mishap(Mishap::Abandoned);
        }
        self.release();
    }
}
