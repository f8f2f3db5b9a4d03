//! Requests that wait for their clients.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Path;
use axum::response::Response;
use axum::routing::{get, post};
use futures::future::join_all;
use futures::poll;
use futures::stream::{self, StreamExt};
use http::Request;
use http::request::Builder;
use http_body_util::BodyExt;
use seawall::internal::Observed;
use seawall::{Axum, BoxError, Downstream, FallbackLayer, Inbound, Priority};
use seawall_tests::{Feed, HOUR, feed, ms, secs, text};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};
use tower::ServiceExt;

use super::{Site, ending};

fn upload(site: &Site, path: &str) -> (Feed, JoinHandle<Response>) {
    let (feed, body) = feed();
    feed.data("{");
    (feed, site.send(Request::post(path).body(Body::new(body)).unwrap()))
}

fn site(api: &Inbound) -> Site {
    // A gateway hands the body to the task of a connection.
    let pass_on = async |body: Body| drop(tokio::spawn(to_bytes(body, 99)).await);
    let ticks = || stream::repeat(()).then(|()| sleep(secs(1))).map(|()| Ok::<_, BoxError>("."));
    let events = async move || Body::from_stream(ticks().take(100));
    let more = Router::new().route("/gateway", post(pass_on)).route("/events", get(events));
    Site::with(api.layer(Axum::new()), more)
}

#[tokio::test(start_paused = true)]
async fn stalled_uploads_hold_no_permit_and_end_with_408() {
    for path in ["/upload/0", "/gateway"] {
        let api = Inbound::new("api");
        let (site, began) = (site(&api), Instant::now());
        let (_feeds, calls): (Vec<_>, Vec<_>) = (0..200).map(|_| upload(&site, path)).unzip();
        assert_eq!(ending(site.get("/sleep/5", &[])).await, "200");
        let now = api.snapshot();
        assert_eq!((began.elapsed(), now.in_flight, now.uploads), (ms(5), 0, 200));

        assert_eq!(join_all(calls.into_iter().map(ending)).await, ["408"; 200]);
        let now = api.snapshot();
        assert_eq!((began.elapsed(), now.limit, now.uploads), (secs(30), 20, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn uploads_that_end_together_wait_for_permits_ahead_of_newcomers() {
    let api = Inbound::builder("api").limit(2).queue(1, HOUR).build().unwrap();
    let (site, mut uploads) = (site(&api), Vec::new());
    for _ in 0..10 {
        uploads.push(upload(&site, "/upload/100"));
        sleep(ms(1)).await;
    }
    let (_busy, began) = ([(); 2].map(|()| site.get("/sleep/100", &[])), Instant::now());
    let newcomer = site.get("/sleep/0", &[]);
    sleep(ms(1)).await;
    let calls: Vec<_> = uploads.into_iter().map(|(_, call)| call).collect();
    // One goes at once with the spare permit, and then three at a time.
    assert_eq!((ending(newcomer).await, began.elapsed()), ("200".into(), ms(400)));
    assert_eq!(join_all(calls.into_iter().map(ending)).await, ["200"; 10]);
}

/// One upload has the spare permit, and a handler the only other, each for 5 s. This one has yet to end.
async fn behind_both_permits(site: &Site, request: Builder) -> (Feed, JoinHandle<Response>) {
    let (first, (last, body)) = (upload(site, "/upload/5000"), feed());
    let call = site.send(request.method("POST").body(Body::new(body)).unwrap());
    sleep(ms(1)).await;
    site.get("/sleep/5000", &[]);
    sleep(ms(1)).await;
    drop(first);
    sleep(ms(1)).await;
    (last, call)
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_has_begun_is_never_shed_and_takes_no_newcomers_place() {
    let api = Inbound::builder("api").limit(1).queue(1, secs(1)).build().unwrap();
    let site = site(&api);
    for (time, expected) in [("9000", "200"), ("2000", "504")] {
        let request = Request::builder().uri("/upload/0").header("request-timeout-ms", time);
        let (_, call) = behind_both_permits(&site, request).await;
        sleep(ms(1)).await;
        let newcomer = site.get("/scope", &[]);
        sleep(ms(1)).await;
        assert_eq!(api.snapshot().waiting, 2);
        assert_eq!([ending(call).await, ending(newcomer).await], [expected, "503 overload"]);
        sleep(secs(9)).await;
    }
    assert_eq!((api.snapshot().totals().timed_out, api.snapshot().totals().expired), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn no_handler_begins_if_its_deadline_passes_between_its_body_and_its_turn() {
    let more = Router::new().route("/", post(async |_: Bytes| -> String { panic!("it began") }));
    let (site, (feed, body)) = (Site::with(Inbound::new("api").layer(Axum::new()), more), feed());
    let request = Request::post("/").header("request-timeout-ms", "50").body(Body::new(body));
    let mut call = Box::pin(site.0.oneshot(request.unwrap()));
    assert!(poll!(&mut call).is_pending() && poll!(&mut call).is_pending());
    drop(feed);
    assert!(poll!(&mut call).is_pending());
    sleep(ms(50)).await;
    assert!([408, 504].contains(&call.await.unwrap().status().as_u16()));
}

#[tokio::test(start_paused = true)]
async fn uploads_that_hold_a_pools_connections_do_not_deadlock_with_those_that_wait_for_one() {
    for api in [Inbound::new("api"), Inbound::builder("api").limit(20).build().unwrap()] {
        let pool = Arc::new(Semaphore::new(10));
        let handler = async move |body: Body| {
            let _connection = pool.acquire().await;
            to_bytes(body, 99).await.unwrap();
            sleep(ms(5)).await;
        };
        let site = Site::with(api.layer(Axum::new()), Router::new().route("/", post(handler)));
        let (feeds, calls): (Vec<_>, Vec<_>) = (0..100).map(|_| upload(&site, "/")).unzip();
        sleep(ms(5)).await;
        let began = Instant::now();
        drop(feeds);
        assert_eq!(join_all(calls.into_iter().map(ending)).await, ["200"; 100]);
        assert!(began.elapsed() < ms(100), "{:?}", began.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_counts_an_upload_once() {
    let api = Inbound::builder("api").limit(1).queue(0, HOUR).shadow(true).build().unwrap();
    let site = site(&api);
    let _full = site.get("/sleep/5000", &[]);
    let (feed, call) = upload(&site, "/upload/0");
    for _ in 0..5 {
        sleep(ms(10)).await;
        feed.data("more");
    }
    drop(feed);
    assert_eq!((ending(call).await, api.snapshot().shadowed), ("200".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_is_not_the_servers_latency() {
    let api = Inbound::new("api");
    let site = site(&api);
    let mut calls = Vec::new();
    for _ in 0..1_000 {
        let (feed, call) = upload(&site, "/upload/5");
        tokio::spawn(async move {
            for _ in 0..10 {
                sleep(ms(200)).await;
                feed.data("more");
            }
        });
        calls.push(ending(call));
        sleep(ms(10)).await;
    }
    assert!(join_all(calls).await.iter().all(|it| it == "200"));
    assert!((20..=60).contains(&api.snapshot().limit), "{:?}", api.snapshot());
}

#[tokio::test(start_paused = true)]
async fn streams_hold_no_permit_and_live_on() {
    let api = Inbound::builder("api").limit(1).build().unwrap();
    let site = site(&api);
    let heads = join_all((0..200).map(|_| site.get("/events", &[]))).await;
    let readers: Vec<_> = heads.into_iter().map(|head| tokio::spawn(text(head.unwrap()))).collect();
    assert_eq!(ending(site.get("/sleep/5", &[])).await, "200");
    assert_eq!((api.snapshot().streams, api.snapshot().in_flight), (200, 0));
    assert!(join_all(readers).await.into_iter().all(|it| it.unwrap().unwrap().len() == 100));
    assert_eq!(api.snapshot().streams, 0);
}

#[tokio::test(start_paused = true)]
async fn uploads_and_streams_each_have_a_bound_that_spares_other_requests() {
    let api = Inbound::builder("api").max_uploads(2).max_streams(2).build().unwrap();
    let site = site(&api);
    let _stalled = [(); 2].map(|()| upload(&site, "/upload/0"));
    sleep(ms(1)).await;
    let (_feed, third) = upload(&site, "/upload/0");
    assert_eq!(ending(third).await, "503 overload");

    let mut bodies = Vec::new();
    for lives in [true, true, false] {
        let mut body = site.get("/events", &[]).await.unwrap().into_body();
        assert_eq!(body.frame().await.unwrap().is_ok(), lives);
        bodies.push(body);
    }
    assert!(text(site.get("/scope", &[("grpc-timeout", "1S")]).await.unwrap()).await.is_ok());
    assert_eq!(api.snapshot().streams_refused, 1);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_counts_the_uploads_and_the_streams_that_it_would_have_shed() {
    let api = Inbound::builder("api").max_uploads(1).max_streams(1).shadow(true).build().unwrap();
    let site = site(&api);
    let _uploads = [(); 2].map(|()| upload(&site, "/upload/0"));
    let read = async |_| text(site.get("/events", &[]).await.unwrap()).await.unwrap().len();
    assert_eq!(join_all((0..3).map(read)).await, [100; 3]);
    assert_eq!(api.snapshot().shadowed, 3);
}

#[tokio::test(start_paused = true)]
async fn one_message_and_its_trailers_need_no_place_among_the_streams() {
    let api = Inbound::builder("api").max_streams(1).build().unwrap();
    let unary = async || {
        let (feed, body) = feed();
        feed.data("message");
        feed.trailer("grpc-status", "0");
        Body::new(body)
    };
    let events = async || Body::from_stream(stream::pending::<Result<Bytes, BoxError>>());
    let routes = Router::new().route("/unary", get(unary)).route("/events", get(events));
    let site = Site::with(api.layer(Axum::new()), routes);
    let mut stream = site.get("/events", &[]).await.unwrap();
    assert!(poll!(stream.frame()).is_pending() && api.snapshot().streams == 1);
    assert_eq!(text(site.get("/unary", &[]).await.unwrap()).await.unwrap(), "message");
}

#[tokio::test(start_paused = true)]
async fn a_stalled_upload_gets_its_408_and_no_fallback() {
    let maps = Downstream::builder("maps").timeout(secs(1)).build().unwrap();
    let router = Router::new()
        .route("/", post(async |_: Bytes| "saved"))
        .layer(maps.layer(Axum::new()))
        .layer(FallbackLayer::new(Axum::new(), async |_| Ok::<_, Infallible>("fallback")));
    let (_stalled, body) = feed();
    let response = router.oneshot(Request::post("/").body(Body::new(body)).unwrap()).await;
    assert_eq!(response.unwrap().status(), 408);
}

/// A body of a known length, whose one frame says the priority that it is read at.
struct Ranked(u64);

impl http_body::Body for Ranked {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<http_body::Frame<Bytes>, BoxError>>> {
        let priority = Priority::current().to_string();
        Poll::Ready(Some(Ok(http_body::Frame::data(priority.into()))))
    }

    fn size_hint(&self) -> http_body::SizeHint {
        http_body::SizeHint::with_exact(self.0)
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_keeps_its_priority_however_small_and_a_large_one_can_be_a_stream() {
    let api = Inbound::new("api");
    let sized = async |Path(len)| Body::new(Ranked(len));
    let layer = api.layer(Axum::new()).trust_priority();
    let site = Site::with(layer, Router::new().route("/sized/{len}", get(sized)));
    for (path, priority, streams) in
        [("/sized/9", "low", 1), ("/sized/999999999", "normal", 1), ("/sized/9", "normal", 0)]
    {
        let mut response = site.get(path, &[("request-priority", priority)]).await.unwrap();
        for _ in 0..2 {
            let frame = response.frame().await.unwrap().unwrap();
            assert_eq!(frame.into_data().unwrap(), priority);
        }
        assert_eq!(api.snapshot().streams, streams, "{path} at {priority}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_inbounds_requests_are_in_its_histogram() {
    let api = Inbound::new("api");
    let before = format!("{:?}", api.histograms());
    assert_eq!(ending(site(&api).get("/sleep/5", &[])).await, "200");
    assert_ne!(format!("{:?}", api.histograms()), before);
}
