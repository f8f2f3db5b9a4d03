use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use seawall_breaker::{CircuitBreaker, CircuitBreakerBuilder, Cooldown, State, Trip, Window};
use seawall_core::{Outcome, Verdict};

use crate::{F, S, builder, ms, pass, record};

async fn half_open(builder: CircuitBreakerBuilder) -> CircuitBreaker {
    let breaker = builder.build().unwrap();
    (0..100).map_while(|_| breaker.try_acquire().ok()).for_each(|mut permit| permit.record(F));
    pass(5_000).await;
    assert_eq!(breaker.state(), State::HalfOpen);
    breaker
}

fn cooldown(breaker: &CircuitBreaker) -> Duration {
    breaker.try_acquire().unwrap_err().retry_after().unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_cooldown_doubles_to_its_maximum_and_closing_restarts_it() {
    let backoff = Cooldown::backoff(ms(1_000), ms(5_000));
    let breaker = builder(Trip::consecutive(1)).cooldown(backoff).build().unwrap();
    for millis in [1_000, 2_000, 4_000, 5_000, 5_000] {
        record(&breaker, 1, F);
        pass(millis - 1).await;
        assert_eq!((cooldown(&breaker), breaker.snapshot().retry_after), (ms(1), Some(ms(1))));
        pass(1).await;
    }
    record(&breaker, 1, S);
    record(&breaker, 1, F);
    assert_eq!(cooldown(&breaker), ms(1_000));
}

#[tokio::test(start_paused = true)]
async fn jitter_spreads_the_default_cooldown_and_a_seed_repeats_it() {
    let first_cooldown = |seed| {
        let breaker = CircuitBreaker::builder("test").trip(Trip::consecutive(1)).seed(seed);
        let breaker = breaker.build().unwrap();
        record(&breaker, 1, F);
        cooldown(&breaker)
    };
    let mut waits: Vec<_> = (0..200).map(first_cooldown).collect();
    assert_eq!(waits[7], first_cooldown(7));
    waits.sort();
    assert!((ms(500)..ms(550)).contains(&waits[0]) && (ms(950)..=ms(1_000)).contains(&waits[199]));
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_a_floor_with_a_cap_and_applies_to_trials_too() {
    let breaker = builder(Trip::consecutive(1)).build().unwrap();
    for (asked, wait) in [(30_000, 30_000), (1_000, 5_000), (u64::MAX, 60_000)] {
        record(&breaker, 1, Verdict::from(F).with_retry_after(ms(asked)));
        assert_eq!(cooldown(&breaker), ms(wait));
        pass(wait).await;
    }
    let deaf = builder(Trip::consecutive(1)).retry_after_cap(Duration::ZERO).build().unwrap();
    record(&deaf, 1, Verdict::from(F).with_retry_after(ms(30_000)));
    assert_eq!(cooldown(&deaf), ms(5_000));
}

#[tokio::test(start_paused = true)]
async fn the_longest_cooldown_lasts_until_a_reset() {
    let breaker = builder(Trip::consecutive(1)).cooldown(Cooldown::fixed(Duration::MAX));
    let breaker = breaker.build().unwrap();
    record(&breaker, 1, F);
    pass(1_000 * 60 * 60 * 24 * 365).await;
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), None);
    breaker.reset();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn an_ignored_trial_frees_its_slot() {
    let breaker = half_open(builder(Trip::consecutive(1))).await;
    record(&breaker, 1, Outcome::Ignored);
    record(&breaker, 1, S);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_hung_trial_gives_up_its_slot() {
    let breaker = half_open(builder(Trip::consecutive(1))).await;
    let mut hung = breaker.try_acquire().unwrap();
    pass(4_999).await;
    assert!(breaker.try_acquire().is_err());
    pass(1).await;
    record(&breaker, 1, S);
    hung.record(F);
    assert_eq!((breaker.state(), breaker.snapshot().totals.failures), (State::Closed, 2));
}

#[tokio::test(start_paused = true)]
async fn a_slow_healthy_trial_still_counts_after_its_lease() {
    let breaker = half_open(builder(Trip::consecutive(1))).await;
    let mut trials = Vec::new();
    for _ in 0..30 {
        trials.extend(breaker.try_acquire());
        pass(1_000).await;
    }
    assert_eq!((trials.len(), breaker.state()), (6, State::HalfOpen));
    trials[0].record(S);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_streams_past_its_lease_counts_once() {
    for answers_after in [0, 2_000] {
        let builder = builder(Trip::consecutive(1)).trial_calls(2).trial_lease(ms(1_000));
        let breaker = half_open(builder).await;
        let mut trial = breaker.try_acquire().unwrap();
        pass(answers_after).await;
        trial.answered();
        pass(1_000).await;
        assert_eq!(breaker.snapshot().counts.calls, 1);
        trial.record(S);
        assert_eq!(breaker.state(), State::HalfOpen);
        record(&breaker, 1, S);
        assert_eq!(breaker.state(), State::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_trial_whose_body_breaks_within_its_lease_reopens_it() {
    let breaker = half_open(builder(Trip::consecutive(1))).await;
    let mut trial = breaker.try_acquire().unwrap();
    trial.answered();
    trial.record(F);
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn trials_are_judged_by_the_trip_rule() {
    let half = Trip::rate(0.5, Window::calls(4));
    for (trip, outcomes, state) in [
        (half, &[F, S, S, S, S, F][..], State::Closed),
        (half, &[F, F, F], State::Open),
        (half.or_consecutive(2), &[F, S, F, S, S, S], State::Closed),
        (half.or_consecutive(2), &[S, F, F], State::Open),
        (Trip::consecutive(5), &[S, F], State::Open),
    ] {
        let breaker = half_open(builder(trip).trial_calls(6)).await;
        for &outcome in outcomes {
            assert_eq!(breaker.state(), State::HalfOpen);
            record(&breaker, 1, outcome);
        }
        assert_eq!(breaker.state(), state, "{outcomes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn results_from_an_earlier_period_change_nothing() {
    let breaker = builder(Trip::consecutive(2)).build().unwrap();
    let [mut a, mut b, mut c, mut d] = [(); 4].map(|()| breaker.try_acquire().unwrap());
    pass(1_000).await;
    a.record(F);
    b.record(F);
    pass(3_000).await;
    c.record(F);
    pass(2_500).await;
    let _trial = breaker.try_acquire().unwrap();
    pass(500).await;
    d.record(S);

    assert!(breaker.try_acquire().is_err());
    let snapshot = breaker.snapshot();
    assert_eq!(snapshot.state, State::HalfOpen);
    assert_eq!(
        (snapshot.totals.opened, snapshot.totals.successes, snapshot.totals.failures),
        (1, 1, 3)
    );
}

#[test]
fn a_success_from_before_a_reset_does_not_end_a_streak() {
    let breaker = builder(Trip::consecutive(2)).build().unwrap();
    let mut old = breaker.try_acquire().unwrap();
    record(&breaker, 1, F);
    breaker.reset();
    record(&breaker, 1, F);
    old.record(S);
    record(&breaker, 1, F);
    assert_eq!(breaker.state(), State::Open);
}

#[test]
fn it_never_sticks_while_threads_trip_and_close_it() {
    let breaker = builder(Trip::consecutive(1)).cooldown(Cooldown::fixed(Duration::ZERO));
    let (breaker, done) =
        (breaker.trial_lease(Duration::MAX).build().unwrap(), AtomicBool::new(false));
    let call = |outcome| breaker.try_acquire().map(|mut permit| permit.record(outcome));
    std::thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| {
                while !done.load(Ordering::Relaxed) {
                    drop(call(F));
                }
            });
        }
        (0..20_000).for_each(|_| drop(call(S)));
        done.store(true, Ordering::Relaxed);
    });
    call(S).unwrap();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_trial_is_as_slow_as_its_head() {
    for (head, state) in [(100, State::Closed), (101, State::Open)] {
        let trip = Trip::rate(0.5, Window::calls(1)).or_slow(ms(100), 0.5);
        let breaker = builder(trip).build().unwrap();
        record(&breaker, 1, F);
        pass(5_000).await;
        let mut trial = breaker.try_acquire().unwrap();
        pass(head).await;
        trial.answered();
        pass(5_000).await;
        assert_eq!(breaker.state(), state);
    }
}
