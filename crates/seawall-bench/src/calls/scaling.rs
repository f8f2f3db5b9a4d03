//! Ours against itself: the cost of a call must not grow with a window or the calls in flight.

use std::hint::black_box;
use std::time::Duration;

use seawall::{
    Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerBuilder, CircuitBreakerLayer,
    Downstream, Pool, Trip, Typed, Window,
};
use tower::Layer;

use super::DAY;
use super::driver::{Ask, Backend, CALLS, Fault, Timed, admitted, hold, time};
use crate::table::{Case, Subject};

const ROOM: usize = 20_000;

pub(super) fn cases() -> Vec<Case> {
    let bulkhead = |bulkhead| BulkheadLayer::new(Boxed::new(), bulkhead).layer(Backend);
    vec![
        Case::new("window of 100,000 calls against 100", 1.2, || {
            vec![
                flaky("100,000 calls", Window::calls(100_000), CALLS),
                flaky("100 calls", Window::calls(100), CALLS),
            ]
        }),
        Case::new("window of 10 s at ten times the traffic", 1.2, || {
            let window = Window::time(Duration::from_secs(10));
            vec![flaky("ten times", window, CALLS), flaky("once", window, CALLS / 10)]
        }),
        Case::new("adaptive bulkhead against a fixed one", 4.0, move || {
            vec![
                admitted("adaptive", bulkhead(Bulkhead::adaptive("bench"))),
                admitted("fixed", bulkhead(Bulkhead::new("bench", 100))),
            ]
        }),
        by_load("adaptive bulkhead", Ask(0), move || {
            let builder = Bulkhead::adaptive_builder("bench").min_limit(ROOM).max_limit(2 * ROOM);
            bulkhead(builder.initial_limit(ROOM).build().expect("it is valid"))
        }),
        by_load("overdue_after", Ask(0), || breaker(|it| it.overdue_after(DAY))),
        by_load("pool partition, within its floor", Ask(0), move || bulkhead(partition(ROOM))),
        by_load("pool partition, borrowing", Ask(0), move || bulkhead(partition(1))),
        by_load("Downstream", Ask(0), || {
            let downstream = Downstream::builder("bench").limit(ROOM).timeout(DAY).build();
            downstream.expect("it is valid").layer(Boxed::new()).layer(Backend)
        }),
        by_load("failing call", Ask::FAIL, || {
            breaker(|it| it.trip(Trip::default().sustained(DAY)))
        }),
    ]
}

fn breaker(set: impl FnOnce(CircuitBreakerBuilder) -> CircuitBreakerBuilder) -> impl Timed {
    let breaker = set(CircuitBreaker::builder("bench")).build().expect("it is valid");
    CircuitBreakerLayer::new(Typed::<Fault>::new(), breaker).layer(Backend)
}

fn partition(floor: usize) -> Bulkhead {
    let pool = Pool::builder("bench").partition_with_ceiling("bench", floor, ROOM).shared(ROOM);
    pool.build().expect("it is valid").partitions().remove(0)
}

/// One call in ten fails, so that the window has something to remember.
fn flaky(name: &'static str, window: Window, calls: u32) -> Subject {
    let mut service = breaker(|it| it.trip(Trip::rate(0.5, window)));
    let ask = |number| if number % 10 == 0 { Ask::FAIL } else { Ask(number) };
    Subject::new(name, move || time(&mut service, calls, calls / 10 * 9, ask))
}

fn by_load<S: Timed>(name: &str, ask: Ask, service: impl Fn() -> S + 'static) -> Case {
    let successes = if ask == Ask::FAIL { 0 } else { CALLS };
    let subject = move |name, in_flight| {
        let mut service = service();
        let held = hold(&mut service, in_flight);
        Subject::new(name, move || {
            black_box(&held);
            time(&mut service, CALLS, successes, |_| ask)
        })
    };
    Case::new(format!("calls in flight: {name}"), 1.2, move || {
        vec![subject("10,000 in flight", 10_000), subject("10 in flight", 10)]
    })
}
