use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project::pin_project;
use seawall_core::internal::Admitted;
use seawall_core::protocol::{Protocol, Wraps};

use crate::limiter::Limiter;

/// A call through a [`Bulkhead`](crate::Bulkhead). Dropping it frees the permit.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct BulkheadFuture<F, P: Protocol>(#[pin] pub(crate) Admitted<F, P, Limiter>);

seawall_core::__debug_by_name!(BulkheadFuture<F, P: Protocol>);

impl<F, P, T, E> Future for BulkheadFuture<F, P>
where
    F: Future<Output = Result<T, E>>,
    P: Wraps<T, E>,
{
    type Output = Result<P::Response, P::Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.project().0.poll(cx)
    }
}
