//! Exports the metrics of a [`Registry`](seawall::Registry). They are those that `seawall-admin` serves to
//! Prometheus, and need no HTTP server.
//!
//! | To | Use | Feature |
//! | --- | --- | --- |
//! | The `metrics` facade, 0.25 | `MetricsExporter` | `metrics` |
//! | OpenTelemetry 0.33 | `export_to_opentelemetry` | `opentelemetry` |
#![forbid(unsafe_code)]
#![cfg_attr(docsrs, feature(doc_cfg))]

#[cfg(feature = "metrics")]
mod facade;
#[cfg(feature = "opentelemetry")]
mod otel;
mod series;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod table;

#[cfg(feature = "metrics")]
pub use facade::MetricsExporter;
#[cfg(feature = "opentelemetry")]
pub use otel::export_to_opentelemetry;

/// For `seawall-admin`, which pins this crate's exact version. It is not public API.
#[doc(hidden)]
pub mod internal {
    pub use crate::series::MAX_NAMED_KEYS;
    pub use crate::table::{Family, Kind, Sampler, Value, outcomes};
}
