use seawall_breaker::{Cause, CircuitBreaker, State, Trip, Window};
use seawall_core::{Outcome, Verdict};

use crate::{F, S, builder, ms, pass, record};

/// Plays runs of outcomes, and checks that the very last one opens the breaker.
#[track_caller]
fn opens_on_the_last(trip: Trip, runs: &[(usize, Outcome)]) -> Cause {
    let breaker = builder(trip).build().unwrap();
    runs.iter().for_each(|&(times, outcome)| record(&breaker, times, outcome));
    assert_eq!(breaker.state(), State::Open);
    breaker.snapshot().last_trip.unwrap().cause
}

#[test]
fn a_long_healthy_past_does_not_dilute_the_window() {
    opens_on_the_last(Trip::rate(0.5, Window::calls(100)), &[(1_000_000, S), (50, F)]);
}

#[test]
fn min_calls_lets_a_part_full_window_be_judged() {
    let cause = opens_on_the_last(Trip::rate(0.5, Window::calls(100)).min_calls(5), &[(5, F)]);
    assert_eq!(cause, Cause::FailureRate);
}

#[test]
fn a_rate_that_is_met_exactly_opens_it() {
    let ten = |rate| Trip::rate(rate, Window::calls(10));
    opens_on_the_last(ten(1.0), &[(10, F)]);
    opens_on_the_last(ten(0.5), &[(5, S), (5, F)]);
    opens_on_the_last(ten(0.3), &[(7, S), (3, F)]);
    opens_on_the_last(ten(0.5), &[(9, F), (1, S)]);
    opens_on_the_last(ten(0.5), &[(5, F), (5, S)]);
}

#[test]
fn a_success_ends_a_streak_and_other_outcomes_do_not() {
    let runs = [(2, F), (1, S), (2, F), (1, Outcome::Ignored), (1, Outcome::Cancelled), (1, F)];
    assert_eq!(opens_on_the_last(Trip::consecutive(3), &runs), Cause::Consecutive);
}

#[test]
fn an_explicit_rule_leaves_no_default_rule_on() {
    opens_on_the_last(Trip::rate(0.9, Window::calls(200)), &[(200, F)]);
    let breaker = builder(Trip::consecutive(6)).build().unwrap();
    for _ in 0..100 {
        record(&breaker, 5, F);
        record(&breaker, 1, S);
    }
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_time_window_needs_twenty_calls_and_forgets_old_ones() {
    let breaker = builder(Trip::rate(0.5, Window::time(ms(2_000)))).build().unwrap();
    record(&breaker, 1_000, S);
    pass(1_000).await;
    record(&breaker, 10, S);
    assert_eq!(breaker.snapshot().counts.calls, 1_010);
    pass(1_000).await;
    assert_eq!(breaker.snapshot().counts.calls, 10);
    record(&breaker, 10, F);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn only_calls_past_the_threshold_are_slow() {
    let trip = Trip::rate(1.0, Window::calls(2)).or_slow(ms(100), 1.0);
    let breaker = builder(trip).build().unwrap();
    for millis in [101, 100, 101, 101] {
        let mut permit = breaker.try_acquire().unwrap();
        pass(millis).await;
        permit.answered();
        pass(1_000).await;
        permit.record(S);
    }
    let trip = breaker.snapshot().last_trip.unwrap();
    assert_eq!((trip.cause, trip.counts.slow, trip.counts.failures), (Cause::SlowRate, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn the_default_opens_on_a_failure_once_the_verdict_has_been_bad_for_250_ms() {
    let breaker = CircuitBreaker::new("test");
    record(&breaker, 5, F);
    pass(249).await;
    record(&breaker, 1, F);
    pass(1).await;
    assert_eq!(breaker.state(), State::Closed);
    record(&breaker, 1, F);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_good_verdict_restarts_the_sustain_time() {
    let breaker = CircuitBreaker::new("test");
    record(&breaker, 5, Verdict::TIMEOUT);
    pass(200).await;
    record(&breaker, 1, S);
    record(&breaker, 5, F);
    pass(200).await;
    record(&breaker, 1, F);
    pass(10_000).await;
    assert_eq!(breaker.snapshot().totals.opened, 0);
}

#[tokio::test(start_paused = true)]
async fn a_success_neither_starts_nor_ends_the_sustain_time_of_a_bad_window() {
    let breaker = builder(Trip::rate(0.5, Window::calls(10)).sustained(ms(250))).build().unwrap();
    record(&breaker, 9, F);
    record(&breaker, 1, S);
    pass(250).await;
    record(&breaker, 1, F);
    pass(250).await;
    record(&breaker, 1, S);
    assert_eq!(breaker.state(), State::Closed);
    record(&breaker, 1, F);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn slow_successes_can_sustain_a_bad_verdict() {
    let trip = Trip::rate(1.0, Window::calls(1)).or_slow(ms(100), 1.0).sustained(ms(250));
    let breaker = builder(trip).build().unwrap();
    for _ in 0..2 {
        let mut permit = breaker.try_acquire().unwrap();
        pass(250).await;
        permit.record(S);
    }
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn after_timeouts_time_alone_opens_it() {
    let breaker = CircuitBreaker::new("test");
    record(&breaker, 5, Verdict::TIMEOUT);
    record(&breaker, 1, F);
    pass(249).await;
    assert!(breaker.try_acquire().is_ok());
    pass(1).await;
    assert!(breaker.try_acquire().is_err());
}

#[tokio::test(start_paused = true)]
async fn failures_that_expire_take_the_sustain_time_with_them() {
    let trip = Trip::rate(0.5, Window::time(ms(1_000))).min_calls(1).sustained(ms(2_000));
    for verdict in [Verdict::TIMEOUT, F.into()] {
        let breaker = builder(trip).build().unwrap();
        record(&breaker, 1, verdict);
        pass(2_000).await;
        record(&breaker, 1, F);
        assert_eq!(breaker.state(), State::Closed);
    }
}

#[test]
fn only_the_first_verdict_counts_and_none_is_a_cancellation() {
    let breaker = CircuitBreaker::new("test");
    let mut permit = breaker.try_acquire().unwrap();
    permit.record(S);
    permit.record(F);
    drop((permit, breaker.try_acquire()));
    record(&breaker, 3, Outcome::Ignored);
    let totals = breaker.snapshot().totals;
    assert_eq!((totals.successes, totals.failures, totals.cancelled, totals.ignored), (1, 0, 1, 3));
}

#[tokio::test(start_paused = true)]
async fn a_success_belongs_to_the_second_in_which_it_came() {
    for later in [1_000, 1_500] {
        let breaker = builder(Trip::rate(0.5, Window::time(ms(2_000)))).build().unwrap();
        record(&breaker, 2, S);
        pass(later).await;
        record(&breaker, 1, S);
        pass(2_000 - later).await;
        assert_eq!(breaker.snapshot().counts.calls, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn slow_calls_enter_and_leave_a_time_window() {
    let trip = Trip::rate(0.5, Window::time(ms(2_000))).min_calls(2).or_slow(ms(100), 1.0);
    let breaker = builder(trip).build().unwrap();
    let slow_call = async || {
        let mut permit = breaker.try_acquire().unwrap();
        pass(101).await;
        permit.record(S);
    };
    slow_call().await;
    pass(2_000).await;
    slow_call().await;
    assert_eq!((breaker.state(), breaker.snapshot().counts.slow), (State::Closed, 1));
    slow_call().await;
    assert_eq!(breaker.state(), State::Open);
}
