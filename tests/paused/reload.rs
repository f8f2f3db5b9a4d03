//! Applying a config to what is running.

use seawall::{
    Boxed, Bulkhead, Downstream, DownstreamBuilder, LoadError, Outcome, Pool, Reason, Registry,
    State, TimedOut, Trip, Window,
};
use seawall_tests::{Backend, Do, ms, reason, record, secs};
use tokio::time::{Instant, advance};
use tower::{Layer, ServiceExt};

fn start(text: &str) -> (Registry, Downstream) {
    let registry = Registry::from_config(&text.parse().unwrap()).unwrap();
    let maps = registry.downstream("maps").unwrap();
    (registry, maps)
}

fn apply(registry: &Registry, text: &str) -> Result<Vec<String>, LoadError> {
    Ok(registry.apply(&text.parse()?)?.iter().map(ToString::to_string).collect())
}

fn join(registry: &Registry, builder: DownstreamBuilder) -> Downstream {
    let downstream = builder.build().unwrap();
    registry.add(&downstream).unwrap();
    downstream
}

#[tokio::test(start_paused = true)]
async fn a_running_service_sees_a_reload_at_once() {
    let (registry, maps) = start("[downstream.maps]\ntimeout = \"1s\"");
    let service = maps.layer(Boxed::new()).layer(Backend::default());
    let changes =
        apply(&registry, "[downstream.maps]\ntimeout = \"200ms\"\nlimit = 1\n[downstream.new]");
    assert_eq!(
        changes.unwrap(),
        [
            "downstream.maps.limit: 100 -> 1",
            "downstream.maps.timeout: \"1s\" -> \"200ms\"",
            "downstream.new: added"
        ]
    );

    let began = Instant::now();
    let (hung, other) = tokio::join!(service.clone().oneshot(Do::Hang), service.oneshot(Do::OK));
    assert!(TimedOut::find(&*hung.unwrap_err()).is_some());
    assert_eq!((began.elapsed(), reason(&other)), (ms(200), Some(Reason::Full)));
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_stays_open_and_calls_keep_their_permits() {
    let rules = "[downstream.maps]\nbreaker = { consecutive = 1, sustained = false, jitter = 0";
    let (registry, maps) = start(&format!("{rules} }}"));
    let permits = [(); 3].map(|()| maps.bulkhead().try_acquire().unwrap());
    record(maps.breaker(), Outcome::Failure);

    apply(&registry, &format!("{rules}, window = \"10s\" }}\nlimit = 2")).unwrap();
    advance(ms(999)).await;
    assert_eq!((maps.breaker().state(), maps.bulkhead().in_flight()), (State::Open, 3));
    advance(ms(1)).await;
    assert_eq!(maps.breaker().state(), State::HalfOpen);
    drop(permits);
    assert_eq!((maps.bulkhead().in_flight(), maps.bulkhead().limit()), (0, 2));
}

#[test]
fn a_window_is_emptied_only_if_it_changes() {
    let (registry, maps) = start("[downstream.maps]");
    record(maps.breaker(), Outcome::Success);
    record(maps.breaker(), Outcome::Failure);
    apply(&registry, "[downstream.maps]\nbreaker.failure_rate = 0.9").unwrap();
    assert_eq!(maps.snapshot().breaker.counts.calls, 2);
    apply(&registry, "[downstream.maps]\nbreaker.window = \"200 calls\"").unwrap();
    assert_eq!(maps.snapshot().breaker.counts.calls, 0);
}

#[test]
fn what_cannot_change_live_is_refused_by_name_and_nothing_changes() {
    let pools = "[pool.p]\nshared = 9\n[pool.q]\nshared = 9\n";
    let (registry, _) = start(&format!("{pools}[downstream.maps]\n[downstream.z]\npool = \"p\""));
    let before = registry.to_toml();
    let refused = [
        ("[downstream.maps]\nlimit = \"adaptive\"", "downstream.maps.limit"),
        ("[downstream.maps]\npool = \"p\"", "downstream.maps.pool"),
        ("[downstream.z]\npool = \"q\"", "downstream.z.pool"),
        ("[downstream.z]", "downstream.z.pool"),
        (
            "[downstream.maps]\nlimit = 1\n[downstream.zz]\ntimeout = \"0s\"",
            "downstream.zz.timeout",
        ),
    ];
    for (text, key) in refused {
        let text = format!("{}[downstream.a]\n{text}", pools.replace('9', "8"));
        assert_eq!(apply(&registry, &text).unwrap_err().key(), Some(key));
        assert_eq!(registry.to_toml(), before);
    }
}

#[test]
fn a_downstream_that_is_left_out_goes_back_to_its_code() {
    let registry = Registry::new();
    let maps = join(&registry, Downstream::builder("maps").limit(60));
    apply(&registry, "downstream.maps.limit = 5").unwrap();
    assert_eq!(apply(&registry, "downstream.maps.limit = 5").unwrap(), [""; 0]);
    assert_eq!(apply(&registry, "").unwrap(), ["downstream.maps.limit: 5 -> 60"]);
    assert_eq!(registry.add(&maps).unwrap_err().field(), "name");
}

#[test]
fn a_pooled_downstream_that_is_left_out_keeps_its_sizes() {
    let pool = "[pool.p]\nshared = 100\n";
    let (registry, _) = start(&format!(
        "{pool}partition.maps.floor = 4\n[downstream.maps]\npool = \"p\"\nlimit = 10"
    ));
    assert_eq!(apply(&registry, pool).unwrap(), [""; 0]);
}

#[test]
fn a_built_in_limit_becomes_the_ceiling_in_a_pool() {
    let config = "[pool.p]\nshared = 500\n[downstream.maps]\npool = \"p\"".parse().unwrap();
    let registry =
        Registry::from_config_over(&config, [Downstream::builder("maps").limit(60)]).unwrap();
    assert_eq!(registry.downstream("maps").unwrap().bulkhead().limit(), 60);
}

#[test]
fn the_pool_that_a_config_names_takes_the_place_of_a_built_in_bulkhead() {
    let config = "pool.p.shared = 500\ndownstream.maps.pool = 'p'".parse().unwrap();
    let other = Pool::builder("other").partition("maps", 5).shared(1).build().unwrap();
    for bulkhead in [Bulkhead::adaptive("maps"), other.bulkhead("maps").unwrap()] {
        let maps = Downstream::builder("maps").bulkhead(bulkhead);
        let registry = Registry::from_config_over(&config, [maps]).unwrap();
        let maps = registry.downstream("maps").unwrap();
        assert_eq!(registry.pool_of(&maps).unwrap().name(), "p");
    }
}

#[test]
fn a_partition_is_resized_whatever_its_downstream_is_called() {
    let pool =
        Pool::builder("p").partition_with_ceiling("batch", 5, 50).shared(100).build().unwrap();
    let registry = Registry::new();
    registry.add_pool(&pool).unwrap();
    let export =
        join(&registry, Downstream::builder("export").bulkhead(pool.bulkhead("batch").unwrap()));

    apply(&registry, "pool.p.partition.batch = { floor = 80, ceiling = 90 }").unwrap();
    assert_eq!((export.bulkhead().limit(), pool.snapshot().limit), (90, 180));
    apply(&registry, "downstream.export.limit = 10").unwrap();
    assert_eq!((export.bulkhead().limit(), pool.snapshot().limit), (10, 105));
}

#[test]
fn downstreams_that_share_a_bulkhead_must_agree_on_its_limit() {
    let (registry, bulkhead) = (Registry::new(), Bulkhead::new("database", 50));
    for name in ["reads", "writes"] {
        join(&registry, Downstream::builder(name).bulkhead(bulkhead.clone()));
    }
    for _ in 0..2 {
        apply(&registry, "downstream.reads.limit = 5").unwrap();
        assert_eq!(bulkhead.limit(), 5);
    }
    let error =
        apply(&registry, "downstream.reads.limit = 6\ndownstream.writes.limit = 7").unwrap_err();
    assert!(error.to_string().contains("shares a bulkhead with \"writes\""), "{error}");
}

/// Whether a breaker that has just closed stays closed while two calls in three fail.
async fn is_damped(maps: &Downstream) -> bool {
    let call = async |outcome: Outcome| {
        advance(ms(100)).await;
        maps.breaker().try_acquire().map(|mut permit| permit.record(outcome)).is_ok()
    };
    while call(Outcome::Failure).await {}
    while !call(Outcome::Success).await {}
    for outcome in [Outcome::Success, Outcome::Failure, Outcome::Failure].repeat(100) {
        if !call(outcome).await {
            return false;
        }
    }
    true
}

#[tokio::test(start_paused = true)]
async fn whether_a_breaker_is_damped_survives_a_reload_of_the_listed_config() {
    let (default, rate) = (Trip::default(), Trip::rate(0.5, Window::calls(100)));
    for (trip, damped) in
        [(default, true), (default.damped(false), false), (rate, false), (rate.damped(true), true)]
    {
        let registry = Registry::new();
        let maps = join(&registry, Downstream::builder("maps").breaker(|it| it.trip(trip)));
        let listed = registry.to_toml();
        assert_eq!(apply(&registry, &listed).unwrap(), [""; 0]);
        for maps in [maps, start(&listed).1] {
            assert_eq!(is_damped(&maps).await, damped, "{listed}");
        }
    }
}

#[test]
fn an_adaptive_limit_keeps_what_it_learned_within_new_bounds() {
    let (registry, maps) = start("[downstream.maps]\nlimit = \"adaptive\"");
    maps.bulkhead().set_limit(300);
    apply(&registry, "[downstream.maps]\nlimit = \"adaptive\"\ntimeout = \"1s\"").unwrap();
    assert_eq!(maps.bulkhead().limit(), 300);
    apply(&registry, "[downstream.maps]\nlimit = \"adaptive\"\nmax_limit = 200").unwrap();
    assert_eq!(maps.bulkhead().limit(), 200);
}

#[tokio::test(start_paused = true)]
async fn one_table_covers_every_key() {
    let (registry, maps) = start("[downstream.maps]\nlimit = 3");
    let hosts = maps.per_key(10, |host: &u8| *host);
    let early = hosts.lease(1).unwrap();
    apply(&registry, "[downstream.maps]\nlimit = 4\ntimeout = \"2s\"").unwrap();

    for host in [early, hosts.lease(2).unwrap()] {
        let began = Instant::now();
        host.layer(Boxed::new()).layer(Backend::default()).oneshot(Do::Hang).await.unwrap_err();
        assert_eq!((host.bulkhead().limit(), began.elapsed()), (4, secs(2)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_retry_budget_applies_to_a_downstream_that_is_running() {
    let (registry, maps) = start("[downstream.maps.retry]\nattempts = 3");
    apply(&registry, "[downstream.maps.retry]\nattempts = 3\nburst = 1").unwrap();
    maps.call(Boxed::new(), || Backend::default().oneshot(Do::ERR)).await.unwrap_err();
    assert_eq!(maps.snapshot().retries, 1);
}

#[test]
fn a_pool_is_found_by_its_name_and_by_a_downstream_in_it() {
    let pools = "[pool.a]\nshared = 1\n[pool.b]\nshared = 2\n[downstream.maps]";
    let (registry, maps) = start(&format!("{pools}\npool = 'b'"));
    let found = [registry.pool("b"), registry.pool_of(&maps), registry.pool("c")];
    assert_eq!(
        found.map(|pool| pool.map(|it| it.name().to_owned())),
        [Some("b".into()), Some("b".into()), None]
    );
}

#[test]
fn a_pool_that_is_left_out_keeps_its_sizes_and_one_that_names_a_partition_sets_its_floor() {
    let (registry, _) =
        start("pool.p = { shared = 100, partition.maps.floor = 4 }\ndownstream.maps.pool = 'p'");
    assert_eq!(apply(&registry, "").unwrap(), [""; 0]);
    apply(&registry, "pool.p = { shared = 100, partition.maps.floor = 7 }").unwrap();
    assert_eq!(registry.pool("p").unwrap().snapshot().limit, 107);
}

#[test]
fn a_pooled_limit_may_be_as_low_as_its_floor() {
    let (registry, _) =
        start("pool.p = { shared = 100, partition.maps.floor = 4 }\ndownstream.maps.pool = 'p'");
    let applies = |limit| {
        apply(&registry, &format!("downstream.maps = {{ pool = 'p', limit = {limit} }}")).is_ok()
    };
    assert_eq!([3, 4].map(applies), [false, true]);
}

#[test]
fn a_pool_may_not_be_left_with_nothing_for_a_downstream_that_the_config_leaves_out() {
    let (registry, _) = start("pool.p.shared = 100\ndownstream.maps.pool = 'p'");
    let error = apply(&registry, "pool.p = { shared = 0, partition.other.floor = 1 }")
        .unwrap_err()
        .to_string();
    assert!(error.contains("could never make a call"), "{error}");
}

#[test]
fn a_built_in_downstream_keeps_the_bulkhead_that_it_was_given() {
    let given = Bulkhead::new("given", 5);
    let built_in = [Downstream::builder("maps").bulkhead(given.clone())];
    Registry::from_config_over(&"downstream.maps.limit = 9".parse().unwrap(), built_in).unwrap();
    assert_eq!(given.limit(), 9);
}

#[test]
fn the_listed_config_leaves_out_what_has_no_effect() {
    let listed = |keys| start(&format!("[downstream.maps]\n{keys}")).0.to_toml();
    assert!(listed("").contains("window") && !listed("").contains("damped"));
    assert!(!listed("breaker = { failure_rate = 'off', consecutive = 3 }").contains("window"));
}

#[test]
fn a_whole_share_is_listed_as_a_number() {
    let listed = start("downstream.maps.breaker.failure_rate = '100%'").0.to_toml();
    assert!(listed.contains("failure_rate = 1\n"), "{listed}");
}

#[test]
fn turning_slow_after_off_drops_the_slow_rate() {
    let slow = |it: seawall::CircuitBreakerBuilder| {
        it.trip(Trip::rate(0.5, Window::calls(10)).or_slow(secs(1), 0.5))
    };
    for keys in ["slow_after = 'off'", "slow_after = 'off', slow_rate = 0.9"] {
        let config = format!("downstream.maps.breaker = {{ {keys} }}").parse().unwrap();
        let maps = Downstream::builder("maps").breaker(slow);
        let listed = Registry::from_config_over(&config, [maps]).unwrap().to_toml();
        assert!(!listed.contains("slow_rate"), "{listed}");
    }
}

#[test]
fn a_queue_that_nobody_can_wait_in_is_listed_as_none() {
    for (length, wait) in [(0, secs(1)), (5, secs(0))] {
        let registry = Registry::new();
        join(&registry, Downstream::builder("maps").queue(length, wait));
        assert!(registry.to_toml().contains("queue = false"), "{}", registry.to_toml());
    }
}
