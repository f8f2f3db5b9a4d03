//! What is stored, and for whom.

use http::{HeaderName, Request, Response};
use http_body_util::BodyExt;
use seawall::{Body, Degraded, FailureKind, HttpClient, Outcome, StaleLayer};
use seawall_tests::{feed, record, secs, text};
use tokio::time::{advance, sleep};
use tower::{ServiceBuilder, ServiceExt};

use super::{Client, Headers, answer, get, holding, layer};

#[tokio::test(start_paused = true)]
async fn a_stored_answer_serves_every_kind_of_failure_until_it_is_too_old() {
    let client = Client::new(layer().max_age(secs(60)));
    let page = || get("http://maps/1", &[]);
    let headers = [("cache-control", "max-age=1"), ("cache-status", "cdn; hit")];
    client.fetch(page(), 200, &headers, "map").await;
    advance(secs(2)).await;

    let timed_out = client.call(page(), std::future::pending()).await;
    let failed = client.call(page(), async { answer(503, &[], "down") }).await;
    let refused = client.call(page(), async { Err("connection refused".into()) }).await;
    (0..997).for_each(|_| record(&client.breaker, Outcome::Failure));
    let rejected = client.call(page(), async { unreachable!() }).await;

    for (response, cache_status) in [
        (timed_out, "seawall; fwd=stale"),
        (failed, "seawall; fwd=stale; fwd-status=503"),
        (refused, "seawall; fwd=stale"),
        (rejected, "seawall; hit; ttl=-2"),
    ] {
        let response = response.unwrap();
        let statuses: Vec<_> = response.headers().get_all("cache-status").iter().collect();
        assert_eq!(statuses, ["cdn; hit", cache_status]);
        assert_eq!(response.headers()["age"], "3");
        let degraded = response.extensions().get::<Degraded>().unwrap();
        assert_eq!(degraded.age(), Some(secs(3)));
        assert_eq!(
            matches!(degraded.kind(), FailureKind::Rejected(_)),
            cache_status.contains("hit")
        );
        assert_eq!(text(response).await.unwrap(), "map");
    }
    advance(secs(59)).await;
    assert_eq!(client.stored(page()).await, None);
    assert_eq!((client.layer.counter().answered(), client.layer.counter().unanswered()), (4, 1));
}

#[tokio::test(start_paused = true)]
async fn a_later_answer_that_cannot_be_stored_removes_the_page() {
    let cannot: [(u16, Headers); 13] = [
        (403, &[]),
        (404, &[]),
        (410, &[]),
        (302, &[("location", "/login")]),
        (200, &[("cache-control", "no-store")]),
        (200, &[("cache-control", "max-age=60, Private")]),
        (200, &[("cache-control", "no-cache")]),
        (200, &[("cache-control", "must-revalidate, stale-if-error=60")]),
        (200, &[("cache-control", "proxy-revalidate")]),
        (200, &[("cache-control", "s-maxage=0")]),
        (200, &[("pragma", "no-cache")]),
        (200, &[("vary", "accept, *")]),
        (200, &[("set-cookie", "session=1")]),
    ];
    for (status, headers) in cannot {
        let client = Client::new(layer());
        client.fetch(get("/1", &[]), 200, &[], "page").await;
        client.fetch(get("/1", &[]), status, headers, "other").await;
        assert_eq!(client.stored(get("/1", &[])).await, None, "{status} {headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_304_or_a_206_leaves_the_page_as_it_was() {
    let client = Client::new(layer());
    client.fetch(get("/1", &[]), 200, &[], "page").await;
    client.fetch(get("/1", &[("if-none-match", "1")]), 304, &[], "").await;
    client.fetch(get("/1", &[("range", "bytes=0-1")]), 206, &[], "pa").await;
    assert_eq!(client.stored(get("/1", &[])).await.unwrap(), "page");
}

#[tokio::test(start_paused = true)]
async fn one_users_answer_never_reaches_another() {
    let api_key = HeaderName::from_static("x-api-key");
    for name in ["authorization", "proxy-authorization", "cookie", "x-api-key"] {
        for (per_credential, cache_control) in
            [(false, "max-age=60"), (false, "public"), (true, "max-age=60")]
        {
            let layer = layer().credential_header(api_key.clone());
            let client = Client::new(if per_credential { layer.per_credential() } else { layer });
            client
                .fetch(get("/me", &[(name, "a")]), 200, &[("cache-control", cache_control)], "A's")
                .await;

            for others in [&[(name, "b")][..], &[(name, "")], &[(name, "a"), (name, "b")], &[]] {
                assert_eq!(client.stored(get("/me", others)).await, None);
            }
            let allowed = per_credential || (name == "authorization" && cache_control == "public");
            assert_eq!(
                client.stored(get("/me", &[(name, "a")])).await.is_some(),
                allowed,
                "{name}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_host_the_query_and_every_vary_header_must_match() {
    let client = Client::new(layer());
    let vary = [("vary", "Accept-Language"), ("vary", "x-plan")];
    let dutch = [("host", "a.test"), ("accept-language", "nl")];
    client.fetch(get("/?q=1", &dutch), 200, &vary, "hallo").await;
    client.fetch(get("/?q=1", &[("host", "a.test")]), 200, &vary, "hello").await;

    assert_eq!(client.stored(get("/?q=1", &dutch)).await.unwrap(), "hallo");
    assert_eq!(client.stored(get("/?q=1", &[("host", "A.test")])).await.unwrap(), "hello");
    assert_eq!(client.stored(get("/?q=2", &dutch)).await, None);
    assert_eq!(client.stored(get("/?q=1", &[("host", "b.test")])).await, None);
    assert_eq!(client.stored(get("/?q=1", &[("host", "a.test"), ("x-plan", "nl")])).await, None);
}

#[tokio::test(start_paused = true)]
async fn nested_routers_do_not_share_answers() {
    let tenant =
        async |axum::extract::Path(tenant): axum::extract::Path<String>| match tenant.as_str() {
            "a" => Ok("A's"),
            _ => Err(http::StatusCode::BAD_GATEWAY),
        };
    let inner = axum::Router::new().route("/page", axum::routing::get(tenant));
    let router =
        axum::Router::new().nest("/{tenant}", inner.layer(StaleLayer::new(seawall::Axum::new())));
    let ask = async |url| {
        router.clone().oneshot(get(url, &[]).body(Body::empty()).unwrap()).await.unwrap()
    };
    assert_eq!(text(ask("/a/page").await).await.unwrap(), "A's");
    assert_eq!(ask("/b/page").await.status(), 502);
}

#[tokio::test(start_paused = true)]
async fn directives_and_upstream_age_limit_how_old_an_answer_may_be() {
    let date = ("date", "Sun, 06 Nov 1994 08:49:00 GMT");
    let cases: [(Headers, Headers, u64); 8] = [
        (&[("cache-control", "max-age=10, stale-if-error=5")], &[], 15),
        (&[("cache-control", "stale-if-error=600")], &[], 60),
        (
            &[
                ("cache-control", "stale-if-error=5"),
                date,
                ("expires", "Sun, 06 Nov 1994 08:49:20 GMT"),
            ],
            &[],
            25,
        ),
        (&[("age", "50")], &[], 10),
        (&[("age", "500"), ("cache-control", "max-age=3600")], &[], 60),
        (&[], &[("cache-control", "max-age=7")], 7),
        (&[], &[("cache-control", "max-stale=8")], 8),
        (&[], &[("cache-control", "no-cache, stale-if-error=9")], 9),
    ];
    for (response, request, seconds) in cases {
        let client = Client::new(layer().max_age(secs(60)));
        client.fetch(get("/", &[]), 200, response, "page").await;
        advance(secs(seconds)).await;
        assert!(client.stored(get("/", request)).await.is_some(), "{response:?} {request:?}");
        advance(secs(1)).await;
        assert!(client.stored(get("/", request)).await.is_none(), "{response:?} {request:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_can_refuse_to_be_stored_or_answered() {
    let client = Client::new(layer());
    client.fetch(get("/", &[("cache-control", "no-store")]), 200, &[], "page").await;
    assert_eq!(client.stored(get("/", &[])).await, None);
    client.fetch(get("/", &[]), 200, &[], "page").await;
    assert_eq!(client.stored(get("/", &[("cache-control", "no-cache")])).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_get_with_a_body_is_not_answered() {
    let client = Client::new(layer());
    client.fetch(get("/search", &[]), 200, &[], "everything").await;
    let service =
        ServiceBuilder::new().layer(client.layer).service_fn(async |_| answer(503, &[], ""));
    let search = get("/search", &[]).body(Body::from("harbour")).unwrap();
    assert_eq!(service.oneshot(search).await.unwrap().status(), 503);
}

#[tokio::test(start_paused = true)]
async fn headers_of_the_connection_and_the_user_are_not_repeated() {
    let client = Client::new(layer().per_credential());
    let headers = [
        ("connection", "X-Hop"),
        ("x-hop", "1"),
        ("set-cookie", "id=1"),
        ("age", "7"),
        ("etag", "1"),
    ];
    client.fetch(get("/", &[]), 200, &headers, "a new visitor's own page").await;
    assert_eq!(client.stored(get("/", &[])).await, None);

    let page = || get("/", &[("cookie", "id=1")]);
    client.fetch(page(), 200, &headers, "page").await;
    advance(secs(1)).await;
    let response = client.call(page(), async { answer(500, &[], "") }).await.unwrap();
    let mut names: Vec<_> = response.headers().keys().map(HeaderName::as_str).collect();
    names.sort_unstable();
    assert_eq!(names, ["age", "cache-status", "etag"]);
    assert_eq!(response.headers()["age"], "8");
}

#[tokio::test(start_paused = true)]
async fn a_successful_write_removes_the_page_and_is_never_answered_from_it() {
    for (status, removed) in [(204, true), (303, true), (400, false), (500, false)] {
        let client = Client::new(layer());
        client.fetch(get("/1", &[]), 200, &[], "page").await;
        client.fetch(Request::put("/1").header("cookie", "admin"), status, &[], "").await;
        assert_eq!(client.stored(get("/1", &[])).await.is_none(), removed, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_cannot_undo_what_happened_while_it_streamed() {
    let meanwhile = [
        (Request::delete("/1"), 204, None),
        (get("/1", &[]), 403, None),
        (get("/1", &[]), 200, Some("new")),
    ];
    for (request, status, expected) in meanwhile {
        let (client, (writer, body)) = (Client::new(layer()), feed());
        let slow = client.call(get("/1", &[]), async { answer(200, &[], body) }).await.unwrap();
        client.fetch(request, status, &[], expected.unwrap_or("")).await;
        writer.data("old");
        drop(writer);
        text(slow).await.unwrap();
        assert_eq!(client.stored(get("/1", &[])).await.as_deref(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn frames_pass_at_once_and_only_a_whole_small_body_is_stored() {
    for (ending, expected) in [
        ("ends", Some("hello")),
        ("breaks", None),
        ("grows", None),
        ("stalls", None),
        ("dropped", None),
    ] {
        let (client, (writer, body)) = (Client::new(layer().max_entry_bytes(5)), feed());
        let mut response =
            client.call(get("/", &[]), async { answer(200, &[], body) }).await.unwrap();
        writer.data("hello");
        assert_eq!(response.frame().await.unwrap().unwrap().into_data().unwrap(), "hello");
        match ending {
            "breaks" => writer.fail(),
            "grows" => writer.data("!"),
            "stalls" => sleep(secs(2)).await,
            "dropped" => response = Response::default(),
            _ => {}
        }
        drop(writer);
        let rest = text(response).await;
        assert_eq!(rest.as_deref().ok() == Some("!"), ending == "grows");
        assert_eq!(client.stored(get("/", &[])).await.as_deref(), expected, "{ending}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_of_a_known_length_may_be_as_large_as_the_cap() {
    for (page, is_stored) in [("hello", true), ("hello!", false)] {
        let client = Client::new(layer().max_entry_bytes(5));
        client.fetch(get("/", &[]), 200, &[], page).await;
        assert_eq!(client.stored(get("/", &[])).await.is_some(), is_stored, "{page}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_403_removes_the_page_even_if_it_is_judged_to_say_nothing() {
    let protocol = HttpClient::new().classify(|result| {
        result.as_ref().is_ok_and(|response| response.status() == 403).then_some(Outcome::Ignored)
    });
    let client = Client::new(StaleLayer::new(protocol));
    client.fetch(get("/1", &[]), 200, &[], "page").await;
    client.fetch(get("/1", &[]), 403, &[], "").await;
    assert_eq!(client.stored(get("/1", &[])).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_gone_is_not_served_however_that_is_judged() {
    let any_error = HttpClient::new().classify(|result| {
        result.as_ref().is_ok_and(|it| !it.status().is_success()).then_some(Outcome::Failure)
    });
    for status in [401, 403, 404, 410] {
        let client = Client::new(StaleLayer::new(any_error.clone()));
        client.fetch(get("/", &[]), 200, &[], "page").await;
        client.fetch(get("/", &[]), status, &[], "").await;
        assert_eq!(client.stored(get("/", &[])).await, None, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_404_removes_the_page_whoever_asked() {
    let askers = || {
        [
            get("/", &[("cookie", "a")]),
            get("/", &[("cache-control", "no-store")]),
            Request::head("/"),
        ]
    };
    for status in [200, 404] {
        for asker in askers() {
            let client = holding(&[]).await;
            client.fetch(asker, status, &[], "").await;
            assert_eq!(client.stored(get("/", &[])).await.is_some(), status == 200);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn one_users_refusal_does_not_keep_anothers_answer_from_being_stored() {
    let mut stored = 0;
    for _ in 0..10 {
        let (client, (writer, body)) = (Client::new(layer()), feed());
        let slow = client.call(get("/", &[]), async { answer(200, &[], body) }).await.unwrap();
        client.fetch(get("/", &[("authorization", "a")]), 403, &[], "").await;
        drop(writer);
        text(slow).await.unwrap();
        stored += u32::from(client.stored(get("/", &[])).await.is_some());
    }
    // Each has a chance of about one in 1,400 of sharing a slot with the refusal.
    assert!(stored >= 5, "{stored}");
}

#[tokio::test(start_paused = true)]
async fn only_a_200_or_a_203_to_a_get_is_stored_and_only_a_get_is_answered() {
    for status in [200, 201, 203, 204, 206, 300, 301, 308, 405] {
        let client = Client::new(layer());
        client.fetch(get("/", &[]), status, &[("cache-control", "max-age=60")], "").await;
        assert_eq!(client.stored(get("/", &[])).await.is_some(), matches!(status, 200 | 203));
    }
    for method in ["HEAD", "OPTIONS", "POST"] {
        let (client, request) = (Client::new(layer()), || Request::builder().method(method));
        client.fetch(request(), 200, &[("cache-control", "max-age=60")], "").await;
        assert_eq!(client.stored(get("/", &[])).await, None);
        assert_eq!(holding(&[]).await.stored(request()).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn trailers_are_dropped_and_unknown_headers_and_directives_are_kept() {
    let (client, headers) =
        (Client::new(layer()), [("cache-control", "later=\"a, b\""), ("x-new", "1")]);
    let trailers = async { Some(Ok([(http::header::ETAG, 1.into())].into_iter().collect())) };
    let body = Body::new(Body::from("page").with_trailers(trailers));
    text(client.call(get("/", &[]), async { answer(200, &headers, body) }).await.unwrap())
        .await
        .unwrap();

    let (head, body) = client.in_outage(get("/", &[])).await.unwrap().into_parts();
    assert!(headers.iter().all(|&(name, value)| head.headers[name] == value));
    assert!(
        !head.headers.contains_key("etag") && body.collect().await.unwrap().trailers().is_none()
    );
}

#[tokio::test(start_paused = true)]
async fn a_203_is_repeated_as_a_203_even_after_a_304() {
    let client = Client::new(layer());
    client.fetch(get("/", &[]), 203, &[], "page").await;
    client.fetch(get("/", &[]), 304, &[], "").await;
    assert_eq!(client.in_outage(get("/", &[])).await.unwrap().status(), 203);
}

#[tokio::test(start_paused = true)]
async fn a_200_is_not_stored_if_it_is_judged_to_say_nothing_or_came_from_a_fallback() {
    let unsure = Client::new(StaleLayer::new(
        HttpClient::new().classify(|result| result.is_ok().then_some(Outcome::Ignored)),
    ));
    unsure.fetch(get("/", &[]), 200, &[], "page").await;
    assert_eq!(unsure.stored(get("/", &[])).await, None);

    let (inner, outer) = (holding(&[]).await, Client::new(layer()));
    let from_inner = async { Ok(inner.in_outage(get("/", &[])).await.unwrap()) };
    assert_eq!(text(outer.call(get("/", &[]), from_inner).await.unwrap()).await.unwrap(), "page");
    assert_eq!(outer.stored(get("/", &[])).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_body_is_whole_at_its_declared_length_and_not_if_it_ends_before() {
    for (declared, ends, is_stored) in [("4", false, true), ("5", true, false)] {
        let (client, (writer, body)) = (Client::new(layer()), feed());
        let origin = async { answer(200, &[("content-length", declared)], body) };
        let mut response = client.call(get("/", &[]), origin).await.unwrap();
        writer.data("page");
        response.frame().await;
        if ends {
            drop(writer);
            assert!(response.frame().await.is_none());
        }
        // A client's library reports a short body itself, so it is no failure here.
        assert_eq!(client.breaker.snapshot().totals.failures, 0);
        assert_eq!(client.stored(get("/", &[])).await.is_some(), is_stored, "{declared}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_get_with_a_body_is_not_answered_under_reqwest_either() {
    let (layer, url) = (StaleLayer::new(seawall::Reqwest::new()), "http://a.test/search");
    let ask = async |status: u16, body: Option<&'static str>| {
        let mut request = reqwest::Request::new(http::Method::GET, url.parse().unwrap());
        *request.body_mut() = body.map(Into::into);
        let origin = move |_| async move {
            Response::builder().status(status).body("all").map(reqwest::Response::from)
        };
        let service = ServiceBuilder::new().layer(layer.clone()).service_fn(origin);
        let response = service.oneshot(request).await.unwrap();
        let status = response.status().as_u16();
        response.text().await.unwrap();
        status
    };
    assert_eq!([ask(200, None).await, ask(503, Some("")).await], [200, 200]);
    assert_eq!(ask(503, Some("harbour")).await, 503);
}
