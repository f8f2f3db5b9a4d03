//! The protocols that fit Seawall's layers to HTTP clients and servers.
//!
//! | Protocol | For | Feature |
//! | --- | --- | --- |
//! | [`HttpClient`] | hyper, and any other client of `http` types | |
//! | `Reqwest` | `reqwest::Client` | `reqwest` |
//! | `Axum` | routers and handlers | `axum` |
//! | `GrpcClient`, `GrpcServer` | tonic's channels and servers | `grpc` |
//!
//! Under each, a call lasts until its body ends: that is when its permits are freed, and a body
//! that breaks or stalls is a failure.
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "axum")]
mod axum;
mod body;
mod client;
mod failed;
#[cfg(feature = "grpc")]
mod grpc;
#[cfg(feature = "grpc")]
mod grpc_status;
mod judge;
pub mod key;
mod message;
mod origin;
mod rates;
mod record;
#[cfg(any(feature = "axum", feature = "grpc"))]
mod refusal;
mod replay;
#[cfg(feature = "reqwest")]
mod reqwest;
#[cfg(feature = "reqwest")]
mod reqwest_errors;
mod serve;
mod stale;
mod track;
mod watch;
mod whole_body;
mod wire;

#[cfg(feature = "axum")]
pub use self::axum::Axum;
pub use self::body::Body;
pub use self::client::HttpClient;
pub use self::failed::FailedResponse;
#[cfg(feature = "grpc")]
pub use self::grpc::{GrpcClient, GrpcServer};
pub use self::message::HttpProtocol;
pub use self::origin::Origin;
#[cfg(feature = "reqwest")]
pub use self::reqwest::Reqwest;
pub use self::serve::ServerProtocol;
pub use self::stale::{Stale, StaleLayer};
pub use self::whole_body::{WholeBodyFuture, WholeBodyLayer, WholeBodyService};
pub use self::wire::Propagates;

/// The one way in for `seawall`, which pins this crate's exact version. It is not public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::serve::{claimed_priority, mark_as_shed, scope_body};
    pub use crate::watch::watch_incoming;

    #[cfg(feature = "grpc")]
    pub type GrpcRequest = http::Request<tonic::body::Body>;
}
