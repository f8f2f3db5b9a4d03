use std::time::{Duration, SystemTime};

use seawall_bulkhead::internal::{Bounds, QueueLimits, Sizing};
use seawall_core::ConfigError;

use super::Inbound;
use super::settings::InboundSettings;
use crate::Rate;

/// Builds an [`Inbound`]. Whatever is not set keeps its default.
#[derive(Clone, Debug)]
#[must_use]
pub struct InboundBuilder {
    name: String,
    settings: InboundSettings,
    limit: Option<usize>,
    bounds: Bounds,
    wall_clock: Option<SystemTime>,
}

impl InboundBuilder {
    pub(super) fn new(name: String) -> Self {
        let (settings, bounds) = (InboundSettings::default(), Bounds::default());
        Self { name, settings, limit: None, bounds, wall_clock: None }
    }

    /// Fixes the most handlers that run at once, besides one upload whose body has just come. Default: it is learned.
    pub fn limit(mut self, limit: usize) -> Self {
        self.limit = Some(limit);
        self
    }

    /// The limit that it starts to learn from. Default: 20, or the nearest that the bounds allow.
    pub fn initial_limit(mut self, limit: usize) -> Self {
        self.bounds.initial = Some(limit);
        self
    }

    /// The least limit that it may learn. Default: 1.
    pub fn min_limit(mut self, limit: usize) -> Self {
        self.bounds.min = limit;
        self
    }

    /// The greatest limit that it may learn. Default: 1,000.
    pub fn max_limit(mut self, limit: usize) -> Self {
        self.bounds.max = limit;
        self
    }

    /// Lets a burst of up to `length` requests wait, each for up to `wait`. Under a lasting overload,
    /// far fewer wait. Default: 1,000 for 1 s.
    pub fn queue(mut self, length: usize, wait: Duration) -> Self {
        self.settings.pipeline.call.queue = QueueLimits { length, wait };
        self
    }

    /// The time from a request's arrival to its response's head. A request's own deadline can only
    /// shorten it. Default: 30 s. `Duration::MAX` means never.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.pipeline.call.timeout = timeout;
        self
    }

    /// The most handlers that may be waiting for a request's body. One more is shed. Default: 10,000.
    pub fn max_uploads(mut self, uploads: usize) -> Self {
        self.settings.clients.uploads = uploads;
        self
    }

    /// The most responses that may be streaming. One more is broken off. Default: 100,000.
    pub fn max_streams(mut self, streams: usize) -> Self {
        self.settings.clients.streams = streams;
        self
    }

    /// The most requests to take, from all callers together. One more is refused at once, with a 429 or
    /// RESOURCE_EXHAUSTED. Default: no bound.
    pub fn rate(mut self, rate: Rate) -> Self {
        self.settings.pipeline.rates.calls = Some(rate);
        self
    }

    /// As [`DownstreamBuilder::fleet_share`](crate::DownstreamBuilder::fleet_share).
    pub fn fleet_share(mut self, share: f64) -> Self {
        self.settings.pipeline.rates.fleet_share = Some(share);
        self
    }

    /// Whether to start in [shadow mode](Inbound::set_shadow). Default: no.
    pub fn shadow(mut self, shadow: bool) -> Self {
        self.settings.pipeline.shadow = shadow;
        self
    }

    /// What the wall clock reads as the inbound is built, for a repeatable test. A learned limit
    /// measures the server at moments that this clock decides. Default: the system's time.
    pub fn wall_clock(mut self, now: SystemTime) -> Self {
        self.wall_clock = Some(now);
        self
    }

    /// Builds the inbound.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or contradicts another.
    pub fn build(self) -> Result<Inbound, ConfigError> {
        let Self { name, mut settings, limit, bounds, wall_clock } = self;
        if let Some(limit) = limit {
            let alone = "left out when an adaptive limit's bounds are given";
            ConfigError::require(bounds == Bounds::default(), "limit", limit, alone)?;
        }
        settings.pipeline.sizing = limit.map_or(Sizing::Adaptive(bounds), Sizing::Fixed);
        settings.check().map(|()| settings.build(&name, wall_clock.unwrap_or_else(SystemTime::now)))
    }
}
