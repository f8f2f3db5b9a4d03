use std::convert::Infallible;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use seawall_core::internal::Sealed;
use seawall_core::protocol::{Judges, Protocol, Recover, Replays, TimesOut, Wraps};
use seawall_core::{BoxError, Outcome, Rejected, TimedOut, Verdict};

use crate::judge::{Classifier, is_server_fault, judge_error, with_retry_after};
use crate::message::{AnyBody, ErasedBody, HttpProtocol, Side};
use crate::track::{Rules, follows_bodies};

/// The shortest wait that Retry-After can express, short of inviting an instant retry.
const LEAST_RETRY_AFTER: Duration = Duration::from_secs(1);

/// The protocol for axum's routers and handlers. The error stays `Infallible`.
///
/// A failure is a broken body, or a 5xx other than 501 and 505. A rejection is a 503 with
/// `Retry-After`, and a timeout is a 504. Both have an `application/problem+json` body that names
/// no dependency, and carry the [`Rejected`] or [`TimedOut`] as an extension.
#[derive(Clone, Debug)]
pub struct Axum {
    classifier: Classifier<Response>,
    rules: Rules,
}

impl Axum {
    /// The protocol with its default judgement.
    pub const fn new() -> Self {
        Self { classifier: Classifier::NONE, rules: Rules::http(Side::Server) }
    }

    /// Overrides the judgement of a head. The closure returns an [`Outcome`], or an `Option` of one
    /// where `None` keeps the default. It never sees a rejection.
    #[must_use]
    pub fn classify<O: Into<Option<Outcome>>>(
        self,
        classify: impl Fn(&Response) -> O + Send + Sync + 'static,
    ) -> Self {
        Self { classifier: Classifier::new(classify), ..self }
    }

    /// Ends each call at its head, for event streams and long downloads. The body then holds no
    /// permit, has no timeout and is not judged.
    #[must_use]
    pub fn until_headers(mut self) -> Self {
        self.rules.until_headers = true;
        self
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

impl<Req: 'static> Replays<Req> for Axum {
    fn replay(&self, request: &Req, any_method: bool) -> Option<Req> {
        crate::replay::replay(request, any_method)
    }
}

impl Judges<Response> for Axum {
    #[cold]
    fn reject(&self, rejected: Rejected) -> Result<Response, Infallible> {
        let wait = rejected.retry_after().unwrap_or_default().max(LEAST_RETRY_AFTER);
        let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
        let mut response = problem(StatusCode::SERVICE_UNAVAILABLE);
        response.headers_mut().insert(RETRY_AFTER, seconds.into());
        response.extensions_mut().insert(rejected);
        Ok(response)
    }

    #[inline]
    fn rejection(&self, result: &Result<Response, Infallible>) -> Option<Rejected> {
        always(result).extensions().get().cloned()
    }

    #[inline]
    fn judge(&self, result: &Result<Response, Infallible>) -> Verdict {
        let response = always(result);
        let verdict = match is_server_fault(response.status()) {
            false => Outcome::Success.into(),
            true if response.extensions().get::<TimedOut>().is_some() => Verdict::TIMEOUT,
            true => Outcome::Failure.into(),
        };
        with_retry_after(verdict.overruled(self.classifier.ask(response)), response.headers())
    }

    fn describe(&self, result: &Result<Response, Infallible>) -> String {
        format!("status {}", always(result).status())
    }

    fn detach(&self, failure: Result<Response, Infallible>) -> Result<Response, Infallible> {
        Ok(problem(always(&failure).status()))
    }

    follows_bodies!(Judges<Response>);
}

impl<T: IntoResponse, E: Into<Infallible>> TimesOut<T, E> for Axum {
    fn time_out(&self, timed_out: TimedOut) -> Result<Response, Infallible> {
        self.broken(timed_out.into())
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

    fn broken(&self, error: BoxError) -> Result<Response, Infallible> {
        let mut response = problem(match judge_error(&*error).is_timeout() {
            true => StatusCode::GATEWAY_TIMEOUT,
            false => StatusCode::INTERNAL_SERVER_ERROR,
        });
        if let Some(timed_out) = TimedOut::find(&*error) {
            response.extensions_mut().insert(timed_out);
        }
        Ok(response)
    }
}

impl ErasedBody for axum::body::Body {
    fn erase(body: impl AnyBody) -> Self {
        Self::new(body)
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
