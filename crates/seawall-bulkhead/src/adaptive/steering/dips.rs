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

/// Latency that has only crept is placed this far into the tolerance, in case part of it is a queue.
const PLACED_AT: f64 = 0.4;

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
        let point = Point::of(stats, self.with_usual_spread(latency));
        let (latency, response) = (dip.lowest(point.latency), dip.response(point));
        let tolerance = self.tolerance();
        let baseline = self.baseline.get_or_insert(Baseline::at_most(latency));
        let excess = baseline.excess(latency);

        let is_as_before =
            !is_failing(stats) && self.trusted.is_finite() && baseline.explains(latency);
        let may_go_on = !is_as_before && (!dip.is_routine || excess < 0.0);
        if response > STILL_QUEUED && may_go_on && dip.limit.round() as usize > self.bounds.min {
            return Some(dip.further(point));
        }
        if !dip.is_routine && !dip.was_held && excess > tolerance / 2.0 && lasted < BRIEF_DIP {
            return Some(dip.held());
        }
        if dip.is_routine && excess > tolerance + FAR + latency.noise {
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
            baseline.raise((excess - PLACED_AT * tolerance).max(0.0));
        } else {
            baseline.replace(latency);
        }

        let knee = dip.knee(point, latency);
        if !dip.is_first || (!dip.is_routine && response > 0.0) {
            self.limit = self.limit.min(knee * tolerance_at(knee).exp());
        }
        if has_timeouts(stats) {
            self.limit = self.limit.min(TIGHT_HEADROOM * knee);
        }
        // The same calls now need more permits, if it is much slower and was never queueing.
        let is_only_slower = !dip.is_routine && dip.is_first && is_large && response <= 0.1;
        self.doubling = is_only_slower && stats.timed_out <= 0.1;
        self.usual_failures = stats.failures();
        (self.trusted, self.bad_rounds, self.shedding) = (self.limit, 0, None);
        None
    }
}
