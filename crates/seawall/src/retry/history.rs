use std::time::Duration;

use seawall_breaker::CircuitBreaker;
use seawall_breaker::internal::Circuit;
use seawall_core::Verdict;
use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Gate, deadline_after};
use seawall_core::protocol::{Judges, Protocol};
use tokio::time::Instant;
use tower::retry::budget::Budget;

use super::{Retries, TokenBucket};

/// How often a retry that waits for a breaker asks again, while trials are under way.
const TRIALS_PACE: Duration = Duration::from_millis(20);

/// How one call's attempts have gone, which decides whether it gets another.
pub(crate) struct History<P: Protocol, R> {
    pub(crate) retries: Retries,
    failures: u32,
    /// When the last failure came, if it had a Retry-After.
    told_to_wait_at: Option<Instant>,
    last_failure: Option<Failure<R, P::Error>>,
}

/// The lock is never taken. It keeps this `Sync` when a response is not.
type Failure<R, E> = Box<Mutex<Result<R, E>>>;

impl<P: Protocol, R> History<P, R> {
    pub(crate) fn new(retries: Retries) -> Self {
        Self { retries, failures: 0, told_to_wait_at: None, last_failure: None }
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
        if !verdict.should_retry() {
            return None;
        }
        self.failures += 1;
        self.told_to_wait_at = verdict.retry_after().map(|_| Instant::now());
        let wait = self.retries.wait(self.failures, verdict.retry_after(), budget.draw())?;
        let at = deadline_after(Instant::now(), wait)?;
        let in_time = deadline.is_none_or(|deadline| at < deadline);
        (in_time && can_repeat() && budget.withdraw()).then_some(at)
    }

    /// When to ask again, if a retry that is due should wait for `breaker`. Only one that a Retry-After
    /// delayed does: the same answers have opened the breaker, for about as long.
    pub(crate) fn wait_for(
        &self,
        breaker: &CircuitBreaker,
        deadline: Option<Instant>,
    ) -> Option<Instant> {
        let told_at = self.told_to_wait_at.filter(|_| !Circuit::of(breaker).is_admitting())?;
        let snapshot = Some(breaker.snapshot()).filter(|it| it.overridden.is_none())?;
        let at = deadline_after(Instant::now(), snapshot.retry_after.unwrap_or(TRIALS_PACE))?;
        let in_time = deadline.is_none_or(|deadline| at < deadline);
        (in_time && at - told_at <= self.retries.retry_after_cap).then_some(at)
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
