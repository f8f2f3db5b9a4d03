//! Instances that share a real store.

mod failover;
mod faults;
mod formats;
mod instance;
mod mending;
mod outages;
mod overrides;
mod rates;
mod refusals;
mod secrets;
