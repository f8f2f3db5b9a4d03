//! What a gRPC status says of a dependency, and `tonic::Status` as an error for [`Typed`](crate::Typed).

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use tonic::{Code, Status};

use crate::internal::{causes, judge_timeout};
use crate::{CallError, Outcome, Reason, Rejectable, Rejected, TimedOut, Verdict};

/// gRPC's form of Retry-After.
pub const PUSHBACK: &str = "grpc-retry-pushback-ms";

/// With CANCELLED, how a tonic server says that its timeout or the request's ran out.
const TIMEOUT_EXPIRED: &str = "Timeout expired";

/// The code that a status stands for, and its verdict. Any caller can provoke UNIMPLEMENTED, and
/// RESOURCE_EXHAUSTED also means "message too large", so neither shows a sick server.
pub fn judge_code(code: Code, message: &str) -> (Code, Verdict) {
    match code {
        Code::Cancelled if message == TIMEOUT_EXPIRED => {
            (Code::DeadlineExceeded, Verdict::REPORTED_TIMEOUT)
        }
        Code::DeadlineExceeded => (code, Verdict::REPORTED_TIMEOUT),
        Code::Cancelled => (code, Outcome::Cancelled.into()),
        Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => {
            (code, Outcome::Failure.into())
        }
        _ => (code, Outcome::Success.into()),
    }
}

/// As gRFC A6 has it: retry after just that long, and not at all if it is negative or unreadable.
pub fn push_back(verdict: Verdict, millis: &[u8]) -> Verdict {
    match str::from_utf8(millis).ok().and_then(|text| text.parse().ok()) {
        Some(millis) => verdict.with_exact_wait(Duration::from_millis(millis)),
        None => verdict.with_retry(false),
    }
}

/// The code that a rejection is delivered under.
pub fn code_of(rejected: &Rejected) -> Code {
    match rejected.reason() {
        Reason::DeadlinePassed => Code::DeadlineExceeded,
        Reason::RateLimited => Code::ResourceExhausted,
        _ => Code::Unavailable,
    }
}

fn caused_by(code: Code, error: impl Error + Send + Sync + 'static) -> Status {
    let mut status = Status::new(code, error.to_string());
    status.set_source(Arc::new(error));
    status
}

/// UNAVAILABLE, DEADLINE_EXCEEDED if its deadline had passed, or RESOURCE_EXHAUSTED if it was over a rate.
impl From<Rejected> for Status {
    fn from(rejected: Rejected) -> Self {
        caused_by(code_of(&rejected), rejected)
    }
}

/// DEADLINE_EXCEEDED.
impl From<TimedOut> for Status {
    fn from(timed_out: TimedOut) -> Self {
        caused_by(Code::DeadlineExceeded, timed_out)
    }
}

impl<E: Into<Status>> From<CallError<E>> for Status {
    fn from(error: CallError<E>) -> Self {
        match error {
            CallError::Rejected(rejected) => rejected.into(),
            CallError::TimedOut(timed_out) => timed_out.into(),
            CallError::Failed(error) => error.into(),
        }
    }
}

/// A status is judged by its code, so NOT_FOUND is neither a failure nor retried.
impl Rejectable for Status {
    fn rejected(&self) -> Option<&Rejected> {
        causes(self).find_map(|cause| cause.downcast_ref())
    }

    fn is_timeout(&self) -> bool {
        self.verdict().ran_out()
    }

    fn verdict(&self) -> Verdict {
        let by_code = || judge_code(self.code(), self.message()).1;
        let mut verdict = judge_timeout(self).unwrap_or_else(by_code);
        if self.metadata().contains_key("request-shed") {
            verdict = verdict.shed();
        }
        let pushback = self.metadata().get(PUSHBACK);
        pushback.map_or(verdict, |millis| push_back(verdict, millis.as_encoded_bytes()))
    }
}
