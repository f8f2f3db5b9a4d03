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
    /// How many of those the backoff goes by.
    backoffs: u32,
    /// Whether any of them said not to retry.
    is_over: bool,
    /// The longest Retry-After since the last retry.
    asked: Option<Duration>,
    /// When the last failure came, if it had a Retry-After.
    told_to_wait_at: Option<Instant>,
    last_failure: Option<Failure<R, P::Error>>,
}

/// The lock is never taken. It keeps this `Sync` when a response is not.
type Failure<R, E> = Box<Mutex<Result<R, E>>>;

impl<P: Protocol, R> History<P, R> {
    pub(crate) fn new(retries: Retries) -> Self {
        Self {
            retries,
            failures: 0,
            backoffs: 0,
            is_over: false,
            asked: None,
            told_to_wait_at: None,
            last_failure: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.failures == 0
    }

    /// A hedge is one of the call's attempts, but even a call with no retries may have one.
    pub(crate) fn has_room_for_hedge(&self) -> bool {
        self.failures + 2 <= self.retries.attempts.max(2)
    }

    /// An attempt has ended with no good answer.
    pub(crate) fn note(&mut self, verdict: Verdict) {
        self.failures += 1;
        self.is_over |= !verdict.should_retry();
        // A wait that the dependency has chosen starts the backoff afresh.
        self.backoffs = if verdict.is_wait_exact() { 0 } else { self.backoffs + 1 };
        self.asked = self.asked.max(verdict.retry_after());
    }

    /// When to make another attempt, if at all. That is then paid for. One that `goes_elsewhere` has
    /// nothing to wait for.
    pub(crate) fn retry_at(
        &mut self,
        budget: &TokenBucket,
        deadline: Option<Instant>,
        goes_elsewhere: bool,
        can_repeat: impl FnOnce() -> bool,
    ) -> Option<Instant> {
        let (asked, now) = (self.asked.take().filter(|_| !goes_elsewhere), Instant::now());
        if self.is_over
            || self.failures >= self.retries.attempts
            || asked > Some(self.retries.retry_after_cap)
        {
            return None;
        }
        self.told_to_wait_at = asked.map(|_| now);
        // Added to a Retry-After, the jitter keeps all who were told the same time from coming at once.
        let backoff = match self.backoffs {
            1.. if !goes_elsewhere => self.retries.backoff_after(self.backoffs, budget.draw()),
            _ => Duration::ZERO,
        };
        let at = deadline_after(now, asked.unwrap_or_default().saturating_add(backoff))?;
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
