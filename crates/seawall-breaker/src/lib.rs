//! A circuit breaker: it stops calling a dependency that is failing, and tries it again later.
//!
//! ```
//! use seawall_breaker::{CircuitBreaker, CircuitBreakerLayer, State};
//! use seawall_core::{BoxError, Boxed};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! let breaker = CircuitBreaker::new("pricing");
//! let pricing = ServiceBuilder::new()
//!     .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
//!     .service_fn(|nights: u32| async move { Ok::<_, BoxError>(nights * 120) });
//!
//! assert_eq!(pricing.oneshot(2).await?, 240);
//! assert_eq!(breaker.state(), State::Closed);
//! # Ok(())
//! # }
//! ```
//!
//! [`CircuitBreaker::new`] has defaults that need no tuning, and [`CircuitBreaker::builder`] takes
//! rules of your own.
#![forbid(unsafe_code)]

mod builder;
mod circuit;
mod cooldown;
mod future;
mod handle;
#[doc(hidden)]
pub mod internal;
mod keyed;
mod layer;
mod report;
mod rules;
mod service;
mod summary;
mod trip;

pub use builder::CircuitBreakerBuilder;
pub use cooldown::Cooldown;
pub use future::CircuitBreakerFuture;
pub use handle::CircuitBreaker;
pub use keyed::KeyedCircuitBreakerLayer;
pub use layer::CircuitBreakerLayer;
pub use report::{
    Cause, CircuitBreakerSnapshot, Counts, Override, OverrideSnapshot, State, Totals, Transition,
};
pub use service::CircuitBreakerService;
pub use trip::{Trip, Window};
