//! 304s, HEADs and preconditions: RFC 9111, section 4.3.

use http::Request;
use seawall_tests::{secs, text};
use tokio::time::advance;

use super::{Headers, get, holding};

const V1: (&str, &str) = ("etag", "\"v1\"");
const WEAK_V1: (&str, &str) = ("etag", "W/\"v1\"");
const V2: (&str, &str) = ("etag", "\"v2\"");
const BEFORE: &str = "Sun, 06 Nov 1994 08:48:59 GMT";
const THEN: &str = "Sun, 06 Nov 1994 08:49:00 GMT";
const MODIFIED: (&str, &str) = ("last-modified", THEN);

#[derive(Debug, PartialEq)]
enum Fate {
    Renewed,
    Kept,
    Removed,
}

use Fate::*;

async fn fate(
    stored: Headers<'_>,
    request: http::request::Builder,
    status: u16,
    headers: Headers<'_>,
) -> Fate {
    let client = holding(stored).await;
    advance(secs(200)).await;
    client.fetch(request, status, headers, "").await;
    let at_once = client.stored(get("/", &[])).await;
    advance(secs(200)).await;
    match (at_once.as_deref(), client.stored(get("/", &[])).await.as_deref()) {
        (Some("page"), Some("page")) => Renewed,
        (Some("page"), None) => Kept,
        (None, None) => Removed,
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_304_renews_the_page_that_it_is_about_and_removes_one_that_it_outdates() {
    let has = |tags| [("if-none-match", tags)];
    let cases: [(Headers, Headers, Headers, Fate); 16] = [
        (&[V1], &has("\"v1\""), &[V1], Renewed),
        (&[V1], &has("\"v0\", \"v1\""), &[WEAK_V1], Renewed),
        (&[WEAK_V1], &has("\"v1\""), &[V1], Kept),
        (&[V1, MODIFIED], &has("\"v2\""), &[V2, MODIFIED], Removed),
        (&[], &has("\"v2\""), &[V2], Kept),
        (&[MODIFIED], &[("if-modified-since", THEN)], &[MODIFIED], Renewed),
        (&[("last-modified", BEFORE)], &[("if-modified-since", THEN)], &[MODIFIED], Removed),
        (&[], &[("if-modified-since", THEN)], &[], Renewed),
        (&[V1], &has("\"v1\""), &[], Renewed),
        (&[V1], &has("\"v1\", \"v2\""), &[], Kept),
        (&[MODIFIED], &[("if-modified-since", THEN)], &[], Renewed),
        (&[V1], &[("if-modified-since", THEN)], &[], Kept),
        (&[V1, ("age", "90")], &has("\"v1\""), &[V1, ("age", "150")], Kept),
        (&[V1], &has("\"v1\""), &[V1, ("cache-control", "private")], Removed),
        (&[V1], &has("\"v1\""), &[V1, ("set-cookie", "id=1")], Removed),
        (&[V1], &[("cache-control", "no-store")], &[V1], Kept),
    ];
    for (stored, request, answer, expected) in cases {
        let got = fate(stored, get("/", request), 304, answer).await;
        assert_eq!(got, expected, "{stored:?} {request:?} {answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_304_replaces_the_stored_headers_except_those_of_the_bytes() {
    let old =
        [V1, ("content-length", "4"), ("age", "9"), ("link", "a"), ("link", "b"), ("x-old", "1")];
    let client = holding(&old).await;
    let new = [
        V1,
        ("content-length", "0"),
        ("link", "c"),
        ("link", "d"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
    ];
    for _ in 0..6 {
        advance(secs(60)).await;
        client.fetch(get("/", &[("if-none-match", V1.1)]), 304, &new, "").await;
    }
    let response = client.in_outage(get("/", &[])).await.unwrap();
    let headers = response.headers();
    assert_eq!([&headers["age"], &headers["content-length"], &headers["x-old"]], ["0", "4", "1"]);
    assert_eq!(Vec::from_iter(headers.get_all("link")), ["c", "d"]);
    assert!(!headers.contains_key("x-hop"));
    assert_eq!(text(response).await.unwrap(), "page");
}

#[tokio::test(start_paused = true)]
async fn a_slow_304_cannot_bring_back_a_page_or_replace_a_newer() {
    for (request, status, expected) in
        [(Request::delete("/"), 204, None), (get("/", &[]), 200, Some(""))]
    {
        let client = holding(&[]).await;
        let slow = client.call(get("/", &[("if-modified-since", THEN)]), async {
            client.fetch(request, status, &[], "").await;
            super::answer(304, &[], "")
        });
        slow.await.unwrap();
        assert_eq!(client.stored(get("/", &[])).await.as_deref(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_head_renews_a_page_that_it_matches_and_removes_any_other() {
    let cases: [(u16, Headers, Fate); 8] = [
        (200, &[("content-length", "4")], Kept),
        (200, &[V1, ("content-length", "4")], Renewed),
        (304, &[V1], Renewed),
        (200, &[V2], Removed),
        (200, &[V1, MODIFIED], Removed),
        (200, &[V1, ("content-length", "5")], Removed),
        (301, &[], Removed),
        (405, &[], Kept),
    ];
    for (status, headers, expected) in cases {
        assert_eq!(fate(&[V1], Request::head("/"), status, headers).await, expected, "{headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_not_stored_still_shows_that_the_page_has_changed() {
    for (request, status) in [(("range", "bytes=0-1"), 206), (("cache-control", "no-store"), 200)] {
        assert_eq!(fate(&[V1], get("/", &[request]), status, &[V1]).await, Kept);
        assert_eq!(fate(&[V1], get("/", &[request]), status, &[V2]).await, Removed);
    }
}

#[tokio::test(start_paused = true)]
async fn preconditions_are_honoured_in_an_outage() {
    let odd = ("etag", r#""a,B\""#);
    let cases: [(Headers, Headers, Option<u16>); 20] = [
        (&[V1], &[("if-none-match", "\"v1\"")], Some(304)),
        (&[V1], &[("if-none-match", "\"v0\""), ("if-none-match", "\"x\" , W/\"v1\"")], Some(304)),
        (&[WEAK_V1], &[("if-none-match", "\"v1\"")], Some(304)),
        (&[], &[("if-none-match", "*")], Some(304)),
        (&[odd], &[("if-none-match", r#""a,B\", "c""#)], Some(304)),
        (&[V1], &[("if-none-match", "\"V1\"")], Some(200)),
        (&[V1, MODIFIED], &[("if-none-match", "\"v2\""), ("if-modified-since", THEN)], Some(200)),
        (&[MODIFIED], &[("if-modified-since", THEN)], Some(304)),
        (&[MODIFIED], &[("if-modified-since", BEFORE)], Some(200)),
        (&[MODIFIED], &[("if-modified-since", "yesterday")], Some(200)),
        (&[MODIFIED], &[("if-modified-since", THEN), ("if-modified-since", THEN)], Some(200)),
        (&[("date", THEN)], &[("if-modified-since", THEN)], Some(304)),
        (&[], &[("if-modified-since", THEN)], Some(200)),
        (&[V1], &[("if-match", "\"v1\"")], Some(200)),
        (&[V1], &[("if-match", "\"v2\"")], None),
        (&[WEAK_V1], &[("if-match", "W/\"v1\"")], None),
        (&[MODIFIED], &[("if-unmodified-since", THEN)], Some(200)),
        (&[MODIFIED], &[("if-unmodified-since", BEFORE)], None),
        (&[V1], &[("range", "bytes=0-1"), ("if-range", "\"v1\"")], Some(200)),
        (&[V1, ("cache-control", "no-cache")], &[("if-none-match", "\"v1\"")], None),
    ];
    for (stored, request, expected) in cases {
        let response = holding(stored).await.in_outage(get("/", request)).await;
        let status = response.as_ref().map(|it| it.status().as_u16());
        assert_eq!(status, expected, "{stored:?} {request:?}");
        if let Some(response) = response {
            assert_eq!(
                text(response).await.unwrap(),
                if status == Some(200) { "page" } else { "" }
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_304_of_ours_keeps_the_validators_and_describes_no_body() {
    let stored = [V1, ("content-length", "4"), ("content-type", "text/plain"), ("vary", "accept")];
    let response = holding(&stored).await.in_outage(get("/", &[("if-none-match", V1.1)])).await;
    let mut names: Vec<_> = response.unwrap().headers().keys().map(ToString::to_string).collect();
    names.sort_unstable();
    assert_eq!(names, ["age", "cache-status", "etag", "vary"]);
}

#[tokio::test(start_paused = true)]
async fn a_304_can_add_to_vary_and_never_take_from_it() {
    let (client, alice) = (super::Client::new(super::layer()), ("x-user", "alice"));
    client.fetch(get("/", &[alice]), 200, &[V1, ("vary", "x-user")], "Alice's").await;
    for _ in 0..2 {
        client.fetch(get("/", &[alice]), 304, &[V1, ("vary", "origin")], "").await;
    }
    assert_eq!(client.stored(get("/", &[("x-user", "bob")])).await, None);
    assert_eq!(
        client.in_outage(get("/", &[alice])).await.unwrap().headers()["vary"],
        "x-user, origin"
    );
}

#[tokio::test(start_paused = true)]
async fn a_newer_page_removes_the_old_one_though_it_is_never_read_or_finds_no_room() {
    let client = holding(&[V1]).await;
    drop(client.call(get("/", &[]), async { super::answer(200, &[V2], "new") }).await);
    assert_eq!(client.stored(get("/", &[])).await, None);

    let client = super::Client::new(super::layer().max_bytes(4_000));
    client.fetch(get("/", &[]), 200, &[], "page").await;
    client.fetch(get("/", &[]), 200, &[], &"x".repeat(5_000)).await;
    assert_eq!(client.stored(get("/", &[])).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_bare_304_renews_a_page_only_if_it_was_asked_about_that_pages_date() {
    for (stored, asked, expected) in [
        (&[MODIFIED][..], &[("if-modified-since", THEN)][..], Renewed),
        (&[MODIFIED], &[("if-modified-since", BEFORE)], Kept),
        (&[V1], &[], Kept),
    ] {
        assert_eq!(fate(stored, get("/", asked), 304, &[]).await, expected, "{asked:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_head_that_still_has_its_body_is_compared_by_that_bodys_length() {
    for (body, is_kept) in [("same", true), ("longer", false)] {
        let client = holding(&[]).await;
        client.fetch(Request::head("/"), 200, &[], body).await;
        assert_eq!(client.stored(get("/", &[])).await.is_some(), is_kept, "{body}");
    }
}
