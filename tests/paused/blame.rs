//! Whose fault it was, where that depends on time.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::future::join_all;
use futures::poll;
use http::{Request, Response};
use http_body_util::BodyExt;
use seawall::{
    Body, BoxError, Boxed, Bulkhead, CircuitBreaker, Downstream, Health, HttpClient, Scope, State,
    Trip, Window,
};
use seawall_tests::{HOUR, feed, ms, results, secs, text};
use tokio::time::{advance, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

/// A call that takes `time`, from a caller who waits for `patience`. Returns whether it was sent.
async fn call(maps: &Downstream, time: Duration, patience: Duration) -> bool {
    let mut was_sent = false;
    let work = async {
        was_sent = true;
        sleep(time).await;
        Ok::<_, BoxError>(())
    };
    _ = timeout(patience, maps.run(Boxed::new(), work)).await;
    was_sent
}

async fn known_to_take(time: Duration, maps: Downstream) -> Downstream {
    join_all((0..5).map(|_| call(&maps, time, HOUR))).await;
    maps
}

/// Uploads one part every 100 ms for `time`, to a dependency that then takes `takes`.
async fn upload(maps: &Downstream, time: Duration, takes: Duration) {
    let backend = service_fn(async |request: Request<Body>| {
        request.into_body().collect().await?;
        sleep(takes).await;
        Ok::<_, BoxError>(Response::new(Body::empty()))
    });
    let (feed, body) = feed();
    let send = async move {
        for _ in 0..time.as_millis() / 100 {
            sleep(ms(100)).await;
            (!feed.is_closed()).then(|| feed.data("part"));
        }
    };
    _ = tokio::join!(
        maps.layer(HttpClient::new()).layer(backend).oneshot(Request::new(body)),
        send
    );
}

#[tokio::test(start_paused = true)]
async fn a_hang_opens_the_breaker_though_every_caller_gives_up_first() {
    let maps = &known_to_take(ms(30), Downstream::new("maps")).await;
    let caller = async |index: u32| {
        sleep(ms(10) * index).await;
        call(maps, HOUR, secs(1)).await
    };
    let opened = async {
        sleep(ms(2_100)).await;
        maps.snapshot().breaker.totals.opened
    };
    let (sent, opened) = tokio::join!(join_all((0..3_000).map(caller)), opened);
    assert_eq!(opened, 1);
    assert!(sent.into_iter().filter(|&it| it).count() < 300);
}

#[tokio::test(start_paused = true)]
async fn impatient_callers_of_slow_reports_do_not_count_among_quick_lookups() {
    let maps = known_to_take(ms(5), Downstream::new("maps")).await;
    call(&maps, secs(3), HOUR).await;
    for _ in 0..200 {
        call(&maps, secs(3), ms(2_900)).await;
    }
    assert_eq!(results(maps.breaker()), (6, 0));
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_leaves_counts_only_if_nothing_has_succeeded_since() {
    let maps = known_to_take(ms(5), Downstream::new("maps")).await;
    tokio::join!(call(&maps, HOUR, secs(1)), call(&maps, ms(5), HOUR));
    assert_eq!(results(maps.breaker()), (6, 0));
    call(&maps, HOUR, secs(1)).await;
    assert_eq!((results(maps.breaker()), maps.snapshot().breaker.totals.timeouts), ((6, 1), 1));
}

#[tokio::test(start_paused = true)]
async fn it_takes_five_successes_to_know_what_is_overdue_with_or_without_a_timeout() {
    for time in [secs(10), Duration::MAX] {
        let maps = Downstream::builder("maps").timeout(time).build().unwrap();
        for successes in 1..=5 {
            call(&maps, ms(5), HOUR).await;
            call(&maps, HOUR, secs(1)).await;
            assert_eq!(results(maps.breaker()), (successes, successes / 5));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_future_that_is_left_unpolled_and_then_dropped_is_not_overdue() {
    let maps = known_to_take(ms(5), Downstream::new("maps")).await;
    {
        let mut forgotten = pin!(call(&maps, ms(5), HOUR));
        assert!(poll!(&mut forgotten).is_pending());
        advance(secs(5)).await;
    }
    assert_eq!(results(maps.breaker()), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn a_jump_of_the_paused_clock_is_no_pause_of_the_process() {
    let maps = known_to_take(ms(5), Downstream::new("maps")).await;
    let mut hung = pin!(call(&maps, 2 * HOUR, 2 * HOUR));
    assert!(poll!(&mut hung).is_pending());
    advance(HOUR).await;
    hung.await;
    assert_eq!(results(maps.breaker()), (5, 1));
}

#[tokio::test(start_paused = true)]
async fn heads_that_are_followed_by_silence_are_no_sign_of_health() {
    let maps = &known_to_take(ms(5), Downstream::new("maps")).await;
    let caller = async |index: u32| {
        sleep(ms(20) * index).await;
        let (_feed, body) = feed();
        let response =
            maps.run(HttpClient::new(), async { Ok::<_, Infallible>(Response::new(body)) });
        timeout(secs(1), async { text(response.await?).await }).await
    };
    join_all((0..150).map(caller)).await;
    assert!(maps.snapshot().breaker.totals.opened > 0);
}

#[tokio::test(start_paused = true)]
async fn a_pause_in_a_body_that_has_been_seen_before_is_not_overdue() {
    let maps = known_to_take(ms(5), Downstream::new("maps")).await;
    for (pause, patience, expected) in [(secs(2), HOUR, 0), (HOUR, secs(3), 0), (HOUR, secs(4), 1)]
    {
        let (feed, body) = feed();
        let response =
            maps.run(HttpClient::new(), async { Ok::<_, Infallible>(Response::new(body)) });
        let read = timeout(patience, text(response.await.unwrap()));
        _ = tokio::join!(read, async move {
            sleep(pause).await;
            drop(feed)
        });
        assert_eq!(results(maps.breaker()).1, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_upload_is_neither_slow_nor_overdue_nor_learned_from() {
    let strict = Downstream::builder("maps").breaker(|breaker| {
        breaker
            .overdue_after(secs(1))
            .trip(Trip::rate(0.5, Window::calls(10)).or_slow(ms(500), 0.5))
    });
    let maps = strict.build().unwrap();
    for _ in 0..200 {
        upload(&maps, secs(5), ms(50)).await;
    }
    assert_eq!((maps.breaker().state(), results(maps.breaker())), (State::Closed, (200, 0)));
    assert_eq!(maps.snapshot().latency.slowest_success, Some(ms(50)));

    let failures = async |time| {
        sleep(time).await;
        results(maps.breaker()).1
    };
    let (_, before, after) =
        tokio::join!(upload(&maps, secs(5), HOUR), failures(ms(5_990)), failures(ms(6_010)));
    assert_eq!((before, after, results(maps.breaker())), (0, 1, (200, 1)));
}

#[tokio::test(start_paused = true)]
async fn stalled_uploads_leave_an_adaptive_limit_as_it_was() {
    let adaptive = Bulkhead::adaptive("maps");
    let maps = Downstream::builder("maps").bulkhead(adaptive).timeout(secs(1)).build().unwrap();
    let before = maps.bulkhead().limit();
    for _ in 0..20 {
        join_all((0..before).map(|_| upload(&maps, secs(2), ms(5)))).await;
    }
    assert_eq!((maps.bulkhead().limit(), results(maps.breaker())), (before, (0, 0)));
}

#[tokio::test(start_paused = true)]
async fn the_time_that_a_dependency_takes_to_begin_reading_is_its_own() {
    let maps = Downstream::new("maps");
    let backend = service_fn(async |request: Request<Body>| {
        sleep(ms(300)).await;
        request.into_body().collect().await.map(|_| Response::new(Body::empty()))
    });
    for patience in [[HOUR; 5], [ms(250); 5]].concat() {
        let call = maps.layer(HttpClient::new()).layer(backend).oneshot(Request::new(feed().1));
        _ = timeout(patience, call).await;
    }
    assert_eq!(
        (results(maps.breaker()), maps.snapshot().latency.slowest_success),
        ((5, 0), Some(ms(300)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_drops_a_stalled_upload_is_excused_only_if_it_then_answers() {
    for (takes, failures) in [(ms(0), 0), (HOUR, 1)] {
        let maps = Downstream::new("maps");
        let backend = service_fn(async |request: Request<Body>| {
            _ = timeout(secs(1), request.into_body().collect()).await;
            sleep(takes).await;
            Response::builder().status(500).body(Body::empty())
        });
        let (_stalled, body) = feed();
        _ = maps.layer(HttpClient::new()).layer(backend).oneshot(Request::new(body)).await;
        assert_eq!(results(maps.breaker()), (0, failures), "{takes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_does_not_take_an_upload_for_latency() {
    let maps = Downstream::builder("maps").bulkhead(Bulkhead::adaptive("maps")).build().unwrap();
    for _ in 0..3 {
        join_all((0..20).map(|_| upload(&maps, secs(2), ms(50)))).await;
    }
    let baseline = maps.bulkhead().snapshot().baseline.unwrap();
    assert!((ms(50)..ms(60)).contains(&baseline), "{baseline:?}");
}

#[tokio::test(start_paused = true)]
async fn a_slow_call_that_another_has_overtaken_leaves_the_health_as_it_was() {
    let maps = known_to_take(ms(5), Downstream::new("maps")).await;
    let health = async {
        sleep(secs(1)).await;
        maps.health()
    };
    let (.., health) = tokio::join!(call(&maps, secs(2), HOUR), call(&maps, ms(5), HOUR), health);
    assert_eq!(health, Health::Ok);
}

#[tokio::test(start_paused = true)]
async fn a_layer_further_out_takes_the_callers_deadline_for_a_cancellation() {
    let (outer, maps) = (CircuitBreaker::new("outer"), Downstream::new("maps"));
    let call = outer.run(Boxed::new(), call_for_ever(&maps));
    Scope::new().timeout(ms(10)).run(call).await.unwrap_err();
    let totals = outer.snapshot().totals;
    assert_eq!((totals.cancelled, totals.ignored, totals.failures), (1, 0, 0));
}

async fn call_for_ever(maps: &Downstream) -> Result<(), BoxError> {
    maps.run(Boxed::new(), std::future::pending::<Result<(), BoxError>>()).await
}

#[tokio::test(start_paused = true)]
async fn under_reqwest_a_callers_own_timeout_is_excused_and_a_connection_that_times_out_is_not() {
    struct Silent;

    impl reqwest::dns::Resolve for Silent {
        fn resolve(&self, _: reqwest::dns::Name) -> reqwest::dns::Resolving {
            Box::pin(std::future::pending())
        }
    }

    for (to_connect, failures) in [(HOUR, 0), (ms(80), 1)] {
        let maps = known_to_take(ms(500), Downstream::new("maps")).await;
        let client = reqwest::Client::builder().no_proxy().dns_resolver(Silent);
        let client = client.connect_timeout(to_connect).build().unwrap();
        let request = client.get("http://maps.invalid/").timeout(ms(100)).build().unwrap();
        maps.layer(seawall::Reqwest::new()).layer(client).oneshot(request).await.unwrap_err();
        assert_eq!(results(maps.breaker()).1, failures, "{to_connect:?}");
    }
}
