//! A downstream as a Tower layer.

use std::task::{Context, Poll};

use seawall_core::internal::CloneToWait;
use seawall_core::protocol::{Protocol, TimesOut};
use tower::{Layer, Service};

use super::{Downstream, DownstreamFuture};
use crate::retry::{Replay, ReplayByProtocol, ReplayWith, Watching};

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

impl<P, C> DownstreamLayer<P, C> {
    /// Has it look at each request, so that a stalled upload or the caller's own deadline is not held
    /// against the dependency. The HTTP protocols do that anyway. Call this under the gRPC ones, and
    /// after [`replay_with`](Self::replay_with).
    pub fn watch_requests(self) -> DownstreamLayer<P, Watching<C>> {
        let Self { protocol, replay, downstream } = self;
        DownstreamLayer { protocol, replay: Watching(replay), downstream }
    }

    /// Tells the next hop of each attempt's time and [`Priority`](crate::Priority), in `grpc-timeout` or
    /// `request-timeout-ms`, and `request-priority`. Use it for servers of your own.
    ///
    /// A stream is told only of a deadline for the whole call, and not of the timeout for its head. This
    /// also does what [`watch_requests`](Self::watch_requests) does. Call it after `replay_with`.
    #[cfg(feature = "http")]
    pub fn propagate(self) -> DownstreamLayer<P, crate::retry::Propagating<C>> {
        let Self { protocol, replay, downstream } = self;
        DownstreamLayer { protocol, replay: crate::retry::Propagating(replay), downstream }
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

    #[inline(always)]
    fn call(&mut self, request: Req) -> Self::Future {
        let DownstreamLayer { protocol, replay, downstream } = &self.layer;
        DownstreamFuture::start(downstream.clone(), protocol, replay, &self.inner, request)
    }
}
