//! What a key adds to a call, and what many keys do.

use std::collections::HashMap;
use std::future::ready;
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::task::{Context, Waker};

use governor::Quota;
use governor::clock::{Clock, DefaultClock, MonotonicClock};
use governor::state::keyed::DefaultKeyedStateStore;
use seawall::{
    Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Keyed, Rate,
    RateLimitLayer, RateLimiter,
};
use tower::{Layer, Service};

use super::driver::{Ask, Backend, CALLS, Timed, time};
use super::rates::EACH_SECOND;
use crate::table::{Case, Subject};

const FEW: u32 = 100;
const MANY: u32 = 100_000;

pub(super) fn cases() -> Vec<Case> {
    let breaker = || CircuitBreakerLayer::new(Boxed::new(), CircuitBreaker::new("bench"));
    let bulkhead = || BulkheadLayer::new(Boxed::new(), Bulkhead::new("bench", 8));
    vec![
        Case::new("breaker for one of 100 keys, against no key", 4.0, move || {
            vec![
                in_turn("keyed", FEW, breakers),
                in_turn("unkeyed", FEW, |_| breaker().layer(Backend)),
            ]
        }),
        Case::new("bulkhead for one of 100 keys, against no key", 4.0, move || {
            vec![
                in_turn("keyed", FEW, bulkheads),
                in_turn("unkeyed", FEW, |_| bulkhead().layer(Backend)),
            ]
        }),
        Case::new("breaker for one of 100 keys, against a plain map", None, || {
            vec![in_turn("keyed", FEW, breakers), in_turn("map", FEW, breakers_in_a_map)]
        }),
        // In time these measure the caches, so their target is in instructions.
        Case::new("100,000 keys against 100: breakers, in turn", None, || {
            vec![in_turn("100,000 keys", MANY, breakers), in_turn("100 keys", FEW, breakers)]
        }),
        Case::new("100,000 keys against 100: bulkheads, in turn", None, || {
            vec![in_turn("100,000 keys", MANY, bulkheads), in_turn("100 keys", FEW, bulkheads)]
        }),
        beside_governor("rate limiter for 100 random keys, on the same clock", FEW, MonotonicClock),
        beside_governor(
            "rate limiter for 100,000 random keys, on the same clock",
            MANY,
            MonotonicClock,
        ),
        beside_governor(
            "rate limiter for 100 random keys, against governor's own clock",
            FEW,
            DefaultClock::default(),
        ),
        beside_governor(
            "rate limiter for 100,000 random keys, against governor's own clock",
            MANY,
            DefaultClock::default(),
        ),
    ]
}

fn breakers(keys: u32) -> impl Timed {
    let keyed = Keyed::new(keys as usize, |ask: &Ask| ask.0, |key| CircuitBreaker::new(key));
    CircuitBreakerLayer::keyed(Boxed::new(), keyed).layer(Backend)
}

/// The least that keys can cost with the standard library. It has no bound, and so evicts nothing.
fn breakers_in_a_map(keys: u32) -> impl Timed {
    let layer = |key| CircuitBreakerLayer::new(Boxed::new(), CircuitBreaker::new(key));
    let map =
        Mutex::new(HashMap::<_, _>::from_iter((0..keys).map(|it| (it, layer(it).layer(Backend)))));
    tower::service_fn(move |ask: Ask| {
        let mut service = map.lock().expect("nothing panics")[&ask.0].clone();
        assert!(service.poll_ready(&mut Context::from_waker(Waker::noop())).is_ready());
        service.call(ask)
    })
}

fn bulkheads(keys: u32) -> impl Timed {
    let keyed = Keyed::new(keys as usize, |ask: &Ask| ask.0, |key| Bulkhead::new(key, 8));
    BulkheadLayer::keyed(Boxed::new(), keyed).layer(Backend)
}

fn limiters(keys: u32) -> impl Timed {
    let limiter = |key: &u32| RateLimiter::new(key, Rate::per_second(EACH_SECOND.into()));
    let keyed = Keyed::new(keys as usize, |ask: &Ask| ask.0, limiter);
    RateLimitLayer::keyed(Boxed::new(), keyed).layer(Backend)
}

fn beside_governor(name: &str, keys: u32, clock: impl Clock + 'static) -> Case {
    Case::new(name, None, move || {
        let quota = Quota::per_second(NonZeroU32::new(EACH_SECOND).expect("it is not zero"));
        let theirs: governor::RateLimiter<u32, _, _, governor::middleware::NoOpMiddleware<_>> =
            governor::RateLimiter::new(quota, DefaultKeyedStateStore::<u32>::default(), clock);
        let theirs =
            tower::service_fn(move |ask: Ask| ready(theirs.check_key(&ask.0).map_err(drop)));
        let at_random = move |_| Ask(fastrand::u32(..keys));
        vec![
            subject("seawall", keys, limiters(keys), at_random),
            subject("governor", keys, theirs, at_random),
        ]
    })
}

fn in_turn<S: Timed>(name: &'static str, keys: u32, service: impl FnOnce(u32) -> S) -> Subject {
    let mut key = 0;
    subject(name, keys, service(keys), move |_| {
        key = if key + 1 == keys { 0 } else { key + 1 };
        Ask(key)
    })
}

/// Every key has been seen before the first sample.
fn subject(
    name: &'static str,
    keys: u32,
    mut service: impl Timed,
    mut ask: impl FnMut(u32) -> Ask + 'static,
) -> Subject {
    time(&mut service, keys, keys, Ask).expect("every key has room");
    Subject::new(name, move || time(&mut service, CALLS, CALLS, &mut ask))
}
