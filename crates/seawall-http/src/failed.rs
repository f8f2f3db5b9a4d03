use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};
use seawall_core::internal::causes;

use crate::judge::retry_after;

/// The head of a response that was to be followed by another attempt, when that one was rejected.
///
/// The caller gets this error in place of the rejection, which would say that nothing had been sent.
/// The body was dropped before the wait, to free its connection and its permits.
#[derive(Clone)]
pub struct FailedResponse(Head);

/// The private source of a [`FailedResponse`], which a transparent wrapper cannot hide.
#[derive(Clone)]
struct Head(StatusCode, Arc<HeaderMap>);

impl FailedResponse {
    pub(crate) fn new(status: StatusCode, headers: HeaderMap) -> Self {
        Self(Head(status, Arc::new(headers)))
    }

    /// Finds one in `error` or anywhere in its chain of sources.
    pub fn find(error: &(dyn Error + 'static)) -> Option<Self> {
        causes(error).find_map(|cause| cause.downcast_ref().cloned().map(Self))
    }

    /// The response's status.
    pub fn status(&self) -> StatusCode {
        self.0.0
    }

    /// Its headers.
    pub fn headers(&self) -> &HeaderMap {
        &self.0.1
    }

    /// The wait that its Retry-After asked for.
    pub fn retry_after(&self) -> Option<Duration> {
        retry_after(self.headers())
    }
}

/// Headers may hold secrets, so they are left out.
impl fmt::Debug for FailedResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("FailedResponse").field("status", &self.status()))
            .field("retry_after", &self.retry_after())
            .finish_non_exhaustive()
    }
}

impl fmt::Display for FailedResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the call failed with status {}", self.status())?;
        self.retry_after()
            .iter()
            .try_for_each(|wait| write!(f, " and a Retry-After of {wait:?}"))?;
        f.write_str(", and the next attempt was rejected")
    }
}

impl Error for FailedResponse {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl fmt::Debug for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Head").field(&self.0).finish_non_exhaustive()
    }
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its body was not kept")
    }
}

impl Error for Head {}
