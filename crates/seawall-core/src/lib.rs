//! The vocabulary that Seawall's layers share: how a call ended ([`Outcome`]), the right to make
//! one ([`Permit`]), why one was not made ([`Rejected`]), and the [`Protocol`] that ties these to
//! a service's own types.
//!
//! Most programs depend on the `seawall` crate, which re-exports all of this.
#![forbid(unsafe_code)]

mod attempts;
mod charge;
mod config_error;
mod degraded;
mod keyed;
mod outcome;
mod permit;
pub mod protocol;
mod rejected;
mod scope;
#[cfg(feature = "grpc")]
mod status;
mod timed_out;

#[doc(hidden)]
pub mod internal;

pub use attempts::Attempts;
pub use charge::Charge;
pub use config_error::ConfigError;
pub use degraded::{Degraded, FailureKind};
pub use keyed::{KeyOf, Keyable, Keyed, KeyedFuture, KeyedService, KeyedSnapshot, Lease, PerKey};
pub use outcome::{Outcome, Verdict};
pub use permit::Permit;
pub use protocol::{Boxed, CallError, Protocol, Rejectable, Typed, Wrapped};
pub use rejected::{Reason, Rejected};
pub use scope::{Priority, Scope, Scoped};
pub use timed_out::TimedOut;

/// The error of the protocols that accept any error. It is the same type as `tower::BoxError`.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
