use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use crate::internal::causes;
use crate::{Outcome, Verdict};

/// A call that was sent and ran out of time. It is a failure, not a rejection: the dependency
/// may have acted on it.
#[derive(Clone, PartialEq, Eq)]
pub struct TimedOut(Expiry);

/// The private source of a [`TimedOut`], which a transparent wrapper cannot hide.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Expiry {
    name: Option<Arc<str>>,
    timeout: Duration,
    delayed_by: DelayedBy,
}

/// Where a call's time went.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DelayedBy {
    Dependency,
    /// The request's own body was still on its way.
    Upload,
    /// This process was paused or starved.
    Process,
    /// Its scope did not leave it long enough to tell.
    Caller,
    /// It stands for an injected error.
    Fault,
}

impl TimedOut {
    /// That of a call that was given `timeout`. The layers make their own, so this is for tests.
    #[inline]
    pub fn new(timeout: Duration) -> Self {
        Self(Expiry { name: None, timeout, delayed_by: DelayedBy::Dependency })
    }

    /// Finds one of Seawall's timeouts in `error` or anywhere in its chain of sources.
    #[cold]
    pub fn find(error: &(dyn Error + 'static)) -> Option<Self> {
        causes(error).find_map(|cause| cause.downcast_ref().cloned().map(Self))
    }

    /// The name of the downstream that the call was to. A timeout layer on its own has none.
    pub fn name(&self) -> Option<&str> {
        self.0.name.as_deref()
    }

    /// The time that the call was given.
    #[inline]
    pub fn timeout(&self) -> Duration {
        self.0.timeout
    }
}

#[doc(hidden)]
impl TimedOut {
    #[inline]
    pub fn named(name: Arc<str>, timeout: Duration) -> Self {
        Self(Expiry { name: Some(name), ..Self::new(timeout).0 })
    }

    #[must_use]
    pub fn delayed_by(self, delayed_by: DelayedBy) -> Self {
        Self(Expiry { delayed_by, ..self.0 })
    }

    pub fn delay(&self) -> DelayedBy {
        self.0.delayed_by
    }

    /// What a layer around the one that made this should make of it.
    pub fn verdict(&self) -> Verdict {
        match self.delay() {
            DelayedBy::Dependency => Verdict::REPORTED_TIMEOUT,
            DelayedBy::Fault => Outcome::Failure.into(),
            DelayedBy::Caller => Verdict::TIMEOUT.with_outcome(Outcome::Cancelled),
            _ => Verdict::TIMEOUT.with_outcome(Outcome::Ignored),
        }
    }
}

/// The verdict on `error` if it comes from a timeout: ours, tower's, tokio's or the operating system's.
#[cold]
pub fn judge_timeout(error: &(dyn Error + 'static)) -> Option<Verdict> {
    let ours = TimedOut::find(error).map(|timed_out| timed_out.verdict());
    ours.or_else(|| is_timeout(error).then_some(Verdict::REPORTED_TIMEOUT))
}

fn is_timeout(error: &(dyn Error + 'static)) -> bool {
    causes(error).any(|cause| {
        cause.is::<Expiry>()
            || cause.is::<tower::timeout::error::Elapsed>()
            || cause.is::<tokio::time::error::Elapsed>()
            || cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::TimedOut)
    })
}

impl fmt::Debug for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Expiry { name, timeout, delayed_by } = &self.0;
        if *delayed_by == DelayedBy::Fault {
            return f.debug_struct("InjectedError").field("name", name).finish();
        }
        f.debug_struct("TimedOut").field("name", name).field("timeout", timeout).finish()
    }
}

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) if self.delay() == DelayedBy::Fault => {
                write!(f, "an error was injected into the call to {name:?}")
            }
            Some(name) => write!(f, "the call to {name:?} timed out"),
            None => f.write_str("the call timed out"),
        }
    }
}

impl Error for TimedOut {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.delayed_by {
            DelayedBy::Fault => f.write_str("it was never sent"),
            _ => write!(f, "it had not ended after {:?}", self.timeout),
        }
    }
}

impl Error for Expiry {}

/// reqwest's `is_timeout` looks for an I/O timeout in the chain, so body errors end in one.
impl From<TimedOut> for io::Error {
    fn from(timed_out: TimedOut) -> Self {
        Self::new(io::ErrorKind::TimedOut, timed_out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn every_common_timeout_is_recognised() {
        let ours = TimedOut::new(Duration::from_secs(1));
        let tokios = tokio::time::timeout(Duration::ZERO, std::future::pending::<()>());
        assert!(is_timeout(&ours));
        assert!(is_timeout(&tokios.await.unwrap_err()));
        assert!(is_timeout(&io::Error::other(tower::timeout::error::Elapsed::new())));
        assert!(is_timeout(&io::Error::from(io::ErrorKind::TimedOut)));
        assert!(!is_timeout(&io::Error::from(io::ErrorKind::ConnectionReset)));
        assert_eq!(TimedOut::find(&io::Error::from(ours.clone())), Some(ours));
    }

    #[test]
    fn an_injected_error_does_not_claim_to_have_waited() {
        let injected = TimedOut::new(Duration::from_secs(1)).delayed_by(DelayedBy::Fault);
        assert_eq!(injected.source().unwrap().to_string(), "it was never sent");
    }
}
