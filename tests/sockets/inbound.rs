//! An inbound on a real axum server, over HTTP/1 and HTTP/2.

use std::convert::Infallible;
use std::future::pending;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::{get, post};
use futures::future::join_all;
use futures::stream::{self, StreamExt};
use reqwest::{Client, Response};
use seawall::{Axum, Downstream, Inbound, InboundSnapshot, Priority, Reqwest, Scope};
use seawall_tests::{HOUR, eventually, feed, ms, results, serve};
use tokio::time::sleep;
use tower::{Layer, ServiceExt};

pub(crate) fn client(is_http2: bool) -> Client {
    let builder = Client::builder().no_proxy();
    if is_http2 { builder.http2_prior_knowledge() } else { builder }.build().unwrap()
}

async fn site(api: &Inbound) -> String {
    static CHUNK: [u8; 4096] = [b'.'; 4096];
    let download = async || Body::from_stream(stream::repeat(Ok::<_, Infallible>(&CHUNK[..])));
    let events = async || {
        let ticks = stream::repeat(ms(200)).then(sleep);
        Body::from_stream(ticks.map(|()| Ok::<_, Infallible>("data: .\n\n")))
    };
    let router = Router::new()
        .route("/", get(async || Priority::current().as_str()))
        .route("/healthz", get("alive"))
        .route("/hang", get(pending::<()>))
        .route("/upload", post(async |body: Bytes| body))
        .route("/download", get(download))
        .route("/events", get(events));
    let layer = api.layer(Axum::new()).exempt(|request| request.uri.path() == "/healthz");
    serve(router.layer(layer.trust_priority())).await
}

/// The status, and why it was shed if it was.
fn ending(response: reqwest::Result<Response>) -> String {
    let response = response.unwrap();
    let mark = response.headers().get("request-shed").map_or("", |it| it.to_str().unwrap());
    format!("{} {mark}", response.status().as_u16()).trim().to_owned()
}

pub(crate) async fn until(api: &Inbound, holds: impl Fn(InboundSnapshot) -> bool) {
    eventually("the inbound's state", async || holds(api.snapshot())).await;
}

#[tokio::test]
async fn a_full_server_sheds_and_expires_requests_but_not_its_health_check() {
    for is_http2 in [false, true] {
        let api = Inbound::builder("api").limit(1).queue(1, HOUR).build().unwrap();
        let (url, client) = (site(&api).await, client(is_http2));
        let get = |path: &str| client.get(format!("{url}{path}"));
        let holder = tokio::spawn(get("/hang").send());
        until(&api, |now| now.in_flight == 1).await;

        assert_eq!(ending(get("/").header("request-timeout-ms", 20).send().await), "504 deadline");
        let waiter = tokio::spawn(get("/").send());
        until(&api, |now| now.waiting == 1).await;
        assert_eq!(ending(get("/").send().await), "503 overload");
        assert_eq!(ending(get("/healthz").send().await), "200");

        let critical = tokio::spawn(get("/").header("request-priority", "critical").send());
        assert_eq!(ending(waiter.await.unwrap()), "503 overload");
        holder.abort();
        assert_eq!(critical.await.unwrap().unwrap().text().await.unwrap(), "critical");
        let totals = api.snapshot().totals();
        assert_eq!((totals.served, totals.shed, totals.expired, totals.cancelled), (1, 2, 1, 1));
    }
}

#[tokio::test]
async fn what_it_sheds_is_not_held_against_it_by_its_caller() {
    for is_http2 in [false, true] {
        let api = Inbound::builder("api").limit(1).queue(0, ms(0)).build().unwrap();
        let (url, client, caller) = (site(&api).await, client(is_http2), Downstream::new("api"));
        let service = caller.layer(Reqwest::new()).propagate().layer(client.clone());
        let call = || service.clone().oneshot(client.get(&url).build().unwrap());
        let response = Scope::new().priority(Priority::High).run(call()).await.unwrap();
        assert_eq!(response.text().await.unwrap(), "high");

        let _holder = tokio::spawn(client.get(format!("{url}/hang")).send());
        until(&api, |now| now.in_flight == 1).await;
        for _ in 0..100 {
            assert_eq!(call().await.unwrap().status(), 503);
        }
        assert_eq!((results(caller.breaker()), api.snapshot().totals().shed), ((1, 0), 100));
    }
}

#[tokio::test]
async fn slow_clients_leave_the_limit_to_other_visitors_and_streams_live_on() {
    // Each socket takes two of the 1,024 files that a process may have open.
    for (is_http2, each) in [(false, 40), (true, 200)] {
        let api = Inbound::new("api");
        let url = site(&api).await;
        // What is not read uses up its connection's window, so the kinds do not share one.
        let open = |path: &str| {
            let (client, url) = (client(is_http2), format!("{url}{path}"));
            join_all((0..each).map(move |_| client.get(&url).send()))
        };
        let (_readers, streams) = tokio::join!(open("/download"), open("/events"));
        let uploader = client(is_http2);
        let upload = |_| {
            let (feed, body) = feed();
            feed.data("half");
            let request = uploader.post(format!("{url}/upload")).body(reqwest::Body::wrap(body));
            (feed, tokio::spawn(request.send()))
        };
        let uploads: Vec<_> = (0..each).map(upload).collect();
        until(&api, |now| (now.uploads, now.in_flight) == (each, 0) && now.streams >= each).await;

        let visitor = client(is_http2);
        for _ in 0..50 {
            assert_eq!(ending(visitor.get(&url).send().await), "200");
        }
        let hears_more = async |stream: reqwest::Result<Response>| {
            let mut stream = stream.unwrap();
            for _ in 0..2 {
                assert!(stream.chunk().await.unwrap().is_some());
            }
        };
        join_all(streams.into_iter().map(hears_more)).await;
        for (feed, call) in uploads {
            feed.data(" and half");
            drop(feed);
            assert_eq!(call.await.unwrap().unwrap().text().await.unwrap(), "half and half");
        }
        assert_eq!((api.snapshot().totals().shed, api.snapshot().streams_refused), (0, 0));
    }
}
