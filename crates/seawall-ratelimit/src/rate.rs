use std::time::Duration;

use seawall_core::ConfigError;
use seawall_core::internal::Policy;

/// So many calls, or so much cost, in a period.
///
/// It fills a bucket at an even pace. The bucket starts full and holds the [`burst`](Self::burst), so in
/// any time `T` at most `burst + rate × T` is admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    count: u64,
    period: Duration,
    burst: Option<u64>,
}

impl Rate {
    /// `count` in each second.
    pub const fn per_second(count: u64) -> Self {
        Self::per(count, Duration::from_secs(1))
    }

    /// `count` in each minute.
    pub const fn per_minute(count: u64) -> Self {
        Self::per(count, Duration::from_secs(60))
    }

    /// `count` in each `period`.
    pub const fn per(count: u64, period: Duration) -> Self {
        Self { count, period, burst: None }
    }

    /// The most that may go at once. Default: one period's worth, so the first period can admit twice the count.
    #[must_use]
    pub const fn burst(self, burst: u64) -> Self {
        Self { burst: Some(burst), ..self }
    }

    /// How much it allows in each period.
    pub const fn count(self) -> u64 {
        self.count
    }

    /// The time in which it allows its count.
    pub const fn period(self) -> Duration {
        self.period
    }

    /// What its bucket holds: the burst, or else the count.
    pub const fn burst_size(self) -> u64 {
        if let Some(burst) = self.burst { burst } else { self.count }
    }
}

#[doc(hidden)]
impl Rate {
    pub fn given_burst(self) -> Option<u64> {
        self.burst
    }

    pub fn each_second(self) -> f64 {
        self.count as f64 / self.period.as_secs_f64()
    }

    /// In whole seconds, as HTTP's fields need.
    pub fn policy(self) -> Policy {
        let window = self.period.as_secs_f64().ceil().max(1.0);
        Policy { quota: (self.each_second() * window).round() as u32, window: window as u32 }
    }

    /// `fields` are its name and its burst's.
    pub fn check(self, [rate, burst]: [&'static str; 2]) -> Result<(), ConfigError> {
        let Self { count, period, .. } = self;
        let is_some = count > 0 && !period.is_zero() && period != Duration::MAX;
        let allowed = "at least 1, in a time that is above zero and ends";
        ConfigError::require(is_some, rate, format_args!("{count} in {period:?}"), allowed)?;
        ConfigError::require(self.burst_size() > 0, burst, self.burst_size(), "at least 1")
    }
}
