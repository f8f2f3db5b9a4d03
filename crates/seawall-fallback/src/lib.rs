//! A fallback: it answers in a dependency's place when a call fails or is rejected.
//!
//! ```
//! use seawall_core::{BoxError, Boxed};
//! use seawall_fallback::FallbackLayer;
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! let recommendations = ServiceBuilder::new()
//!     .layer(FallbackLayer::new(Boxed::new(), |_failure| async { Ok(vec!["Harbour Inn"]) }))
//!     .service_fn(|_user: u32| async { Err::<Vec<&str>, _>("connection refused") });
//!
//! assert_eq!(recommendations.oneshot(7).await?, ["Harbour Inn"]);
//! # Ok(())
//! # }
//! ```
//!
//! [`FallbackLayer`] lists the kinds of fallback.
#![forbid(unsafe_code)]

mod answers;
mod counter;
mod failure;
mod future;
mod handler;
mod last_good;
mod layer;
mod remedy;
mod service;

pub use counter::FallbackCounter;
pub use failure::Failure;
pub use future::FallbackFuture;
pub use handler::{Handler, WithRequest};
pub use last_good::LastGood;
pub use layer::FallbackLayer;
pub use remedy::{Remedy, RemedyFor};
pub use service::FallbackService;

/// For Seawall's own crates. This is not public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::answers::{Answers, Start, Starts};
    pub use crate::remedy::Recovery;
}
