//! Which failures are worth sending again, where only a library's error can tell.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::Router;
use axum::response::{IntoResponse, Redirect};
use http::{Method, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall::{Cooldown, Downstream, FailedResponse, HttpClient, Reqwest, Retries, Trip};
use seawall_tests::{HOUR, ms, refusing, reqwest_client, reqwest_get, results, secs, serve};
use tower::{Layer, ServiceExt};

fn retrying() -> Downstream {
    Downstream::builder("maps").retry(Retries::new().backoff(ms(1), ms(1))).build().unwrap()
}

fn post(url: &str) -> reqwest::Request {
    reqwest_client().request(Method::POST, url).body("book it").build().unwrap()
}

#[tokio::test]
async fn a_post_whose_connection_is_refused_is_retried() {
    let ((_socket, url), maps) = (refusing(), retrying());
    maps.layer(Reqwest::new()).layer(reqwest_client()).oneshot(post(&url)).await.unwrap_err();
    assert_eq!(maps.snapshot().retries, 2);

    let hyper = Client::builder(TokioExecutor::new()).build_http();
    let request = http::Request::post(&url).body(String::from("book it")).unwrap();
    maps.layer(HttpClient::new()).layer(hyper).oneshot(request).await.unwrap_err();
    assert_eq!(maps.snapshot().retries, 4);
}

#[tokio::test]
async fn a_post_that_a_server_has_taken_is_not_retried() {
    let (_socket, elsewhere) = refusing();
    let busy = StatusCode::SERVICE_UNAVAILABLE;
    for status in [StatusCode::SEE_OTHER, StatusCode::TEMPORARY_REDIRECT, busy] {
        let (maps, location) = (retrying(), [("location", elsewhere.clone())]);
        let handler = async move |body: String| {
            assert_eq!(body, "book it");
            (status, location)
        };
        let url = serve(Router::new().fallback(handler)).await;
        _ = maps.layer(Reqwest::new()).layer(reqwest_client()).oneshot(post(&url)).await;
        assert_eq!((maps.snapshot().retries, results(maps.breaker())), (0, (0, 1)), "{status}");
    }
}

#[tokio::test]
async fn a_redirect_that_leads_nowhere_is_a_failure_and_is_not_retried() {
    for target in ["/", "ftp://127.0.0.1/"] {
        let url = serve(Router::new().fallback(async move || Redirect::temporary(target))).await;
        let maps = retrying();
        maps.layer(Reqwest::new())
            .layer(reqwest_client())
            .oneshot(reqwest_get(&url))
            .await
            .unwrap_err();
        let chain =
            reqwest_middleware::ClientBuilder::new(reqwest_client()).with(maps.clone()).build();
        chain.get(&url).send().await.unwrap_err();
        assert_eq!((maps.snapshot().retries, results(maps.breaker())), (0, (0, 2)), "{target}");
    }
}

#[tokio::test]
async fn a_failure_whose_retry_is_rejected_can_still_be_read() {
    let calls = Arc::new(AtomicU64::new(0));
    let counter = Arc::clone(&calls);
    let handler = async move || {
        counter.fetch_add(1, Ordering::SeqCst);
        (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response()
    };
    let url = serve(Router::new().fallback(handler)).await;
    let builder = Downstream::builder("maps").retry(Retries::new().retry_after_cap(secs(1)));
    let maps = builder
        .breaker(|breaker| breaker.trip(Trip::consecutive(1)).cooldown(Cooldown::fixed(HOUR)))
        .build()
        .unwrap();
    let chain = reqwest_middleware::ClientBuilder::new(reqwest_client()).with(maps.clone()).build();
    let failed = FailedResponse::find(&chain.get(&url).send().await.unwrap_err()).unwrap();
    assert_eq!((failed.status().as_u16(), failed.retry_after()), (429, Some(secs(1))));
    assert_eq!((calls.load(Ordering::SeqCst), maps.snapshot().retries), (1, 0));
}

#[tokio::test]
async fn reqwest_retries_a_refused_stream_by_itself_unless_it_is_told_not_to() {
    use std::sync::atomic::{AtomicU32, Ordering};

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    static REFUSED: AtomicU32 = AtomicU32::new(0);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut connection = h2::server::handshake(socket).await.unwrap();
            while let Some(Ok((_, mut stream))) = connection.accept().await {
                REFUSED.fetch_add(1, Ordering::SeqCst);
                stream.send_reset(h2::Reason::REFUSED_STREAM);
            }
        }
    });
    let client = || reqwest::Client::builder().no_proxy().http2_prior_knowledge();
    for (client, requests) in [(client(), 9), (client().retry(reqwest::retry::never()), 3)] {
        let maps = Downstream::builder("maps").retry(Retries::new()).build().unwrap();
        let client = maps.layer(Reqwest::new()).layer(client.build().unwrap());
        client.oneshot(seawall_tests::reqwest_get(&url)).await.unwrap_err();
        assert_eq!(REFUSED.swap(0, Ordering::SeqCst), requests);
    }
}

#[tokio::test]
async fn a_post_is_not_retried_once_a_layer_below_has_dropped_or_copied_it() {
    let ((_socket, url), hyper) = (refusing(), Client::builder(TokioExecutor::new()).build_http());
    for (fate, retries) in [("sent", 2), ("dropped", 0), ("copied", 0)] {
        // As a layer that follows redirects does, after the first server has acted.
        let below = tower::service_fn(async |mut request: http::Request<String>| {
            let _copy = (fate == "copied").then(|| request.extensions().clone());
            (fate == "dropped").then(|| request.extensions_mut().clear());
            tokio::task::yield_now().await;
            hyper.request(request).await
        });
        let (maps, request) = (retrying(), http::Request::post(&url).body(String::new()).unwrap());
        let layer = maps.layer(HttpClient::new()).hedge_if(|_: &http::Request<String>| false);
        layer.layer(below).oneshot(request).await.unwrap_err();
        assert_eq!(maps.snapshot().retries, retries, "{fate}");
    }
}
