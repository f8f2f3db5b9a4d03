//! One handle for each key, and what may be evicted.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::join_all;
use http::{HeaderName, Request};
use seawall::key::{self, KeyOf};
use seawall::{
    Axum, BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer,
    Downstream, DownstreamLayer, HttpClient, Keyed, Outcome, Pool, Reason, Retries, State,
};
use seawall_tests::{Backend, Do, HOUR, Strict, breaker, feed, reason, record, secs};
use tokio::time::{Instant, advance};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

type Call = (u32, Do);

fn key(call: &Call) -> u32 {
    call.0
}

fn bulkheads(max_keys: usize, limit: usize) -> Keyed<Call, u32, Bulkhead> {
    Keyed::new(max_keys, key, move |key| Bulkhead::new(key, limit))
}

fn breakers(max_keys: usize) -> Keyed<Call, u32, CircuitBreaker> {
    Keyed::new(max_keys, key, |_| breaker(1, HOUR))
}

fn backend()
-> Strict<impl Service<Call, Response = usize, Error = BoxError, Future: Send> + Clone + Send> {
    Strict::new(Backend::default().map_request(|(_, request): Call| request))
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_neither_resets_a_limit_nor_closes_a_breaker() {
    let (breakers, bulkheads) = (breakers(1_000), bulkheads(1_000, 2));
    let mut service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::keyed(Boxed::new(), breakers.clone()))
        .layer(BulkheadLayer::keyed(Boxed::new(), bulkheads.clone()))
        .service(backend());
    let (k, j) = (0, 1);
    let mut send = async |call| service.ready().await.unwrap().call(call);
    let _in_flight = [send((k, Do::Hang)).await, send((k, Do::Hang)).await];
    send((j, Do::ERR)).await.await.unwrap_err();

    for one_off in 2..100_002 {
        send((one_off, Do::OK)).await.await.unwrap();
    }
    assert_eq!(reason(&send((k, Do::OK)).await.await), Some(Reason::Full));
    assert_eq!(reason(&send((j, Do::OK)).await.await), Some(Reason::Open));
    assert_eq!((breakers.snapshots().len(), bulkheads.snapshots().len()), (1_000, 1_000));
    let snapshot = breakers.snapshot();
    assert_eq!((snapshot.keys, snapshot.evicted, snapshot.overflowed), (1_000, 99_002, 0));
}

#[test]
fn keys_overflow_only_while_nothing_at_all_can_be_evicted() {
    let keyed = bulkheads(1_000, 1);
    let mut leases: Vec<_> = (0..1_000).map(|key| keyed.lease(key).unwrap()).collect();
    let _shared = keyed.lease(5_000).unwrap().try_acquire().unwrap();
    assert!(keyed.lease(5_001).unwrap().try_acquire().is_err());
    assert_eq!((keyed.snapshot().overflowed, keyed.overflow().unwrap().in_flight()), (2, 1));

    for (freed, new) in [(617, 6_000), (3, 6_001)] {
        leases.swap_remove(freed);
        leases.push(keyed.lease(new).unwrap());
        assert!(keyed.get(&(freed as u32)).is_none() && keyed.get(&new).is_some());
    }
    assert_eq!((keyed.snapshot().keys, keyed.snapshot().overflowed), (1_000, 2));
}

#[tokio::test(start_paused = true)]
async fn the_overflow_can_be_chosen_or_refused() {
    let chosen = bulkheads(0, 9).overflow_to(Bulkhead::new("rest", 0));
    assert_eq!(chosen.lease(1).unwrap().name(), "rest");

    let refused = bulkheads(0, 9).reject_overflow();
    let service = BulkheadLayer::keyed(Boxed::new(), refused.clone()).layer(backend());
    assert_eq!(reason(&service.oneshot((1, Do::OK)).await), Some(Reason::Overflow));
    assert_eq!((refused.snapshot().keys, refused.snapshot().overflowed), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_tripped_breaker_is_kept_until_nobody_has_asked_for_a_while() {
    let keyed = breakers(1).keep_tripped_for(secs(60)).reject_overflow();
    record(&keyed.lease(1).unwrap(), Outcome::Failure);
    for _ in 0..3 {
        advance(secs(59)).await;
        assert!(keyed.lease(2).is_err());
        assert_eq!(keyed.lease(1).unwrap().state(), State::Open);
    }
    assert!(keyed.lease(2).is_err());
    advance(secs(60)).await;
    assert_eq!(keyed.lease(2).unwrap().state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_streaming_body_pins_its_key() {
    let keyed = Keyed::new(1, |key: &u32| *key, |key| CircuitBreaker::new(key)).reject_overflow();
    let streams = service_fn(async |_| Ok::<_, BoxError>(http::Response::new(feed().1)));
    let service = CircuitBreakerLayer::keyed(HttpClient::new(), keyed).layer(streams);
    let streaming = service.clone().oneshot(1).await.unwrap();
    assert_eq!(reason(&service.clone().oneshot(2).await), Some(Reason::Overflow));
    drop(streaming);
    service.oneshot(2).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn guests_of_a_pool_queue_by_key_and_a_waiter_pins_its_key() {
    let (pool, start) = (Pool::builder("test").shared(1).build().unwrap(), Instant::now());
    let guests = Keyed::new(2, key, move |tenant| pool.guest(tenant, 1)).reject_overflow();
    let service = BulkheadLayer::keyed(Boxed::new(), guests).queue(1, HOUR).layer(backend());
    let mut calls = Vec::new();
    for tenant in [1, 1, 1, 2, 3] {
        let service = service.clone();
        calls.push(tokio::spawn(
            async move { service.oneshot((tenant, Do::Succeed(secs(1)))).await },
        ));
        tokio::time::sleep(seawall_tests::ms(1)).await;
    }
    let reasons: Vec<_> =
        join_all(calls).await.into_iter().map(|call| reason(&call.unwrap())).collect();
    assert_eq!(reasons, [None, None, Some(Reason::Full), None, Some(Reason::Overflow)]);
    assert_eq!(start.elapsed(), secs(3));
}

#[tokio::test(start_paused = true)]
async fn each_key_has_a_whole_downstream() {
    let make = |key: &u32| {
        Downstream::builder(key).timeout(secs(1)).retry(Retries::new()).build().unwrap()
    };
    let keyed = Keyed::new(9, key, make);
    let layer = DownstreamLayer::keyed(Boxed::new(), keyed.clone()).replay_with(|call| Some(*call));
    let service = layer.layer(backend());
    let calls = tokio::spawn(async move {
        (
            service.clone().oneshot((1, Do::Hang)).await.is_ok(),
            service.oneshot((2, Do::OK)).await.is_ok(),
        )
    });
    assert_eq!(calls.await.unwrap(), (false, true));
    let mut timeouts: Vec<_> =
        keyed.snapshots().iter().map(|(key, it)| (*key, it.breaker.totals.timeouts)).collect();
    timeouts.sort_unstable();
    assert_eq!(timeouts, [(1, 3), (2, 0)]);
}

#[test]
fn racing_threads_share_one_handle_for_a_key_and_keep_the_cap() {
    let keyed = bulkheads(64, 1).reject_overflow();
    let holders: Vec<_> = (0..200).map(|_| AtomicUsize::new(0)).collect();
    std::thread::scope(|scope| {
        for seed in 0..4 {
            let (keyed, holders, mut rng) = (&keyed, &holders, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..20_000 {
                    let key = rng.u32(..200);
                    let lease = keyed.lease(key).unwrap();
                    if let Ok(_permit) = lease.try_acquire() {
                        assert_eq!(holders[key as usize].fetch_add(1, Ordering::SeqCst), 0);
                        assert!(keyed.snapshot().keys <= 64);
                        holders[key as usize].fetch_sub(1, Ordering::SeqCst);
                    }
                }
            });
        }
    });
    assert_eq!(keyed.snapshots().len(), keyed.snapshot().keys);
}

#[test]
fn a_panic_in_making_a_handle_costs_no_room() {
    let made = Arc::new(AtomicUsize::new(0));
    let make = move |key: &u32| {
        assert!(made.fetch_add(1, Ordering::SeqCst) > 0, "the first handle cannot be made");
        Bulkhead::new(key, 1)
    };
    let keyed = Keyed::new(1, key, make).reject_overflow();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| keyed.lease(1))).is_err());
    assert_eq!(keyed.lease(2).unwrap().name(), "2");
}

/// The name of the handle that `request` gets.
async fn key_for(key: impl KeyOf<Request<()>, String>, request: http::request::Builder) -> String {
    let full = BulkheadLayer::keyed(Boxed::new(), Keyed::new(9, key, |key| Bulkhead::new(key, 0)));
    let service = full.layer(service_fn(async |_| Ok::<_, BoxError>(())));
    let error = service.oneshot(request.body(()).unwrap()).await.unwrap_err();
    seawall::Rejected::find(&*error).unwrap().name().to_owned()
}

#[tokio::test]
async fn a_header_is_a_key_unless_it_is_missing_long_or_ambiguous() {
    let longest = "x".repeat(key::MAX_KEY_BYTES);
    let too_long = format!("{longest}x");
    let cases: [(&[&[u8]], &str); 7] = [
        (&["Café".as_bytes()], "Café"),
        (&[longest.as_bytes()], &longest),
        (&[too_long.as_bytes()], "(overflow)"),
        (&[], "(overflow)"),
        (&[b""], "(overflow)"),
        (&[b"\xff"], "(overflow)"),
        (&[b"a", b"b"], "(overflow)"),
    ];
    for (values, expected) in cases {
        let request = values
            .iter()
            .fold(Request::builder(), |request, value| request.header("x-tenant", *value));
        assert_eq!(
            key_for(key::header(HeaderName::from_static("x-tenant")), request).await,
            expected
        );
    }
}

#[tokio::test]
async fn a_host_is_one_key_however_it_is_spelt() {
    for (request, expected) in [
        (Request::get("https://user:secret@Maps.test:443/1"), "maps.test"),
        (Request::get("http://maps.test:8080/").header("host", "other.test"), "maps.test:8080"),
        (Request::get("/").header("host", "MAPS.test:80"), "maps.test"),
        (Request::get("/"), "(overflow)"),
    ] {
        assert_eq!(key_for(key::host(), request).await, expected);
    }
}

#[tokio::test]
async fn each_axum_route_is_a_key_and_unknown_paths_are_not() {
    let keyed = Keyed::new(9, key::route(), |route| CircuitBreaker::new(route));
    let router = axum::Router::new()
        .route("/hotels/{id}", axum::routing::get("hotel"))
        .layer(CircuitBreakerLayer::keyed(Axum::new(), keyed.clone()));
    for path in ["/hotels/1", "/hotels/2", "/wp-admin", "/.env"] {
        router.clone().oneshot(Request::get(path).body(String::new()).unwrap()).await.unwrap();
    }
    let calls: Vec<_> =
        keyed.snapshots().into_iter().map(|(key, it)| (key, it.totals.successes)).collect();
    assert_eq!((calls, keyed.snapshot().overflowed), (vec![("/hotels/{id}".to_owned(), 2)], 2));
}

#[tokio::test(start_paused = true)]
async fn a_tripped_key_is_kept_from_when_its_last_call_ended() {
    let breakers = Keyed::new(1, u8::clone, |_| seawall_tests::breaker(1, 2 * HOUR));
    let breakers = breakers.keep_tripped_for(HOUR).reject_overflow();
    seawall_tests::record(&breakers.lease(1).unwrap(), seawall::Outcome::Failure);
    tokio::time::sleep(HOUR).await;
    assert!(breakers.lease(2).is_ok());
}
