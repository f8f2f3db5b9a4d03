//! Instances that share a real store.

mod faults;
mod formats;
mod instance;
mod outages;
mod overrides;
mod secrets;
