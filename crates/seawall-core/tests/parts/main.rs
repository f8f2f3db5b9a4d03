//! The machinery under every layer, driven by a scripted gate and scripted handles.

mod admission;
mod door;
mod errors;
mod events;
mod keyed;
mod permits;
mod protocols;
mod readiness;

use std::time::Duration;

use seawall_core::{BoxError, Reason, Rejected};

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn rejected() -> Rejected {
    Rejected::new("door", Reason::Full)
}

fn is_rejection<T>(result: Result<T, BoxError>) -> bool {
    result.is_err_and(|error| Rejected::find(&*error).is_some())
}
