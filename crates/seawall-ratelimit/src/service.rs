use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project::pin_project;
use seawall_core::Rejected;
use seawall_core::internal::poll_yield;
use seawall_core::protocol::Wraps;
use tower_service::Service;

use crate::RateLimitLayer;

/// A service behind a [`RateLimiter`](crate::RateLimiter).
///
/// It is ready when the inner service is. A call pays in `call`, so a ready service that sits idle
/// has taken nothing.
#[derive(Clone, Debug)]
pub struct RateLimitService<S, P /* a protocol that fits S */> {
    pub(crate) inner: S,
    pub(crate) layer: RateLimitLayer<P>,
}

seawall_core::__wraps_a_service!(impl<S, P> RateLimitService<S, P>, at inner);

impl<S, P, R> Service<R> for RateLimitService<S, P>
where
    S: Service<R>,
    P: Wraps<S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = RateLimitFuture<S::Future, P>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx).map_err(|error| self.layer.protocol.error(error))
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        let RateLimitLayer { protocol, limiter } = &self.layer;
        RateLimitFuture::new(protocol, limiter.try_acquire(1).map(|()| self.inner.call(request)))
    }
}

/// A call through a [`RateLimiter`](crate::RateLimiter).
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct RateLimitFuture<F, P> {
    #[pin]
    state: State<F>,
    protocol: P,
}

#[pin_project(project = StateProj)]
enum State<F> {
    Called(#[pin] F),
    Rejected(Rejected),
}

seawall_core::__debug_by_name!(RateLimitFuture<F, P>);

impl<F, P: Clone> RateLimitFuture<F, P> {
    #[inline]
    pub(crate) fn new(protocol: &P, call: Result<F, Rejected>) -> Self {
        Self { state: call.map_or_else(State::Rejected, State::Called), protocol: protocol.clone() }
    }
}

impl<F, P, T, E> Future for RateLimitFuture<F, P>
where
    F: Future<Output = Result<T, E>>,
    P: Wraps<T, E>,
{
    type Output = Result<P::Response, P::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        match this.state.project() {
            StateProj::Called(call) => call.poll(cx).map(|result| this.protocol.wrap(result)),
            StateProj::Rejected(rejected) => {
                poll_yield(cx).map(|()| this.protocol.reject(rejected.clone()))
            }
        }
    }
}
