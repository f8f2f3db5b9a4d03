use std::sync::Arc;
use std::time::SystemTime;

use seawall_core::ConfigError;

use super::{Adaptive, Bounds, Controller};
use crate::Bulkhead;
use crate::limiter::Limiter;

/// Builds an [adaptive](Bulkhead::adaptive) bulkhead.
#[derive(Clone, Debug)]
#[must_use]
pub struct AdaptiveBuilder {
    name: Arc<str>,
    pub(crate) bounds: Bounds,
    wall_clock: Option<SystemTime>,
}

impl AdaptiveBuilder {
    pub(crate) fn new(name: Arc<str>) -> Self {
        Self { name, bounds: Bounds::default(), wall_clock: None }
    }

    /// The limit that it starts from. Default: 20, or the nearest that the bounds allow.
    pub fn initial_limit(self, limit: usize) -> Self {
        Self { bounds: Bounds { initial: Some(limit), ..self.bounds }, ..self }
    }

    /// The least that it may cut to. Default: 1.
    pub fn min_limit(self, min_limit: usize) -> Self {
        Self { bounds: Bounds { min: min_limit, ..self.bounds }, ..self }
    }

    /// The most that it may grow to, and so the most that a hung dependency can hold. Default: 1,000.
    pub fn max_limit(self, max_limit: usize) -> Self {
        Self { bounds: Bounds { max: max_limit, ..self.bounds }, ..self }
    }

    /// What the wall clock reads as the bulkhead is built, for a repeatable simulation. Default: the
    /// system's time.
    ///
    /// Instances that share a dependency measure it together, at moments that this clock decides.
    pub fn wall_clock(self, now: SystemTime) -> Self {
        Self { wall_clock: Some(now), ..self }
    }

    /// Builds the bulkhead.
    ///
    /// # Errors
    ///
    /// Unless 1 ≤ `min_limit` ≤ `initial_limit` ≤ `max_limit`.
    pub fn build(self) -> Result<Bulkhead, ConfigError> {
        self.bounds.check()?;
        let wall_clock = self.wall_clock.unwrap_or_else(SystemTime::now);
        let since_epoch = wall_clock.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let adaptive = Adaptive::new(Controller::new(self.bounds, since_epoch));
        Ok(Bulkhead(Arc::new(Limiter::adaptive(self.name, adaptive))))
    }
}
