//! Health follows what callers get, and not the breaker.

use seawall::internal::{FleetHooks, Observed};
use seawall::{Bulkhead, Cooldown, Health, Outcome, Override, Retries, State};
use seawall_tests::record;

use super::*;

#[tokio::test(start_paused = true)]
async fn it_is_down_whenever_most_callers_get_nothing_and_recovers_with_them() {
    let maps = || Downstream::builder("maps");
    let forced = Downstream::new("maps");
    forced.set_override(Override::Closed, HOUR);
    for (maps, does) in [
        (maps().build().unwrap(), Do::ERR),
        (maps().timeout(ms(50)).build().unwrap(), Do::Hang),
        (maps().shadow(true).build().unwrap(), Do::ERR),
        (forced, Do::ERR),
    ] {
        offer_to(&maps, secs(20), |_| Do::OK).await;
        assert_eq!(maps.health(), Health::Ok);
        offer_to(&maps, secs(15), |_| does).await;
        assert_eq!(maps.health(), Health::Down);
        offer_to(&maps, secs(25), |_| Do::OK).await;
        assert_eq!(maps.health(), Health::Ok);
    }
}

#[tokio::test(start_paused = true)]
async fn so_it_is_behind_a_closed_breaker_when_the_limit_is_full_or_every_caller_leaves() {
    let full = Downstream::builder("maps").bulkhead(Bulkhead::new("maps", 0)).build().unwrap();
    let left = Downstream::new("maps");
    for _ in 0..10 {
        call(&full, Do::OK).await.unwrap_err();
        tokio::time::timeout(ms(20), call(&left, Do::Hang)).await.unwrap_err();
    }
    for maps in [full, left] {
        assert_eq!((maps.breaker().state(), maps.health()), (State::Closed, Health::Down));
    }
}

#[tokio::test(start_paused = true)]
async fn so_it_is_when_a_layer_further_in_rejects_every_call() {
    let (maps, full) = (Downstream::new("maps"), Bulkhead::new("inner", 0));
    maps.run(Boxed::new(), async { full.try_acquire() }).await.unwrap_err();
    assert_eq!((maps.totals().failures, maps.health()), (0, Health::Down));
}

#[tokio::test(start_paused = true)]
async fn it_is_degraded_while_fallbacks_answer_or_some_calls_fail() {
    let covered = Downstream::builder("maps").breaker(|it| it.cooldown(Cooldown::fixed(HOUR)));
    let covered = covered.build().unwrap();
    let flaky = Downstream::new("maps");
    for _ in 0..100 {
        call_with_fallback(&covered, Do::ERR).await;
        sleep(ms(10)).await;
    }
    assert_eq!((covered.breaker().state(), covered.health()), (State::Open, Health::Degraded));
    offer_to(&flaky, secs(10), |number| if number % 5 == 0 { Do::ERR } else { Do::OK }).await;
    assert_eq!(flaky.health(), Health::Degraded);
}

#[tokio::test(start_paused = true)]
async fn failures_that_retries_hide_and_a_few_callers_who_leave_are_ok() {
    let maps = Downstream::builder("maps").retry(Retries::new()).build().unwrap();
    for _ in 0..5 {
        let mut script = [Do::ERR, Do::OK].into_iter();
        maps.call(Boxed::new(), || Backend::default().oneshot(script.next().unwrap()))
            .await
            .unwrap();
    }
    tokio::time::timeout(ms(20), call(&maps, Do::Hang)).await.unwrap_err();
    assert_eq!((maps.totals().failures, maps.health()), (5, Health::Ok));
}

#[tokio::test(start_paused = true)]
async fn with_no_calls_it_goes_by_what_the_next_would_get() {
    let maps = Downstream::new("maps");
    call(&maps, Do::ERR).await.unwrap_err();
    sleep(secs(30)).await;
    assert_eq!(maps.health(), Health::Down);
    sleep(secs(31)).await;
    assert_eq!(maps.health(), Health::Ok);
    maps.set_override(Override::Open, HOUR);
    assert_eq!(maps.health(), Health::Down);
}

#[tokio::test(start_paused = true)]
async fn it_covers_keys_and_plain_layers_that_are_built_from_its_breaker() {
    let (keyed, plain) = (Downstream::new("keyed"), Downstream::new("plain"));
    call(&keyed.per_key(4, |&key: &u8| key).lease(1).unwrap(), Do::ERR).await.unwrap_err();
    record(plain.breaker(), Outcome::Failure);
    assert_eq!([keyed.health(), plain.health()], [Health::Down; 2]);
}

#[tokio::test(start_paused = true)]
async fn fifteen_minutes_are_kept_though_nobody_looks_and_they_say_how_long_an_outage_lasted() {
    let maps = Downstream::new("maps");
    maps.set_override(Override::Closed, HOUR);
    for (time, does) in [(600, Do::OK), (30, Do::ERR), (10, Do::OK), (20, Do::ERR), (540, Do::OK)] {
        offer_to(&maps, secs(time), |_| does).await;
    }
    let past = maps.past().1;
    let failures = past.slots.iter().map(|(_, calls)| calls.failed);
    assert_eq!((past.slots.len(), failures.sum::<u64>()), (179, 500));
    let trouble = past.trouble.unwrap();
    assert_eq!(trouble.end.duration_since(trouble.start).unwrap(), secs(60));
}

#[tokio::test(start_paused = true)]
async fn callers_who_leave_a_queue_or_a_backoff_got_nothing_too() {
    let queued = Downstream::builder("maps").limit(1).queue(9, HOUR).build().unwrap();
    let _held = queued.bulkhead().try_acquire().unwrap();
    let retried =
        Downstream::builder("maps").retry(Retries::new().backoff(HOUR, HOUR)).build().unwrap();
    fastrand::seed(1);
    for maps in [queued, retried] {
        tokio::time::timeout(ms(20), call(&maps, Do::ERR)).await.unwrap_err();
        let calls = maps.past().1.recent.unwrap().1;
        assert_eq!((calls.abandoned, calls.failed, maps.health()), (1, 0, Health::Down));
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_shows_before_any_call_has_ended_and_only_until_one_succeeds() {
    let maps = Downstream::builder("maps").timeout(HOUR).build().unwrap();
    offer_to(&maps, secs(2), |_| Do::Succeed(ms(10))).await;
    offer_to(&maps, secs(1), |_| Do::Hang).await;
    sleep(secs(90)).await;
    assert_eq!((maps.past().1.overdue, maps.health()), (10, Health::Degraded));
    call(&maps, Do::OK).await.unwrap();
    assert_eq!((maps.past().1.overdue, maps.health()), (0, Health::Ok));

    sleep(HOUR * 2).await;
    maps.clear_override();
    offer_to(&maps, ms(100), |_| Do::Hang).await;
    sleep(secs(1)).await;
    assert_eq!(maps.past().1.overdue, 1);
}

#[tokio::test(start_paused = true)]
async fn plain_layers_count_though_it_is_read_only_once_a_minute() {
    let plain = Downstream::new("plain");
    for (outcome, health) in [(Outcome::Success, Health::Ok), (Outcome::Failure, Health::Down)] {
        record(plain.breaker(), outcome);
        sleep(secs(60)).await;
        assert_eq!(plain.health(), health);
    }
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_tripped_long_ago_is_degraded_until_it_has_had_a_trial() {
    let maps = Downstream::new("maps");
    offer_to(&maps, secs(1), |_| Do::ERR).await;
    sleep(HOUR).await;
    assert_eq!((maps.breaker().state(), maps.health()), (State::HalfOpen, Health::Degraded));
}

#[tokio::test(start_paused = true)]
async fn its_history_tells_a_failure_from_a_timeout() {
    let maps = Downstream::builder("maps").timeout(ms(10)).build().unwrap();
    for does in [Do::OK, Do::ERR, Do::ERR, Do::Hang] {
        _ = call(&maps, does).await;
    }
    let (_, calls) = maps.past().1.slots[0];
    assert_eq!((calls.succeeded, calls.failed, calls.timed_out), (1, 2, 1));
}

#[tokio::test(start_paused = true)]
async fn a_caller_is_hurt_by_a_failure_or_by_what_would_fall_back() {
    for (outcome, falls_back, health) in [
        (Outcome::Failure, false, Health::Down),
        (Outcome::Ignored, true, Health::Down),
        (Outcome::Ignored, false, Health::Ok),
    ] {
        let maps = Downstream::new("maps");
        let protocol =
            Boxed::new().review(move |_, it| it.with_outcome(outcome).with_fallback(falls_back));
        maps.run(protocol, Backend::default().oneshot(Do::ERR)).await.unwrap_err();
        assert_eq!(maps.health(), health, "{outcome:?}, {falls_back}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_the_fleet_asks_for_is_no_sign_of_ill_health() {
    let asked = Downstream::new("maps");
    asked.ask_for_trial();
    assert_eq!((asked.breaker().state(), asked.health()), (State::HalfOpen, Health::Ok));
}
