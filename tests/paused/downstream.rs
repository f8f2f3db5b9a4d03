//! A downstream's breaker, bulkhead and timeout together.

use std::convert::Infallible;
use std::time::Duration;

use futures::future::join_all;
use seawall::{
    Axum, BoxError, Boxed, Bulkhead, Downstream, DownstreamBuilder, FallbackLayer, HttpClient,
    Outcome, Reason, Retries, State, TimedOut, Trip,
};
use seawall_tests::{Backend, Do, HOUR, Strict, feed, ms, reason, record, results, secs, text};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt, service_fn};

fn fragile() -> DownstreamBuilder {
    let cooldown = seawall::Cooldown::fixed(HOUR);
    Downstream::builder("maps")
        .breaker(|breaker| breaker.trip(Trip::consecutive(1)).cooldown(cooldown))
}

/// Its dips do not depend on the time of day.
fn adaptive() -> Bulkhead {
    Bulkhead::adaptive_builder("maps").wall_clock(std::time::UNIX_EPOCH).build().unwrap()
}

fn timed_out<T>(result: &Result<T, BoxError>) -> bool {
    result.as_ref().is_err_and(|error| TimedOut::find(&**error).is_some())
}

#[tokio::test(start_paused = true)]
async fn unset_the_limit_is_100_and_the_timeout_10_s() {
    let (maps, start) = (Downstream::new("maps"), Instant::now());
    let service = maps.layer(Boxed::new()).layer(Strict::new(Backend::default()));
    let calls = (0..101)
        .map(|_| service.clone())
        .map(|service| tokio::spawn(async move { service.oneshot(Do::Hang).await }));
    let answers: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();

    assert!(answers[..100].iter().all(timed_out) && reason(&answers[100]) == Some(Reason::Full));
    assert_eq!((start.elapsed(), maps.bulkhead().in_flight()), (secs(10), 0));
    sleep(ms(250)).await;
    assert_eq!(maps.breaker().state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_and_a_rejection_have_its_name_whatever_breaker_it_was_given() {
    let template = seawall::CircuitBreaker::builder("template").trip(Trip::consecutive(1));
    let maps = Downstream::builder("maps").breaker(|_| template).build().unwrap();
    for ending in ["timed out", "was rejected: the circuit breaker is open"] {
        let error = maps.run(Boxed::new(), Backend::default().call(Do::Hang)).await.unwrap_err();
        assert_eq!(error.to_string(), format!("the call to \"maps\" {ending}"));
    }
}

#[tokio::test(start_paused = true)]
async fn the_timeout_covers_the_wait_for_an_unready_service() {
    let maps = Downstream::builder("maps").timeout(secs(1)).build().unwrap();
    let (inner, mut handle) = tower_test::mock::pair::<(), ()>();
    handle.allow(0);
    assert!(timed_out(&maps.layer(Boxed::new()).layer(inner).oneshot(()).await));
    assert_eq!((results(maps.breaker()), maps.bulkhead().in_flight()), ((0, 1), 0));
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_rejects_before_the_queue() {
    let maps = fragile().limit(1).queue(9, HOUR).build().unwrap();
    let (mut service, start) = (maps.layer(Boxed::new()).layer(Backend::default()), Instant::now());
    let fails = service.ready().await.unwrap().call(Do::Fail(secs(1)));
    let waits = service.ready().await.unwrap().call(Do::OK);
    assert_eq!((maps.bulkhead().in_flight(), maps.snapshot().bulkhead.waiting), (1, 1));

    // The waiter gets the permit, but is not sent to a dependency that has been found sick.
    assert_eq!(reason(&tokio::join!(fails, waits).1), Some(Reason::Open));
    let _full = maps.bulkhead().try_acquire().unwrap();
    assert_eq!(reason(&service.oneshot(Do::OK).await), Some(Reason::Open));
    assert_eq!(start.elapsed(), secs(1));
}

#[tokio::test(start_paused = true)]
async fn time_in_the_queue_is_not_held_against_the_dependency() {
    let maps = fragile().limit(1).queue(9, HOUR).timeout(secs(1));
    let maps = maps.breaker(|breaker| breaker.overdue_after(secs(1))).build().unwrap();
    let service = maps.layer(Boxed::new()).layer(Backend::default());
    let answers = join_all((0..5).map(|_| service.clone().oneshot(Do::Succeed(ms(900))))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(results(maps.breaker()), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn a_dripping_body_cannot_hold_its_permit_past_the_timeout() {
    let maps = Downstream::builder("maps").timeout(secs(1)).build().unwrap();
    let (writer, body) = feed();
    let call = async { Ok::<_, Infallible>(http::Response::new(body)) };
    let reader = tokio::spawn(text(maps.run(HttpClient::new(), call).await.unwrap()));
    while !writer.is_closed() {
        assert_eq!(maps.bulkhead().in_flight(), 1);
        writer.data(".");
        sleep(ms(300)).await;
    }
    assert!(timed_out(&reader.await.unwrap()));
    assert_eq!((results(maps.breaker()), maps.bulkhead().in_flight()), ((0, 1), 0));
}

#[tokio::test(start_paused = true)]
async fn run_borrows_starts_at_its_first_poll_and_moves_into_a_task() {
    let maps = fragile().limit(1).timeout(secs(1)).build().unwrap();
    let handle = maps.clone();
    let task = tokio::spawn(async move {
        let sql = String::from("select 1");
        let query = handle.run(Boxed::new(), async { Ok::<_, BoxError>(sql.len()) });
        sleep(HOUR).await;
        assert_eq!(handle.bulkhead().in_flight(), 0);
        (
            query.await,
            handle.run(Boxed::new(), std::future::pending::<Result<(), BoxError>>()).await,
        )
    });
    let (answered, hung) = task.await.unwrap();
    assert!(answered.unwrap() == 8 && timed_out(&hung));
    assert_eq!(maps.breaker().state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_a_failure_and_frees_the_permit() {
    let maps = Downstream::new("maps");
    let call = maps.layer(Boxed::new()).layer(Backend::default()).oneshot(Do::Panic);
    assert!(tokio::spawn(call).await.unwrap_err().is_panic());
    assert_eq!((results(maps.breaker()), maps.bulkhead().in_flight()), ((0, 1), 0));
}

#[tokio::test(start_paused = true)]
async fn it_guards_a_router_and_counts_its_fallbacks() {
    let api = fragile().retry(Retries::new()).build().unwrap();
    record(api.breaker(), Outcome::Failure);
    let router = axum::Router::new()
        .route("/", axum::routing::get("hello"))
        .layer(api.layer(Axum::new()))
        .layer(
            FallbackLayer::new(Axum::new(), |_| async { "later" }).count_in(api.fallback_counter()),
        );
    let response = router.oneshot(http::Request::new(String::new())).await.unwrap();
    assert_eq!(
        (text(response).await.unwrap().as_str(), api.snapshot().fallbacks_answered),
        ("later", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_ready_made_bulkhead_is_shared() {
    let maps = Downstream::builder("maps").bulkhead(Bulkhead::new("outbound", 0)).build().unwrap();
    let service = maps.layer(Boxed::new()).layer(service_fn(async |()| Ok::<_, BoxError>(())));
    let error = service.oneshot(()).await.unwrap_err();
    assert_eq!(seawall::Rejected::find(&*error).unwrap().name(), "outbound");
}

#[test]
fn a_bad_setting_is_refused_by_name() {
    let maps = || Downstream::builder("maps");
    for (builder, field) in [
        (maps().limit(0), "limit"),
        (maps().limit(5).bulkhead(Bulkhead::new("other", 5)), "limit"),
        (maps().timeout(Duration::ZERO), "timeout"),
        (maps().deadline(Duration::ZERO), "deadline"),
        (maps().breaker(|breaker| breaker.trial_calls(0)), "trial_calls"),
        (maps().retry(Retries::new().attempts(0)), "attempts"),
        (maps().retry(Retries::new().backoff(secs(2), secs(1))), "backoff"),
        (maps().retry(Retries::new().budget(f64::NAN, 1)), "budget"),
        (maps().retry(Retries::new().budget(0.1, 0)), "burst"),
    ] {
        assert_eq!(builder.build().unwrap_err().field(), field);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_reaches_an_adaptive_limit_as_a_timeout() {
    // One call in three is too many timeouts, but not too many errors.
    for (third, is_cut) in [(Do::Hang, true), (Do::Fail(secs(1)), false)] {
        let maps = Downstream::builder("maps").bulkhead(adaptive()).timeout(secs(2));
        let maps = maps
            .queue(10, ms(10))
            .breaker(|it| it.trip(Trip::consecutive(u32::MAX)))
            .build()
            .unwrap();
        let service = maps.layer(Boxed::new()).layer(Backend::default());
        for request in [Do::Succeed(secs(1)), Do::Succeed(secs(1)), third].repeat(100) {
            tokio::spawn(service.clone().oneshot(request));
            sleep(ms(100)).await;
        }
        assert_eq!(maps.bulkhead().limit() < 20, is_cut, "{}", maps.bulkhead().limit());
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_grows_for_its_waiters_on_a_keyed_router() {
    let keyed = seawall::Keyed::new(9, seawall::key::route(), |_| adaptive());
    let router = axum::Router::new()
        .route("/", axum::routing::get(async || sleep(ms(100)).await))
        .layer(seawall::BulkheadLayer::keyed(Axum::new(), keyed.clone()).queue(1_000, HOUR));
    let calls =
        (0..1_000).map(|_| tokio::spawn(router.clone().oneshot(http::Request::new(String::new()))));
    assert!(join_all(calls).await.into_iter().all(|call| call.unwrap().unwrap().status() == 200));
    let (_, snapshot) = keyed.snapshots().remove(0);
    assert!(snapshot.limit > 100 && snapshot.baseline.unwrap() < ms(110), "{snapshot:?}");
}
