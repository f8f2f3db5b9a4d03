//! What a downstream remembers of how long its attempts took.

use std::time::Duration;

use futures::future::join_all;
use seawall::{Boxed, Downstream, Override};
use seawall_tests::{Backend, Do, HOUR, ms, secs};
use tokio::time::{sleep, timeout};
use tower::Service;

/// Its breaker is out of the way.
fn maps() -> Downstream {
    let maps = Downstream::builder("maps").limit(1_000).timeout(secs(2)).build().unwrap();
    maps.set_override(Override::Closed, Duration::MAX);
    maps
}

async fn send(maps: &Downstream, calls: usize, request: Do) {
    join_all((0..calls).map(|_| maps.run(Boxed::new(), Backend::default().call(request)))).await;
}

#[track_caller]
fn assert_near(found: Option<Duration>, expected: Duration) {
    assert!(found.unwrap().abs_diff(expected) <= expected / 16, "{found:?} is not {expected:?}");
}

#[tokio::test(start_paused = true)]
async fn attempts_that_time_out_or_are_cancelled_count_at_the_time_that_they_had_run() {
    let maps = maps();
    assert_eq!(maps.snapshot().latency.p50, None);
    send(&maps, 97, Do::Succeed(ms(30))).await;
    timeout(ms(700), send(&maps, 3, Do::Hang)).await.unwrap_err();
    assert_near(maps.snapshot().latency.p99, ms(700));
    send(&maps, 3, Do::Hang).await;

    let latency = maps.snapshot().latency;
    assert_near(latency.p50, ms(30));
    assert_near(latency.p99, secs(2));
    assert_eq!((latency.attempts, latency.slowest_success), (103, Some(ms(30))));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_remembered_for_30_to_60_s() {
    for (sent_at, forgotten_at) in [(0, 60), (29, 60), (30, 90), (3_601, 3_660)] {
        let maps = maps();
        sleep(secs(sent_at)).await;
        send(&maps, 1, Do::OK).await;
        sleep(secs(forgotten_at - sent_at - 1)).await;
        assert_eq!(maps.snapshot().latency.attempts, 1);
        sleep(secs(1)).await;
        assert_eq!(maps.snapshot().latency.attempts, 0);
    }
    let maps = maps();
    send(&maps, 1, Do::OK).await;
    sleep(secs(90)).await;
    assert_eq!(maps.snapshot().latency.attempts, 0);
}

#[tokio::test(start_paused = true)]
async fn the_slowest_success_outlasts_an_outage_and_fades_only_under_new_successes() {
    let maps = maps();
    let slowest = || maps.snapshot().latency.slowest_success.unwrap();
    send(&maps, 1, Do::Succeed(ms(900))).await;
    for _ in 0..1_800 {
        send(&maps, 1, Do::Hang).await;
    }
    sleep(HOUR).await;
    assert_eq!(slowest(), ms(900));

    for (minutes, expected) in [(0, 900), (4, 900), (1, 10)] {
        sleep(secs(60 * minutes)).await;
        send(&maps, 500, Do::Succeed(ms(10))).await;
        assert_eq!(slowest(), ms(expected), "{minutes}");
    }
}

#[tokio::test(start_paused = true)]
async fn keys_share_the_histogram_and_have_their_own_slowest_success() {
    let maps = maps();
    let hosts = maps.per_key(9, u8::clone);
    let [near, far] = [1, 2].map(|host| hosts.lease(host).unwrap());
    send(&near, 1, Do::Succeed(ms(5))).await;
    send(&far, 1, Do::Succeed(ms(500))).await;
    let seen = [&maps, &near, &far]
        .map(|it| it.snapshot().latency)
        .map(|it| (it.attempts, it.slowest_success));
    assert_eq!(seen, [(2, None), (2, Some(ms(5))), (2, Some(ms(500)))]);
}
