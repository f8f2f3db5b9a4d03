//! A downstream as a Tower layer.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project::pin_project;
use seawall_core::internal::CloneToWait;
use seawall_core::protocol::{Protocol, TimesOut};
use tower::retry::Retry;
use tower::util::Oneshot;
use tower::{Layer, Service};

use super::{Downstream, RunFuture, Terms};
use crate::RetryPolicy;
use crate::retry::{Replay, ReplayByProtocol, ReplayWith};

/// Puts a service behind a [`Downstream`]. See [`Downstream::layer`].
#[derive(Clone, Debug)]
pub struct DownstreamLayer<P, C = ReplayByProtocol> {
    pub(super) protocol: P,
    pub(super) replay: C,
    pub(super) downstream: Downstream,
}

impl<P: Protocol> DownstreamLayer<P> {
    pub(super) fn new(protocol: P, downstream: Downstream) -> Self {
        Self { protocol, replay: ReplayByProtocol, downstream }
    }

    /// Has `copy` say which requests are safe to send again, by copying them. Under `Boxed` and
    /// `Typed`, nothing is [retried](crate::DownstreamBuilder::retry) without this.
    pub fn replay_with<Req>(
        self,
        copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
    ) -> DownstreamLayer<P, ReplayWith<Req>> {
        let Self { protocol, downstream, .. } = self;
        DownstreamLayer { protocol, replay: ReplayWith::new(copy), downstream }
    }
}

impl<S: CloneToWait, P: Clone, C: Clone> Layer<S> for DownstreamLayer<P, C> {
    type Service = DownstreamService<S, P, C>;

    fn layer(&self, inner: S) -> Self::Service {
        DownstreamService { inner, layer: self.clone() }
    }
}

seawall_core::__not_a_layer!(Downstream);

/// A service behind a [`Downstream`].
///
/// It is always ready. Each call waits for the inner service's readiness itself, holding a permit
/// and under the timeout, so an unready service can keep only so many callers for so long.
#[derive(Clone, Debug)]
pub struct DownstreamService<S, P /* a protocol that fits S */, C = ReplayByProtocol> {
    inner: S,
    layer: DownstreamLayer<P, C>,
}

seawall_core::__wraps_a_service!(impl<S, P, C> DownstreamService<S, P, C>, at inner);

impl<S, P, C, Req> Service<Req> for DownstreamService<S, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = DownstreamFuture<S, Req, P, C>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let DownstreamLayer { protocol, replay, downstream } = &self.layer;
        DownstreamFuture::start(downstream, protocol, replay, &self.inner, request)
    }
}

impl<S, Req, P, C> DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    pub(super) fn start(
        downstream: &Downstream,
        protocol: &P,
        replay: &C,
        inner: &S,
        request: Req,
    ) -> Self {
        let (inner, protocol, terms) = (inner.clone(), protocol.clone(), downstream.terms());
        Self(match downstream.retry_policy(&protocol, replay, &terms) {
            None => Calling::Once(RunFuture::start(
                downstream,
                protocol,
                terms,
                Oneshot::new(inner, request),
            )),
            Some(policy) => {
                let attempts = Attempts { inner, protocol, downstream: downstream.clone(), terms };
                // Both are always ready, so there is no need to poll them first.
                Calling::Retrying(Box::pin(Retry::new(policy, attempts).call(request)))
            }
        })
    }
}

/// The attempts of one call, as a service for tower's `Retry`.
#[derive(Clone)]
struct Attempts<S, P> {
    inner: S,
    protocol: P,
    downstream: Downstream,
    terms: Terms,
}

impl<S, P, Req> Service<Req> for Attempts<S, P>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = RunFuture<Oneshot<S, Req>, P>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let call = Oneshot::new(self.inner.clone(), request);
        RunFuture::start(&self.downstream, self.protocol.clone(), self.terms, call)
    }
}

/// A call through a [`DownstreamService`]. Dropping it cancels the call.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct DownstreamFuture<S, Req, P, C = ReplayByProtocol>(#[pin] Calling<S, Req, P, C>)
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>;

#[pin_project(project = CallingProj)]
#[allow(
    clippy::large_enum_variant,
    reason = "the large one is the common one, and must not allocate"
)]
enum Calling<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    Once(#[pin] RunFuture<Oneshot<S, Req>, P>),
    /// Boxed, so that a downstream without retries does not carry room for them.
    Retrying(Retrying<S, Req, P, P::Response, C>),
}

type Retrying<S, Req, P, R, C> =
    Pin<Box<tower::retry::future::ResponseFuture<RetryPolicy<P, R, C>, Attempts<S, P>, Req>>>;

impl<S, Req, P, C> Future for DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    type Output = Result<P::Response, P::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().0.project() {
            CallingProj::Once(call) => call.poll(cx),
            CallingProj::Retrying(call) => call.as_mut().poll(cx),
        }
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
