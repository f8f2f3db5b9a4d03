//! What a breaker tells the outside about itself.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use seawall_core::internal::{Owner, Throttle};

/// Whether a breaker lets calls through.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Every call is admitted.
    Closed,
    /// Every call is rejected, until the cooldown ends.
    Open,
    /// A few trial calls are admitted, and their results decide.
    HalfOpen,
}

/// `closed`, `open` or `half_open`.
impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
        })
    }
}

/// A state that an operator holds a breaker in, whatever its calls do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Override {
    /// Every call is rejected, in shadow mode too.
    Open,
    /// Every call is admitted, and no result is judged.
    Closed,
}

/// `open` or `closed`.
impl fmt::Display for Override {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::Open { State::Open } else { State::Closed }.fmt(f)
    }
}

/// An override at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OverrideSnapshot {
    /// The state that it holds.
    pub state: Override,
    /// The time that it has left, if it has an end.
    pub left: Option<Duration>,
}

/// Why a breaker changed state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// Too many of the window's calls failed.
    FailureRate,
    /// Too many of the window's calls were slow.
    SlowRate,
    /// Too many calls failed in a row.
    Consecutive,
    /// The cooldown ended.
    CooldownEnded,
    /// The trials were bad.
    TrialsFailed,
    /// The trials were good.
    TrialsPassed,
    /// [`reset`](crate::CircuitBreaker::reset) was called.
    Reset,
    /// An [`Override`] began or ended.
    Override,
    /// Enough other instances have tripped that the fleet asked this one for a trial, or they
    /// recovered before it made one.
    Fleet,
}

/// The variant's name in snake case, such as `failure_rate`.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::FailureRate => "failure_rate",
            Self::SlowRate => "slow_rate",
            Self::Consecutive => "consecutive",
            Self::CooldownEnded => "cooldown_ended",
            Self::TrialsFailed => "trials_failed",
            Self::TrialsPassed => "trials_passed",
            Self::Reset => "reset",
            Self::Override => "override",
            Self::Fleet => "fleet",
        })
    }
}

/// The results that a breaker judges by: its window when closed, and its trials when half-open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Successes and failures. Zero while closed, if the trip rule has no window.
    pub calls: u64,
    /// Those that failed.
    pub failures: u64,
    /// Those that were slow, whether they failed or not.
    pub slow: u64,
    /// Failures since the last success.
    pub consecutive: u64,
}

/// What a breaker has seen since it was built. A reset does not clear these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Calls that succeeded.
    pub successes: u64,
    /// Calls that failed, timeouts included.
    pub failures: u64,
    /// Failures that were timeouts or overdue calls.
    pub timeouts: u64,
    /// Calls that said nothing about the dependency, such as those that an inner layer rejected.
    pub ignored: u64,
    /// Calls whose caller left.
    pub cancelled: u64,
    /// Calls that this breaker rejected.
    pub rejected: u64,
    /// Calls that it would have rejected, and admitted because it is in shadow mode.
    pub shadowed: u64,
    /// Transitions to [`State::Open`].
    pub opened: u64,
    /// Transitions to [`State::HalfOpen`].
    pub half_opened: u64,
    /// Transitions to [`State::Closed`].
    pub closed: u64,
}

/// A change of state.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transition {
    /// The breaker's name.
    pub name: Arc<str>,
    /// The state that it left.
    pub from: State,
    /// The state that it entered.
    pub to: State,
    /// Why.
    pub cause: Cause,
    /// The results of the state that it left, as they stood at the change.
    pub counts: Counts,
}

/// How the breakers of a downstream log.
#[derive(Debug)]
pub struct TransitionLog {
    owner: Weak<dyn Owner>,
    /// One for their openings, and one for the rest.
    throttles: Option<[Throttle; 2]>,
}

impl TransitionLog {
    /// For its own, whose every change is heard.
    pub fn for_one(owner: Weak<dyn Owner>) -> Arc<Self> {
        Arc::new(Self { owner, throttles: None })
    }

    /// For those of its keys or its endpoints, which are too many for each to be heard.
    pub fn for_many(owner: Weak<dyn Owner>) -> Arc<Self> {
        Arc::new(Self { owner, throttles: Some(Default::default()) })
    }
}

impl Transition {
    pub(crate) fn log(&self, shadow: bool, log: Option<&TransitionLog>) {
        let shadow = shadow.then_some(true);
        let Self { name, from, to, cause, counts } = self;
        let Counts { calls, failures, slow, consecutive } = *counts;
        let injected = log.and_then(|log| log.owner.upgrade()?.injected());
        let throttles = log.and_then(|log| log.throttles.as_ref());
        let passed = throttles.map(|it| it[usize::from(*to != State::Open)].pass());
        let unlogged = passed.flatten();
        if passed == Some(None) {
            tracing::debug!(?name, %from, %to, %cause, shadow, injected, "circuit breaker changed state");
        } else if *to == State::Open {
            tracing::warn!(
                ?name, %from, %to, %cause, calls, failures, slow, consecutive, shadow, injected,
                unlogged, "circuit breaker opened"
            );
        } else {
            tracing::info!(
                ?name, %from, %to, %cause, shadow, injected, unlogged,
                "circuit breaker changed state"
            );
        }
    }
}

/// A breaker at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CircuitBreakerSnapshot {
    /// Its state.
    pub state: State,
    /// The results that it is judging by.
    pub counts: Counts,
    /// What it has seen since it was built.
    pub totals: Totals,
    /// The rest of the cooldown, if it is open and the cooldown ends.
    pub retry_after: Option<Duration>,
    /// The opening that began its last outage, with the cause and the counts. It is from closed, or
    /// from a trial that the fleet asked for.
    pub last_trip: Option<Transition>,
    /// The override in force.
    pub overridden: Option<OverrideSnapshot>,
    /// Whether it is in shadow mode.
    pub shadow: bool,
}
