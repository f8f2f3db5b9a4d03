//! What a closed breaker knows, and when that is enough to open it.

use seawall_core::internal::Time;

use super::damping::{Damping, HALVINGS};
use super::window::Results;
use super::{CallResult, TripRules};
use crate::{Cause, Counts};

#[derive(Debug)]
pub(super) struct Evidence {
    results: Results,
    consecutive: u64,
    /// Set while a bad verdict waits out `Trip::sustained`.
    suspicion: Option<Suspicion>,
    damping: Option<Damping>,
}

#[derive(Clone, Copy, Debug)]
struct Suspicion {
    since: Time,
    /// A timeout has left the verdict bad, so time alone can open the breaker. The calls that fill
    /// a bulkhead all expire within the sustain time, and the next failure is a whole timeout away.
    hang: bool,
}

impl Evidence {
    pub(super) fn new(trip: &TripRules, damping: Option<Damping>) -> Self {
        let damping = damping.filter(|_| trip.is_damped());
        Self { results: Results::new(trip.window()), consecutive: 0, suspicion: None, damping }
    }

    /// Goes on under other rules. A changed window starts empty.
    pub(super) fn change_rules(&mut self, before: &TripRules, after: &TripRules) {
        if before.window() != after.window() {
            self.results = Results::new(after.window());
        }
        if before != after {
            self.suspicion = None;
        }
        self.damping.take_if(|_| !after.is_damped());
    }

    /// How often to halve the first cooldown, if the breaker opens now.
    pub(super) fn halvings(&self, trip: &TripRules) -> u32 {
        let may_be_chance = self.damping.is_some() && Damping::doubts_streak(trip, self.counts());
        if may_be_chance { HALVINGS } else { 0 }
    }

    pub(super) fn counts(&self) -> Counts {
        Counts { consecutive: self.consecutive, ..self.results.counts() }
    }

    /// Forgets the results that are too old at `now`. Returns why the verdict is bad, if it is.
    pub(super) fn review(&mut self, trip: &TripRules, now: Time) -> Option<Cause> {
        self.results.expire(now);
        let counts = self.counts();
        let trip = self.damping.map_or(*trip, |_| Damping::rules(trip, counts));
        let enough = counts.calls >= trip.calls_needed().into();
        let by_rate = enough.then(|| trip.broken_rate(counts, counts.calls)).flatten();
        let cause = by_rate.or(trip.is_streak(counts).then_some(Cause::Consecutive));
        if cause.is_none() {
            self.suspicion = None;
        }
        cause
    }

    /// Returns the cause if this result opens the breaker.
    pub(super) fn record(
        &mut self,
        trip: &TripRules,
        result: CallResult,
        now: Time,
    ) -> Option<Cause> {
        if now >= self.results.next_expiry() {
            self.review(trip, now);
        }
        if self.damping.is_some() && Damping::is_over(trip, self.counts()) {
            self.damping = None;
        }
        self.results.add(1, result);
        self.consecutive = if result.failed { self.consecutive + 1 } else { 0 };

        let cause = self.review(trip, now)?;
        if !result.timed_out && self.damping.is_some_and(|it| now < it.answers_due) {
            return None;
        }
        let Some(sustained) = trip.sustained else { return Some(cause) };
        if !result.failed && !result.slow {
            return None;
        }
        let suspicion = self.suspicion.get_or_insert(Suspicion { since: now, hang: false });
        suspicion.hang |= result.timed_out;
        (now >= suspicion.since + sustained).then_some(cause)
    }

    /// When the breaker opens with no further result, if the verdict is still bad then.
    pub(super) fn opens_at(&self, trip: &TripRules) -> Time {
        match (self.suspicion, trip.sustained) {
            (Some(Suspicion { since, hang: true }), Some(sustained)) => since + sustained,
            _ => Time::NEVER,
        }
    }

    /// Until when no run of quick successes could change the verdict's course, so that they may be
    /// counted elsewhere and passed to [`add_successes`](Self::add_successes) later.
    pub(super) fn calm_until(&self, trip: &TripRules) -> Option<Time> {
        // Successes only lower a rate, but they can bring the window up to `min_calls`.
        let counts = self.counts();
        let calls = counts.calls.max(trip.calls_needed().into());
        let calm = self.suspicion.is_none() && trip.broken_rate(counts, calls).is_none();
        calm.then(|| self.results.next_expiry())
    }

    pub(super) fn add_successes(&mut self, successes: u32) {
        self.results.add(successes, CallResult::default());
        self.consecutive = 0;
    }
}
