//! What the tests share: scripted dependencies, in memory and on sockets.

mod backend;
mod body;
#[cfg(doctest)]
mod docs;
mod logs;
#[cfg(seawall_mistakes)]
mod mistakes;
mod origin;
mod store;

use std::time::Duration;

use seawall::{BoxError, CircuitBreaker, Cooldown, Outcome, Reason, Rejected, Trip};

pub use self::backend::{Backend, Do, Strict};
pub use self::body::{Feed, feed, text};
pub use self::logs::Logs;
pub use self::origin::{
    Origin, hyper_client, hyper_get, refusing, reqwest_client, reqwest_get, serve,
};

pub use self::store::Store;

/// Long enough that no test waits it out by accident.
pub const HOUR: Duration = Duration::from_secs(3600);

/// Milliseconds.
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// A breaker that opens after `failures` in a row, for `cooldown`.
pub fn breaker(failures: u32, cooldown: Duration) -> CircuitBreaker {
    let builder = CircuitBreaker::builder("test").trip(Trip::consecutive(failures));
    builder.cooldown(Cooldown::fixed(cooldown)).build().unwrap()
}

/// Makes one call by hand.
pub fn record(breaker: &CircuitBreaker, outcome: Outcome) {
    breaker.try_acquire().unwrap().record(outcome);
}

/// A breaker's successes and failures.
pub fn results(breaker: &CircuitBreaker) -> (u64, u64) {
    let totals = breaker.snapshot().totals;
    (totals.successes, totals.failures)
}

/// Why a call was rejected, if it was.
pub fn reason<T>(result: &Result<T, BoxError>) -> Option<Reason> {
    Rejected::find(&**result.as_ref().err()?).map(|rejected| rejected.reason())
}

/// Waits, in real time, until `condition` holds.
pub async fn eventually(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(ms(5)).await;
        }
    };
    tokio::time::timeout(secs(60), wait).await.unwrap_or_else(|_| panic!("never saw {what}"));
}
