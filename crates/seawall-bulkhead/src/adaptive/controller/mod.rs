//! Runs the rounds, one after another, and hands each one's result to the steering.

use std::time::Duration;

use seawall_core::internal::{Stopwatch, Ticket, Time};
use seawall_core::{Outcome, Verdict};

use super::dip::Dip;
use super::hung::GENERATIONS;
use super::round::{End, Round, Size};
use super::schedule::Schedule;
use super::steering::Steering;
use crate::adaptive::Bounds;
use crate::codel::TARGET;

/// A round tags calls for this many baselines, so that quiet traffic still gets decisions.
const BASELINES_PER_ROUND: u32 = 4;

/// The least time between two [generations](super::hung) of calls, and the same in baselines.
const GENERATION: Duration = Duration::from_secs(12);
const BASELINES_PER_GENERATION: u32 = 7;

/// A server's least generation. It is the second while it has lately answered within one: a long call is
/// then waiting for something of its own, and not in a queue.
const SERVER_GENERATION: Duration = Duration::from_secs(1);
const QUICK_GENERATION: Duration = Duration::from_millis(100);

/// This is added to a server's latency. Its routes differ, and one that takes 5 ms must not look like a
/// queue beside one that takes 5 µs. Nor is so short a queue worth a lower limit.
const SERVER_ALLOWANCE: Duration = Duration::from_millis(10);

/// With its long calls, a server may hold this many times the most that it would learn.
const ROOM_WITH_LONG_CALLS: usize = 10;

/// Nothing needs decisions more often than this. After a round that was shorter, and after one that
/// left plenty of room, these multiples of its calls go by unmeasured, and so take no lock.
const SHORT_ROUND: Duration = Duration::from_millis(10);
const REST_WHEN_SHORT: u32 = 15;
const REST_WHEN_ROOMY: u32 = 3;

#[derive(Debug)]
pub(crate) struct Controller {
    steering: Steering,
    /// The steering's, as the round began.
    baseline: Option<Duration>,
    /// The baseline, or until there is one, how long a hung call took to succeed.
    usual: Duration,
    round: Round,
    number: u32,
    /// The dip that this round measures.
    dip: Option<Dip>,
    schedule: Schedule,
    /// While it rests, the time from which a call that is held back or fails ends the rest.
    rests_until: Option<Time>,
    /// The answers after which it wants [`Self::counted_down`], if that has changed. Zero is never.
    countdown: Option<u32>,
    is_for_server: bool,
    /// Until when a server counts as answering quickly.
    is_quick_until: Time,
    generation_began: Time,
    /// When it last heard of a call's start or end.
    active_at: Time,
    now: Time,
}

impl Controller {
    pub(super) fn new(bounds: Bounds, wall_clock: Duration) -> Self {
        let steering = Steering::new(bounds);
        Self {
            round: Round::new(Time::ZERO, Size::usual(steering.limit(), Duration::MAX, 1.0)),
            steering,
            baseline: None,
            usual: Duration::ZERO,
            number: 0,
            dip: None,
            schedule: Schedule::new(wall_clock),
            rests_until: None,
            countdown: None,
            is_for_server: false,
            is_quick_until: Time::ZERO,
            generation_began: Time::ZERO,
            active_at: Time::ZERO,
            now: Time::ZERO,
        }
    }

    /// The limit to enforce: the learned one, on top of the calls that are `hung`.
    pub(super) fn limit(&self, hung: usize) -> usize {
        let Bounds { min, max, .. } = self.bounds();
        let has_long_calls = self.is_for_server && min < max;
        let most = if has_long_calls { max.saturating_mul(ROOM_WITH_LONG_CALLS) } else { max };
        (self.learned().round() as usize).clamp(min, max).saturating_add(hung).min(most)
    }

    pub(crate) fn baseline(&self) -> Option<Duration> {
        self.baseline
    }

    pub(crate) fn bounds(&self) -> Bounds {
        self.steering.bounds
    }

    /// Keeps what it has learned, as far as the bounds allow.
    pub(crate) fn set_bounds(&mut self, bounds: Bounds) {
        if std::mem::replace(&mut self.steering.bounds, bounds) != bounds {
            self.begin_round(None);
        }
    }

    /// A server's routes differ. A long poll, or one route that hangs, must not hold up the rest for long.
    pub(crate) fn expect_long_calls(&mut self) {
        self.is_for_server = true;
    }

    /// A call that had its permit waited long for a thread.
    pub(crate) fn note_busy_runtime(&mut self) {
        self.round.note_busy_runtime(self.now);
    }

    pub(crate) fn note_upload(&mut self) {
        self.round.note_upload();
    }

    /// Whether the limit doubles with each round, and has room to.
    fn is_climbing(&self) -> bool {
        self.dip.is_none() && self.steering.is_doubling() && self.limit(0) < self.bounds().max
    }

    /// Whether a queue may be of the limit's own making.
    pub(super) fn is_probing(&self) -> bool {
        self.is_climbing() || self.dip.is_some_and(Dip::is_on_suspicion)
    }

    /// Goes on learning from `limit`.
    pub(crate) fn set_limit(&mut self, limit: usize) {
        self.steering.restart(limit as f64);
        self.begin_round(None);
    }

    pub(super) fn is_sampling(&self) -> bool {
        self.rests_until.is_none() && self.round.is_tagging()
    }

    /// From when it wants to be [stirred](Self::stir).
    pub(super) fn due(&self) -> Time {
        let next = self.schedule.next_look().min(self.generation_began + self.generation());
        next.min(self.rests_until.unwrap_or(Time::NEVER))
    }

    pub(super) fn take_countdown(&mut self) -> Option<u32> {
        self.countdown.take()
    }

    /// Does what has fallen due. `age` begins a generation, and says whether any calls are now hung.
    pub(super) fn advance(&mut self, now: Time, age: impl FnOnce() -> bool) {
        self.now = self.now.max(now);
        if self.now >= self.generation_began + self.generation() {
            self.generation_began = self.now;
            let patience = self.at_least(GENERATION).saturating_mul(GENERATIONS - 1);
            let is_waiting = age() && self.rests_until.is_none() && self.round.has_open_calls();
            if is_waiting && self.round.began + patience <= self.now {
                self.close_round();
            } else if is_waiting && self.has_only_long_calls_left() {
                self.close_without_open_calls();
            }
        }
        if self.now >= self.schedule.next_look()
            && self.schedule.is_due(self.now, self.usual)
            && self.dip.is_none()
            // A server's climb has little room, so a dip would shed a load that it can bear.
            && !(self.is_for_server && self.is_climbing())
            && let Some(dip) = self.steering.routine_dip()
        {
            self.begin_round(Some(dip));
            // It ends by the clock alone, so that it lasts as long in every instance.
            self.round = Round::new(self.now, self.size().by_time());
        }
    }

    pub(super) fn hold_back(&mut self, calls: u32) {
        self.round.hold_back(calls);
    }

    /// A call was held back or failed, which is a reason to stop resting.
    pub(super) fn stir(&mut self) {
        if self.rests_until.is_some_and(|until| until <= self.now) {
            self.begin_round(None);
        }
    }

    /// Either the rest is over, or later calls have overtaken what is left of the round. A server
    /// hears of every answer, because its generations are short and pass only when it is told the time.
    pub(super) fn counted_down(&mut self) {
        self.active_at = self.now;
        if self.rests_until.is_some() {
            self.begin_round(None);
        } else if self.is_for_server {
            self.countdown = Some(1);
        } else if !self.round.is_tagging() {
            self.close_round();
        }
    }

    /// Tags the call if the round wants it. `in_flight` includes this call.
    pub(super) fn admit(&mut self, ticket: &mut Ticket, in_flight: usize) {
        // The load that a server dipped for has gone, and what comes now must not pay for it.
        let was_idle =
            in_flight <= 1 && self.now >= self.active_at + self.at_least(QUICK_GENERATION);
        if was_idle && self.is_for_server && self.dip.is_some() {
            self.begin_round(None);
        }
        self.active_at = self.now;
        if self.is_sampling() {
            let in_flight = in_flight.max(1);
            self.round.admit(in_flight, self.now);
            let overtaken_after = self.round.overtaken_after().unwrap_or(0);
            self.countdown = Some(if self.is_for_server { 1 } else { overtaken_after });
            (ticket.period, ticket.in_flight) = (self.number, in_flight);
            ticket.stopwatch = Stopwatch::Running(self.now);
        }
    }

    pub(super) fn record(&mut self, ticket: &Ticket, verdict: Verdict, was_hung: bool) {
        self.active_at = self.now;
        let end = match verdict.outcome() {
            Outcome::Success => End::Answered,
            Outcome::Failure if verdict.is_timeout() => End::TimedOut,
            Outcome::Failure => End::Failed,
            Outcome::Cancelled if self.was_too_slow_for_its_caller(ticket) => End::TimedOut,
            _ => End::Withdrawn,
        };
        if was_hung && end == End::Answered && self.baseline().is_none() {
            // Nothing was hung: the dependency is that slow.
            self.usual = self.now.since(Time::ZERO);
            return self.set_limit(self.bounds().initial());
        }
        match ticket.stopwatch {
            Stopwatch::Running(started) if ticket.period == self.number => {
                if end == End::Answered && self.now < started + self.at_least(QUICK_GENERATION) {
                    self.is_quick_until = self.now + SERVER_GENERATION;
                }
                if end == End::Answered && self.steering.end_outage() {
                    return self.begin_round(None);
                }
                self.round.end(end, started, ticket.in_flight, self.now);
                if self.round.is_over() && self.is_for_server {
                    self.close_without_open_calls();
                } else if self.round.is_over() {
                    self.close_round();
                } else if self.has_collapsed() {
                    self.steering.outage(self.learned().min(self.round.peak()), true);
                    self.begin_round(None);
                }
            }
            // A server's long calls are often waiting for something of their own.
            Stopwatch::Running(started) if end == End::Answered && !self.is_for_server => {
                self.steering.spread.observe_straggler(self.now.since(started));
            }
            _ if !ticket.awaits_head && end == End::TimedOut => {
                self.stir();
                self.round.body_timed_out();
            }
            _ => {}
        }
    }

    /// Callers' deadlines hide a full server's slowest calls, so that its latency seems not to rise.
    fn was_too_slow_for_its_caller(&self, ticket: &Ticket) -> bool {
        let ran = ticket.stopwatch.read(self.now);
        self.is_for_server
            && ticket.period == self.number
            && self.round.has_held_back()
            && self.baseline().is_some_and(|baseline| ran >= baseline.max(TARGET))
    }

    /// A server's timeouts include callers who left, and one route that hangs, so a row says less.
    fn has_collapsed(&self) -> bool {
        !self.is_for_server && self.round.has_collapsed(self.steering.usual_successes())
    }

    fn has_only_long_calls_left(&self) -> bool {
        let long = self.generation().saturating_mul(GENERATIONS - 1).as_secs_f64();
        self.is_for_server
            && self.now < self.is_quick_until
            && !self.round.is_tagging()
            && self.round.open_age(self.now) >= long
    }

    /// A server's longest calls say nothing of how the rest are doing.
    fn close_without_open_calls(&mut self) {
        self.round.withdraw_open_calls();
        self.close_round();
    }

    fn close_round(&mut self) {
        let (stats, lasted) = (self.round.stats(self.now), self.now.since(self.round.began));
        if stats.failures() >= 1.0 {
            self.steering.judge_failures(&stats, self.learned().min(stats.peak), lasted);
            return self.begin_round(None);
        }
        let next =
            stats.latency.map(|it| it.plus(self.allowance())).and_then(|latency| match self.dip {
                Some(dip) => {
                    self.schedule.dipped(lasted);
                    self.steering.judge_dip(dip, &stats, latency, lasted)
                }
                None => self.steering.judge_round(&stats, latency, lasted),
            });
        self.begin_round(next);

        let is_short = lasted < SHORT_ROUND;
        let is_roomy = !self.is_for_server && self.steering.is_roomy(&stats);
        if next.is_none() && (is_short || is_roomy) {
            let rest = if is_short { REST_WHEN_SHORT } else { REST_WHEN_ROOMY };
            self.rests_until = Some(self.now + SHORT_ROUND);
            self.countdown = Some(stats.calls.saturating_mul(rest));
        }
    }

    /// Each decision rests only on calls that were admitted after the one before.
    fn begin_round(&mut self, dip: Option<Dip>) {
        self.steering.keep_in_bounds();
        self.baseline = self.steering.baseline().map(|it| it.saturating_sub(self.allowance()));
        self.usual = self.baseline.unwrap_or(self.usual);
        (self.dip, self.rests_until) = (dip, None);
        self.round = Round::new(self.now, self.size());
        self.number = self.number.wrapping_add(1);
    }

    fn allowance(&self) -> Duration {
        if self.is_for_server { SERVER_ALLOWANCE } else { Duration::ZERO }
    }

    fn generation(&self) -> Duration {
        self.at_least(match self.is_for_server {
            false => GENERATION,
            true if self.now < self.is_quick_until => QUICK_GENERATION,
            true => SERVER_GENERATION,
        })
    }

    fn at_least(&self, generation: Duration) -> Duration {
        generation.max(self.usual.saturating_mul(BASELINES_PER_GENERATION))
    }

    fn learned(&self) -> f64 {
        self.dip.map_or(self.steering.limit(), |dip| dip.eased(self.now.since(self.round.began)))
    }

    fn size(&self) -> Size {
        let time =
            self.baseline().map_or(Duration::MAX, |it| it.saturating_mul(BASELINES_PER_ROUND));
        let limit = self.dip.map_or(self.steering.limit(), |dip| dip.limit);
        Size::usual(limit, time, self.steering.usual_successes())
    }
}

#[cfg(test)]
mod tests;
