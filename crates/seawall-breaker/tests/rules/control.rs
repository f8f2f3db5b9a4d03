//! What operators, reloads and fleets do to a breaker.

use std::time::Duration;

use seawall_breaker::internal::{Change, Circuit, Settings};
use seawall_breaker::{Cause, CircuitBreaker, Cooldown, Override, State, Trip, Window};
use seawall_core::{Keyed, Rejected, Verdict};

use crate::{F, S, builder, ms, pass, record};

fn touchy() -> CircuitBreaker {
    builder(Trip::consecutive(1)).trial_calls(2).build().unwrap()
}

/// Whether the rules admit a call, as a pipeline asks before it queues one.
fn check(breaker: &CircuitBreaker) -> Result<bool, Rejected> {
    let circuit = Circuit::of(breaker);
    if circuit.rules_admit() { Ok(true) } else { circuit.turn_away().map(|()| false) }
}

fn ask_for_trial(breaker: &CircuitBreaker) {
    Circuit::of(breaker).change(Change::BeginProbe(Cause::Fleet));
}

fn withdraw_trial(breaker: &CircuitBreaker) {
    Circuit::of(breaker).change(Change::CancelProbe(Cause::Fleet));
}

#[tokio::test(start_paused = true)]
async fn a_check_answers_as_an_admission_would_and_takes_no_trial() {
    let breaker = touchy();
    assert!(check(&breaker).unwrap());
    record(&breaker, 1, F);
    assert_eq!(check(&breaker).unwrap_err().name(), "test");
    breaker.set_shadow(true);
    assert!(!check(&breaker).unwrap());

    pass(5_000).await;
    assert!((0..3).all(|_| check(&breaker).unwrap()));
    breaker.set_override(Override::Open, Duration::MAX);
    assert!(check(&breaker).is_err());
    breaker.clear_override();
    assert!(check(&breaker).unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_fleet_asks_only_a_closed_breaker_and_for_one_trial() {
    let breaker = touchy();
    ask_for_trial(&breaker);
    let mut trial = breaker.try_acquire().unwrap();
    withdraw_trial(&breaker);
    assert!(breaker.try_acquire().is_err());
    trial.record(F);
    ask_for_trial(&breaker);
    assert_eq!(breaker.state(), State::Open);

    pass(5_000).await;
    withdraw_trial(&breaker);
    assert_eq!(breaker.state(), State::HalfOpen);
    record(&breaker, 2, S);
    ask_for_trial(&breaker);
    withdraw_trial(&breaker);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_new_rule_restarts_the_sustain_time_and_only_a_new_window_is_emptied() {
    let rule = |rate, calls| Trip::rate(rate, Window::calls(calls)).min_calls(1).sustained(ms(100));
    for (trip, state, calls) in [
        (rule(0.5, 10), State::Open, 0),
        (rule(0.6, 10), State::Closed, 2),
        (rule(0.5, 20), State::Closed, 1),
    ] {
        let breaker = builder(rule(0.5, 10)).build().unwrap();
        record(&breaker, 1, F);
        Circuit::of(&breaker).change(Change::Settings(Settings::of(&builder(trip))));
        pass(100).await;
        record(&breaker, 1, F);
        assert_eq!((breaker.state(), breaker.snapshot().counts.calls), (state, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reload_restarts_the_jitter_only_with_a_new_seed() {
    let seeded = |seed| {
        builder(Trip::consecutive(1)).cooldown(Cooldown::default()).seed(seed).build().unwrap()
    };
    let next_cooldown = |breaker: &CircuitBreaker| {
        breaker.reset();
        record(breaker, 1, F);
        breaker.snapshot().retry_after
    };
    let (breaker, twin) = (seeded(1), seeded(2));
    for _ in 0..2 {
        Circuit::of(&breaker).change(Change::Settings(Circuit::of(&twin).settings().0));
        assert_eq!(next_cooldown(&breaker), next_cooldown(&twin));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_is_evicted_only_if_a_new_breaker_would_do_the_same() {
    let is_evicted = |change: fn(&CircuitBreaker)| {
        let make = |_: &u32| builder(Trip::consecutive(1).sustained(ms(100))).build().unwrap();
        let keyed = Keyed::new(1, u32::clone, make).reject_overflow();
        change(&keyed.lease(1).unwrap());
        keyed.lease(2).is_ok()
    };
    assert!(is_evicted(|it| record(it, 1, S)));
    assert!(!is_evicted(|it| it.set_override(Override::Open, Duration::MAX)));
    assert!(!is_evicted(ask_for_trial));
    assert!(!is_evicted(|it| record(it, 1, Verdict::TIMEOUT)));
}

#[test]
fn an_overflow_that_is_refused_keeps_its_name() {
    let keyed = Keyed::new(0, u32::clone, |_| touchy()).overflow_to(CircuitBreaker::new("rest"));
    assert_eq!(keyed.reject_overflow().lease(1).unwrap_err().name(), "rest");
}

#[test]
fn it_reports_its_name_its_override_and_its_mode() {
    let breaker = touchy();
    assert_eq!(format!("{breaker:?}"), r#"CircuitBreaker { name: "test", .. }"#);
    breaker.set_shadow(true);
    assert!(Circuit::of(&breaker).is_shadowing());
    for (state, text) in [(Override::Open, "open"), (Override::Closed, "closed")] {
        breaker.set_override(state, Duration::MAX);
        assert_eq!(breaker.snapshot().overridden.unwrap().state.to_string(), text);
        assert!(!Circuit::of(&breaker).is_shadowing());
    }
}
