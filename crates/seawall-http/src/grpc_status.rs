//! Which gRPC statuses are failures, and the ones that stand for a timeout or a rejection.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body::{Body as _, Frame};
use seawall_core::{BoxError, Outcome, TimedOut, Verdict};
use tonic::{Code, Status};

use crate::message::{Message, Side};

const CODES: usize = Code::Unauthenticated as usize + 1;

/// The outcome for each status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Codes([Outcome; CODES]);

impl Codes {
    /// The codes that show a sick server. Any caller can provoke UNIMPLEMENTED, and
    /// RESOURCE_EXHAUSTED also means "message too large".
    pub(crate) const DEFAULT: Self = {
        let mut outcomes = [Outcome::Success; CODES];
        outcomes[Code::Cancelled as usize] = Outcome::Cancelled;
        outcomes[Code::Unknown as usize] = Outcome::Failure;
        outcomes[Code::DeadlineExceeded as usize] = Outcome::Failure;
        outcomes[Code::Internal as usize] = Outcome::Failure;
        outcomes[Code::Unavailable as usize] = Outcome::Failure;
        outcomes[Code::DataLoss as usize] = Outcome::Failure;
        Self(outcomes)
    };

    pub(crate) fn overruled(self, classify: impl Fn(Code) -> Option<Outcome>) -> Self {
        Self(std::array::from_fn(|code| {
            classify(Code::from_i32(code as i32)).unwrap_or(self.0[code])
        }))
    }

    pub(crate) fn judge(self, code: Code) -> Verdict {
        let outcome = self.0[code as usize];
        match code {
            Code::DeadlineExceeded => Verdict::TIMEOUT.overruled(Some(outcome)),
            _ => outcome.into(),
        }
    }

    /// A head with no status is good so far, unless nothing follows it.
    pub(crate) fn judge_head(self, response: &http::Response<tonic::body::Body>) -> Verdict {
        match head_code(response).or(response.body().is_end_stream().then_some(Code::Unknown)) {
            Some(code) => with_pushback(self.judge(code), response.headers()),
            None => Outcome::Success.into(),
        }
    }

    pub(crate) fn judge_trailers(self, trailers: Option<&HeaderMap>) -> Verdict {
        let verdict = self.judge(trailers.and_then(code_in).unwrap_or(Code::Unknown));
        trailers.map_or(verdict, |trailers| with_pushback(verdict, trailers))
    }
}

/// The call's status, if its head settles it. Other HTTP statuses than 200 come from a proxy, and
/// map as gRPC's `http-grpc-status-mapping` says.
pub(crate) fn head_code(response: &impl Message) -> Option<Code> {
    code_in(response.headers()).or(match response.status() {
        StatusCode::OK => None,
        StatusCode::BAD_REQUEST => Some(Code::Internal),
        StatusCode::UNAUTHORIZED => Some(Code::Unauthenticated),
        StatusCode::FORBIDDEN => Some(Code::PermissionDenied),
        StatusCode::NOT_FOUND => Some(Code::Unimplemented),
        StatusCode::TOO_MANY_REQUESTS
        | StatusCode::BAD_GATEWAY
        | StatusCode::SERVICE_UNAVAILABLE
        | StatusCode::GATEWAY_TIMEOUT => Some(Code::Unavailable),
        _ => Some(Code::Unknown),
    })
}

fn code_in(headers: &HeaderMap) -> Option<Code> {
    headers.get("grpc-status").map(|value| Code::from_bytes(value.as_bytes()))
}

/// gRPC's form of Retry-After.
fn with_pushback(verdict: Verdict, headers: &HeaderMap) -> Verdict {
    let millis = || headers.get("grpc-retry-pushback-ms")?.to_str().ok()?.parse().ok();
    let wait = (verdict.outcome() == Outcome::Failure).then(millis).flatten();
    wait.map_or(verdict, |millis| verdict.with_retry_after(Duration::from_millis(millis)))
}

/// The last frame of a stream that ran out of time.
pub(crate) fn expired(side: Side, timed_out: TimedOut) -> Result<Frame<Bytes>, BoxError> {
    let status = deadline_exceeded(side, timed_out);
    if side == Side::Client {
        return Err(status.into());
    }
    let mut trailers = http::HeaderMap::new();
    status.add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}

/// A server's message goes to its clients, so it names no dependency.
pub(crate) fn deadline_exceeded(side: Side, timed_out: TimedOut) -> Status {
    let public = if side == Side::Server { TimedOut::new(timed_out.timeout()) } else { timed_out };
    caused_by(Code::DeadlineExceeded, public)
}

pub(crate) fn caused_by(code: Code, error: impl Error + Send + Sync + 'static) -> Status {
    let mut status = Status::new(code, error.to_string());
    status.set_source(Arc::new(error));
    status
}
