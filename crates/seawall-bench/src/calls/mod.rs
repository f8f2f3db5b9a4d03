//! The cost of one call: `poll_ready`, `call` and the future, around a service that answers at once.

mod driver;
pub(crate) mod instructions;
mod keys;
mod peers;
mod rates;
mod scaling;

use std::time::Duration;

use seawall::{
    BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Cooldown,
    Downstream, FallbackLayer, Typed,
};
use tower::{Layer, ServiceBuilder};

use self::driver::{Backend, Fault, admitted, on_two_threads, when_full, when_open};
use crate::table::{self, Case, Options};

const LIMIT: usize = 100;

/// Outlasts any run.
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn run(options: &Options) -> Result<bool, BoxError> {
    with_cases(|cases| table::run(cases, options))
}

fn with_cases(run: impl FnOnce(Vec<Case>) -> Result<bool, BoxError>) -> Result<bool, BoxError> {
    // Calls are polled by hand, so nobody pays for a scheduler. Timers still need a runtime.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let _context = runtime.enter();
    let cases = [against_peers(), rates::cases(), keys::cases(), scaling::cases()];
    run(cases.into_iter().flatten().collect())
}

fn against_peers() -> Vec<Case> {
    let breaker = || CircuitBreakerLayer::new(Boxed::new(), CircuitBreaker::new("bench"));
    let bulkhead = || BulkheadLayer::new(Boxed::new(), Bulkhead::new("bench", LIMIT));
    let stays_open = || {
        CircuitBreaker::builder("bench")
            .cooldown(Cooldown::fixed(DAY))
            .build()
            .expect("it is valid")
    };
    vec![
        Case::new("a whole Downstream", 0.75, || {
            vec![
                admitted("seawall", Downstream::new("bench").layer(Boxed::new()).layer(Backend)),
                admitted("seatbelt", peers::seatbelt()),
            ]
        }),
        Case::new("closed breaker", 0.9, move || {
            vec![
                admitted("seawall", breaker().layer(Backend)),
                admitted("recloser", peers::recloser()),
                admitted("failsafe", peers::failsafe()),
                admitted("tower-resilience", peers::resilience_breaker().layer(Backend)),
            ]
        }),
        Case::new("bulkhead, admitting", 0.8, move || {
            vec![
                admitted("seawall", bulkhead().layer(Backend)),
                admitted("tower", peers::tower_bulkhead()),
                admitted("tower-resilience", peers::resilience_bulkhead().layer(Backend)),
            ]
        }),
        Case::new("fallback, breaker and bulkhead", 0.1, move || {
            let fallback = FallbackLayer::new(Boxed::new(), |_| async { Ok(0) });
            let stack = ServiceBuilder::new().layer(fallback).layer(breaker()).layer(bulkhead());
            vec![
                admitted("seawall", stack.service(Backend)),
                admitted("tower-resilience", peers::resilience_stack()),
            ]
        }),
        Case::new("closed breaker, two threads", 1.0, move || {
            vec![
                on_two_threads("seawall", breaker().layer(Backend)),
                on_two_threads("recloser", peers::recloser()),
                on_two_threads("failsafe", peers::failsafe()),
                on_two_threads("tower-resilience", peers::resilience_breaker().layer(Backend)),
            ]
        }),
        Case::new("rejection by an open breaker", 1.25, move || {
            let layer = CircuitBreakerLayer::new(Typed::<Fault>::new(), stays_open());
            vec![
                when_open("seawall", layer.layer(Backend)),
                when_open("recloser", peers::recloser()),
                when_open("failsafe", peers::failsafe()),
                when_open("tower-resilience", peers::resilience_breaker().layer(Backend)),
            ]
        }),
        Case::new("rejection by a full bulkhead", 1.25, || {
            let layer = BulkheadLayer::new(Typed::<Fault>::new(), Bulkhead::new("bench", LIMIT));
            // tower-resilience is left out: each of its rejections waits for a tick of the timer.
            vec![
                when_full("seawall", layer.layer(Backend)),
                when_full("tower", peers::tower_bulkhead()),
            ]
        }),
        Case::new("rejection, boxed against typed", None, move || {
            let boxed = CircuitBreakerLayer::new(Boxed::new(), stays_open());
            let typed = CircuitBreakerLayer::new(Typed::<Fault>::new(), stays_open());
            vec![when_open("Boxed", boxed.layer(Backend)), when_open("Typed", typed.layer(Backend))]
        }),
    ]
}
