//! One handle for all that protects a server from its callers.
//!
//! Its requests take a downstream's path, with the handler for the dependency and a breaker that has no
//! rules. This module adds its [`settings`], its [`totals`], and the layer that reads a request's head.

mod builder;
#[cfg(feature = "http")]
mod future;
#[cfg(feature = "http")]
mod layer;
mod settings;
mod totals;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall_bulkhead::Bulkhead;
use seawall_core::internal::sync::Counter;
use seawall_core::{ConfigError, Priority};

pub use self::builder::InboundBuilder;
#[cfg(feature = "config")]
pub(crate) use self::settings::{ClientLimits, InboundSettings};
use self::totals::Counters;
pub use self::totals::InboundTotals;
#[cfg(feature = "http")]
pub use self::{
    future::InboundFuture,
    layer::{InboundLayer, InboundService},
};
use crate::downstream::{Observed, SharesRate};
use crate::journal::{Buckets, Past};
use crate::meter::Demand;
use crate::{Downstream, Event, Health, LatencySnapshot, Rate, RateSnapshot};

/// Keeps a server alive under overload. It runs as many requests as the server can bear, sheds the
/// rest from the lowest [`Priority`] up, and starts none whose deadline has passed. Clones share their state.
///
/// ```
/// # #[cfg(feature = "axum")] {
/// use axum::{Router, routing::get};
/// use seawall::{Axum, Inbound, Priority};
///
/// let api = Inbound::new("api");
/// let layer = api
///     .layer(Axum::new())
///     .priority(|request| if request.method == "POST" { Priority::Critical } else { Priority::Normal })
///     .exempt(|request| request.uri.path() == "/healthz");
/// let app: Router = Router::new().route("/", get(async || "hello")).layer(layer);
/// # }
/// ```
///
/// Each request runs in a [`Scope`](crate::Scope), so the calls that its handler makes share its
/// deadline and its priority.
#[derive(Clone)]
pub struct Inbound(Arc<Parts>);

struct Parts {
    pipeline: Downstream,
    /// The requests that are waiting for their clients, and so hold none of the pipeline's permits.
    uploads: Bulkhead,
    streams: Bulkhead,
    /// One more permit, for an upload that comes back to find none free.
    #[cfg(feature = "http")]
    spare: Bulkhead,
    #[cfg(feature = "http")]
    turns: crate::downstream::Turns,
    counters: Counters,
    shadowed_by_key: Counter,
    #[cfg(feature = "http")]
    shed_log: seawall_core::internal::Throttle,
}

impl Inbound {
    /// An adaptive limit, a queue that stays short under overload, and a timeout of 30 s.
    pub fn new(name: impl fmt::Display) -> Self {
        Self::builder(name).build().expect("the defaults are valid")
    }

    /// Starts one with settings of your own.
    pub fn builder(name: impl fmt::Display) -> InboundBuilder {
        InboundBuilder::new(name.to_string())
    }

    /// Its name, as it appears in metrics and logs.
    pub fn name(&self) -> &str {
        self.0.pipeline.name()
    }

    /// In shadow mode it counts the requests that its limit or a rate would have refused, and runs them. Deadlines
    /// still apply. This lasts until a registry next applies a config.
    pub fn set_shadow(&self, shadow: bool) {
        self.0.pipeline.set_shadow(shadow);
        self.0.uploads.set_shadow(shadow);
        self.0.streams.set_shadow(shadow);
    }

    /// Changes its [`rate`](InboundBuilder::rate), or with `None` removes it. This lasts until a registry
    /// next applies a config.
    ///
    /// # Errors
    ///
    /// If the rate or its burst is zero.
    pub fn set_rate(&self, rate: impl Into<Option<Rate>>) -> Result<(), ConfigError> {
        self.0.pipeline.set_rate(rate)
    }

    /// What its callers have got in about the last 15 s in which there were any.
    pub fn health(&self) -> Health {
        self.0.pipeline.health()
    }

    /// Its last 50 reloads and changes of mode, oldest first.
    pub fn events(&self) -> Vec<Event> {
        let own = |event: Event| Event { downstream: None, inbound: event.downstream, ..event };
        self.0.pipeline.events().into_iter().map(own).collect()
    }

    #[cfg(feature = "config")]
    pub(crate) fn pipeline(&self) -> &Downstream {
        &self.0.pipeline
    }

    /// Its load and its counts now.
    pub fn snapshot(&self) -> InboundSnapshot {
        let Parts { pipeline, uploads, streams, counters, shadowed_by_key, .. } = &*self.0;
        let now = pipeline.snapshot();
        let (uploads, streams) = (uploads.snapshot(), streams.snapshot());
        InboundSnapshot {
            limit: now.bulkhead.limit,
            adaptive: self.settings().is_adaptive(),
            in_flight: now.bulkhead.in_flight,
            waiting: now.bulkhead.waiting,
            uploads: uploads.in_flight,
            streams: streams.in_flight,
            shadow: now.bulkhead.shadow,
            shadowed: now.bulkhead.shadowed
                + uploads.shadowed
                + streams.shadowed
                + now.shadowed_rate_limited
                + shadowed_by_key.get(),
            rate: now.rate,
            streams_refused: streams.rejected_full,
            timeout: now.timeout,
            latency: now.latency,
            by_priority: Priority::ALL.map(|priority| counters.read(priority)),
        }
    }
}

impl Observed for Inbound {
    fn past(&self) -> (Health, Past) {
        self.0.pipeline.past()
    }

    fn histograms(&self) -> [Buckets; 2] {
        self.0.pipeline.histograms()
    }
}

impl SharesRate for Inbound {
    fn demand(&self) -> Option<Demand> {
        self.0.pipeline.demand()
    }

    fn grant(&self, share: f64) {
        self.0.pipeline.grant(share);
    }
}

impl fmt::Debug for Inbound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbound").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// An [`Inbound`] at one moment. The counts run from when it was built, and leave out exempt requests.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct InboundSnapshot {
    /// The most handlers that it runs at once.
    pub limit: usize,
    /// Whether it learns that limit.
    pub adaptive: bool,
    /// The handlers that hold a permit.
    pub in_flight: usize,
    /// The requests in its queue.
    pub waiting: usize,
    /// The handlers that have had to wait for a request's body, and have not yet answered.
    pub uploads: usize,
    /// The responses that are streaming.
    pub streams: usize,
    /// Whether it is in shadow mode.
    pub shadow: bool,
    /// Requests that it would have shed or found over a rate, but for shadow mode.
    pub shadowed: u64,
    /// Its own rate, if it has one.
    pub rate: Option<RateSnapshot>,
    /// Responses that it broke off because it had too many streams.
    pub streams_refused: u64,
    /// The most time that a request gets until its response's head. `Duration::MAX` means no limit.
    pub timeout: Duration,
    /// How long its recent handlers took, without the queue.
    pub latency: LatencySnapshot,
    by_priority: [InboundTotals; Priority::ALL.len()],
}

impl InboundSnapshot {
    /// How its requests have ended.
    pub fn totals(&self) -> InboundTotals {
        self.by_priority.into_iter().fold(InboundTotals::default(), |sum, it| sum + it)
    }

    /// How those of one priority have.
    pub fn totals_of(&self, priority: Priority) -> InboundTotals {
        self.by_priority[priority as usize]
    }
}
