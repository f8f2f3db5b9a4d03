//! The users' say in how [`Boxed`](super::Boxed) and [`Typed`](super::Typed) judge a result.

use std::fmt;
use std::sync::Arc;

use super::Protocol;
use crate::Verdict;

/// Marks a protocol that judges by its own rules. It takes no space.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ByDefault;

/// Marks a protocol that asks a closure about each `Result<T, P::Error>`.
// The closure is erased, and the error is reached through `P`: a service with `BoxError` in a type
// parameter cannot be moved into `tokio::spawn`.
pub struct ByClosure<P: Protocol, T>(Arc<Review<T, P::Error>>);

type Review<T, E> = dyn Fn(&Result<T, E>, Verdict) -> Verdict + Send + Sync;

impl<P: Protocol, T> ByClosure<P, T> {
    pub(super) fn new(
        review: impl Fn(&Result<T, P::Error>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(review))
    }

    /// This, and then `review`.
    pub(super) fn then(
        self,
        review: impl Fn(&Result<T, P::Error>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self
    where
        P: 'static,
        T: 'static,
    {
        Self::new(move |result, verdict| review(result, (self.0)(result, verdict)))
    }
}

impl<P: Protocol, T> Clone for ByClosure<P, T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<P: Protocol, T> fmt::Debug for ByClosure<P, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ByClosure")
    }
}

#[diagnostic::on_unimplemented(
    message = "the `classify` or `review` closure does not take this service's `Result<{T}, {E}>`"
)]
#[allow(unreachable_pub, reason = "it bounds public impls, but users cannot name it")]
pub trait Judge<T, E>: Clone {
    fn ask(&self, result: &Result<T, E>, verdict: Verdict) -> Verdict;
}

impl<T, E> Judge<T, E> for ByDefault {
    #[inline]
    fn ask(&self, _: &Result<T, E>, verdict: Verdict) -> Verdict {
        verdict
    }
}

impl<P: Protocol, T> Judge<T, P::Error> for ByClosure<P, T> {
    fn ask(&self, result: &Result<T, P::Error>, verdict: Verdict) -> Verdict {
        (self.0)(result, verdict)
    }
}
