//! The layers' rules, in paused time and with no sockets.

mod balance;
mod bodies;
mod breaker_layer;
mod bulkhead_layer;
mod config;
mod deadline;
mod downstream;
mod fallback;
mod formats;
mod keyed;
mod overrides;
mod readiness;
mod reload;
mod retries;
mod stacks;
mod stale;
mod traces;
mod types;
