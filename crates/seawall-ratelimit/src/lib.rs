//! A rate limit: it admits so many calls in a period, and rejects the rest at once.
//!
//! ```
//! use seawall_core::{BoxError, Boxed, Rejected};
//! use seawall_ratelimit::{Rate, RateLimitLayer, RateLimiter};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), BoxError> {
//! let limiter = RateLimiter::new("search", Rate::per_minute(1));
//! let search = ServiceBuilder::new()
//!     .layer(RateLimitLayer::new(Boxed::new(), limiter))
//!     .service_fn(|word: &'static str| async move { Ok::<_, BoxError>(word.len()) });
//!
//! assert_eq!(search.clone().oneshot("quay").await?, 4);
//! let refused = search.oneshot("pier").await.unwrap_err();
//! assert_eq!(Rejected::find(&*refused).unwrap().retry_after().unwrap().as_secs(), 60);
//! # Ok(())
//! # }
//! ```
//!
//! [`RateLimitLayer::keyed`] gives each caller a limit of its own. To wait for a provider's quota, give
//! a `Downstream` a rate instead.
#![forbid(unsafe_code)]

mod layer;
mod limiter;
mod rate;
mod service;

pub use layer::{KeyedRateLimitLayer, RateLimitLayer};
pub use limiter::{RateLimiter, RateLimiterSnapshot};
pub use rate::Rate;
pub use service::{RateLimitFuture, RateLimitService};
