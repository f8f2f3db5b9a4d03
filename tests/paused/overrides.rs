//! Holding a breaker open or closed, and shadow mode.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::future::join_all;
use seawall::{
    BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Cooldown,
    Downstream, DownstreamBuilder, Keyed, Outcome, Override, Reason, Registry, State, TimedOut,
    Trip,
};
use seawall_tests::{Backend, Do, HOUR, breaker, ms, reason, record, secs};
use tokio::time::advance;
use tower::{Layer, ServiceBuilder, ServiceExt};

fn touchy() -> DownstreamBuilder {
    Downstream::builder("maps")
        .timeout(secs(1))
        .breaker(|it| it.trip(Trip::consecutive(1)).cooldown(Cooldown::fixed(secs(5))))
}

async fn call(downstream: &Downstream, request: Do) -> Result<usize, BoxError> {
    downstream.layer(Boxed::new()).layer(Backend::default()).oneshot(request).await
}

#[tokio::test(start_paused = true)]
async fn an_override_outlives_cooldowns_resets_and_reloads() {
    let (registry, maps) = (Registry::new(), touchy().build().unwrap());
    registry.add(&maps).unwrap();
    maps.set_override(Override::Open, Duration::MAX);
    advance(HOUR).await;
    maps.breaker().reset();
    registry.apply(&"downstream.maps.breaker.consecutive = 9".parse().unwrap()).unwrap();
    assert_eq!(reason(&call(&maps, Do::OK).await), Some(Reason::Open));
    assert_eq!(
        maps.snapshot().breaker.overridden.map(|it| (it.state, it.left)),
        Some((Override::Open, None))
    );

    maps.clear_override();
    assert!(call(&maps, Do::OK).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_breaker_held_closed_judges_again_when_the_time_is_up() {
    let maps = touchy().build().unwrap();
    record(maps.breaker(), Outcome::Failure);
    maps.set_override(Override::Closed, secs(60));
    advance(secs(59)).await;
    record(maps.breaker(), Outcome::Failure);
    let snapshot = maps.snapshot().breaker;
    assert_eq!((snapshot.state, snapshot.totals.failures), (State::Closed, 2));
    assert_eq!(
        snapshot.overridden.map(|it| (it.state, it.left)),
        Some((Override::Closed, Some(secs(1))))
    );

    advance(secs(1)).await;
    record(maps.breaker(), Outcome::Failure);
    assert_eq!(maps.breaker().state(), State::Open);
}

#[test]
fn clearing_when_there_is_no_override_does_not_close_a_breaker() {
    let maps = touchy().build().unwrap();
    record(maps.breaker(), Outcome::Failure);
    maps.clear_override();
    assert_eq!(maps.breaker().state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn one_override_covers_every_key_for_the_same_time() {
    let maps = touchy().build().unwrap();
    let hosts = maps.per_key(2, |host: &u8| *host);
    drop(hosts.lease(0));
    maps.set_override(Override::Open, secs(10));
    advance(secs(4)).await;
    for host in 0..9 {
        let overridden = hosts.lease(host).unwrap().snapshot().breaker.overridden;
        assert_eq!(overridden.map(|it| (it.state, it.left)), Some((Override::Open, Some(secs(6)))));
    }
    assert_eq!(hosts.snapshot().overflowed, 0);
}

#[test]
fn the_override_of_one_key_outlives_reloads_and_floods() {
    let (registry, maps) = (Registry::new(), touchy().build().unwrap());
    registry.add(&maps).unwrap();
    let hosts = maps.per_key(4, |host: &u8| *host);
    hosts.lease(0).unwrap().set_override(Override::Open, Duration::MAX);
    registry.apply(&"downstream.maps.limit = 9".parse().unwrap()).unwrap();
    (1..99).for_each(|host| drop(hosts.lease(host)));
    assert_eq!(hosts.lease(0).unwrap().breaker().state(), State::Open);

    let breakers = Keyed::new(4, |host: &u8| *host, |host| CircuitBreaker::new(host));
    breakers.lease(0).unwrap().set_override(Override::Open, Duration::MAX);
    (1..99).for_each(|host| drop(breakers.lease(host)));
    assert_eq!(breakers.lease(0).unwrap().state(), State::Open);
}

#[test]
fn a_key_that_is_made_during_a_clear_ends_up_clear() {
    for _ in 0..200 {
        let maps = touchy().build().unwrap();
        let (hosts, done) = (maps.per_key(100_000, |host: &u32| *host), AtomicBool::new(false));
        maps.set_override(Override::Open, Duration::MAX);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let until_done = (0..1000).take_while(|_| !done.load(Ordering::Relaxed));
                until_done.for_each(|host| drop(hosts.lease(host)));
            });
            while hosts.snapshot().keys < 3 {}
            maps.clear_override();
            done.store(true, Ordering::Relaxed);
        });
        assert!(hosts.snapshots().iter().all(|(_, it)| it.breaker.state == State::Closed));
    }
}

#[tokio::test(start_paused = true)]
async fn a_shadow_breaker_judges_as_usual_and_admits_everything() {
    let maps = touchy().shadow(true).build().unwrap();
    call(&maps, Do::ERR).await.unwrap_err();
    for _ in 0..3 {
        call(&maps, Do::OK).await.unwrap();
    }
    let snapshot = maps.snapshot().breaker;
    assert_eq!(
        (snapshot.state, snapshot.totals.shadowed, snapshot.totals.rejected),
        (State::Open, 3, 0)
    );

    advance(secs(5)).await;
    call(&maps, Do::OK).await.unwrap();
    assert_eq!(maps.breaker().state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_shadow_limit_counts_what_neither_it_nor_its_queue_has_room_for() {
    let maps = touchy().limit(2).queue(5, secs(1)).shadow(true).build().unwrap();
    for round in 1..=2 {
        let began = tokio::time::Instant::now();
        let results = join_all((0..10).map(|_| call(&maps, Do::Succeed(ms(10))))).await;
        assert!(results.iter().all(Result::is_ok) && began.elapsed() == ms(10));
        let snapshot = maps.snapshot().bulkhead;
        assert_eq!(
            (snapshot.shadowed, snapshot.rejected_full, snapshot.in_flight),
            (3 * round, 0, 0)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_set_in_code_reaches_every_key_until_the_next_config() {
    let (maps, registry) = (touchy().build().unwrap(), seawall::Registry::new());
    registry.add(&maps).unwrap();
    let hosts = maps.per_key(9, u8::clone);
    let modes = |key| {
        let snapshots = [maps.snapshot(), hosts.lease(key).unwrap().snapshot()];
        snapshots.map(|it| [it.breaker.shadow, it.bulkhead.shadow])
    };
    assert_eq!(modes(1), [[false; 2]; 2]);
    maps.set_shadow(true);
    assert_eq!([1, 2].map(modes), [[[true; 2]; 2]; 2]);
    registry.apply(&seawall::Config::default()).unwrap();
    assert_eq!([1, 2].map(modes), [[[false; 2]; 2]; 2]);
}

#[tokio::test(start_paused = true)]
async fn one_part_in_shadow_mode_does_not_switch_off_the_other() {
    let rejections = async |maps: &Downstream| {
        let results = join_all((0..3).map(|_| call(maps, Do::Succeed(ms(10))))).await;
        results.iter().map(reason).collect::<Vec<_>>()
    };
    let maps = touchy().limit(2).build().unwrap();
    record(maps.breaker(), Outcome::Failure);
    maps.breaker().set_shadow(true);
    assert_eq!(rejections(&maps).await, [None, None, Some(Reason::Full)]);
    assert_eq!(maps.snapshot().breaker.totals.shadowed, 2);

    let maps = touchy().build().unwrap();
    maps.bulkhead().set_limit(0);
    maps.bulkhead().set_shadow(true);
    call(&maps, Do::ERR).await.unwrap_err();
    assert_eq!(rejections(&maps).await, [Some(Reason::Open); 3]);
}

#[tokio::test(start_paused = true)]
async fn timeouts_and_overrides_apply_in_shadow_mode() {
    let maps = touchy().shadow(true).build().unwrap();
    for _ in 0..2 {
        assert!(TimedOut::find(&*call(&maps, Do::Hang).await.unwrap_err()).is_some());
    }
    maps.set_override(Override::Open, HOUR);
    assert_eq!(reason(&call(&maps, Do::OK).await), Some(Reason::Open));
}

#[tokio::test(start_paused = true)]
async fn the_plain_layers_have_shadow_mode_too() {
    let (breaker, bulkhead) = (breaker(1, HOUR), Bulkhead::new("maps", 0));
    record(&breaker, Outcome::Failure);
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
        .layer(BulkheadLayer::new(Boxed::new(), bulkhead.clone()))
        .service(Backend::default());

    assert_eq!(reason(&service.clone().oneshot(Do::OK).await), Some(Reason::Open));
    breaker.set_shadow(true);
    assert_eq!(reason(&service.clone().oneshot(Do::OK).await), Some(Reason::Full));
    bulkhead.set_shadow(true);
    assert!(service.oneshot(Do::OK).await.is_ok());
    assert_eq!((breaker.snapshot().totals.shadowed, bulkhead.snapshot().shadowed), (2, 1));
}

#[test]
fn of_overrides_that_race_every_key_ends_with_its_parents() {
    let maps = touchy().build().unwrap();
    let hosts = maps.per_key(50, u8::clone);
    (0..50).for_each(|host| drop(hosts.lease(host)));
    for _ in 0..200 {
        std::thread::scope(|scope| {
            scope.spawn(|| maps.set_override(Override::Open, Duration::MAX));
            maps.clear_override();
        });
        let state = maps.breaker().state();
        assert!(hosts.snapshots().iter().all(|(_, it)| it.breaker.state == state));
    }
}

#[test]
fn a_key_under_its_parents_override_can_be_evicted_until_it_gets_its_own() {
    let maps = touchy().build().unwrap();
    let hosts = maps.per_key(1, u8::clone).reject_overflow();
    maps.set_override(Override::Open, Duration::MAX);
    drop(hosts.lease(1).unwrap());
    hosts.lease(2).unwrap().breaker().set_override(Override::Open, Duration::MAX);
    assert!(hosts.lease(3).is_err());
}

#[test]
fn a_listener_may_change_the_downstream_that_is_telling_it() {
    let maps = touchy().build().unwrap();
    let (hosts, handle) = (maps.per_key(9, u8::clone), maps.clone());
    let keys = hosts.clone();
    maps.breaker().on_transition(move |_| {
        drop(keys.lease(1));
        handle.clear_override();
    });
    maps.set_override(Override::Open, Duration::MAX);
    assert_eq!(
        [maps.breaker().state(), hosts.get(&1).unwrap().breaker().state()],
        [State::Closed; 2]
    );
}
