//! What a round means for the limit. [`dips`] has the same for a round that measures a dip.
//!
//! Latencies are logarithms, so a difference between two is a ratio.

mod dips;

use std::time::Duration;

use super::baseline::Baseline;
use super::dip::{Dip, LEAST_RATE, Point};
use super::round::{Latency, SURE, Stats};
use super::spread::Spread;
use crate::adaptive::Bounds;

/// Latency this far above the baseline (twice), and rising with load, is a queue even if the limit
/// holds nothing back.
const EVIDENT_QUEUE: f64 = 0.7;

/// The share of the way to the tolerated latency that one round moves the limit: up, and down.
const GAIN: f64 = 0.3;
const TRIM: f64 = 0.2;

/// Each further round with hardly any queue adds this to the gain, up to the second.
const CALM_GAIN: f64 = 0.225;
const MOST_GAIN: f64 = 2.0;

/// Latency rises with load beyond doubt at this many standard errors.
const QUEUEING: f64 = 2.5;

/// The limit grows to at most this many times what is used, or the second if calls queue or time out.
const HEADROOM: f64 = 3.0;
const TIGHT_HEADROOM: f64 = 1.25;

/// A round is far too slow this much past the tolerance. One such round may be a burst, or straddle
/// a change, so it takes two to act, unless it is four times the baseline.
const FAR: f64 = 0.15;
const FOUR_TIMES: f64 = 1.4;

/// A cut to below this share of the limit that last did well needs a dip to show that it helps.
const UNPROVEN_CUT: f64 = 0.7;

/// A round is failing when more than this share of it timed out, or failed in any way. Errors need
/// the larger share, since they often have nothing to do with load.
const TOO_MANY_TIMEOUTS: f64 = 0.25;
const TOO_MANY_FAILURES: f64 = 0.6;

/// It takes two failing rounds to act, unless the first has lasted this long.
const LONG_ROUND: Duration = Duration::from_secs(5);

/// With a baseline above this, rounds are so few that a collapse takes minutes to mend.
const SLOW: Duration = Duration::from_millis(1_500);

#[derive(Debug)]
pub(super) struct Steering {
    pub(super) bounds: Bounds,
    limit: f64,
    baseline: Option<Baseline>,
    /// The highest limit that has done well since the last dip. It is infinite before the first.
    trusted: f64,
    /// The last round, if it held calls back.
    shedding: Option<Point>,
    doubling: bool,
    calm_rounds: u32,
    bad_rounds: u32,
    pub(super) spread: Spread,
    /// The share of calls that still failed at the bottom of the last dip, and so not from load.
    usual_failures: f64,
    /// The limit before this outage, and whether most of its last round timed out.
    outage: Option<(f64, bool)>,
    /// Whether this round follows an outage of errors, which leaves no queue behind.
    starts_empty: bool,
}

impl Steering {
    pub(super) fn new(bounds: Bounds) -> Self {
        Self {
            bounds,
            limit: bounds.initial() as f64,
            baseline: None,
            trusted: f64::INFINITY,
            shedding: None,
            doubling: true,
            calm_rounds: 0,
            bad_rounds: 0,
            spread: Spread::default(),
            usual_failures: 0.0,
            outage: None,
            starts_empty: false,
        }
    }

    pub(super) fn limit(&self) -> f64 {
        self.limit
    }

    pub(super) fn baseline(&self) -> Option<Duration> {
        self.baseline.as_ref().map(Baseline::duration)
    }

    pub(super) fn is_doubling(&self) -> bool {
        self.doubling
    }

    pub(super) fn usual_successes(&self) -> f64 {
        1.0 - self.usual_failures
    }

    pub(super) fn keep_in_bounds(&mut self) {
        self.limit = self.limit.clamp(self.bounds.min as f64, self.bounds.max as f64);
    }

    /// Whether the load could double before the limit mattered.
    pub(super) fn is_roomy(&self, stats: &Stats) -> bool {
        stats.held_back == 0.0 && self.limit >= 2.0 * stats.peak && self.calm_rounds > 0
    }

    /// Goes on from `limit`, knowing nothing of what the dependency can bear.
    pub(super) fn restart(&mut self, limit: f64) {
        (self.limit, self.trusted, self.doubling) = (limit, f64::INFINITY, true);
        (self.bad_rounds, self.outage, self.shedding) = (0, None, None);
    }

    /// Nothing is succeeding, with at most `load` in flight.
    pub(super) fn outage(&mut self, load: f64, is_of_timeouts: bool) {
        self.outage = Some((self.outage.map_or(self.limit, |(before, _)| before), is_of_timeouts));
        let share = if is_of_timeouts && self.is_slow() { 0.25 } else { 0.5 };
        (self.limit, self.shedding) = (load * share, None);
    }

    /// Judges a round in which every call failed, with at most `load` in flight.
    pub(super) fn judge_failures(&mut self, stats: &Stats, load: f64, lasted: Duration) {
        self.outage(load, stats.timed_out > 0.5);
        // Errors that are slow to come, and so few at a time, would hide the next success for minutes.
        if let Some((before, false)) = self.outage
            && stats.is_binding()
            && lasted > LONG_ROUND
        {
            self.limit = self.limit.max(before / 2.0);
        }
    }

    /// A call succeeded. An outage says nothing about capacity, so if one has just ended, the limit
    /// goes much of the way back at once. Returns whether it did.
    pub(super) fn end_outage(&mut self) -> bool {
        let Some((before, was_of_timeouts)) = self.outage else { return false };
        self.restart(match was_of_timeouts {
            true if self.is_slow() => before / 3.0,
            true => before / 2.0,
            // Where most calls fail, now and then a whole round does. So the last halving is undone.
            false => (2.0 * self.limit).min(before).max(before / 2.0),
        });
        self.starts_empty = !was_of_timeouts;
        // Load may have caused timeouts, and doubling would go straight back to that load.
        if was_of_timeouts {
            (self.doubling, self.calm_rounds) = (false, 0);
        }
        true
    }

    /// Moves the limit, or returns the dip that must come first. The round has `lasted` so long.
    pub(super) fn judge_round(
        &mut self,
        stats: &Stats,
        latency: Latency,
        lasted: Duration,
    ) -> Option<Dip> {
        let latency = self.spread.observe(latency);
        // If it starts in a queue, the first baseline is too high to double by, and needs a dip.
        let starts_queued = self.baseline.is_none() && latency.queueing > SURE;
        self.doubling &= self.baseline.is_some() || latency.queueing <= QUEUEING;
        let (tolerance, point) = (self.tolerance(), Point::of(stats, latency));
        let baseline = self.baseline.get_or_insert(Baseline::at_most(latency));
        // If the first calls were as slow as the rest, the dependency has come back slower.
        let is_unqueued = std::mem::take(&mut self.starts_empty) && latency.queueing < QUEUEING;
        if is_unqueued && baseline.excess(latency) > tolerance {
            baseline.replace(latency);
        }
        let excess = baseline.excess(latency);
        let is_limited = stats.is_binding() || (latency.queueing > SURE && excess > EVIDENT_QUEUE);
        baseline.observe(latency, is_limited);
        self.shedding = is_limited.then_some(point);

        if starts_queued && stats.is_binding() {
            return Some(Dip::before_a_cut(point, f64::INFINITY));
        }
        if stats.is_runtime_busy {
            (self.doubling, self.calm_rounds) = (false, 0);
            // A baseline that no dip has checked may have that queue in it.
            if self.trusted.is_infinite() {
                return Some(Dip::before_a_cut(point, f64::INFINITY));
            }
        }
        if self.fails_more_than_usual(stats) {
            self.bad_rounds += 1;
            // Quick errors keep few calls in flight, and a dip from so few would starve the rest.
            let shows_load = stats.is_binding() || has_timeouts(stats);
            let is_sure = self.bad_rounds > 1 || (shows_load && lasted > LONG_ROUND);
            // Nor are errors alone worth a dip that would last a minute.
            let is_brisk = f64::from(stats.calls) / LEAST_RATE >= lasted.as_secs_f64();
            return (is_sure && (shows_load || is_brisk)).then(|| Dip::before_a_cut(point, 1.0));
        }
        let (calm, room) = (tolerance / 3.0, tolerance - excess);
        self.calm_rounds = if excess < calm { self.calm_rounds + 1 } else { 0 };
        self.doubling &= excess <= calm + latency.noise;
        let is_far = is_limited && -room > FAR + latency.noise;
        self.bad_rounds = if is_far { self.bad_rounds + 1 } else { 0 };

        if room > 0.0 {
            let factor = if self.doubling { 2.0 } else { (self.gain() * room).exp().min(2.0) };
            self.trusted = self.trusted.max(self.limit);
            self.limit = (self.limit * factor).min(headroom(stats, latency)).max(self.limit);
        } else if is_limited {
            let wanted = match self.bad_rounds {
                0 => self.limit * (TRIM * room).exp(),
                1 if excess < FOUR_TIMES => return None,
                _ => self.limit.min(stats.peak) * room.exp(),
            };
            if wanted < UNPROVEN_CUT * self.trusted {
                return Some(Dip::before_a_cut(point, excess));
            }
            self.limit = wanted;
        }
        None
    }

    /// A dependency that has no baseline yet counts as slow.
    fn is_slow(&self) -> bool {
        self.baseline().is_none_or(|baseline| baseline > SLOW)
    }

    /// Growth gathers speed, since a sudden doubling can take a dependency from idle to collapse.
    fn gain(&self) -> f64 {
        (GAIN + CALM_GAIN * f64::from(self.calm_rounds.saturating_sub(1))).min(MOST_GAIN)
    }

    /// How far above the baseline latency is held.
    fn tolerance(&self) -> f64 {
        tolerance_at(self.limit) + self.spread.extra_tolerance()
    }

    /// Errors that a dip did not cure are no reason to dip again, until they are clearly worse.
    fn fails_more_than_usual(&mut self, stats: &Stats) -> bool {
        if stats.failures() < self.usual_failures / 2.0 {
            self.usual_failures = stats.failures();
        }
        let fewest_successes = self.usual_successes() * (-0.3 - 2.0 * stats.loss_noise).exp();
        is_failing(stats)
            && (self.usual_failures < 0.15 || 1.0 - stats.failures() < fewest_successes)
    }
}

/// A few workers need a longer queue than many do, to be kept as busy.
fn tolerance_at(limit: f64) -> f64 {
    (1.25 + 1.2 / limit.sqrt()).ln()
}

/// The most that the limit may grow to. It is always one more than was used, or a small limit would
/// round back to itself for ever.
fn headroom(stats: &Stats, latency: Latency) -> f64 {
    let is_strained = has_timeouts(stats) || latency.queueing > QUEUEING;
    (stats.peak * if is_strained { TIGHT_HEADROOM } else { HEADROOM }).max(stats.peak + 1.0)
}

fn is_failing(stats: &Stats) -> bool {
    stats.timed_out > TOO_MANY_TIMEOUTS || stats.failures() > TOO_MANY_FAILURES
}

fn has_timeouts(stats: &Stats) -> bool {
    stats.timed_out > TOO_MANY_TIMEOUTS / 2.0
}

#[cfg(test)]
mod tests;
