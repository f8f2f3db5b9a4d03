use std::convert::Infallible;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use seawall_core::internal::{DelayedBy, Sealed};
use seawall_core::protocol::{Judges, Protocol, Recover, TimesOut, Wraps};
use seawall_core::{BoxError, Outcome, Rejected, TimedOut, Verdict};

use crate::judge::{Closures, judge_error, judge_status};
use crate::message::{AnyBody, ErasedBody, HttpProtocol, Side};
use crate::refusal::{explain, status_of};
use crate::track::{Rules, follows_bodies};

/// The protocol for axum's routers and handlers. The error stays `Infallible`.
///
/// A failure is a broken body, or a 5xx other than 501 and 505. A rejection is a 503 with
/// `Retry-After`, or a 429 if it was over a rate, and a timeout or a deadline that had passed is a 504, or a 408 if the request's own
/// body was late. They have an `application/problem+json` body that names no dependency,
/// and carry the [`Rejected`] or [`TimedOut`] as an extension.
#[derive(Clone, Debug)]
pub struct Axum {
    closures: Closures<Response>,
    /// A reference, since axum clones a layer's service for each request.
    rules: &'static Rules,
}

static WITH_BODY: Rules = Rules::http(Side::Server, false);
static UNTIL_HEADERS: Rules = Rules::http(Side::Server, true);

impl Axum {
    /// The protocol with its default judgement.
    pub const fn new() -> Self {
        Self { closures: Closures::NONE, rules: &WITH_BODY }
    }

    /// Overrides the judgement of a head. The closure returns an [`Outcome`], or an `Option` of one
    /// where `None` keeps the default. It never sees a rejection.
    #[must_use]
    pub fn classify<O: Into<Option<Outcome>>>(
        mut self,
        classify: impl Fn(&Response) -> O + Send + Sync + 'static,
    ) -> Self {
        self.closures.classify(classify);
        self
    }

    /// Has a closure answer apart whether a result counts against the dependency, is retried and falls
    /// back. It is given the [`Verdict`] so far, timeouts included. It never sees a rejection.
    #[must_use]
    pub fn review(
        mut self,
        review: impl Fn(&Response, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        self.closures.review(review);
        self
    }

    /// Ends each call at its head, for event streams and long downloads. The body then holds no
    /// permit, has no timeout and is not judged.
    #[must_use]
    pub fn until_headers(mut self) -> Self {
        self.rules = &UNTIL_HEADERS;
        self
    }

    fn judge_fully(&self, response: &Response) -> Verdict {
        let verdict = if response.status().is_success() {
            Outcome::Success.into()
        } else {
            judge_other(response)
        };
        self.closures.apply(response, verdict, Some(response.headers()))
    }
}

impl Default for Axum {
    fn default() -> Self {
        Self::new()
    }
}

impl Sealed for Axum {}

impl Protocol for Axum {
    type Error = Infallible;

    crate::watch::watches!();
}

impl<T: IntoResponse, E: Into<Infallible>> Wraps<T, E> for Axum {
    type Response = Response;

    #[inline]
    fn response(&self, response: T) -> Response {
        response.into_response()
    }

    fn error(&self, error: E) -> Infallible {
        error.into()
    }
}

crate::replay::sees_requests!(Axum);
crate::wire::propagates!(Axum, impl<B> for http::Request<B>);

impl crate::ServerProtocol for Axum {
    type Body = axum::body::Body;

    fn ending_at_head(self) -> Self {
        self.until_headers()
    }
}

impl Judges<Response> for Axum {
    #[cold]
    fn reject(&self, rejected: Rejected) -> Result<Response, Infallible> {
        let mut response = problem(status_of(&rejected));
        explain(&rejected, response.headers_mut());
        response.extensions_mut().insert(rejected);
        Ok(response)
    }

    #[inline]
    fn rejection(&self, result: &Result<Response, Infallible>) -> Option<Rejected> {
        always(result).extensions().get().cloned()
    }

    #[inline(always)]
    fn judge(&self, result: &Result<Response, Infallible>) -> Verdict {
        let response = always(result);
        if response.status().is_success() && self.closures.is_empty() {
            return Outcome::Success.into();
        }
        self.judge_fully(response)
    }

    fn reviewed(&self, result: &Result<Response, Infallible>, verdict: Verdict) -> Verdict {
        self.closures.reviewed(always(result), verdict)
    }

    fn describe(&self, result: &Result<Response, Infallible>) -> String {
        format!("status {}", always(result).status())
    }

    fn detach(&self, failure: Result<Response, Infallible>) -> Result<Response, Infallible> {
        let (failure, mut response) = (always(&failure), problem(always(&failure).status()));
        response
            .headers_mut()
            .extend(failure.headers().get(RETRY_AFTER).map(|it| (RETRY_AFTER, it.clone())));
        Ok(response)
    }

    follows_bodies!(Judges<Response>);
}

impl<T: IntoResponse, E: Into<Infallible>> TimesOut<T, E> for Axum {
    fn time_out(&self, timed_out: TimedOut) -> Result<Response, Infallible> {
        self.broken(timed_out.into())
    }

    fn inject(&self, error: TimedOut) -> Result<Response, Infallible> {
        self.broken(error.to_string().into())
    }

    follows_bodies!(TimesOut);
}

impl<R: IntoResponse> Recover<R, Response> for Axum {
    fn recover(&self, reply: R) -> Result<Response, Infallible> {
        Ok(reply.into_response())
    }
}

impl HttpProtocol for Axum {
    type Message = Response;

    const IS_SERVER: bool = true;

    fn broken(&self, error: BoxError) -> Result<Response, Infallible> {
        let timed_out = TimedOut::find(&*error);
        let mut response = problem(match timed_out.as_ref().map(TimedOut::delay) {
            Some(DelayedBy::Upload) => StatusCode::REQUEST_TIMEOUT,
            _ if judge_error(&*error).ran_out() => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        });
        if let Some(timed_out) = timed_out {
            response.extensions_mut().insert(timed_out);
        }
        Ok(response)
    }
}

impl ErasedBody for axum::body::Body {
    #[inline]
    fn erase(body: impl AnyBody) -> Self {
        Self::new(body)
    }
}

/// The verdict on a response that is not a 2xx.
fn judge_other(response: &Response) -> Verdict {
    let status = response.status();
    let could_be_ours = status == StatusCode::REQUEST_TIMEOUT || status.is_server_error();
    match could_be_ours.then(|| response.extensions().get::<TimedOut>()).flatten() {
        // No other answer would do for a request that has not all come.
        Some(it) if it.delay() == DelayedBy::Upload => Outcome::Ignored.into(),
        Some(timed_out) => timed_out.verdict(),
        None => judge_status(status, Side::Server),
    }
}

#[inline]
fn always(result: &Result<Response, Infallible>) -> &Response {
    result.as_ref().unwrap_or_else(|never| match *never {})
}

/// An RFC 9457 problem that says no more than its status.
fn problem(status: StatusCode) -> Response {
    let (title, code) = (status.canonical_reason().unwrap_or_default(), status.as_u16());
    let body = format!(r#"{{"type":"about:blank","title":"{title}","status":{code}}}"#);
    (status, [(CONTENT_TYPE, "application/problem+json")], body).into_response()
}
