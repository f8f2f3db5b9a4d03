//! Endpoints from URLs and from DNS, under reqwest and hyper.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::Router;
use axum::extract::Request;
use http::header::{AUTHORIZATION, HOST};
use http::{HeaderValue, StatusCode};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall::{Attempts, Downstream, Endpoints, HttpClient, Origin, Reqwest, Retries};
use seawall_tests::{HOUR, eventually, ms, refusing, reqwest_client, reqwest_get, serve, text};
use tower::ServiceExt;

fn retrying() -> Downstream {
    Downstream::builder("maps").timeout(HOUR).retry(Retries::new()).build().unwrap()
}

/// Answers with the host, the path and query, and the key that it was sent.
async fn echo(request: Request) -> String {
    let header = |name| request.headers().get(name).map(|it| it.to_str().unwrap());
    let host = header(HOST).or(request.uri().authority().map(|it| it.as_str())).unwrap();
    let path = request.uri().path_and_query().unwrap();
    format!("http://{host}{path} {}", header(AUTHORIZATION).unwrap_or("-"))
}

#[tokio::test]
async fn origins_keep_the_path_and_the_query_and_a_dead_one_costs_no_call() {
    let ((_socket, dead), live) = (refusing(), serve(Router::new().fallback(echo)).await + "/v2/");
    let (asked, echoed) = ("http://maps/a%20b?q=1", format!("{live}a%20b?q=1 -"));

    let endpoints = Endpoints::origins(reqwest_client(), [&dead, &live]).unwrap();
    let client = retrying().balance(Reqwest::new(), endpoints);
    for method in ["GET", "POST"].repeat(20) {
        let request = reqwest_client().request(method.parse().unwrap(), asked).body("x");
        let response = client.clone().oneshot(request.build().unwrap()).await.unwrap();
        assert_eq!(response.extensions().get::<Attempts>().unwrap().endpoint(), Some(&*live));
        assert_eq!(response.url().as_str(), format!("{live}a%20b?q=1"));
        assert_eq!(response.text().await.unwrap(), echoed);
    }

    for is_http2 in [false, true] {
        let hyper = Client::builder(TokioExecutor::new()).http2_only(is_http2).build_http();
        let endpoints = Endpoints::origins(hyper, [&dead, &live]).unwrap();
        let client = retrying().balance(HttpClient::new(), endpoints);
        for uri in [asked, "/a%20b?q=1"].repeat(20) {
            let request = http::Request::get(uri).header(HOST, "maps").body(String::new()).unwrap();
            assert_eq!(text(client.clone().oneshot(request).await.unwrap()).await.unwrap(), echoed);
        }
    }
}

#[tokio::test]
async fn a_standby_has_its_own_url_and_key_and_hands_back() {
    let is_down = Arc::new(AtomicBool::new(true));
    let flag = Arc::clone(&is_down);
    let busy = (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]);
    let primary = async move |request| match flag.load(Ordering::SeqCst) {
        true => Err(busy),
        false => Ok(echo(request).await),
    };
    let main = serve(Router::new().fallback(primary)).await;
    let spare = serve(Router::new().fallback(echo)).await;
    let keyed = |url: &str, key| {
        let origin = Origin::new(reqwest_client(), url).unwrap();
        origin.header(AUTHORIZATION, HeaderValue::from_static(key))
    };
    let endpoints = Endpoints::new([("main", keyed(&main, "one"))]);
    let endpoints = endpoints.standby([("spare", keyed(&spare, "two"))]);
    let client = retrying().balance(Reqwest::new(), endpoints);
    let ask = async || {
        let request = reqwest_client().get("http://llm/chat").header(AUTHORIZATION, "mine");
        client.clone().oneshot(request.build().unwrap()).await.unwrap().text().await.unwrap()
    };
    for _ in 0..10 {
        assert_eq!(ask().await, format!("{spare}/chat two"));
    }
    is_down.store(false, Ordering::SeqCst);
    eventually("the primary serve again", async || ask().await == format!("{main}/chat one")).await;
}

#[test]
fn a_url_that_is_no_origin_is_refused_without_its_password() {
    for url in ["", "maps", "ftp://maps", "http://", "http://maps?a=1", "http://maps:99999"] {
        let error = Endpoints::origins((), [url]).unwrap_err().to_string();
        assert!(error.contains("origin") && error.contains(url), "{error}");
    }
    let error = Endpoints::origins((), ["http://me:secret@maps"]).unwrap_err().to_string();
    assert!(error.contains("credentials") && !error.contains("secret"), "{error}");
    Endpoints::origins((), [""; 0]).unwrap_err();
}

#[tokio::test]
async fn dns_gives_an_endpoint_for_each_address() {
    let url = serve(Router::new().fallback(echo)).await;
    let (host, endpoints) = (url.replace("http://127.0.0.1", "localhost"), Endpoints::default());
    let connect = |at: SocketAddr| Origin::new(reqwest_client(), &format!("http://{at}")).unwrap();
    let follower = tokio::spawn(endpoints.clone().follow_dns(host, ms(20), connect));
    eventually("the first look-up", async || !endpoints.snapshot().is_empty()).await;
    assert!(endpoints.snapshot().iter().any(|it| url == format!("http://{}", it.name)));

    // Where localhost has an IPv6 address too, nothing listens there.
    let client = retrying().balance(Reqwest::new(), endpoints);
    let response = client.oneshot(reqwest_get("http://maps/x")).await.unwrap();
    assert_eq!(response.text().await.unwrap(), format!("{url}/x -"));
    follower.await.unwrap();
}
