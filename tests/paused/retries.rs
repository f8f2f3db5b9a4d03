//! What is retried, how often, and what the caller hears.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use seawall::{
    Axum, Body, BoxError, Boxed, CircuitBreakerLayer, Downstream, DownstreamBuilder, FallbackLayer,
    HttpClient, Reason, Rejected, Retries, RetryPolicy, TimedOut, Trip,
};
use seawall_tests::{Backend, Do, Feed, HOUR, breaker, feed, ms, reason, secs};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

/// A downstream whose breaker is out of the way.
fn retrying(retries: Retries) -> DownstreamBuilder {
    Downstream::builder("maps")
        .breaker(|breaker| breaker.trip(Trip::consecutive(u32::MAX)))
        .retry(retries.seed(1))
}

/// An HTTP dependency that gives these heads in turn, each with a body that never ends.
#[derive(Clone)]
struct Script {
    heads: &'static [(u16, Option<&'static str>)],
    calls: Arc<Mutex<Vec<(Instant, Feed)>>>,
}

impl Script {
    fn new(heads: &'static [(u16, Option<&'static str>)]) -> Self {
        Self { heads, calls: Arc::default() }
    }

    fn answer(&self) -> Result<Response<Body>, Infallible> {
        let mut calls = self.calls.lock().unwrap();
        assert!(calls.iter().all(|(_, body)| body.is_closed()), "a failed response was kept");
        let (status, retry_after) = self.heads[calls.len().min(self.heads.len() - 1)];
        let (writer, body) = feed();
        calls.push((Instant::now(), writer));
        let head = retry_after
            .iter()
            .fold(Response::builder(), |head, wait| head.header("retry-after", *wait));
        Ok(head.status(status).body(body).unwrap())
    }

    async fn send<B: 'static>(
        &self,
        maps: &Downstream,
        method: Method,
        body: B,
    ) -> Result<u16, BoxError> {
        let service = maps.layer(HttpClient::new()).layer(service_fn(async |_| self.answer()));
        let request = Request::builder().method(method).body(body).unwrap();
        Ok(service.oneshot(request).await?.status().as_u16())
    }

    /// The time between each call and the next.
    fn waits(&self) -> Vec<Duration> {
        self.calls.lock().unwrap().windows(2).map(|pair| pair[1].0 - pair[0].0).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_retried_with_backoff_and_holds_nothing_meanwhile() {
    let maps = retrying(Retries::new()).limit(1).build().unwrap();
    let script = Script::new(&[(503, None), (500, None), (200, None)]);
    let during_backoff = async {
        sleep(ms(10)).await;
        maps.bulkhead().in_flight()
    };
    let (status, in_flight) = tokio::join!(script.send(&maps, Method::GET, ()), during_backoff);
    assert_eq!((status.unwrap(), in_flight, maps.snapshot().retries), (200, 0, 2));
    let waits = script.waits();
    assert!(
        (ms(25)..=ms(50)).contains(&waits[0]) && (ms(50)..=ms(100)).contains(&waits[1]),
        "{waits:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn the_last_failure_reaches_the_caller_and_a_404_is_not_retried() {
    let maps = retrying(Retries::new()).build().unwrap();
    for (heads, retries) in [(&[(503, None)], 2), (&[(404, None)], 0)] {
        let script = Script::new(heads);
        assert_eq!(script.send(&maps, Method::GET, ()).await.unwrap(), heads[0].0);
        assert_eq!(script.waits().len(), retries);
    }
}

#[tokio::test(start_paused = true)]
async fn only_what_is_safe_and_possible_to_repeat_is_retried() {
    async fn retried<B: 'static>(retries: Retries, method: Method, body: B) -> bool {
        let script = Script::new(&[(503, None), (200, None)]);
        script.send(&retrying(retries).build().unwrap(), method, body).await.unwrap() == 200
    }
    let (default, data) = (Retries::new(), || Full::new(Bytes::from("data")));
    assert!(retried(default, Method::PUT, data()).await);
    assert!(retried(default, Method::DELETE, Body::from("data")).await);
    assert!(retried(default, Method::GET, axum::body::Body::empty()).await);
    assert!(retried(default.any_method(), Method::POST, data()).await);
    assert!(!retried(default, Method::POST, data()).await);
    assert!(!retried(default, Method::PATCH, data()).await);
    assert!(!retried(default.any_method(), Method::PUT, feed().1).await);
    assert!(!retried(default, Method::PUT, axum::body::Body::from("data")).await);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_waited_out_up_to_its_cap() {
    let maps = retrying(Retries::new()).build().unwrap();
    let script = Script::new(&[(429, Some("10")), (429, Some("11")), (200, None)]);
    assert_eq!(script.send(&maps, Method::GET, ()).await.unwrap(), 429);
    assert!(matches!(script.waits()[..], [wait] if (secs(10)..=ms(10_050)).contains(&wait)));
}

#[tokio::test(start_paused = true)]
async fn a_fraction_in_a_retry_after_is_waited_out_too() {
    let maps = retrying(Retries::new()).build().unwrap();
    let script = Script::new(&[(503, Some("4.25")), (200, None)]);
    assert_eq!(script.send(&maps, Method::GET, ()).await.unwrap(), 200);
    assert!(matches!(script.waits()[..], [wait] if (ms(4_250)..=ms(4_300)).contains(&wait)));
}

#[tokio::test(start_paused = true)]
async fn each_attempt_has_the_timeout_and_all_share_the_deadline() {
    for (deadline, calls, most) in
        [(HOUR, 3, ms(3_150)), (ms(1_500), 2, ms(1_500)), (ms(1_010), 1, secs(1))]
    {
        let maps = retrying(Retries::new()).timeout(secs(1)).deadline(deadline).build().unwrap();
        let (backend, start) = (Backend::default(), Instant::now());
        let layer = maps.layer(Boxed::new()).replay_with(|request: &Do| Some(*request));
        let service = layer.layer(backend.clone());
        let error = tokio::spawn(async move { service.oneshot(Do::Hang).await })
            .await
            .unwrap()
            .unwrap_err();

        assert!(TimedOut::find(&*error).is_some());
        assert_eq!(backend.calls(), calls);
        assert!((most - ms(75)..=most).contains(&start.elapsed()), "{:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn boxed_retries_nothing_that_it_was_not_shown_how_to_copy() {
    let (maps, backend) = (retrying(Retries::new()).build().unwrap(), Backend::default());
    maps.layer(Boxed::new()).layer(backend.clone()).oneshot(Do::ERR).await.unwrap_err();
    assert_eq!(backend.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_is_not_retried_and_a_rejected_retry_is_no_rejection() {
    let backend = Backend::default();
    let policy = RetryPolicy::new(Boxed::new(), Retries::new()).unwrap();
    let service = ServiceBuilder::new()
        .retry(policy.replay_with(|request: &Do| Some(*request)))
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker(2, HOUR)))
        .service(backend.clone());
    let repeat_elsewhere = FallbackLayer::new(Boxed::new(), |_| async { Ok(0) }).only_rejections();

    let error = repeat_elsewhere.layer(service.clone()).oneshot(Do::ERR).await.unwrap_err();
    assert_eq!((error.to_string().as_str(), backend.calls()), ("backend failed", 2));

    let start = Instant::now();
    assert_eq!(reason(&service.oneshot(Do::ERR).await), Some(Reason::Open));
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_rejected_http_retry_reports_the_status_before_it() {
    let fragile = || {
        retrying(Retries::new())
            .breaker(|breaker| breaker.trip(Trip::consecutive(1)))
            .build()
            .unwrap()
    };
    let error = Script::new(&[(502, None)]).send(&fragile(), Method::GET, ()).await.unwrap_err();
    assert!(Rejected::find(&*error).is_none() && error.to_string().contains("502"), "{error}");

    let script = Script::new(&[(502, None)]);
    let server = fragile().layer(Axum::new()).layer(service_fn(async |_| script.answer()));
    let response = server.oneshot(Request::new(())).await.unwrap();
    assert!(response.status() == 502 && response.extensions().get::<Rejected>().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_dead_backend_sees_at_most_a_quarter_more_than_its_load_in_every_second() {
    let (maps, start) = (retrying(Retries::new()).build().unwrap(), Instant::now());
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&arrivals);
    let backend = Backend::default().map_request(move |()| {
        log.lock().unwrap().push(start.elapsed());
        if start.elapsed() < secs(60) { Do::OK } else { Do::Fail(ms(1)) }
    });
    let service = maps.layer(Boxed::new()).replay_with(|(): &()| Some(())).layer(backend);
    for _ in 0..80_000 {
        tokio::spawn(service.clone().oneshot(()));
        sleep(ms(1)).await;
    }

    let arrivals = arrivals.lock().unwrap();
    let in_the_second_from =
        |at: usize| arrivals[at..].partition_point(|time| *time < arrivals[at] + secs(1));
    let busiest = (0..arrivals.len()).map(in_the_second_from).max().unwrap();
    assert!((1_150..=1_250).contains(&busiest), "{busiest}");
    assert!(maps.snapshot().retries_over_budget > 0);
}

#[tokio::test(start_paused = true)]
async fn a_success_that_review_wants_again_is_retried() {
    let maps = Downstream::builder("maps").retry(Retries::new()).build().unwrap();
    let backend = Backend::default();
    let protocol = seawall::HttpClient::new().review(|_, verdict| verdict.with_retry(true));
    let attempt =
        async || backend.clone().oneshot(Do::OK).await.map(|_| http::Response::new(String::new()));
    maps.call(protocol, attempt).await.unwrap();
    assert_eq!(backend.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_retry_takes_a_recorded_stream_from_the_attempt_before_it() {
    let maps = Downstream::builder("maps").retry(Retries::new().attempts(2).record_bodies());
    let readers = std::sync::Mutex::new(Vec::new());
    let server = tower::service_fn(async |request: http::Request<seawall::Body>| {
        let reader = seawall_tests::text(http::Response::new(request.into_body()));
        readers.lock().unwrap().push(tokio::spawn(reader));
        tokio::time::sleep(ms(10)).await;
        http::Response::builder().status(503).body(String::new())
    });
    let (writer, body) = seawall_tests::feed();
    let client = maps.build().unwrap().layer(seawall::HttpClient::new()).layer(server);
    client.oneshot(http::Request::put("/").body(body).unwrap()).await.unwrap();
    writer.data("late");
    drop(writer);
    let read = futures::future::try_join_all(readers.into_inner().unwrap()).await.unwrap();
    assert_eq!(Vec::from_iter(read.into_iter().map(Result::ok)), [None, Some("late".into())]);
}

#[tokio::test(start_paused = true)]
async fn under_towers_retry_a_call_earns_once_however_many_attempts_it_makes() {
    let (backend, retries) = (Backend::default(), Retries::new().budget(0.5, 2));
    let policy = RetryPolicy::new(Boxed::new(), retries).unwrap().replay_with(|it: &Do| Some(*it));
    let service = ServiceBuilder::new().retry(policy).service(backend.clone());
    for _ in 0..101 {
        service.clone().oneshot(Do::ERR).await.unwrap_err();
    }
    assert_eq!(backend.calls(), 101 + 2 + 50);
}

#[tokio::test(start_paused = true)]
async fn a_recorded_body_is_sent_again_with_its_trailers() {
    let (maps, seen) = (retrying(Retries::new().record_bodies()), Mutex::new(Vec::new()));
    let backend = service_fn(async |request: Request<Body>| {
        let body = request.into_body().collect().await.unwrap();
        seen.lock().unwrap().push((body.trailers().map(|it| it["sum"].clone()), body.to_bytes()));
        Response::builder().status(503).body(Body::empty())
    });
    let (feed, body) = feed();
    feed.data("page");
    feed.trailer("sum", "7");
    drop(feed);
    let client = maps.build().unwrap().layer(HttpClient::new()).layer(backend);
    client.oneshot(Request::put("/").body(body).unwrap()).await.unwrap();
    assert_eq!(*seen.lock().unwrap(), vec![(Some(7.into()), "page".into()); 3]);
}
