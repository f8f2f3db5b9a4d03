//! The bulkhead and its queue around a service.

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::join_all;
use seawall::{Boxed, Bulkhead, BulkheadLayer, Reason};
use seawall_tests::{Backend, Do, HOUR, ms, reason, secs};
use tokio::time::Instant;
use tower::{Layer, Service, ServiceExt};

#[tokio::test(start_paused = true)]
async fn a_permit_comes_back_however_the_call_ends() {
    async fn end_calls<S: Service<Do, Error: std::fmt::Debug>>(
        mut service: S,
        bulkhead: &Bulkhead,
    ) {
        for request in [Do::OK, Do::ERR, Do::Panic] {
            let call = service.ready().await.unwrap().call(request);
            assert_eq!(bulkhead.in_flight(), 1);
            let mut kept = Box::pin(AssertUnwindSafe(call).catch_unwind());
            assert_eq!(kept.as_mut().await.is_err(), request == Do::Panic);
            assert_eq!(bulkhead.in_flight(), 0, "{request:?}");
        }
        drop(service.ready().await.unwrap().call(Do::Hang));
        assert!(service.ready().await.unwrap().call(Do::Hang).now_or_never().is_none());
        let _only = bulkhead.try_acquire().unwrap();
        assert!(bulkhead.try_acquire().is_err());
    }

    let bulkhead = Bulkhead::new("test", 1);
    let layer = BulkheadLayer::new(Boxed::new(), bulkhead.clone());
    end_calls(layer.layer(Backend::default()), &bulkhead).await;
    end_calls(layer.queue(1, HOUR).layer(Backend::default()), &bulkhead).await;
}

#[tokio::test(start_paused = true)]
async fn waiters_that_time_out_lose_no_permit() {
    for hold in [ms(100), ms(10)] {
        let bulkhead = Bulkhead::new("test", 8);
        let layer = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).queue(100, ms(10));
        let service = layer.layer(Backend::default());
        let calls = (0..16).map(|_| tokio::spawn(service.clone().oneshot(Do::Succeed(hold))));
        let answers: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();

        let late = answers.iter().filter(|answer| reason(answer) == Some(Reason::QueueTimeout));
        assert!(hold == ms(10) || late.count() == 8);
        let permits: Vec<_> = (0..9).filter_map(|_| bulkhead.try_acquire().ok()).collect();
        assert_eq!(permits.len(), 8);
    }
}

#[tokio::test(start_paused = true)]
async fn queued_calls_run_in_order_as_permits_come_free() {
    let (bulkhead, start) = (Bulkhead::new("test", 3), Instant::now());
    let layer = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).queue(100, HOUR);
    let service = layer.layer(Backend::default());
    let calls: Vec<_> =
        (0..6).map(|_| tokio::spawn(service.clone().oneshot(Do::Succeed(secs(3))))).collect();

    tokio::time::sleep(secs(1)).await;
    assert_eq!((bulkhead.in_flight(), bulkhead.snapshot().waiting), (3, 3));
    let numbers: Vec<_> =
        join_all(calls).await.into_iter().map(|call| call.unwrap().unwrap()).collect();
    assert_eq!((numbers, start.elapsed()), (vec![1, 2, 3, 4, 5, 6], secs(6)));
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_rejects_at_once() {
    let layer = BulkheadLayer::new(Boxed::new(), Bulkhead::new("test", 1)).queue(1, HOUR);
    let mut service = layer.layer(Backend::default());
    let _running = service.ready().await.unwrap().call(Do::Hang);
    let _waiting = service.ready().await.unwrap().call(Do::Hang);
    assert_eq!(reason(&service.oneshot(Do::OK).now_or_never().unwrap()), Some(Reason::Full));
}

#[test]
fn rejecting_at_once_needs_no_runtime() {
    let service =
        BulkheadLayer::new(Boxed::new(), Bulkhead::new("test", 0)).layer(Backend::default());
    assert_eq!(reason(&service.oneshot(Do::OK).now_or_never().unwrap()), Some(Reason::Full));
}

#[tokio::test(start_paused = true)]
async fn a_queue_that_was_ready_only_to_reject_does_not_call_an_unready_service() {
    use tower::{Service, ServiceExt};

    let bulkhead = Bulkhead::new("maps", 1);
    let layer = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).queue(0, seawall_tests::HOUR);
    let mut service = tower::Layer::layer(&layer, seawall_tests::Strict::new(Backend::default()));
    let held = bulkhead.try_acquire().unwrap();
    service.ready().await.unwrap();
    drop(held);
    assert_eq!(service.call(Do::OK).await.unwrap(), 1);
}
