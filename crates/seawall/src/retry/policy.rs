use std::sync::{Arc, LazyLock};

use seawall_core::internal::deadline_after;
use seawall_core::internal::sync::Mutex;
use seawall_core::protocol::{Judges, Protocol};
use seawall_core::{ConfigError, Outcome, Reason, Rejected};
use tokio::time::{Instant, Sleep, sleep_until};
use tower::retry::Policy;
use tower::retry::budget::Budget;

use super::{Replay, ReplayByProtocol, ReplayWith, Retries, TokenBucket};

/// Stands in for a failure that has been moved out of tower's hands, which tower then drops unread.
static PLACEHOLDER: LazyLock<Rejected> = LazyLock::new(|| Rejected::new("", Reason::Full));

/// [`Retries`] as a policy for tower's `Retry`, around a service whose response is `R`.
///
/// Put it inside a fallback and outside the other layers, which must share its protocol. Clones
/// share one budget. If a retry is rejected, the caller gets the failure before it, so that a
/// [`Rejected`] always means that nothing was sent.
///
/// ```
/// # use seawall::{Boxed, BoxError, Retries, RetryPolicy};
/// let policy = RetryPolicy::new(Boxed::new(), Retries::new())?
///     .replay_with(|key: &String| Some(key.clone()));
/// let service = tower::ServiceBuilder::new()
///     .retry(policy)
///     .service_fn(async |key: String| Ok::<_, BoxError>(key.len()));
/// # fn is_service(_: impl tower::Service<String>) {}
/// # is_service(service);
/// # Ok::<(), BoxError>(())
/// ```
pub struct RetryPolicy<P: Protocol, R, C = ReplayByProtocol> {
    protocol: P,
    replay: C,
    retries: Retries,
    bucket: Arc<TokenBucket>,
    deadline: Option<Instant>,
    /// The rest is for one call, since tower clones the policy for each.
    failures: u32,
    last_failure: Option<Detached<R, P::Error>>,
}

/// The lock is never taken. It keeps the policy `Sync` when a response is not.
type Detached<R, E> = Box<Mutex<Result<R, E>>>;

impl<P: Protocol, R> RetryPolicy<P, R> {
    /// A policy with a budget of its own.
    ///
    /// # Errors
    ///
    /// If a setting of `retries` is out of range.
    pub fn new(protocol: P, retries: Retries) -> Result<Self, ConfigError> {
        retries.check()?;
        let bucket = Arc::new(TokenBucket::new(&retries));
        Ok(Self::sharing(protocol, ReplayByProtocol, retries, bucket, None))
    }

    /// Has `copy` say which requests are safe to send again, by copying them. Under `Boxed` and
    /// `Typed`, nothing is retried without this.
    pub fn replay_with<Req>(
        self,
        copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
    ) -> RetryPolicy<P, R, ReplayWith<Req>> {
        RetryPolicy::sharing(self.protocol, ReplayWith::new(copy), self.retries, self.bucket, None)
    }
}

impl<P: Protocol, R, C> RetryPolicy<P, R, C> {
    pub(crate) fn sharing(
        protocol: P,
        replay: C,
        retries: Retries,
        bucket: Arc<TokenBucket>,
        deadline: Option<Instant>,
    ) -> Self {
        Self { protocol, replay, retries, bucket, deadline, failures: 0, last_failure: None }
    }
}

impl<P: Protocol, R, C: Clone> Clone for RetryPolicy<P, R, C> {
    fn clone(&self) -> Self {
        let (protocol, replay) = (self.protocol.clone(), self.replay.clone());
        Self::sharing(protocol, replay, self.retries, Arc::clone(&self.bucket), self.deadline)
    }
}

seawall_core::__debug_by_name!(RetryPolicy<P: Protocol, R, C>);

impl<P, R, C, Req> Policy<Req, R, P::Error> for RetryPolicy<P, R, C>
where
    P: Judges<R>,
    C: Replay<P, Req>,
{
    type Future = Sleep;

    fn clone_request(&mut self, request: &Req) -> Option<Req> {
        if self.failures == 0 {
            self.bucket.deposit();
        }
        // Even the last attempt needs a copy, or tower would not show its result to `retry`.
        self.replay.copy(&self.protocol, request, self.retries.any_method)
    }

    fn retry(&mut self, request: &mut Req, result: &mut Result<R, P::Error>) -> Option<Sleep> {
        if self.protocol.rejection(result).is_some() {
            if let Some(failure) = self.last_failure.take() {
                *result = failure.into_inner();
            }
            return None;
        }
        let verdict = self.protocol.judge(result);
        if verdict.outcome() != Outcome::Failure {
            return None;
        }
        self.failures += 1;
        let wait = self.retries.wait(self.failures, verdict.retry_after(), self.bucket.draw())?;
        let resume = deadline_after(Instant::now(), wait)?;
        let in_time = self.deadline.is_none_or(|deadline| resume < deadline);
        // A closure may refuse to copy its own copy. The retry's result would then bypass this.
        let watched =
            || self.replay.copy(&self.protocol, request, self.retries.any_method).is_some();
        if !(in_time && watched() && self.bucket.withdraw()) {
            return None;
        }
        let failure = std::mem::replace(result, self.protocol.reject(PLACEHOLDER.clone()));
        self.last_failure = Some(Box::new(Mutex::new(self.protocol.detach(failure))));
        Some(sleep_until(resume))
    }
}
