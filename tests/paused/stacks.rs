//! Whole stacks under `Boxed` and `Typed`, which must be movable into `tokio::spawn`.

use seawall::{
    BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, FallbackLayer,
    Outcome, Reason, Rejectable, Rejected, TimedOut, TimeoutLayer, Typed,
};
use seawall_tests::{Backend, Do, HOUR, breaker, results, secs};
use tower::{Layer, Service, ServiceBuilder, ServiceExt};

#[derive(Debug)]
pub(crate) enum DbError {
    Rejected(Rejected),
    TimedOut,
    NoRows,
}

impl From<Rejected> for DbError {
    fn from(rejected: Rejected) -> Self {
        Self::Rejected(rejected)
    }
}

impl From<TimedOut> for DbError {
    fn from(_: TimedOut) -> Self {
        Self::TimedOut
    }
}

impl Rejectable for DbError {
    fn rejected(&self) -> Option<&Rejected> {
        if let Self::Rejected(rejected) = self { Some(rejected) } else { None }
    }

    fn is_timeout(&self) -> bool {
        matches!(self, Self::TimedOut)
    }
}

#[tokio::test(start_paused = true)]
async fn a_stack_of_every_layer_moves_into_a_task() {
    let p = Boxed::new().classify(|_: &Result<usize, BoxError>| None);
    let mut service = ServiceBuilder::new()
        .layer(FallbackLayer::new(p.clone(), |failure| async move { failure.into_result() }))
        .layer(FallbackLayer::with_request(p.clone(), |_: &Do| 7, |n, _| async move { Ok(n) }))
        .layer(FallbackLayer::last_good(p.clone(), |request: &Do| *request))
        .layer(FallbackLayer::secondary(p.clone(), |request: &Do| *request, Backend::default()))
        .layer(CircuitBreakerLayer::new(p.clone(), CircuitBreaker::new("test")))
        .layer(BulkheadLayer::new(p.clone(), Bulkhead::new("outer", 9)).queue(1, HOUR))
        .layer(BulkheadLayer::new(p.clone(), Bulkhead::new("inner", 9)))
        .layer(TimeoutLayer::new(p, HOUR))
        .service(Backend::default());

    let answers = tokio::spawn(async move {
        let first = service.ready().await?.call(Do::OK).await?;
        Ok::<_, BoxError>((first, service.oneshot(Do::ERR).await?))
    });
    assert_eq!(answers.await.unwrap().unwrap(), (1, 7));
}

#[tokio::test(start_paused = true)]
async fn run_moves_into_a_task() {
    let (breaker, bulkhead) = (CircuitBreaker::new("test"), Bulkhead::new("test", 1));
    let answer = tokio::spawn(async move {
        let text = String::from("42");
        breaker.run(Boxed::new(), bulkhead.run(Boxed::new(), async { text.parse::<u8>() })).await
    });
    assert_eq!(answer.await.unwrap().unwrap(), 42);
}

#[tokio::test(start_paused = true)]
async fn typed_keeps_the_users_error_through_every_layer() {
    let (breaker, bulkhead) = (breaker(1, HOUR), Bulkhead::new("test", 1));
    let p = Typed::<DbError>::new()
        .classify(|result| matches!(result, Err(DbError::NoRows)).then_some(Outcome::Success));
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(p.clone(), breaker.clone()))
        .layer(BulkheadLayer::new(p.clone(), bulkhead.clone()))
        .layer(TimeoutLayer::new(p.clone(), secs(1)))
        .service(Backend::default().map_err(|_| DbError::NoRows));
    let ask = async |request| service.clone().oneshot(request).await.unwrap_err();
    let why = |error: DbError| error.rejected().map(Rejected::reason);

    assert!(matches!(ask(Do::ERR).await, DbError::NoRows));
    let permit = bulkhead.try_acquire().unwrap();
    assert_eq!(why(ask(Do::OK).await), Some(Reason::Full));
    drop(permit);
    assert!(matches!(ask(Do::Hang).await, DbError::TimedOut));
    assert_eq!(why(ask(Do::OK).await), Some(Reason::Open));
    assert_eq!((results(&breaker), breaker.snapshot().totals.timeouts), ((1, 1), 1));

    let fallback = FallbackLayer::new(p, |_| async { Ok(0) }).layer(service);
    assert_eq!(fallback.oneshot(Do::OK).await.unwrap(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_of_the_longest_duration_never_fires() {
    let service =
        TimeoutLayer::new(Boxed::new(), std::time::Duration::MAX).layer(Backend::default());
    service.oneshot(Do::Succeed(HOUR * 24)).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_timeout_frees_what_the_call_held_at_once() {
    let bulkhead = Bulkhead::new("test", 1);
    let service = ServiceBuilder::new()
        .layer(TimeoutLayer::new(Boxed::new(), secs(1)))
        .layer(BulkheadLayer::new(Boxed::new(), bulkhead.clone()))
        .service(Backend::default());
    let mut kept = Box::pin(service.ready_oneshot().await.unwrap().call(Do::Hang));
    let error = kept.as_mut().await.unwrap_err();
    assert!(TimedOut::find(&*error).is_some() && Rejected::find(&*error).is_none());
    assert_eq!(bulkhead.in_flight(), 0);
}
