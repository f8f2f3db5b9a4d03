use std::task::{Context, Poll};

use seawall_core::internal::Gated;
use seawall_core::protocol::Wraps;
use tower_service::Service;

use crate::CircuitBreakerFuture;
use crate::circuit::Circuit;

/// A service behind a [`CircuitBreaker`](crate::CircuitBreaker).
///
/// While the breaker is open, `poll_ready` is ready at once without touching the inner service, and
/// `call` returns the rejection. An error from `poll_ready` is always the inner service's own.
#[derive(Clone, Debug)]
pub struct CircuitBreakerService<S, P /* a protocol that fits S */>(
    pub(crate) Gated<S, P, Circuit>,
);

seawall_core::__wraps_a_service!(impl<S, P> CircuitBreakerService<S, P>, at 0 . inner);

impl<S, P, R> Service<R> for CircuitBreakerService<S, P>
where
    S: Service<R>,
    P: Wraps<S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = CircuitBreakerFuture<S::Future, P>;

    #[inline(always)]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(cx)
    }

    #[inline(always)]
    fn call(&mut self, request: R) -> Self::Future {
        CircuitBreakerFuture(self.0.call(request))
    }
}
