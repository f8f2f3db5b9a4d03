//! A second attempt beside a slow one.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use http::{Method, Request, Response};
use seawall::{
    Attempts, Body, BoxError, Boxed, CallError, Downstream, DownstreamBuilder, Hedge, HttpClient,
    Retries, State, Wrapped,
};
use seawall_tests::{Backend, Do, HOUR, ms, results, secs};
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

fn after_100_ms() -> DownstreamBuilder {
    Downstream::builder("search").timeout(secs(10)).hedge(Hedge::new().after(ms(100)))
}

/// Makes a call whose attempts do as `script` says. Gives the number of the one that answered, how
/// many were sent, and the time that it took.
async fn race(search: &Downstream, script: &[Do]) -> (Option<usize>, u32, Duration) {
    let (backend, start, mut script) = (Backend::default(), Instant::now(), script.iter());
    let attempt = || backend.clone().oneshot(*script.next().expect("an attempt too many"));
    let (result, took) = search.call_hedged(Wrapped::new(), attempt).with_attempts().await;
    assert_eq!(took.count() as usize, backend.calls());
    (result.ok(), took.count(), start.elapsed())
}

#[tokio::test(start_paused = true)]
async fn the_first_good_answer_wins_and_the_loser_is_nobodys_failure() {
    let (search, takes) = (after_100_ms().build().unwrap(), |time| Do::Succeed(ms(time)));
    assert_eq!(race(&search, &[takes(99)]).await, (Some(1), 1, ms(99)));
    assert_eq!(race(&search, &[takes(150), takes(60)]).await, (Some(1), 2, ms(150)));
    assert_eq!(race(&search, &[Do::Hang, takes(9_000)]).await, (Some(2), 2, ms(9_100)));
    let seen = search.snapshot();
    assert_eq!((seen.hedges, seen.hedges_won, seen.bulkhead.in_flight), (2, 1, 0));
    assert_eq!(results(search.breaker()), (3, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failure_never_beats_an_attempt_that_is_running() {
    let (search, slow) = (after_100_ms().build().unwrap(), Do::Succeed(ms(500)));
    assert_eq!(race(&search, &[slow, Do::ERR]).await, (Some(1), 2, ms(500)));
    assert_eq!(race(&search, &[Do::Fail(ms(150)), slow]).await, (Some(2), 2, ms(600)));
    assert_eq!(race(&search, &[Do::Fail(ms(150)), Do::Fail(ms(150))]).await, (None, 2, ms(250)));
    assert_eq!(race(&search, &[Do::Fail(ms(50))]).await, (None, 1, ms(50)));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_is_one_of_a_calls_attempts() {
    let search = after_100_ms().retry(Retries::new().attempts(3)).build().unwrap();
    let fails = Do::Fail(ms(150));
    assert_eq!(race(&search, &[fails, fails, fails]).await.1, 3);
    assert_eq!(race(&search, &[Do::ERR, Do::Hang, Do::OK]).await.0, Some(3));
    assert_eq!(race(&search, &[Do::ERR, Do::ERR, Do::Succeed(secs(1))]).await.0, Some(3));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_never_waits_in_a_queue_or_takes_a_trial() {
    let search = after_100_ms().limit(1).queue(10, HOUR).build().unwrap();
    let watch = async {
        sleep(ms(200)).await;
        search.snapshot().bulkhead.waiting
    };
    let slow = [Do::Succeed(ms(500))];
    assert_eq!(futures::join!(race(&search, &slow), watch), ((Some(1), 1, ms(500)), 0));
    assert_eq!((search.snapshot().hedges, search.totals().rejected()), (0, 0));

    let search = after_100_ms().build().unwrap();
    while search.breaker().state() == State::Closed {
        race(&search, &[Do::Fail(ms(10))]).await;
    }
    sleep(secs(60)).await;
    assert_eq!(race(&search, &slow).await.1, 1);
}

#[tokio::test(start_paused = true)]
async fn leaving_or_timing_out_ends_both_attempts() {
    let search = after_100_ms().deadline(secs(1)).build().unwrap();
    timeout(ms(500), race(&search, &[Do::Hang; 2])).await.unwrap_err();
    assert_eq!((search.snapshot().hedges, search.snapshot().bulkhead.in_flight), (1, 0));
    let start = Instant::now();
    let result = search.call_hedged(Wrapped::new(), std::future::pending::<Result<(), u8>>).await;
    assert!(matches!(result, Err(CallError::TimedOut(_))));
    assert_eq!((start.elapsed(), search.snapshot().bulkhead.in_flight), (secs(1), 0));
}

#[tokio::test(start_paused = true)]
async fn only_reads_and_what_the_code_marks_are_hedged() {
    let retries = Retries::new().any_method().record_bodies();
    let search = after_100_ms().retry(retries).build().unwrap();
    let server = service_fn(async |_: Request<Body>| {
        sleep(secs(1)).await;
        Ok::<_, BoxError>(Response::new(String::new()))
    });
    let layer = search.layer(HttpClient::new());
    let client = layer.hedge_if(|it: &Request<Body>| it.uri() == "/query").layer(server);
    for (method, path, attempts) in [
        (Method::GET, "/", 2),
        (Method::HEAD, "/", 2),
        (Method::OPTIONS, "/", 2),
        (Method::PUT, "/", 1),
        (Method::DELETE, "/", 1),
        (Method::POST, "/", 1),
        (Method::POST, "/query", 2),
    ] {
        let request = Request::builder().method(&method).uri(path).body(Body::empty()).unwrap();
        let response = client.clone().oneshot(request).await.unwrap();
        assert_eq!(response.extensions().get::<Attempts>().unwrap().count(), attempts, "{method}");
    }

    let (backend, slow) = (Backend::default(), Do::Succeed(secs(1)));
    search.call(Wrapped::new(), || backend.clone().oneshot(slow)).await.unwrap();
    let copying = search.layer(Boxed::new()).replay_with(|&it: &Do| Some(it));
    copying.layer(backend.clone()).oneshot(slow).await.unwrap();
    assert_eq!(backend.calls(), 2);
    copying.hedge_if(|_: &Do| true).layer(backend.clone()).oneshot(slow).await.unwrap();
    assert_eq!(backend.calls(), 4);
}

/// Makes `calls` at 1,000 a second, and gives their latencies in order, and the extra attempts for each.
async fn load(
    search: &Downstream,
    calls: usize,
    latency: impl Fn() -> Duration + Copy + Send + Sync + 'static,
) -> (Vec<Duration>, f64) {
    let (attempts, mut tasks) = (Arc::new(AtomicUsize::new(0)), Vec::new());
    for _ in 0..calls {
        let (search, attempts, start) = (search.clone(), Arc::clone(&attempts), Instant::now());
        tasks.push(tokio::spawn(async move {
            let attempt = || {
                attempts.fetch_add(1, Ordering::Relaxed);
                Backend::default().oneshot(Do::Succeed(latency()))
            };
            search.call_hedged(Wrapped::new(), attempt).await.unwrap();
            start.elapsed()
        }));
        sleep(ms(1)).await;
    }
    let mut latencies = futures::future::try_join_all(tasks).await.unwrap();
    latencies.sort();
    (latencies, attempts.load(Ordering::Relaxed) as f64 / calls as f64 - 1.0)
}

fn learning() -> Downstream {
    Downstream::builder("search").limit(5_000).hedge(Hedge::new()).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn it_cuts_the_tail_tenfold_for_a_twentieth_more_attempts() {
    for spread in [0, 2, 10, 30] {
        fastrand::seed(spread);
        let stalls = move || match fastrand::f64() < 0.01 {
            true => secs(1),
            false => ms(10 + fastrand::u64(..=spread)),
        };
        let (latencies, extra) = load(&learning(), 20_000, stalls).await;
        assert!(latencies[19_980] <= ms(100), "{spread}: {:?}", latencies[19_980]);
        assert!(extra <= 0.05, "{spread}: {extra}");
    }
}

#[tokio::test(start_paused = true)]
async fn when_everything_slows_it_adds_no_more_and_learns_the_new_pace() {
    fastrand::seed(1);
    let search = learning();
    let (_, before) = load(&search, 5_000, || ms(fastrand::u64(8..12))).await;
    let (_, during) = load(&search, 5_000, || ms(fastrand::u64(200..400))).await;
    // What was saved up before may be spent afterwards.
    assert!(before + during <= 0.1 && during <= 0.05 + 10.0 / 5_000.0, "{before} {during}");
    load(&search, 60_000, || ms(fastrand::u64(200..400))).await;
    let hedges = search.snapshot().hedges;
    assert_eq!(race(&search, &[Do::Succeed(ms(300))]).await.1, 1);
    assert_eq!(search.snapshot().hedges, hedges);
}

#[tokio::test(start_paused = true)]
async fn a_fixed_delay_is_held_to_the_budget_too() {
    let search = after_100_ms().limit(5_000).build().unwrap();
    let (_, extra) = load(&search, 2_000, || ms(300)).await;
    assert!((0.045..=0.055).contains(&extra), "{extra}");
    let seen = search.snapshot();
    assert_eq!(seen.hedges + seen.hedges_over_budget, 2_000);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_hedged_until_there_is_a_latency_to_go_by() {
    let (search, calls) = (learning(), Cell::new(0));
    for _ in 0..10 {
        calls.set(calls.get() + race(&search, &[Do::Succeed(secs(1))]).await.1);
    }
    assert_eq!(calls.get(), 10);
}

#[test]
fn a_share_out_of_range_is_refused_by_name() {
    for share in [0.0, -1.0, 1.5, f64::NAN] {
        let error = Downstream::builder("search").hedge(Hedge::new().extra_load(share)).build();
        assert!(error.unwrap_err().to_string().contains("extra_load"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_not_hedged_until_all_of_its_body_has_been_recorded() {
    for (has_ended, hedges) in [(true, 1), (false, 0)] {
        let search = after_100_ms().retry(Retries::new().record_bodies()).build().unwrap();
        let server = service_fn(async |request: Request<Body>| {
            seawall_tests::text(Response::new(request.into_body())).await?;
            sleep(secs(1)).await;
            Ok::<_, BoxError>(Response::new(Body::empty()))
        });
        let (writer, body) = seawall_tests::feed();
        writer.data("q");
        let _open = (!has_ended).then_some(writer);
        let client = search.layer(HttpClient::new()).layer(server);
        _ = timeout(secs(2), client.oneshot(Request::get("/").body(body).unwrap())).await;
        assert_eq!(search.snapshot().hedges, hedges);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_is_not_hedged_once_the_breaker_has_opened() {
    let search = after_100_ms().build().unwrap();
    let opens = async {
        sleep(ms(50)).await;
        search.set_override(seawall::Override::Open, HOUR);
    };
    let script = [Do::Succeed(secs(1))];
    let (result, ()) = tokio::join!(race(&search, &script), opens);
    assert_eq!((result, search.totals().rejected()), ((Some(1), 1, secs(1)), 0));
}

#[tokio::test(start_paused = true)]
async fn the_loser_is_dropped_and_gives_up_its_permit_before_the_calls_future_is() {
    let hedge = Hedge::new().after(ms(10)).extra_load(1.0);
    let maps = Downstream::builder("maps").hedge(hedge).build().unwrap();
    let (held, mut takes) = (Arc::new(()), [HOUR, ms(1)].into_iter());
    let attempt = || {
        let (held, takes) = (Arc::clone(&held), takes.next().unwrap());
        async move {
            sleep(takes).await;
            drop(held);
            Ok::<_, BoxError>(())
        }
    };
    let mut call = std::pin::pin!(maps.call_hedged(Boxed::new(), attempt));
    call.as_mut().await.unwrap();
    assert_eq!((Arc::strong_count(&held), maps.snapshot().bulkhead.in_flight), (1, 0));
}
