//! The layer over a service that is not ready.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use seawall_bulkhead::{Bulkhead, BulkheadLayer, Pool};
use seawall_core::{BoxError, Boxed, Reason, Rejected};
use tokio_test::task::spawn;
use tokio_test::{assert_pending, assert_ready, assert_ready_ok};
use tower::{Layer, Service, ServiceExt};
use tower_test::mock::{self, Handle, Mock};

fn unready() -> (Mock<(), ()>, Handle<(), ()>) {
    let (service, mut handle) = mock::pair();
    handle.allow(0);
    (service, handle)
}

fn reason(result: &Result<(), BoxError>) -> Option<Reason> {
    Rejected::find(&**result.as_ref().err()?).map(|rejected| rejected.reason())
}

#[tokio::test(start_paused = true)]
async fn a_parked_caller_is_woken_and_rejected_when_the_bulkhead_fills() {
    let (bulkhead, (inner, _handle)) = (Bulkhead::new("test", 2), unready());
    let service = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).layer(inner);
    let (mut leaves, mut stays) = (spawn(service.clone().oneshot(())), spawn(service.oneshot(())));
    assert_pending!(leaves.poll());
    assert_pending!(stays.poll());
    drop(leaves);

    let _first = bulkhead.try_acquire().unwrap();
    assert!(!stays.is_woken());
    let _second = bulkhead.try_acquire().unwrap();
    assert!(stays.is_woken());
    assert_eq!(reason(&stays.await), Some(Reason::Full));
}

#[tokio::test(start_paused = true)]
async fn a_parked_caller_is_woken_however_its_partition_runs_out_of_room() {
    let ways: [fn(&Pool); 4] = [
        |pool| std::mem::forget(pool.guest("other", 1).try_acquire().unwrap()),
        |pool| std::mem::forget(pool.bulkhead("maps").unwrap().try_acquire().unwrap()),
        |pool| pool.set_shared(0).unwrap(),
        |pool| pool.bulkhead("maps").unwrap().set_limit(0),
    ];
    for run_out in ways {
        let pool = Pool::builder("test").partition("maps", 0).shared(1).build().unwrap();
        let (layer, (inner, _handle)) =
            (BulkheadLayer::new(Boxed::new(), pool.bulkhead("maps").unwrap()), unready());
        let mut call = spawn(layer.layer(inner).oneshot(()));
        assert_pending!(call.poll());

        run_out(&pool);
        assert!(call.is_woken());
        assert_eq!(reason(&call.await), Some(Reason::Full));
    }
}

#[tokio::test(start_paused = true)]
async fn a_parked_caller_stays_parked_while_its_partition_has_a_floor() {
    let pool = Pool::builder("test").partition("maps", 1).shared(1).build().unwrap();
    let (layer, (inner, _handle)) =
        (BulkheadLayer::new(Boxed::new(), pool.bulkhead("maps").unwrap()), unready());
    let mut call = spawn(layer.layer(inner).oneshot(()));
    assert_pending!(call.poll());

    let _borrowed = pool.guest("other", 1).try_acquire().unwrap();
    assert_pending!(call.poll());
    assert!(!call.is_woken());
    pool.set_floor("maps", 0).unwrap();
    assert!(call.is_woken());
    assert_eq!(reason(&call.await), Some(Reason::Full));
}

#[tokio::test(start_paused = true)]
async fn a_parked_caller_is_woken_and_rejected_when_shadow_mode_ends() {
    let (bulkhead, (inner, _handle)) = (Bulkhead::new("test", 0), unready());
    bulkhead.set_shadow(true);
    let service = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).layer(inner);
    let mut call = spawn(service.oneshot(()));
    assert_pending!(call.poll());
    assert!(bulkhead.snapshot().shadow && !call.is_woken());

    bulkhead.set_shadow(false);
    assert!(call.is_woken());
    assert_eq!(reason(&call.await), Some(Reason::Full));
}

#[tokio::test(start_paused = true)]
async fn a_full_bulkhead_leaves_the_inner_service_alone_until_a_permit_is_free() {
    let (bulkhead, (inner, mut handle)) = (Bulkhead::new("test", 0), unready());
    handle.send_error("polled");
    let mut service = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).layer(inner);
    assert_eq!(reason(&service.ready().await.unwrap().call(()).await), Some(Reason::Full));

    service.ready().await.unwrap();
    bulkhead.set_limit(1);
    assert_eq!(service.call(()).await.unwrap_err().to_string(), "polled");
}

#[test]
fn a_partition_that_can_borrow_waits_for_its_service() {
    let pool = Pool::builder("test").shared(2).build().unwrap();
    let (guest, (inner, _handle)) = (pool.guest("maps", 1), unready());
    let service = BulkheadLayer::new(Boxed::new(), guest.clone()).layer(inner);
    assert_pending!(spawn(service.clone().oneshot(())).poll());

    let _at_its_ceiling = guest.try_acquire().unwrap();
    assert_eq!(reason(&assert_ready!(spawn(service.oneshot(())).poll())), Some(Reason::Full));
}

#[test]
fn a_service_that_is_dropped_leaves_no_waker_behind() {
    struct Task;

    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    let (bulkhead, (inner, handle), task) = (Bulkhead::new("test", 1), unready(), Arc::new(Task));
    let mut service = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).layer(inner);
    let waker = Waker::from(Arc::clone(&task));
    assert_pending!(service.poll_ready(&mut Context::from_waker(&waker)));
    drop((service, handle, waker));
    assert_eq!(Arc::strong_count(&task), 1);
}

#[tokio::test(start_paused = true)]
async fn a_queue_calls_a_ready_service_at_once_and_readies_a_waiters_own() {
    let (bulkhead, (inner, mut handle)) = (Bulkhead::new("test", 1), unready());
    let layer = BulkheadLayer::new(Boxed::new(), bulkhead).queue(1, std::time::Duration::MAX);
    let mut service = layer.layer(inner);
    assert_pending!(spawn(service.ready()).poll());
    handle.allow(1);
    let first = service.ready().await.unwrap().call(());
    assert!(assert_ready!(handle.poll_request()).is_some());

    let mut second = spawn(service.ready().await.unwrap().call(()));
    drop(first);
    assert_pending!(second.poll());
    assert_pending!(handle.poll_request());
    handle.allow(1);
    assert_pending!(second.poll());
    assert_ready!(handle.poll_request()).unwrap().1.send_response(());
    assert_ready_ok!(second.poll());
}
