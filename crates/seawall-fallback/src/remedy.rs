//! What the kinds of fallback have in common.

use std::pin::Pin;
use std::time::Duration;

use seawall_core::internal::Sealed;
use seawall_core::{Outcome, Protocol, Verdict};

use crate::Failure;
use crate::failure::Unwrapped;

pub(crate) type Reply<T, E> = Pin<Box<dyn Future<Output = Result<T, E>> + Send>>;

/// A kind of fallback: the second type parameter of a [`FallbackLayer`](crate::FallbackLayer).
/// This trait is sealed.
pub trait Remedy<P: Protocol>: Sealed {
    /// The response that it answers with.
    type Response;

    /// What it keeps of a request while the call runs.
    #[doc(hidden)]
    type Note;

    /// Sees how each call ended, before it is observed or recovered from. A rejection has no verdict.
    #[doc(hidden)]
    #[inline]
    fn ended(
        &self,
        _note: &mut Self::Note,
        _verdict: Option<Verdict>,
        _result: &Result<Self::Response, P::Error>,
    ) {
    }

    /// Sees the result of each call that does not need it.
    #[doc(hidden)]
    #[inline]
    fn observe(
        &self,
        _note: Self::Note,
        _outcome: Outcome,
        result: Result<Self::Response, P::Error>,
    ) -> Result<Self::Response, P::Error> {
        result
    }

    #[doc(hidden)]
    fn recover(
        &self,
        note: Self::Note,
        failure: Failure<Self::Response, P::Error>,
    ) -> Recovery<Self::Response, P::Error>;
}

/// A [`Remedy`] that fits requests of type `Req`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "this fallback does not take requests of type `{Req}`",
    note = "the closure that reads the request must take `&{Req}`"
)]
pub trait RemedyFor<P: Protocol, Req>: Remedy<P> {
    #[doc(hidden)]
    fn note(&self, request: &Req) -> Self::Note;
}

/// What a fallback does about a failure.
#[allow(missing_docs, reason = "it is not public API")]
pub enum Recovery<T, E> {
    Declined(Result<T, E>),
    Stored { response: T, age: Duration },
    Replying(Reply<T, E>, Unwrapped),
}

seawall_core::__debug_by_name!(Recovery<T, E>);
