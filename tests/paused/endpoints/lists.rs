//! Lists that change, by hand and by a look-up.

use std::collections::VecDeque;

use seawall::{Reason, Registry, State};
use seawall_tests::{Logs, reason};
use tower::ServiceExt;
use tracing::Level;

use super::*;

fn names<S>(endpoints: &Endpoints<S>) -> Vec<String> {
    endpoints.snapshot().into_iter().map(|it| it.name).collect()
}

#[tokio::test(start_paused = true)]
async fn a_name_that_stays_keeps_its_state_and_a_call_outlives_its_endpoint() {
    let ([dead, slow], endpoints) = replicas([Do::ERR, Do::Succeed(ms(500))]);
    let client = balance(&retrying(), &endpoints);
    let under_way = offer(&client, ms(400)).await;
    let failures = endpoints.snapshot()[0].failures;

    endpoints.set([("new", Replica::new(HEALTHY)), ("0", dead)]);
    assert_eq!(names(&endpoints), ["new", "0"]);
    assert!(failures > 0 && endpoints.snapshot()[1].failures == failures);
    let calls = slow.calls();
    assert_eq!(share_of(&offer(&client, secs(1)).await.await, "new"), 1.0);
    assert_eq!((share_of(&under_way.await, "1"), slow.calls()), (1.0, calls));
}

#[tokio::test(start_paused = true)]
async fn an_empty_list_rejects_and_opens_nothing() {
    let (maps, endpoints) = (retrying(), Endpoints::default());
    let client = balance(&maps, &endpoints);
    for _ in 0..100 {
        assert_eq!(reason(&client.clone().oneshot(()).await), Some(Reason::NoEndpoint));
        sleep(ms(10)).await;
    }
    assert_eq!((maps.totals().rejected(), maps.snapshot().bulkhead.in_flight), (100, 0));
    endpoints.set([("a", Replica::new(HEALTHY)), ("a", Replica::new(Do::ERR))]);
    assert_eq!(names(&endpoints), ["a"]);
    client.oneshot(()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_look_up_that_fails_hangs_or_finds_nothing_keeps_the_last_endpoints() {
    let (logs, endpoints) = (Logs::capture(Level::WARN), Endpoints::default());
    let mut answers = VecDeque::from([
        Some(Ok(vec!["a", "b"])),
        Some(Err("no such host")),
        Some(Ok(vec![])),
        None,
        Some(Ok(vec!["c", "b", "b"])),
    ]);
    let look_up = move || {
        let answer = answers.pop_front().flatten();
        async { if let Some(answer) = answer { answer } else { std::future::pending().await } }
    };
    let connected = Arc::new(Mutex::new(String::new()));
    let log = Arc::clone(&connected);
    let connect = move |name| log.lock().unwrap().push_str(name);
    let follower = tokio::spawn(endpoints.clone().follow(look_up, secs(10), connect));
    for _ in 0..6 {
        sleep(secs(11)).await;
        assert_eq!(names(&endpoints), ["a", "b"]);
    }
    sleep(secs(11)).await;
    assert_eq!(names(&endpoints), ["b", "c"]);
    assert_eq!(*connected.lock().unwrap(), "abc");
    assert_eq!(logs.text().matches("no such host").count(), logs.text().lines().count());
    assert_eq!(logs.text().lines().count(), 1);

    drop(endpoints);
    follower.await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn two_followers_do_not_keep_each_other_alive() {
    let endpoints = Endpoints::default();
    let follow = || endpoints.clone().follow(async || Ok::<_, u8>(["a"]), secs(10), |_| ());
    let followers = [tokio::spawn(follow()), tokio::spawn(follow())];
    sleep(secs(25)).await;
    assert!(!followers.iter().any(|it| it.is_finished()));
    drop(endpoints);
    sleep(secs(10)).await;
    assert!(followers.iter().all(|it| it.is_finished()));
}

#[tokio::test(start_paused = true)]
async fn a_look_up_and_a_snapshot_are_bounded() {
    let (maps, endpoints) = (retrying(), Endpoints::default());
    let client = balance(&maps, &endpoints);
    let connect = |number| Replica::new(if number == 999 { Do::ERR } else { HEALTHY });
    tokio::spawn(endpoints.clone().follow(async || Ok::<_, u8>(0..), secs(1_000), connect));
    sleep(ms(1)).await;
    offer(&client, ms(100)).await.await;
    assert_eq!((endpoints.snapshot().len(), maps.snapshot().endpoints.len()), (1_000, 100));
}

#[tokio::test(start_paused = true)]
async fn each_endpoints_breaker_follows_the_config() {
    let registry = Registry::from_config(&"[downstream.maps]".parse().unwrap()).unwrap();
    let (maps, (_, endpoints)) = (registry.downstream("maps").unwrap(), replicas([Do::ERR]));
    let client = balance(&maps, &endpoints);
    let config = "[downstream.maps.breaker]\nconsecutive = 1\nsustained = 'off'".parse().unwrap();
    registry.apply(&config).unwrap();
    client.oneshot(()).await.unwrap_err();
    assert_eq!(endpoints.snapshot()[0].state, State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_snapshot_has_every_list_and_marks_the_standbys() {
    let maps = Downstream::new("maps");
    let first =
        Endpoints::new([("a", Replica::new(HEALTHY))]).standby([("b", Replica::new(HEALTHY))]);
    let second = Endpoints::new([("c", Replica::new(HEALTHY))]);
    let _clients = [&first, &second, &first].map(|endpoints| balance(&maps, endpoints));
    let shown = maps.snapshot().endpoints.into_iter().map(|it| (it.name, it.standby));
    assert_eq!(
        Vec::from_iter(shown),
        [("a".into(), false), ("b".into(), true), ("c".into(), false)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_another_endpoint_covers_is_in_the_totals_and_not_in_the_window() {
    let (maps, ([dead, _], endpoints)) = (retrying(), replicas([Do::ERR, HEALTHY]));
    for _ in 0..50 {
        balance(&maps, &endpoints).call(()).await.unwrap();
    }
    let breaker = maps.breaker().snapshot();
    assert!(dead.calls() > 0);
    assert_eq!((breaker.totals.failures, breaker.counts.failures), (dead.calls() as u64, 0));
}

#[tokio::test(start_paused = true)]
async fn of_a_list_too_long_to_show_those_in_trouble_come_first() {
    let maps = Downstream::builder("maps").breaker(|it| it.trip(seawall::Trip::consecutive(1)));
    let (maps, (_, dead)) = (maps.build().unwrap(), replicas([Do::ERR]));
    let many = Endpoints::new((1..=100).map(|name| (name, Replica::new(HEALTHY))));
    let [_many, mut client] = [&many, &dead].map(|endpoints| balance(&maps, endpoints));
    client.call(()).await.unwrap_err();
    let shown = maps.snapshot().endpoints;
    assert_eq!((shown.len(), &*shown[0].name), (100, "0"));
}

#[tokio::test(start_paused = true)]
async fn an_endpoints_opening_is_one_event_of_each_downstream_that_uses_it() {
    let touchy =
        |name| Downstream::builder(name).breaker(|it| it.trip(seawall::Trip::consecutive(1)));
    let ([maps, other], (_, endpoints)) =
        (["maps", "other"].map(|name| touchy(name).build().unwrap()), replicas([Do::ERR]));
    let [_, _, mut client] = [&other, &other, &maps].map(|it| balance(it, &endpoints));
    client.call(()).await.unwrap_err();
    assert_eq!(other.events().len(), 1);
}
