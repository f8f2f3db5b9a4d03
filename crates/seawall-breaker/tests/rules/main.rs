//! The breaker's rules, through its handle and its layer, in paused time.

mod control;
mod damping;
mod events;
mod opening;
mod overdue;
mod readiness;
mod recovering;
mod settings;

use std::time::Duration;

use seawall_breaker::{CircuitBreaker, CircuitBreakerBuilder, Cooldown, Trip};
use seawall_core::{Outcome, Verdict};

const S: Outcome = Outcome::Success;
const F: Outcome = Outcome::Failure;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

async fn pass(millis: u64) {
    tokio::time::advance(ms(millis)).await;
}

/// A breaker with a fixed cooldown of 5 s.
fn builder(trip: Trip) -> CircuitBreakerBuilder {
    CircuitBreaker::builder("test").trip(trip).cooldown(Cooldown::fixed(ms(5_000)))
}

fn record(breaker: &CircuitBreaker, times: usize, verdict: impl Into<Verdict>) {
    let verdict = verdict.into();
    (0..times).for_each(|_| breaker.try_acquire().unwrap().record(verdict));
}
