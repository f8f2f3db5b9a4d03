//! The layers' rules, in paused time and with no sockets.

mod balance;
mod blame;
mod bodies;
mod breaker_layer;
mod bulkhead_layer;
mod config;
mod config_keys;
mod deadline;
mod downstream;
mod fallback;
mod formats;
mod keyed;
mod latency;
mod overrides;
mod pipeline;
mod readiness;
mod reload;
mod retries;
mod review;
mod shadow;
mod stacks;
mod stale;
mod streams;
mod totals;
mod traces;
mod types;
