use std::sync::Arc;
use std::time::Duration;

use seawall_core::ConfigError;
use seawall_core::internal::Listener;

use crate::circuit::Circuit;
use crate::rules::Settings;
use crate::{CircuitBreaker, Cooldown, Transition, Trip};

/// Builds a [`CircuitBreaker`]. Whatever is not set keeps its default.
#[derive(Clone)]
#[must_use]
pub struct CircuitBreakerBuilder {
    pub(crate) name: Arc<str>,
    pub(crate) settings: Settings,
    listeners: Vec<Listener<Transition>>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            trip: Trip::default().0,
            cooldown: Cooldown::default().0,
            trial_calls: 1,
            trial_lease: Duration::from_secs(5),
            overdue_after: Duration::MAX,
            retry_after_cap: Duration::from_secs(60),
            seed: None,
        }
    }
}

impl CircuitBreakerBuilder {
    pub(crate) fn new(name: Arc<str>) -> Self {
        Self { name, settings: Settings::default(), listeners: Vec::new() }
    }

    /// When to open. The default is [`Trip::default`].
    pub fn trip(mut self, trip: Trip) -> Self {
        self.settings.trip = trip.0;
        self
    }

    /// How long to stay open. The default is [`Cooldown::default`].
    pub fn cooldown(mut self, cooldown: Cooldown) -> Self {
        self.settings.cooldown = cooldown.0;
        self
    }

    /// How many results a half-open breaker needs, and so how many calls it admits. Default: 1.
    ///
    /// They are judged by the trip rule's rates and streak. With no rate, any failure reopens it.
    pub fn trial_calls(mut self, calls: u32) -> Self {
        self.settings.trial_calls = calls;
        self
    }

    /// How long an unanswered trial keeps its slot. Default: 5 s.
    ///
    /// After that another call may try, and the first one's result still counts if it comes in
    /// time. A trial whose good answer is still streaming by then is a success.
    pub fn trial_lease(mut self, lease: Duration) -> Self {
        self.settings.trial_lease = lease;
        self
    }

    /// Counts a call with no answer after `time` as a failure, and lets it run. Default: never.
    ///
    /// With this, a hang opens the breaker even if there is no timeout inside it.
    pub fn overdue_after(mut self, time: Duration) -> Self {
        self.settings.overdue_after = time;
        self
    }

    /// The longest that a Retry-After can keep the breaker open. Default: 60 s. Zero ignores it.
    pub fn retry_after_cap(mut self, cap: Duration) -> Self {
        self.settings.retry_after_cap = cap;
        self
    }

    /// Seeds the cooldown's jitter, to make a test or a simulation repeatable.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = Some(seed);
        self
    }

    /// Adds a listener, as [`CircuitBreaker::on_transition`] does.
    pub fn on_transition(mut self, listener: impl Fn(&Transition) + Send + Sync + 'static) -> Self {
        self.listeners.push(Arc::new(listener));
        self
    }

    /// Builds the breaker, closed.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or contradicts another.
    pub fn build(self) -> Result<CircuitBreaker, ConfigError> {
        self.settings.check()?;
        Ok(self.build_unchecked())
    }

    pub(crate) fn build_unchecked(self) -> CircuitBreaker {
        let rng = self.settings.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        CircuitBreaker(Arc::new(Circuit::new(self.name, self.settings, rng, self.listeners)))
    }
}

impl std::fmt::Debug for CircuitBreakerBuilder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("CircuitBreakerBuilder")
            .field("name", &self.name)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}
