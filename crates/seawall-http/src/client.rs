use bytes::Bytes;
use http::Response;
use seawall_core::internal::Sealed;
use seawall_core::protocol::{Judges, Protocol, Recover, TimesOut, Wraps};
use seawall_core::{BoxError, Outcome, Rejected, TimedOut, Verdict};

use crate::Body;
use crate::judge::{self, Closures};
use crate::message::{HttpProtocol, Side};
use crate::track::{Rules, follows_bodies};

/// The protocol for hyper's client, and any other service that returns an `http::Response`.
///
/// A failure is a transport error, a broken body, a 408, a 429, or a 5xx other than 501 and 505.
/// An error that is the caller's own, such as a relative URI, is ignored. Errors become
/// [`BoxError`], and the body becomes a [`Body`]. A fallback may reply with any body.
#[derive(Clone, Debug)]
pub struct HttpClient {
    closures: Closures<Result<Response<Body>, BoxError>>,
    rules: Rules,
}

/// What the two HTTP client protocols have in common.
macro_rules! client_protocol {
    ($protocol:ident, $response:ty) => {
        impl $protocol {
            /// The protocol with its default judgement.
            pub const fn new() -> Self {
                Self { closures: Closures::NONE, rules: Rules::http(Side::Client, false) }
            }

            /// Overrides the judgement of a head or an error. The closure returns an [`Outcome`],
            /// or an `Option` of one where `None` keeps the default. It never sees a rejection.
            #[must_use]
            pub fn classify<O: Into<Option<Outcome>>>(
                mut self,
                classify: impl Fn(&Result<$response, BoxError>) -> O + Send + Sync + 'static,
            ) -> Self {
                self.closures.classify(classify);
                self
            }

            /// Has a closure answer apart whether a result counts against the dependency, is retried and falls
            /// back. It is given the [`Verdict`] so far, timeouts included. It never sees a rejection.
            #[must_use]
            pub fn review(
                mut self,
                review: impl Fn(&Result<$response, BoxError>, Verdict) -> Verdict
                + Send
                + Sync
                + 'static,
            ) -> Self {
                self.closures.review(review);
                self
            }

            /// Ends each call at its head, for event streams and long downloads. The body then
            /// holds no permit, has no timeout and is not judged.
            #[must_use]
            pub fn until_headers(mut self) -> Self {
                self.rules.until_headers = true;
                self
            }
        }

        impl Default for $protocol {
            fn default() -> Self {
                Self::new()
            }
        }

        impl Sealed for $protocol {}

        impl Protocol for $protocol {
            type Error = BoxError;

            crate::watch::watches!();
        }

        impl HttpProtocol for $protocol {
            type Message = $response;

            fn broken(&self, error: BoxError) -> Result<$response, BoxError> {
                Err(error)
            }
        }

        impl Judges<$response> for $protocol {
            fn reject(&self, rejected: Rejected) -> Result<$response, BoxError> {
                Err(rejected.into())
            }

            fn rejection(&self, result: &Result<$response, BoxError>) -> Option<Rejected> {
                Rejected::find(&**result.as_ref().err()?)
            }

            fn judge(&self, result: &Result<$response, BoxError>) -> Verdict {
                judge::judge_client(result, &self.closures)
            }

            fn reviewed(&self, result: &Result<$response, BoxError>, verdict: Verdict) -> Verdict {
                self.closures.reviewed(result, verdict)
            }

            fn describe(&self, result: &Result<$response, BoxError>) -> String {
                judge::describe(result)
            }

            fn detach(&self, failure: Result<$response, BoxError>) -> Result<$response, BoxError> {
                let mut response = failure?;
                let headers = std::mem::take(response.headers_mut());
                Err(crate::FailedResponse::new(response.status(), headers).into())
            }

            #[cfg(feature = "reqwest")]
            fn amend(
                &self,
                result: &mut Result<$response, BoxError>,
                request: &seawall_core::internal::Watched,
            ) {
                if let (Err(error), true) = (result, request.has_http_url) {
                    crate::reqwest_errors::blame_redirect(error);
                }
            }

            follows_bodies!(Judges<$response>);
        }

        crate::replay::sees_requests!($protocol);
    };
}

#[cfg(feature = "reqwest")]
pub(crate) use client_protocol;

client_protocol!(HttpClient, Response<Body>);

impl<B, E> Wraps<Response<B>, E> for HttpClient
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    E: Into<BoxError>,
{
    type Response = Response<Body>;

    fn response(&self, response: Response<B>) -> Response<Body> {
        response.map(Body::new)
    }

    fn error(&self, error: E) -> BoxError {
        error.into()
    }
}

impl<B, E> TimesOut<Response<B>, E> for HttpClient
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    E: Into<BoxError>,
{
    fn time_out(&self, timed_out: TimedOut) -> Result<Response<Body>, BoxError> {
        Err(timed_out.into())
    }

    fn inject(&self, error: TimedOut) -> Result<Response<Body>, BoxError> {
        Err(error.to_string().into())
    }

    follows_bodies!(TimesOut);
}

impl<B> Recover<Result<Response<B>, BoxError>, Response<Body>> for HttpClient
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    fn recover(&self, reply: Result<Response<B>, BoxError>) -> Result<Response<Body>, BoxError> {
        reply.map(|response| response.map(Body::new))
    }
}

crate::wire::propagates!(HttpClient, impl<B> for http::Request<B>);
