//! Tower middleware that stops one sick dependency from taking a service down. A
//! [`CircuitBreaker`] stops calling it, a [`Bulkhead`] caps what it can hold, and a
//! [`FallbackLayer`] answers in its place.
//!
//! ```
//! use std::time::Duration;
//!
//! use seawall::{BoxError, Boxed, Downstream, FallbackLayer};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), BoxError> {
//! let hung = tower::service_fn(|_hotel: u32| std::future::pending::<Result<&str, BoxError>>());
//!
//! let maps = Downstream::builder("maps").limit(60).timeout(Duration::from_millis(500)).build()?;
//! let client = ServiceBuilder::new()
//!     .layer(FallbackLayer::new(Boxed::new(), |_failure| async { Ok("no map today") }))
//!     .layer(maps.layer(Boxed::new()))
//!     .service(hung);
//!
//! assert_eq!(client.oneshot(7).await?, "no map today");
//! # Ok(())
//! # }
//! ```
//!
//! A [`Downstream`] is a breaker, a bulkhead and a timeout in the right order. Each is also a layer
//! of its own: [`CircuitBreakerLayer`], [`BulkheadLayer`] and [`TimeoutLayer`].
//!
//! An [`Inbound`] protects a server from its own callers, and a [`Scope`] gives calls a deadline and a
//! [`Priority`]. A [`Rate`] bounds the calls of either, or of a [`RateLimitLayer`].
//!
//! The first argument of each layer is its [protocol], which says what a failure is and how a
//! rejection is delivered. No feature is on by default.
//!
//! | Protocol | For | Feature |
//! | --- | --- | --- |
//! | [`Boxed`] | any service, with `BoxError` | |
//! | [`Typed`] | any service, with your own error, `tonic::Status` or `anyhow::Error` | `grpc`, `anyhow` |
//! | [`Wrapped`] | any service or closure, with its error kept in a [`CallError`] | |
//! | `HttpClient` | hyper and other `http` clients | `http` |
//! | `Reqwest` | `reqwest::Client` | `reqwest` |
//! | `Axum` | routers and handlers | `axum` |
//! | `GrpcClient`, `GrpcServer` | tonic's channels and servers | `grpc` |
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "config")]
mod config;
mod downstream;
mod endpoints;
mod fault;
mod fleet;
mod inbound;
mod journal;
mod meter;
#[cfg(feature = "config")]
mod registry;
mod retry;

#[cfg(feature = "config")]
pub use self::config::{Config, LoadError};
pub use self::downstream::{
    AttemptReport, Downstream, DownstreamBuilder, DownstreamLayer, DownstreamSnapshot,
    DownstreamTotals, KeyedDownstreamLayer, LatencySnapshot,
};
pub use self::endpoints::{EndpointSnapshot, Endpoints};
pub use self::fault::{Fault, FaultSnapshot};
pub use self::fleet::FleetView;
#[cfg(feature = "http")]
pub use self::inbound::InboundLayer;
pub use self::inbound::{Inbound, InboundBuilder, InboundSnapshot, InboundTotals};
pub use self::journal::{Event, EventKind, Health};
pub use self::meter::{BucketSnapshot, RateSnapshot};
#[cfg(feature = "config")]
pub use self::registry::{Change, Registry};
pub use self::retry::{Hedge, Retries, RetryPolicy};
#[cfg(feature = "grpc")]
pub use seawall_http::{GrpcClient, GrpcServer};

pub use seawall_breaker::{
    Cause, CircuitBreaker, CircuitBreakerBuilder, CircuitBreakerLayer, CircuitBreakerSnapshot,
    Cooldown, Counts, KeyedCircuitBreakerLayer, Override, OverrideSnapshot, State, Totals,
    Transition, Trip, Window,
};
pub use seawall_bulkhead::{
    AdaptiveBuilder, Bulkhead, BulkheadLayer, BulkheadSnapshot, KeyedBulkheadLayer,
    KeyedQueueLayer, Pool, PoolBuilder, PoolSnapshot, QueueLayer,
};
pub use seawall_core::{
    Attempts, BoxError, Boxed, CallError, Charge, ConfigError, Degraded, FailureKind, Keyed,
    KeyedSnapshot, Lease, Outcome, Permit, Priority, Protocol, Reason, Rejectable, Rejected, Scope,
    TimedOut, Typed, Verdict, Wrapped,
};
pub use seawall_fallback::{Failure, FallbackCounter, FallbackLayer};
#[cfg(feature = "axum")]
pub use seawall_http::Axum;
#[cfg(feature = "reqwest")]
pub use seawall_http::Reqwest;
#[cfg(feature = "http")]
pub use seawall_http::{Body, FailedResponse, HttpClient, Origin, StaleLayer, WholeBodyLayer};
pub use seawall_ratelimit::{
    KeyedRateLimitLayer, Rate, RateLimitLayer, RateLimiter, RateLimiterSnapshot,
};
pub use seawall_timeout::TimeoutLayer;

/// For Seawall's own crates, which pin this one's exact version. It is not public API.
#[doc(hidden)]
pub mod internal {
    #[cfg(feature = "config")]
    pub use seawall_core::internal::parse_time;
    pub use seawall_core::internal::{brief, excerpt};

    pub use crate::downstream::{
        FleetHooks, KeyReading, Observed, OverrideChange, Reading, SharesRate,
    };
    #[cfg(feature = "config")]
    pub use crate::fleet::FleetLink;
    pub use crate::journal::{BOUNDS, Buckets, Calls, Observation, Past, SLOT};
    pub use crate::meter::Demand;
    #[cfg(feature = "config")]
    pub use crate::registry::simulated_registry;
}

pub mod protocol {
    //! The traits behind the protocols, for code that is generic over them. Only Seawall implements
    //! them, and their methods are not public API.

    pub use seawall_core::protocol::{
        ByClosure, ByDefault, Judges, Recover, Replays, TimesOut, Wraps,
    };

    pub use crate::retry::{Costed, Marked, Replay, ReplayByProtocol, ReplayWith, Watching};
    #[cfg(feature = "http")]
    pub use {
        crate::retry::Propagating,
        seawall_http::{HttpProtocol, Propagates, ServerProtocol},
    };
}

pub mod key {
    //! What a [`Keyed`](crate::Keyed) takes and holds.
    //!
    //! The ready-made keys for HTTP are the client's address, and `String`s of at most 260 bytes. A
    //! request whose key is missing, empty, longer or not text goes to the overflow.

    pub use seawall_core::{KeyOf, Keyable, PerKey};
    #[cfg(feature = "http")]
    pub use seawall_http::key::*;
}

pub mod remedy {
    //! The kinds of fallback, for naming a [`FallbackLayer`](crate::FallbackLayer)'s type.

    pub use seawall_fallback::{Handler, LastGood, Remedy, RemedyFor, WithRequest};
    #[cfg(feature = "http")]
    pub use seawall_http::Stale;
}

pub mod service {
    //! The services that the layers make, for naming one in a struct's field.

    pub use seawall_breaker::CircuitBreakerService;
    pub use seawall_bulkhead::{BulkheadService, QueueService};
    pub use seawall_core::KeyedService;
    pub use seawall_fallback::FallbackService;
    #[cfg(feature = "http")]
    pub use seawall_http::WholeBodyService;
    pub use seawall_ratelimit::RateLimitService;
    pub use seawall_timeout::TimeoutService;

    pub use crate::downstream::{BalancedService, DownstreamService};
    #[cfg(feature = "http")]
    pub use crate::inbound::InboundService;
}

pub mod future {
    //! The futures that the services and handles return.

    pub use seawall_breaker::CircuitBreakerFuture;
    pub use seawall_bulkhead::{Acquire, BulkheadFuture, QueueFuture};
    pub use seawall_core::{KeyedFuture, Scoped};
    pub use seawall_fallback::FallbackFuture;
    #[cfg(feature = "http")]
    pub use seawall_http::WholeBodyFuture;
    pub use seawall_ratelimit::RateLimitFuture;
    pub use seawall_timeout::TimeoutFuture;

    pub use crate::downstream::{CallFuture, DownstreamFuture, RunFuture};
    #[cfg(feature = "http")]
    pub use crate::inbound::InboundFuture;
    #[cfg(feature = "config")]
    pub use crate::registry::Watch;
}
