//! What the latency would be with no queue. Everything is in logarithms, so a difference is a ratio.

use std::time::Duration;

use super::dip::STILL_QUEUED;
use super::round::{Latency, SURE};

/// The weight of a quiet round. It is small, so that the start of an overload is not learned.
const DRIFT: f64 = 0.05;

/// Such a round counts as at most this much slower, since it may be behind other instances' calls.
const MOST_DRIFT: f64 = 0.2;

/// A difference of this many standard errors may well be chance.
const CHANCE: f64 = 1.5;

/// How far the true latency is expected to move between two dips.
const WANDER: f64 = 0.06;

/// The most that one routine dip raises it.
const RISE: f64 = 0.3;

/// The most that dips raise it in all, when latency did not respond to them. That is what a slower
/// dependency looks like, but also a queue that other instances keep full.
const PRESUMED_RISE: f64 = 0.4;

/// Latency has not responded when less than this share of the fall in load shows in it.
const NO_RESPONSE: f64 = 0.15;

#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline {
    level: f64,
    /// What it has risen on trust, since a dip last drained a queue.
    presumed: f64,
}

impl Baseline {
    /// It errs on the high side: too low a baseline starves calls, and any good round corrects this.
    pub(super) fn at_most(latency: Latency) -> Self {
        Self { level: latency.level + latency.noise, presumed: 0.0 }
    }

    pub(super) fn duration(&self) -> Duration {
        Duration::try_from_secs_f64(self.level.exp()).unwrap_or(Duration::MAX)
    }

    /// How far `latency` is above the baseline.
    pub(super) fn excess(&self, latency: Latency) -> f64 {
        latency.level - self.level
    }

    pub(super) fn explains(&self, latency: Latency) -> bool {
        self.excess(latency).abs() < CHANCE * latency.noise
    }

    pub(super) fn raise(&mut self, by: f64) {
        self.level += by;
    }

    pub(super) fn replace(&mut self, latency: Latency) {
        self.level = Self::at_most(latency).level;
    }

    /// Learns from an ordinary round. While the limit binds, latency can only lower the baseline.
    pub(super) fn observe(&mut self, latency: Latency, is_limited: bool) {
        let excess = self.excess(latency);
        if excess < -SURE * latency.noise {
            self.level += excess / 2.0;
        } else if !is_limited && (latency.queueing < 1.0 || excess < 0.0) {
            self.level += DRIFT * excess.min(MOST_DRIFT);
        }
    }

    /// Learns from a dip that found no queue. What may be chance counts only in part.
    pub(super) fn measure(&mut self, latency: Latency) {
        let excess = self.excess(latency);
        let doubt = WANDER.powi(2) + (excess.powi(2) - (CHANCE * latency.noise).powi(2)).max(0.0);
        self.level += excess * doubt / (doubt + latency.noise.powi(2));
    }

    /// Learns from a routine dip, which may not have drained the queue. `response` is the dip's.
    pub(super) fn measure_routinely(&mut self, latency: Latency, response: f64) {
        let (before, is_close) = (self.level, self.excess(latency) < 2.0 * latency.noise);
        self.measure(latency);
        if response > STILL_QUEUED {
            (self.level, self.presumed) = (self.level.min(before + RISE), 0.0);
        } else if is_close {
            self.level = self.level.min(before + RISE);
        } else {
            let left = if response < NO_RESPONSE { PRESUMED_RISE - self.presumed } else { 0.0 };
            self.level = self.level.min(before + left.clamp(0.0, RISE));
            self.presumed += self.level - before;
        }
    }
}
