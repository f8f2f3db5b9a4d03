//! A limit that learns from latency.
//!
//! It holds mean latency a little above a [baseline], judging one [round] of calls at a time. It
//! [cuts](steering) only when the limit is what holds calls back, or a queue is evident. While it is
//! shedding anyway, it measures the baseline again with a short [dip](dips).
//!
//! All but this file and the builder are pure: they are handed the time, and return decisions.

mod baseline;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod bounds;
mod builder;
mod controller;
mod dips;
mod hung;
mod round;
mod steering;

use seawall_core::internal::Clock;
use seawall_core::internal::sync::{AtomicUsize, Mutex, Ordering};

pub use self::bounds::Bounds;
pub use self::builder::AdaptiveBuilder;
pub(crate) use self::controller::Controller;

/// A [`Controller`] made safe to share.
#[derive(Debug)]
pub(crate) struct Adaptive {
    controller: Mutex<Controller>,
    /// The controller's latest decision. Whoever applies it reads it under the ledger's lock, so an
    /// older one is never applied last. `Relaxed`, because that lock orders it.
    limit: AtomicUsize,
    clock: Clock,
}

impl Adaptive {
    fn new(controller: Controller) -> Self {
        let limit = AtomicUsize::new(controller.limit());
        Self { controller: Mutex::new(controller), limit, clock: Clock::start() }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed)
    }

    /// Returns what `act` does, and whether the limit changed.
    pub(crate) fn update<T>(&self, act: impl FnOnce(&mut Controller) -> T) -> (T, bool) {
        let now = self.clock.now();
        let mut controller = self.controller.lock();
        controller.advance(now);
        let output = act(&mut controller);
        let (limit, before) = (controller.limit(), self.limit());
        self.limit.store(limit, Ordering::Relaxed);
        (output, limit != before)
    }
}

/// What the tests of the pure parts share.
#[cfg(test)]
mod testing {
    use std::time::Duration;

    use seawall_core::internal::Time;

    pub(super) fn at(millis: u64) -> Time {
        Time::ZERO + Duration::from_millis(millis)
    }

    #[track_caller]
    pub(super) fn assert_near(found: f64, expected: f64) {
        assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");
    }
}
