//! Retries and hedges that cannot make an outage worse.

mod budget;
mod hedge;
mod history;
mod marked;
mod policy;
mod replay;
mod spare;

use std::time::Duration;

use seawall_core::ConfigError;

pub(crate) use self::budget::TokenBucket;
pub use self::hedge::Hedge;
pub(crate) use self::history::History;
pub use self::marked::Marked;
#[cfg(feature = "grpc")]
pub(crate) use self::marked::by_method;
pub use self::policy::RetryPolicy;
#[cfg(feature = "http")]
pub use self::replay::Propagating;
pub use self::replay::{Costed, Replay, ReplayByProtocol, ReplayWith, Watching};
pub(crate) use self::spare::Spare;

/// When a failed call is tried again.
///
/// Give it to [`DownstreamBuilder::retry`](crate::DownstreamBuilder::retry), or to a [`RetryPolicy`]
/// for tower's `Retry`. A rejection is never retried, nor a request that cannot be copied.
///
/// ```
/// # use std::time::Duration;
/// let retries = seawall::Retries::new()
///     .attempts(2)
///     .backoff(Duration::from_millis(10), Duration::from_millis(200));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Retries {
    pub(crate) attempts: u32,
    pub(crate) backoff: Duration,
    pub(crate) max_backoff: Duration,
    pub(crate) retry_after_cap: Duration,
    pub(crate) budget: f64,
    pub(crate) burst: u32,
    pub(crate) any_method: bool,
    pub(crate) record_bodies: bool,
    pub(crate) record_limit: usize,
    pub(crate) seed: Option<u64>,
}

impl Retries {
    /// The defaults, which each setter states.
    pub const fn new() -> Self {
        Self {
            attempts: 3,
            backoff: Duration::from_millis(50),
            max_backoff: Duration::from_secs(1),
            retry_after_cap: Duration::from_secs(10),
            budget: 0.2,
            burst: 10,
            any_method: false,
            record_bodies: false,
            record_limit: 64 * 1024,
            seed: None,
        }
    }

    /// The most times that a call is sent, the first included. Default: 3.
    pub const fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The wait before the first retry, which doubles up to `max`. Jitter shortens each by up to
    /// half. Default: 50 ms to 1 s.
    pub const fn backoff(self, first: Duration, max: Duration) -> Self {
        Self { backoff: first, max_backoff: max, ..self }
    }

    /// The longest Retry-After to wait out. A call that is asked to wait longer fails at once.
    /// Default: 10 s.
    pub const fn retry_after_cap(self, cap: Duration) -> Self {
        Self { retry_after_cap: cap, ..self }
    }

    /// Each call earns `ratio` of a retry, from 0.001 to 100, and at most `burst` retries are saved
    /// up. Default: 0.2 and 10, so a dead dependency sees 1.2 times its load.
    pub const fn budget(self, ratio: f64, burst: u32) -> Self {
        Self { budget: ratio, burst, ..self }
    }

    /// Also retries HTTP methods that are not idempotent, such as POST. Use it only if the server
    /// recognises a repeat, as by an idempotency key.
    pub const fn any_method(self) -> Self {
        Self { any_method: true, ..self }
    }

    /// Has a `Downstream` record streamed HTTP request bodies as they are sent, so that those requests
    /// can be retried too. For gRPC, use `retry_methods` on the layer.
    pub const fn record_bodies(self) -> Self {
        Self { record_bodies: true, ..self }
    }

    /// The most bytes that are recorded of one request. A longer one is sent whole, and only once.
    /// Default: 64 KiB.
    pub const fn record_limit(self, bytes: usize) -> Self {
        Self { record_limit: bytes, ..self }
    }

    /// Seeds the jitter, to make a test or a simulation repeatable.
    pub const fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Self { attempts, backoff, max_backoff, budget, burst, .. } = *self;
        ConfigError::require(attempts > 0, "attempts", attempts, "at least 1")?;
        let within = format!("at most `max_backoff`, which is {max_backoff:?}");
        ConfigError::require(backoff <= max_backoff, "backoff", backoff, within)
            .map_err(|error| error.against(&["max_backoff"]))?;
        ConfigError::require(
            (0.001..=100.0).contains(&budget),
            "budget",
            budget,
            "from 0.001 to 100",
        )?;
        ConfigError::require(burst > 0, "burst", burst, "at least 1")
    }

    /// The backoff after `failures`. `draw` is uniform from 0 to 1.
    fn backoff_after(&self, failures: u32, draw: f64) -> Duration {
        let base =
            self.backoff.saturating_mul(2u32.saturating_pow(failures - 1)).min(self.max_backoff);
        base - base.mul_f64(draw / 2.0)
    }
}

impl Default for Retries {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_doubles_to_its_maximum_and_jitter_takes_up_to_half() {
        let retries = Retries::new().attempts(u32::MAX);
        let wait = |sent, draw| retries.backoff_after(sent, draw).as_millis();
        assert_eq!([1, 2, 3, 6, 1000].map(|sent| wait(sent, 0.0)), [50, 100, 200, 1000, 1000]);
        assert_eq!(wait(2, 1.0), 50);
    }

    #[test]
    fn the_longest_backoff_does_not_overflow() {
        let retries = Retries::new().backoff(Duration::MAX, Duration::MAX);
        assert!(retries.backoff_after(2, 1.0) > Duration::MAX / 3);
    }
}
