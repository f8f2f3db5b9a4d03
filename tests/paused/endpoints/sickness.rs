//! Endpoints that die, hang, slow down and come back.

use seawall::{Hedge, Reason, State};
use seawall_tests::{HOUR, reason};
use tower::ServiceExt;

use super::*;

const SICK: [Do; 5] = [Do::ERR, Do::Hang, Do::Succeed(ms(200)), HEALTHY, HEALTHY];

#[tokio::test(start_paused = true)]
async fn one_dead_one_hung_and_one_slow_of_five_are_hardly_felt() {
    for (seed, timeout) in (0..8).zip([ms(500), secs(1), secs(5), secs(10)].into_iter().cycle()) {
        fastrand::seed(seed);
        let maps = Downstream::builder("maps").timeout(timeout).retry(Retries::new());
        let (maps, is_sudden) = (maps.build().unwrap(), seed < 4);
        let (replicas, endpoints) = replicas([HEALTHY; 5]);
        let client = balance(&maps, &endpoints);
        if is_sudden {
            offer(&client, secs(5)).await.await;
        }
        replicas.iter().zip(SICK).for_each(|(replica, does)| replica.set(does));
        let fates = offer(&client, secs(10)).await.await;
        let (ok, quick) = (share(&fates, |it| it.is_ok), share(&fates, |it| it.took <= ms(15)));
        assert!(ok >= 0.998 && quick >= 0.97, "seed {seed}: {ok} ok and {quick} quick");
        assert_eq!(maps.totals().opened, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn healthy_endpoints_share_the_load() {
    fastrand::seed(1);
    let (_, endpoints) = replicas([HEALTHY; 4]);
    let fates = offer(&balance(&retrying(), &endpoints), secs(10)).await.await;
    for name in ["0", "1", "2", "3"] {
        assert!((0.2..0.3).contains(&share_of(&fates, name)), "{:?}", endpoints);
    }
}

#[tokio::test(start_paused = true)]
async fn failing_fast_does_not_look_like_being_fast() {
    fastrand::seed(1);
    let ([_, dead], endpoints) = replicas([Do::Succeed(ms(100)), Do::ERR]);
    let maps = Downstream::new("maps");
    let fates = offer(&balance(&maps, &endpoints), secs(30)).await.await;
    assert!(share(&fates, |it| it.is_ok) > 0.99, "{} went to the dead one", dead.calls());
    let seen = maps.snapshot();
    let [well, sick] = &seen.endpoints[..] else { panic!("{seen:?}") };
    assert_eq!((well.state, well.failures, well.latency), (State::Closed, 0, Some(ms(100))));
    assert_eq!((sick.attempts, sick.failures), (dead.calls() as u64, dead.calls() as u64));
    assert!(sick.state != State::Closed && seen.breaker.state == State::Closed);
}

#[tokio::test(start_paused = true)]
async fn one_that_returns_is_eased_in() {
    for sickness in [Do::ERR, Do::Hang, Do::Succeed(ms(200))] {
        fastrand::seed(1);
        let ([_, sick], endpoints) = replicas([HEALTHY, sickness]);
        let client = balance(&retrying(), &endpoints);
        drop(offer(&client, secs(20)).await);
        sick.set(HEALTHY);
        let fates = offer(&client, secs(30)).await.await;
        let first = fates.iter().position(|it| it.attempts.endpoint() == Some("1")).unwrap();
        let (soon, late) = (share_of(&fates[first..][..100], "1"), share_of(&fates[5_000..], "1"));
        assert!(soon < 0.25 && late > 0.4, "{sickness:?}: {soon}, then {late}");
    }
}

#[tokio::test(start_paused = true)]
async fn if_all_are_sick_the_downstreams_breaker_decides() {
    for sickness in [Do::ERR, Do::Hang] {
        let (maps, (replicas, endpoints)) = (retrying(), replicas([HEALTHY; 3]));
        let client = balance(&maps, &endpoints);
        offer(&client, secs(2)).await.await;
        replicas.iter().for_each(|it| it.set(sickness));
        drop(offer(&client, secs(2)).await);
        assert!(maps.totals().opened > 0, "{sickness:?}");
        drop(offer(&client, secs(20)).await);

        replicas[1].set(HEALTHY);
        drop(offer(&client, secs(30)).await);
        let fates = offer(&client, secs(5)).await.await;
        assert_eq!(share_of(&fates, "1"), 1.0, "{sickness:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_downstream_is_ready_and_rejects_at_once() {
    let (maps, ([only], endpoints)) = (retrying(), replicas([Do::ERR]));
    let client = balance(&maps, &endpoints);
    while maps.breaker().state() == State::Closed {
        client.clone().oneshot(()).await.unwrap_err();
    }
    let (calls, start) = (only.calls(), Instant::now());
    assert_eq!(reason(&client.oneshot(()).await), Some(Reason::Open));
    assert_eq!((only.calls(), start.elapsed()), (calls, ms(0)));
}

#[tokio::test(start_paused = true)]
async fn a_retry_and_a_hedge_go_elsewhere() {
    for seed in 0..20 {
        fastrand::seed(seed);
        let (all, endpoints) = replicas([Do::ERR; 3]);
        let start = Instant::now();
        balance(&retrying(), &endpoints).oneshot(()).await.unwrap_err();
        assert_eq!((all.map(|it| it.calls()), start.elapsed()), ([1; 3], ms(0)));

        let (all, endpoints) = replicas([Do::Succeed(secs(1)); 2]);
        let maps = Downstream::builder("maps").timeout(HOUR).hedge(Hedge::new().after(ms(50)));
        let client = balance(&maps.build().unwrap(), &endpoints).hedge_if(|&()| true);
        client.oneshot(()).await.unwrap();
        assert_eq!(all.map(|it| it.calls()), [1; 2]);
        assert!(endpoints.snapshot().iter().all(|it| it.failures == 0 && it.in_flight == 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_that_goes_elsewhere_needs_no_time_for_a_backoff() {
    let (all, endpoints) = replicas([Do::ERR; 3]);
    let maps =
        Downstream::builder("maps").deadline(ms(1)).retry(Retries::new().backoff(HOUR, HOUR));
    balance(&maps.build().unwrap(), &endpoints).oneshot(()).await.unwrap_err();
    assert_eq!(all.map(|it| it.calls()), [1; 3]);
}

#[tokio::test(start_paused = true)]
async fn callers_that_leave_early_take_no_healthy_endpoint_out() {
    fastrand::seed(1);
    let (maps, (_, endpoints)) = (retrying(), replicas([HEALTHY; 2]));
    let client = balance(&maps, &endpoints);
    offer(&client, secs(1)).await.await;
    for _ in 0..2_000 {
        tokio::time::timeout(ms(2), client.clone().oneshot(())).await.unwrap_err();
    }
    assert!(endpoints.snapshot().iter().all(|it| it.failures == 0 && it.state == State::Closed));
    let fates = offer(&client, secs(5)).await.await;
    assert!(share_of(&fates, "0") > 0.4 && share_of(&fates, "1") > 0.4);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_is_waited_for_only_until_its_head() {
    let maps = Downstream::new("maps");
    let echo = tower::service_fn(async |body| Ok::<_, BoxError>(http::Response::new(body)));
    let mut client = maps.balance(seawall::HttpClient::new(), Endpoints::new([("a", echo)]));
    let (_writer, body) = seawall_tests::feed();
    let _streaming = client.call(body).await.unwrap();
    let seen = maps.snapshot();
    assert_eq!((seen.bulkhead.in_flight, seen.endpoints[0].in_flight), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_left_overdue_counts_unless_its_own_endpoint_has_answered_since() {
    for (is_overtaken, failures) in [(false, 1), (true, 0)] {
        let (maps, ([replica], endpoints)) = (Downstream::new("maps"), replicas([HEALTHY]));
        let (_, elsewhere) = replicas([HEALTHY]);
        for _ in 0..10 {
            balance(&maps, &endpoints).call(()).await.unwrap();
        }
        replica.set(Do::Hang);
        let left = tokio::time::timeout(secs(1), balance(&maps, &endpoints).call(()));
        let meanwhile = async {
            sleep(ms(10)).await;
            replica.set(HEALTHY);
            balance(&maps, if is_overtaken { &endpoints } else { &elsewhere }).call(()).await
        };
        _ = tokio::join!(left, meanwhile);
        assert_eq!(maps.totals().failures, failures);
    }
}
