//! A run over time, in a fixed number of points, for the chart.

use seawall::{CircuitBreaker, State};

use crate::subject::Instance;

const POINTS: usize = 200;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Point {
    pub(crate) at: f64,
    /// Calls a second since the point before.
    pub(crate) offered: f64,
    pub(crate) succeeded: f64,
    pub(crate) mean_latency: Option<f64>,
    /// Over all instances.
    pub(crate) limit: Option<f64>,
    pub(crate) in_flight: f64,
    /// The first instance's.
    pub(crate) baseline: Option<f64>,
    pub(crate) breaker: Option<State>,
}

#[derive(Debug, Default)]
pub(crate) struct Timeline {
    step: f64,
    pub(crate) points: Vec<Point>,
    arrivals: f64,
    successes: f64,
    ends: f64,
    latency_sum: f64,
}

impl Timeline {
    pub(crate) fn new(duration: f64) -> Self {
        Self { step: duration / POINTS as f64, ..Self::default() }
    }

    pub(crate) fn step(&self) -> f64 {
        self.step
    }

    pub(crate) fn arrival(&mut self) {
        self.arrivals += 1.0;
    }

    pub(crate) fn end(&mut self, latency: f64, succeeded: bool) {
        self.successes += f64::from(u8::from(succeeded));
        self.ends += 1.0;
        self.latency_sum += latency;
    }

    /// Closes a point, and returns the time of the next.
    pub(crate) fn sample(&mut self, instances: &[Instance], in_flight: usize) -> Option<f64> {
        let Self { step, mut points, arrivals, successes, ends, latency_sum } =
            std::mem::take(self);
        let at = step * (points.len() + 1) as f64;
        let first = &instances[0];
        points.push(Point {
            at,
            offered: arrivals / step,
            succeeded: successes / step,
            mean_latency: (ends > 0.0).then(|| latency_sum / ends),
            limit: instances.iter().map(|it| Some(it.bulkhead()?.limit() as f64)).sum(),
            in_flight: in_flight as f64,
            baseline: first
                .bulkhead()
                .and_then(|it| it.snapshot().baseline)
                .map(|it| it.as_secs_f64()),
            breaker: first.breaker().map(CircuitBreaker::state),
        });
        *self = Self { step, points, ..Self::default() };
        (self.points.len() < POINTS).then_some(at + step)
    }
}
