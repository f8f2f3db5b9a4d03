use seawall_breaker::{CircuitBreaker, State, Trip};

use crate::{F, S, builder, ms, pass, record};

fn opens_after(failures: u32) -> CircuitBreaker {
    builder(Trip::consecutive(failures)).overdue_after(ms(1_000)).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_overdue_call_is_one_failure_whatever_it_does_later() {
    let breaker = opens_after(9);
    let [mut succeeds, mut fails, mut streams, dropped] =
        [(); 4].map(|()| breaker.try_acquire().unwrap());
    pass(1_000).await;
    succeeds.record(S);
    fails.record(F);
    streams.answered();
    streams.record(S);
    drop(dropped);

    let snapshot = breaker.snapshot();
    let totals = snapshot.totals;
    assert_eq!(
        (totals.failures, totals.timeouts, totals.successes, totals.cancelled),
        (4, 4, 0, 0)
    );
    assert_eq!(snapshot.counts.consecutive, 4);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_answers_in_time_is_never_overdue() {
    let breaker = opens_after(1);
    let [mut ends, mut streams] = [(); 2].map(|()| breaker.try_acquire().unwrap());
    pass(999).await;
    ends.record(S);
    streams.answered();
    pass(10_000).await;
    streams.record(S);
    let totals = breaker.snapshot().totals;
    assert_eq!((totals.successes, totals.failures), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn the_cooldown_runs_from_when_the_call_fell_overdue() {
    let breaker = opens_after(1);
    let _hung = breaker.try_acquire().unwrap();
    pass(3_000).await;
    assert_eq!(breaker.try_acquire().unwrap_err().retry_after(), Some(ms(3_000)));
}

#[tokio::test(start_paused = true)]
async fn an_overdue_trial_reopens_it_and_an_older_call_does_not() {
    let breaker = builder(Trip::consecutive(1)).overdue_after(ms(6_000)).build().unwrap();
    let _old = breaker.try_acquire().unwrap();
    record(&breaker, 1, F);
    pass(5_000).await;
    let _trial = breaker.try_acquire().unwrap();
    pass(5_999).await;
    assert_eq!((breaker.state(), breaker.snapshot().totals.timeouts), (State::HalfOpen, 1));
    pass(1).await;
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn an_overdue_call_that_succeeds_in_a_calm_spell_does_not_end_the_streak() {
    let breaker = opens_after(2);
    let mut overdue = breaker.try_acquire().unwrap();
    pass(1_000).await;
    assert_eq!(breaker.state(), State::Closed);
    overdue.record(S);
    record(&breaker, 1, F);
    assert_eq!(breaker.state(), State::Open);
}
