use std::task::{Context, Poll};

use seawall_core::internal::Gated;
use seawall_core::protocol::Wraps;
use tower_service::Service;

use crate::BulkheadFuture;
use crate::limiter::Limiter;

/// A service behind a [`Bulkhead`](crate::Bulkhead).
///
/// The permit is taken in `call`, so a ready service that sits idle holds none. While the bulkhead
/// is full, `poll_ready` is ready at once and `call` returns the rejection.
#[derive(Clone, Debug)]
pub struct BulkheadService<S, P /* a protocol that fits S */>(pub(crate) Gated<S, P, Limiter>);

seawall_core::__wraps_a_service!(impl<S, P> BulkheadService<S, P>, at 0 . inner);

impl<S, P, R> Service<R> for BulkheadService<S, P>
where
    S: Service<R>,
    P: Wraps<S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = BulkheadFuture<S::Future, P>;

    #[inline(always)]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(cx)
    }

    #[inline(always)]
    fn call(&mut self, request: R) -> Self::Future {
        BulkheadFuture(self.0.call(request))
    }
}
