//! The state machine.

use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::{Stopwatch, Ticket, Time};
use seawall_core::{Outcome, Verdict};

use super::damping::Damping;
use super::evidence::Evidence;
use super::overdue::Unanswered;
use super::trials::Trials;
use super::{CallResult, Settings};
use crate::{
    Cause, CircuitBreakerSnapshot, Counts, Override, OverrideSnapshot, State, Totals, Transition,
};

/// A breaker's whole state. Call [`advance`](Self::advance) before anything else.
#[derive(Debug)]
pub(crate) struct Machine {
    name: Arc<str>,
    settings: Settings,
    phase: Phase,
    /// While there is one, until its time, the phase is the one that it names and does not change.
    overridden: Option<(Override, Time)>,
    shadow: bool,
    /// Counts the phases. A result from an earlier one is added to the totals, and nothing else.
    period: u32,
    now: Time,
    failed_rounds: u32,
    /// How often the first cooldown of this outage was halved.
    halvings: u32,
    last_serial: u64,
    unanswered: Unanswered,
    rng: fastrand::Rng,
    totals: Totals,
    last_trip: Option<Box<Transition>>,
    transitions: Vec<Transition>,
}

#[derive(Debug)]
enum Phase {
    Closed(Evidence),
    Open { until: Time },
    HalfOpen(Trials),
}

/// What callers may assume without asking the machine.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlook {
    pub(crate) period: u32,
    pub(crate) admitting: bool,
    /// Whether a call that is not admitted goes ahead anyway.
    pub(crate) shadow: bool,
    pub(crate) is_at_rest: bool,
    /// When `admitting` may next change through time alone.
    pub(crate) holds_until: Time,
    /// Whether an admission needs nothing recorded.
    pub(crate) admits_freely: bool,
    /// Until when a quick success needs only to be counted.
    pub(crate) calm_until: Option<Time>,
    pub(crate) slow_after: Duration,
    pub(crate) retry_at: Time,
}

impl Machine {
    pub(crate) fn new(name: Arc<str>, settings: Settings, rng: fastrand::Rng) -> Self {
        Self {
            name,
            settings,
            phase: Phase::Closed(Evidence::new(&settings.trip, None)),
            overridden: None,
            shadow: false,
            period: 0,
            now: Time::ZERO,
            failed_rounds: 0,
            halvings: 0,
            last_serial: 0,
            unanswered: Unanswered::default(),
            rng,
            totals: Totals::default(),
            last_trip: None,
            transitions: Vec::new(),
        }
    }

    /// Takes in the successes that were only counted, as [`Outlook::calm_until`] allows.
    pub(crate) fn add_successes(&mut self, successes: u32) {
        if successes > 0
            && let Phase::Closed(evidence) = &mut self.phase
        {
            self.totals.successes += u64::from(successes);
            evidence.add_successes(successes);
        }
    }

    /// Plays out whatever fell due by `now`, each thing at its own time. So the outcome does not
    /// depend on when anyone looks, and the breaker needs no timer.
    pub(crate) fn advance(&mut self, now: Time) {
        loop {
            let (overdue, phase) = (self.next_overdue(), self.phase_deadline());
            if overdue.min(phase) > now {
                break;
            }
            self.now = self.now.max(overdue.min(phase));
            if phase <= overdue {
                self.pass_phase_deadline();
            } else if let Some(ticket) = self.unanswered.take_oldest() {
                self.judge(&ticket, Verdict::TIMEOUT);
            }
        }
        self.now = self.now.max(now);
    }

    pub(crate) fn admit(&mut self) -> Option<Ticket> {
        if !self.is_admitting() {
            return None;
        }
        self.last_serial += 1;
        let ticket = Ticket {
            period: self.period,
            serial: self.last_serial,
            stopwatch: Stopwatch::Running(self.now),
            listed: self.settings.overdue_after != Duration::MAX,
            ..Ticket::default()
        };
        if ticket.listed {
            self.unanswered.add(ticket, self.now);
        }
        if let Phase::HalfOpen(trials) = &mut self.phase {
            trials.begin(ticket.serial, self.now);
        }
        Some(ticket)
    }

    /// False if the call has been found overdue, and so has had its one verdict.
    pub(crate) fn unlist(&mut self, ticket: &mut Ticket) -> bool {
        ticket.judged |= std::mem::take(&mut ticket.listed) && !self.unanswered.remove(ticket);
        !ticket.judged
    }

    pub(crate) fn answered(&mut self, ticket: &mut Ticket) {
        if !self.unlist(ticket) {
            return;
        }
        ticket.stopwatch.stop(self.now);
        let success = CallResult { slow: self.is_slow(ticket), ..CallResult::default() };
        if ticket.period == self.period
            && let Phase::HalfOpen(trials) = &mut self.phase
        {
            trials.latency = ticket.stopwatch.read(self.now);
            if !trials.answered(ticket.serial, success) {
                trials.record(success);
                self.decide_trials(None);
            }
        }
    }

    pub(crate) fn record(&mut self, ticket: &Ticket, verdict: Verdict) {
        // A call that has left the list was overdue, and has had its one verdict.
        if !ticket.listed || self.unanswered.remove(ticket) {
            self.judge(ticket, verdict);
        }
    }

    /// As [`record`](Self::record), but the rules take the call as one that said nothing.
    pub(crate) fn count_only(&mut self, ticket: &Ticket, verdict: Verdict) {
        if !ticket.listed || self.unanswered.remove(ticket) {
            self.add_to_totals(verdict);
            self.weigh(ticket, Outcome::Ignored.into());
        }
    }

    pub(crate) fn reset(&mut self) {
        if self.overridden.is_none() {
            self.close(Cause::Reset);
        }
    }

    /// Has a closed breaker go half-open for one call, unless an override holds it.
    pub(crate) fn begin_probe(&mut self, cause: Cause) {
        if self.overridden.is_none() && self.state() == State::Closed {
            self.enter(Phase::HalfOpen(Trials::probe()), cause);
        }
    }

    /// Undoes [`begin_probe`](Self::begin_probe), unless that call is under way or over.
    pub(crate) fn cancel_probe(&mut self, cause: Cause) {
        if matches!(&self.phase, Phase::HalfOpen(trials) if trials.is_probe) && self.is_admitting()
        {
            self.close(cause);
        }
    }

    pub(crate) fn settings(&self) -> (Settings, bool) {
        (self.settings, self.shadow)
    }

    /// Keeps the state, the cooldown that is running and the totals.
    pub(crate) fn reconfigure(&mut self, settings: Settings) {
        let before = std::mem::replace(&mut self.settings, settings);
        if let Some(seed) = settings.seed.filter(|_| settings.seed != before.seed) {
            self.rng.seed(seed);
        }
        if let Phase::Closed(evidence) = &mut self.phase {
            evidence.change_rules(&before.trip, &settings.trip);
        }
        self.decide_trials(None);
    }

    pub(crate) fn set_shadow(&mut self, shadow: bool) {
        self.shadow = shadow;
    }

    pub(crate) fn is_shadowing(&self) -> bool {
        self.shadow && self.overridden.is_none()
    }

    pub(crate) fn set_override(&mut self, state: Override, time: Duration) {
        self.overridden = Some((state, self.now + time));
        match state {
            Override::Open => self.enter(Phase::Open { until: self.now + time }, Cause::Override),
            Override::Closed => self.close(Cause::Override),
        }
    }

    /// What was known from before the override is out of date, so the breaker starts afresh.
    pub(crate) fn clear_override(&mut self) {
        if self.overridden.take().is_some() {
            self.close(Cause::Override);
        }
    }

    /// Whether a new breaker could take its place with nothing lost.
    fn is_at_rest(&self) -> bool {
        self.overridden.is_none()
            && self.state() == State::Closed
            && self.phase_deadline() == Time::NEVER
    }

    pub(crate) fn state(&self) -> State {
        match self.phase {
            Phase::Closed(_) => State::Closed,
            Phase::Open { .. } => State::Open,
            Phase::HalfOpen(_) => State::HalfOpen,
        }
    }

    pub(crate) fn snapshot(&mut self) -> CircuitBreakerSnapshot {
        if let Phase::Closed(evidence) = &mut self.phase {
            evidence.review(&self.settings.trip, self.now);
        }
        CircuitBreakerSnapshot {
            state: self.state(),
            counts: self.counts(),
            totals: self.totals,
            retry_after: self.retry_at().left_at(self.now),
            last_trip: self.last_trip.as_deref().cloned(),
            overridden: self
                .overridden
                .map(|(state, until)| OverrideSnapshot { state, left: until.left_at(self.now) }),
            shadow: self.shadow,
        }
    }

    pub(crate) fn outlook(&self) -> Outlook {
        let Settings { trip, overdue_after, .. } = &self.settings;
        let holds_until = self.next_overdue().min(self.phase_deadline());
        let evidence = match &self.phase {
            Phase::Closed(evidence) if holds_until == Time::NEVER => Some(evidence),
            _ => None,
        };
        Outlook {
            period: self.period,
            admitting: self.is_admitting(),
            shadow: self.is_shadowing(),
            is_at_rest: self.is_at_rest(),
            holds_until,
            admits_freely: evidence.is_some() && *overdue_after == Duration::MAX,
            calm_until: evidence.and_then(|evidence| evidence.calm_until(trip)),
            slow_after: trip.slow_after(),
            retry_at: self.retry_at(),
        }
    }

    /// The transitions since this was last called, in order.
    pub(crate) fn take_transitions(&mut self) -> Vec<Transition> {
        std::mem::take(&mut self.transitions)
    }

    pub(crate) fn is_admitting(&self) -> bool {
        match &self.phase {
            Phase::Closed(_) => true,
            Phase::Open { .. } => false,
            Phase::HalfOpen(trials) => trials.has_room(&self.settings),
        }
    }

    fn judge(&mut self, ticket: &Ticket, verdict: Verdict) {
        self.add_to_totals(verdict);
        self.weigh(ticket, verdict);
    }

    fn weigh(&mut self, ticket: &Ticket, verdict: Verdict) {
        if ticket.period != self.period || self.overridden.is_some() {
            return;
        }
        let result = CallResult::of(verdict, self.is_slow(ticket));
        match &mut self.phase {
            Phase::Closed(evidence) => {
                if let Some(result) = result
                    && let Some(cause) = evidence.record(&self.settings.trip, result, self.now)
                {
                    self.open(cause, verdict.retry_after());
                }
            }
            Phase::HalfOpen(trials) => {
                // A trial that streamed past its lease has been counted already.
                let streamed = matches!(ticket.stopwatch, Stopwatch::Stopped(_));
                if (trials.end(ticket.serial) || !streamed)
                    && let Some(result) = result
                {
                    trials.latency = ticket.stopwatch.read(self.now);
                    trials.record(result);
                    self.decide_trials(verdict.retry_after());
                }
            }
            Phase::Open { .. } => {}
        }
    }

    fn next_overdue(&self) -> Time {
        self.unanswered.next_overdue(self.settings.overdue_after)
    }

    fn phase_deadline(&self) -> Time {
        if let Some((_, until)) = self.overridden {
            return until;
        }
        match &self.phase {
            Phase::Closed(evidence) => evidence.opens_at(&self.settings.trip),
            Phase::Open { until } => *until,
            Phase::HalfOpen(trials) => trials.next_lease_end(&self.settings),
        }
    }

    fn pass_phase_deadline(&mut self) {
        if self.overridden.is_some() {
            return self.clear_override();
        }
        match &mut self.phase {
            Phase::Closed(evidence) => {
                if let Some(cause) = evidence.review(&self.settings.trip, self.now) {
                    self.open(cause, None);
                }
            }
            Phase::Open { .. } => {
                self.enter(Phase::HalfOpen(Trials::default()), Cause::CooldownEnded);
            }
            Phase::HalfOpen(trials) => {
                if let Some(result) = trials.end_oldest_lease() {
                    trials.record(result);
                    self.decide_trials(None);
                }
            }
        }
    }

    fn decide_trials(&mut self, retry_after: Option<Duration>) {
        let Phase::HalfOpen(trials) = &self.phase else { return };
        match trials.decision(&self.settings) {
            Some(Cause::TrialsPassed) => self.close(Cause::TrialsPassed),
            Some(cause) => {
                self.failed_rounds = self.failed_rounds.saturating_add((!trials.is_probe).into());
                self.open(cause, retry_after);
            }
            None => {}
        }
    }

    fn open(&mut self, cause: Cause, retry_after: Option<Duration>) {
        if let Phase::Closed(evidence) = &self.phase {
            self.halvings = evidence.halvings(&self.settings.trip);
        }
        let backoff = self.settings.cooldown.halved(self.halvings);
        let cooldown = backoff.wait(self.failed_rounds, self.rng.f64());
        let asked = retry_after.unwrap_or_default().min(self.settings.retry_after_cap);
        self.enter(Phase::Open { until: self.now + cooldown.max(asked) }, cause);
    }

    fn close(&mut self, cause: Cause) {
        let damping = match &self.phase {
            Phase::HalfOpen(trials) if cause == Cause::TrialsPassed && !trials.is_probe => {
                Some(Damping::new(self.now, trials.latency))
            }
            _ => None,
        };
        (self.failed_rounds, self.halvings) = (0, 0);
        self.enter(Phase::Closed(Evidence::new(&self.settings.trip, damping)), cause);
    }

    fn enter(&mut self, phase: Phase, cause: Cause) {
        let (from, counts) = (self.state(), self.counts());
        let in_outage = match std::mem::replace(&mut self.phase, phase) {
            Phase::Closed(_) => false,
            Phase::HalfOpen(trials) => !trials.is_probe,
            Phase::Open { .. } => true,
        };
        self.period = self.period.wrapping_add(1);
        let to = self.state();
        if from == to {
            return;
        }
        *match to {
            State::Closed => &mut self.totals.closed,
            State::Open => &mut self.totals.opened,
            State::HalfOpen => &mut self.totals.half_opened,
        } += 1;
        let transition = Transition { name: Arc::clone(&self.name), from, to, cause, counts };
        if to == State::Open && !in_outage && cause != Cause::Override {
            self.last_trip = Some(Box::new(transition.clone()));
        }
        self.transitions.push(transition);
    }

    fn counts(&self) -> Counts {
        match &self.phase {
            Phase::Closed(evidence) => evidence.counts(),
            Phase::Open { .. } => Counts::default(),
            Phase::HalfOpen(trials) => trials.counts(),
        }
    }

    fn retry_at(&self) -> Time {
        if let Phase::Open { until } = self.phase { until } else { Time::NEVER }
    }

    fn is_slow(&self, ticket: &Ticket) -> bool {
        ticket.stopwatch.read(self.now) > self.settings.trip.slow_after()
    }

    fn add_to_totals(&mut self, verdict: Verdict) {
        self.totals.timeouts += u64::from(verdict.is_timeout());
        *match verdict.outcome() {
            Outcome::Success => &mut self.totals.successes,
            Outcome::Failure => &mut self.totals.failures,
            Outcome::Cancelled => &mut self.totals.cancelled,
            _ => &mut self.totals.ignored,
        } += 1;
    }
}
