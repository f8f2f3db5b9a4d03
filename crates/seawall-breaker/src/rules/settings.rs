//! A breaker's settings as plain data, and what each may be.

use std::time::Duration;

use seawall_core::ConfigError;

use crate::cooldown::Backoff;
use crate::{Cause, Counts, Window};

/// Keeps every position in a count window, and the distance between two, within a `u32`.
const MAX_WINDOW_CALLS: u32 = 1_000_000_000;

/// Below this, a time window's buckets would be finer than tokio's timer.
const MIN_WINDOW_TIME: Duration = Duration::from_millis(1);

/// Fewer results than this make a rate mostly chance.
const TIME_WINDOW_MIN_CALLS: u32 = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub trip: TripRules,
    pub cooldown: Backoff,
    pub trial_calls: u32,
    pub trial_lease: Duration,
    pub overdue_after: Duration,
    pub retry_after_cap: Duration,
    pub seed: Option<u64>,
}

impl Settings {
    pub fn check(&self) -> Result<(), ConfigError> {
        let Self { trial_calls, trial_lease, overdue_after, .. } = *self;
        self.trip.check()?;
        self.cooldown.check()?;
        ConfigError::require(trial_calls > 0, "trial_calls", trial_calls, "at least 1")?;
        ConfigError::require(!trial_lease.is_zero(), "trial_lease", trial_lease, "above zero")?;
        ConfigError::require(!overdue_after.is_zero(), "overdue_after", overdue_after, "above zero")
    }
}

/// What a [`Trip`](crate::Trip) holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TripRules {
    /// Without one there is no window.
    pub failure_rate: Option<f64>,
    pub window: Window,
    pub min_calls: Option<u32>,
    /// This and `slow_rate` are set together.
    pub slow_after: Option<Duration>,
    pub slow_rate: Option<f64>,
    pub consecutive: Option<u32>,
    pub sustained: Option<Duration>,
    /// Read it through [`is_damped`](Self::is_damped).
    pub damped: Option<bool>,
}

impl TripRules {
    /// No rule, and the default window for a rate that is added.
    pub const NONE: Self = Self {
        failure_rate: None,
        window: Window::calls(100),
        min_calls: None,
        slow_after: None,
        slow_rate: None,
        consecutive: None,
        sustained: None,
        damped: Some(false),
    };

    pub(crate) const DEFAULT: Self = Self {
        failure_rate: Some(0.5),
        consecutive: Some(5),
        sustained: Some(Duration::from_millis(250)),
        damped: None,
        ..Self::NONE
    };

    /// Unless it was said, only the default's rules are. Whoever changed one gets what they wrote.
    pub fn is_damped(&self) -> bool {
        self.damped.unwrap_or_else(|| {
            Self { min_calls: None, ..*self } == Self::DEFAULT
                && self.calls_needed() == Self::DEFAULT.calls_needed()
        })
    }

    pub fn window(&self) -> Option<Window> {
        self.failure_rate.map(|_| self.window)
    }

    /// The results that the window must hold before its rates count.
    pub fn calls_needed(&self) -> u32 {
        self.min_calls.unwrap_or(match self.window {
            Window::Calls(size) => size,
            Window::Time(_) => TIME_WINDOW_MIN_CALLS,
        })
    }

    pub(super) fn slow_after(&self) -> Duration {
        self.slow_after.unwrap_or(Duration::MAX)
    }

    /// The rate that `counts` would break, if they were all the bad results among `calls`.
    pub(super) fn broken_rate(&self, counts: Counts, calls: u64) -> Option<Cause> {
        // Dividing rounds 3 of 10 to the same float as the literal 0.3. Multiplying would not.
        let reaches = |part: u64, rate: f64| part as f64 / calls as f64 >= rate;
        if self.failure_rate.is_some_and(|rate| reaches(counts.failures, rate)) {
            Some(Cause::FailureRate)
        } else if self.slow_rate.is_some_and(|rate| reaches(counts.slow, rate)) {
            Some(Cause::SlowRate)
        } else {
            None
        }
    }

    pub(super) fn is_streak(&self, counts: Counts) -> bool {
        self.consecutive.is_some_and(|failures| counts.consecutive >= failures.into())
    }

    fn check(&self) -> Result<(), ConfigError> {
        const NO_WINDOW: &str = "left out unless there is a `window`: start from `Trip::rate`";
        let has_window = self.failure_rate.is_some();
        if let Some(failure_rate) = self.failure_rate {
            check_rate("failure_rate", failure_rate)?;
            check_window(self.window, self.calls_needed())?;
        }
        if let Some(calls) = self.min_calls {
            ConfigError::require(has_window, "min_calls", calls, NO_WINDOW)?;
            ConfigError::require(calls > 0, "min_calls", calls, "at least 1")?;
        }
        if let Some((slow_after, rate)) = self.slow_after.zip(self.slow_rate) {
            ConfigError::require(has_window, "slow_after", slow_after, NO_WINDOW)?;
            ConfigError::require(!slow_after.is_zero(), "slow_after", slow_after, "above zero")?;
            check_rate("slow_rate", rate)?;
        }
        ConfigError::require(has_window || !self.is_damped(), "damped", true, NO_WINDOW)?;
        ConfigError::require(self.consecutive != Some(0), "consecutive", 0, "at least 1")
    }
}

fn check_rate(field: &'static str, rate: f64) -> Result<(), ConfigError> {
    ConfigError::require(rate > 0.0 && rate <= 1.0, field, rate, "above 0 and at most 1")
}

fn check_window(window: Window, min_calls: u32) -> Result<(), ConfigError> {
    match window {
        Window::Calls(size) => {
            let sizes = format!("from 1 to {MAX_WINDOW_CALLS} calls");
            ConfigError::require((1..=MAX_WINDOW_CALLS).contains(&size), "window", size, sizes)?;
            let fits = format!("at most the size of `window`, which is {size} calls");
            ConfigError::require(min_calls <= size, "min_calls", min_calls, fits)
                .map_err(|error| error.against(&["window"]))
        }
        Window::Time(length) => {
            let lengths = format!("at least {MIN_WINDOW_TIME:?}");
            ConfigError::require(length >= MIN_WINDOW_TIME, "window", length, lengths)
        }
    }
}
