//! A downstream's settings. Each has one owner, which is the only place where it is kept.
//!
//! | Setting | Owner |
//! | --- | --- |
//! | [`CallSettings`] | The downstream. Its keys point at the same ones. |
//! | The breaker's rules and its mode | The breaker |
//! | The limit, and its mode for this downstream | The bulkhead |
//! | [`RateSettings`] | The meter |
//! | Whether it allows faults | The journal, which its keys share |
//!
//! So a change that is made through `breaker()` or `bulkhead()` cannot be missed or overruled by a
//! stale copy.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use seawall_bulkhead::internal::{Asking, QueueLimits, Sizing};
use seawall_core::internal::{AtomicTime, Time, deadline_after};
use seawall_core::{ConfigError, Scope};
use tokio::time::Instant;

use crate::meter::RateSettings;
use crate::{Hedge, Retries};

pub(super) const DEFAULT_LIMIT: usize = 100;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// All of them, on their way from a builder or a config to their owners, or back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) call: CallSettings,
    pub(crate) breaker: seawall_breaker::internal::Settings,
    pub(crate) sizing: Sizing,
    pub(crate) rates: RateSettings,
    pub(crate) shadow: bool,
    pub(crate) allows_faults: bool,
}

/// A call takes its times and retries as it begins, and a reload does not change them for that call.
/// An attempt reads the queue's bounds when it finds no permit free.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CallSettings {
    pub(crate) timeout: Duration,
    pub(crate) idle_timeout: Option<Duration>,
    pub(crate) deadline: Duration,
    pub(crate) queue: QueueLimits,
    pub(crate) retries: Option<Retries>,
    pub(crate) hedge: Option<Hedge>,
}

/// Where a downstream keeps its [`CallSettings`].
pub(super) struct SettingsCell {
    settings: ArcSwap<CallSettings>,
    /// The timeout, if that is all that a call needs while permits are free, and otherwise zero.
    /// Reading it takes no atomic write, where `settings` takes two.
    lone_timeout: AtomicTime,
}

/// What binds every attempt of one call.
#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    /// What an attempt gets if nothing has eaten into the deadline.
    pub(super) usual_time: Time,
    /// The downstream's own.
    pub(super) deadline: Option<Instant>,
    /// Zero if there is none.
    pub(super) idle_timeout: Time,
    pub(super) scope: Scope,
    /// It is `Early` until the call's first poll, when its scope becomes certain.
    pub(super) asking: Asking,
    /// What each attempt is charged. It is zero if the code gives none.
    pub(super) cost: u64,
    pub(super) has_cost: bool,
}

impl Default for Settings {
    fn default() -> Self {
        let call = CallSettings {
            timeout: DEFAULT_TIMEOUT,
            idle_timeout: None,
            deadline: Duration::MAX,
            queue: QueueLimits::default(),
            retries: None,
            hedge: None,
        };
        Self {
            call,
            breaker: Default::default(),
            sizing: Sizing::Fixed(DEFAULT_LIMIT),
            rates: RateSettings::default(),
            shadow: false,
            allows_faults: false,
        }
    }
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let CallSettings { timeout, idle_timeout, deadline, retries, hedge, .. } = self.call;
        ConfigError::require(!timeout.is_zero(), "timeout", timeout, "above zero")?;
        if let Some(idle) = idle_timeout {
            ConfigError::require(!idle.is_zero(), "idle_timeout", idle, "above zero")?;
        }
        ConfigError::require(!deadline.is_zero(), "deadline", deadline, "above zero")?;
        if let Sizing::Adaptive(bounds) = self.sizing {
            bounds.check()?;
        }
        retries.iter().try_for_each(Retries::check)?;
        hedge.iter().try_for_each(Hedge::check)?;
        self.rates.check()?;
        self.breaker.check()
    }
}

impl CallSettings {
    #[inline]
    pub(super) fn attempt_time(&self) -> Duration {
        self.timeout.min(self.deadline)
    }

    pub(super) fn has_more_attempts(&self) -> bool {
        self.retries.is_some() || self.hedge.is_some()
    }

    /// A timeout too long for a [`Time`] becomes one that is still too long ever to pass.
    fn lone_timeout(&self) -> Time {
        let is_alone = self.deadline == Duration::MAX
            && !self.has_more_attempts()
            && self.idle_timeout.is_none();
        if is_alone { Time::ZERO + self.timeout } else { Time::ZERO }
    }

    /// Those of a call that begins now. With no deadline, this reads no clock.
    #[inline]
    pub(super) fn terms(&self, asking: Asking) -> Terms {
        let deadline = match self.deadline {
            Duration::MAX => None,
            time => deadline_after(Instant::now(), time),
        };
        let idle_timeout = Time::ZERO + self.idle_timeout.unwrap_or_default();
        Terms { deadline, idle_timeout, ..Terms::plain(Time::ZERO + self.attempt_time(), asking) }
    }
}

impl SettingsCell {
    pub(super) fn new(settings: Arc<CallSettings>) -> Self {
        Self {
            lone_timeout: AtomicTime::new(settings.lone_timeout()),
            settings: ArcSwap::new(settings),
        }
    }

    pub(super) fn get(&self) -> arc_swap::Guard<Arc<CallSettings>> {
        self.settings.load()
    }

    /// Returns the ones before. Only one thread may do this at a time.
    #[cfg(feature = "config")]
    pub(super) fn replace(&self, settings: Arc<CallSettings>) -> Arc<CallSettings> {
        self.lone_timeout.set(settings.lone_timeout());
        self.settings.swap(settings)
    }

    /// The terms of a call that begins now, if a timeout is all that it has.
    #[inline]
    pub(super) fn plain_terms(&self, asking: Asking) -> Option<Terms> {
        let timeout = self.lone_timeout.get();
        (timeout != Time::ZERO).then(|| Terms::plain(timeout, asking))
    }

    /// The terms of a call that is polled as it begins, and is never retried.
    #[cfg(feature = "http")]
    #[inline]
    pub(super) fn terms(&self) -> Terms {
        self.plain_terms(Asking::Finally).unwrap_or_else(|| self.get().terms(Asking::Finally))
    }
}

impl Terms {
    #[inline]
    fn plain(usual_time: Time, asking: Asking) -> Self {
        let (deadline, idle_timeout, scope) = (None, Time::ZERO, Scope::current());
        Self { usual_time, deadline, idle_timeout, scope, asking, cost: 0, has_cost: false }
    }

    #[inline]
    pub(super) fn usual_time(&self) -> Duration {
        self.usual_time.since(Time::ZERO)
    }

    #[inline]
    pub(super) fn idle_timeout(&self) -> Option<Duration> {
        (self.idle_timeout != Time::ZERO).then(|| self.idle_timeout.since(Time::ZERO))
    }

    /// The earlier of its own deadline and its scope's.
    pub(super) fn end(&self) -> Option<Instant> {
        self.deadline.into_iter().chain(self.scope.deadline()).min()
    }

    /// The same, for a body that only has to keep moving.
    pub(super) fn stream_end(&self) -> Option<Instant> {
        Self { scope: self.scope.after_head(), ..*self }.end()
    }

    /// `time`, or what is left of its own deadline at `now` if that is less.
    #[inline]
    pub(super) fn within(&self, time: Duration, now: Instant) -> Duration {
        self.deadline.map_or(time, |deadline| time.min(deadline.saturating_duration_since(now)))
    }

    /// Whether `time` is under half of what an attempt usually gets. Such an attempt is worth making,
    /// since most answers come in far less. But if it runs out, that is not the dependency's fault.
    #[inline]
    pub(super) fn is_short(&self, time: Duration) -> bool {
        self.deadline.is_some() && time < self.usual_time() / 2
    }
}
