//! One handle for all that protects a dependency.

mod attempt;
mod builder;
mod control;
mod keyed;
#[cfg(feature = "reqwest-middleware")]
mod middleware;
mod order;
mod rushed;
mod service;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use seawall_breaker::{CircuitBreaker, CircuitBreakerSnapshot};
use seawall_bulkhead::{Bulkhead, BulkheadSnapshot};
use seawall_core::internal::deadline_after;
use seawall_core::internal::sync::Mutex;
use seawall_core::protocol::{Protocol, TimesOut};
use seawall_fallback::FallbackCounter;
use tokio::time::Instant;

pub use self::attempt::RunFuture;
pub use self::builder::DownstreamBuilder;
use self::control::Control;
pub(crate) use self::control::Settings;
pub use self::keyed::KeyedDownstreamLayer;
pub use self::order::Order;
pub use self::service::{DownstreamFuture, DownstreamLayer, DownstreamService};
use crate::retry::TokenBucket;
use crate::{FleetView, Retries, RetryPolicy};

/// A dependency's circuit breaker, bulkhead and timeout, applied in the right order. Clones share
/// their state.
///
/// ```
/// use std::time::Duration;
///
/// use seawall::{BoxError, Boxed, Downstream};
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let maps = Downstream::builder("maps").limit(60).timeout(Duration::from_millis(500)).build()?;
///
/// // Around a service.
/// let client = ServiceBuilder::new()
///     .layer(maps.layer(Boxed::new()))
///     .service_fn(async |hotel: u32| Ok::<_, BoxError>(format!("map of {hotel}")));
/// assert_eq!(client.oneshot(7).await?, "map of 7");
///
/// // Around any future.
/// assert_eq!(maps.run(Boxed::new(), async { "7".parse::<u32>() }).await?, 7);
/// # Ok(())
/// # }
/// ```
///
/// With the feature `reqwest-middleware`, it also goes into that crate's `ClientBuilder::with`.
#[derive(Clone)]
pub struct Downstream(Arc<Shared>);

struct Shared {
    name: Arc<str>,
    breaker: CircuitBreaker,
    bulkhead: Bulkhead,
    limits: ArcSwap<Limits>,
    bucket: Arc<TokenBucket>,
    fallbacks: FallbackCounter,
    last_miss: rushed::LastMiss,
    control: Mutex<Control>,
}

/// The times and bounds that each call takes a copy of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    pub(crate) timeout: Duration,
    pub(crate) deadline: Duration,
    pub(crate) queue_length: usize,
    pub(crate) queue_wait: Duration,
    pub(crate) retries: Option<Retries>,
}

impl Downstream {
    /// The default breaker, a limit of 100 and a timeout of 10 s.
    pub fn new(name: impl fmt::Display) -> Self {
        Self::builder(name).build().expect("the defaults are valid")
    }

    /// Starts one with settings of your own.
    pub fn builder(name: impl fmt::Display) -> DownstreamBuilder {
        DownstreamBuilder::new(name.to_string())
    }

    /// Its name, as it appears in rejections and logs.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A layer that protects a service. The service must be `Clone`, because each call takes a
    /// copy along to wait for its readiness under the timeout.
    pub fn layer<P: Protocol>(&self, protocol: P) -> DownstreamLayer<P> {
        DownstreamLayer::new(protocol, self.clone())
    }

    /// Runs `future` as one call, or rejects it unpolled. Nothing happens until the first poll.
    ///
    /// A future cannot be run twice, so this never retries.
    pub fn run<P, F, T, E>(&self, protocol: P, future: F) -> RunFuture<F, P>
    where
        F: Future<Output = Result<T, E>>,
        P: TimesOut<T, E>,
    {
        RunFuture::lazy(self.clone(), protocol, future)
    }

    /// Its circuit breaker. An override or a mode that is set on this reaches neither the downstream's
    /// keys nor its fleet, so use [`set_override`](Self::set_override) and
    /// [`set_shadow`](Self::set_shadow).
    pub fn breaker(&self) -> &CircuitBreaker {
        &self.0.breaker
    }

    /// Its bulkhead.
    pub fn bulkhead(&self) -> &Bulkhead {
        &self.0.bulkhead
    }

    /// The counter for its fallbacks. Give it to a fallback's `count_in`, and they show in
    /// [`snapshot`](Self::snapshot).
    pub fn fallback_counter(&self) -> FallbackCounter {
        self.0.fallbacks.clone()
    }

    /// Its state, load and counts now.
    pub fn snapshot(&self) -> DownstreamSnapshot {
        let Shared { breaker, bulkhead, bucket, fallbacks, .. } = &*self.0;
        let (retries, retries_over_budget) = bucket.counts();
        DownstreamSnapshot {
            breaker: breaker.snapshot(),
            bulkhead: bulkhead.snapshot(),
            retries,
            retries_over_budget,
            fallbacks_answered: fallbacks.answered(),
            fallbacks_unanswered: fallbacks.unanswered(),
            fleet: self.0.control.lock().fleet,
        }
    }

    #[doc(hidden)]
    pub fn set_fleet_view(&self, view: Option<FleetView>) {
        self.0.control.lock().fleet = view;
    }

    /// The time that it gives an attempt, and whether it queues or retries.
    #[doc(hidden)]
    pub fn timing(&self) -> (Duration, bool) {
        let limits = self.0.limits.load();
        (limits.timeout.min(limits.deadline), limits.queue_length > 0 || limits.retries.is_some())
    }

    /// The terms of a call that starts now.
    fn terms(&self) -> Terms {
        let Limits { timeout, deadline, queue_length, queue_wait, retries } =
            **self.0.limits.load();
        Terms {
            timeout,
            usual_time: timeout.min(deadline),
            deadline: (deadline != Duration::MAX)
                .then(|| deadline_after(Instant::now(), deadline))
                .flatten(),
            queue_length,
            queue_wait,
            retries: retries.is_some(),
        }
    }

    /// The policy for one call, if retries are on.
    fn retry_policy<P: Protocol, R, C: Clone>(
        &self,
        protocol: &P,
        replay: &C,
        terms: &Terms,
    ) -> Option<RetryPolicy<P, R, C>> {
        let retries = terms.retries.then(|| self.0.limits.load().retries)??;
        let bucket = Arc::clone(&self.0.bucket);
        Some(RetryPolicy::sharing(
            protocol.clone(),
            replay.clone(),
            retries,
            bucket,
            terms.deadline,
        ))
    }
}

/// The limits as they stood when a call began. A reload does not change them for that call.
#[derive(Clone, Copy, Debug)]
struct Terms {
    timeout: Duration,
    /// What an attempt gets if nothing has eaten into the deadline.
    usual_time: Duration,
    deadline: Option<Instant>,
    queue_length: usize,
    queue_wait: Duration,
    retries: bool,
}

impl fmt::Debug for Downstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Downstream").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// A [`Downstream`] at one moment. The counts run from when it was built.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DownstreamSnapshot {
    /// Its circuit breaker.
    pub breaker: CircuitBreakerSnapshot,
    /// Its bulkhead.
    pub bulkhead: BulkheadSnapshot,
    /// Retries that the budget allowed.
    pub retries: u64,
    /// Retries that it refused.
    pub retries_over_budget: u64,
    /// Calls that a fallback answered, if one counts in [`Downstream::fallback_counter`].
    pub fallbacks_answered: u64,
    /// Calls that needed that fallback and still failed.
    pub fallbacks_unanswered: u64,
    /// What the other instances see, while `seawall-fleet` is in touch with them.
    pub fleet: Option<FleetView>,
}
