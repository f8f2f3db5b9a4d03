//! Reading a body whole before its head is passed on.

use std::convert::Infallible;
use std::future::ready;
use std::pin::Pin;
use std::task::{Context, Poll};

use http::Response;
use http_body_util::BodyExt;
use seawall::{
    Axum, Body, Bulkhead, BulkheadLayer, FallbackLayer, HttpClient, TimeoutLayer, WholeBodyLayer,
};
use seawall_tests::{HOUR, feed, secs, text};
use tokio::time::sleep;
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

async fn whole(max_bytes: usize, body: Body) -> Response<Body> {
    let p = HttpClient::new;
    ServiceBuilder::new()
        .layer(FallbackLayer::new(p(), |_| async { Ok(Response::new(Body::from("fallback"))) }))
        .layer(TimeoutLayer::new(p(), secs(1)))
        .layer(WholeBodyLayer::new(p(), max_bytes))
        .service_fn(|body| ready(Ok::<_, Infallible>(Response::new(body))))
        .oneshot(body)
        .await
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn whole_body_lets_a_stalled_or_broken_body_fall_back() {
    for breaks in [false, true] {
        let (writer, body) = feed();
        writer.data("hel");
        if breaks {
            writer.fail();
        }
        assert_eq!(text(whole(100, body).await).await.unwrap(), "fallback");
        assert!(writer.is_closed());
    }
}

/// A body that says how long it is.
struct Declared(Body, u64);

impl http_body::Body for Declared {
    type Data = bytes::Bytes;
    type Error = seawall::BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<http_body::Frame<Self::Data>, Self::Error>>> {
        Pin::new(&mut self.0).poll_frame(cx)
    }

    fn size_hint(&self) -> http_body::SizeHint {
        http_body::SizeHint::with_exact(self.1)
    }
}

#[tokio::test(start_paused = true)]
async fn whole_body_waits_only_for_a_body_whose_declared_length_fits() {
    for (len, falls_back) in [(99, true), (100, true), (101, false)] {
        let (writer, body) = feed();
        writer.fail();
        let response = whole(100, Body::new(Declared(body, len))).await;
        assert_eq!(text(response).await.is_ok(), falls_back, "{len}");
    }
}

#[tokio::test(start_paused = true)]
async fn whole_body_does_not_wait_for_a_body_that_the_status_rules_out() {
    let (_stalled, body) = feed();
    let origin = service_fn(|body| ready(Response::builder().status(304).body(body)));
    let call = WholeBodyLayer::new(HttpClient::new(), 100).layer(origin).oneshot(body);
    assert_eq!(tokio::time::timeout(secs(1), call).await.unwrap().unwrap().status(), 304);
}

#[tokio::test(start_paused = true)]
async fn a_whole_body_keeps_its_trailers_and_outlives_the_timeout() {
    let (writer, body) = feed();
    writer.data("hel");
    writer.data("lo");
    writer.trailer("x-sum", "5");
    let response = whole(5, body).await;
    sleep(HOUR).await;
    let collected = response.into_body().collect().await.unwrap();
    assert_eq!(collected.trailers().unwrap()["x-sum"], "5");
    assert_eq!(collected.to_bytes(), "hello");
}

#[tokio::test(start_paused = true)]
async fn a_body_past_the_bound_streams_on_intact() {
    let (writer, body) = feed();
    writer.data("hel");
    writer.data("lo");
    let response = whole(4, body).await;
    writer.data(", world");
    drop(writer);
    assert_eq!(text(response).await.unwrap(), "hello, world");
}

#[tokio::test(start_paused = true)]
async fn a_whole_body_holds_no_permit_while_it_waits_for_its_reader() {
    let bulkhead = Bulkhead::new("api", 1);
    let layers =
        (BulkheadLayer::new(Axum::new(), bulkhead.clone()), WholeBodyLayer::new(Axum::new(), 100));
    let server = layers.layer(service_fn(async |()| Ok::<_, Infallible>("hello")));
    let Ok(response) = server.oneshot(()).await;
    assert_eq!(bulkhead.in_flight(), 0);
    assert_eq!(text(response).await.unwrap(), "hello");
}

#[tokio::test(start_paused = true)]
async fn whole_body_turns_a_handlers_broken_body_into_a_500() {
    let (writer, body) = feed();
    writer.fail();
    let handler = service_fn(|body| ready(Ok::<_, Infallible>(Response::new(body))));
    let response =
        WholeBodyLayer::new(Axum::new(), 100).layer(handler).oneshot(body).await.unwrap();
    assert_eq!(response.status(), 500);
}
