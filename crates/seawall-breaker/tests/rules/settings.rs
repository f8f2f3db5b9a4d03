use std::time::Duration;

use seawall_breaker::{CircuitBreaker, Cooldown, State, Trip, Window};

use crate::{F, S, builder, ms, record};

#[test]
fn a_bad_setting_is_refused_by_name() {
    let ten = Window::calls(10);
    let default = || CircuitBreaker::builder("test");
    for (builder, field, value) in [
        (builder(Trip::rate(f64::NAN, ten)), "failure_rate", "NaN"),
        (builder(Trip::rate(0.0, ten)), "failure_rate", "0.0"),
        (builder(Trip::rate(50.0, ten)), "failure_rate", "50.0"),
        (builder(Trip::rate(0.5, Window::calls(0))), "window", "0"),
        (builder(Trip::rate(0.5, Window::calls(u32::MAX))), "window", "4294967295"),
        (builder(Trip::rate(0.5, Window::time(Duration::ZERO))), "window", "0ns"),
        (builder(Trip::rate(0.5, ten).min_calls(0)), "min_calls", "0"),
        (builder(Trip::rate(0.5, ten).or_slow(Duration::ZERO, 0.5)), "slow_after", "0ns"),
        (builder(Trip::rate(0.5, ten).or_slow(ms(1), 1.5)), "slow_rate", "1.5"),
        (builder(Trip::consecutive(0)), "consecutive", "0"),
        (builder(Trip::consecutive(1).min_calls(5)), "min_calls", "5"),
        (builder(Trip::consecutive(1).or_slow(ms(1), 0.5)), "slow_after", "1ms"),
        (default().cooldown(Cooldown::backoff(ms(2), ms(1))), "cooldown", "2ms"),
        (default().cooldown(Cooldown::backoff(ms(0), ms(1))), "cooldown", "0ns"),
        (default().cooldown(Cooldown::default().jitter(-0.1)), "jitter", "-0.1"),
        (default().cooldown(Cooldown::default().jitter(f64::NAN)), "jitter", "NaN"),
        (default().trial_calls(0), "trial_calls", "0"),
        (default().trial_lease(Duration::ZERO), "trial_lease", "0ns"),
        (default().overdue_after(Duration::ZERO), "overdue_after", "0ns"),
    ] {
        let error = builder.build().unwrap_err();
        assert_eq!((error.field(), error.value()), (field, value));
    }
}

#[test]
fn min_calls_above_the_window_names_both() {
    let error = builder(Trip::rate(0.5, Window::calls(5)).min_calls(10)).build().unwrap_err();
    assert_eq!(
        error.to_string(),
        "`min_calls` is 10, but must be at most the size of `window`, which is 5 calls"
    );
}

#[test]
fn the_shortest_window_is_a_millisecond() {
    let builds = |micros| {
        builder(Trip::rate(0.5, Window::time(Duration::from_micros(micros)))).build().is_ok()
    };
    assert_eq!([999, 1_000].map(builds), [false, true]);
}

#[test]
fn the_largest_settings_work() {
    for window in [Window::calls(1_000_000_000), Window::time(Duration::MAX)] {
        let trip = Trip::rate(1.0, window).min_calls(1).or_slow(Duration::MAX, 1.0);
        let breaker = builder(trip.or_consecutive(u32::MAX).sustained(Duration::MAX))
            .cooldown(Cooldown::backoff(Duration::MAX, Duration::MAX).jitter(1.0))
            .trial_calls(u32::MAX)
            .trial_lease(Duration::MAX)
            .overdue_after(Duration::MAX)
            .retry_after_cap(Duration::MAX)
            .build()
            .unwrap();
        record(&breaker, 3, seawall_core::Verdict::TIMEOUT);
        record(&breaker, 3, F);
        record(&breaker, 3, S);
        assert_eq!((breaker.state(), breaker.snapshot().counts.calls), (State::Closed, 9));
    }
}
