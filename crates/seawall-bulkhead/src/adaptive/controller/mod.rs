//! Runs the rounds, and puts each one's result to the baseline and the steering.

use std::time::Duration;

use seawall_core::internal::{Stopwatch, Ticket, Time};
use seawall_core::{Outcome, Verdict};

use super::baseline::{Baseline, SURE};
use super::dips::{self, Schedule};
use super::hung::{HUNG_AFTER, Unanswered};

use super::round::{End, Latency, Round, Size, Stats};
use super::steering::{Steering, tolerance};
use crate::adaptive::Bounds;

/// A round tags calls for at most this many baselines, so that quiet traffic still gets decisions.
const BASELINES_PER_ROUND: u32 = 4;

/// No call is hung before it has taken this many baselines.
const BASELINES_TO_HANG: u32 = 20;

/// The limit is halved when more than this share of a round timed out, or failed in any way. Errors
/// need the larger share, since they often have nothing to do with load.
const TOO_MANY_TIMEOUTS: f64 = 0.25;
const TOO_MANY_FAILURES: f64 = 0.6;

/// The limit is binding when it holds back more than this share of arrivals.
const BINDING: f64 = 0.02;

/// Latency this far above the baseline (twice), and rising with load, is a queue even if the limit
/// holds nothing back.
const EVIDENT_QUEUE: f64 = 0.7;

/// A dip has not reached the bottom while latency falls by this share of the fall in load.
const STILL_FALLING: f64 = 0.6;

#[derive(Debug)]
pub(crate) struct Controller {
    bounds: Bounds,
    steering: Steering,
    baseline: Option<Baseline>,
    /// Stands in for the baseline until there is one: how long a written-off call took to succeed.
    first_guess: Duration,
    round: Round,
    number: u32,
    dip: Option<Dip>,
    schedule: Schedule,
    /// The mean calls in flight in the last ordinary round, and whether that round was limited.
    load: f64,
    limited: bool,
    unanswered: Unanswered,
    now: Time,
}

#[derive(Clone, Copy, Debug)]
struct Dip {
    limit: f64,
    scheduled: bool,
}

impl Controller {
    pub(super) fn new(bounds: Bounds, wall_clock: Duration) -> Self {
        let limit = bounds.initial();
        Self {
            bounds,
            steering: Steering::new(limit as f64),
            baseline: None,
            first_guess: Duration::ZERO,
            round: Round::new(Time::ZERO, Size::usual(limit as f64, Duration::MAX)),
            number: 0,
            dip: None,
            schedule: Schedule::new(wall_clock),
            load: 0.0,
            limited: false,
            unanswered: Unanswered::default(),
            now: Time::ZERO,
        }
    }

    /// The limit to enforce: the learned one, on top of the calls that are written off.
    pub(super) fn limit(&self) -> usize {
        let learned = self.dip.map_or(self.steering.limit, |dip| dip.limit).round() as usize;
        learned
            .max(self.bounds.min)
            .saturating_add(self.unanswered.written_off())
            .min(self.bounds.max)
    }

    pub(crate) fn baseline(&self) -> Option<Duration> {
        self.baseline.as_ref().map(Baseline::duration)
    }

    pub(crate) fn bounds(&self) -> Bounds {
        self.bounds
    }

    /// Keeps what it has learned, as far as the bounds allow.
    pub(crate) fn set_bounds(&mut self, bounds: Bounds) {
        if std::mem::replace(&mut self.bounds, bounds) != bounds {
            self.begin_round(None);
        }
    }

    /// Goes on learning from `limit`.
    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.steering = Steering::new(limit as f64);
        self.begin_round(None);
    }

    pub(super) fn advance(&mut self, now: Time) {
        self.now = self.now.max(now);
        let (baseline, first_guess) = (self.baseline, self.first_guess);
        let scaled =
            move |times| baseline.map_or(first_guess, |it| it.duration()).saturating_mul(times);
        if self.unanswered.may_write_off(self.now)
            && self.unanswered.write_off(HUNG_AFTER.max(scaled(BASELINES_TO_HANG)), self.now)
            && self.round.began + HUNG_AFTER <= self.now
        {
            self.close_round();
        }
        if let Some(length) = self.schedule.due(self.now, || scaled(1))
            && self.limited
            && self.dip.is_none()
            && self.steering.is_settled()
        {
            self.begin_round(Some(self.dip_below(true)));
            self.round = Round::new(self.now, Size::lasting(length));
        }
    }

    /// A call found no permit free.
    pub(crate) fn hold_back(&mut self) {
        self.round.hold_back();
    }

    /// `in_flight` includes this call.
    pub(crate) fn admit(&mut self, in_flight: usize) -> Ticket {
        let in_flight = in_flight.saturating_sub(self.unanswered.written_off()).max(1);
        self.unanswered.add(self.now);
        Ticket {
            period: self.number,
            in_flight: in_flight as u32,
            stopwatch: Stopwatch::Running(self.now),
            listed: self.round.admit(in_flight, self.now),
            ..Ticket::default()
        }
    }

    /// A call counts at its head, so that a long body cannot hold up a round.
    pub(crate) fn answered(&mut self, ticket: &mut Ticket) {
        self.record(ticket, Outcome::Success.into());
        ticket.stopwatch.stop(self.now);
    }

    pub(crate) fn record(&mut self, ticket: &Ticket, verdict: Verdict) {
        let end = match verdict.outcome() {
            Outcome::Success => End::Answered,
            Outcome::Failure if verdict.is_timeout() => End::TimedOut,
            Outcome::Failure => End::Failed,
            _ => End::Withdrawn,
        };
        let Stopwatch::Running(started) = ticket.stopwatch else {
            if end == End::TimedOut {
                self.round.body_timed_out();
            }
            return;
        };
        if self.unanswered.remove(started) && end == End::Answered && self.baseline.is_none() {
            // The dependency is slow, not hung, so what was decided from its silence was wrong.
            self.first_guess = self.now.since(started);
            return self.set_limit(self.bounds.initial());
        }
        match (ticket.period == self.number, ticket.listed) {
            (true, true) => self.round.end(end, started, ticket.in_flight as usize, self.now),
            (true, false) if end == End::Answered => self.round.overtake(),
            _ => return,
        }
        if self.round.is_over() {
            self.close_round();
        }
    }

    fn close_round(&mut self) {
        let stats = self.round.stats(self.now);
        let failing = stats.timed_out > TOO_MANY_TIMEOUTS
            || stats.timed_out + stats.failed > TOO_MANY_FAILURES;
        let dips_next = match stats.latency {
            _ if failing => {
                self.steering.back_off(stats.peak);
                self.limited = false;
                false
            }
            None => false,
            Some(latency) => match self.dip {
                Some(dip) => self.close_dip(dip, &stats, latency),
                None => self.close_ordinary(&stats, latency),
            },
        };
        self.begin_round(dips_next.then(|| self.dip_below(false)));
    }

    /// Returns whether the baseline must be measured at once.
    fn close_ordinary(&mut self, stats: &Stats, latency: Latency) -> bool {
        self.load = stats.in_flight;
        let queueing = latency.queueing > SURE;
        if self.baseline.is_none() && queueing && stats.held_back > 0.0 {
            // It began in a queue.
            self.baseline = Some(Baseline::new(latency.level, latency));
            self.steering.stop_doubling();
            return true;
        }
        // A first baseline that is too low would stall the start, so it errs high.
        let baseline =
            self.baseline.get_or_insert(Baseline::new(latency.level + latency.noise, latency));
        let excess = baseline.excess(latency);
        self.limited = stats.held_back > BINDING || (queueing && excess > EVIDENT_QUEUE);
        baseline.observe(latency, self.limited);
        let at_least = self.steering.limit.round() as usize <= self.bounds.min;
        if let Some(level) = self.steering.steer(stats, latency, excess, self.limited, at_least) {
            baseline.set(level);
        }
        false
    }

    /// Returns whether to dip further.
    fn close_dip(&mut self, dip: Dip, stats: &Stats, latency: Latency) -> bool {
        self.schedule.dipped(self.round.began, self.now);
        let Some(baseline) = &mut self.baseline else { return false };
        let tolerance = tolerance(self.steering.limit);
        let (excess, fall) = (baseline.excess(latency), baseline.recent - latency.level);
        baseline.observe_dip(latency, dip.scheduled, tolerance);

        let still_falling = excess < -latency.noise
            && fall > STILL_FALLING * (self.load / stats.in_flight).ln()
            && dip.limit.round() as usize > self.bounds.min;
        if still_falling {
            (baseline.recent, self.load) = (latency.level, stats.in_flight);
            self.steering.limit = self.steering.limit.min(stats.in_flight * tolerance.exp());
        }
        still_falling
    }

    fn dip_below(&self, scheduled: bool) -> Dip {
        Dip { limit: dips::DEPTH * self.load / tolerance(self.steering.limit).exp(), scheduled }
    }

    /// Each decision rests only on calls that were admitted after the one before.
    fn begin_round(&mut self, dip: Option<Dip>) {
        let (least, most) = (self.bounds.min as f64, self.bounds.max as f64);
        self.steering.limit = self.steering.limit.clamp(least, most);
        self.dip = dip;
        let time = self.baseline().map_or(Duration::MAX, |baseline| baseline * BASELINES_PER_ROUND);
        let limit = dip.map_or(self.steering.limit, |dip| dip.limit);
        self.round = Round::new(self.now, Size::usual(limit, time));
        self.number = self.number.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests;
