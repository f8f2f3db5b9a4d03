//! Following what a provider says of its quota.

use std::collections::VecDeque;

use http::{Request, Response};
use seawall::{Attempts, Endpoints, HttpClient, Registry, Rejected, Retries, State};
use seawall_tests::{ms, results, secs};
use tower::{Layer, ServiceExt, service_fn};

use super::mock::{Dialect, Kind, Provider, Quota};
use super::*;

fn following() -> DownstreamBuilder {
    Downstream::builder("llm").follow_rate_headers(true)
}

/// Offers three times the quota for 20 periods, at random moments. Returns the share of it that was
/// used, and the share of attempts that were refused.
async fn overload(quota: Quota, queue: usize) -> (f64, f64) {
    let llm = following().limit(1_000).queue(queue, quota.period).build().unwrap();
    let (provider, mut rng) = (Provider::new(quota), fastrand::Rng::with_seed(2));
    let client =
        llm.layer(HttpClient::new()).cost(|it: &Request<u64>| *it.body()).layer(provider.clone());
    let most_cost = if matches!(quota.dialect, Dialect::OpenAiTokens) { 5 } else { 1 };
    let (start, mut next) = (Instant::now(), Duration::ZERO);
    while next < quota.period * 20 {
        tokio::time::sleep_until(start + next).await;
        let cost = rng.u64(1..=most_cost);
        tokio::spawn(client.clone().oneshot(Request::new(cost)));
        next +=
            quota.period.mul_f64(-(1.0 - rng.f64()).ln() * cost as f64 / (3 * quota.limit) as f64);
    }
    let (served, attempts, refused) = provider.counts();
    assert_eq!(llm.totals().opened, 0);
    let offered = quota.limit * if matches!(quota.kind, Kind::Window) { 20 } else { 21 };
    (served as f64 / offered as f64, refused as f64 / attempts as f64)
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_we_were_not_told_is_nearly_all_used_and_hardly_ever_exceeded() {
    use Dialect::*;
    let shapes = [(50, secs(1), ms(10)), (30, secs(10), ms(200)), (30, secs(60), secs(1))];
    let (mut shapes, mut misses) = (shapes.into_iter().cycle(), Vec::new());
    for dialect in [Draft6, Draft7, Draft10, Draft12, GitHub, OpenAi, OpenAiTokens, Anthropic] {
        let kinds = [Kind::Window, Kind::Bucket, Kind::Drip];
        // Calls differ in their tokens, so no reset can say when the next will fit.
        for &kind in &kinds[..if matches!(dialect, OpenAiTokens) { 2 } else { 3 }] {
            for (queue, (limit, period, delay)) in [0, 100].into_iter().zip(&mut shapes) {
                let quota = Quota { kind, dialect, limit, period, delay };
                let (used, refused) = overload(quota, queue).await;
                if used < 0.9 || refused >= 0.01 {
                    misses.push(format!("{quota:?}, {queue}: {used:.3} and {refused:.3}"));
                }
            }
        }
    }
    assert!(misses.is_empty(), "{misses:#?}");
}

#[tokio::test(start_paused = true)]
async fn a_load_within_the_quota_is_never_held_back() {
    for (kind, dialect) in [
        (Kind::Window, Dialect::GitHub),
        (Kind::Bucket, Dialect::OpenAi),
        (Kind::Drip, Dialect::Draft10),
    ] {
        let llm = following().build().unwrap();
        let provider =
            Provider::new(Quota { kind, dialect, limit: 60, period: secs(10), delay: ms(300) });
        let client = llm.layer(HttpClient::new()).layer(provider.clone());
        for burst in [1, 20, 3, 25].repeat(10) {
            (0..burst).for_each(|_| _ = tokio::spawn(client.clone().oneshot(Request::new(1))));
            sleep(secs(3)).await;
        }
        assert_eq!((llm.totals().rejected(), provider.counts()), (0, (490, 490, 0)), "{kind:?}");
    }
}

type Head = (u16, &'static [(&'static str, &'static str)]);

/// Answers with these heads in turn, and then with a plain 200.
fn scripted(
    sent: &Sent,
    heads: &[Head],
) -> tower::util::BoxCloneSyncService<Request<String>, Response<String>, BoxError> {
    let (sent, heads) = (sent.clone(), Arc::new(Mutex::new(VecDeque::from(heads.to_vec()))));
    tower::util::BoxCloneSyncService::new(service_fn(move |_| {
        sent.note(0);
        let (status, headers) = heads.lock().unwrap().pop_front().unwrap_or((200, &[]));
        let response =
            headers.iter().fold(Response::builder(), |it, &(name, value)| it.header(name, value));
        async move {
            sleep(ms(10)).await;
            Ok(response.status(status).body(String::new())?)
        }
    }))
}

const PAUSE: Head = (429, &[("retry-after", "5")]);

#[tokio::test(start_paused = true)]
async fn a_429_pauses_every_caller_and_is_not_held_against_the_provider() {
    let (llm, sent) = (following().build().unwrap(), Sent::new());
    let client = llm.layer(HttpClient::new()).layer(scripted(&sent, &[PAUSE; 30]));
    let burst =
        || futures::future::join_all([(); 30].map(|()| client.clone().oneshot(Request::default())));
    assert!(burst().await.iter().all(|it| it.as_ref().unwrap().status() == 429));
    assert_eq!((llm.breaker().state(), results(llm.breaker())), (State::Closed, (0, 0)));
    assert_eq!(llm.snapshot().rate.unwrap().paused_for, Some(secs(5)));

    let error = client.clone().oneshot(Request::default()).await.unwrap_err();
    assert_eq!(Rejected::find(&*error).unwrap().retry_after(), Some(secs(5)));
    sleep(secs(5)).await;
    assert!(burst().await.iter().all(|it| it.as_ref().unwrap().status() == 200));
}

#[tokio::test(start_paused = true)]
async fn a_retry_and_a_queue_wait_the_pause_out() {
    let (llm, sent) =
        (following().retry(Retries::new()).queue(9, secs(9)).build().unwrap(), Sent::new());
    let client = llm.layer(HttpClient::new()).layer(scripted(&sent, &[PAUSE]));
    let retried = tokio::spawn(client.clone().oneshot(Request::default()));
    sleep(secs(1)).await;
    assert_eq!(client.oneshot(Request::default()).await.unwrap().status(), 200);
    assert_eq!(retried.await.unwrap().unwrap().status(), 200);
    assert!(matches!(sent.times()[..], [0, 5_010, 5_010..5_500]), "{:?}", sent.times());
}

#[tokio::test(start_paused = true)]
async fn unless_it_is_asked_to_a_downstream_follows_nothing() {
    let (llm, sent) = (metered(Rate::per_second(9)).build().unwrap(), Sent::new());
    let client = llm.layer(HttpClient::new()).layer(scripted(&sent, &[PAUSE]));
    for status in [429, 200] {
        assert_eq!(client.clone().oneshot(Request::default()).await.unwrap().status(), status);
    }
    assert_eq!(results(llm.breaker()), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_pause_ends_when_a_reload_stops_it_following() {
    let (llm, sent, registry) = (following().build().unwrap(), Sent::new(), Registry::new());
    registry.add(&llm).unwrap();
    let client = llm.layer(HttpClient::new()).layer(scripted(&sent, &[PAUSE]));
    let call = async || reason(&client.clone().oneshot(Request::default()).await);
    assert_eq!([call().await, call().await], [None, LIMITED]);
    let config = "[downstream.llm]\nfollow_rate_headers = false\nrate = '9/s'";
    registry.apply(&config.parse().unwrap()).unwrap();
    assert_eq!(call().await, None);
}

#[tokio::test(start_paused = true)]
async fn the_providers_word_never_raises_our_own_rate() {
    let (llm, sent) = (following().rate(Rate::per_minute(1)).build().unwrap(), Sent::new());
    let plenty = (200, &[("ratelimit", r#""a";r=999;t=1"#)][..]);
    let client = llm.layer(HttpClient::new()).layer(scripted(&sent, &[plenty]));
    client.clone().oneshot(Request::default()).await.unwrap();
    assert_eq!(llm.snapshot().rate.unwrap().remaining, Some(999));
    assert_eq!(reason(&client.oneshot(Request::default()).await), LIMITED);
}

#[tokio::test(start_paused = true)]
async fn a_quota_that_is_no_longer_mentioned_is_forgotten() {
    let (llm, sent) = (following().build().unwrap(), Sent::new());
    let last = (200, &[("ratelimit", "limit=1, remaining=0, reset=2")][..]);
    let client = llm.layer(HttpClient::new()).layer(scripted(&sent, &[last]));
    for _ in 0..2 {
        client.clone().oneshot(Request::default()).await.unwrap();
        sleep(secs(2)).await;
    }
    let burst = [(); 9].map(|()| client.clone().oneshot(Request::default()));
    assert!(futures::future::try_join_all(burst).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_while_the_primary_is_paused_or_spent() {
    let spent = (200, &[("ratelimit", r#""a";r=0;t=5"#)][..]);
    for (head, first) in [(PAUSE, "standby"), (spent, "primary")] {
        let (llm, sent) = (following().retry(Retries::new()).build().unwrap(), Sent::new());
        let endpoints = Endpoints::new([("primary", scripted(&sent, &[head]))]);
        let client =
            llm.balance(HttpClient::new(), endpoints.standby([("standby", scripted(&sent, &[]))]));
        for (wait, endpoint) in [(0, first), (0, "standby"), (4, "standby"), (1, "primary")] {
            sleep(secs(wait)).await;
            let (before, response) =
                (Instant::now(), client.clone().oneshot(Request::default()).await.unwrap());
            assert_eq!(response.extensions().get::<Attempts>().unwrap().endpoint(), Some(endpoint));
            assert!(before.elapsed() <= ms(20));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn with_every_endpoint_paused_a_call_waits_for_the_first_to_resume() {
    let (llm, sent) = (following().queue(9, secs(9)).build().unwrap(), Sent::new());
    let brief = (429, &[("retry-after", "2")][..]);
    let endpoints = Endpoints::new([("a", scripted(&sent, &[PAUSE]))])
        .standby([("b", scripted(&sent, &[brief]))]);
    let client = llm.balance(HttpClient::new(), endpoints);
    for status in [429, 429, 200] {
        assert_eq!(client.clone().oneshot(Request::default()).await.unwrap().status(), status);
    }
    assert_eq!(sent.times(), [0, 10, 2_020]);
    let pauses: Vec<_> = llm.snapshot().endpoints.iter().map(|it| it.paused_for).collect();
    assert_eq!(pauses, [Some(ms(2_980)), None]);
}

#[tokio::test(start_paused = true)]
async fn a_refusal_under_any_status_is_retried_unless_a_review_says_not() {
    let github = (403, &[("retry-after", "1")][..]);
    for (protocol, status) in
        [(HttpClient::new(), 200), (HttpClient::new().review(|_, it| it.with_retry(false)), 403)]
    {
        let llm = following().retry(Retries::new()).build().unwrap();
        let client = llm.layer(protocol).layer(scripted(&Sent::new(), &[github]));
        assert_eq!(client.oneshot(Request::default()).await.unwrap().status(), status);
        assert_eq!(llm.totals().ignored, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_primary_that_recovers_is_found_while_the_standby_is_paused() {
    let llm = following().breaker(|it| it.trip(seawall::Trip::consecutive(1))).build().unwrap();
    let (sent, long) = (Sent::new(), (429, &[("retry-after", "600")][..]));
    let endpoints = Endpoints::new([("a", scripted(&sent, &[(500, &[])]))]);
    let client =
        llm.balance(HttpClient::new(), endpoints.standby([("b", scripted(&sent, &[long]))]));
    for (wait, status) in [(0, 500), (0, 429), (2, 200)] {
        sleep(secs(wait)).await;
        assert_eq!(client.clone().oneshot(Request::default()).await.unwrap().status(), status);
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_if_the_other_endpoint_has_too_little_left_for_it() {
    let (llm, sent) = (following().retry(Retries::new()).build().unwrap(), Sent::new());
    let low =
        (200, &[("x-ratelimit-remaining-tokens", "5"), ("x-ratelimit-reset-tokens", "1m")][..]);
    let endpoints = Endpoints::new([("low", scripted(&sent, &[low]))]);
    let endpoints =
        endpoints.standby([("busy", scripted(&sent, &[(503, &[("retry-after", "5")])]))]);
    let client = llm.balance(HttpClient::new(), endpoints).cost(|_| 100);
    for _ in 0..2 {
        assert_eq!(client.clone().oneshot(Request::default()).await.unwrap().status(), 200);
    }
    assert!(matches!(sent.times()[..], [0, 10, 5_020..5_500]), "{:?}", sent.times());
}

#[tokio::test(start_paused = true)]
async fn a_line_goes_at_the_rate_that_our_own_server_tells_only_as_it_refuses() {
    use seawall::{Axum, RateLimitLayer, RateLimiter};
    let limiter = RateLimiter::new("site", Rate::per_second(50).burst(5));
    let site = axum::Router::new()
        .fallback("hello")
        .layer(RateLimitLayer::new(Axum::new(), limiter.clone()));
    let llm = following().queue(100, secs(30)).build().unwrap();
    let client = llm.layer(HttpClient::new()).layer(site);
    for _ in 0..2_000 {
        tokio::spawn(client.clone().oneshot(Request::<String>::default()));
        sleep(ms(5)).await;
    }
    let (served, refused) = (llm.totals().successes, limiter.snapshot().rejected);
    assert!(served >= 480 && refused * 100 < served, "{served} and {refused}");
}
