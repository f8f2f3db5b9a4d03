//! What the last-good cache keeps, and for how long.

use seawall_core::Boxed;
use seawall_core::protocol::ByClosure;
use seawall_fallback::{FallbackLayer, LastGood};
use tokio::time::advance;
use tower::{Layer, ServiceExt};

use crate::{Do, backend, protocol, secs, text};

type Cache =
    FallbackLayer<Boxed<ByClosure<Boxed, &'static str>>, LastGood<(u32, Do), u32, &'static str>>;

const DOWN: Do = Do::Fail("down");
const GONE: Do = Do::Fail("gone");

fn cache() -> Cache {
    FallbackLayer::last_good(protocol(), |(key, _): &(u32, Do)| *key)
}

async fn ask(cache: &Cache, key: u32, request: Do) -> String {
    let service = cache.layer(backend().map_request(|(_, request): (u32, Do)| request));
    text(service.oneshot((key, request)).await)
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_served_until_it_is_too_old() {
    for (cache, max_age) in [(cache(), 300), (cache().max_age(secs(5)), 5)] {
        ask(&cache, 1, Do::Answer("page")).await;
        advance(secs(max_age)).await;
        assert_eq!(ask(&cache, 1, DOWN).await, "page");
        advance(secs(1)).await;
        assert_eq!(ask(&cache, 1, DOWN).await, "!down");
    }
}

#[tokio::test(start_paused = true)]
async fn the_least_recently_used_answer_makes_way() {
    let cache = cache().capacity(2);
    let [one, two, three] = ["one", "two", "three"].map(Do::Answer);
    for (key, request) in [(1, one), (2, two), (1, DOWN), (3, three)] {
        ask(&cache, key, request).await;
    }
    for (key, expected) in [(1, "one"), (2, "!down"), (3, "three")] {
        assert_eq!(ask(&cache, key, DOWN).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_success_replaces_an_answer_or_removes_it() {
    let cache = cache();
    for (request, kept) in [
        (Do::Answer("page"), "page"),
        (Do::Answer("odd"), "page"),
        (GONE, "!down"),
        (Do::Answer("new"), "new"),
    ] {
        ask(&cache, 1, request).await;
        assert_eq!(ask(&cache, 1, DOWN).await, kept);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_cannot_bring_back_what_is_gone() {
    let cache = cache();
    for _ in 0..2 {
        tokio::join!(biased; ask(&cache, 1, Do::AnswerLate("page")), ask(&cache, 1, GONE));
        assert_eq!(ask(&cache, 1, DOWN).await, "!down");
    }
}

#[tokio::test(start_paused = true)]
async fn a_removal_seldom_keeps_another_keys_answer_from_being_stored() {
    let (cache, mut stored) = (cache(), 0);
    for key in 1..=20 {
        tokio::join!(biased; ask(&cache, key, Do::AnswerLate("page")), ask(&cache, 0, GONE));
        stored += u32::from(ask(&cache, key, DOWN).await == "page");
    }
    // Each has a chance of one in 4,096 of sharing the removed key's slot.
    assert!(stored >= 10, "{stored}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_answer_cannot_replace_a_newer() {
    let cache = cache();
    tokio::join!(biased; ask(&cache, 1, Do::AnswerLate("v1")), ask(&cache, 1, Do::Answer("v2")));
    assert_eq!(ask(&cache, 1, DOWN).await, "v2");
}
