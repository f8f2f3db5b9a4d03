//! How a layer reads a service's results and delivers its own.
//!
//! The first argument of every layer is a protocol. It says which results are failures, how a
//! permit follows a streaming body, and what a rejection or a timeout looks like to the caller.
//! There is no default, because a generic one would count every HTTP 500 as a success.
//!
//! Only Seawall implements the traits here, and their methods are not public API. Name them in bounds
//! when you write code that is generic over a protocol; to change a judgement, use the protocol's
//! `classify` or `review` method.

mod boxed;
mod judge;
mod typed;
mod wrapped;

use std::any::Any;

pub use self::boxed::Boxed;
pub use self::judge::{ByClosure, ByDefault};
pub use self::typed::{Rejectable, Typed};
pub use self::wrapped::{CallError, Wrapped};
use crate::internal::{BodyLimit, Hold, Notice, Sealed, Tape, Taping, Tripwire, Watched};
use crate::{Degraded, Outcome, Rejected, TimedOut, Verdict};

/// The first argument of every layer.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a protocol",
    label = "a layer's first argument is a protocol",
    note = "pass `Axum::new()` for a router, `Reqwest::new()` or `HttpClient::new()` for a client, or `Boxed::new()` for any other service"
)]
pub trait Protocol: Clone + Sealed {
    /// The error of a service that is wrapped under this protocol.
    type Error;

    /// Whether [`record_any`](Self::record_any) knows any request.
    #[doc(hidden)]
    const RECORDS: bool = false;

    /// Moves the streamed body of `request` to `tape`, an `Option<Box<dyn Tape<_>>>` for its type.
    #[doc(hidden)]
    fn record_any(&self, _request: &mut dyn Any, _tape: &mut dyn Any, _taping: Taping) {}

    /// Looks at `request`, and has its body report how it is getting on, if it knows their types.
    #[doc(hidden)]
    fn watch_any(&self, _request: &mut dyn Any) -> Option<Watched> {
        None
    }
}

/// A protocol that fits a service whose calls return `Result<T, E>`.
#[diagnostic::on_unimplemented(
    message = "the protocol `{Self}` does not fit a service that returns `Result<{T}, {E}>`",
    label = "wrong protocol for this service",
    note = "use `Axum` for routers and handlers, `Reqwest` for `reqwest::Client`, `HttpClient` for hyper, `GrpcClient` or `GrpcServer` for tonic, and `Boxed` or `Typed` for any other service",
    note = "the protocols fit axum 0.8, reqwest 0.13, hyper 1 and tonic 0.14"
)]
pub trait Wraps<T, E>: Judges<<Self as Wraps<T, E>>::Response> {
    /// The response of the wrapped service. Wrapping again gives the same type.
    type Response;

    #[doc(hidden)]
    fn response(&self, response: T) -> Self::Response;

    #[doc(hidden)]
    fn error(&self, error: E) -> Self::Error;

    #[doc(hidden)]
    #[inline]
    fn wrap(&self, result: Result<T, E>) -> Result<Self::Response, Self::Error> {
        match result {
            Ok(response) => Ok(self.response(response)),
            Err(error) => Err(self.error(error)),
        }
    }
}

/// A protocol that judges responses of type `R`, and can deliver a rejection in their place.
#[diagnostic::on_unimplemented(
    message = "the protocol `{Self}` does not judge responses of type `{R}`",
    note = "the protocol must fit the service, and a `classify` closure must take the service's result"
)]
pub trait Judges<R>: Protocol {
    #[doc(hidden)]
    fn reject(&self, rejected: Rejected) -> Result<R, Self::Error>;

    /// The rejection in `result`, if it is one.
    #[doc(hidden)]
    fn rejection(&self, result: &Result<R, Self::Error>) -> Option<Rejected>;

    /// Judges a result that is not a rejection.
    #[doc(hidden)]
    fn judge(&self, result: &Result<R, Self::Error>) -> Verdict;

    /// A failure in words, for a log.
    #[doc(hidden)]
    fn describe(&self, result: &Result<R, Self::Error>) -> String;

    /// Ends the call, or hands `permit` to the response's body.
    #[doc(hidden)]
    #[inline(always)]
    fn track(&self, response: R, head: Verdict, permit: impl Hold) -> R {
        permit.finish(head);
        response
    }

    /// Corrects an error, a rejection or a timeout of ours by what is known of its request.
    #[doc(hidden)]
    fn amend(&self, _result: &mut Result<R, Self::Error>, _request: &Watched) {}

    /// Marks a fallback's answer, if responses have room for a mark.
    #[doc(hidden)]
    fn degrade(&self, _response: &mut R, _degraded: Degraded) {}

    /// Has a response carry a fact about its call, if responses have room for that.
    #[doc(hidden)]
    fn label<L: Clone + Send + Sync + 'static>(&self, _response: &mut R, _: impl FnOnce() -> L) {}

    /// The HTTP status of a response, if it has one.
    #[doc(hidden)]
    fn status(&self, _response: &R) -> Option<u16> {
        None
    }

    /// What a response says of the server's rate limits, if this protocol can tell.
    #[doc(hidden)]
    fn notice(&self, _response: &R) -> Option<Notice> {
        None
    }

    /// Has the user's `review` change the verdict on a response that such a notice found to be a refusal.
    #[doc(hidden)]
    fn reviewed(&self, _result: &Result<R, Self::Error>, verdict: Verdict) -> Verdict {
        verdict
    }

    /// Makes a failure that can be kept for later: one that holds no permit and no connection.
    #[doc(hidden)]
    fn detach(&self, failure: Result<R, Self::Error>) -> Result<R, Self::Error> {
        failure
    }

    /// Judges any result. Another layer's rejection says nothing about the dependency.
    #[doc(hidden)]
    #[inline(always)]
    fn verdict(&self, result: &Result<R, Self::Error>) -> Verdict {
        match self.rejection(result) {
            Some(_) => Outcome::Ignored.into(),
            None => self.judge(result),
        }
    }
}

/// A protocol that knows whether a request of type `Req` may be sent again, and how to copy it.
#[diagnostic::on_unimplemented(
    message = "the protocol `{Self}` cannot look into a request of type `{Req}`",
    note = "under an HTTP protocol, a request must be `'static`"
)]
pub trait Replays<Req>: Protocol {
    /// Whether it can see any request at all.
    #[doc(hidden)]
    const SEES: bool = false;

    /// Whether `request` only reads.
    #[doc(hidden)]
    fn is_read(&self, _request: &Req) -> bool {
        false
    }

    /// As [`Protocol::record_any`], where that needs no bound beyond this trait's.
    #[doc(hidden)]
    fn record(&self, _request: &mut Req, _taping: Taping) -> Option<Box<dyn Tape<Req>>> {
        None
    }

    /// A copy of `request`, if it is idempotent or `any_method`, and its body is in memory.
    #[doc(hidden)]
    fn replay(&self, _request: &Req, _any_method: bool) -> Option<Req> {
        None
    }

    /// As [`Protocol::watch_any`], where that needs no bound beyond this trait's.
    #[doc(hidden)]
    fn watch(&self, _request: &mut Req) -> Option<Watched> {
        None
    }

    /// Has `request` carry `wire` for as long as it has not been sent.
    #[doc(hidden)]
    fn attach(&self, _request: &mut Req, _wire: Tripwire) {}
}

/// A protocol that can deliver a timeout.
#[diagnostic::on_unimplemented(
    message = "the protocol `{Self}` cannot deliver a timeout for a service that returns `Result<{T}, {E}>`",
    note = "use `Axum` for routers and handlers, `Reqwest` for `reqwest::Client`, `HttpClient` for hyper, `GrpcClient` or `GrpcServer` for tonic, and `Boxed` or `Typed` for any other service",
    note = "the protocols fit axum 0.8, reqwest 0.13, hyper 1 and tonic 0.14, and `Typed<E>` needs `E: From<TimedOut>`"
)]
pub trait TimesOut<T, E>: Wraps<T, E> {
    #[doc(hidden)]
    fn time_out(&self, timed_out: TimedOut) -> Result<Self::Response, Self::Error>;

    /// Delivers an injected error, as a plain failure if this protocol can make one.
    #[doc(hidden)]
    fn inject(&self, error: TimedOut) -> Result<Self::Response, Self::Error> {
        self.time_out(error)
    }

    /// Makes the response's body fail if it takes longer than `limit` allows. That is asked
    /// only for a response that has a body to come.
    #[doc(hidden)]
    #[inline]
    fn limit_body(
        &self,
        response: Self::Response,
        _limit: impl FnOnce() -> BodyLimit,
    ) -> Self::Response {
        response
    }
}

/// A protocol under which a fallback may reply with `R`, for a service whose response is `T`.
#[diagnostic::on_unimplemented(
    message = "under the protocol `{Self}`, a fallback cannot reply with `{R}`",
    label = "the fallback replies with the wrong type",
    note = "under `Axum`, reply with anything that is `IntoResponse`; under any other protocol, with a `Result` of the service's response and the protocol's error"
)]
pub trait Recover<R, T>: Protocol {
    #[doc(hidden)]
    fn recover(&self, reply: R) -> Result<T, Self::Error>;
}
