//! Drives the attempts of one call. Every way of calling a downstream comes through here.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use seawall_core::protocol::{Protocol, TimesOut};
use tokio::time::{Sleep, sleep_until};
use tower::Service;
use tower::retry::budget::Budget;
use tower::util::Oneshot;

use super::Downstream;
use super::attempt::Attempt;
use super::settings::{CallSettings, Terms};
use crate::retry::{History, Replay, ReplayByProtocol};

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
    attempt: Attempt<Oneshot<S, Req>>,
    /// Boxed, so that a call that cannot be retried does not carry room for it.
    retry: Option<Box<Retry<S, Req, P, C>>>,
    protocol: P,
}

/// What it takes to make another attempt.
struct Retry<S: Service<Req>, Req, P: TimesOut<S::Response, S::Error>, C> {
    service: S,
    replay: C,
    /// A copy of the request, made before the last attempt was sent.
    request: Option<Req>,
    history: History<P, P::Response>,
    /// Set between a failure and the next attempt.
    backoff: Option<Pin<Box<Sleep>>>,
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
        request: Req,
    ) -> Self {
        let (terms, retry) = match downstream.0.settings.plain_terms() {
            Some(terms) => (terms, None),
            None => {
                let settings = downstream.0.settings.get();
                (
                    settings.terms(),
                    Retry::new(&downstream, &settings, protocol, replay, service, &request),
                )
            }
        };
        let (work, protocol) = (Oneshot::new(service.clone(), request), protocol.clone());
        Self { attempt: Attempt::start(downstream, terms, work), retry, protocol }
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
        let Some(retry) = this.retry else { return this.attempt.poll(this.protocol, cx) };
        let result = ready!(retry.poll(this.attempt, this.protocol, cx));
        *this.retry = None;
        Poll::Ready(result)
    }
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
        request: &Req,
    ) -> Option<Box<Self>> {
        let retries = settings.retries?;
        downstream.0.budget.deposit();
        Some(Box::new(Self {
            request: Some(replay.copy(protocol, request, retries.any_method)?),
            service: service.clone(),
            replay: replay.clone(),
            history: History::new(retries),
            backoff: None,
        }))
    }

    /// Runs `attempt`, and puts another in its place for as long as one should follow.
    #[inline(never)]
    fn poll(
        &mut self,
        mut attempt: Pin<&mut Attempt<Oneshot<S, Req>>>,
        protocol: &P,
        cx: &mut Context<'_>,
    ) -> Poll<Result<P::Response, P::Error>> {
        loop {
            if let Some(backoff) = &mut self.backoff {
                ready!(backoff.as_mut().poll(cx));
                let next = self.next_attempt(protocol, attempt.downstream(), attempt.terms());
                attempt.set(next);
            }
            let result = ready!(attempt.as_mut().poll(protocol, cx));
            if protocol.rejection(&result).is_some() {
                return Poll::Ready(self.history.take_failure().unwrap_or(result));
            }
            let (budget, deadline) = (&attempt.downstream().0.budget, attempt.terms().deadline);
            let can_repeat = || self.request.is_some();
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
    ) -> Attempt<Oneshot<S, Req>> {
        self.backoff = None;
        let request = self.request.take().expect("only a request with a copy is retried");
        self.request = self.replay.copy(protocol, &request, self.history.retries.any_method);
        let work = Oneshot::new(self.service.clone(), request);
        Attempt::start(downstream.clone(), terms, work)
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
                    return attempt.poll(this.protocol, cx);
                }
            };
            let settings = &downstream.0.settings;
            let terms = settings.plain_terms().unwrap_or_else(|| settings.get().terms());
            let attempt = Attempt::start(downstream, terms, future);
            this.state.set(Run::Started(attempt));
        }
    }
}
