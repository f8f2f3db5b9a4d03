//! A downstream as a Tower layer.

use std::task::{Context, Poll};

use seawall_core::internal::CloneToWait;
use seawall_core::protocol::{Protocol, TimesOut};
use tower::{Layer, Service};

use super::options::request_options;
use super::{Downstream, DownstreamFuture};
use crate::retry::{Replay, ReplayByProtocol};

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
}

impl<P, C> DownstreamLayer<P, C> {
    fn map_replay<D>(self, change: impl FnOnce(C) -> D) -> DownstreamLayer<P, D> {
        let Self { protocol, replay, downstream } = self;
        DownstreamLayer { protocol, replay: change(replay), downstream }
    }
}

request_options!(DownstreamLayer);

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
