//! The layer over a service that is not ready.

use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use seawall_breaker::{CircuitBreaker, CircuitBreakerLayer, State, Trip};
use seawall_core::{BoxError, Boxed, Reason, Rejected};
use tokio::time::{Instant, timeout};
use tokio_test::task::spawn;
use tokio_test::{assert_pending, assert_ready, assert_ready_ok};
use tower::{Layer, Service, ServiceExt};
use tower_test::mock::{self, Handle, Mock};

use crate::{F, S, builder, ms, record};

fn unready() -> (Mock<(), ()>, Handle<(), ()>) {
    let (service, mut handle) = mock::pair();
    handle.allow(0);
    (service, handle)
}

fn reason(result: &Result<(), BoxError>) -> Option<Reason> {
    Rejected::find(&**result.as_ref().err()?).map(|rejected| rejected.reason())
}

fn touchy() -> CircuitBreaker {
    builder(Trip::consecutive(1)).build().unwrap()
}

fn layer(breaker: &CircuitBreaker) -> CircuitBreakerLayer<Boxed> {
    CircuitBreakerLayer::new(Boxed::new(), breaker.clone())
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_rejects_without_polling_the_inner_service() {
    let (breaker, (inner, mut handle)) = (touchy(), unready());
    record(&breaker, 1, F);
    // Polling the inner service would consume this error.
    handle.send_error("polled");
    let service = layer(&breaker).layer(inner);

    for _ in 0..100 {
        assert_eq!(reason(&service.clone().oneshot(()).await), Some(Reason::Open));
    }
    breaker.reset();
    assert_eq!(service.oneshot(()).await.unwrap_err().to_string(), "polled");
    assert_eq!(breaker.state(), State::Open);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_closes_after_poll_ready_tries_the_call() {
    let (breaker, (inner, mut handle)) = (touchy(), mock::pair::<(), ()>());
    record(&breaker, 1, F);
    let mut service = layer(&breaker).layer(inner).ready_oneshot().await.unwrap();
    breaker.reset();
    let _call = service.call(());
    assert!(assert_ready!(handle.poll_request()).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_parked_caller_is_woken_and_rejected_when_the_breaker_opens() {
    let (breaker, (inner, _handle)) = (builder(Trip::consecutive(2)).build().unwrap(), unready());
    let mut call = spawn(layer(&breaker).layer(inner).oneshot(()));
    assert_pending!(call.poll());

    [S, F].into_iter().for_each(|outcome| record(&breaker, 1, outcome));
    assert!(!call.is_woken());
    record(&breaker, 1, F);
    assert!(call.is_woken());
    assert_eq!(reason(&call.await), Some(Reason::Open));
}

#[tokio::test(start_paused = true)]
async fn a_parked_caller_notices_an_overdue_call_with_no_other_traffic() {
    let breaker = builder(Trip::consecutive(1)).overdue_after(ms(2_000)).build().unwrap();
    let (inner, _handle) = unready();
    let parked = tokio::spawn(layer(&breaker).layer(inner).oneshot(()));
    tokio::task::yield_now().await;

    let (start, _hung) = (Instant::now(), breaker.try_acquire().unwrap());
    let answer = timeout(ms(60_000), parked).await.unwrap().unwrap();
    assert_eq!((reason(&answer), start.elapsed()), (Some(Reason::Open), ms(2_000)));
}

#[tokio::test(start_paused = true)]
async fn a_parked_caller_is_woken_and_rejected_when_shadow_mode_ends() {
    let (breaker, (inner, _handle)) = (touchy(), unready());
    record(&breaker, 1, F);
    breaker.set_shadow(true);
    let mut call = spawn(layer(&breaker).layer(inner).oneshot(()));
    assert_pending!(call.poll());
    assert!(breaker.snapshot().shadow && !call.is_woken());

    breaker.set_shadow(false);
    assert!(call.is_woken());
    assert_eq!(reason(&call.await), Some(Reason::Open));
}

#[tokio::test(start_paused = true)]
async fn wait_when_open_is_pending_until_a_trial_is_due() {
    let (breaker, start) = (touchy(), Instant::now());
    record(&breaker, 1, F);
    let inner = tower::service_fn(async |()| Ok::<_, BoxError>(()));
    let mut first = layer(&breaker).wait_when_open().layer(inner);
    let mut second = first.clone();

    let trial = timeout(ms(60_000), first.ready()).await.unwrap().unwrap().call(());
    assert_eq!(start.elapsed(), ms(5_000));

    let mut ready = spawn(second.ready());
    assert_pending!(ready.poll());
    trial.await.unwrap();
    assert!(ready.is_woken());
    assert_ready_ok!(ready.poll());
}

#[test]
fn a_service_that_is_dropped_leaves_no_waker_behind() {
    struct Task;

    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }

    let (breaker, (inner, handle), task) = (touchy(), unready(), Arc::new(Task));
    let mut service = layer(&breaker).layer(inner);
    let waker = Waker::from(Arc::clone(&task));
    assert_pending!(service.poll_ready(&mut Context::from_waker(&waker)));
    drop((service, handle, waker));
    assert_eq!(Arc::strong_count(&task), 1);
}
