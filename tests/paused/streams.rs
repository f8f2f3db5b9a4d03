//! `idle_timeout`: a body may last for ever, but may not be silent for long.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use http::{Request, Response};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use seawall::{Body, Downstream, DownstreamBuilder, HttpClient, TimedOut, TimeoutLayer};
use seawall_tests::{Feed, HOUR, feed, results, secs, text};
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

fn llm() -> DownstreamBuilder {
    Downstream::builder("llm").timeout(secs(10)).idle_timeout(secs(30))
}

async fn open(llm: &Downstream) -> (Feed, Response<Body>) {
    let (feed, body) = feed();
    let response = llm.run(HttpClient::new(), async { Ok::<_, Infallible>(Response::new(body)) });
    (feed, response.await.unwrap())
}

/// Sends a dot every 29 s, `count` times.
async fn drip(feed: &Feed, count: usize) {
    for _ in 0..count {
        sleep(secs(29)).await;
        (!feed.is_closed()).then(|| feed.data("."));
    }
}

/// The time in the error that ends the body, and when that came.
async fn failure(response: Response<Body>) -> (Duration, Duration) {
    let start = Instant::now();
    let error = text(response).await.unwrap_err();
    (TimedOut::find(&*error).unwrap().timeout(), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn a_stream_outlasts_the_timeout_and_keeps_its_permit() {
    let llm = llm().build().unwrap();
    let (feed, response) = open(&llm).await;
    let send = async {
        drip(&feed, 100).await;
        assert_eq!(llm.bulkhead().in_flight(), 1);
        drop(feed);
    };
    assert_eq!(tokio::join!(text(response), send).0.unwrap().len(), 100);
    assert_eq!((results(llm.breaker()), llm.bulkhead().in_flight()), ((1, 0), 0));
}

#[tokio::test(start_paused = true)]
async fn silence_fails_it_whether_or_not_anyone_reads() {
    let llm = llm().build().unwrap();
    let (feed, response) = open(&llm).await;
    assert_eq!(tokio::join!(failure(response), drip(&feed, 2)).0, (secs(30), secs(88)));

    let (feed, _unread) = open(&llm).await;
    sleep(secs(31)).await;
    assert_eq!(
        (feed.is_closed(), results(llm.breaker()), llm.bulkhead().in_flight()),
        (true, (0, 2), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_falls_behind_loses_nothing_and_the_timer_starts_again() {
    let llm = llm().deadline(2 * HOUR).build().unwrap();
    let (feed, mut response) = open(&llm).await;
    (0..100).for_each(|index| feed.data(vec![index; 4_096]));
    sleep(HOUR).await;
    for index in 0..100 {
        let frame = response.frame().await.unwrap().unwrap();
        assert_eq!(frame.into_data().unwrap(), vec![index; 4_096]);
    }
    assert_eq!(failure(response).await, (secs(30), secs(30)));
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_left_unread_after_its_backlog_still_ends() {
    let llm = llm().build().unwrap();
    let (feed, mut response) = open(&llm).await;
    feed.data(vec![0; 100_000]);
    sleep(HOUR).await;
    response.frame().await.unwrap().unwrap();
    sleep(secs(31)).await;
    assert_eq!((results(llm.breaker()), llm.bulkhead().in_flight()), ((0, 1), 0));
}

#[tokio::test(start_paused = true)]
async fn neither_the_deadline_nor_a_reader_who_leaves_blames_a_quiet_stream() {
    let llm = llm().deadline(secs(100)).build().unwrap();
    for _ in 0..5 {
        let (feed, response) = open(&llm).await;
        drop(feed);
        text(response).await.unwrap();
    }
    let (_feed, response) = open(&llm).await;
    timeout(secs(29), text(response)).await.unwrap_err();
    let (feed, response) = open(&llm).await;
    assert_eq!(tokio::join!(failure(response), drip(&feed, 5)).0, (secs(100), secs(100)));
    assert_eq!(results(llm.breaker()).1, 0);
}

#[tokio::test(start_paused = true)]
async fn the_timeout_still_bounds_the_head() {
    let (llm, start) = (llm().build().unwrap(), Instant::now());
    let head = std::future::pending::<Result<Response<Body>, Infallible>>();
    llm.run(HttpClient::new(), head).await.unwrap_err();
    assert_eq!(start.elapsed(), secs(10));
}

#[tokio::test(start_paused = true)]
async fn the_timeout_layer_has_one_too() {
    let (feed, body) = feed();
    let backend = service_fn(async |request: Request<Body>| {
        Ok::<_, Infallible>(Response::new(request.into_body()))
    });
    let layer = TimeoutLayer::new(HttpClient::new(), secs(10)).idle_timeout(secs(30));
    let response = layer.layer(backend).oneshot(Request::new(body)).await.unwrap();
    assert_eq!(tokio::join!(failure(response), drip(&feed, 2)).0, (secs(30), secs(88)));
}

#[test]
fn an_idle_timeout_of_zero_is_refused_by_name() {
    let error = llm().idle_timeout(Duration::ZERO).build().unwrap_err().to_string();
    assert!(error.contains("idle_timeout"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn no_more_is_read_ahead_than_64_kib_or_256_frames() {
    for (size, frames) in [(4_096, 16), (0, 256)] {
        let taken = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&taken);
        let endless = StreamBody::new(stream::repeat_with(move || {
            counter.fetch_add(1, Ordering::SeqCst);
            Ok::<_, Infallible>(Frame::data(Bytes::from(vec![0; size])))
        }));
        let head = async { Ok::<_, Infallible>(Response::new(endless)) };
        let _unread = llm().build().unwrap().run(HttpClient::new(), head).await.unwrap();
        sleep(HOUR).await;
        assert_eq!(taken.load(Ordering::SeqCst), frames);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_was_read_ahead_ends_only_with_its_last_frame() {
    let (feed, mut response) = open(&llm().build().unwrap()).await;
    (0..2).for_each(|_| feed.data("part"));
    drop(feed);
    sleep(HOUR).await;
    for is_last in [false, true] {
        response.frame().await.unwrap().unwrap();
        assert_eq!(response.is_end_stream(), is_last);
    }
}
