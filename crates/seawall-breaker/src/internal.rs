//! The one way in for `seawall`, which pins this crate's exact version. It is not public API.
//!
//! A pipeline asks the [`Circuit`] what a layer asks it, and changes it with a [`Change`].

use std::sync::Arc;
use std::time::Duration;

pub use crate::circuit::Circuit;
pub use crate::cooldown::Backoff;
pub use crate::report::TransitionLog;
pub use crate::rules::{Settings, TripRules};
use crate::{Cause, CircuitBreaker, CircuitBreakerBuilder, Override};

/// What can be done to a breaker from outside its calls.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// They must have been checked.
    Settings(Settings),
    Shadow(bool),
    /// `None` clears it.
    Override(Option<(Override, Duration)>),
    /// Has a closed breaker go half-open for one call.
    BeginProbe(Cause),
    /// Closes it again, if no call has come for that trial.
    CancelProbe(Cause),
}

impl Circuit {
    #[inline]
    pub fn of(breaker: &CircuitBreaker) -> &Self {
        &breaker.0
    }

    /// This runs no listener, so the caller may hold a lock, inside `defer_wakes`. It must
    /// [`notify`](Self::notify) after.
    ///
    /// Returns the [`period`](Self::period) that follows.
    pub fn change(&self, change: Change) -> u32 {
        let (period, _) = self.update(|machine| {
            match change {
                Change::Settings(settings) => machine.reconfigure(settings),
                Change::Shadow(shadow) => machine.set_shadow(shadow),
                Change::Override(Some((state, time))) => machine.set_override(state, time),
                Change::Override(None) => machine.clear_override(),
                Change::BeginProbe(cause) => machine.begin_probe(cause),
                Change::CancelProbe(cause) => machine.cancel_probe(cause),
            }
            machine.outlook().period
        });
        period
    }
}

impl Settings {
    pub fn of(builder: &CircuitBreakerBuilder) -> Self {
        builder.settings
    }

    /// A breaker with these settings, which must have been checked, and `builder`'s listeners.
    pub fn build(self, name: Arc<str>, mut builder: CircuitBreakerBuilder) -> CircuitBreaker {
        (builder.name, builder.settings) = (name, self);
        builder.build_unchecked()
    }
}
