//! What a run comes down to.

use seawall::{Priority, Reason};
use serde::{Serialize, Serializer};

use crate::scenario::{Backend, Phase, Scenario, Suite};

/// As a share of the most that is possible.
const GOODPUT_TARGET: f64 = 0.95;

/// Latency ratios are counted in bins of 0.2%, from e⁻⁸ to e¹², so memory is fixed.
const BINS_PER_E: f64 = 500.0;
const LEAST_LOG_RATIO: f64 = -8.0;
const BINS: usize = 20 * BINS_PER_E as usize;

/// A figure is `None` where the scenario gives it no meaning.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Score {
    /// Successes, as a share of the most that were possible.
    pub(crate) goodput: Option<f64>,
    /// The 99th percentile of admitted calls' latency, over the unloaded one.
    pub(crate) p99_ratio: Option<f64>,
    /// The share of arrivals that were rejected.
    pub(crate) rejected: Option<f64>,
    /// The attempts that reached the backend, for each call that arrived.
    pub(crate) attempts: Option<f64>,
    /// From the end of the last fault until goodput was back. `None` also if it never was.
    pub(crate) recovered_s: Option<f64>,
    /// With several instances: the least share of its calls that one had served, over that of all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) least_share: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) served: Option<Served>,
    #[serde(skip)]
    pub(crate) breaker: BreakerScore,
}

/// The share of each priority's calls that succeeded, in the order of `Priority::ALL`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Served(pub(crate) [Option<f64>; Priority::ALL.len()]);

impl Serialize for Served {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_map(Priority::ALL.map(Priority::as_str).into_iter().zip(self.0))
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct BreakerScore {
    /// From the first fault until a breaker opened.
    pub(crate) open_s: Option<f64>,
    /// Attempts that were sent during a fault, and failed.
    pub(crate) doomed: Option<f64>,
    /// Calls that a breaker rejected, and that would have succeeded.
    pub(crate) refused: Option<f64>,
    /// From the end of the last fault until a breaker last rejected a call.
    pub(crate) back_s: Option<f64>,
}

impl Score {
    /// Each figure's mean over the runs that have it.
    pub(crate) fn mean(scores: &[Self]) -> Self {
        let mean = |figure: &dyn Fn(&Self) -> Option<f64>| {
            let figures = scores.iter().filter_map(figure);
            ratio(figures.clone().sum(), figures.count() as f64)
        };
        Self {
            goodput: mean(&|score| score.goodput),
            p99_ratio: mean(&|score| score.p99_ratio),
            rejected: mean(&|score| score.rejected),
            attempts: mean(&|score| score.attempts),
            // One seed that never recovers must not be averaged away.
            recovered_s: mean(&|score| score.recovered_s)
                .filter(|_| scores.iter().all(|score| score.recovered_s.is_some())),
            least_share: mean(&|score| score.least_share),
            served: scores[0]
                .served
                .map(|_| Served(std::array::from_fn(|at| mean(&|score| score.served?.0[at])))),
            breaker: BreakerScore {
                open_s: mean(&|score| score.breaker.open_s),
                doomed: mean(&|score| score.breaker.doomed),
                refused: mean(&|score| score.breaker.refused),
                back_s: mean(&|score| score.breaker.back_s),
            },
        }
    }

    pub(crate) fn is_on_target(&self, healthy: bool) -> bool {
        self.goodput.is_none_or(|goodput| goodput >= GOODPUT_TARGET)
            && self.p99_ratio.is_none_or(|ratio| ratio <= 2.0)
            && (!healthy || self.rejected.is_none_or(|rejected| rejected < 0.001))
    }
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// A call's instance, and its priority.
type Caller = (usize, Priority);

/// Counts the calls that arrive after the warm-up.
pub(crate) struct Tally {
    warmup: f64,
    phases: Vec<PhaseFacts>,
    fault: Option<(f64, Option<f64>)>,
    arrivals: u64,
    attempts: u64,
    rejections: u64,
    successes: u64,
    /// The arrivals and the successes of each instance, and of each priority.
    instances: Vec<[u64; 2]>,
    priorities: [[u64; 2]; Priority::ALL.len()],
    latency_ratios: Vec<u64>,
    opened: Option<f64>,
    refused: u64,
    last_refusal: f64,
    /// For each second since the last fault ended: the successes of its calls, less the target.
    surplus: Vec<Option<f64>>,
}

#[derive(Clone, Copy)]
struct PhaseFacts {
    /// `None` if the backend is down.
    unloaded_p99: Option<f64>,
    is_fault: bool,
    /// The most successes that are possible, for each call.
    best_share: f64,
}

impl Tally {
    pub(crate) fn new(suite: &Suite, scenario: &Scenario) -> Self {
        let facts = |phase: &Phase| PhaseFacts {
            unloaded_p99: (phase.backend == Backend::Normal).then(|| phase.unloaded_p99()),
            is_fault: scenario.is_fault(phase),
            best_share: phase.best_goodput() / phase.arrival_rate,
        };
        Self {
            warmup: suite.warmup,
            phases: scenario.phases.iter().map(facts).collect(),
            fault: scenario.fault(),
            arrivals: 0,
            attempts: 0,
            rejections: 0,
            successes: 0,
            instances: vec![[0; 2]; scenario.limiters],
            priorities: Default::default(),
            latency_ratios: vec![0; BINS],
            opened: None,
            refused: 0,
            last_refusal: 0.0,
            surplus: Vec::new(),
        }
    }

    pub(crate) fn arrival(&mut self, at: f64, phase: usize, (instance, priority): Caller) {
        self.instances[instance][0] += u64::from(at >= self.warmup);
        self.priorities[priority as usize][0] += u64::from(at >= self.warmup);
        self.add_surplus(at, -GOODPUT_TARGET * self.phases[phase].best_share);
        self.arrivals += u64::from(at >= self.warmup);
    }

    /// Returns whether it will count as doomed, if it fails.
    pub(crate) fn attempt(&mut self, at: f64, phase: usize) -> bool {
        self.attempts += u64::from(at >= self.warmup);
        at >= self.warmup && self.phases[phase].is_fault
    }

    pub(crate) fn rejection(&mut self, arrived: f64, reason: Reason, would_fail: bool) {
        if arrived < self.warmup {
            return;
        }
        self.rejections += 1;
        if reason == Reason::Open {
            self.refused += u64::from(!would_fail);
            self.last_refusal = self.last_refusal.max(arrived);
        }
    }

    pub(crate) fn end(
        &mut self,
        arrived: f64,
        phase: usize,
        (instance, priority): Caller,
        latency: f64,
        succeeded: bool,
    ) {
        self.add_surplus(arrived, u8::from(succeeded).into());
        if arrived < self.warmup {
            return;
        }
        self.successes += u64::from(succeeded);
        self.instances[instance][1] += u64::from(succeeded);
        self.priorities[priority as usize][1] += u64::from(succeeded);
        if let Some(unloaded) = self.phases[phase].unloaded_p99 {
            let bin = ((latency / unloaded).ln() - LEAST_LOG_RATIO) * BINS_PER_E;
            self.latency_ratios[(bin.round() as usize).min(BINS - 1)] += 1;
        }
    }

    /// With no fault, any opening after the warm-up counts.
    fn watched_from(&self) -> f64 {
        self.fault.map_or(self.warmup, |(start, _)| start)
    }

    pub(crate) fn awaits_opening(&self, now: f64) -> bool {
        self.opened.is_none() && now >= self.watched_from()
    }

    pub(crate) fn opened(&mut self, now: f64) {
        self.opened = Some(now - self.watched_from());
    }

    pub(crate) fn score(&self, suite: &Suite, scenario: &Scenario, doomed: u64) -> Score {
        let possible =
            scenario.integral(suite.warmup, suite.duration, |phase| phase.best_goodput());
        Score {
            goodput: ratio(self.successes as f64, possible),
            p99_ratio: self.p99_ratio(),
            rejected: ratio(self.rejections as f64, self.arrivals as f64),
            attempts: ratio(self.attempts as f64, self.arrivals as f64),
            recovered_s: self.recovered(),
            least_share: self.least_share(),
            served: (scenario.phases.iter().any(|phase| phase.priorities.is_some()))
                .then(|| Served(self.priorities.map(|[all, good]| ratio(good as f64, all as f64)))),
            breaker: BreakerScore {
                open_s: self.opened,
                doomed: Some(doomed as f64),
                refused: Some(self.refused as f64),
                back_s: self
                    .fault
                    .and_then(|(_, end)| end)
                    .map(|end| (self.last_refusal - end).max(0.0)),
            },
        }
    }

    fn least_share(&self) -> Option<f64> {
        let served =
            self.instances.iter().filter_map(|&[all, good]| ratio(good as f64, all as f64));
        let least = served.reduce(f64::min).filter(|_| self.instances.len() > 1)?;
        ratio(least * self.arrivals as f64, self.successes as f64)
    }

    fn add_surplus(&mut self, arrived: f64, successes: f64) {
        let Some(healed) = self.fault.and_then(|(_, end)| end).filter(|&end| arrived >= end) else {
            return;
        };
        let second = (arrived - healed) as usize;
        self.surplus.resize(self.surplus.len().max(second + 1), None);
        *self.surplus[second].get_or_insert(0.0) += successes;
    }

    /// The first second whose calls met the target, as did all the calls from then on together.
    fn recovered(&self) -> Option<f64> {
        let (mut later, mut first) = (0.0, None);
        for (second, surplus) in self.surplus.iter().enumerate().rev() {
            later += surplus.unwrap_or_default();
            if later >= 0.0 && surplus.is_some_and(|surplus| surplus >= 0.0) {
                first = Some(second as f64);
            }
        }
        first
    }

    fn p99_ratio(&self) -> Option<f64> {
        let slowest_hundredth = self.latency_ratios.iter().sum::<u64>() / 100;
        let mut slower = 0;
        let bin = self.latency_ratios.iter().rposition(|&calls| {
            slower += calls;
            slower > slowest_hundredth
        })?;
        Some((bin as f64 / BINS_PER_E + LEAST_LOG_RATIO).exp())
    }
}
