//! Injected faults.

use seawall::{
    CallError, Endpoints, EventKind, Fault, GrpcClient, HttpClient, Registry, Retries, State,
    TimedOut, Trip, Typed, Wrapped,
};
use seawall_tests::Logs;
use tokio::time::Instant;
use tracing::Level;

use super::*;
use crate::stacks::DbError;

fn willing() -> seawall::DownstreamBuilder {
    Downstream::builder("maps").allow_faults(true)
}

#[test]
fn only_a_downstream_that_allows_it_takes_one_and_it_must_do_something_and_end() {
    let (maps, error) = (willing().build().unwrap(), Fault::new().error());
    assert_eq!(Downstream::new("maps").set_fault(error, HOUR).unwrap_err().field(), "allow_faults");
    for (fault, time, field) in [
        (Fault::new(), HOUR, "delay"),
        (error.delay(Duration::MAX), HOUR, "delay"),
        (error.share(f64::NAN), HOUR, "share"),
        (error.share(0.0), HOUR, "share"),
        (error.share(50.0), HOUR, "share"),
        (error, Duration::ZERO, "for"),
        (error, Duration::MAX, "for"),
    ] {
        assert_eq!(maps.set_fault(fault, time).unwrap_err().field(), field);
    }
    assert_eq!(maps.snapshot().fault, None);
    maps.set_fault(error.delay(24 * HOUR), 24 * HOUR).unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_error_is_never_sent_and_is_real_to_the_breaker_retries_and_fallbacks_until_it_ends() {
    let (maps, backend) = (willing().retry(Retries::new()).build().unwrap(), Backend::default());
    maps.set_fault(Fault::new().error(), secs(30)).unwrap();
    let client = maps.layer(Boxed::new()).replay_with(|&it: &Do| Some(it)).layer(backend.clone());
    let error = client.clone().oneshot(Do::OK).await.unwrap_err();
    assert_eq!(error.to_string(), r#"an error was injected into the call to "maps""#);
    let now = maps.snapshot();
    assert_eq!(
        (backend.calls(), now.retries, now.faults_injected, now.breaker.totals.timeouts),
        (0, 2, 3, 0)
    );
    assert_eq!(call_with_fallback(&maps, Do::OK).await, 0);
    offer_to(&maps, secs(10), |_| Do::OK).await;
    assert_ne!(maps.breaker().state(), State::Closed);
    assert!(maps.events()[1].error.as_ref().unwrap().starts_with("(injected)"));

    offer_to(&maps, secs(30), |_| Do::OK).await;
    assert_eq!((client.oneshot(Do::OK).await.unwrap(), maps.snapshot().fault), (1, None));
}

#[tokio::test(start_paused = true)]
async fn a_delay_holds_its_permit_and_runs_into_the_timeout() {
    let (maps, start) = (willing().limit(1).timeout(ms(500)).build().unwrap(), Instant::now());
    maps.set_fault(Fault::new().delay(ms(300)), HOUR).unwrap();
    let (first, second) = tokio::join!(call(&maps, Do::Succeed(ms(10))), call(&maps, Do::OK));
    assert_eq!((first.is_ok(), second.is_ok(), start.elapsed()), (true, false, ms(310)));
    maps.set_fault(Fault::new().delay(secs(9)), HOUR).unwrap();
    assert!(TimedOut::find(&*call(&maps, Do::OK).await.unwrap_err()).is_some());
    assert_eq!((maps.totals().timeouts, start.elapsed()), (1, ms(810)));
    maps.clear_fault();
    call(&maps, Do::OK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_strikes_its_share_of_the_attempts_also_of_keys() {
    let maps = willing().shadow(true).build().unwrap();
    let key = maps.per_key(4, |&key: &u8| key).lease(1).unwrap();
    assert!(key.set_fault(Fault::new().error(), HOUR).is_err());
    maps.set_fault(Fault::new().error().share(0.25), HOUR).unwrap();
    key.clear_fault();
    fastrand::seed(1);
    let results = futures::future::join_all((0..2_000).map(|_| call(&key, Do::OK))).await;
    let failed = results.iter().filter(|it| it.is_err()).count() as u64;
    assert!((430..570).contains(&failed) && failed == maps.snapshot().faults_injected, "{failed}");
}

#[tokio::test(start_paused = true)]
async fn each_protocol_gets_a_failure_of_its_own_kind() {
    let maps = willing().build().unwrap();
    maps.set_fault(Fault::new().error(), HOUR).unwrap();
    let response = async || Ok::<_, std::convert::Infallible>(http::Response::new(String::new()));
    assert_eq!(maps.run(seawall::Axum::new(), response()).await.unwrap().status(), 500);
    assert!(TimedOut::find(&*maps.run(HttpClient::new(), response()).await.unwrap_err()).is_none());
    let error = maps.run(GrpcClient::new(), response()).await.unwrap_err();
    assert_eq!(tonic::Status::from_error(error).code(), tonic::Code::Unavailable);
    assert!(matches!(maps.run(Wrapped::new(), response()).await, Err(CallError::TimedOut(_))));
    assert_eq!(maps.totals().failures, 4);
}

#[tokio::test(start_paused = true)]
async fn a_config_can_allow_faults_and_one_that_stops_doing_so_ends_them() {
    let registry =
        Registry::from_config(&"downstream.maps.allow_faults = true".parse().unwrap()).unwrap();
    let maps = registry.downstream("maps").unwrap();
    maps.set_fault(Fault::new().error(), HOUR).unwrap();
    for (text, is_ok) in [("allow_faults = true\nlimit = 5", false), ("limit = 5", true)] {
        registry.apply(&format!("[downstream.maps]\n{text}").parse().unwrap()).unwrap();
        assert_eq!(call(&maps, Do::OK).await.is_ok(), is_ok);
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_type_that_takes_it_for_a_timeout_still_opens_a_warm_breaker() {
    let db = willing().build().unwrap();
    offer_to(&db, secs(2), |_| Do::Succeed(ms(10))).await;
    db.set_fault(Fault::new().error(), HOUR).unwrap();
    offer(secs(5), |_| db.run(Typed::<DbError>::new(), async { Ok(()) })).await;
    assert_eq!((db.totals().opened > 0, db.totals().timeouts), (true, 0));
    assert!(db.events()[1].detail.ends_with("under an injected fault"));
}

/// Whether each line of the log that has `text` is labelled.
fn labels(logs: &Logs, text: &str) -> Vec<bool> {
    let lines = logs.text();
    lines.lines().filter(|it| it.contains(text)).map(|it| it.contains("injected=true")).collect()
}

#[tokio::test(start_paused = true)]
async fn the_log_labels_what_a_fault_causes_and_nothing_else() {
    for is_injected in [true, false] {
        let logs = Logs::capture(Level::INFO);
        let maps = willing()
            .breaker(|it| it.trip(Trip::consecutive(2)))
            .retry(Retries::new())
            .build()
            .unwrap();
        if is_injected {
            maps.set_fault(Fault::new().error(), HOUR).unwrap();
        }
        let key = maps.per_key(4, |&key: &u8| key).lease(7).unwrap();
        let endpoints = Endpoints::new([("a", Backend::default())]);
        let client = key.balance(Boxed::new(), endpoints).replay_with(|&it: &Do| Some(it));
        client.oneshot(Do::ERR).await.unwrap_err();
        for _ in 0..2 {
            call_with_fallback(&maps, Do::ERR).await;
        }
        assert_eq!(labels(&logs, "breaker opened"), [is_injected; 3], "{}", logs.text());
        assert_eq!(labels(&logs, "retrying a call"), [is_injected]);
        assert_eq!(labels(&logs, "falling back"), [is_injected]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_outlasts_its_fault_is_still_labelled_for_a_minute() {
    let logs = Logs::capture(Level::INFO);
    let maps = willing().breaker(|it| it.trip(Trip::consecutive(1))).build().unwrap();
    maps.set_fault(Fault::new().delay(secs(2)).error(), secs(1)).unwrap();
    call(&maps, Do::OK).await.unwrap_err();
    assert_eq!(labels(&logs, "breaker opened"), [true]);
    sleep(secs(60)).await;
    call(&maps, Do::OK).await.unwrap();
    assert!(!labels(&logs, "changed state")[0]);
}

#[tokio::test(start_paused = true)]
async fn its_end_is_one_event_that_is_dated_back_and_comes_before_what_followed() {
    let follow_ups: [fn(&Downstream); 4] = [
        |_| {},
        |maps| maps.clear_fault(),
        |maps| maps.set_shadow(true),
        |maps| maps.set_fault(Fault::new().error(), HOUR).unwrap(),
    ];
    for (follow_up, events) in follow_ups.into_iter().zip([2, 2, 3, 3]) {
        let maps = willing().build().unwrap();
        maps.set_fault(Fault::new().error(), secs(1)).unwrap();
        sleep(secs(601)).await;
        follow_up(&maps);
        let ended = &maps.events()[1];
        assert_eq!((ended.kind, &*ended.detail), (EventKind::Fault, "ended"));
        assert!(ended.at.elapsed().unwrap() >= secs(599));
        assert_eq!(maps.events().len(), events);
    }
}
