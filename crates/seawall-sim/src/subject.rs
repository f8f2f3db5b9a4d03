//! What is under test: a real downstream for each simulated instance.

use std::str::FromStr;
use std::time::{Duration, SystemTime};

use seawall::internal::simulated_registry;
use seawall::{AdaptiveBuilder, Bulkhead, CircuitBreaker, Config, Downstream, Override};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Limit {
    Adaptive,
    None,
    Fixed(usize),
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.to_lowercase().as_str() {
            "adaptive" => Ok(Self::Adaptive),
            "none" => Ok(Self::None),
            number => (number.parse().ok().filter(|&limit| limit > 0).map(Self::Fixed))
                .ok_or("it must be `adaptive`, `none` or a whole number above 0"),
        }
    }
}

/// How to build each instance.
#[derive(Clone, Debug)]
pub(crate) enum Subject {
    Plain { limit: Limit, adaptive: AdaptiveBuilder, breaker: bool },
    Configured { config: Box<Config>, name: String },
}

pub(crate) struct Instance {
    pub(crate) downstream: Downstream,
    has_breaker: bool,
    has_limit: bool,
}

impl Subject {
    pub(crate) fn instance(&self, seed: u64, wall_clock: SystemTime) -> Instance {
        const CHECKED: &str = "the settings were checked when they were read";
        match self {
            Self::Plain { limit, adaptive, breaker } => {
                let builder = Downstream::builder("simulated").timeout(Duration::MAX);
                let bulkhead = match limit {
                    Limit::Adaptive => {
                        adaptive.clone().wall_clock(wall_clock).build().expect(CHECKED)
                    }
                    Limit::Fixed(limit) => Bulkhead::new("simulated", *limit),
                    Limit::None => Bulkhead::new("simulated", usize::MAX),
                };
                let downstream =
                    builder.bulkhead(bulkhead).breaker(|it| it.seed(seed)).build().expect(CHECKED);
                if !breaker {
                    downstream.set_override(Override::Closed, Duration::MAX);
                }
                Instance {
                    downstream,
                    has_breaker: *breaker,
                    has_limit: !matches!(limit, Limit::None),
                }
            }
            Self::Configured { config, name } => {
                let registry = simulated_registry(config, seed, wall_clock).expect(CHECKED);
                let downstream = registry.downstream(name).expect(CHECKED);
                Instance { downstream, has_breaker: true, has_limit: true }
            }
        }
    }

    /// Whether a call can wait on a timer of the downstream's own.
    pub(crate) fn has_timers(&self) -> bool {
        matches!(self, Self::Configured { .. })
    }
}

impl Instance {
    pub(crate) fn breaker(&self) -> Option<&CircuitBreaker> {
        self.has_breaker.then(|| self.downstream.breaker())
    }

    pub(crate) fn bulkhead(&self) -> Option<&Bulkhead> {
        self.has_limit.then(|| self.downstream.bulkhead())
    }
}
