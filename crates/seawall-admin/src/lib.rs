//! Prometheus metrics, admin routes and a dashboard for a [`Registry`](seawall::Registry), as an
//! axum router to mount at any prefix.
//!
//! ```
//! use seawall::{Downstream, Registry};
//! use seawall_admin::Admin;
//!
//! let registry = Registry::new();
//! registry.add(&Downstream::new("maps"))?;
//!
//! let admin = Admin::new(&registry).token(std::env::var("ADMIN_TOKEN").unwrap_or_default());
//! let app: axum::Router = axum::Router::new().nest_service("/admin", admin.router());
//! # Ok::<(), seawall::ConfigError>(())
//! ```
//!
//! | Route | Answer |
//! | --- | --- |
//! | `GET /` | The dashboard. |
//! | `GET /metrics` | Prometheus text. |
//! | `GET /downstreams` | Each downstream's state, load and totals, in JSON. |
//! | `GET /inbounds` | Each inbound's load and totals, in JSON. |
//! | `PUT /downstreams/{name}/override` | Takes `{"state": "open"}` or `"closed"`, and an optional `"for": "10m"`. |
//! | `DELETE /downstreams/{name}/override` | Clears the override. |
//!
//! Anyone who can reach the router can read it. Writes need its [token](Admin::token).
#![forbid(unsafe_code)]

mod dashboard;
mod inbound;
mod metrics;
mod overrides;
mod problem;
mod rate;
mod router;
mod status;

pub use metrics::Metrics;
/// The version of `prometheus-client` whose registries take [`Metrics`].
pub use prometheus_client;
pub use router::Admin;
