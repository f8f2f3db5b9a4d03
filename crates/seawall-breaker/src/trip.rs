use std::time::Duration;

use crate::rules::TripRules;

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
pub struct Trip(pub(crate) TripRules);

impl Trip {
    /// Opens when at least `failure_rate` of the results in `window` failed. The rate is above 0
    /// and at most 1.
    pub const fn rate(failure_rate: f64, window: Window) -> Self {
        Self(TripRules { failure_rate: Some(failure_rate), window, ..TripRules::NONE })
    }

    /// Opens after `failures` failures in a row.
    pub const fn consecutive(failures: u32) -> Self {
        Self(TripRules::NONE).or_consecutive(failures)
    }

    /// The results that the window must hold before its rates count. By default, a count window's
    /// size, or 20 in a time window.
    pub const fn min_calls(self, calls: u32) -> Self {
        Self(TripRules { min_calls: Some(calls), ..self.0 })
    }

    /// Also opens when at least `rate` of the window's calls took more than `slow_after` to answer,
    /// whether they succeeded or not.
    pub const fn or_slow(self, slow_after: Duration, rate: f64) -> Self {
        Self(TripRules { slow_after: Some(slow_after), slow_rate: Some(rate), ..self.0 })
    }

    /// Also opens after `failures` failures in a row, however few results the window holds.
    pub const fn or_consecutive(self, failures: u32) -> Self {
        Self(TripRules { consecutive: Some(failures), ..self.0 })
    }

    /// Opens only once the verdict has stayed bad for `time`, which rides out a blip.
    ///
    /// It then opens on the next failed or slow call. After a timeout or an overdue call it needs
    /// no further call, because a hang may have left no room for one.
    pub const fn sustained(self, time: Duration) -> Self {
        Self(TripRules { sustained: Some(time), ..self.0 })
    }

    /// Asks more of a breaker that has closed lately, so that chance does not open it again and
    /// again while errors stay just under its rate. It needs a window.
    ///
    /// From when trials close the breaker until a full window is under a fifth of the failure rate:
    ///
    /// - The rate that opens it is halfway from the failure rate to 1.
    /// - If the errors have gone on, a streak must be one longer, and a cooldown that doubles then
    ///   starts from a quarter of its first length.
    /// - Errors cannot open it for twice as long as the last trial took, since they often come back
    ///   sooner than answers do. Timeouts can.
    ///
    /// Unless this is called, it is on in the [default](Self::default) with no rule changed, and off
    /// in any other rule.
    pub const fn damped(self, is_damped: bool) -> Self {
        Self(TripRules { damped: Some(is_damped), ..self.0 })
    }
}

/// Half of the last 100 calls failed, or the last 5 did, and that has stayed true for 250 ms. It is
/// [damped](Self::damped).
impl Default for Trip {
    fn default() -> Self {
        Self(TripRules::DEFAULT)
    }
}
