//! The protocols for tonic.

use std::convert::Infallible;

use bytes::Bytes;
use seawall_core::internal::{Sealed, causes};
use seawall_core::protocol::{Judges, Protocol, Recover, Replays, TimesOut, Wraps};
use seawall_core::{BoxError, Outcome, Rejected, TimedOut, Verdict};
use tonic::body::Body;
use tonic::{Code, Status};

use crate::grpc_status::{Codes, caused_by, deadline_exceeded, head_code};
use crate::judge::judge_error;
use crate::message::{AnyBody, ErasedBody, Side};
use crate::track::{Rules, follows_bodies};

type Response = http::Response<Body>;

/// The protocol for tonic's channels. Hand the wrapped channel to a generated client's `new`.
///
/// A failure is a transport error or timeout, a call that ends with no status, or UNKNOWN,
/// DEADLINE_EXCEEDED, INTERNAL, UNAVAILABLE or DATA_LOSS, in the headers or the trailers. A
/// rejection is UNAVAILABLE and a timeout DEADLINE_EXCEEDED. [`Rejected::find`] and
/// [`TimedOut::find`] work on the `Status`.
#[derive(Clone, Debug)]
pub struct GrpcClient {
    rules: Rules,
}

/// The protocol for tonic's servers. Give the layers to `Server::layer`.
///
/// A failure is a call that ends with no status, or UNKNOWN, DEADLINE_EXCEEDED, INTERNAL,
/// UNAVAILABLE or DATA_LOSS. A rejection is a trailers-only UNAVAILABLE, and a timeout is
/// DEADLINE_EXCEEDED. Neither names a dependency.
#[derive(Clone, Debug)]
pub struct GrpcServer {
    rules: Rules,
}

/// What the two have in common.
macro_rules! grpc_protocol {
    ($protocol:ident, $side:expr, $error:ty) => {
        impl $protocol {
            /// The protocol with its default judgement.
            pub const fn new() -> Self {
                Self { rules: Rules { grpc: Some(Codes::DEFAULT), ..Rules::http($side) } }
            }

            /// Overrides the judgement of status codes. The closure is asked about each code once,
            /// now. It returns an [`Outcome`], or an `Option` of one where `None` keeps the default.
            #[must_use]
            pub fn classify<O: Into<Option<Outcome>>>(
                mut self,
                classify: impl Fn(Code) -> O,
            ) -> Self {
                self.rules.grpc = Some(Codes::DEFAULT.overruled(|code| classify(code).into()));
                self
            }

            /// Ends each call at its head, for long-lived streams. The stream then holds no permit
            /// and has no timeout, and a status in its trailers is not judged.
            #[must_use]
            pub fn until_headers(mut self) -> Self {
                self.rules.until_headers = true;
                self
            }

            fn codes(&self) -> Codes {
                self.rules.grpc.unwrap_or(Codes::DEFAULT)
            }
        }

        impl Default for $protocol {
            fn default() -> Self {
                Self::new()
            }
        }

        impl Sealed for $protocol {}

        impl Protocol for $protocol {
            type Error = $error;
        }

        /// tonic's request bodies are streams, which cannot be copied.
        impl<Req> Replays<Req> for $protocol {}

        impl<B, E: Into<$error>> Wraps<http::Response<B>, E> for $protocol
        where
            B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
        {
            type Response = Response;

            fn response(&self, response: http::Response<B>) -> Response {
                response.map(Body::new)
            }

            fn error(&self, error: E) -> $error {
                error.into()
            }
        }

        impl<B, E: Into<$error>> TimesOut<http::Response<B>, E> for $protocol
        where
            B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
        {
            fn time_out(&self, timed_out: TimedOut) -> Result<Response, $error> {
                Self::fail(deadline_exceeded($side, timed_out))
            }

            follows_bodies!(TimesOut);
        }

        impl Recover<Result<Response, $error>, Response> for $protocol {
            fn recover(&self, reply: Result<Response, $error>) -> Result<Response, $error> {
                reply
            }
        }
    };
}

grpc_protocol!(GrpcClient, Side::Client, BoxError);
grpc_protocol!(GrpcServer, Side::Server, Infallible);

impl GrpcClient {
    fn fail(status: Status) -> Result<Response, BoxError> {
        Err(status.into())
    }
}

impl Judges<Response> for GrpcClient {
    fn reject(&self, rejected: Rejected) -> Result<Response, BoxError> {
        Self::fail(caused_by(Code::Unavailable, rejected))
    }

    fn rejection(&self, result: &Result<Response, BoxError>) -> Option<Rejected> {
        Rejected::find(&**result.as_ref().err()?)
    }

    fn judge(&self, result: &Result<Response, BoxError>) -> Verdict {
        let error = match result {
            Ok(response) => return self.codes().judge_head(response),
            Err(error) => &**error,
        };
        // tonic labels its own timeout CANCELLED, so look for timeouts before codes.
        match (judge_error(error), causes(error).find_map(|cause| cause.downcast_ref::<Status>())) {
            (verdict, Some(status)) if !verdict.is_timeout() => self.codes().judge(status.code()),
            (verdict, _) => verdict,
        }
    }

    fn describe(&self, result: &Result<Response, BoxError>) -> String {
        result.as_ref().map_or_else(|_| crate::judge::describe(result), describe)
    }

    fn detach(&self, failure: Result<Response, BoxError>) -> Result<Response, BoxError> {
        failure.map(without_body)
    }

    follows_bodies!(Judges<Response>);
}

impl GrpcServer {
    fn fail(status: Status) -> Result<Response, Infallible> {
        Ok(status.into_http())
    }
}

impl Judges<Response> for GrpcServer {
    fn reject(&self, rejected: Rejected) -> Result<Response, Infallible> {
        let Ok(mut response) = Self::fail(Status::unavailable("the service is unavailable"));
        response.extensions_mut().insert(rejected);
        Ok(response)
    }

    fn rejection(&self, result: &Result<Response, Infallible>) -> Option<Rejected> {
        result.as_ref().ok()?.extensions().get().cloned()
    }

    fn judge(&self, result: &Result<Response, Infallible>) -> Verdict {
        result.as_ref().map_or_else(|never| match *never {}, |ok| self.codes().judge_head(ok))
    }

    fn describe(&self, result: &Result<Response, Infallible>) -> String {
        result.as_ref().map_or_else(|never| match *never {}, describe)
    }

    fn detach(&self, failure: Result<Response, Infallible>) -> Result<Response, Infallible> {
        failure.map(without_body)
    }

    follows_bodies!(Judges<Response>);
}

impl ErasedBody for Body {
    fn erase(body: impl AnyBody) -> Self {
        Self::new(body)
    }
}

/// A head that is a failure already holds its status.
fn without_body(response: Response) -> Response {
    response.map(|_| Body::empty())
}

fn describe(response: &Response) -> String {
    format!("gRPC status {:?}", head_code(response).unwrap_or(Code::Unknown))
}
