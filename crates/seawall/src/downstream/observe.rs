//! Watching a downstream, and injecting faults into it.

use std::sync::Arc;
use std::time::Duration;

use seawall_breaker::State;
use seawall_breaker::internal::TransitionLog;
use seawall_core::ConfigError;
use seawall_core::internal::Listener;

use super::{AttemptReport, Downstream, DownstreamTotals, Parts};
use crate::journal::{Buckets, Calls, Observation, Past};
use crate::{Event, EventKind, Fault, Health};

impl Downstream {
    /// What its callers and those of its keys have got in about the last 15 s in which there were any.
    pub fn health(&self) -> Health {
        Observed::past(self).0
    }

    /// What has happened to it and its keys, oldest first. It keeps 50 events of its own breaker, 50 of its
    /// keys' and endpoints' breakers, and 50 others.
    pub fn events(&self) -> Vec<Event> {
        self.0.journal.events()
    }

    /// As [`DownstreamBuilder::on_attempt`](crate::DownstreamBuilder::on_attempt), on one that is running.
    pub fn on_attempt(&self, listener: impl Fn(&AttemptReport) + Send + Sync + 'static) {
        self.listen(of_attempts(listener));
    }

    pub(crate) fn listen(&self, listener: Listener<Observation>) {
        self.0.journal.listen(listener);
    }

    #[cfg(feature = "config")]
    pub(crate) fn note(&self, kind: EventKind, detail: &str) {
        self.0.journal.note(kind, detail);
    }

    /// Injects `fault` into its attempts and its keys' for `time`, in place of any other. The breaker, retries and
    /// fallbacks treat it as real. It stays in this instance, and a breaker that it opens has no vote in a fleet.
    ///
    /// Under `Typed` and `Wrapped`, which can make no other error, an injected one is a [`TimedOut`](crate::TimedOut).
    /// A closure that was given to [`call`](Self::call) is still called, and its future is not polled.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use seawall::{Downstream, Fault};
    /// let maps = Downstream::builder("maps").allow_faults(true).build()?;
    /// maps.set_fault(Fault::new().error().share(0.5), Duration::from_secs(600))?;
    /// # Ok::<(), seawall::ConfigError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If it does not [allow faults](crate::DownstreamBuilder::allow_faults), it is a [key's](Self::per_key),
    /// the fault would do nothing, or `time` is zero or over a day.
    pub fn set_fault(&self, fault: Fault, time: Duration) -> Result<(), ConfigError> {
        let allowed = "a whole downstream, since a fault strikes all of its keys";
        ConfigError::require(!self.is_key(), "downstream", self.name(), allowed)?;
        // Only now, so that a downstream that never has a fault keeps no room for it.
        self.0.circuit().log_to(&TransitionLog::for_one(self.0.journal.as_owner()));
        let fault = self.0.journal.faults().set(fault, time)?;
        tracing::warn!(downstream = ?self.name(), %fault, "fault set");
        self.0.journal.note(EventKind::Fault, format_args!("injecting {fault}"));
        Ok(())
    }

    /// Ends any fault that was set on it. Attempts that it has already struck go on as they were.
    pub fn clear_fault(&self) {
        if !self.is_key() && self.0.journal.faults().clear() {
            self.0.note_fault_cleared();
        }
    }

    fn is_key(&self) -> bool {
        self.0.name != self.0.journal.name
    }
}

impl Parts {
    pub(super) fn note_fault_cleared(&self) {
        tracing::warn!(downstream = ?self.name, "fault cleared");
        self.journal.note(EventKind::Fault, "cleared");
    }
}

pub(super) fn of_attempts(
    listener: impl Fn(&AttemptReport) + Send + Sync + 'static,
) -> Listener<Observation> {
    Arc::new(move |observation| {
        if let Observation::Attempt(_, report) = observation {
            listener(report);
        }
    })
}

/// What `seawall-admin` and `seawall-telemetry` read of a downstream.
pub trait Observed {
    /// Its health, and what lies behind that.
    fn past(&self) -> (Health, Past);

    /// The times of its attempts, and of their waits in a queue.
    fn histograms(&self) -> [Buckets; 2];
}

impl Observed for Downstream {
    fn past(&self) -> (Health, Past) {
        let now = self.snapshot();
        let totals = DownstreamTotals::of(&now);
        let past = self.0.journal.past(Calls {
            succeeded: totals.successes,
            failed: totals.failures.saturating_sub(totals.timeouts),
            timed_out: totals.timeouts,
            rejected: totals.rejected(),
            abandoned: totals.cancelled,
            fallbacks: totals.fallbacks_answered,
        });
        // While it admits nothing, the next caller gets a fallback at best, whatever the last ones got.
        let is_shut = now.breaker.state == State::Open && !self.0.circuit().is_shadowing();
        let latest = past.recent.as_ref().or(past.slots.last());
        let falls_back = latest.map_or(totals.fallbacks_answered, |(_, calls)| calls.fallbacks) > 0;
        let least = match now.breaker.state {
            _ if is_shut && !falls_back => Health::Down,
            _ if is_shut || past.overdue > 0 => Health::Degraded,
            State::Open | State::HalfOpen
                if past.recent.is_none() && now.breaker.last_trip.is_some() =>
            {
                Health::Degraded
            }
            _ => Health::Ok,
        };
        (past.recent.and_then(|(_, calls)| calls.health()).map_or(least, |it| it.max(least)), past)
    }

    fn histograms(&self) -> [Buckets; 2] {
        self.0.journal.histograms()
    }
}
