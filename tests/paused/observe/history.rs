//! The events that a downstream and a registry keep.

use seawall::internal::{FleetHooks, Observed};
use seawall::{Cooldown, Event, Fault, Override, Registry, Trip};
use seawall_tests::Logs;

use super::*;

fn kinds(events: &[Event]) -> Vec<String> {
    events.iter().map(|it| it.kind.to_string()).collect()
}

fn touchy(name: &str) -> Downstream {
    let builder = Downstream::builder(name).allow_faults(true);
    builder
        .breaker(|it| it.trip(Trip::consecutive(1)).cooldown(Cooldown::fixed(secs(1))))
        .build()
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_two_events_however_many_trials_fail_and_has_the_last_errors_text() {
    let maps = touchy("maps");
    offer_to(&maps, secs(30), |_| Do::ERR).await;
    offer_to(&maps, secs(2), |_| Do::OK).await;
    let events = maps.events();
    assert_eq!(kinds(&events), ["opened", "closed"]);
    let Event { downstream, detail, error, .. } = &events[0];
    assert_eq!(
        (downstream.as_deref(), &**detail, error.as_deref()),
        (Some("maps"), "1 calls failed in a row", Some("backend failed"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_flapping_breaker_pushes_out_only_its_own_flaps() {
    let (registry, quiet, flapping) = (Registry::new(), touchy("quiet"), touchy("flapping"));
    [&quiet, &flapping].iter().for_each(|it| registry.add(it).unwrap());
    call(&quiet, Do::ERR).await.unwrap_err();
    flapping.set_shadow(true);
    flapping.set_shadow(false);
    offer_to(&flapping, secs(600), |number| if number % 20 == 0 { Do::ERR } else { Do::OK }).await;
    let events = registry.events();
    assert_eq!(
        (events.len(), &kinds(&events)[..3]),
        (53, &["opened", "mode", "mode"].map(String::from)[..])
    );
}

#[tokio::test(start_paused = true)]
async fn what_people_do_is_kept_and_a_config_that_changes_nothing_is_not() {
    let (registry, maps) = (Registry::new(), touchy("maps"));
    registry.add(&maps).unwrap();
    maps.set_override(Override::Closed, secs(600));
    maps.set_fault(Fault::new().error(), secs(5)).unwrap();
    for text in ["downstream.maps.limit = 7\npool.p.shared = 1"; 2]
        .into_iter()
        .chain(["downstream.maps.pool = 'q'"])
    {
        _ = registry.apply(&text.parse().unwrap());
    }
    let events = registry.events();
    assert_eq!(kinds(&events), ["override", "fault", "reload", "reload", "reload_failed"]);
    let details: Vec<_> = events.iter().map(|it| (it.downstream.as_deref(), &*it.detail)).collect();
    assert_eq!(
        details[..4],
        [
            (Some("maps"), "forced closed for 600s"),
            (Some("maps"), "injecting an error for 100% of attempts, for 5s"),
            (Some("maps"), "downstream.maps.limit: 100 -> 7"),
            (None, "pool.p: added"),
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_keys_event_names_the_key_and_no_error_is_kept_at_any_length() {
    let maps = touchy("maps");
    let key = maps.per_key(4, |&key: &u8| key).lease(7).unwrap();
    key.run(Boxed::new(), async { Err::<(), BoxError>("x\n".repeat(99_999).into()) })
        .await
        .unwrap_err();
    let [Event { detail, error: Some(error), .. }] = &maps.events()[..] else { panic!() };
    assert!(detail.starts_with("maps/7: ") && error.len() <= 400 && !error.contains('\n'));
}

#[tokio::test(start_paused = true)]
async fn keys_neither_push_out_each_others_events_nor_flood_the_log() {
    let (logs, maps) = (Logs::capture(tracing::Level::INFO), touchy("maps"));
    let keyed = maps.per_key(100, |&key: &u8| key);
    call(&keyed.lease(0).unwrap(), Do::ERR).await.unwrap_err();
    let flapping = keyed.lease(1).unwrap();
    offer_to(&flapping, secs(600), |number| if number % 20 == 0 { Do::ERR } else { Do::OK }).await;
    (2..100).for_each(|key| drop(keyed.lease(key)));
    maps.set_override(Override::Open, HOUR);

    let events = maps.events();
    assert!(events[0].detail.starts_with("maps/0: ") && events.len() == 52, "{events:?}");
    assert_eq!((&*events[51].detail, &events[51].error), ("override", &None));
    let lines = logs.text().matches("circuit breaker").count();
    assert!((100..=125).contains(&lines), "{lines}");
}

#[tokio::test(start_paused = true)]
async fn an_errors_text_keeps_no_secret_from_a_url() {
    let (logs, maps) = (Logs::capture(tracing::Level::INFO), touchy("maps"));
    let error =
        async { Err::<(), _>(anyhow::anyhow!("GET https://maps.example/7?key=SECRET failed")) };
    maps.run(seawall::Wrapped::new(), error).await.unwrap_err();
    assert_eq!(
        maps.events()[0].error.as_deref(),
        Some(r#"Failed("GET https://maps.example failed")"#)
    );
    assert!(logs.text().contains("maps.example") && !logs.text().contains("SECRET"));
}

#[tokio::test(start_paused = true)]
async fn a_keys_event_never_quotes_another_keys_error() {
    let maps = touchy("maps");
    let keyed = maps.per_key(4, |&key: &u8| key);
    call(&keyed.lease(0).unwrap(), Do::ERR).await.unwrap_err();
    keyed.lease(1).unwrap().breaker().try_acquire().unwrap().record(seawall::Outcome::Failure);
    let has_error: Vec<_> = maps.events().iter().map(|it| it.error.is_some()).collect();
    assert_eq!(has_error, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_dies_is_an_event_of_its_downstream() {
    let replica = |is_well: bool| {
        tower::service_fn(move |()| async move { is_well.then_some(()).ok_or("down") })
    };
    let maps = touchy("maps");
    let endpoints = seawall::Endpoints::new([("a", replica(true)), ("b", replica(false))]);
    let client = maps.balance(Boxed::new(), endpoints);
    for _ in 0..100 {
        _ = tower::ServiceExt::oneshot(client.clone(), ()).await;
    }
    let [Event { downstream, detail, .. }] = &maps.events()[..] else {
        panic!("{:?}", maps.events())
    };
    assert_eq!((downstream.as_deref(), &detail[..12]), (Some("maps"), "endpoint b: "));
}

#[tokio::test(start_paused = true)]
async fn an_inbounds_reload_is_its_event_and_its_shedding_is_logged_once_in_ten_seconds() {
    let (logs, registry) = (Logs::capture(tracing::Level::INFO), Registry::new());
    let api = registry.inbound_or_new("api");
    registry.apply(&"inbound.api.rate = '1/h'".parse().unwrap()).unwrap();
    let [Event { downstream: None, inbound, .. }] = &registry.events()[..] else { panic!() };
    assert_eq!(inbound.as_deref(), Some("api"));

    let site = axum::Router::new().layer(api.layer(seawall::Axum::new()));
    for _ in 0..150 {
        tower::ServiceExt::oneshot(site.clone(), http::Request::new(String::new())).await.unwrap();
        tokio::time::sleep(ms(100)).await;
    }
    assert_eq!(logs.text().matches("shedding requests").count(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_opening_says_which_rule_was_broken() {
    let by_rate = || Trip::rate(0.5, seawall::Window::calls(4)).min_calls(4);
    for (trip, does, detail) in [
        (by_rate(), Do::ERR, "4 of 4 calls failed"),
        (by_rate().or_slow(ms(5), 0.5), Do::Succeed(ms(10)), "4 of 4 calls were slow"),
    ] {
        let maps = Downstream::builder("maps").breaker(|it| it.trip(trip)).build().unwrap();
        offer_to(&maps, ms(400), |_| does).await;
        assert_eq!(maps.events()[0].detail, detail);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_with_no_error_of_its_own_is_still_explained() {
    let last_error = |maps: &Downstream| maps.past().1.last_error.map(|(_, text)| text);
    for (fate, expected) in [
        ("breaks", Some("its body failed")),
        ("stalls", Some("its body timed out")),
        ("ends", None),
    ] {
        let (maps, (writer, body)) = (Downstream::new("maps"), seawall_tests::feed());
        let head = async { Ok::<_, BoxError>(http::Response::new(body)) };
        let response = maps.run(seawall::HttpClient::new(), head).await.unwrap();
        (fate == "breaks").then(|| writer.fail());
        let _open = (fate == "stalls").then_some(writer);
        _ = seawall_tests::text(response).await;
        assert_eq!(last_error(&maps).as_deref(), expected);
    }

    let maps = Downstream::new("maps");
    offer_to(&maps, secs(1), |_| Do::OK).await;
    tokio::time::timeout(ms(20), call(&maps, Do::Hang)).await.unwrap_err();
    assert_eq!(last_error(&maps), None);
    tokio::time::timeout(secs(1), call(&maps, Do::Hang)).await.unwrap_err();
    assert_eq!(last_error(&maps).unwrap(), "its caller left when it was overdue");
}

#[tokio::test(start_paused = true)]
async fn clearing_a_fault_is_an_event_only_if_it_was_in_force() {
    for (waited, last) in [(1, "cleared"), (60, "ended")] {
        let maps = touchy("maps");
        maps.set_fault(Fault::new().error(), secs(60)).unwrap();
        sleep(secs(waited)).await;
        maps.clear_fault();
        assert_eq!(kinds(&maps.events()), ["fault"; 2]);
        assert_eq!(maps.events()[1].detail, last);
    }
}

#[tokio::test(start_paused = true)]
async fn a_trial_for_the_fleet_is_an_event_only_if_it_opens_the_breaker() {
    let maps = touchy("maps");
    maps.ask_for_trial();
    maps.withdraw_trial();
    assert_eq!((maps.breaker().state(), maps.events()), (seawall::State::Closed, vec![]));
    maps.ask_for_trial();
    call(&maps, Do::ERR).await.unwrap_err();
    maps.set_fault(Fault::new().error(), HOUR).unwrap();
    offer_to(&maps, secs(5), |_| Do::OK).await;
    assert_eq!(kinds(&maps.events()), ["opened", "fault"]);
}

#[tokio::test(start_paused = true)]
async fn a_tripped_key_is_kept_for_its_time_from_its_last_call() {
    for (waited, evicted) in [(9, 0), (11, 1)] {
        let maps = Downstream::builder("maps").breaker(|it| it.trip(Trip::consecutive(1)));
        let keyed = maps.build().unwrap().per_key(1, |&key: &u8| key).keep_tripped_for(secs(10));
        call(&keyed.lease(0).unwrap(), Do::ERR).await.unwrap_err();
        sleep(secs(waited)).await;
        drop(keyed.lease(1));
        assert_eq!(keyed.snapshot().evicted, evicted);
    }
}

#[tokio::test(start_paused = true)]
async fn a_registrys_observer_hears_once_of_each_attempt_whenever_its_downstream_joined() {
    let registry = Registry::from_config(&"[downstream.old]".parse().unwrap()).unwrap();
    let (tell, heard) = std::sync::mpsc::channel();
    registry.observe(move |_| tell.send(()).unwrap());
    registry.apply(&"[downstream.old]\n[downstream.new]".parse().unwrap()).unwrap();
    for name in ["old", "new"] {
        call(&registry.downstream(name).unwrap(), Do::OK).await.unwrap();
        assert_eq!(heard.try_iter().count(), 1, "{name}");
    }
}
