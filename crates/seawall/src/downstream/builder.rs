use std::sync::Arc;
use std::time::Duration;

use seawall_breaker::internal::Settings as BreakerSettings;
use seawall_breaker::{CircuitBreaker, CircuitBreakerBuilder};
use seawall_bulkhead::Bulkhead;
use seawall_bulkhead::internal::{Client, QueueLimits, Sizing};
use seawall_core::ConfigError;
use seawall_core::internal::{Clock, Listener};

use super::observe::of_attempts;
use super::settings::DEFAULT_LIMIT;
use super::{AttemptReport, CallSettings, Downstream, Latencies, Parts, Settings};
use crate::journal::{Journal, Observation};
use crate::meter::RateSettings;
use crate::{Hedge, Rate, Retries};

/// Builds a [`Downstream`]. Whatever is not set keeps its default.
#[derive(Clone, Debug)]
#[must_use]
pub struct DownstreamBuilder {
    name: Arc<str>,
    call: CallSettings,
    breaker: CircuitBreakerBuilder,
    limit: Option<usize>,
    bulkhead: Option<Bulkhead>,
    rates: RateSettings,
    shadow: bool,
    allows_faults: bool,
    listeners: Listeners,
}

#[derive(Clone, Default)]
struct Listeners(Vec<Listener<Observation>>);

seawall_core::__debug_by_name!(Listeners);

impl DownstreamBuilder {
    pub(super) fn new(name: String) -> Self {
        let (breaker, call) = (CircuitBreaker::builder(&name), Settings::default().call);
        let (name, rates) = (name.into(), RateSettings::default());
        Self {
            name,
            call,
            breaker,
            limit: None,
            bulkhead: None,
            rates,
            shadow: false,
            allows_faults: false,
            listeners: Listeners::default(),
        }
    }

    /// The most calls in flight. Default: 100.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = Some(limit);
        self
    }

    /// Uses a ready-made bulkhead, in place of a [`limit`](Self::limit).
    pub fn bulkhead(mut self, bulkhead: Bulkhead) -> Self {
        self.bulkhead = Some(bulkhead);
        self
    }

    /// Lets up to `length` calls wait for a permit, and as many for rate, each for up to `wait` in all.
    /// Default: none wait, but for calls of high [`Priority`](crate::Priority), up to a tenth of the limit,
    /// for 100 ms.
    pub fn queue(mut self, length: usize, wait: Duration) -> Self {
        self.call.queue = QueueLimits { length, wait };
        self
    }

    /// The time for each attempt, from when it has its permit and is polled: the wait for the inner
    /// service to be ready, the call, and the whole body. Default: 10 s. `Duration::MAX` means never.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.call.timeout = timeout;
        self
    }

    /// For event streams and downloads. The [`timeout`](Self::timeout) then ends at the head. The body
    /// keeps its permit and may last for ever, but fails if it is silent for this long. Default: none.
    pub fn idle_timeout(mut self, idle_timeout: Duration) -> Self {
        self.call.idle_timeout = Some(idle_timeout);
        self
    }

    /// The time for a whole call: queueing, attempts and the waits between them. Default: no bound
    /// beyond their own.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.call.deadline = deadline;
        self
    }

    /// Changes the breaker's settings. It keeps the downstream's name.
    ///
    /// ```
    /// # use std::time::Duration;
    /// let maps = seawall::Downstream::builder("maps")
    ///     .breaker(|breaker| breaker.overdue_after(Duration::from_secs(2)))
    ///     .build()?;
    /// # Ok::<(), seawall::ConfigError>(())
    /// ```
    pub fn breaker(
        mut self,
        change: impl FnOnce(CircuitBreakerBuilder) -> CircuitBreakerBuilder,
    ) -> Self {
        self.breaker = change(self.breaker);
        self
    }

    /// Retries failed calls, within one budget for the whole downstream. Default: no retries.
    ///
    /// Under `Boxed` and `Typed`, the layer also needs
    /// [`replay_with`](crate::DownstreamLayer::replay_with), and under gRPC `retry_methods`.
    pub fn retry(mut self, retries: Retries) -> Self {
        self.call.retries = Some(retries);
        self
    }

    /// Sends a second attempt beside one that is slow. Default: no hedges.
    pub fn hedge(mut self, hedge: Hedge) -> Self {
        self.call.hedge = Some(hedge);
        self
    }

    /// The most attempts to send, retries and hedges included. One more waits in the [`queue`](Self::queue),
    /// or is rejected. Default: no bound.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.rates.calls = Some(rate);
        self
    }

    /// The same for what attempts [`cost`](crate::DownstreamLayer::cost), such as tokens or bytes.
    pub fn cost_rate(mut self, rate: Rate) -> Self {
        self.rates.cost = Some(rate);
        self
    }

    /// Whether to send no more than the provider's headers say is left. A 429 then pauses every call until
    /// the reset, and is not held against the provider. Default: no.
    pub fn follow_rate_headers(mut self, follow: bool) -> Self {
        self.rates.follows_headers = follow;
        self
    }

    /// Makes [`rate`](Self::rate) and [`cost_rate`](Self::cost_rate) those of a whole fleet, which
    /// `seawall-fleet` divides by demand. This instance uses `share` of them, from 0 to 1, until it first
    /// reaches the store. Default: each instance has them to itself.
    pub fn fleet_share(mut self, share: f64) -> Self {
        self.rates.fleet_share = Some(share);
        self
    }

    /// Whether to start in [shadow mode](Downstream::set_shadow). Default: no.
    pub fn shadow(mut self, shadow: bool) -> Self {
        self.shadow = shadow;
        self
    }

    /// Whether it takes [injected faults](Downstream::set_fault). Default: no.
    pub fn allow_faults(mut self, allow: bool) -> Self {
        self.allows_faults = allow;
        self
    }

    /// Calls `listener` as each attempt ends, also a key's. It runs inside that call, so keep it quick.
    pub fn on_attempt(mut self, listener: impl Fn(&AttemptReport) + Send + Sync + 'static) -> Self {
        self.listeners.0.push(of_attempts(listener));
        self
    }

    /// Builds the downstream.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or contradicts another.
    pub fn build(self) -> Result<Downstream, ConfigError> {
        let settings = self.settings()?;
        let bulkhead = self
            .bulkhead
            .clone()
            .unwrap_or_else(|| Bulkhead::new(&self.name, self.limit.unwrap_or(DEFAULT_LIMIT)));
        Ok(self.build_with(settings, Client::new(bulkhead)))
    }

    #[cfg(feature = "config")]
    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    #[cfg(feature = "config")]
    pub(crate) fn given_bulkhead(&self) -> Option<&Bulkhead> {
        self.bulkhead.as_ref()
    }

    pub(crate) fn settings(&self) -> Result<Settings, ConfigError> {
        if let Some(limit) = self.limit {
            ConfigError::require(limit > 0, "limit", limit, "at least 1")?;
            ConfigError::require(
                self.bulkhead.is_none(),
                "limit",
                limit,
                "left out when a `bulkhead` is given",
            )?;
        }
        let own = Sizing::Fixed(self.limit.unwrap_or(DEFAULT_LIMIT));
        let settings = Settings {
            call: self.call,
            breaker: BreakerSettings::of(&self.breaker),
            sizing: self.bulkhead.as_ref().map_or(own, Sizing::of),
            rates: self.rates,
            shadow: self.shadow,
            allows_faults: self.allows_faults,
        };
        settings.check().map(|()| settings)
    }

    /// Of this builder, only the name and the listeners are used. The settings must have
    /// been checked.
    pub(crate) fn build_with(self, settings: Settings, bulkhead: Client) -> Downstream {
        let breaker = settings.breaker.build(Arc::clone(&self.name), self.breaker);
        let (call, clock) = (Arc::new(settings.call), Clock::start());
        let journal = Journal::new(Arc::clone(&self.name), clock);
        journal.faults.allow(settings.allows_faults);
        self.listeners.0.into_iter().for_each(|listener| journal.listen(listener));
        let shared = (Arc::clone(&journal), journal.fallbacks.clone());
        let parts = Parts::new(self.name, call, breaker, bulkhead, Latencies::new(clock), shared);
        parts.rates.configure(&parts.name, settings.rates);
        let downstream = Downstream(Arc::new(parts));
        if settings.shadow {
            downstream.set_shadow(true);
        }
        downstream
    }
}
