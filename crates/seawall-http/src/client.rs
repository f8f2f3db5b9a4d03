use bytes::Bytes;
use http::Response;
use seawall_core::internal::Sealed;
use seawall_core::protocol::{Judges, Protocol, Recover, Replays, TimesOut, Wraps};
use seawall_core::{BoxError, Outcome, Rejected, TimedOut, Verdict};

use crate::Body;
use crate::judge::{self, Classifier};
use crate::message::{HttpProtocol, Side};
use crate::track::{Rules, follows_bodies};

/// The protocol for hyper's client, and any other service that returns an `http::Response`.
///
/// A failure is a transport error, a broken body, a 408, a 429, or a 5xx other than 501 and 505.
/// An error that is the caller's own, such as a relative URI, is ignored. Errors become
/// [`BoxError`], and the body becomes a [`Body`]. A fallback may reply with any body.
#[derive(Clone, Debug)]
pub struct HttpClient {
    classifier: Classifier<Result<Response<Body>, BoxError>>,
    rules: Rules,
}

/// What the two HTTP client protocols have in common.
macro_rules! client_protocol {
    ($protocol:ident, $response:ty) => {
        impl $protocol {
            /// The protocol with its default judgement.
            pub const fn new() -> Self {
                Self { classifier: Classifier::NONE, rules: Rules::http(Side::Client) }
            }

            /// Overrides the judgement of a head or an error. The closure returns an [`Outcome`],
            /// or an `Option` of one where `None` keeps the default. It never sees a rejection.
            #[must_use]
            pub fn classify<O: Into<Option<Outcome>>>(
                self,
                classify: impl Fn(&Result<$response, BoxError>) -> O + Send + Sync + 'static,
            ) -> Self {
                Self { classifier: Classifier::new(classify), ..self }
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
                judge::judge_client(result, &self.classifier)
            }

            fn describe(&self, result: &Result<$response, BoxError>) -> String {
                judge::describe(result)
            }

            fn detach(&self, failure: Result<$response, BoxError>) -> Result<$response, BoxError> {
                let status = failure?.status();
                Err(format!(
                    "the call failed with status {status}, and the next attempt was rejected"
                )
                .into())
            }

            follows_bodies!(Judges<$response>);
        }

        impl<Req: 'static> Replays<Req> for $protocol {
            fn replay(&self, request: &Req, any_method: bool) -> Option<Req> {
                crate::replay::replay(request, any_method)
            }
        }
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
