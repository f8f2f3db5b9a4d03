//! What `poll_ready` does in each state.

use futures::future::join_all;
use seawall::{
    Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, FallbackLayer, Outcome,
    Reason, State, TimeoutLayer,
};
use seawall_tests::{Backend, Do, HOUR, Strict, breaker, ms, reason, record, results, secs};
use tokio::time::advance;
use tower::buffer::Buffer;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_test::mock::{self, Handle, Mock};

fn unready() -> (Mock<(), ()>, Handle<(), ()>) {
    let (service, mut handle) = mock::pair();
    handle.allow(0);
    (service, handle)
}

#[tokio::test(start_paused = true)]
async fn a_buffer_survives_an_open_breaker() {
    let breaker = breaker(1, secs(5));
    record(&breaker, Outcome::Failure);
    let (inner, mut handle) = unready();
    let buffer = Buffer::new(CircuitBreakerLayer::new(Boxed::new(), breaker).layer(inner), 8);

    let answers = join_all((0..100).map(|_| buffer.clone().oneshot(()))).await;
    assert!(answers.iter().all(|answer| reason(answer) == Some(Reason::Open)));

    advance(secs(5)).await;
    handle.allow(1);
    let answer = async { handle.next_request().await.unwrap().1.send_response(()) };
    tokio::join!(buffer.oneshot(()), answer).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_breaker_that_opens_after_poll_ready_rejects_the_call() {
    let (breaker, backend) = (breaker(1, HOUR), Backend::default());
    let mut service =
        CircuitBreakerLayer::new(Boxed::new(), breaker.clone()).layer(backend.clone());
    service.ready().await.unwrap();
    record(&breaker, Outcome::Failure);
    assert_eq!((reason(&service.call(Do::OK).await), backend.calls()), (Some(Reason::Open), 0));
}

#[tokio::test(start_paused = true)]
async fn a_gate_that_clears_after_poll_ready_never_calls_an_unready_service() {
    let (breaker, bulkhead) = (breaker(1, HOUR), Bulkhead::new("test", 0));
    record(&breaker, Outcome::Failure);
    let strict = || Strict::new(Backend::default());
    let mut broken = CircuitBreakerLayer::new(Boxed::new(), breaker.clone()).layer(strict());
    let layer = BulkheadLayer::new(Boxed::new(), bulkhead.clone());
    let (mut unready, mut ready) = (layer.layer(strict()), layer.layer(Backend::default()));
    broken.ready().await.unwrap();
    unready.ready().await.unwrap();
    ready.ready().await.unwrap();

    breaker.reset();
    bulkhead.set_limit(1);
    assert_eq!(reason(&broken.call(Do::OK).await), Some(Reason::Open));
    assert_eq!(reason(&unready.call(Do::OK).await), Some(Reason::Full));
    ready.call(Do::OK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_readiness_error_is_a_failure_and_falls_back() {
    let (breaker, (inner, mut handle)) = (breaker(1, HOUR), unready());
    handle.send_error("connection lost");
    let service = ServiceBuilder::new()
        .layer(FallbackLayer::new(Boxed::new(), |failure| async move {
            assert_eq!(failure.into_result().unwrap_err().to_string(), "connection lost");
            Ok(())
        }))
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
        .service(inner);
    service.oneshot(()).await.unwrap();
    assert_eq!((results(&breaker), breaker.state()), ((0, 1), State::Open));
}

#[tokio::test(start_paused = true)]
async fn idle_ready_clones_hold_no_permit() {
    let bulkhead = Bulkhead::new("test", 2);
    let service = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).layer(Backend::default());
    let _idle = (service.clone().ready_oneshot().await, service.clone().ready_oneshot().await);
    assert_eq!(bulkhead.in_flight(), 0);
    service.oneshot(Do::OK).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_waiter_gives_up_the_readiness_that_its_handle_held() {
    let bulkhead = Bulkhead::new("test", 1);
    let inner = tower::limit::ConcurrencyLimit::new(Backend::default(), 1);
    let mut service =
        BulkheadLayer::new(Boxed::new(), bulkhead.clone()).queue(1, HOUR).layer(inner);
    service.ready().await.unwrap();
    let permit = bulkhead.try_acquire().unwrap();
    let waiter = service.call(Do::OK);

    drop(permit);
    tokio::time::timeout(secs(1), waiter).await.expect("the idle handle holds the slot").unwrap();
}

#[tokio::test(start_paused = true)]
async fn no_layer_calls_an_unready_service() {
    async fn drive<L: Layer<Strict<Backend>>>(layer: L) -> usize
    where
        L::Service: Service<Do, Error: std::fmt::Debug> + Clone,
    {
        let mut service = layer.layer(Strict::new(Backend::default()));
        let mut calls = Vec::new();
        for request in [Do::Succeed(ms(5)), Do::Fail(ms(5)), Do::Succeed(ms(5))] {
            calls.push(service.ready().await.unwrap().call(request));
        }
        let late = service.clone().oneshot(Do::OK);
        let answers = join_all(calls).await.into_iter().chain([late.await]);
        answers.filter(Result::is_ok).count()
    }

    let p = Boxed::new();
    let spare = Strict::new(service_fn(async |()| Ok::<_, seawall::BoxError>(0)));
    assert_eq!(drive(CircuitBreakerLayer::new(p, CircuitBreaker::new("test"))).await, 3);
    assert_eq!(drive(BulkheadLayer::new(p, Bulkhead::new("test", 2))).await, 2);
    assert_eq!(drive(BulkheadLayer::new(p, Bulkhead::new("test", 1)).queue(9, HOUR)).await, 3);
    assert_eq!(drive(TimeoutLayer::new(p, HOUR)).await, 3);
    assert_eq!(drive(FallbackLayer::new(p, |_| async { Ok(0) })).await, 4);
    assert_eq!(drive(FallbackLayer::secondary(p, |_: &Do| (), spare)).await, 4);
}
