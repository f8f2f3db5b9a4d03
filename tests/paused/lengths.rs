//! A body that we wrap still tells its length and its end. hyper frames a message by them.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use http::{Request, Response};
use http_body::{Frame, SizeHint};
use http_body_util::BodyExt;
use seawall::{
    Axum, Body, BoxError, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Downstream,
    HttpClient, Inbound, Priority, Retries, StaleLayer, WholeBodyLayer,
};
use seawall_tests::{feed, results};
use tower::{Layer, ServiceExt, service_fn};

/// "hello", which is a stream as far as any layer can tell.
fn hello() -> Body {
    Body::new(String::from("hello"))
}

/// The length that a body tells and whether it has ended, before and after its first frame.
type Told = [(Option<u64>, bool); 2];

const FIVE_BYTES: Told = [(Some(5), false), (Some(0), true)];

async fn told(mut body: impl http_body::Body + Unpin) -> Told {
    let before = (body.size_hint().exact(), body.is_end_stream());
    body.frame().await;
    [before, (body.size_hint().exact(), body.is_end_stream())]
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_is_watched_or_recorded() {
    for (retries, attempts) in [(Retries::new(), 1), (Retries::new().record_bodies(), 3)] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let server = service_fn(async |request: Request<Body>| {
            let told = told(request.into_body()).await;
            seen.lock().unwrap().push(told);
            Ok::<_, BoxError>(Response::builder().status(503).body(Body::empty())?)
        });
        let maps = Downstream::builder("maps").retry(retries).build().unwrap();
        let request = Request::put("/").body(hello()).unwrap();
        maps.layer(HttpClient::new()).layer(server).oneshot(request).await.unwrap();
        assert_eq!(*seen.lock().unwrap(), vec![FIVE_BYTES; attempts]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_runs_in_its_requests_scope() {
    let layer = Inbound::new("api").layer(Axum::new()).priority(|_| Priority::High);
    let server = layer.layer(service_fn(async |_| Ok::<_, Infallible>("hello")));
    let Ok(response) = server.oneshot(Request::new(())).await;
    assert_eq!(told(response.into_body()).await, FIVE_BYTES);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_holds_a_servers_permits() {
    let (breaker, bulkhead) = (CircuitBreaker::new("api"), Bulkhead::new("api", 1));
    let layers = (
        CircuitBreakerLayer::new(Axum::new(), breaker.clone()),
        BulkheadLayer::new(Axum::new(), bulkhead.clone()),
    );
    let server = layers.layer(service_fn(async |()| Ok::<_, Infallible>("hello")));
    let Ok(mut response) = server.oneshot(()).await;
    assert_eq!(bulkhead.snapshot().in_flight, 1);
    assert_eq!(told(response.body_mut()).await, FIVE_BYTES);
    assert_eq!((bulkhead.snapshot().in_flight, breaker.snapshot().totals.successes), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_being_stored() {
    let server = service_fn(async |_| Ok::<_, BoxError>(Response::new(hello())));
    let client = StaleLayer::new(HttpClient::new()).layer(server);
    let request = Request::get("http://maps/").body(String::new()).unwrap();
    assert_eq!(told(client.oneshot(request).await.unwrap().into_body()).await, FIVE_BYTES);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_was_read_ahead_whole_or_in_part() {
    let unended = [(None, false); 2];
    for (max_bytes, has_trailer, expected) in
        [(5, false, FIVE_BYTES), (4, false, unended), (5, true, [(None, false), (None, false)])]
    {
        let (writer, body) = feed();
        writer.data("hello");
        has_trailer.then(|| writer.trailer("checksum", "1"));
        drop(writer);
        let echo = service_fn(async |body| Ok::<_, BoxError>(Response::new(body)));
        let client = WholeBodyLayer::new(HttpClient::new(), max_bytes).layer(echo);
        assert_eq!(told(client.oneshot(body).await.unwrap().into_body()).await, expected);
    }
}

#[tokio::test]
async fn a_body_that_has_ended_is_a_success_whatever_length_it_tells() {
    /// As the answer to a HEAD may be.
    struct Withheld;

    impl http_body::Body for Withheld {
        type Data = axum::body::Bytes;
        type Error = Infallible;

        fn poll_frame(
            self: Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Self::Data>, Infallible>>> {
            Poll::Ready(None)
        }

        fn is_end_stream(&self) -> bool {
            true
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(5)
        }
    }

    let breaker = CircuitBreaker::new("site");
    let page = async { Ok::<_, Infallible>(axum::body::Body::new(Withheld)) };
    let _unread = breaker.run(Axum::new(), page).await;
    assert_eq!(results(&breaker), (1, 0));
}
