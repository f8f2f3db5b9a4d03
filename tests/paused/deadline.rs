//! A downstream whose queue eats into its deadline.

use std::convert::Infallible;

use seawall::{
    BoxError, Boxed, Cooldown, Downstream, HttpClient, Reason, State, TimedOut, Trip, Window,
};
use seawall_tests::{Backend, Do, HOUR, feed, ms, reason, results, secs, text};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt};

/// It has one permit and a deadline of 1 s, and one failure opens it.
fn fragile() -> Downstream {
    let maps = Downstream::builder("maps").limit(1).queue(9, HOUR).deadline(secs(1));
    let maps = maps.breaker(|it| it.trip(Trip::consecutive(1)).cooldown(Cooldown::fixed(HOUR)));
    maps.build().unwrap()
}

fn timed_out<T>(result: &Result<T, BoxError>) -> bool {
    result.as_ref().is_err_and(|error| TimedOut::find(&**error).is_some())
}

/// Keeps `call` waiting for the only permit for `millis`.
async fn after_waiting<T>(maps: &Downstream, millis: u64, call: impl Future<Output = T>) -> T {
    let permit = maps.bulkhead().try_acquire().unwrap();
    let release = async {
        sleep(ms(millis)).await;
        drop(permit);
    };
    tokio::join!(call, release).0
}

/// Sends 100 calls a second for `seconds` to a downstream with 10 permits and a long queue.
async fn backlog(trip: Trip, request: Do, seconds: u64) -> Downstream {
    let maps = Downstream::builder("maps").limit(10).queue(100, secs(1)).deadline(secs(1));
    let maps = maps.breaker(|it| it.trip(trip).cooldown(Cooldown::fixed(HOUR))).build().unwrap();
    for _ in 0..seconds * 100 {
        tokio::spawn(maps.run(Boxed::new(), Backend::default().call(request)));
        sleep(ms(10)).await;
    }
    maps
}

#[tokio::test(start_paused = true)]
async fn the_deadline_bounds_the_queue_and_blames_only_a_fair_attempt() {
    let maps = fragile();
    let (service, start) = (maps.layer(Boxed::new()).layer(Backend::default()), Instant::now());
    let permit = maps.bulkhead().try_acquire().unwrap();
    assert_eq!(reason(&service.clone().oneshot(Do::OK).await), Some(Reason::QueueTimeout));

    let release = async {
        sleep(ms(900)).await;
        drop(permit);
    };
    assert!(timed_out(&tokio::join!(service.clone().oneshot(Do::Succeed(ms(200))), release).0));
    assert_eq!((start.elapsed(), maps.breaker().state()), (secs(2), State::Closed));

    assert!(timed_out(&service.oneshot(Do::Hang).await));
    assert_eq!((start.elapsed(), maps.breaker().state()), (secs(3), State::Open));
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_permit_comes_too_late_is_not_sent() {
    let (maps, backend) = (fragile(), Backend::default());
    let permit = maps.bulkhead().try_acquire().unwrap();
    let waiter = maps.layer(Boxed::new()).layer(backend.clone()).call(Do::OK);
    sleep(secs(1)).await;
    drop(permit);
    assert_eq!((reason(&waiter.await), backend.calls()), (Some(Reason::QueueTimeout), 0));
}

#[tokio::test(start_paused = true)]
async fn once_a_rushed_attempt_runs_out_only_fair_ones_are_sent_for_a_while() {
    let maps = fragile();
    let call = |waited, takes| {
        let call = maps.run(Boxed::new(), Backend::default().call(Do::Succeed(ms(takes))));
        after_waiting(&maps, waited, call)
    };
    call(900, 50).await.unwrap();
    assert!(timed_out(&call(900, 200).await));
    call(500, 50).await.unwrap();
    sleep(secs(8)).await;
    assert_eq!(reason(&call(501, 50).await), Some(Reason::QueueTimeout));
    sleep(ms(449)).await;
    call(501, 50).await.unwrap();
    assert_eq!(results(maps.breaker()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hang_behind_a_long_queue_still_opens_the_breaker() {
    let maps = backlog(Trip::rate(0.5, Window::calls(100)), Do::Hang, 10).await;
    assert_eq!(maps.breaker().state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_does_not_waste_a_healthy_dependency() {
    let maps = backlog(Trip::consecutive(1), Do::Succeed(ms(200)), 30).await;
    let (successes, failures) = results(maps.breaker());
    // Ten permits can serve 1,500 such calls in that time.
    assert!(successes >= 1_350 && failures == 0, "{successes} and {failures}");
}

#[tokio::test(start_paused = true)]
async fn a_rushed_body_is_excused_for_its_time_but_not_for_breaking() {
    for (breaks, state) in [(false, State::Closed), (true, State::Open)] {
        let (maps, (writer, body)) = (fragile(), feed());
        let head = async { Ok::<_, Infallible>(http::Response::new(body)) };
        let response = after_waiting(&maps, 950, maps.run(HttpClient::new(), head)).await.unwrap();
        if breaks {
            writer.fail();
        }
        assert_eq!(timed_out(&text(response).await), !breaks);
        assert_eq!((maps.breaker().state(), maps.bulkhead().in_flight()), (state, 0));
        assert_eq!(results(maps.breaker()), (0, breaks.into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_rushed_call_that_has_answered_is_not_overdue() {
    let maps = Downstream::builder("maps").limit(1).queue(9, HOUR).deadline(secs(1));
    let maps = maps.breaker(|it| it.overdue_after(ms(100))).build().unwrap();
    let (writer, body) = feed();
    let head = async { Ok::<_, Infallible>(http::Response::new(body)) };
    let response = after_waiting(&maps, 600, maps.run(HttpClient::new(), head)).await.unwrap();
    sleep(ms(200)).await;
    drop(writer);
    text(response).await.unwrap();
    assert_eq!(results(maps.breaker()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_short_attempt_is_excused_a_timeout_from_further_in_and_no_other_error() {
    let timeout = || BoxError::from(TimedOut::new(ms(10)));
    for (error, failures, next) in
        [(timeout(), 0, Some(Reason::QueueTimeout)), ("no".into(), 1, None)]
    {
        let maps = Downstream::builder("maps").limit(1).queue(9, HOUR).deadline(secs(1));
        let maps = maps.build().unwrap();
        let call = |time, result: Result<(), BoxError>| {
            maps.run(Boxed::new(), async move {
                sleep(time).await;
                result
            })
        };
        let (.., last) =
            futures::join!(call(ms(800), Ok(())), call(ms(10), Err(error)), call(ms(10), Ok(())));
        assert_eq!((results(maps.breaker()).1, reason(&last)), (failures, next));
    }
}
