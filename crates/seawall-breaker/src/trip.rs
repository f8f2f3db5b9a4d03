use std::time::Duration;

use seawall_core::ConfigError;

/// Keeps every position in a count window, and the distance between two, within a `u32`.
const MAX_WINDOW_CALLS: u32 = 1_000_000_000;

/// Below this, a time window's buckets would be finer than tokio's timer.
const MIN_WINDOW_TIME: Duration = Duration::from_millis(1);

/// Fewer results than this make a rate mostly chance.
const TIME_WINDOW_MIN_CALLS: u32 = 20;

/// The recent results over which a [`Trip`] measures its rates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Window {
    /// See [`Window::calls`].
    #[doc(hidden)]
    Calls(u32),
    /// See [`Window::time`].
    #[doc(hidden)]
    Time(Duration),
}

impl Window {
    /// The last `calls` results, however old: from 1 to 1,000,000,000.
    pub const fn calls(calls: u32) -> Self {
        Self::Calls(calls)
    }

    /// The results of the last `length` of time: at least 1 ms.
    ///
    /// Results expire a bucket at a time. Whole seconds up to 10 minutes have one-second buckets,
    /// and any other length has 100 buckets.
    pub const fn time(length: Duration) -> Self {
        Self::Time(length)
    }
}

/// When a closed breaker opens.
///
/// A rule is exactly what is written: starting from [`rate`](Self::rate) or
/// [`consecutive`](Self::consecutive) leaves none of the [default](Self::default)'s rules on.
///
/// ```
/// # use seawall_breaker::{Trip, Window};
/// # use std::time::Duration;
/// let trip = Trip::rate(0.5, Window::calls(100))
///     .min_calls(20)
///     .or_slow(Duration::from_secs(1), 0.8)
///     .or_consecutive(5)
///     .sustained(Duration::from_millis(250));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Trip {
    #[doc(hidden)]
    pub rate: Option<(f64, Window)>,
    #[doc(hidden)]
    pub min_calls: Option<u32>,
    #[doc(hidden)]
    pub slow: Option<(Duration, f64)>,
    #[doc(hidden)]
    pub consecutive: Option<u32>,
    #[doc(hidden)]
    pub sustained: Option<Duration>,
}

impl Trip {
    const NEVER: Self =
        Self { rate: None, min_calls: None, slow: None, consecutive: None, sustained: None };

    /// Opens when at least `failure_rate` of the results in `window` failed. The rate is above 0
    /// and at most 1.
    pub const fn rate(failure_rate: f64, window: Window) -> Self {
        Self { rate: Some((failure_rate, window)), ..Self::NEVER }
    }

    /// Opens after `failures` failures in a row.
    pub const fn consecutive(failures: u32) -> Self {
        Self::NEVER.or_consecutive(failures)
    }

    /// The results that the window must hold before its rates count. By default, a count window's
    /// size, or 20 in a time window.
    pub const fn min_calls(self, calls: u32) -> Self {
        Self { min_calls: Some(calls), ..self }
    }

    /// Also opens when at least `rate` of the window's calls took more than `slow_after` to answer,
    /// whether they succeeded or not.
    pub const fn or_slow(self, slow_after: Duration, rate: f64) -> Self {
        Self { slow: Some((slow_after, rate)), ..self }
    }

    /// Also opens after `failures` failures in a row, however few results the window holds.
    pub const fn or_consecutive(self, failures: u32) -> Self {
        Self { consecutive: Some(failures), ..self }
    }

    /// Opens only once the verdict has stayed bad for `time`, which rides out a blip.
    ///
    /// It then opens on the next failed or slow call. After a timeout or an overdue call it needs
    /// no further call, because a hang may have left no room for one.
    pub const fn sustained(self, time: Duration) -> Self {
        Self { sustained: Some(time), ..self }
    }

    pub(crate) fn window(&self) -> Option<Window> {
        self.rate.map(|(_, window)| window)
    }

    pub(crate) fn slow_after(&self) -> Duration {
        self.slow.map_or(Duration::MAX, |(slow_after, _)| slow_after)
    }

    #[doc(hidden)]
    pub fn calls_needed(&self) -> u32 {
        self.min_calls.unwrap_or(match self.window() {
            Some(Window::Calls(size)) => size,
            _ => TIME_WINDOW_MIN_CALLS,
        })
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        const NO_WINDOW: &str = "left out unless there is a `window`: start from `Trip::rate`";
        if let Some((failure_rate, window)) = self.rate {
            check_rate("failure_rate", failure_rate)?;
            check_window(window, self.calls_needed())?;
        }
        if let Some(calls) = self.min_calls {
            ConfigError::require(self.rate.is_some(), "min_calls", calls, NO_WINDOW)?;
            ConfigError::require(calls > 0, "min_calls", calls, "at least 1")?;
        }
        if let Some((slow_after, rate)) = self.slow {
            ConfigError::require(self.rate.is_some(), "slow_after", slow_after, NO_WINDOW)?;
            ConfigError::require(!slow_after.is_zero(), "slow_after", slow_after, "above zero")?;
            check_rate("slow_rate", rate)?;
        }
        ConfigError::require(self.consecutive != Some(0), "consecutive", 0, "at least 1")
    }
}

/// Half of the last 100 calls failed, or the last 5 did, and that has stayed true for 250 ms.
impl Default for Trip {
    fn default() -> Self {
        Self::rate(0.5, Window::calls(100)).or_consecutive(5).sustained(Duration::from_millis(250))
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
        }
        Window::Time(length) => {
            let lengths = format!("at least {MIN_WINDOW_TIME:?}");
            ConfigError::require(length >= MIN_WINDOW_TIME, "window", length, lengths)
        }
    }
}
