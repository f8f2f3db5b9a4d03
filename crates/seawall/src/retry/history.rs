use seawall_core::internal::deadline_after;
use seawall_core::internal::sync::Mutex;
use seawall_core::protocol::{Judges, Protocol};
use seawall_core::{Outcome, Verdict};
use tokio::time::Instant;
use tower::retry::budget::Budget;

use super::{Retries, TokenBucket};

/// How one call's attempts have gone, which decides whether it gets another.
pub(crate) struct History<P: Protocol, R> {
    pub(crate) retries: Retries,
    failures: u32,
    last_failure: Option<Failure<R, P::Error>>,
}

/// The lock is never taken. It keeps this `Sync` when a response is not.
type Failure<R, E> = Box<Mutex<Result<R, E>>>;

impl<P: Protocol, R> History<P, R> {
    pub(crate) fn new(retries: Retries) -> Self {
        Self { retries, failures: 0, last_failure: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.failures == 0
    }

    /// When to follow an attempt that ended with `verdict`, if at all. That is then paid for.
    pub(crate) fn retry_at(
        &mut self,
        verdict: Verdict,
        budget: &TokenBucket,
        deadline: Option<Instant>,
        can_repeat: impl FnOnce() -> bool,
    ) -> Option<Instant> {
        if verdict.outcome() != Outcome::Failure {
            return None;
        }
        self.failures += 1;
        let wait = self.retries.wait(self.failures, verdict.retry_after(), budget.draw())?;
        let at = deadline_after(Instant::now(), wait)?;
        let in_time = deadline.is_none_or(|deadline| at < deadline);
        (in_time && can_repeat() && budget.withdraw()).then_some(at)
    }

    /// Keeps a failure that is to be retried. It lets go of its permits and its connection.
    pub(crate) fn keep_failure(&mut self, protocol: &P, failure: Result<R, P::Error>)
    where
        P: Judges<R>,
    {
        self.last_failure = Some(Box::new(Mutex::new(protocol.detach(failure))));
    }

    /// What the caller gets if a retry is rejected, so that a rejection means that nothing was sent.
    pub(crate) fn take_failure(&mut self) -> Option<Result<R, P::Error>> {
        self.last_failure.take().map(|failure| failure.into_inner())
    }
}
