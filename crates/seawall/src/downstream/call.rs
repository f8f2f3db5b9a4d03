//! Drives the attempts of one call. Every way of calling a downstream comes through here.

use std::mem;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use seawall_bulkhead::internal::Asking;
use seawall_core::internal::Ending;
use seawall_core::protocol::{Protocol, TimesOut};
use tokio::time::{Sleep, sleep_until};
use tower::Service;
use tower::retry::budget::Budget;

use super::Downstream;
use super::attempt::Attempt;
use super::dispatch::Dispatch;
use super::settings::{CallSettings, Terms};
use crate::retry::{History, Replay, ReplayByProtocol, Spare};

/// A call through a [`DownstreamService`](super::DownstreamService). Dropping it cancels the call.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct DownstreamFuture<S, Req, P, C = ReplayByProtocol>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    #[pin]
    attempt: Attempt<Dispatch<S, Req>>,
    /// Boxed, so that a call that cannot be retried does not carry room for it.
    retry: Option<Box<Retry<S, Req, P, C>>>,
    protocol: P,
}

/// What it takes to make another attempt.
struct Retry<S: Service<Req>, Req, P: TimesOut<S::Response, S::Error>, C> {
    service: S,
    replay: C,
    /// A copy of the request, made before the last attempt was sent.
    spare: Option<Spare<Req>>,
    history: History<P, P::Response>,
    /// Set between a failure and the next attempt.
    backoff: Option<Pin<Box<Sleep>>>,
    /// Whether the attempt is a retry that has been paid for, and not yet sent.
    is_unsent: bool,
}

impl<S, Req, P, C> DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    /// The call takes its permit, or its place in line, now.
    #[inline(always)]
    pub(super) fn start(
        downstream: Downstream,
        protocol: &P,
        replay: &C,
        service: &S,
        mut request: Req,
    ) -> Self {
        let (terms, retry) = match downstream.0.settings.plain_terms(Asking::Early) {
            Some(terms) => (terms, None),
            None => {
                let settings = downstream.0.settings.get();
                (
                    settings.terms(Asking::Early),
                    Retry::new(&downstream, &settings, protocol, replay, service, &mut request),
                )
            }
        };
        let watched = replay.watch(protocol, &mut request);
        let (work, protocol) = (Dispatch::new(service.clone(), request), protocol.clone());
        Self { attempt: Attempt::start(downstream, terms, watched, work), retry, protocol }
    }
}

impl<S, Req, P, C> Future for DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    type Output = Result<P::Response, P::Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(retry) = this.retry else {
            return poll_call::<_, _, _, C>(this.attempt, this.protocol, cx);
        };
        let result = ready!(retry.poll(this.attempt, this.protocol, cx));
        *this.retry = None;
        Poll::Ready(result)
    }
}

#[inline(always)]
fn poll_call<S: Service<Req>, Req, P: TimesOut<S::Response, S::Error>, C: Replay<P, Req>>(
    attempt: Pin<&mut Attempt<Dispatch<S, Req>>>,
    protocol: &P,
    cx: &mut Context<'_>,
) -> Poll<Result<P::Response, P::Error>> {
    attempt.poll(protocol, cx, |dispatch, cx, stamper| {
        dispatch.poll(cx, |request| C::stamp(protocol, request, || stamper.stamp()))
    })
}

impl<S, Req, P, C> Retry<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    /// `None` unless the request can be copied. The call earns its share of the budget either way.
    #[inline(never)]
    fn new(
        downstream: &Downstream,
        settings: &CallSettings,
        protocol: &P,
        replay: &C,
        service: &S,
        request: &mut Req,
    ) -> Option<Box<Self>> {
        let retries = settings.retries?;
        downstream.0.budget.deposit();
        Some(Box::new(Self {
            spare: Some(Spare::of(request, protocol, replay, retries.any_method)?),
            service: service.clone(),
            replay: replay.clone(),
            history: History::new(retries),
            backoff: None,
            is_unsent: false,
        }))
    }

    /// Runs `attempt`, and puts another in its place for as long as one should follow.
    #[inline(never)]
    fn poll(
        &mut self,
        mut attempt: Pin<&mut Attempt<Dispatch<S, Req>>>,
        protocol: &P,
        cx: &mut Context<'_>,
    ) -> Poll<Result<P::Response, P::Error>> {
        loop {
            if let Some(backoff) = &mut self.backoff {
                ready!(backoff.as_mut().poll(cx));
                let (downstream, terms) = (attempt.downstream(), attempt.terms());
                if let Some(at) = self.history.wait_for(downstream.breaker(), terms.end()) {
                    backoff.as_mut().reset(at);
                    continue;
                }
                let next = self.next_attempt(protocol, downstream, terms);
                attempt.set(next);
            }
            // The request is dropped in the poll that ends the attempt, so ask before that.
            let was_untouched = self.spare.as_ref().is_some_and(Spare::is_untouched);
            let polled = poll_call::<_, _, _, C>(attempt.as_mut(), protocol, cx);
            let (budget, deadline) = (&attempt.downstream().0.budget, attempt.terms().end());
            let is_rejected =
                matches!(&polled, Poll::Ready(it) if protocol.rejection(it).is_some());
            if !attempt.is_admitting() && mem::take(&mut self.is_unsent) {
                budget.settle(!is_rejected);
            }
            let result = ready!(polled);
            if is_rejected {
                return Poll::Ready(self.history.take_failure().unwrap_or(result));
            }
            let was_sent = !was_untouched || attempt.verdict().ending() != Ending::Unconnected;
            let can_repeat =
                || self.spare.as_ref().is_some_and(|it| it.is_repeatable() || !was_sent);
            let Some(at) = self.history.retry_at(attempt.verdict(), budget, deadline, can_repeat)
            else {
                return Poll::Ready(result);
            };
            self.history.keep_failure(protocol, result);
            self.backoff = Some(Box::pin(sleep_until(at)));
        }
    }

    fn next_attempt(
        &mut self,
        protocol: &P,
        downstream: &Downstream,
        terms: Terms,
    ) -> Attempt<Dispatch<S, Req>> {
        (self.backoff, self.is_unsent) = (None, true);
        let mut request = self.spare.take().expect("only a request with a copy is retried").request;
        self.spare =
            Spare::of(&mut request, protocol, &self.replay, self.history.retries.any_method);
        let watched = self.replay.watch(protocol, &mut request);
        let work = Dispatch::new(self.service.clone(), request);
        Attempt::start(downstream.clone(), terms, watched, work)
    }
}

impl<S, Req, P, C> std::fmt::Debug for DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DownstreamFuture").finish_non_exhaustive()
    }
}

/// The future of [`Downstream::run`]. Dropping it cancels the call.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct RunFuture<F, P> {
    #[pin]
    state: Run<F>,
    protocol: P,
}

/// A future can be run only once, so this call is a single attempt.
#[pin_project(project = RunProj)]
#[allow(clippy::large_enum_variant, reason = "the large one is the common one")]
enum Run<F> {
    Unpolled(Option<(Downstream, F)>),
    Started(#[pin] Attempt<F>),
}

seawall_core::__debug_by_name!(RunFuture<F, P>);

impl<F, P: Protocol> RunFuture<F, P> {
    pub(super) fn new(downstream: Downstream, protocol: P, future: F) -> Self {
        Self { state: Run::Unpolled(Some((downstream, future))), protocol }
    }
}

impl<F, P, T, E> Future for RunFuture<F, P>
where
    F: Future<Output = Result<T, E>>,
    P: TimesOut<T, E>,
{
    type Output = Result<P::Response, P::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            let (downstream, future) = match this.state.as_mut().project() {
                RunProj::Unpolled(call) => call.take().expect("polled after a panic"),
                RunProj::Started(attempt) => {
                    return attempt.poll(this.protocol, cx, |future, cx, _| future.poll(cx));
                }
            };
            let terms = downstream.0.settings.terms();
            let attempt = Attempt::start(downstream, terms, None, future);
            this.state.set(Run::Started(attempt));
        }
    }
}
