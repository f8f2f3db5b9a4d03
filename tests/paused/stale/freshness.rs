//! How long an answer may be served: RFC 9111, sections 4.2 and 5.

use seawall_tests::{ms, secs};
use tokio::time::{advance, sleep};

use super::{Client, Headers, answer, get, holding, layer};

const DATE: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:00 GMT");
const IN_20_S: (&str, &str) = ("expires", "Sun, 06 Nov 1994 08:49:20 GMT");
const IN_40_S: (&str, &str) = ("expires", "Sunday, 06-Nov-94 08:49:40 GMT");
const STRICT: (&str, &str) = ("cache-control", "must-revalidate");

/// For how many whole seconds a page with these headers answers a request with those.
async fn lasts(response: Headers<'_>, request: Headers<'_>) -> u64 {
    let (client, mut seconds) = (holding(response).await, 0);
    while client.stored(get("/", request)).await.is_some() {
        advance(secs(1)).await;
        seconds += 1;
    }
    seconds
}

#[tokio::test(start_paused = true)]
async fn a_page_that_must_be_revalidated_is_served_while_it_is_fresh() {
    for (directives, seconds) in [
        ("max-age=60, must-revalidate", 60),
        ("max-age=60, proxy-revalidate, stale-if-error=99", 60),
        ("max-age=90, s-maxage=30", 30),
        ("max-age=10, s-maxage=30", 30),
        ("max-age=3600, must-revalidate", 301),
        ("max-age=60, no-cache", 0),
        ("max-age=60, no-cache=\"x-a\"", 0),
        ("max-age=60, private=\"x-a\"", 0),
        ("max-age=60, must-understand, no-store", 0),
        ("max-age=soon, must-revalidate", 0),
        ("max-age=9, max-age=60, must-revalidate", 9),
    ] {
        let any_age = [("cache-control", "max-stale")];
        assert_eq!(
            lasts(&[("cache-control", directives)], &any_age).await,
            seconds,
            "{directives}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn freshness_comes_from_the_directives_and_then_from_expires_and_is_never_guessed() {
    let cases: [(Headers, u64); 9] = [
        (&[STRICT, DATE, IN_20_S], 20),
        (&[STRICT, DATE, IN_40_S, IN_20_S], 40),
        (&[STRICT, DATE, IN_20_S, ("cache-control", "max-age=5")], 5),
        (&[STRICT, DATE, ("expires", "0")], 0),
        (&[STRICT, DATE, ("expires", "Sun, 06 Nov 1994 08:49:20 PST")], 0),
        (&[STRICT, IN_20_S], 0),
        (&[STRICT, DATE, ("last-modified", "Sun, 06 Nov 1988 08:49:20 GMT")], 0),
        (&[STRICT, DATE, IN_20_S, ("age", "15, 1")], 5),
        (&[STRICT, DATE, IN_20_S, ("age", "-15")], 20),
    ];
    for (headers, seconds) in cases {
        assert_eq!(lasts(headers, &[]).await, seconds, "{headers:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_can_ask_for_a_page_that_stays_fresh() {
    let page = [("cache-control", "max-age=60")];
    assert_eq!(lasts(&page, &[("cache-control", "min-fresh=20")]).await, 41);
    assert_eq!(lasts(&page, &[("pragma", "no-cache")]).await, 0);
    assert_eq!(lasts(&page, &[("pragma", "no-cache"), ("cache-control", "max-stale=1")]).await, 62);
}

#[tokio::test(start_paused = true)]
async fn age_is_counted_from_the_request() {
    let client = Client::new(layer());
    let slow = async {
        sleep(ms(900)).await;
        answer(200, &[("age", "7")], "")
    };
    client.call(get("/", &[]), slow).await.unwrap();
    advance(ms(100)).await;
    assert_eq!(client.in_outage(get("/", &[])).await.unwrap().headers()["age"], "8");
}

#[tokio::test(start_paused = true)]
async fn three_directives_let_an_authorized_answer_be_stored() {
    for (directives, is_stored) in [
        ("public", true),
        ("s-maxage=60", true),
        ("max-age=60, must-revalidate", true),
        ("max-age=60, proxy-revalidate", false),
    ] {
        let (client, asker) = (Client::new(layer()), |who| get("/", &[("authorization", who)]));
        client.fetch(asker("a"), 200, &[("cache-control", directives)], "page").await;
        assert_eq!(client.stored(asker("a")).await.is_some(), is_stored, "{directives}");
        assert_eq!(client.stored(asker("b")).await, None);
    }
}
