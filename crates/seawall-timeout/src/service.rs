use std::task::{Context, Poll};
use std::time::Duration;

use seawall_core::protocol::TimesOut;
use tower_service::Service;

use crate::TimeoutFuture;

/// A service under a [`TimeoutLayer`](crate::TimeoutLayer).
#[derive(Clone, Debug)]
pub struct TimeoutService<S, P /* a protocol that fits S */> {
    pub(crate) inner: S,
    pub(crate) protocol: P,
    pub(crate) timeout: Duration,
    pub(crate) idle_timeout: Option<Duration>,
}

seawall_core::__wraps_a_service!(impl<S, P> TimeoutService<S, P>, at inner);

impl<S, P, R> Service<R> for TimeoutService<S, P>
where
    S: Service<R>,
    P: TimesOut<S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = TimeoutFuture<S::Future, P>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.inner.poll_ready(cx).map_err(|error| self.protocol.error(error))
    }

    #[inline]
    fn call(&mut self, request: R) -> Self::Future {
        TimeoutFuture::start(
            self.protocol.clone(),
            self.timeout,
            self.idle_timeout,
            self.inner.call(request),
        )
    }
}
