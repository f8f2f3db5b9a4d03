//! Shares overrides, outages and rates between the instances of a service, through Redis or Valkey.
//!
//! ```no_run
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), seawall::BoxError> {
//! # let registry = seawall::Registry::new();
//! let fleet = seawall_fleet::Fleet::join(&registry, "redis://127.0.0.1:6379", "checkout")?;
//! tokio::spawn(fleet.run());
//! # Ok(())
//! # }
//! ```
//!
//! - An [override](seawall::Downstream::set_override) on any instance reaches all of them.
//! - Each [snapshot](seawall::DownstreamSnapshot::fleet) shows how many have that downstream tripped.
//! - When a [quorum](Fleet::quorum) has, the others go half-open, and their own next call decides.
//! - A rate with a [`fleet_share`](seawall::DownstreamBuilder::fleet_share) is divided between them by demand.
//!
//! The URL may name one server, or several with `redis+sentinel://` or `redis+cluster://`.
//!
//! No call waits for the store. While it is away, each instance carries on alone.
//!
//! The feature `tls` allows `rediss://` URLs. It uses rustls with the system's roots, and the
//! crypto provider that you have installed.
#![forbid(unsafe_code)]

mod backoff;
mod error;
mod fleet;
mod link;
mod member;
mod overrides;
mod quorum;
mod shares;
mod status;
mod store;

pub use error::JoinError;
pub use fleet::Fleet;
