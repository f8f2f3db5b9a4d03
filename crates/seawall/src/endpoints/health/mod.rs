//! What is known of one endpoint, besides what its breaker knows.
//!
//! A breaker takes some hundreds of milliseconds to be sure. Where there is a choice, far less is enough
//! to prefer another endpoint, since being wrong costs nothing.

use std::time::Duration;

use seawall_core::internal::Time;
use seawall_core::{Outcome, Verdict};

/// After this many failures in a row it is avoided.
const SICK_STREAK: u32 = 3;

/// Failures say nothing of an endpoint that has had no attempt for this long, such as a standby.
const FORGIVEN_AFTER: Duration = Duration::from_secs(10);

/// One slow call does not show that it has hung, so its silence counts only while this many wait.
const WITNESSES: usize = 2;

/// One that has failed is tried again after this long.
const RECHECK: Duration = Duration::from_millis(100);

/// One that is passed over for its cost is, after this long and this many times its latency.
const STALE_AFTER: Duration = Duration::from_secs(1);
const STALE_LATENCIES: u32 = 10;

/// A new sample has this weight, or more if the last one is older than the second.
const WEIGHT: f64 = 0.2;
const MEMORY: Duration = Duration::from_secs(1);

/// An endpoint that always fails costs this many times more, besides being avoided.
const FAILURE_COST: f64 = 4.0;

/// One whose breaker has closed again grows from this share of its load to all of it, over this time.
const FIRST_SHARE: f64 = 0.1;
const EASE_IN: Duration = Duration::from_secs(3);

/// An endpoint may have hung when it has kept so many `witnesses` waiting, with no answer for this long.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    pub(crate) silence: Duration,
    pub(crate) witnesses: usize,
}

#[derive(Debug)]
pub(super) struct Vitals {
    /// The attempts that have no head yet.
    pub(super) waiting: usize,
    /// Since when enough have waited, with no answer to any.
    silent_since: Time,
    /// Whether that silence has been found too long. It stays so, even if patience grows.
    has_hung: bool,
    /// In seconds. A failure can only raise it.
    pub(super) latency: Option<f64>,
    /// The share of recent attempts that failed.
    failing: f64,
    streak: u32,
    sampled_at: Time,
    pub(super) succeeded_at: Time,
    /// When it is next worth an attempt just to see how it is.
    pub(super) probe_at: Time,
    /// When its breaker was first seen closed again. Never, while it is not closed.
    returned_at: Option<Time>,
}

impl Vitals {
    pub(super) const NEW: Self = Self {
        waiting: 0,
        silent_since: Time::NEVER,
        has_hung: false,
        latency: None,
        failing: 0.0,
        streak: 0,
        sampled_at: Time::ZERO,
        succeeded_at: Time::ZERO,
        probe_at: Time::ZERO,
        returned_at: None,
    };

    pub(super) fn send(&mut self, now: Time) {
        self.waiting += 1;
        if self.waiting == WITNESSES {
            self.silent_since = now;
        }
        self.probe_at = self.probe_at.max(now + RECHECK);
    }

    /// An attempt has its head if it `is_answered`, and otherwise has ended without one.
    pub(super) fn stop_waiting(&mut self, is_answered: bool, now: Time) {
        self.waiting -= 1;
        if self.waiting < WITNESSES {
            (self.silent_since, self.has_hung) = (Time::NEVER, false);
        } else if is_answered {
            (self.silent_since, self.has_hung) = (now, false);
        }
    }

    /// An attempt that `waited` so long has ended. A Retry-After is followed for at most `cap`.
    pub(super) fn judge(&mut self, verdict: Verdict, waited: Duration, cap: Duration, now: Time) {
        let age = now.since(self.sampled_at).as_secs_f64() / MEMORY.as_secs_f64();
        let (weight, waited) = (WEIGHT.max(1.0 - (-age).exp()), waited.as_secs_f64());
        let blend = |old: f64, new: f64| old + weight * (new - old);
        let is_success = verdict.outcome() == Outcome::Success;
        // An attempt that did not succeed shows only that success would have taken longer.
        let is_telling = self
            .latency
            .map_or(verdict.ran_out() || verdict.outcome() == Outcome::Cancelled, |it| waited > it);
        if is_success || is_telling {
            self.latency = Some(self.latency.map_or(waited, |old| blend(old, waited)));
        }
        // One that sheds its load is not sick, but is no place to send more.
        if is_success || verdict.outcome() == Outcome::Failure || verdict.should_fall_back() {
            self.failing = blend(self.failing, f64::from(!is_success));
        }
        match verdict.outcome() {
            Outcome::Success => (self.streak, self.succeeded_at) = (0, now),
            Outcome::Failure => self.streak = self.streak.saturating_add(1),
            _ => {}
        }
        self.sampled_at = now;
        self.probe_at = now
            + match self.streak {
                0 => STALE_AFTER
                    .max(Duration::from_secs_f64(self.latency.unwrap_or(0.0)) * STALE_LATENCIES),
                _ => RECHECK.max(verdict.retry_after().unwrap_or_default().min(cap)),
            };
    }

    /// Its recent failures in a row.
    pub(super) fn streak(&self, now: Time) -> u32 {
        if now < self.probe_at.max(self.sampled_at + FORGIVEN_AFTER) { self.streak } else { 0 }
    }

    /// Whether it keeps failing, or may have hung.
    pub(super) fn seems_sick(&mut self, patience: Patience, now: Time) -> bool {
        self.has_hung |=
            self.waiting >= patience.witnesses && now >= self.silent_since + patience.silence;
        self.has_hung || self.streak(now) >= SICK_STREAK
    }

    /// For how long it has been silent, if that is too long. One that keeps failing gives even less hope.
    pub(super) fn hung_for(&self, now: Time) -> Duration {
        match self.has_hung {
            _ if self.streak(now) >= SICK_STREAK => Duration::MAX,
            true => now.since(self.silent_since),
            false => Duration::ZERO,
        }
    }

    /// How many times its latency one more attempt is expected to cost.
    pub(super) fn burden(&self) -> f64 {
        (self.waiting + 1) as f64 * (1.0 + FAILURE_COST * self.failing)
    }

    /// Its latency in seconds, or its silence if that is longer.
    pub(super) fn slowness(&self, now: Time) -> Option<f64> {
        let silence = now.since(self.silent_since).as_secs_f64();
        self.latency.map(|latency| latency.max(silence))
    }

    /// The share of its usual load that it should get, given the state of its breaker.
    pub(super) fn share(&mut self, is_closed: bool, now: Time) -> f64 {
        self.returned_at = match self.returned_at {
            _ if !is_closed => Some(Time::NEVER),
            returned_at => returned_at.map(|at| at.min(now)).filter(|&at| now < at + EASE_IN),
        };
        self.returned_at.map_or(1.0, |at| FIRST_SHARE.max(now.since(at).div_duration_f64(EASE_IN)))
    }
}

#[cfg(test)]
mod tests;
