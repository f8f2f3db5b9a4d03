use std::sync::{Arc, LazyLock};

use seawall_core::protocol::{Judges, Protocol};
use seawall_core::{ConfigError, Reason, Rejected};
use tokio::time::{Sleep, sleep_until};
use tower::retry::Policy;
use tower::retry::budget::Budget;

use super::{History, Replay, ReplayByProtocol, ReplayWith, Retries, TokenBucket};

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
    budget: Arc<TokenBucket>,
    /// That of one call, since tower clones the policy for each.
    history: History<P, R>,
}

impl<P: Protocol, R> RetryPolicy<P, R> {
    /// A policy with a budget of its own.
    ///
    /// # Errors
    ///
    /// If a setting of `retries` is out of range.
    pub fn new(protocol: P, retries: Retries) -> Result<Self, ConfigError> {
        retries.check()?;
        let budget = Arc::new(TokenBucket::new(&retries));
        Ok(Self { protocol, replay: ReplayByProtocol, budget, history: History::new(retries) })
    }

    /// Has `copy` say which requests are safe to send again, by copying them. Under `Boxed` and
    /// `Typed`, nothing is retried without this.
    pub fn replay_with<Req>(
        self,
        copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
    ) -> RetryPolicy<P, R, ReplayWith<Req>> {
        let Self { protocol, budget, history, .. } = self;
        RetryPolicy { protocol, replay: ReplayWith::new(copy), budget, history }
    }
}

impl<P: Protocol, R, C: Clone> Clone for RetryPolicy<P, R, C> {
    fn clone(&self) -> Self {
        Self {
            protocol: self.protocol.clone(),
            replay: self.replay.clone(),
            budget: Arc::clone(&self.budget),
            history: History::new(self.history.retries),
        }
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
        if self.history.is_empty() {
            self.budget.deposit();
        }
        // Even the last attempt needs a copy, or tower would not show its result to `retry`.
        self.replay.copy(&self.protocol, request, self.history.retries.any_method)
    }

    fn retry(&mut self, request: &mut Req, result: &mut Result<R, P::Error>) -> Option<Sleep> {
        let Self { protocol, replay, budget, history } = self;
        if protocol.rejection(result).is_some() {
            if let Some(failure) = history.take_failure() {
                *result = failure;
            }
            return None;
        }
        // A closure may refuse to copy its own copy. The retry's result would then bypass this.
        let any_method = history.retries.any_method;
        let can_repeat = || replay.copy(protocol, request, any_method).is_some();
        history.note(protocol.judge(result));
        let at = history.retry_at(budget, None, false, can_repeat)?;
        let failure = std::mem::replace(result, protocol.reject(PLACEHOLDER.clone()));
        history.keep_failure(protocol, failure);
        Some(sleep_until(at))
    }
}
