//! A write removes its page, unless it is known to have changed nothing.

use std::future::pending;

use http::{Request, Response};
use seawall::{Body, FallbackLayer, HttpClient, Override, StaleLayer};
use seawall_tests::{HOUR, ms};
use tokio::time::timeout;
use tower::{Layer, ServiceExt, service_fn};

use super::{Client, answer, get, holding, layer};

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_landed_removes_the_page() {
    for ending in ["times out", "is reset", "is left", "504", "408", "404", "410"] {
        let client = holding(&[]).await;
        let write = client.call(Request::delete("/"), async {
            match ending.parse() {
                Ok(status) => answer(status, &[], ""),
                Err(_) if ending == "is reset" => Err("connection reset".into()),
                Err(_) => pending().await,
            }
        });
        _ = timeout(ms(if ending == "is left" { 10 } else { 9_000 }), write).await;
        assert_eq!(client.stored(get("/", &[])).await, None, "{ending}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_rejected_or_refused_leaves_the_page() {
    let client = holding(&[]).await;
    for status in [401, 404, 405, 409, 429, 503] {
        client.fetch(Request::post("/"), status, &[], "").await;
    }
    client.breaker.set_override(Override::Open, HOUR);
    client.call(Request::delete("/"), async { unreachable!() }).await.unwrap_err();
    assert_eq!(client.stored(get("/", &[])).await.unwrap(), "page");
}

#[tokio::test(start_paused = true)]
async fn a_fallbacks_refusal_does_not_show_that_the_write_was_refused() {
    let client = holding(&[]).await;
    let fallback = FallbackLayer::new(HttpClient::new(), async |_| answer(409, &[], ""));
    let reset = service_fn(async |()| Err::<Response<Body>, _>("connection reset"));
    client.call(Request::post("/"), fallback.layer(reset).oneshot(())).await.unwrap();
    assert_eq!(client.stored(get("/", &[])).await, None);
}

#[tokio::test(start_paused = true)]
async fn any_method_that_is_not_known_to_be_safe_is_a_write_however_it_is_judged() {
    let suspicious = HttpClient::new().review(|result, verdict| {
        verdict.with_fallback(!result.as_ref().is_ok_and(|it| it.status() == 200))
    });
    for (method, is_kept) in [("PATCH", false), ("PURGE", false), ("OPTIONS", true)] {
        let client = Client::new(StaleLayer::new(suspicious.clone()));
        client.fetch(get("/", &[]), 200, &[], "page").await;
        client.fetch(Request::builder().method(method), 202, &[], "").await;
        assert_eq!(client.stored(get("/", &[])).await.is_some(), is_kept, "{method}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_also_removes_the_pages_that_its_answer_names_on_its_own_origin() {
    for (status, header, page, is_kept) in [
        (303, ("location", "/hotels/7"), "http://a.test/hotels/7", false),
        (200, ("content-location", "7"), "http://a.test/hotels/7", false),
        (201, ("location", "http://A.test:80/hotels/%37"), "http://a.test/hotels/7", false),
        (201, ("location", "http://b.test/hotels/7"), "http://b.test/hotels/7", true),
        (409, ("location", "/hotels/7"), "http://a.test/hotels/7", true),
    ] {
        let client = Client::new(layer());
        client.fetch(get(page, &[]), 200, &[], "page").await;
        client.fetch(Request::post("http://a.test/hotels/new"), status, &[header], "").await;
        assert_eq!(client.stored(get(page, &[])).await.is_some(), is_kept, "{header:?}");
    }
}
