//! A service behind a gate, and the callers that park on it.

use std::sync::Arc;
use std::task::Poll;

use seawall_core::internal::{Gated, WhenShut};
use seawall_core::{BoxError, Boxed};
use tokio::time::{Instant, advance, timeout};
use tokio_test::task::spawn;
use tokio_test::{assert_pending, assert_ready_err, assert_ready_ok};
use tower_test::mock::{self, Handle, Mock};

use crate::door::Door;
use crate::door::Heard::{Admit, InnerFailed, Refuse};
use crate::{is_rejection, rejected, secs};

type Service = Gated<Mock<(), ()>, Boxed, Door>;

/// Its inner service is ready for `calls` calls.
fn gated(door: &Arc<Door>, when_shut: WhenShut, calls: u64) -> (Service, Handle<(), ()>) {
    let (inner, mut handle) = mock::pair();
    handle.allow(calls);
    (Gated::new(inner, Boxed::new(), Arc::clone(door), when_shut), handle)
}

fn ready(service: &mut Service) -> impl Future<Output = Result<(), BoxError>> {
    std::future::poll_fn(|cx| service.poll_ready(cx))
}

fn poll_ready(service: &mut Service) -> Poll<Result<(), BoxError>> {
    spawn(ready(service)).poll()
}

#[tokio::test(start_paused = true)]
async fn the_inner_services_readiness_is_good_for_one_call() {
    let door = Door::open();
    let (mut service, _handle) = gated(&door, WhenShut::Reject, 1);
    assert_ready_ok!(poll_ready(&mut service));
    let _sent = service.call(());
    assert!(is_rejection(service.call(()).await));
    assert_eq!(door.heard(), [Admit, Refuse]);

    let (mut service, _handle) = gated(&door, WhenShut::Reject, 1);
    assert_ready_ok!(poll_ready(&mut service));
    assert_eq!([(); 2].map(|()| service.take_readiness()), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_shut_gate_leaves_the_inner_service_alone_until_it_clears() {
    let door = Door::open();
    door.shut_for(1);
    let (mut service, mut handle) = gated(&door, WhenShut::Reject, 1);
    handle.send_error("polled");
    assert_ready_ok!(poll_ready(&mut service));
    assert!(is_rejection(service.call(()).await));

    assert_ready_ok!(poll_ready(&mut service));
    advance(secs(1)).await;
    assert_eq!(service.call(()).await.unwrap_err().to_string(), "polled");
    assert_eq!(door.heard(), [Refuse, InnerFailed]);
}

#[tokio::test(start_paused = true)]
async fn a_readiness_error_is_a_failure_unless_it_is_a_rejection() {
    let errors: [BoxError; 2] = ["down".into(), rejected().into()];
    for (error, heard) in errors.into_iter().zip([&[InnerFailed][..], &[]]) {
        let door = Door::open();
        let (mut service, mut handle) = gated(&door, WhenShut::Reject, 0);
        handle.send_error(error);
        assert_ready_err!(poll_ready(&mut service));
        assert_eq!(door.heard(), heard);
    }
}

#[tokio::test(start_paused = true)]
async fn every_parked_caller_is_woken_when_the_gate_shuts() {
    let door = Door::open();
    let mut services = [(); 2].map(|()| gated(&door, WhenShut::Reject, 0));
    let mut callers = services.each_mut().map(|(service, _)| spawn(ready(service)));
    callers.iter_mut().for_each(|caller| assert_pending!(caller.poll()));

    door.shut_for(1);
    for mut caller in callers {
        assert!(caller.is_woken());
        assert_ready_ok!(caller.poll());
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_does_not_park_on_a_gate_that_shut_as_it_registered() {
    let door = Door::open();
    door.shut_as_a_caller_parks();
    let (mut service, _handle) = gated(&door, WhenShut::Reject, 0);
    assert_ready_ok!(poll_ready(&mut service));
    assert!(is_rejection(service.call(()).await));
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_is_ready_or_gone_is_forgotten() {
    let door = Door::open();
    let (mut service, mut handle) = gated(&door, WhenShut::Reject, 1);
    assert_ready_ok!(poll_ready(&mut service));
    assert!(!door.is_watched());
    let _sent = service.call(());
    assert_pending!(poll_ready(&mut service));
    assert!(door.is_watched());
    handle.allow(1);
    assert_ready_ok!(poll_ready(&mut service));
    assert!(!door.is_watched());

    let (mut service, _handle) = gated(&door, WhenShut::Reject, 0);
    assert_pending!(poll_ready(&mut service));
    drop(service);
    assert!(!door.is_watched());
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_waits_is_ready_when_time_alone_opens_the_gate() {
    let (door, start) = (Door::open(), Instant::now());
    door.shut_for(5);
    let (mut service, _handle) = gated(&door, WhenShut::Wait, 1);
    timeout(secs(60), ready(&mut service)).await.unwrap().unwrap();
    assert_eq!(start.elapsed(), secs(5));
}
