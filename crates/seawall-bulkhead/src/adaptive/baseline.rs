//! What the latency would be with no queue. Everything is in logarithms, so a difference is a ratio.

use std::time::Duration;

use super::dip::STILL_QUEUED;
use super::round::{Latency, SURE};

/// The weight of a quiet round. It is small, so that the start of an overload is not learned.
const DRIFT: f64 = 0.05;

/// Such a round counts as at most this much slower, since it may be behind other instances' calls.
const MOST_DRIFT: f64 = 0.2;

/// A difference of this many standard errors may well be chance.
pub(super) const CHANCE: f64 = 1.5;

/// How far the true latency is expected to move between two dips.
const WANDER: f64 = 0.06;

/// The most that a routine dip raises it, if it drained a queue or found little change.
const RISE: f64 = 0.3;

/// Latency that does not respond to a dip is what a slower dependency looks like, but also a queue that
/// other instances keep full. Such dips raise it to what the first of them saw, or by this much in all.
const PRESUMED_RISE: f64 = 0.4;

/// Each further one adds this. Otherwise a dependency that slows twice would be starved for good.
const CREEP: f64 = 0.05;

/// Latency has not responded when less than this share of the fall in load shows in it.
const NO_RESPONSE: f64 = 0.15;

#[derive(Clone, Copy, Debug)]
pub(super) struct Baseline {
    level: f64,
    /// How high it may rise on trust, once it has begun to.
    ceiling: Option<f64>,
}

impl Baseline {
    /// It errs on the high side: too low a baseline starves calls, and any good round corrects this.
    pub(super) fn at_most(latency: Latency) -> Self {
        Self { level: latency.level + latency.noise, ceiling: None }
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
        *self = Self { level: self.level + by, ceiling: None };
    }

    pub(super) fn replace(&mut self, latency: Latency) {
        *self = Self::at_most(latency);
    }

    /// Learns from an ordinary round. While the limit binds, latency can only lower the baseline.
    pub(super) fn observe(&mut self, latency: Latency, is_limited: bool) {
        let excess = self.excess(latency);
        self.ceiling = self.ceiling.filter(|_| is_limited);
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
            self.ceiling = None;
        }
        let most = if response > STILL_QUEUED || is_close {
            before + RISE
        } else if response < NO_RESPONSE {
            let first = latency.level.max(before + PRESUMED_RISE);
            *self.ceiling.insert(self.ceiling.map_or(first, |ceiling| ceiling + CREEP))
        } else {
            before
        };
        self.level = self.level.min(most.max(before));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adaptive::testing::{assert_near, latency};

    /// How far `learn` moves a baseline of 1.
    fn moved(learn: impl FnOnce(&mut Baseline)) -> f64 {
        let mut baseline = Baseline::at_most(latency(0.75, 0.25));
        learn(&mut baseline);
        baseline.level - 1.0
    }

    #[test]
    fn it_explains_what_may_be_chance_on_either_side() {
        let explains = |level| Baseline::at_most(latency(0.0, 0.0)).explains(latency(level, 0.1));
        assert_eq!([-0.16, -0.14, 0.14, 0.16].map(explains), [false, true, true, false]);
    }

    #[test]
    fn a_round_raises_it_slowly_and_only_if_there_is_no_sign_of_a_queue() {
        for (excess, queueing, is_limited, expected) in [
            (-0.4, 0.0, true, -0.2),
            (-0.2, 0.0, true, 0.0),
            (-0.2, 2.0, false, -0.01),
            (0.1, 0.0, false, 0.005),
            (1.0, 0.0, false, 0.01),
            (0.1, 0.0, true, 0.0),
            (0.1, 1.0, false, 0.0),
            (0.1, 2.0, false, 0.0),
        ] {
            let latency = Latency { queueing, ..latency(1.0 + excess, 0.1) };
            assert_near(moved(|it| it.observe(latency, is_limited)), expected);
        }
    }

    #[test]
    fn a_dip_moves_it_by_part_of_what_may_be_chance_and_nearly_all_of_the_rest() {
        assert_near(moved(|it| it.measure(latency(1.1, 0.1))), 0.1 * 36.0 / 136.0);
        assert_near(moved(|it| it.measure(latency(2.0, 0.1))), 9811.0 / 9911.0);
    }

    #[test]
    fn a_routine_dip_raises_it_by_a_step_at_most_and_not_while_the_queue_is_in_doubt() {
        for (noise, response, expected) in [(0.01, 0.9, RISE), (0.6, 0.3, RISE), (0.01, 0.3, 0.0)] {
            assert_near(moved(|it| it.measure_routinely(latency(2.0, noise), response)), expected);
        }
    }

    /// How far it moves when two dips get no response, with something `between` them.
    fn presumed(first: f64, between: impl FnOnce(&mut Baseline)) -> f64 {
        moved(|it| {
            it.measure_routinely(latency(first, 0.0), 0.0);
            between(it);
            it.measure_routinely(latency(3.0, 0.0), 0.0);
        })
    }

    #[test]
    fn dips_with_no_response_raise_it_to_what_the_first_saw_or_by_a_fixed_amount() {
        assert_near(presumed(2.0, |_| {}), 1.0 + CREEP);
        assert_near(presumed(1.1, |_| {}), PRESUMED_RISE + CREEP);
        assert_near(presumed(2.0, |it| it.observe(latency(2.0, 0.0), true)), 1.0 + CREEP);
    }

    #[test]
    fn it_may_rise_on_trust_again_once_a_queue_has_drained_or_the_limit_holds_nothing_back() {
        assert_near(presumed(2.0, |it| it.measure_routinely(latency(2.0, 0.0), 1.0)), 2.0);
        assert_near(presumed(2.0, |it| it.observe(latency(2.0, 0.0), false)), 2.0);
        assert_near(presumed(2.0, |it| it.raise(0.0)), 2.0);
    }

    #[test]
    fn a_difference_must_pass_its_number_of_standard_errors_to_count() {
        assert!(!Baseline::at_most(latency(0.0, 0.0)).explains(latency(0.375, 0.25)));
        assert_near(moved(|it| it.observe(latency(0.25, 0.25), true)), 0.0);
        assert_near(moved(|it| it.measure_routinely(latency(2.0, 0.5), 0.3)), 0.0);
    }

    #[test]
    fn a_response_on_either_edge_of_doubt_changes_nothing() {
        for response in [NO_RESPONSE, STILL_QUEUED] {
            let doubtful = |it: &mut Baseline| it.measure_routinely(latency(2.5, 0.0), response);
            assert_near(moved(doubtful), 0.0);
            assert_near(presumed(2.0, doubtful), 1.0 + CREEP);
        }
    }
}
