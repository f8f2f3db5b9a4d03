//! What only some attempts have: a span, listeners to tell, and an injected fault.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use seawall_core::internal::{Alarm, DelayedBy, Owner, Time};
use seawall_core::{Outcome, TimedOut, Verdict};
use tracing::field::Empty;
use tracing::{Level, Span};

use super::settle::Permits;
use super::{Parts, Purpose};
use crate::journal::Observation;

/// An attempt that has ended, for [`on_attempt`](crate::DownstreamBuilder::on_attempt).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AttemptReport {
    /// The name of its downstream, or of that one's key.
    pub downstream: Arc<str>,
    /// Its place among its call's attempts, from 1.
    pub number: u32,
    /// From when it was sent until its head came, or it ended without one.
    pub latency: Duration,
    /// Where it went, if the call was balanced.
    pub endpoint: Option<Arc<str>>,
    /// What it says of the dependency.
    pub outcome: Outcome,
    /// Whether it ran out of time, whoever's fault that was.
    pub timed_out: bool,
    /// Whether it was sent beside another.
    pub hedge: bool,
    /// Whether an injected [`Fault`](crate::Fault) struck it.
    pub injected: bool,
}

pub(super) struct Trace {
    pub(super) span: Span,
    report: AttemptReport,
    /// What is left of a fault's delay, and whether its error follows.
    delay: Option<Pin<Box<Alarm>>>,
    fails: bool,
    is_numbered: bool,
}

impl Trace {
    /// Ready when the fault's delay is over, with its error if it has one.
    pub(super) fn poll_fault(&mut self, cx: &mut Context<'_>) -> Poll<Option<TimedOut>> {
        if let Some(delay) = &mut self.delay {
            ready!(delay.as_mut().poll(cx));
            self.delay = None;
        }
        let error = || TimedOut::named(Arc::clone(&self.report.downstream), Duration::ZERO);
        Poll::Ready(self.fails.then(|| error().delayed_by(DelayedBy::Fault)))
    }

    pub(super) fn has_injected_error(&self) -> bool {
        self.fails && self.delay.is_none()
    }

    pub(super) fn is_injected(&self) -> bool {
        self.report.injected
    }
}

impl Permits {
    /// It is being sent, as its call's first unless it is [numbered](Self::number) after this.
    #[inline(always)]
    pub(super) fn begin_trace(&mut self) {
        let journal = &self.downstream.0.journal;
        if tracing::span_enabled!(Level::INFO)
            || journal.has_listeners()
            || journal.faults.may_be_set()
        {
            *self.trace = self.make_trace();
        }
    }

    #[inline(never)]
    fn make_trace(&self) -> Option<Box<Trace>> {
        let (Parts { name, journal, bulkhead, .. }, sent) =
            (&*self.downstream.0, self.sent.as_ref()?);
        if bulkhead.is_for_server() {
            return None;
        }
        let fault = journal.faults().snapshot().filter(|fault| fastrand::f64() < fault.share);
        let span = tracing::info_span!(
            "attempt",
            downstream = &**name,
            attempt = Empty,
            endpoint = Empty,
            hedge = Empty,
            injected = fault.map(|_| true),
            outcome = Empty,
            otel.kind = "client",
            otel.status_code = Empty,
            error.type = Empty,
            http.request.resend_count = Empty,
            http.response.status_code = Empty,
        );
        let report = AttemptReport {
            downstream: Arc::clone(name),
            number: 1,
            latency: Duration::ZERO,
            endpoint: None,
            outcome: Outcome::Cancelled,
            timed_out: false,
            hedge: false,
            injected: fault.is_some(),
        };
        let delay = fault.map(|it| it.delay).filter(|delay| !delay.is_zero());
        let delay = delay.map(|delay| Box::pin(Alarm::at(Some(sent.at + delay))));
        let fails = fault.is_some_and(|it| it.error);
        Some(Box::new(Trace { span, report, delay, fails, is_numbered: false }))
    }

    /// It follows `earlier` attempts of its call, and has been given its endpoint.
    pub(super) fn number(&mut self, earlier: u32, purpose: Purpose) {
        let Parts { name: downstream, journal, .. } = &*self.downstream.0;
        let (attempt, endpoint) = (earlier + 1, self.visit.as_ref().map(|visit| visit.name()));
        if purpose != Purpose::First {
            let (log, what) = match purpose {
                Purpose::Hedge => (&journal.pages().hedge_log, "hedging a call"),
                _ => (&journal.pages().retry_log, "retrying a call"),
            };
            let (endpoint, injected) = (endpoint.map(|it| &**it), journal.injected());
            seawall_core::__log_throttled!(
                log,
                info,
                ?downstream,
                attempt,
                endpoint,
                injected,
                "{what}"
            );
        }
        if let Some(Trace { span, report, is_numbered, .. }) = self.trace.as_deref_mut() {
            (report.number, report.endpoint) = (attempt, endpoint.cloned());
            (report.hedge, *is_numbered) = (purpose == Purpose::Hedge, true);
            span.record("attempt", attempt);
            span.record("http.request.resend_count", Some(earlier).filter(|&it| it > 0));
            span.record("endpoint", report.endpoint.as_deref());
            span.record("hedge", report.hedge.then_some(true));
        }
    }

    /// `seen` is how it ended for its caller, and `verdict` what is held against the dependency.
    #[inline(never)]
    pub(super) fn end_trace(&mut self, seen: Verdict, verdict: Verdict) {
        let Some(Trace { span, report, is_numbered, .. }) = self.trace.take().map(|trace| *trace)
        else {
            return;
        };
        let (latency, outcome) = (self.took.since(Time::ZERO), verdict.outcome());
        let report = AttemptReport { latency, outcome, timed_out: seen.ran_out(), ..report };
        let error = match outcome {
            _ if report.timed_out => Some("timeout"),
            Outcome::Failure => Some(if report.injected { "injected" } else { "failure" }),
            _ => None,
        };
        span.record("attempt", (!is_numbered).then_some(report.number));
        span.record("outcome", ["success", "failure", "ignored", "cancelled"][outcome as usize]);
        span.record("error.type", error);
        span.record("otel.status_code", error.map(|_| "ERROR"));

        let journal = &self.downstream.0.journal;
        if report.injected {
            journal.faults.struck.increment();
        }
        journal.tell(|| Observation::Attempt(Arc::clone(&journal.name), report));
    }
}
