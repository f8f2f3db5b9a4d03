//! Every spelling of one URL is one URL, and no two URLs are one.

use axum::routing::{any, delete};
use axum::{Router, extract::Path};
use http::request::Builder;
use http::{Request, StatusCode};
use seawall::{Axum, Body, StaleLayer};
use seawall_tests::text;
use tower::ServiceExt;

use super::{Client, layer};

/// A URL, and after a space any `Host`.
fn request(method: &str, spelling: &str) -> Builder {
    let mut words = spelling.split(' ');
    let request = Request::builder().method(method).uri(words.next().unwrap());
    words.fold(request, |request, host| request.header("host", host))
}

#[tokio::test(start_paused = true)]
async fn every_spelling_finds_and_removes_the_same_page() {
    let groups: [&[&str]; 7] = [
        &["/ a.test", "/ A.Test:80", "/ a.test:", "http://a.test", "HTTP://a.test:080/ a.test"],
        &["/p a.test", "/p a.test:443", "https://a.test/p", "https://A.test:443/p#top"],
        &["/~a-b %61.test", "/%7Ea%2db a.test", "/%7e%61-b a.test"],
        &["/é?q={ a.test", "/%c3%a9?q=%7b a.test", "/%C3%A9?%71=%7B a.test"],
        &["/a/c/ a.test", "/a/./c/. a.test", "/../a/b/%2E%2e/c/ a.test"],
        &["/?q [::1]:8080", "http://[0:0::0001]:8080?q"],
        &["/a%2fb a.test", "/a%2Fb a.test"],
    ];
    for (first, second) in
        groups.iter().flat_map(|all| all.iter().flat_map(|a| all.iter().map(move |b| (a, b))))
    {
        let client = Client::new(layer());
        client.fetch(request("GET", first), 200, &[], "page").await;
        assert!(client.stored(request("GET", second)).await.is_some(), "{first}, {second}");
        client.fetch(request("DELETE", second), 204, &[], "").await;
        assert_eq!(client.stored(request("GET", first)).await, None, "{first}, {second}");
    }
}

#[tokio::test(start_paused = true)]
async fn different_urls_keep_their_own_pages() {
    let urls = [
        "http://a.test/a/b",
        "https://a.test/a/b",
        "http://a.test:443/a/b",
        "https://a.test:80/a/b",
        "http://a.test:8080/a/b",
        "http://a.test/A/b",
        "http://a.test/a%2Fb",
        "http://a.test/a%252Fb",
        "http://a.test/a//b",
        "http://a.test/a/b/",
        "http://a.test/a/b?",
        "http://a.test/a/b?x=1&y",
        "http://a.test/a/b?x=1%26y",
        "http://a.test/a/b?x/../x=1&y",
        "/b a.test/a",
        "/a/b a.test:99998",
        "/a/b a.test:99999",
        "unix://a.test/a/b",
    ];
    let client = Client::new(layer());
    for url in urls {
        client.fetch(request("GET", url), 200, &[], url).await;
    }
    for url in urls {
        assert_eq!(client.stored(request("GET", url)).await.as_deref(), Some(url));
        client.fetch(request("DELETE", url), 204, &[], "").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_host_or_a_user_has_its_own_page_which_a_write_still_removes() {
    for odd in ["http://10.0.0.2/ a.test", "/ a.test b.test", "http://alice@a.test/"] {
        let client = Client::new(layer());
        client.fetch(request("GET", odd), 200, &[], "odd").await;
        assert_eq!(client.stored(request("GET", "http://a.test/")).await, None);
        assert_eq!(client.stored(request("GET", odd)).await.unwrap(), "odd");
        client.fetch(request("PUT", "http://a.test/"), 200, &[], "").await;
        assert_eq!(client.stored(request("GET", odd)).await, None);
    }

    let client = Client::new(layer());
    client.fetch(request("GET", "http://a.test/"), 200, &[], "page").await;
    client.fetch(request("PUT", "http://10.0.0.1/ a.test"), 200, &[], "").await;
    assert_eq!(client.stored(request("GET", "http://a.test/")).await, None);
}

#[tokio::test(start_paused = true)]
async fn the_later_answer_stands_whether_or_not_its_scheme_was_known() {
    for spellings in [["/ a.test", "https://a.test/"], ["https://a.test/", "/ a.test"]] {
        let client = Client::new(layer());
        client.fetch(request("GET", spellings[0]), 200, &[], "old").await;
        client.fetch(request("GET", spellings[1]), 200, &[], "new").await;
        assert_eq!(client.stored(request("GET", spellings[0])).await.unwrap(), "new");
        client.fetch(request("GET", spellings[0]), 403, &[], "").await;
        assert_eq!(client.stored(request("GET", spellings[1])).await, None);
    }
}

/// It fails every request that has the header `down`.
async fn page(headers: http::HeaderMap, Path(name): Path<String>) -> Result<String, StatusCode> {
    if headers.contains_key("down") { Err(StatusCode::BAD_GATEWAY) } else { Ok(name) }
}

async fn ask(router: &Router, request: Builder) -> String {
    let response = router.clone().oneshot(request.body(Body::empty()).unwrap()).await.unwrap();
    text(response).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_write_on_one_router_removes_the_page_of_another_that_is_nested() {
    let stale = StaleLayer::new(Axum::new());
    let router = Router::new().route("/api/{name}", delete(async || ())).layer(stale.clone());
    let nested = Router::new().nest("/api", Router::new().route("/{name}", any(page)).layer(stale));
    let down = || request("GET", "/api/old").header("down", 1);
    ask(&nested, request("GET", "/api/old")).await;
    assert_eq!(ask(&nested, down()).await, "old");
    ask(&router, request("DELETE", "/api/old")).await;
    assert_eq!(ask(&nested, down()).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_spelling_that_reaches_another_route_cannot_plant_its_answer() {
    let router = Router::new()
        .route("/prices/{name}", any(page))
        .route("/{*name}", any(page))
        .layer(StaleLayer::new(Axum::new()));
    ask(&router, request("GET", "/prices/1")).await;
    ask(&router, request("GET", "/home")).await;
    ask(&router, request("GET", "/other/%2e./home")).await;
    assert_eq!(ask(&router, request("GET", "/home").header("down", 1)).await, "home");
    for spelling in ["/%70rices/1", "/files/../prices/1"] {
        assert_ne!(ask(&router, request("GET", spelling)).await, "1");
        assert_eq!(ask(&router, request("GET", "/prices/1").header("down", 1)).await, "1");
    }
}
