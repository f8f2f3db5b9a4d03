//! Runs an attempt under its timeout: the wait for readiness, the call, and then its body.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::pin_project;
use seawall_core::internal::{Alarm, BodyLimit, DelayedBy, Rare, Stamp};
use seawall_core::protocol::TimesOut;
use seawall_core::{TimedOut, Verdict};
use tokio::time::Instant;

use super::blame::{Blame, End, whose_fault};
use super::sent::{Sent, upload_of};
use super::settings::Terms;
use super::settle::Permits;

#[pin_project]
pub(super) struct Sending<F> {
    /// `None` until it is made, and once it has ended. What it holds is freed then, even if the caller keeps the future.
    #[pin]
    work: Option<F>,
    /// Set when the work first has to wait, for the next [look](super::sent) or the timeout.
    #[pin]
    alarm: Alarm,
}

impl<F> Sending<F> {
    #[inline]
    pub(super) fn new(work: Option<F>) -> Self {
        Self { work, alarm: Alarm::at(None) }
    }

    pub(super) fn load(self: Pin<&mut Self>, work: F) {
        self.project().work.set(Some(work));
    }

    pub(super) fn cancel(self: Pin<&mut Self>) {
        self.project().work.set(None);
    }

    #[inline(always)]
    pub(super) fn poll<P, T, E>(
        self: Pin<&mut Self>,
        protocol: &P,
        permits: &mut Permits,
        terms: &Terms,
        cx: &mut Context<'_>,
        poll: impl FnOnce(Pin<&mut F>, &mut Context<'_>, Stamper<'_>) -> Poll<Result<T, E>>,
    ) -> Poll<Result<P::Response, P::Error>>
    where
        P: TimesOut<T, E>,
    {
        let mut this = self.project();
        let work = this.work.as_mut().as_pin_mut().expect("polled after completion");
        let (fault, _span) = match &mut *permits.trace {
            Some(trace) => (trace.poll_fault(cx), Rare::new(Some(trace.span.clone().entered()))),
            None => (Poll::Ready(None), Rare::NONE),
        };
        let is_sent = matches!(fault, Poll::Ready(None));
        permits.has_gone_out |= is_sent;
        let result = if is_sent && let Poll::Ready(result) = poll(work, cx, Stamper(permits, terms))
        {
            let limit = || permits.body_limit(terms);
            protocol.wrap(result).map(|response| protocol.limit_body(response, limit))
        } else if let Poll::Ready(Some(injected)) = fault {
            protocol.inject(injected)
        } else {
            protocol.time_out(ready!(permits.wait(this.alarm.as_mut(), cx)))
        };
        this.work.set(None);
        if let Some(due) = this.alarm.deadline() {
            permits.sent().check_pause(due);
            this.alarm.set(Alarm::at(None));
        }
        Poll::Ready(result)
    }
}

/// Says what to tell the next hop, at the moment that the request goes out.
pub(super) struct Stamper<'a>(&'a mut Permits, &'a Terms);

impl Stamper<'_> {
    #[cfg(feature = "http")]
    pub(super) fn scope(&self) -> &seawall_core::Scope {
        &self.1.scope
    }

    /// The service has not taken the request.
    pub(super) fn hold_back(self) {
        self.0.has_gone_out = false;
    }

    pub(super) fn stamp(&mut self) -> Stamp {
        let (Self(permits, terms), is_stream) = (&*self, self.1.idle_timeout().is_some());
        let sent = permits.sent.as_ref().expect("it is being sent");
        let (deadline, priority) = (sent.deadline(), terms.scope.rank());
        let stamp = Stamp { deadline, stream_deadline: terms.stream_end(), is_stream, priority };
        // The request now carries its caller's deadline. The downstream's own timeout is not that.
        let carried = sent.is_cut_by_scope().then_some(sent.time);
        if let Some(request) = &mut self.0.request {
            request.deadline = request.deadline.into_iter().chain(carried).min();
        }
        stamp
    }
}

impl Permits {
    #[inline]
    fn sent(&mut self) -> &mut Sent {
        self.sent.as_mut().expect("polled after completion")
    }

    fn timed_out(&self, time: Duration) -> TimedOut {
        TimedOut::named(Arc::clone(&self.downstream.0.name), time)
    }

    /// With an idle timeout, only the call's deadline still bounds the whole body.
    fn body_limit(&mut self, terms: &Terms) -> BodyLimit {
        let sent = self.sent();
        if terms.idle_timeout().is_some() {
            sent.become_stream(terms);
        }
        let (deadline, time) = (sent.deadline(), sent.time);
        BodyLimit {
            deadline: deadline.map(|at| (at, self.timed_out(time))),
            idle: terms.idle_timeout().map(|idle| self.timed_out(idle)),
        }
    }

    /// Waits out the timeout, with a look on the way.
    fn wait(&mut self, mut alarm: Pin<&mut Alarm>, cx: &mut Context<'_>) -> Poll<TimedOut> {
        loop {
            let mut again = None;
            if let Some(due) = alarm.deadline() {
                ready!(alarm.as_mut().poll(cx));
                let now = Instant::now();
                again = self.sent().look(due, now);
                if self.sent().deadline().is_some_and(|deadline| deadline <= now) {
                    return Poll::Ready(self.time_out());
                }
                self.report_if_overdue();
            }
            let Some(deadline) = self.sent().deadline() else {
                // With no timeout, the runtime may have no timers. Each poll is then a look.
                let now = Instant::now();
                self.sent().look(now, now);
                return Poll::Pending;
            };
            let looks = || self.next_look().into_iter().chain(self.check_overdue()).min();
            let look = again.or_else(looks);
            alarm.set(Alarm::at(Some(look.map_or(deadline, |at| at.min(deadline)))));
        }
    }

    /// So that a hang shows in the downstream's health before any of its calls has ended.
    fn report_if_overdue(&mut self) {
        let (parts, Some(sent), false) = (&*self.downstream.0, &self.sent, self.is_overdue) else {
            return;
        };
        let facts = sent.facts(&parts.latencies, self.request.as_ref());
        if whose_fault(End::Abandoned, &facts) == Blame::Dependency
            && !parts.bulkhead.is_for_server()
        {
            self.is_overdue = true;
            parts.journal.begin_overdue();
        }
    }

    fn next_look(&self) -> Option<Instant> {
        self.sent.as_ref()?.next_look(&self.downstream.0.latencies, self.request.as_ref())
    }

    /// The breaker's `overdue_after` goes by the clock, and would blame a slow upload. So an attempt
    /// with one applies that rule itself. Returns when to check again.
    fn check_overdue(&mut self) -> Option<Instant> {
        self.request.as_ref()?.upload.as_ref()?;
        let circuit = self.downstream.0.circuit();
        self.times_itself |= circuit.unlist(&mut self.breaker);
        if !self.times_itself || self.breaker.judged {
            return None;
        }
        let (silence, upload) =
            (circuit.settings().0.overdue_after, upload_of(self.request.as_ref()));
        let at = self.sent.as_ref()?.silent_for(silence, upload);
        if at.is_none() && silence < self.sent.as_ref()?.time {
            self.breaker.record(circuit, Verdict::TIMEOUT);
        }
        at
    }

    /// The error says where the time went, for the status of a server's answer and for outer layers.
    #[cold]
    fn time_out(&mut self) -> TimedOut {
        self.sent().has_timed_out = true;
        let sent = self.sent.as_ref().expect("polled after completion");
        let facts = sent.facts(&self.downstream.0.latencies, self.request.as_ref());
        self.timed_out(sent.time).delayed_by(match whose_fault(End::TimedOut, &facts) {
            Blame::Caller if facts.cut_from.is_some() => DelayedBy::Caller,
            Blame::Upload => DelayedBy::Upload,
            Blame::Process => DelayedBy::Process,
            Blame::Dependency | Blame::Caller => DelayedBy::Dependency,
        })
    }
}
