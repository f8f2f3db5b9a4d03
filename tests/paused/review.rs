//! Health, retrying and falling back are three questions.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::join_all;
use http::{Request, Response};
use seawall::{
    Body, BoxError, Boxed, Cooldown, Downstream, FallbackLayer, HttpClient, Outcome, Retries,
    TimedOut, Trip, Verdict,
};
use seawall_tests::{HOUR, ms, results, secs};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

/// The failures, the attempts and whether it fell back, for a dependency that always answers `status`.
async fn answers(status: u16, protocol: HttpClient) -> (u64, u64, bool) {
    let maps = Downstream::builder("maps").retry(Retries::new()).build().unwrap();
    let backend = service_fn(async |_| Response::builder().status(status).body(Body::empty()));
    let fallback = FallbackLayer::new(protocol.clone(), async |_| Ok(Response::new(Body::empty())));
    let response =
        fallback.layer(maps.layer(protocol).layer(backend)).oneshot(Request::new(())).await;
    (results(maps.breaker()).1, maps.snapshot().retries + 1, response.unwrap().status() == 200)
}

#[tokio::test(start_paused = true)]
async fn each_question_has_its_own_answer() {
    let review = |change: fn(Verdict) -> Verdict| HttpClient::new().review(move |_, it| change(it));
    let conflict = review(|it| it.with_outcome(Outcome::Ignored).with_retry(true));
    assert_eq!(answers(409, conflict).await, (0, 3, false));
    assert_eq!(answers(401, review(|it| it.with_outcome(Outcome::Failure))).await, (1, 1, false));
    assert_eq!(answers(429, review(|it| it.with_outcome(Outcome::Ignored))).await, (0, 3, true));
    assert_eq!(answers(503, review(|it| it.with_retry(false))).await, (1, 1, true));
    assert_eq!(answers(503, review(|it| it.with_fallback(false))).await, (3, 3, false));
}

#[tokio::test(start_paused = true)]
async fn classify_answers_all_three_and_review_comes_after_it() {
    let ignoring = || HttpClient::new().classify(|_| Outcome::Ignored);
    assert_eq!(answers(429, ignoring()).await, (0, 1, false));
    assert_eq!(answers(429, ignoring().review(|_, it| it.with_fallback(true))).await, (0, 1, true));
}

#[tokio::test(start_paused = true)]
async fn review_sees_a_timeout() {
    let protocol = Boxed::new().review(|result: &Result<(), BoxError>, verdict| {
        assert!(verdict.is_timeout() && TimedOut::find(&**result.as_ref().unwrap_err()).is_some());
        verdict.with_outcome(Outcome::Ignored)
    });
    let maps = Downstream::new("maps");
    maps.run(protocol, std::future::pending::<Result<(), BoxError>>()).await.unwrap_err();
    assert_eq!(maps.snapshot().breaker.totals.ignored, 1);
}

/// Ten GETs, 50 ms apart, of a dependency that answers 429 for 2 s. Returns how many succeed.
async fn throttled(maps: &Downstream, retry_after: &'static str) -> usize {
    let (start, sent) = (Instant::now(), AtomicU64::new(0));
    let backend = service_fn(async |_| {
        let is_early = start.elapsed() < secs(2);
        sent.fetch_add(1, Ordering::SeqCst);
        sleep(ms(10)).await;
        let head = Response::builder().status(if is_early { 429 } else { 200 });
        Ok::<_, Infallible>(head.header("retry-after", retry_after).body(Body::empty()).unwrap())
    });
    let call = async |index: u32| {
        sleep(ms(50) * index).await;
        maps.layer(HttpClient::new()).layer(backend).oneshot(Request::new(())).await
    };
    let all = join_all((0..10).map(call)).await;
    assert_eq!(sent.into_inner(), 10 + maps.snapshot().retries);
    all.into_iter().flatten().filter(|response| response.status() == 200).count()
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_was_told_to_wait_also_waits_for_the_breaker() {
    let maps = Downstream::builder("maps").retry(Retries::new()).build().unwrap();
    assert_eq!(throttled(&maps, "2").await, 10);
}

#[tokio::test(start_paused = true)]
async fn it_waits_only_within_its_cap_and_deadline_and_no_other_retry_does() {
    for (cooldown, deadline, retry_after, successes) in [
        (secs(5), Duration::MAX, "2", 10),
        (secs(11), Duration::MAX, "2", 0),
        (secs(5), secs(4), "2", 0),
        (secs(5), HOUR, "soon", 0),
    ] {
        let builder = Downstream::builder("maps").deadline(deadline);
        let maps = (builder.retry(Retries::new().backoff(secs(1), secs(1))))
            .breaker(|it| it.trip(Trip::consecutive(10)).cooldown(Cooldown::fixed(cooldown)))
            .build()
            .unwrap();
        let start = Instant::now();
        assert_eq!(throttled(&maps, retry_after).await, successes);
        assert_eq!(
            (maps.snapshot().retries, start.elapsed() > secs(5)),
            (successes as u64, successes > 0)
        );
    }
}

#[test]
fn a_routers_closures_judge_its_responses() {
    use seawall::Axum;
    use seawall::protocol::Judges;

    let teapot = Ok(axum::response::IntoResponse::into_response(http::StatusCode::IM_A_TEAPOT));
    let classified = Axum::new().classify(|_| Outcome::Failure);
    let reviewed = classified.clone().review(|_, verdict| verdict.with_fallback(false));
    let verdicts = [Axum::new(), classified, reviewed].map(|it| it.verdict(&teapot));
    assert_eq!(
        verdicts.map(|it| (it.outcome(), it.should_fall_back())),
        [(Outcome::Success, false), (Outcome::Failure, true), (Outcome::Failure, false)]
    );
    assert_ne!(verdicts[1], verdicts[2]);
}
