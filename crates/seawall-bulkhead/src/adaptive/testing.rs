//! What the tests of the pure parts share.

use std::time::Duration;

use seawall_core::internal::Time;

use super::round::{Latency, Stats};

pub(super) fn at(millis: u64) -> Time {
    Time::ZERO + Duration::from_millis(millis)
}

#[track_caller]
pub(super) fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");
}

pub(super) fn latency(level: f64, noise: f64) -> Latency {
    Latency { level, noise, samples: 100.0, queueing: 0.0 }
}

/// A round that holds calls back, with `load` in flight, `millis` of latency and no failures.
pub(super) fn round(load: f64, millis: f64) -> Stats {
    let level = (millis / 1e3).ln();
    Stats {
        latency: Some(Latency { level, noise: 0.01, samples: 1600.0, queueing: 0.0 }),
        in_flight: load,
        peak: load,
        held_back: 0.5,
        failed: 0.0,
        timed_out: 0.0,
        loss_noise: 0.0,
        is_runtime_busy: false,
        calls: 1600,
    }
}
