use std::sync::Arc;
use std::time::Duration;

use seawall_breaker::{CircuitBreaker, CircuitBreakerBuilder};
use seawall_bulkhead::{Bulkhead, Sizing};
use seawall_core::ConfigError;

use super::{Downstream, Limits, Settings};
use crate::Retries;

const DEFAULT_LIMIT: usize = 100;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// Builds a [`Downstream`]. Whatever is not set keeps its default.
#[derive(Clone, Debug)]
#[must_use]
pub struct DownstreamBuilder {
    breaker: CircuitBreakerBuilder,
    limit: Option<usize>,
    bulkhead: Option<Bulkhead>,
    limits: Limits,
    shadow: bool,
}

impl DownstreamBuilder {
    pub(super) fn new(name: String) -> Self {
        let limits = Limits {
            timeout: DEFAULT_TIMEOUT,
            deadline: Duration::MAX,
            queue_length: 0,
            queue_wait: Duration::ZERO,
            retries: None,
        };
        Self {
            breaker: CircuitBreaker::builder(name),
            limit: None,
            bulkhead: None,
            limits,
            shadow: false,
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

    /// Lets up to `length` calls wait for a permit, each for up to `wait`. Default: none wait.
    pub fn queue(mut self, length: usize, wait: Duration) -> Self {
        (self.limits.queue_length, self.limits.queue_wait) = (length, wait);
        self
    }

    /// The time for each attempt, from when it has its permit: the wait for the inner service to be
    /// ready, the call, and the whole body. Default: 10 s. `Duration::MAX` means never.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.limits.timeout = timeout;
        self
    }

    /// The time for a whole call: queueing, attempts and the waits between them. Default: no bound
    /// beyond their own.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.limits.deadline = deadline;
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
        let name = Arc::clone(&self.breaker.name);
        self.breaker = change(self.breaker);
        self.breaker.name = name;
        self
    }

    /// Retries failed calls, within one budget for the whole downstream. Default: no retries.
    ///
    /// Under `Boxed` and `Typed`, the layer also needs
    /// [`replay_with`](crate::DownstreamLayer::replay_with).
    pub fn retry(mut self, retries: Retries) -> Self {
        self.limits.retries = Some(retries);
        self
    }

    /// Whether to start in [shadow mode](Downstream::set_shadow). Default: no.
    pub fn shadow(mut self, shadow: bool) -> Self {
        self.shadow = shadow;
        self
    }

    /// Builds the downstream.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or contradicts another.
    pub fn build(self) -> Result<Downstream, ConfigError> {
        let settings = self.settings()?;
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        let bulkhead = self.bulkhead.clone().unwrap_or_else(|| Bulkhead::new(self.name(), limit));
        self.build_with(settings, bulkhead)
    }

    pub(crate) fn name(&self) -> &str {
        &self.breaker.name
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
        let sizing = self.bulkhead.as_ref().map_or(own, Bulkhead::sizing);
        let settings = Settings {
            sizing,
            limits: self.limits,
            breaker: self.breaker.settings,
            shadow: self.shadow,
        };
        settings.check().map(|()| settings)
    }

    /// Of this builder, only the name and the breaker's listeners are used.
    pub(crate) fn build_with(
        mut self,
        settings: Settings,
        bulkhead: Bulkhead,
    ) -> Result<Downstream, ConfigError> {
        self.breaker.settings = settings.breaker;
        Ok(Downstream::assemble(self.breaker.build()?, bulkhead, Default::default(), settings))
    }
}
