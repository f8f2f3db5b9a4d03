//! What a dip means. If latency fell with the load, there was a queue, and the limit belongs just above
//! where it ended. If it did not, the dependency has become slower, and the baseline moves instead.

use std::time::Duration;

use super::{FAR, Steering, TIGHT_HEADROOM, has_timeouts, is_failing, tolerance_at};
use crate::adaptive::baseline::Baseline;
use crate::adaptive::dip::{Dip, Point, STILL_QUEUED};
use crate::adaptive::round::{Latency, Stats};

/// A dip that is shorter than this is held for a second round before it moves the baseline far. Its
/// first calls may have queued behind those from before it.
const BRIEF_DIP: Duration = Duration::from_secs(2);

/// Latency has changed for good, and not only crept, at this many times the tolerance.
const LARGE_CHANGE: f64 = 1.7;

/// Latency that has only crept is placed this far above the baseline, in case part of it is a queue.
const PLACED_AT: f64 = 0.12;

impl Steering {
    /// The dip to make now that one is due. There is none unless calls are being held back anyway.
    pub(in crate::adaptive) fn routine_dip(&self) -> Option<Dip> {
        let point = self.shedding.filter(|_| self.bad_rounds == 0)?;
        Some(Dip::routine(point, self.tolerance()))
    }

    /// Ends the dip, or returns its next step. This step has `lasted` so long.
    pub(in crate::adaptive) fn judge_dip(
        &mut self,
        mut dip: Dip,
        stats: &Stats,
        latency: Latency,
        lasted: Duration,
    ) -> Option<Dip> {
        let point = Point::of(stats, self.spread.observe(latency));
        let (latency, response) = (dip.lowest(point.latency), dip.response(point));
        let tolerance = self.tolerance();
        let baseline = self.baseline.get_or_insert(Baseline::at_most(latency));
        let excess = baseline.excess(latency);

        let is_as_before =
            !is_failing(stats) && self.trusted.is_finite() && baseline.explains(latency);
        let may_go_on = !is_as_before && (!dip.is_routine || excess < 0.0);
        let has_room = dip.limit.round() as usize > self.bounds.min;
        if dip.is_still_queued(point, lasted) && may_go_on && has_room {
            return Some(dip.further(point));
        }
        if !dip.is_routine && !dip.was_held && excess > tolerance / 2.0 && lasted < BRIEF_DIP {
            return Some(dip.held());
        }
        if dip.is_routine && excess > tolerance + FAR + latency.noise && dip.has_slowed(point) {
            // Something changed as it dipped. Ordinary rounds will find out what.
            (self.bad_rounds, self.shedding) = (1, None);
            return None;
        }

        let is_large = excess > LARGE_CHANGE * tolerance;
        if dip.is_routine {
            baseline.measure_routinely(latency, response);
        } else if is_as_before {
            baseline.measure(latency);
        } else if dip.is_first && excess > 0.0 && !is_large {
            baseline.raise((excess - PLACED_AT).max(0.0));
        } else {
            baseline.replace(latency);
        }

        // Instances that share a queue each see a small response, so any will do that is not chance.
        let least_response = if dip.is_on_suspicion() { STILL_QUEUED } else { latency.noise };
        if !dip.is_first || (!dip.is_routine && response > least_response) {
            let knee = dip.knee(point, latency);
            let room = if has_timeouts(stats) { TIGHT_HEADROOM } else { tolerance_at(knee).exp() };
            self.limit = self.limit.min(knee * room);
        } else if has_timeouts(stats) {
            // They are no reason to turn calls away, but nor should more pile up behind them.
            self.limit = self.limit.min(TIGHT_HEADROOM * dip.peak());
        }
        // The same calls now need more permits, if it is much slower and was never queueing.
        let is_only_slower = !dip.is_routine && dip.is_first && is_large && response <= 0.1;
        self.doubling = is_only_slower && stats.timed_out <= 0.1 && !self.is_slow();
        self.usual_failures = stats.failures();
        (self.trusted, self.bad_rounds, self.shedding) = (self.limit, 0, None);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adaptive::Bounds;
    use crate::adaptive::testing::round;

    fn point(stats: Stats) -> Point {
        Point::of(&stats, stats.latency.unwrap())
    }

    fn first(load: f64, millis: f64) -> Dip {
        Dip::before_a_cut(point(round(load, millis)), 0.0)
    }

    fn routine(load: f64, millis: f64) -> Dip {
        Dip::routine(point(round(load, millis)), 0.0)
    }

    /// What a step does to a limit of 100 and a baseline of 100 ms.
    fn judged(dip: Dip, stats: Stats, lasted: Duration) -> String {
        let mut steering = Steering::knowing(100.0, 100.0);
        match steering.judge_dip(dip, &stats, stats.latency.unwrap(), lasted) {
            Some(next) if next.limit < dip.limit => "further".into(),
            Some(_) => "held".into(),
            None => format!(
                "{:.0} at {:.0} ms{}",
                steering.limit(),
                steering.baseline().unwrap().as_secs_f64() * 1e3,
                if steering.is_doubling() { ", doubling" } else { "" }
            ),
        }
    }

    #[test]
    fn it_goes_further_while_latency_falls_unless_it_is_back_at_the_baseline_or_is_routine() {
        for (dip, millis, expected) in [
            (first(100.0, 400.0), 200.0, "further"),
            (first(100.0, 200.0), 100.0, "71 at 100 ms"),
            (first(100.0, 202.0), 101.0, "71 at 101 ms"),
            (routine(100.0, 240.0), 120.0, "100 at 120 ms"),
            (routine(100.0, 160.0), 80.0, "further"),
        ] {
            assert_eq!(judged(dip, round(50.0, millis), BRIEF_DIP), expected);
        }
    }

    #[test]
    fn it_goes_no_further_than_the_least_limit() {
        let (mut steering, stats) = (Steering::knowing(100.0, 100.0), round(50.0, 200.0));
        steering.bounds = Bounds { min: 60, ..Bounds::default() };
        let next = steering.judge_dip(first(100.0, 400.0), &stats, point(stats).latency, BRIEF_DIP);
        assert!(next.is_none());
    }

    #[test]
    fn a_brief_one_is_held_once_before_it_moves_the_baseline_far() {
        let is_held =
            |(dip, millis): (Dip, f64)| judged(dip, round(50.0, millis), BRIEF_DIP / 2) == "held";
        let slow = first(100.0, 122.0);
        let dips =
            [(slow, 122.0), (slow.held(), 122.0), (routine(100.0, 122.0), 122.0), (slow, 115.0)];
        assert_eq!(dips.map(is_held), [true, false, false, false]);
    }

    #[test]
    fn latency_that_does_not_respond_moves_the_baseline_and_not_the_limit() {
        for (dip, millis, expected) in [
            (first(40.0, 80.0), 80.0, "100 at 81 ms"),
            (first(40.0, 140.0), 140.0, "100 at 124 ms"),
            (first(40.0, 300.0), 300.0, "100 at 303 ms, doubling"),
            (first(40.0, 2_000.0), 2_000.0, "100 at 2020 ms"),
            (routine(40.0, 170.0), 170.0, "100 at 170 ms"),
            (routine(40.0, 120.0), 160.0, "100 at 160 ms"),
            (routine(40.0, 120.0), 170.0, "100 at 100 ms"),
        ] {
            assert_eq!(judged(dip, round(20.0, millis), BRIEF_DIP), expected);
        }
    }

    #[test]
    fn only_a_clear_response_puts_the_limit_at_the_knee_and_timeouts_leave_less_room() {
        let second = first(40.0, 300.0).further(point(round(30.0, 300.0)));
        assert_eq!(judged(second, round(20.0, 300.0), BRIEF_DIP), "58 at 303 ms");
        assert_eq!(judged(first(40.0, 300.0), round(20.0, 250.0), BRIEF_DIP), "49 at 253 ms");
        assert_eq!(
            judged(first(40.0, 300.0), round(20.0, 297.0), BRIEF_DIP),
            "100 at 300 ms, doubling"
        );
        let suspicion =
            Dip::before_a_cut(point(Stats { held_back: 0.0, ..round(40.0, 300.0) }), 0.0);
        assert_eq!(judged(suspicion, round(20.0, 250.0), BRIEF_DIP), "100 at 253 ms");
        let timing_out = Stats { timed_out: 0.2, ..round(20.0, 300.0) };
        assert_eq!(judged(second, timing_out, BRIEF_DIP), "50 at 303 ms");
        let uneven = Dip::before_a_cut(point(Stats { peak: 60.0, ..round(40.0, 300.0) }), 0.0);
        assert_eq!(judged(uneven, timing_out, BRIEF_DIP), "75 at 303 ms");
    }

    #[test]
    fn a_slower_dependency_is_given_more_permits_unless_over_a_tenth_of_its_calls_time_out() {
        let doubles = |timed_out| {
            let stats = Stats { timed_out, ..round(20.0, 300.0) };
            judged(first(40.0, 300.0), stats, BRIEF_DIP).ends_with("doubling")
        };
        assert_eq!([0.1, 0.11].map(doubles), [true, false]);
    }
}
