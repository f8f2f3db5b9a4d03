//! The bounds on what is stored, and on what is still streaming.

use http_body_util::BodyExt;
use seawall_tests::{feed, text};

use super::{Client, Headers, answer, get, layer};

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_answers_make_way() {
    let (client, page) = (Client::new(layer().max_bytes(350_000)), "x".repeat(100_000));
    for url in ["/1", "/2", "/3"] {
        client.fetch(get(url, &[]), 200, &[], &page).await;
    }
    client.stored(get("/1", &[])).await.unwrap();
    client.fetch(get("/4", &[]), 200, &[], &page).await;
    for (url, kept) in [("/1", true), ("/2", false), ("/3", true), ("/4", true)] {
        assert_eq!(client.stored(get(url, &[])).await.is_some(), kept, "{url}");
    }
}

#[tokio::test(start_paused = true)]
async fn empty_answers_count_toward_the_bound_too() {
    let client = Client::new(layer().max_bytes(20_000));
    for n in 0..100 {
        client.fetch(get(&format!("/{n}"), &[]), 200, &[], "").await;
    }
    assert_eq!(
        (client.stored(get("/0", &[])).await, client.stored(get("/99", &[])).await),
        (None, Some(String::new()))
    );
}

#[tokio::test(start_paused = true)]
async fn answers_that_are_still_streaming_are_bounded() {
    let (client, page) = (Client::new(layer().max_bytes(150_000)), "x".repeat(100_000));
    let (writer, body) = feed();
    let mut streaming =
        client.call(get("/slow", &[]), async { answer(200, &[], body) }).await.unwrap();
    writer.data(page.clone());
    streaming.frame().await;

    client.fetch(get("/", &[]), 200, &[], &page).await;
    assert_eq!(client.stored(get("/", &[])).await, None);
    drop(streaming);
    client.fetch(get("/", &[]), 200, &[], &page).await;
    assert_eq!(client.stored(get("/", &[])).await, Some(page));
}

#[tokio::test(start_paused = true)]
async fn the_url_the_headers_and_what_a_page_varies_by_all_count() {
    let long = &*"x".repeat(10_000);
    let cases: [(&str, Headers, Headers); 4] = [
        (long, &[], &[]),
        ("", &[], &[(long, "1")]),
        ("", &[], &[("x-long", long)]),
        ("", &[("x-long", long)], &[("vary", "x-long")]),
    ];
    for (case, (path, asked, answered)) in cases.into_iter().enumerate() {
        let client = Client::new(layer().max_bytes(35_000));
        let page = |number| get(&format!("/{number}{path}"), asked);
        for number in 0..6 {
            client.fetch(page(number), 200, answered, "").await;
        }
        for number in 0..6 {
            assert_eq!(client.stored(page(number)).await.is_some(), number >= 3, "case {case}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_request_that_a_streaming_answer_keeps_counts_too() {
    let (client, long) = (Client::new(layer().max_bytes(15_000)), "x".repeat(10_000));
    let (request, (_writer, body)) = (|path| get(path, &[("x-long", &long)]), feed());
    let streaming = client.call(request("/slow"), async { answer(200, &[], body) }).await;
    for (streaming, is_stored) in [(Some(streaming), false), (None, true)] {
        client.fetch(request("/"), 200, &[], "page").await;
        assert_eq!(client.stored(request("/")).await.is_some(), is_stored);
        drop(streaming);
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_in_many_frames_is_charged_at_most_twice_its_length() {
    let (client, (writer, body)) = (Client::new(layer().max_bytes(200_000)), feed());
    let response = client.call(get("/", &[]), async { answer(200, &[], body) }).await.unwrap();
    (0..100).for_each(|_| writer.data("x".repeat(1_000)));
    drop(writer);
    let page = text(response).await.unwrap();
    assert_eq!(client.stored(get("/", &[])).await, Some(page));
}
