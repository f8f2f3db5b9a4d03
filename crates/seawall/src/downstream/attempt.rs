//! One attempt, from its admission to its verdict.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use seawall_core::internal::{Hold, Watched, contain, on_panic};
use seawall_core::protocol::{Judges, TimesOut};
use seawall_core::{Attempts, Charge, Outcome, Rejected, Verdict};
use tokio::time::Instant;
use tower::retry::budget::Budget;

use super::Downstream;
use super::admit::Admitting;
use super::send::{Sending, Stamper};
use super::settings::Terms;
use super::settle::Permits;
use crate::endpoints::{Roster, is_closed};
use crate::journal::Mishap;

/// It is not an enum of states, so that `F` is never moved from one to the next.
#[pin_project]
pub(super) struct Attempt<F> {
    /// It comes first, so that a dropped attempt lets go of its resources before its permits.
    #[pin]
    sending: Sending<F>,
    /// `None` once it has been sent.
    admitting: Option<Admitting>,
    permits: Permits,
    terms: Terms,
    /// How its protocol judged its result, once it has one.
    verdict: Verdict,
}

impl<F> Attempt<F> {
    /// Takes a permit or a place in line now. `work` is not polled until this is, and is admitted.
    /// With none, it must be [loaded](Self::load) once it is admitted.
    #[inline(always)]
    pub(super) fn start(
        downstream: Downstream,
        terms: Terms,
        request: Option<Watched>,
        work: Option<F>,
    ) -> Self {
        let admitting = Admitting::start(&downstream.0, &terms, None);
        Self::new(downstream, admitting, terms, request, work)
    }

    /// One to send beside another. It never waits, and never takes a breaker's trial.
    pub(super) fn hedge(
        downstream: &Downstream,
        terms: Terms,
        roster: Option<&Roster>,
    ) -> Option<Self> {
        let parts = &*downstream.0;
        let is_in_time = terms.end().is_none_or(|end| Instant::now() < end);
        if !(is_in_time && is_closed(&parts.breaker) && parts.hedging.budget.withdraw()) {
            return None;
        }
        let hedge = parts.bulkhead.try_enter().and_then(|slot| {
            let mut hedge =
                Self::new(downstream.clone(), Admitting::Ready(slot), terms, None, None);
            hedge.permits.pay(&terms, &terms.ask(None, roster)).then_some(hedge)
        });
        if hedge.is_none() {
            parts.hedging.budget.settle(false);
        }
        hedge
    }

    #[inline(always)]
    pub(super) fn new(
        downstream: Downstream,
        admitting: Admitting,
        terms: Terms,
        request: Option<Watched>,
        work: Option<F>,
    ) -> Self {
        let mut permits = Permits::new(downstream, admitting.slot());
        // Under a protocol that sees no requests, this leaves nothing to copy.
        if request.is_some() {
            permits.request = request;
        }
        Self {
            sending: Sending::new(work),
            admitting: Some(admitting),
            permits,
            terms,
            verdict: Outcome::Ignored.into(),
        }
    }

    pub(super) fn downstream(&self) -> &Downstream {
        &self.permits.downstream
    }

    pub(super) fn terms(&self) -> &Terms {
        &self.terms
    }

    pub(super) fn is_admitting(&self) -> bool {
        self.admitting.is_some()
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// When it was sent, if it has been and has not ended.
    pub(super) fn sent_at(&self) -> Option<Instant> {
        self.permits.sent.as_ref().map(|sent| sent.at)
    }

    /// Where it was sent, until it ends.
    pub(super) fn endpoint(&self) -> Option<Arc<str>> {
        self.permits.visit.as_ref().map(|visit| Arc::clone(visit.name()))
    }

    pub(super) fn charge(&self) -> Option<Charge> {
        self.permits.bill.as_ref()?.charge.clone()
    }

    /// The attempts of a call that had no other, and ended with `result`.
    pub(super) fn as_only_one<R, P: Judges<R>>(
        &self,
        protocol: &P,
        result: &Result<R, P::Error>,
    ) -> Attempts {
        Attempts::new(protocol.rejection(result).is_none().into(), None, self.charge())
    }

    /// Gives it the work that `make` returns. That is the dependency's code.
    pub(super) fn load(
        self: Pin<&mut Self>,
        make: impl FnOnce(&mut Permits) -> Result<F, Rejected>,
    ) -> Result<(), Rejected> {
        let this = self.project();
        let _span = this.permits.trace.as_ref().map(|trace| trace.span.clone().entered());
        this.permits.supervise(make).map(|work| this.sending.load(work))
    }

    /// Ends it, if it has not ended, because another has won. That is nobody's failure.
    pub(super) fn concede(self: Pin<&mut Self>) {
        let this = self.project();
        this.sending.cancel();
        this.permits.finish(Outcome::Cancelled.into());
    }

    /// Waits until it may be sent, to one of `roster`'s endpoints if it has a choice. `poll` does this by itself.
    #[inline(always)]
    pub(super) fn poll_admission(
        self: Pin<&mut Self>,
        roster: Option<&Roster>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        let this = self.project();
        let Some(admitting) = this.admitting else { return Poll::Ready(Ok(())) };
        let polled = admitting.poll(this.permits, (this.terms, roster), cx);
        this.permits.is_awaited = polled.is_pending();
        let admitted = ready!(polled);
        *this.admitting = None;
        Poll::Ready(admitted)
    }

    /// Drops its work, frees its permits, and answers with `rejected`.
    #[cold]
    pub(super) fn reject<R, P: Judges<R>>(
        self: Pin<&mut Self>,
        protocol: &P,
        rejected: Rejected,
    ) -> Result<R, P::Error> {
        let this = self.project();
        this.sending.cancel();
        // It may have been admitted, but it is no attempt.
        (*this.permits.trace, this.permits.sent) = (None, None);
        this.permits.finish(Outcome::Ignored.into());
        this.permits.downstream.0.journal.count_mishap(Mishap::Rejected);
        this.permits.amended(protocol, protocol.reject(rejected))
    }

    /// `work` polls what it was started with.
    #[inline(always)]
    pub(super) fn poll<P, T, E>(
        mut self: Pin<&mut Self>,
        protocol: &P,
        cx: &mut Context<'_>,
        work: impl FnOnce(Pin<&mut F>, &mut Context<'_>, Stamper<'_>) -> Poll<Result<T, E>>,
    ) -> Poll<Result<P::Response, P::Error>>
    where
        P: TimesOut<T, E>,
    {
        if let Err(rejected) = ready!(self.as_mut().poll_admission(None, cx)) {
            return Poll::Ready(self.reject(protocol, rejected));
        }
        let this = self.project();
        let (sending, permits) = (this.sending, this.permits);
        let mut sent = permits.supervise(
            #[inline(always)]
            |permits| sending.poll(protocol, permits, this.terms, cx, work),
        );
        let Poll::Ready(result) = &mut sent else { return Poll::Pending };
        if let Some(request) = &permits.request
            && (result.is_err() || permits.sent.as_ref().is_some_and(|sent| sent.has_timed_out))
        {
            protocol.amend(result, request);
        }

        let pause = if permits.is_metered { permits.hear(protocol, result) } else { None };
        // The permits are freed even if the user's classifier panics.
        *this.verdict = on_panic(
            #[inline(always)]
            || match pause {
                Some(pause) => protocol.reviewed(result, Verdict::refused_for(pause)),
                None => protocol.verdict(result),
            },
            || permits.release(),
        );
        if let Some(trace) = &*permits.trace {
            let status = result.as_ref().ok().and_then(|response| protocol.status(response));
            trace.span.record("http.response.status_code", status);
            if trace.has_injected_error() {
                *this.verdict = this.verdict.untimed();
            }
        }
        if this.verdict.outcome() != Outcome::Success {
            if Mishap::of(*this.verdict).is_some() {
                contain(|| permits.note_error(&protocol.describe(result)));
            } else if protocol.rejection(result).is_some() {
                // It was a layer further in, but the caller has no answer all the same.
                permits.downstream.0.journal.count_mishap(Mishap::Rejected);
            }
        }
        sent.map(
            #[inline(always)]
            |result| permits.settle(protocol, result, *this.verdict),
        )
    }

    pub(super) fn permits(self: Pin<&mut Self>) -> &mut Permits {
        self.project().permits
    }

    #[cfg(feature = "http")]
    pub(super) fn permits_and_terms(self: Pin<&mut Self>) -> (&mut Permits, &Terms) {
        let this = self.project();
        (this.permits, this.terms)
    }
}
