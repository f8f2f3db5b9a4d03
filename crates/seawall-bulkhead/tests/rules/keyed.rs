//! A bulkhead for each key.

use std::time::Duration;

use seawall_bulkhead::{Bulkhead, BulkheadLayer};
use seawall_core::{BoxError, Boxed, Keyed, Rejected};
use tokio_test::task::spawn;
use tokio_test::{assert_pending, assert_ready_err, assert_ready_ok};
use tower::{Layer, ServiceExt, service_fn};
use tower_test::mock;

fn one_key(limit: usize) -> Keyed<u8, u8, Bulkhead> {
    Keyed::new(1, u8::clone, move |key| Bulkhead::new(key, limit)).reject_overflow()
}

#[test]
fn a_permit_or_a_waiter_that_outlives_its_lease_still_pins_the_key() {
    for limit in [0, 1] {
        let keyed = one_key(limit);
        let mut acquire = spawn(keyed.lease(1).unwrap().acquire(1, Duration::MAX));
        let permit = acquire.poll();
        assert_eq!((permit.is_ready(), keyed.lease(2).is_err()), (limit == 1, true));
        drop((permit, acquire));
        assert!(keyed.lease(2).is_ok());
    }
}

#[test]
fn a_keyed_layer_waits_for_its_service_and_rejects_in_the_keys_name() {
    let (inner, mut handle) = mock::pair::<u8, ()>();
    handle.allow(0);
    let mut call = spawn(BulkheadLayer::keyed(Boxed::new(), one_key(0)).layer(inner).oneshot(7));
    assert_pending!(call.poll());
    handle.allow(1);
    assert_eq!(Rejected::find(&*assert_ready_err!(call.poll())).unwrap().name(), "7");
}

#[test]
fn a_keyed_queue_waits_for_its_keys_permit() {
    let keyed = one_key(1);
    let permit = keyed.lease(7).unwrap().try_acquire().unwrap();
    let layer = BulkheadLayer::keyed(Boxed::new(), keyed).queue(1, Duration::MAX);
    let mut call = spawn(layer.layer(service_fn(async |key| Ok::<_, BoxError>(key))).oneshot(7));
    assert_pending!(call.poll());
    drop(permit);
    assert_eq!(assert_ready_ok!(call.poll()), 7);
}

#[test]
fn an_overflow_that_is_refused_keeps_its_name() {
    let keyed = Keyed::new(0, u8::clone, |key| Bulkhead::new(key, 1));
    let keyed = keyed.overflow_to(Bulkhead::new("rest", 1)).reject_overflow();
    assert_eq!(keyed.lease(1).unwrap_err().name(), "rest");
}
