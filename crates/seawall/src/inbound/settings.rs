//! An inbound's settings. As with a downstream's, each is kept only by its owner.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use seawall_breaker::internal::TripRules;
use seawall_bulkhead::Bulkhead;
use seawall_bulkhead::internal::{Bounds, Client, QueueLimits, Sizing};
use seawall_core::ConfigError;

use super::{Inbound, Parts};
use crate::Downstream;
use crate::downstream::Settings;

/// Longer than a downstream's, so that a handler's own calls time out first.
const TIMEOUT: Duration = Duration::from_secs(30);

/// What a burst may use. Under a lasting overload the queue is kept far shorter.
const QUEUE: QueueLimits = QueueLimits { length: 1_000, wait: Duration::from_secs(1) };

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct InboundSettings {
    pub(crate) pipeline: Settings,
    pub(crate) clients: ClientLimits,
}

/// The most requests that may be waiting for their clients.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ClientLimits {
    pub(crate) uploads: usize,
    pub(crate) streams: usize,
}

impl Default for ClientLimits {
    fn default() -> Self {
        Self { uploads: 10_000, streams: 100_000 }
    }
}

impl Default for InboundSettings {
    fn default() -> Self {
        let mut pipeline =
            Settings { sizing: Sizing::Adaptive(Bounds::default()), ..Settings::default() };
        (pipeline.call.timeout, pipeline.call.queue) = (TIMEOUT, QUEUE);
        pipeline.breaker.trip = TripRules::NONE;
        Self { pipeline, clients: ClientLimits::default() }
    }
}

impl InboundSettings {
    pub(super) fn is_adaptive(&self) -> bool {
        matches!(self.pipeline.sizing, Sizing::Adaptive(_))
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let ClientLimits { uploads, streams } = self.clients;
        ConfigError::require(uploads > 0, "max_uploads", uploads, "at least 1")?;
        ConfigError::require(streams > 0, "max_streams", streams, "at least 1")?;
        if let Sizing::Fixed(limit) = self.pipeline.sizing {
            ConfigError::require(limit > 0, "limit", limit, "at least 1")?;
        }
        Settings { breaker: Default::default(), ..self.pipeline }.check()
    }

    /// A fixed limit is an adaptive one with no room to move, so a running inbound can switch between them.
    fn bounds(&self) -> Bounds {
        match self.pipeline.sizing {
            Sizing::Adaptive(bounds) => bounds,
            Sizing::Fixed(limit) | Sizing::Pooled(limit) => {
                Bounds { initial: None, min: limit, max: limit }
            }
        }
    }

    /// They must have been checked.
    pub(crate) fn build(self, name: &str, wall_clock: SystemTime) -> Inbound {
        let limit = Client::for_server(self.bounds().build(name, wall_clock));
        let inbound = Inbound(Arc::new(Parts {
            #[cfg(feature = "http")]
            shed_log: Default::default(),
            pipeline: Downstream::builder(name).build_with(self.pipeline, limit),
            uploads: Bulkhead::new(name, self.clients.uploads),
            streams: Bulkhead::new(name, self.clients.streams),
            #[cfg(feature = "http")]
            spare: Bulkhead::new(name, 1),
            #[cfg(feature = "http")]
            turns: Default::default(),
            counters: Default::default(),
            shadowed_by_key: Default::default(),
        }));
        inbound.set_shadow(self.pipeline.shadow);
        inbound
    }
}

impl Inbound {
    pub(crate) fn settings(&self) -> InboundSettings {
        let Parts { pipeline, uploads, streams, .. } = &*self.0;
        let mut pipeline = pipeline.settings();
        if let Sizing::Adaptive(Bounds { min, max, initial: None }) = pipeline.sizing
            && min == max
        {
            pipeline.sizing = Sizing::Fixed(max);
        }
        let clients = ClientLimits { uploads: uploads.limit(), streams: streams.limit() };
        InboundSettings { pipeline, clients }
    }

    /// The settings must have been checked.
    #[cfg(feature = "config")]
    pub(crate) fn reconfigure(&self, settings: InboundSettings) {
        let sizing = Sizing::Adaptive(settings.bounds());
        self.0.pipeline.reconfigure(Settings { sizing, ..settings.pipeline });
        self.0.uploads.set_limit(settings.clients.uploads);
        self.0.streams.set_limit(settings.clients.streams);
        self.set_shadow(settings.pipeline.shadow);
    }
}
