//! What to simulate.

mod file;
mod number;
mod priorities;

pub(crate) use self::file::{load, parse};
use self::priorities::Priorities;

/// For one scenario, over all its seeds. It is a few minutes' work.
pub(crate) const MAX_CALLS: f64 = 200e6;

/// The calls that can be waiting for their timeout at once, which is what takes memory.
pub(crate) const MAX_OPEN_CALLS: f64 = 10e6;

/// The scenarios of one file, checked. Times are in seconds.
#[derive(Debug)]
pub(crate) struct Suite {
    pub(crate) duration: f64,
    pub(crate) warmup: f64,
    pub(crate) seeds: Vec<u64>,
    pub(crate) adaptive: seawall::AdaptiveBuilder,
    pub(crate) scenarios: Vec<Scenario>,
}

#[derive(Debug)]
pub(crate) struct Scenario {
    pub(crate) name: String,
    /// Whether it is held to the target for rejections.
    pub(crate) healthy: bool,
    pub(crate) limiters: usize,
    pub(crate) clock_skew: f64,
    /// How often a caller tries again by itself: at once, after any error, and with no budget.
    pub(crate) retries: u32,
    /// In order. The first begins at zero, and all begin before arrivals stop.
    pub(crate) phases: Vec<Phase>,
}

/// Every setting of the load and the backend, from `at` until the next phase.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Phase {
    pub(crate) at: f64,
    pub(crate) arrival_rate: f64,
    pub(crate) timeout: f64,
    pub(crate) backend: Backend,
    pub(crate) workers: usize,
    pub(crate) service_median: f64,
    pub(crate) service_sigma: f64,
    pub(crate) extra_delay: f64,
    pub(crate) error_rate: f64,
    /// How many calls arrive at one moment.
    pub(crate) burst: u32,
    /// The share of calls that take `costly_factor` times as long.
    pub(crate) costly_share: f64,
    pub(crate) costly_factor: f64,
    /// How much slower the workers get for each queued call per worker.
    pub(crate) contention: f64,
    /// Only the first so many instances get calls.
    pub(crate) active_limiters: usize,
    pub(crate) priorities: Option<Priorities>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Backend {
    #[default]
    Normal,
    FailFast,
    Hang,
}

impl Phase {
    /// Whether a call would fail, as a rule, even if it were the only one.
    pub(crate) fn is_down(&self) -> bool {
        self.backend != Backend::Normal
            || self.workers == 0
            || self.error_rate == 1.0
            || self.service_median + self.extra_delay > self.timeout
    }

    /// The successes a second that a perfect limiter would get.
    pub(crate) fn best_goodput(&self) -> f64 {
        let mean_service = self.service_median
            * (self.service_sigma.powi(2) / 2.0).exp()
            * (1.0 + self.costly_share * (self.costly_factor - 1.0));
        let capacity =
            if self.backend == Backend::Normal { self.workers as f64 / mean_service } else { 0.0 };
        self.arrival_rate.min(capacity) * (1.0 - self.error_rate)
    }

    pub(crate) fn unloaded_p99(&self) -> f64 {
        const STANDARD_NORMAL_P99: f64 = 2.326;
        let Self { service_sigma: sigma, costly_share: share, costly_factor, .. } = *self;
        let cheap = STANDARD_NORMAL_P99 * sigma;
        // The logarithm of a service time is a mix of two normals, whose quantile lies between theirs.
        let beyond = |z: f64| libm::erfc(z / sigma / std::f64::consts::SQRT_2) / 2.0;
        let (mut low, mut high) =
            (cheap, cheap + if share > 0.0 { costly_factor.ln() } else { 0.0 });
        while high - low > 1e-6 {
            let middle = (low + high) / 2.0;
            let slower =
                (1.0 - share) * beyond(middle) + share * beyond(middle - costly_factor.ln());
            *if slower > 0.01 { &mut low } else { &mut high } = middle;
        }
        self.service_median * high.exp() + self.extra_delay
    }
}

impl Scenario {
    /// The integral of `rate` over the phases, between two times.
    pub(crate) fn integral(&self, from: f64, to: f64, rate: impl Fn(&Phase) -> f64) -> f64 {
        let ends = self.phases.iter().skip(1).map(|next| next.at).chain([to]);
        let spans = self.phases.iter().zip(ends);
        spans.map(|(phase, end)| rate(phase) * (end.min(to) - phase.at.max(from)).max(0.0)).sum()
    }

    /// Whether the backend is down, or fails more than it does at its best.
    pub(crate) fn is_fault(&self, phase: &Phase) -> bool {
        phase.is_down() || self.phases.iter().any(|other| other.error_rate < phase.error_rate)
    }

    /// When the first fault begins, and when the last one ends, if it does.
    pub(crate) fn fault(&self) -> Option<(f64, Option<f64>)> {
        let first = self.phases.iter().find(|phase| self.is_fault(phase))?;
        let last = self.phases.iter().rposition(|phase| self.is_fault(phase))?;
        Some((first.at, self.phases.get(last + 1).map(|next| next.at)))
    }
}
