//! Lowering the load for a moment, to see what the dependency does without a queue.

use std::time::Duration;

use super::baseline::CHANCE;
use super::round::{FEWEST_CALLS, Latency, SURE, Stats};

/// There is a queue while the [response](Dip::response) is above this.
pub(super) const STILL_QUEUED: f64 = 0.45;

/// A dip aims at this share of the load at which the queue would be gone.
const AIM: f64 = 0.85;

/// The shares of the load that a dip keeps: the least, the most when routine, and the most otherwise.
const DEEPEST: f64 = 0.15;
const ROUTINE_STEP: f64 = 0.8;
const STEP: f64 = 0.6;

/// A dip leaves room for this many calls a second. With fewer, measuring would starve calls for long.
pub(super) const LEAST_RATE: f64 = 6.0;

/// A step that lasts this long does real harm. It eases off, and must show more to earn another.
const LONG_STEP: Duration = Duration::from_secs(10);

/// What it must show besides, in standard errors.
const LONG_STEP_DOUBT: f64 = 0.7;

/// Latency has risen if it is this much higher, beyond chance.
const RISEN: f64 = 0.2;

/// One step of a dip, and what the steps before it saw.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dip {
    pub(super) limit: f64,
    /// Whether the [schedule](super::schedule) began it, and not a sign of trouble.
    pub(super) is_routine: bool,
    pub(super) is_first: bool,
    pub(super) was_held: bool,
    lowest: Option<Latency>,
    /// What came before the dip, and before this step.
    top: Point,
    before: Point,
    /// The logarithm of the most calls a second that the dependency has ended during it.
    best_rate: f64,
}

/// What the dependency did at one load.
#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub(super) load: f64,
    peak: f64,
    pub(super) latency: Latency,
    /// Whether calls were seen to wait, for a permit or for a thread.
    has_queue: bool,
    /// The logarithm of the calls that it takes to get one success, and its standard error.
    loss: f64,
    loss_noise: f64,
}

impl Point {
    pub(super) fn of(stats: &Stats, latency: Latency) -> Self {
        let loss = -(1.0 - stats.failures()).max(0.001).ln();
        Self {
            load: stats.in_flight,
            peak: stats.peak,
            latency,
            has_queue: stats.is_binding() || stats.is_runtime_busy,
            loss,
            loss_noise: stats.loss_noise,
        }
    }

    /// How much lower the latency is `now`, and the standard error of that.
    fn fall(&self, now: Self) -> (f64, f64) {
        (self.latency.level - now.latency.level, self.latency.noise.hypot(now.latency.noise))
    }

    /// How much lower the loss is `now`, beyond so many standard `errors` in either direction.
    fn cured(&self, now: Self, errors: f64) -> f64 {
        let (fall, chance) = (self.loss - now.loss, errors * self.loss_noise.hypot(now.loss_noise));
        fall - fall.clamp(-chance, chance)
    }

    fn rate(&self) -> f64 {
        self.load.ln() - self.latency.level
    }
}

impl Dip {
    /// One that would drain a queue of `excess`.
    pub(super) fn before_a_cut(before: Point, excess: f64) -> Self {
        Self::new(before, excess, STEP)
    }

    pub(super) fn routine(before: Point, excess: f64) -> Self {
        Self { is_routine: true, ..Self::new(before, excess, ROUTINE_STEP) }
    }

    fn new(before: Point, excess: f64, shallowest: f64) -> Self {
        let share = (AIM * (-excess).exp()).max(LEAST_RATE / before.rate().exp());
        Self {
            limit: share.clamp(DEEPEST, shallowest) * before.load,
            is_routine: false,
            is_first: true,
            was_held: false,
            lowest: None,
            top: before,
            before,
            best_rate: before.rate(),
        }
    }

    /// The limit once this step has `lasted` so long. One with too few permits to get its calls in one
    /// go doubles with each [`LONG_STEP`], until it is back at the load that it began from.
    pub(super) fn eased(&self, lasted: Duration) -> f64 {
        let steps = lasted.div_duration_f64(LONG_STEP).floor();
        if steps == 0.0 || self.limit >= f64::from(FEWEST_CALLS) {
            return self.limit;
        }
        (self.limit.max(1.0) * steps.exp2()).min(self.before.load)
    }

    /// Whether it has only latency to go by so far. The calls may just have become costlier.
    pub(super) fn is_on_suspicion(self) -> bool {
        self.is_first && !self.top.has_queue
    }

    /// The most calls that were in flight before it.
    pub(super) fn peak(&self) -> f64 {
        self.top.peak
    }

    pub(super) fn further(self, now: Point) -> Self {
        let best_rate = self.best_rate.max(now.rate());
        Self { limit: STEP * now.load, is_first: false, before: now, best_rate, ..self }
    }

    pub(super) fn held(self) -> Self {
        Self { was_held: true, ..self }
    }

    /// This step's latency. If an earlier one's was clearly lower, that was partly luck, so it is midway to that.
    pub(super) fn lowest(&mut self, latency: Latency) -> Latency {
        let earlier = self.lowest.filter(|low| low.level + low.noise < latency.level);
        let midway = |low: Latency| Latency { level: low.level.midpoint(latency.level), ..low };
        *self.lowest.insert(earlier.map_or(latency, midway))
    }

    /// Less load cannot make calls slower. If they are, the dependency has changed during the dip.
    pub(super) fn has_slowed(&self, now: Point) -> bool {
        let (fall, noise) = self.before.fall(now);
        -fall > RISEN + 2.0 * noise
    }

    /// How much of the fall in load has shown in the time that calls are in flight for each success,
    /// beyond chance. In a queue it is all. So errors that load causes are one more sign of a queue,
    /// and other errors are no sign at all.
    pub(super) fn response(&self, now: Point) -> f64 {
        let (fall, noise) = self.before.fall(now);
        let cured = if self.has_slowed(now) { 0.0 } else { self.before.cured(now, CHANCE) };
        (fall - noise / 2.0 + cured) / self.depth(now)
    }

    /// Whether this step, which has `lasted` so long, shows that another is worth its cost.
    pub(super) fn is_still_queued(&self, now: Point, lasted: Duration) -> bool {
        let errors = if lasted > LONG_STEP { LONG_STEP_DOUBT } else { 0.0 };
        self.response(now) - errors * self.before.fall(now).1 / self.depth(now) > STILL_QUEUED
    }

    fn depth(&self, now: Point) -> f64 {
        (self.before.load / now.load).ln().max(0.1)
    }

    /// The calls in flight at which the dependency is just busy, given its `latency` at the `bottom`.
    /// Calls that failed only for the load were not served, and do not count towards its capacity.
    pub(super) fn knee(&self, bottom: Point, latency: Latency) -> f64 {
        let cured = self.top.cured(bottom, SURE).max(0.0);
        (self.best_rate - cured + latency.level).exp().max(bottom.load)
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::LN_2;

    use super::*;
    use crate::adaptive::testing::{assert_near, latency, round};

    fn point(load: f64, latency: Latency) -> Point {
        Point::of(&round(load, 1.0), latency)
    }

    #[test]
    fn it_is_on_suspicion_until_calls_are_seen_to_wait_or_it_goes_further() {
        let dip = |held_back, is_runtime_busy| {
            let stats = Stats { held_back, is_runtime_busy, ..round(100.0, 1.0) };
            Dip::before_a_cut(Point::of(&stats, latency(0.0, 0.0)), 0.0)
        };
        let further = dip(0.0, false).further(point(50.0, latency(0.0, 0.0)));
        let dips = [dip(0.0, false), dip(0.5, false), dip(0.0, true), further];
        assert_eq!(dips.map(Dip::is_on_suspicion), [true, false, false, false]);
        assert_near(further.limit, 30.0);
    }

    #[test]
    fn a_step_that_is_clearly_slower_than_an_earlier_one_counts_as_midway() {
        for (level, expected) in [(-0.4, -0.4), (0.05, 0.05), (0.4, 0.2)] {
            let mut dip = Dip::routine(point(100.0, latency(0.0, 0.1)), 0.0);
            dip.lowest(latency(0.0, 0.1));
            assert_near(dip.lowest(latency(level, 0.1)).level, expected);
        }
    }

    #[test]
    fn latency_that_halves_with_the_load_is_a_full_response_less_what_may_be_chance() {
        let (top, bottom) = (point(100.0, latency(LN_2, 0.06)), point(50.0, latency(0.0, 0.08)));
        assert_near(Dip::routine(top, 0.0).response(bottom), 1.0 - 0.05 / LN_2);
    }

    #[test]
    fn a_long_step_must_show_more_to_earn_another() {
        let dip = Dip::routine(point(100.0, latency(0.0, 0.06)), 0.0);
        let goes_on = |(fall, seconds): (f64, u64)| {
            dip.is_still_queued(point(50.0, latency(-fall, 0.08)), Duration::from_secs(seconds))
        };
        let steps = [(0.36, 10), (0.37, 10), (0.43, 11), (0.44, 11)];
        assert_eq!(steps.map(goes_on), [false, true, false, true]);
    }

    #[test]
    fn fewer_errors_are_a_response_beyond_chance_and_not_if_calls_have_slowed() {
        for (loss, level, expected) in
            [(0.5, 0.0, 0.35), (0.9, 0.0, 0.0), (1.5, 0.0, -0.35), (0.5, 0.3, -0.3)]
        {
            let top = Point { loss: 1.0, loss_noise: 0.06, ..point(100.0, latency(0.0, 0.0)) };
            let bottom = Point { loss, loss_noise: 0.08, ..point(50.0, latency(level, 0.0)) };
            assert_near(Dip::routine(top, 0.0).response(bottom), expected / LN_2);
        }
    }

    #[test]
    fn calls_have_slowed_only_if_they_are_well_slower_beyond_chance() {
        let dip = Dip::routine(point(100.0, latency(1.0, 0.06)), 0.0);
        let has_slowed = |level| dip.has_slowed(point(50.0, latency(level, 0.08)));
        assert_eq!([0.0, 1.39, 1.41].map(has_slowed), [false, false, true]);
    }

    #[test]
    fn errors_that_it_surely_cured_do_not_count_towards_the_capacity() {
        let steady = latency(0.0, 0.0);
        let top = Point { loss: LN_2, loss_noise: 0.03, ..point(100.0, steady) };
        let bottom = Point { loss: 0.05, loss_noise: 0.04, ..point(10.0, steady) };
        assert_near(Dip::routine(top, 0.0).knee(bottom, steady), 50.0 * 0.2_f64.exp());
    }
}
