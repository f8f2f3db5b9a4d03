//! What operators, reloads and fleets do to a breaker.

use std::time::Duration;

use seawall_breaker::{CircuitBreaker, Cooldown, Override, Settings, State, Trip, Window};
use seawall_core::{Keyed, Verdict};

use crate::{F, S, builder, ms, pass, record};

const OPEN: Option<(Override, Duration)> = Some((Override::Open, Duration::MAX));

fn touchy() -> CircuitBreaker {
    builder(Trip::consecutive(1)).trial_calls(2).build().unwrap()
}

#[test]
fn of_orders_that_race_the_highest_serial_stands() {
    let breaker = touchy();
    let obey = |(serial, hold)| {
        breaker.obey(serial, hold, false);
        breaker.state() == State::Open
    };
    assert_eq!([(5, OPEN), (4, None), (5, None), (6, None)].map(obey), [true, true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_check_answers_as_an_admission_would_and_takes_no_trial() {
    let breaker = touchy();
    assert!(breaker.check().unwrap());
    record(&breaker, 1, F);
    assert_eq!(breaker.check().unwrap_err().name(), "test");
    breaker.set_shadow(true);
    assert!(!breaker.check().unwrap());

    pass(5_000).await;
    assert!((0..3).all(|_| breaker.check().unwrap()));
    breaker.set_override(Override::Open, Duration::MAX);
    assert!(breaker.check().is_err());
    breaker.clear_override();
    assert!(breaker.check().unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_fleet_asks_only_a_closed_breaker_and_for_one_trial() {
    let breaker = touchy();
    breaker.ask_for_trial();
    let mut trial = breaker.try_acquire().unwrap();
    breaker.withdraw_trial();
    assert!(breaker.try_acquire().is_err());
    trial.record(F);
    breaker.ask_for_trial();
    assert_eq!(breaker.state(), State::Open);

    pass(5_000).await;
    breaker.withdraw_trial();
    assert_eq!(breaker.state(), State::HalfOpen);
    record(&breaker, 2, S);
    breaker.ask_for_trial();
    breaker.withdraw_trial();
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
        breaker.reconfigure(Settings { trip, ..breaker.settings() });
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
        breaker.reconfigure(twin.settings());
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
    assert!(is_evicted(|it| it.obey(1, OPEN, true)));
    assert!(!is_evicted(|it| it.obey(1, OPEN, false)));
    assert!(!is_evicted(CircuitBreaker::ask_for_trial));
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
    assert!(breaker.is_shadowing());
    for (state, text) in [(Override::Open, "open"), (Override::Closed, "closed")] {
        breaker.set_override(state, Duration::MAX);
        assert_eq!(breaker.snapshot().overridden.unwrap().state.to_string(), text);
        assert!(!breaker.is_shadowing());
    }
}
