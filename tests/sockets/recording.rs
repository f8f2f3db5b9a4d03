//! Request bodies that are streams, and hedges, over HTTP/1 and HTTP/2.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall::{Attempts, Body, Downstream, Hedge, HttpClient, Reqwest, Retries};
use seawall_tests::{HOUR, eventually, feed, ms, reqwest_client, results, serve, text};
use tower::{Layer, ServiceExt};

#[derive(Clone, Copy)]
enum First {
    FailsAfterReading,
    FailsAfterOneChunk,
    Hangs,
}

type Seen = Arc<Mutex<Vec<String>>>;

/// A server that echoes each body but the first, and the bodies that it has read.
async fn server(first: First) -> (String, Seen) {
    let seen = Seen::default();
    let log = Arc::clone(&seen);
    let handler = async move |request: Request| {
        let (mut body, is_first) = (request.into_body(), log.lock().unwrap().is_empty());
        let bytes = match first {
            First::FailsAfterOneChunk if is_first => {
                body.frame().await.unwrap().unwrap().into_data().unwrap()
            }
            _ => body.collect().await.map_err(|_| StatusCode::BAD_REQUEST)?.to_bytes(),
        };
        log.lock().unwrap().push(String::from_utf8(bytes.to_vec()).unwrap());
        match first {
            _ if !is_first => Ok(bytes),
            First::Hangs => std::future::pending().await,
            _ => Err(StatusCode::SERVICE_UNAVAILABLE),
        }
    };
    (serve(Router::new().fallback(handler)).await, seen)
}

fn streamed(parts: &[&'static str]) -> Body {
    let (feed, body) = feed();
    parts.iter().for_each(|&part| feed.data(part));
    body
}

fn with(retries: Retries) -> Downstream {
    Downstream::builder("store").timeout(HOUR).retry(retries.backoff(ms(1), ms(1))).build().unwrap()
}

#[derive(Clone, Copy, Debug)]
enum Via {
    Http1,
    Http2,
    Reqwest,
}

const CLIENTS: [Via; 3] = [Via::Http1, Via::Http2, Via::Reqwest];

/// The body of a good response.
async fn send(
    via: Via,
    store: Downstream,
    method: Method,
    url: String,
    body: Body,
) -> Option<String> {
    if let Via::Reqwest = via {
        let mut request = reqwest_client().request(method.clone(), url);
        if method != Method::GET {
            request = request.body(reqwest::Body::wrap(body));
        }
        let client = store.layer(Reqwest::new()).layer(reqwest_client());
        let response = client.oneshot(request.build().unwrap()).await.ok()?;
        return response.error_for_status().ok()?.text().await.ok();
    }
    let hyper =
        Client::builder(TokioExecutor::new()).http2_only(matches!(via, Via::Http2)).build_http();
    let request = http::Request::builder().method(method).uri(url).body(body).unwrap();
    let response = store.layer(HttpClient::new()).layer(hyper).oneshot(request).await.ok()?;
    text(Some(response).filter(|it| it.status().is_success())?).await.ok()
}

#[tokio::test]
async fn a_stream_is_sent_again_only_if_it_is_recorded_safe_and_within_the_cap() {
    let recording = Retries::new().record_bodies();
    for via in CLIENTS {
        for (retries, method, attempts) in [
            (recording, Method::PUT, 2),
            (recording.any_method(), Method::POST, 2),
            (recording.record_limit(6), Method::PUT, 2),
            (recording.record_limit(5), Method::PUT, 1),
            (recording, Method::POST, 1),
            (Retries::new(), Method::PUT, 1),
        ] {
            let (url, seen) = server(First::FailsAfterReading).await;
            let answer = send(via, with(retries), method, url, streamed(&["one", "two"])).await;
            assert_eq!(
                answer.as_deref(),
                (attempts == 2).then_some("onetwo"),
                "{via:?} {retries:?}"
            );
            assert_eq!(*seen.lock().unwrap(), vec!["onetwo"; attempts]);
        }
    }
}

#[tokio::test]
async fn a_retry_plays_what_was_sent_and_goes_on_with_the_stream() {
    for via in CLIENTS {
        let ((url, _), (feed, body)) = (server(First::FailsAfterOneChunk).await, feed());
        let store = with(Retries::new().record_bodies().record_limit(4));
        feed.data("one");
        let call = tokio::spawn(send(via, store.clone(), Method::PUT, url, body));
        eventually("the retry", async || store.snapshot().retries == 1).await;
        feed.data("two");
        drop(feed);
        assert_eq!(call.await.unwrap().as_deref(), Some("onetwo"), "{via:?}");
    }
}

#[tokio::test]
async fn a_stream_that_breaks_is_not_sent_again_or_held_against_the_server() {
    for via in CLIENTS {
        let ((url, _), (feed, body)) = (server(First::FailsAfterReading).await, feed());
        let store = with(Retries::new().record_bodies());
        feed.data("one");
        feed.fail();
        assert_eq!(send(via, store.clone(), Method::PUT, url, body).await, None);
        assert_eq!((store.snapshot().retries, results(store.breaker()).1), (0, 0), "{via:?}");
    }
}

#[tokio::test]
async fn a_read_that_hangs_is_hedged_by_each_client() {
    let hedging = || {
        let store = Downstream::builder("store").timeout(HOUR);
        store.hedge(Hedge::new().after(ms(200))).build().unwrap()
    };
    for via in CLIENTS {
        let ((url, _), store) = (server(First::Hangs).await, hedging());
        assert_eq!(send(via, store.clone(), Method::GET, url, Body::empty()).await.unwrap(), "");
        assert_eq!((store.snapshot().hedges, results(store.breaker())), (1, (1, 0)), "{via:?}");
        assert_eq!(store.snapshot().bulkhead.in_flight, 0);
    }
    let (url, _) = server(First::Hangs).await;
    let client = reqwest_middleware::ClientBuilder::new(reqwest_client()).with(hedging()).build();
    let response = client.get(url).send().await.unwrap();
    assert_eq!(response.extensions().get::<Attempts>().unwrap().count(), 2);
}
