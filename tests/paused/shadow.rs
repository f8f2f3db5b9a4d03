//! Whom a downstream's mode reaches, when its bulkhead is shared.

use futures::future::join_all;
use seawall::{Boxed, Bulkhead, BulkheadLayer, Downstream, Registry};
use seawall_tests::{Backend, Do, HOUR, ms, results};
use tower::{Layer, Service, ServiceExt};

fn on(bulkhead: &Bulkhead, name: &str) -> Downstream {
    Downstream::builder(name).bulkhead(bulkhead.clone()).build().unwrap()
}

/// How many of 50 calls at once are admitted.
async fn admitted<S: Service<Do> + Clone>(layer: impl Layer<Backend, Service = S>) -> usize {
    let service = layer.layer(Backend::default());
    let calls = (0..50).map(|_| service.clone().oneshot(Do::Succeed(ms(10))));
    join_all(calls).await.iter().filter(|result| result.is_ok()).count()
}

async fn through(downstream: &Downstream) -> usize {
    let admitted = admitted(downstream.layer(Boxed::new())).await;
    assert_eq!(downstream.snapshot().bulkhead.shadow, admitted == 50);
    admitted
}

async fn plain(bulkhead: &Bulkhead) -> usize {
    admitted(BulkheadLayer::new(Boxed::new(), bulkhead.clone())).await
}

#[tokio::test(start_paused = true)]
async fn one_downstreams_mode_never_reaches_another() {
    let bulkhead = Bulkhead::new("database", 2);
    let (reads, writes) = (on(&bulkhead, "reads"), on(&bulkhead, "writes"));
    reads.set_shadow(true);
    assert_eq!([through(&writes).await, through(&reads).await, plain(&bulkhead).await], [2, 50, 2]);
    writes.set_shadow(false);
    assert_eq!([through(&writes).await, through(&reads).await], [2, 50]);
    writes.set_shadow(true);
    reads.set_shadow(false);
    assert_eq!([through(&writes).await, through(&reads).await], [50, 2]);
}

#[tokio::test(start_paused = true)]
async fn nor_does_it_by_a_config_or_by_being_built_first() {
    let (bulkhead, registry) = (Bulkhead::new("database", 2), Registry::new());
    let trial =
        Downstream::builder("trial").bulkhead(bulkhead.clone()).shadow(true).build().unwrap();
    let (reads, writes) = (on(&bulkhead, "reads"), on(&bulkhead, "writes"));
    assert_eq!([through(&trial).await, through(&reads).await], [50, 2]);

    [&reads, &writes].into_iter().for_each(|it| registry.add(it).unwrap());
    for (shadowed, enforcing) in [(&reads, &writes), (&writes, &reads)] {
        let config = format!("downstream.{}.mode = 'shadow'", shadowed.name());
        registry.apply(&config.parse().unwrap()).unwrap();
        assert_eq!(
            [through(shadowed).await, through(enforcing).await, through(&trial).await],
            [50, 2, 50]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_shadow_mode_lets_through_take_no_place_in_anothers_queue() {
    let bulkhead = Bulkhead::new("database", 2);
    let queueing = || Downstream::builder("any").bulkhead(bulkhead.clone()).queue(5, HOUR);
    let (trial, reads) = (queueing().shadow(true).build().unwrap(), queueing().build().unwrap());
    assert_eq!(tokio::join!(through(&trial), through(&reads)), (50, 5));
}

#[tokio::test(start_paused = true)]
async fn the_breaker_does_not_hear_of_calls_that_the_bulkhead_would_have_rejected() {
    let trial = Downstream::builder("trial").limit(2).shadow(true).build().unwrap();
    assert_eq!((through(&trial).await, results(trial.breaker())), (50, (2, 0)));
}

#[tokio::test(start_paused = true)]
async fn it_reaches_plain_layers_while_no_other_downstream_shares_the_bulkhead() {
    let bulkhead = Bulkhead::new("database", 2);
    let reads = on(&bulkhead, "reads");
    reads.set_shadow(true);
    assert!(plain(&bulkhead).await == 50 && reads.breaker().snapshot().shadow);

    let writes = on(&bulkhead, "writes");
    assert_eq!([plain(&bulkhead).await, through(&writes).await], [2, 2]);
    drop(writes);
    assert_eq!(plain(&bulkhead).await, 50);
    drop(reads);
    assert_eq!(plain(&bulkhead).await, 50);
    assert_eq!(through(&on(&bulkhead, "later")).await, 2);
}

#[tokio::test(start_paused = true)]
async fn the_bulkheads_own_mode_reaches_them_all_and_the_later_change_stands() {
    let bulkhead = Bulkhead::new("database", 2);
    let reads = on(&bulkhead, "reads");
    bulkhead.set_shadow(true);
    let writes = on(&bulkhead, "writes");
    assert_eq!([through(&reads).await, through(&writes).await, plain(&bulkhead).await], [50; 3]);
    reads.set_shadow(false);
    assert_eq!(
        [through(&reads).await, through(&writes).await, plain(&bulkhead).await],
        [2, 50, 50]
    );

    drop(writes);
    reads.set_shadow(true);
    assert_eq!(through(&on(&bulkhead, "later")).await, 2);
    bulkhead.set_shadow(false);
    assert_eq!([through(&reads).await, plain(&bulkhead).await], [2; 2]);
}

#[test]
fn a_change_through_either_handle_is_listed() {
    let (maps, registry) = (Downstream::new("maps"), Registry::new());
    registry.add(&maps).unwrap();
    maps.bulkhead().set_limit(7);
    maps.breaker().set_shadow(true);
    let listed = registry.to_toml();
    assert!(listed.contains("\nlimit = 7\n") && listed.contains("mode = \"shadow\""), "{listed}");

    let changes = registry.apply(&"".parse().unwrap()).unwrap();
    let changes: Vec<_> = changes.iter().map(ToString::to_string).collect();
    assert_eq!(
        changes,
        ["downstream.maps.limit: 7 -> 100", "downstream.maps.mode: \"shadow\" -> \"enforce\""]
    );
}

#[tokio::test(start_paused = true)]
async fn the_bulkheads_own_mode_is_listed_and_ends_when_every_downstream_enforces() {
    let (bulkhead, registry) = (Bulkhead::new("database", 2), Registry::new());
    ["reads", "writes"].into_iter().for_each(|name| registry.add(&on(&bulkhead, name)).unwrap());
    bulkhead.set_shadow(true);
    assert_eq!(registry.to_toml().matches("mode = \"shadow\"").count(), 2);
    assert_eq!(registry.apply(&"".parse().unwrap()).unwrap().len(), 2);
    assert_eq!([plain(&bulkhead).await, through(&on(&bulkhead, "later")).await], [2; 2]);
}
