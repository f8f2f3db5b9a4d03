//! The protocols for tonic.

use std::convert::Infallible;

use bytes::Bytes;
use seawall_core::internal::{DelayedBy, PUSHBACK, Sealed, Watched, code_of};
use seawall_core::protocol::{Judges, Protocol, Recover, Replays, TimesOut, Wraps};
use seawall_core::{BoxError, Outcome, Reason, Rejected, TimedOut, Verdict};
use tonic::body::Body;
use tonic::{Code, Status};

use crate::grpc_status::{Codes, deadline_exceeded, head_code};
use crate::message::{AnyBody, ErasedBody, Side};
use crate::refusal::{explain, status_of};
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
/// UNAVAILABLE or DATA_LOSS. A rejection is a trailers-only UNAVAILABLE, or RESOURCE_EXHAUSTED if it was
/// over a rate, and a timeout is DEADLINE_EXCEEDED. Neither names a dependency. A response that is not gRPC is judged as HTTP.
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
                let grpc = Some(Codes::new($side));
                Self { rules: Rules { side: $side, until_headers: false, grpc } }
            }

            /// Overrides the judgement of status codes. The closure is asked about each code once,
            /// now. It returns an [`Outcome`], or an `Option` of one where `None` keeps the default.
            #[must_use]
            pub fn classify<O: Into<Option<Outcome>>>(
                mut self,
                classify: impl Fn(Code) -> O,
            ) -> Self {
                self.codes_mut().classify(|code| classify(code).into());
                self
            }

            /// Has a closure answer apart whether a status counts against the dependency, is retried
            /// and falls back. It is given each call's code and the [`Verdict`] so far. Every timeout
            /// is DEADLINE_EXCEEDED to it, and a transport error UNAVAILABLE. It never sees a rejection.
            #[must_use]
            pub fn review(
                mut self,
                review: impl Fn(Code, Verdict) -> Verdict + Send + Sync + 'static,
            ) -> Self {
                self.codes_mut().review(review);
                self
            }

            /// Ends each call at its head, for long-lived streams. The stream then holds no permit
            /// and has no timeout, and a status in its trailers is not judged.
            #[must_use]
            pub fn until_headers(mut self) -> Self {
                self.rules.until_headers = true;
                self
            }

            fn codes(&self) -> &Codes {
                self.rules.grpc.as_ref().expect("a gRPC protocol has codes")
            }

            fn codes_mut(&mut self) -> &mut Codes {
                self.rules.grpc.as_mut().expect("a gRPC protocol has codes")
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

            crate::watch::watches!();
        }

        /// tonic's request bodies are streams, which are recorded only for the methods that a layer names.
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
                let mut result = Self::fail(deadline_exceeded($side, timed_out.clone()));
                result.iter_mut().for_each(|it| _ = it.extensions_mut().insert(timed_out.clone()));
                result
            }

            fn inject(&self, _: TimedOut) -> Result<Response, $error> {
                Self::fail(Status::unavailable("an error was injected"))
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
crate::wire::propagates!(GrpcClient, impl<B> for http::Request<B>);

impl crate::ServerProtocol for GrpcServer {
    type Body = Body;

    fn ending_at_head(self) -> Self {
        self.until_headers()
    }
}

impl GrpcClient {
    fn fail(status: Status) -> Result<Response, BoxError> {
        Err(status.into())
    }
}

impl Judges<Response> for GrpcClient {
    fn reject(&self, rejected: Rejected) -> Result<Response, BoxError> {
        Self::fail(rejected.into())
    }

    fn rejection(&self, result: &Result<Response, BoxError>) -> Option<Rejected> {
        Rejected::find(&**result.as_ref().err()?)
    }

    fn judge(&self, result: &Result<Response, BoxError>) -> Verdict {
        match result {
            Ok(response) => self.codes().judge_head(response),
            Err(error) => self.codes().judge_error(&**error),
        }
    }

    fn reviewed(&self, _: &Result<Response, BoxError>, verdict: Verdict) -> Verdict {
        self.codes().reviewed(Code::ResourceExhausted, verdict)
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
        let Ok(mut response) = Self::fail(match code_of(&rejected) {
            Code::Unavailable => Status::unavailable("the service is unavailable"),
            Code::ResourceExhausted => Status::resource_exhausted("the rate limit was reached"),
            code => Status::new(code, "the deadline had passed"),
        });
        if rejected.reason() == Reason::RateLimited {
            let millis =
                rejected.retry_after().map_or(1_000, |it| it.as_nanos().div_ceil(1_000_000));
            response
                .headers_mut()
                .insert(PUSHBACK, i32::try_from(millis).unwrap_or(i32::MAX).into());
        }
        response.extensions_mut().insert(rejected);
        Ok(response)
    }

    fn rejection(&self, result: &Result<Response, Infallible>) -> Option<Rejected> {
        result.as_ref().ok()?.extensions().get().cloned()
    }

    fn judge(&self, result: &Result<Response, Infallible>) -> Verdict {
        result.as_ref().map_or_else(|never| match *never {}, |ok| self.codes().judge_head(ok))
    }

    fn reviewed(&self, _: &Result<Response, Infallible>, verdict: Verdict) -> Verdict {
        self.codes().reviewed(Code::ResourceExhausted, verdict)
    }

    fn describe(&self, result: &Result<Response, Infallible>) -> String {
        result.as_ref().map_or_else(|never| match *never {}, describe)
    }

    /// To any other client, gRPC's status 200 would say that all was well.
    fn amend(&self, result: &mut Result<Response, Infallible>, request: &Watched) {
        let response = result.as_mut().unwrap_or_else(|never| match *never {});
        let rejected = response.extensions().get::<Rejected>().cloned();
        let status = match response.extensions().get().map(TimedOut::delay) {
            _ if request.is_grpc => return,
            Some(DelayedBy::Upload) => http::StatusCode::REQUEST_TIMEOUT,
            Some(_) => http::StatusCode::GATEWAY_TIMEOUT,
            None => rejected.as_ref().map_or(http::StatusCode::SERVICE_UNAVAILABLE, status_of),
        };
        response.headers_mut().clear();
        rejected.iter().for_each(|rejected| explain(rejected, response.headers_mut()));
        *response.status_mut() = status;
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
