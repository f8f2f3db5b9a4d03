//! When each kind of fallback runs, and what it answers.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use futures::future::join_all;
use http::Response;
use seawall::{
    Body, BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreakerLayer, Degraded, FailureKind,
    FallbackLayer, HttpClient, Outcome, Reason, TimeoutLayer,
};
use seawall_tests::{Backend, Do, HOUR, Logs, breaker, feed, reason, record, secs, text};
use tokio::time::advance;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

async fn status(code: u16) -> Result<Response<String>, Infallible> {
    Ok(Response::builder().status(code).body("origin".to_owned()).unwrap())
}

/// A request for a key, which the backend treats as told.
type Lookup = (u32, Do);

fn by_key() -> impl tower::Service<Lookup, Response = usize, Error = BoxError> + Clone {
    Backend::default().map_request(|(_, request): Lookup| request)
}

#[tokio::test(start_paused = true)]
async fn it_runs_for_failures_and_rejections_and_is_told_why() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&told);
    let fallback = FallbackLayer::new(HttpClient::new(), move |failure| {
        let status = failure.result().as_ref().ok().map(|response| response.status().as_u16());
        log.lock().unwrap().push((status, failure.rejected().map(|rejected| rejected.reason())));
        async { Ok(Response::new(Body::from("fallback"))) }
    });
    let service = ServiceBuilder::new()
        .layer(fallback.clone())
        .layer(CircuitBreakerLayer::new(HttpClient::new(), breaker(1, HOUR)))
        .service_fn(status);

    for (code, body) in [(400, "origin"), (404, "origin"), (503, "fallback"), (200, "fallback")] {
        let response = service.clone().oneshot(code).await.unwrap();
        let cause = response.extensions().get::<Degraded>().map(Degraded::kind);
        assert!(matches!(
            (code, cause),
            (400 | 404, None)
                | (503, Some(FailureKind::Failed))
                | (200, Some(FailureKind::Rejected(_)))
        ));
        assert_eq!(text(response).await.unwrap(), body);
    }
    assert_eq!(*told.lock().unwrap(), [(Some(503), None), (None, Some(Reason::Open))]);
    assert_eq!((fallback.counter().answered(), fallback.counter().unanswered()), (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failure_handed_back_is_no_answer_but_the_handlers_own_503_is() {
    let declines = FallbackLayer::new(HttpClient::new(), |failure| async { failure.into_result() });
    let response = declines.layer(service_fn(status)).oneshot(500).await.unwrap();
    assert!(response.status() == 500 && response.extensions().get::<Degraded>().is_none());
    assert_eq!((declines.counter().answered(), declines.counter().unanswered()), (0, 1));

    let own = FallbackLayer::new(HttpClient::new(), |_| async { Ok(status(503).await?) });
    let response = own.layer(service_fn(status)).oneshot(500).await.unwrap();
    assert!(response.status() == 503 && response.extensions().get::<Degraded>().is_some());
}

#[tokio::test(start_paused = true)]
async fn what_is_handed_back_is_no_answer_though_it_is_not_held_against_the_dependency() {
    let protocol = HttpClient::new().review(|_, verdict| verdict.with_fallback(true));
    let declines = FallbackLayer::new(protocol, |failure| async { failure.into_result() });
    let response = declines.layer(service_fn(status)).oneshot(404).await.unwrap();
    assert!(response.status() == 404 && response.extensions().get::<Degraded>().is_none());
    assert_eq!((declines.counter().answered(), declines.counter().unanswered()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn when_both_fail_the_caller_gets_the_second_and_the_log_the_first() {
    let logs = Logs::capture(tracing::Level::WARN);
    let declines = FallbackLayer::new(Boxed::new(), |failure| async { failure.into_result() });
    declines.layer(Backend::default()).oneshot(Do::ERR).await.unwrap_err();
    assert_eq!(logs.text(), "");

    let fails = FallbackLayer::new(Boxed::new(), |_| async { Err("cache is down".into()) });
    let full = BulkheadLayer::new(Boxed::new(), Bulkhead::new("test", 0)).layer(Backend::default());
    fails.layer(full).oneshot(Do::OK).await.unwrap_err();
    assert_eq!(logs.text(), "");

    let error = fails.layer(Backend::default()).oneshot(Do::ERR).await.unwrap_err();
    assert_eq!(error.to_string(), "cache is down");
    assert!(logs.text().contains("backend failed"), "{}", logs.text());
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_and_a_constant_fallback_answer_every_caller() {
    let breaker = breaker(1, HOUR);
    record(&breaker, Outcome::Failure);
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new(Boxed::new(), |_| async { Ok(0) }))
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker))
        .service(Backend::default());
    let answers = join_all((0..1000).map(|_| tokio::spawn(service.clone().oneshot(Do::OK)))).await;
    assert_eq!(answers.iter().filter(|answer| matches!(answer, Ok(Ok(0)))).count(), 1000);
}

#[tokio::test(start_paused = true)]
async fn only_rejections_lets_a_failed_write_through() {
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new(Boxed::new(), |_| async { Ok(0) }).only_rejections())
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker(1, HOUR)))
        .service(Backend::default());
    assert_eq!(service.clone().oneshot(Do::ERR).await.unwrap_err().to_string(), "backend failed");
    assert_eq!(service.oneshot(Do::ERR).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn with_request_keeps_part_of_a_request_that_is_not_clone() {
    struct Request(u32);
    let layer = FallbackLayer::with_request(
        Boxed::new(),
        |request: &Request| request.0,
        |user, failure| async move { Ok(format!("{user}: {:?}", failure.kind())) },
    );
    let service = ServiceBuilder::new()
        .layer(layer)
        .layer(TimeoutLayer::new(Boxed::new(), secs(1)))
        .service_fn(|_: Request| std::future::pending::<Result<String, BoxError>>());
    assert_eq!(service.oneshot(Request(7)).await.unwrap(), "7: TimedOut");
}

#[tokio::test(start_paused = true)]
async fn the_failed_response_frees_its_permit_before_the_secondary_runs() {
    let bulkhead = Bulkhead::new("test", 1);
    let limit = BulkheadLayer::new(HttpClient::new(), bulkhead.clone());
    let (writer, body) = feed();
    let mut failed = Some(Response::builder().status(503).body(body).unwrap());
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::secondary(
            HttpClient::new(),
            |(): &()| 200,
            limit.layer(service_fn(status)),
        ))
        .layer(limit)
        .service_fn(move |()| std::future::ready(Ok::<_, Infallible>(failed.take().unwrap())));

    let response = service.oneshot(()).await.unwrap();
    assert!(writer.is_closed() && response.extensions().get::<Degraded>().is_some());
    assert_eq!(text(response).await.unwrap(), "origin");
}

#[tokio::test(start_paused = true)]
async fn a_secondary_that_fails_or_has_no_copy_gives_no_answer() {
    let copy = |code: &u16| (*code == 500).then_some(502);
    let layer = FallbackLayer::try_secondary(HttpClient::new(), copy, service_fn(status));
    for (code, seen) in [(500, 502), (503, 503)] {
        let response = layer.layer(service_fn(status)).oneshot(code).await.unwrap();
        assert!(response.status() == seen && response.extensions().get::<Degraded>().is_none());
    }
    assert_eq!((layer.counter().answered(), layer.counter().unanswered()), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn last_good_answers_every_kind_of_failure_until_it_is_too_old() {
    let breaker = breaker(2, HOUR);
    let service = ServiceBuilder::new()
        .layer(
            FallbackLayer::last_good(Boxed::new(), |request: &Lookup| request.0)
                .max_age(secs(60))
                .mark_stale(|answer: &mut usize, age| *answer += 100 * age.as_secs() as usize),
        )
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
        .layer(TimeoutLayer::new(Boxed::new(), secs(1)))
        .service(by_key());
    let ask = |key, request| service.clone().oneshot((key, request));

    assert_eq!(ask(1, Do::OK).await.unwrap(), 1);
    advance(secs(2)).await;
    for request in [Do::Hang, Do::ERR, Do::OK] {
        assert_eq!(ask(1, request).await.unwrap(), 301);
    }
    assert_eq!(reason(&ask(2, Do::OK).await), Some(Reason::Open));
    advance(secs(57)).await;
    assert_eq!(ask(1, Do::OK).await.unwrap(), 6001);
    advance(secs(2)).await;
    assert_eq!(reason(&ask(1, Do::OK).await), Some(Reason::Open));
}

#[tokio::test(start_paused = true)]
async fn a_rejected_secondary_does_not_hide_that_the_call_was_sent() {
    let full =
        BulkheadLayer::new(Boxed::new(), Bulkhead::new("spare", 0)).layer(Backend::default());
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::secondary(Boxed::new(), |request: &Do| *request, full))
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker(1, HOUR)))
        .service(Backend::default());
    assert_eq!(service.clone().oneshot(Do::ERR).await.unwrap_err().to_string(), "backend failed");
    assert_eq!(reason(&service.oneshot(Do::ERR).await), Some(Reason::Full));
}
