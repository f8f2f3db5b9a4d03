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
//! | `GET /downstreams` | Each downstream's health, state, load and totals, in JSON. |
//! | `GET /inbounds` | Each inbound's load and totals, in JSON. |
//! | `GET /events` | What has happened, oldest first. |
//! | `GET /timelines` | What callers got over the last 15 minutes. |
//! | `PUT /downstreams/{name}/override` | Takes `{"state": "open"}` or `"closed"`, and an optional `"for": "10m"`. |
//! | `DELETE /downstreams/{name}/override` | Clears the override. |
//! | `PUT /downstreams/{name}/fault` | Takes `{"delay": "300ms", "error": true, "share": 0.5, "for": "10m"}`. |
//! | `DELETE /downstreams/{name}/fault` | Ends the fault. |
//!
//! Anyone who can reach the router can read it. Writes need its [token](Admin::token).
#![forbid(unsafe_code)]

mod dashboard;
mod faults;
mod history;
mod inbound;
mod metrics;
mod overrides;
mod problem;
mod rate;
mod router;
mod status;
mod target;

pub use metrics::Metrics;
/// The version of `prometheus-client` whose registries take [`Metrics`].
pub use prometheus_client;
pub use router::Admin;
