//! A downstream's settings. Each has one owner, which is the only place where it is kept.
//!
//! | Setting | Owner |
//! | --- | --- |
//! | [`CallSettings`] | The downstream. Its keys point at the same ones. |
//! | The breaker's rules, and the mode | The breaker |
//! | The limit | The bulkhead |
//!
//! So a change that is made through `breaker()` or `bulkhead()` cannot be missed or overruled by a
//! stale copy.

use std::time::Duration;

use seawall_bulkhead::internal::{QueueLimits, Sizing};
use seawall_core::ConfigError;
use seawall_core::internal::deadline_after;
use tokio::time::Instant;

use crate::Retries;

pub(super) const DEFAULT_LIMIT: usize = 100;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// All of them, on their way from a builder or a config to their owners, or back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) call: CallSettings,
    pub(crate) breaker: seawall_breaker::internal::Settings,
    pub(crate) sizing: Sizing,
    pub(crate) shadow: bool,
}

/// What a call reads, once, as it begins. A reload does not change them for that call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CallSettings {
    pub(crate) timeout: Duration,
    pub(crate) deadline: Duration,
    pub(crate) queue: QueueLimits,
    pub(crate) retries: Option<Retries>,
}

/// The times that bind every attempt of one call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    /// What an attempt gets if nothing has eaten into the deadline.
    pub(super) usual_time: Duration,
    pub(super) deadline: Option<Instant>,
}

impl Default for Settings {
    fn default() -> Self {
        let call = CallSettings {
            timeout: DEFAULT_TIMEOUT,
            deadline: Duration::MAX,
            queue: QueueLimits::default(),
            retries: None,
        };
        Self {
            call,
            breaker: Default::default(),
            sizing: Sizing::Fixed(DEFAULT_LIMIT),
            shadow: false,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let CallSettings { timeout, deadline, retries, .. } = self.call;
        ConfigError::require(!timeout.is_zero(), "timeout", timeout, "above zero")?;
        ConfigError::require(!deadline.is_zero(), "deadline", deadline, "above zero")?;
        if let Sizing::Adaptive(bounds) = self.sizing {
            bounds.check()?;
        }
        retries.iter().try_for_each(Retries::check)?;
        self.breaker.check()
    }
}

impl CallSettings {
    #[inline]
    pub(super) fn attempt_time(&self) -> Duration {
        self.timeout.min(self.deadline)
    }

    /// Those of a call that begins now. With no deadline, this reads no clock.
    #[inline]
    pub(super) fn terms(&self) -> Terms {
        let deadline = match self.deadline {
            Duration::MAX => None,
            time => deadline_after(Instant::now(), time),
        };
        Terms { usual_time: self.attempt_time(), deadline }
    }
}

impl Terms {
    /// `time`, or what is left of the deadline at `now` if that is less.
    #[inline]
    pub(super) fn within(&self, time: Duration, now: Instant) -> Duration {
        self.deadline.map_or(time, |deadline| time.min(deadline.saturating_duration_since(now)))
    }

    /// Whether `time` is under half of what an attempt usually gets. Such an attempt is worth making,
    /// since most answers come in far less. But if it runs out, that is not the dependency's fault.
    #[inline]
    pub(super) fn is_short(&self, time: Duration) -> bool {
        self.deadline.is_some() && time < self.usual_time / 2
    }
}
