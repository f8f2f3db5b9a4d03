//! When to lower the limit for a moment, to see the latency with no queue.
//!
//! The queue drains only if everyone who feeds it dips at once. So dips start when the wall clock
//! passes a multiple of their period, and instances agree on that without talking.

use std::time::Duration;

use seawall_core::internal::Time;

/// Dips are at least this far apart: in seconds, in baselines, and in lengths of the last dip.
const LEAST_PERIOD: f64 = 2.0;
const BASELINES: f64 = 80.0;
const LENGTHS: f64 = 10.0;

#[derive(Debug)]
pub(super) struct Schedule {
    /// The wall clock at [`Time::ZERO`].
    origin: Duration,
    /// The wall clock's second when it was last looked at.
    second: u64,
    length: Duration,
}

impl Schedule {
    pub(super) fn new(origin: Duration) -> Self {
        Self { origin, second: origin.as_secs(), length: Duration::ZERO }
    }

    /// When the wall clock next passes a whole second.
    pub(super) fn next_look(&self) -> Time {
        Time::ZERO + Duration::from_secs(self.second.saturating_add(1)).saturating_sub(self.origin)
    }

    pub(super) fn dipped(&mut self, length: Duration) {
        self.length = length;
    }

    /// Whether a dip has fallen due since the last call.
    pub(super) fn is_due(&mut self, now: Time, baseline: Duration) -> bool {
        let second = self.origin.saturating_add(now.since(Time::ZERO)).as_secs();
        let before = std::mem::replace(&mut self.second, second);
        let least = (BASELINES * baseline.as_secs_f64()).max(LENGTHS * self.length.as_secs_f64());
        // With powers of two, instances whose baselines differ a little still share some dips.
        let period = (least.max(LEAST_PERIOD).ceil() as u64).checked_next_power_of_two();
        period.is_some_and(|period| second / period != before / period)
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::at;
    use super::*;

    /// The seconds of the wall clock at which dips fall due, when it is looked at twice a second.
    fn dips(mut schedule: Schedule, baseline_ms: u64) -> Vec<u64> {
        let (origin, baseline) = (schedule.origin.as_secs(), Duration::from_millis(baseline_ms));
        let halves = (0..50).filter(|half| schedule.is_due(at(half * 500), baseline));
        halves.map(|half| origin + half / 2).collect()
    }

    #[test]
    fn instances_dip_together_whenever_they_started() {
        let started = |second| Schedule::new(Duration::from_secs(second));
        assert_eq!(dips(started(1001), 60), [1008, 1016, 1024]);
        assert_eq!(dips(started(1006), 90), [1008, 1016, 1024]);
        assert_eq!(dips(started(1001), 1)[..2], [1002, 1004]);
    }

    #[test]
    fn a_long_dip_earns_a_long_rest() {
        let mut schedule = Schedule::new(Duration::ZERO);
        schedule.dipped(Duration::from_secs(1));
        assert_eq!(dips(schedule, 50), [16]);
    }
}
