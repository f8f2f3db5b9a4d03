//! Faults that are injected on purpose, for a game day.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_core::ConfigError;
use seawall_core::internal::sync::{AtomicBool, Counter, Mutex};
use tokio::time::Instant;

const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

/// What to do to a downstream's attempts, in place of the dependency going wrong. See
/// [`Downstream::set_fault`](crate::Downstream::set_fault).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Fault {
    delay: Duration,
    error: bool,
    share: f64,
}

impl Default for Fault {
    fn default() -> Self {
        Self::new()
    }
}

impl Fault {
    /// One that does nothing yet, to every attempt.
    pub const fn new() -> Self {
        Self { delay: Duration::ZERO, error: false, share: 1.0 }
    }

    /// Holds an attempt for this long before it is sent. It keeps its permit, and its timeout runs.
    pub const fn delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Fails an attempt, after any delay, without sending it.
    pub const fn error(self) -> Self {
        Self { error: true, ..self }
    }

    /// The share of attempts that it strikes, at random. Default: 1.
    pub const fn share(self, share: f64) -> Self {
        Self { share, ..self }
    }
}

/// A [`Fault`] that is in force.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct FaultSnapshot {
    /// How long it holds an attempt.
    pub delay: Duration,
    /// Whether it then fails it.
    pub error: bool,
    /// The share of attempts that it strikes.
    pub share: f64,
    /// The time until it ends.
    pub left: Duration,
}

impl fmt::Display for FaultSnapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { delay, error, share, left } = self;
        match (delay.is_zero(), error) {
            (true, _) => f.write_str("an error"),
            (false, true) => write!(f, "a delay of {delay:?} and an error"),
            (false, false) => write!(f, "a delay of {delay:?}"),
        }?;
        write!(f, " for {:.0}% of attempts, for {left:.0?}", share * 100.0)
    }
}

/// Its flags are `Relaxed`. They only save taking the lock.
#[derive(Default)]
pub(crate) struct Faults {
    is_set: AtomicBool,
    state: Mutex<State>,
    /// The attempts that were struck, and have ended.
    pub(crate) struck: Counter,
}

#[derive(Default)]
struct State {
    are_allowed: bool,
    /// With its end.
    fault: Option<Box<(Fault, Instant)>>,
}

impl Faults {
    pub(crate) fn are_allowed(&self) -> bool {
        self.state.lock().are_allowed
    }

    /// Returns whether that has ended a fault.
    pub(crate) fn allow(&self, are_allowed: bool) -> bool {
        self.state.lock().are_allowed = are_allowed;
        !are_allowed && self.clear()
    }

    pub(crate) fn set(&self, fault: Fault, time: Duration) -> Result<FaultSnapshot, ConfigError> {
        let (Fault { delay, error, share }, mut state) = (fault, self.state.lock());
        ConfigError::require(
            state.are_allowed,
            "allow_faults",
            false,
            "true for a downstream to take faults",
        )?;
        let allowed = "above zero and at most a day";
        ConfigError::require(
            error || !delay.is_zero(),
            "delay",
            delay,
            "above zero, unless there is an `error`",
        )?;
        ConfigError::require(delay <= LONGEST, "delay", delay, "at most a day")?;
        ConfigError::require(share > 0.0 && share <= 1.0, "share", share, "above 0 and at most 1")?;
        ConfigError::require(!time.is_zero() && time <= LONGEST, "for", time, allowed)?;
        state.fault = Some(Box::new((fault, Instant::now() + time)));
        self.is_set.store(true, Relaxed);
        Ok(FaultSnapshot { delay, error, share, left: time })
    }

    /// Returns whether one was in force.
    pub(crate) fn clear(&self) -> bool {
        self.state.lock().fault.take().is_some()
    }

    /// Forgets one whose time has run out. Returns how long ago it did.
    pub(crate) fn take_ended(&self) -> Option<Duration> {
        let (mut state, now) = self.may_be_set().then(|| (self.state.lock(), Instant::now()))?;
        let ended = state.fault.take_if(|fault| fault.1 <= now);
        self.is_set.store(state.fault.is_some(), Relaxed);
        ended.map(|fault| now - fault.1)
    }

    #[inline]
    pub(crate) fn may_be_set(&self) -> bool {
        self.is_set.load(Relaxed)
    }

    pub(crate) fn snapshot(&self) -> Option<FaultSnapshot> {
        let state = self.may_be_set().then(|| self.state.lock())?;
        let snapshot = state.fault.as_deref().map(|&(Fault { delay, error, share }, end)| {
            FaultSnapshot { delay, error, share, left: end - Instant::now() }
        });
        snapshot.filter(|it| !it.left.is_zero())
    }
}
