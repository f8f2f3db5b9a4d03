//! The limiter that rejects at once, alone and in front of a server.

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use http::{HeaderName, Request};
use seawall::{Axum, Inbound, Keyed, RateLimitLayer, RateLimiter, key};
use seawall_tests::{ms, secs};
use tower::ServiceExt;

use super::*;

fn admitted(limiter: &RateLimiter) -> usize {
    (0..1_000).take_while(|_| limiter.try_acquire(1).is_ok()).count()
}

#[tokio::test(start_paused = true)]
async fn a_bucket_starts_full_fills_evenly_and_holds_no_more_than_its_burst() {
    for (rate, burst) in [(Rate::per_second(3), 3), (Rate::per_minute(180).burst(7), 7)] {
        let limiter = RateLimiter::new("search", rate);
        assert_eq!((limiter.snapshot().available, admitted(&limiter)), (burst as u64, burst));
        sleep(ms(333)).await;
        assert_eq!(admitted(&limiter), 0);
        sleep(ms(667)).await;
        assert_eq!((limiter.snapshot().available, admitted(&limiter)), (3, 3));
        sleep(HOUR).await;
        assert_eq!((admitted(&limiter), limiter.snapshot().rejected), (burst, 4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_takes_nothing_and_gives_the_wait_for_that_cost() {
    let limiter = RateLimiter::new("search", Rate::per_second(10));
    limiter.try_acquire(8).unwrap();
    let waits = [5, 99].map(|cost| limiter.try_acquire(cost).unwrap_err().retry_after());
    assert_eq!((waits, admitted(&limiter)), ([Some(ms(300)), Some(ms(800))], 2));
    sleep(secs(1)).await;
    limiter.try_acquire(30).unwrap();
    assert_eq!(limiter.try_acquire(1).unwrap_err().retry_after(), Some(ms(2_100)));
}

#[tokio::test(start_paused = true)]
async fn extreme_rates_and_costs_are_harmless() {
    let rates = [0, 1, u64::MAX].into_iter().flat_map(|count| {
        let periods = [Duration::ZERO, Duration::from_nanos(1), Duration::MAX].into_iter();
        periods.flat_map(move |it| [0, 1, u64::MAX].map(|burst| Rate::per(count, it).burst(burst)))
    });
    let changed = RateLimiter::new("changed", Rate::per_second(1));
    for rate in rates {
        changed.set_rate(rate);
        for limiter in [&RateLimiter::new("new", rate), &changed] {
            let results =
                [0, 1, u64::MAX, u64::MAX, 1].map(|cost| limiter.try_acquire(cost).is_ok());
            assert!(rate.count() > 0 || results == [false; 5], "{rate:?}");
            assert!(limiter.snapshot().available <= rate.burst_size());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_keeps_the_share_that_was_spent_and_shadow_mode_only_counts() {
    let limiter = RateLimiter::new("search", Rate::per_minute(10));
    limiter.try_acquire(5).unwrap();
    limiter.set_rate(Rate::per_second(100));
    assert_eq!(admitted(&limiter), 50);
    limiter.set_shadow(true);
    assert_eq!((admitted(&limiter), limiter.snapshot().shadowed), (1_000, 1_000));
    limiter.set_shadow(false);
    sleep(ms(20)).await;
    assert_eq!(admitted(&limiter), 2);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_new_keys_cannot_refill_a_spent_bucket_and_its_keys_are_evicted_later() {
    let keyed = Keyed::new(512, |&key: &u32| key, |key| RateLimiter::new(key, Rate::per(1, HOUR)));
    let admits = |key| keyed.lease(key).unwrap().try_acquire(1).is_ok();
    assert!(admits(0));
    assert_eq!((1..10_000).filter(|&key| admits(key)).count(), 512, "one is the overflow's");
    assert!(!admits(0));
    sleep(HOUR).await;
    assert!((10_000..10_256).all(admits));
}

#[tokio::test(start_paused = true)]
async fn nor_can_it_refill_a_keyed_downstreams() {
    let keyed = metered(Rate::per(1, HOUR)).build().unwrap().per_key(4, |&key: &u32| key);
    let sent = Sent::new();
    for (key, ending) in
        (0..4).map(|key| (key, None)).chain([(4, None), (5, LIMITED), (0, LIMITED)])
    {
        assert_eq!(endings([sent.call(&keyed.lease(key).unwrap(), 0)]).await, [ending], "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_keyed_downstream_can_be_evicted_once_its_bucket_is_full_again() {
    let keyed = metered(Rate::per(1, HOUR)).build().unwrap().per_key(1, |&key: &u32| key);
    for key in 0..2 {
        assert_eq!(endings([Sent::new().call(&keyed.lease(key).unwrap(), 0)]).await, [None]);
        sleep(2 * HOUR).await;
    }
    assert_eq!((keyed.snapshot().evicted, keyed.snapshot().overflowed), (1, 0));
}

fn site() -> Router {
    let slow = get(async || sleep(secs(1)).await);
    Router::new().route("/a", get("a")).route("/b", get("b")).route("/slow", slow)
}

/// The status and the headers that say why.
async fn visit(site: &Router, path: &str, tenant: &str) -> String {
    let request = Request::get(path).header("x-tenant", tenant).body(Body::empty()).unwrap();
    let response = site.clone().oneshot(request).await.unwrap();
    let names = ["request-shed", "retry-after", "ratelimit", "ratelimit-policy"];
    let values = names.iter().filter_map(|&name| response.headers().get(name)?.to_str().ok());
    values.fold(response.status().as_str().to_owned(), |all, it| format!("{all} {it}"))
}

fn tenants<B: 'static>(rate: Rate) -> Keyed<Request<B>, String, RateLimiter> {
    let tenant = key::header(HeaderName::from_static("x-tenant"));
    Keyed::new(100, tenant, move |key| RateLimiter::new(key, rate))
}

const REFUSAL: &str = r#"30 "default";r=0;t=30;a=0;w=30 "default";q=2;w=60"#;

#[tokio::test(start_paused = true)]
async fn one_limit_binds_every_route_and_clone_and_a_refusal_says_when_to_come_back() {
    let limiter = RateLimiter::new("site", Rate::per_minute(2));
    let site = site().layer(RateLimitLayer::new(Axum::new(), limiter));
    assert_eq!([visit(&site, "/a", "").await, visit(&site, "/b", "").await], ["200"; 2]);
    assert_eq!(visit(&site, "/a", "").await, format!("429 {REFUSAL}"));
}

#[tokio::test(start_paused = true)]
async fn each_key_has_a_limit_of_its_own() {
    let site = site().layer(RateLimitLayer::keyed(Axum::new(), tenants(Rate::per_minute(2))));
    for (tenant, status) in [("x", "200"), ("x", "200"), ("x", "429"), ("y", "200")] {
        assert_eq!(&visit(&site, "/a", tenant).await[..3], status);
    }
}

#[tokio::test(start_paused = true)]
async fn an_inbound_refuses_at_once_what_is_over_its_rate_but_no_exempt_request() {
    let api = Inbound::builder("api").rate(Rate::per_minute(2)).queue(9, HOUR).build().unwrap();
    let layer = api.layer(Axum::new()).priority(|_| Priority::Critical);
    let site = site().layer(layer.exempt(|it| it.uri.path() == "/b"));
    for path in ["/b", "/a", "/a", "/b"] {
        assert_eq!(visit(&site, path, "").await, "200");
    }
    assert_eq!(visit(&site, "/a", "").await, format!("429 rate {REFUSAL}"));
    let totals = api.snapshot().totals();
    assert_eq!((totals.served, totals.rate_limited, totals.shed), (2, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn an_inbounds_noisy_key_uses_none_of_the_common_rate_and_a_shed_request_pays_nothing() {
    let api = Inbound::builder("api").rate(Rate::per(4, HOUR)).limit(1).queue(0, ms(0));
    let api = api.build().unwrap();
    let site = site().layer(api.layer(Axum::new()).rate_per_key(tenants(Rate::per(2, HOUR))));
    let (slow, shed) = tokio::join!(visit(&site, "/slow", "noisy"), visit(&site, "/a", "quiet"));
    assert_eq!([slow, shed], ["200", "503 overload 1"]);
    let noisy = [("noisy", "200"), ("noisy", "429"), ("noisy", "429")];
    for (tenant, status) in
        noisy.into_iter().chain([("quiet", "200"), ("quiet", "200"), ("new", "429")])
    {
        assert_eq!(&visit(&site, "/a", tenant).await[..3], status, "{tenant}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_must_pass_the_rate_of_each_kind_of_key_and_pays_none_if_one_refuses() {
    let by_path = |request: &http::Request<()>| request.uri().path().to_owned();
    let paths = Keyed::new(10, by_path, |path| RateLimiter::new(path, Rate::per(1, HOUR)));
    let api = Inbound::new("api");
    let layer = api.layer(Axum::new()).rate_per_key(tenants(Rate::per(2, HOUR)));
    let (site, before) = (site().layer(layer.rate_per_key(paths)), api.snapshot().totals());
    for (path, status) in [("/a", "200"), ("/a", "429"), ("/b", "200"), ("/slow", "429")] {
        assert_eq!(&visit(&site, path, "x").await[..3], status, "{path}");
    }
    let since = api.snapshot().totals() - before;
    assert_eq!((since.served, since.rate_limited, api.health()), (2, 2, seawall::Health::Degraded));
}

#[tokio::test(start_paused = true)]
async fn a_future_that_is_run_once_has_a_cost_that_can_be_settled() {
    let llm = seawall::Downstream::builder("llm").cost_rate(Rate::per(10, HOUR)).build().unwrap();
    let run =
        || llm.run(seawall::Boxed::new(), async { "1".parse::<u8>() }).cost(10).with_attempts();
    let ((first, paid), (second, refused)) = (run().await, run().await);
    assert_eq!((first.is_ok(), paid.count(), second.is_ok(), refused.count()), (true, 1, false, 0));
    paid.charge().unwrap().settle(0);
    assert!(run().await.0.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_new_rate_keeps_the_share_of_the_bucket_that_was_spent_and_the_size_of_a_debt() {
    let (half, owing) = [5, 30]
        .map(|cost| {
            let limiter = RateLimiter::new("search", Rate::per_second(10));
            limiter.try_acquire(cost).unwrap();
            limiter.set_rate(Rate::per_second(20));
            limiter
        })
        .into();
    assert_eq!((half.name(), half.snapshot().available), ("search", 10));
    // It owes 20, and the next call needs 1 more.
    assert_eq!(owing.try_acquire(1).unwrap_err().retry_after(), Some(ms(1050)));

    let full = Keyed::new(0, u8::clone, |key| RateLimiter::new(key, Rate::per_second(1)));
    assert_eq!(full.overflow_to(half).reject_overflow().lease(1).unwrap_err().name(), "search");
}

#[tokio::test(start_paused = true)]
async fn an_inbound_in_shadow_mode_only_counts() {
    let api = Inbound::builder("api").rate(Rate::per(2, HOUR)).shadow(true).build().unwrap();
    let site = site().layer(api.layer(Axum::new()).rate_per_key(tenants(Rate::per(1, HOUR))));
    for tenant in ["x", "x", "y"] {
        assert_eq!(visit(&site, "/a", tenant).await, "200");
    }
    assert_eq!(api.snapshot().shadowed, 2);
}

#[tokio::test(start_paused = true)]
async fn a_refund_is_less_what_has_been_earned_since() {
    let limiter = seawall::RateLimiter::new("search", Rate::per_second(1));
    limiter.try_acquire(1).unwrap();
    limiter.refund(Duration::from_millis(400));
    assert_eq!(limiter.try_acquire(1).unwrap_err().retry_after(), Some(Duration::from_millis(400)));
}
