//! Each peer at its fastest: typed errors, no listeners, no metrics, and its cheapest trip rule.

use failsafe::futures::CircuitBreaker as _;
use failsafe::{backoff, failure_policy};
use recloser::{AsyncRecloser, Recloser};
use seatbelt::breaker::Breaker;
use seatbelt::timeout::Timeout;
use seatbelt::{RecoveryInfo, ResilienceContext};
use tower::{Service, ServiceBuilder};
use tower_resilience_bulkhead::BulkheadLayer;
use tower_resilience_circuitbreaker::CircuitBreakerLayer;
use tower_resilience_fallback::FallbackLayer;

use super::driver::{Ask, Backend, Fault, Timed};
use super::{DAY, LIMIT};

pub(super) fn recloser() -> impl Timed + Clone + Send {
    let breaker = AsyncRecloser::from(Recloser::custom().open_wait(DAY).build());
    tower::service_fn(move |ask: Ask| breaker.call(Backend.call(ask)))
}

pub(super) fn failsafe() -> impl Timed + Clone + Send {
    let policy = failure_policy::consecutive_failures(5, backoff::constant(DAY));
    let breaker = failsafe::Config::new().failure_policy(policy).build();
    tower::service_fn(move |ask: Ask| breaker.call(Backend.call(ask)))
}

/// Its breaker around its timeout.
pub(super) fn seatbelt() -> impl Timed {
    let context = ResilienceContext::new(tick::Clock::new_tokio());
    let breaker = Breaker::layer("breaker", &context)
        .recovery_with(|result: &Result<u32, Fault>, _| match result {
            Ok(_) => RecoveryInfo::never(),
            Err(_) => RecoveryInfo::retry(),
        })
        .rejected_input_error(|_, _| Fault::PLAIN);
    let timeout = Timeout::layer("timeout", &context).timeout_error(|_| Fault::PLAIN).timeout(DAY);
    ServiceBuilder::new().layer(breaker).layer(timeout).service(Backend)
}

pub(super) fn tower_bulkhead() -> impl Timed {
    ServiceBuilder::new().load_shed().concurrency_limit(LIMIT).service(Backend)
}

pub(super) fn resilience_breaker() -> CircuitBreakerLayer {
    let builder = CircuitBreakerLayer::builder().consecutive_failures(5);
    builder.wait_duration_in_open(DAY).build().expect("it is valid")
}

pub(super) fn resilience_bulkhead() -> BulkheadLayer {
    let builder = BulkheadLayer::builder().max_concurrent_calls(LIMIT).reject_when_full();
    builder.build().expect("it is valid")
}

pub(super) fn resilience_stack() -> impl Timed {
    ServiceBuilder::new()
        .layer(FallbackLayer::value(0))
        .layer(resilience_breaker())
        .layer(resilience_bulkhead())
        .service(Backend)
}
