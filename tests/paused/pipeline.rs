//! When an attempt's clocks start, and what it holds until then.

use futures::future::join_all;
use seawall::{
    Boxed, Bulkhead, Downstream, DownstreamBuilder, DownstreamLayer, Outcome, Reason, Retries,
    State, Trip, Window,
};
use seawall_tests::{Backend, Do, HOUR, ms, reason, record, results, secs};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt};

fn maps() -> DownstreamBuilder {
    Downstream::builder("maps").timeout(ms(500))
}

/// Makes 20 calls of 100 ms, and only then awaits them, in order. Returns how many succeed.
async fn await_in_order(mut service: impl Service<Do>) -> usize {
    let mut succeeded = 0;
    for call in [(); 20].map(|()| service.call(Do::Succeed(ms(100)))) {
        succeeded += usize::from(call.await.is_ok());
    }
    succeeded
}

#[tokio::test(start_paused = true)]
async fn no_clock_runs_against_a_call_until_it_is_polled() {
    let slow = Trip::rate(0.5, Window::calls(4)).or_slow(ms(200), 0.5);
    for builder in [
        maps(),
        maps().retry(Retries::new()),
        maps().limit(2).queue(20, HOUR),
        maps().breaker(|it| it.overdue_after(ms(200))),
        maps().breaker(|it| it.trip(slow)),
    ] {
        let maps = builder.build().unwrap();
        let layer = maps.layer(Boxed::new()).replay_with(|request: &Do| Some(*request));
        assert_eq!(await_in_order(layer.layer(Backend::default())).await, 20);
        let snapshot = maps.snapshot();
        assert_eq!((results(maps.breaker()), snapshot.breaker.totals.opened), ((20, 0), 0));
        assert_eq!((snapshot.latency.slowest_success, snapshot.retries), (Some(ms(100)), 0));
    }
    let keyed =
        DownstreamLayer::keyed(Boxed::new(), maps().build().unwrap().per_key(1, |_: &Do| 0));
    assert_eq!(await_in_order(keyed.layer(Backend::default())).await, 20);
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_times_a_call_from_its_first_poll() {
    let adaptive = Bulkhead::adaptive_builder("maps").wall_clock(std::time::UNIX_EPOCH);
    let maps = maps().bulkhead(adaptive.min_limit(20).build().unwrap()).build().unwrap();
    for _ in 0..10 {
        await_in_order(maps.layer(Boxed::new()).layer(Backend::default())).await;
    }
    assert!(maps.snapshot().bulkhead.baseline.unwrap() < ms(110));
}

#[tokio::test(start_paused = true)]
async fn a_deadline_that_passes_before_the_first_poll_rejects_and_blames_nobody() {
    let (maps, backend) = (maps().deadline(ms(450)).build().unwrap(), Backend::default());
    assert_eq!(await_in_order(maps.layer(Boxed::new()).layer(backend.clone())).await, 4);
    assert_eq!((backend.calls(), results(maps.breaker())), (5, (4, 0)));
    let bulkhead = maps.snapshot().bulkhead;
    assert_eq!((bulkhead.rejected_queue_timeout, bulkhead.in_flight), (15, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_polls_takes_no_trial_and_frees_its_permit_when_dropped() {
    let maps = maps().breaker(|it| it.trip(Trip::consecutive(1))).build().unwrap();
    record(maps.breaker(), Outcome::Failure);
    sleep(secs(1)).await;
    let mut service = maps.layer(Boxed::new()).layer(Backend::default());
    let forgotten = service.call(Do::OK);
    service.call(Do::OK).await.unwrap();
    assert_eq!((maps.breaker().state(), maps.bulkhead().in_flight()), (State::Closed, 1));
    drop(forgotten);
    assert_eq!((maps.bulkhead().in_flight(), maps.snapshot().latency.attempts), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_call_is_not_sent_if_the_breaker_opened_before_its_first_poll() {
    let maps = maps().breaker(|it| it.trip(Trip::consecutive(1))).build().unwrap();
    let backend = Backend::default();
    let mut call = Box::pin(maps.layer(Boxed::new()).layer(backend.clone()).call(Do::OK));
    record(maps.breaker(), Outcome::Failure);
    assert_eq!(reason(&call.as_mut().await), Some(Reason::Open));
    assert_eq!((backend.calls(), maps.bulkhead().in_flight()), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_keeps_the_settings_that_it_began_with_through_its_retries() {
    let config =
        |timeout| format!("downstream.maps = {{ timeout = '{timeout}', retry.backoff = '0s' }}");
    let registry = seawall::Registry::from_config(&config("1s").parse().unwrap()).unwrap();
    let layer = registry.downstream("maps").unwrap().layer(Boxed::new());
    let mut service = layer.replay_with(|request: &Do| Some(*request)).layer(Backend::default());
    let (start, call) = (Instant::now(), service.call(Do::Hang));
    registry.apply(&config("1h").parse().unwrap()).unwrap();
    call.await.unwrap_err();
    assert_eq!(start.elapsed(), secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_classifier_that_panics_frees_the_permit_while_the_future_is_kept() {
    use futures::FutureExt;

    let maps = Downstream::new("maps");
    let protocol = Boxed::new().classify(|_: &Result<usize, _>| -> Outcome { panic!("told to") });
    let mut call = Box::pin(maps.layer(protocol).layer(Backend::default()).oneshot(Do::OK));
    assert!(std::panic::AssertUnwindSafe(call.as_mut()).catch_unwind().await.is_err());
    assert_eq!((maps.bulkhead().in_flight(), results(maps.breaker())), (0, (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_runs_out_of_time_is_shed_and_the_next_gets_the_permit() {
    let bulkhead = Bulkhead::new("database", 1);
    let waiting = |wait| maps().bulkhead(bulkhead.clone()).queue(9, wait).build().unwrap();
    let calls = [waiting(HOUR), waiting(ms(50)), waiting(HOUR)]
        .map(|it| it.layer(Boxed::new()).layer(Backend::default()).oneshot(Do::Succeed(ms(100))));
    let reasons: Vec<_> = join_all(calls).await.iter().map(reason).collect();
    assert_eq!(reasons, [None, Some(Reason::QueueTimeout), None]);
    assert_eq!((bulkhead.in_flight(), bulkhead.snapshot().waiting), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn calls_that_are_made_together_do_not_queue_behind_a_trial() {
    let maps = maps().limit(1).queue(9, HOUR).breaker(|it| it.trip(Trip::consecutive(1)));
    let maps = maps.build().unwrap();
    record(maps.breaker(), Outcome::Failure);
    sleep(secs(1)).await;
    let (mut service, start) = (maps.layer(Boxed::new()).layer(Backend::default()), Instant::now());
    let calls = [(); 3].map(|()| service.call(Do::Hang));
    let endings = join_all(calls.map(async |call| (reason(&call.await), start.elapsed()))).await;
    assert_eq!(
        endings,
        [(None, ms(500)), (Some(Reason::Open), ms(0)), (Some(Reason::Open), ms(0))]
    );
}

#[tokio::test(start_paused = true)]
async fn a_waker_may_use_the_downstream_whose_reload_woke_it() {
    use std::sync::{Arc, Mutex};

    struct Nosy(Downstream, Mutex<Option<usize>>);

    impl std::task::Wake for Nosy {
        fn wake(self: Arc<Self>) {
            *self.1.lock().unwrap() = Some(self.0.keys().len());
        }
    }

    let (maps, registry) =
        (maps().limit(1).queue(1, HOUR).build().unwrap(), seawall::Registry::new());
    registry.add(&maps).unwrap();
    let (_full, nosy) =
        (maps.bulkhead().try_acquire(), Arc::new(Nosy(maps.clone(), Mutex::default())));
    let mut waiter = Box::pin(maps.run(Boxed::new(), Backend::default().call(Do::OK)));
    let waker = Arc::clone(&nosy).into();
    assert!(waiter.as_mut().poll(&mut std::task::Context::from_waker(&waker)).is_pending());
    registry.apply(&"downstream.maps.limit = 2".parse().unwrap()).unwrap();
    assert_eq!(*nosy.1.lock().unwrap(), Some(0));
}

#[tokio::test(start_paused = true)]
async fn a_copy_is_sent_even_if_it_cannot_be_copied_in_turn() {
    let (maps, backend) = (maps().retry(Retries::new()).build().unwrap(), Backend::default());
    let once = |request: &Do| (*request == Do::ERR).then_some(Do::Fail(ms(1)));
    maps.layer(Boxed::new())
        .replay_with(once)
        .layer(backend.clone())
        .oneshot(Do::ERR)
        .await
        .unwrap_err();
    assert_eq!(backend.calls(), 2);
}
