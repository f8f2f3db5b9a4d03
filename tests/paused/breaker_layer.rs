//! The breaker around a service, alone and with the other layers.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use seawall::service::CircuitBreakerService;
use seawall::{
    BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Outcome, Reason,
    State, TimeoutLayer,
};
use seawall_tests::{Backend, Do, HOUR, Logs, breaker, ms, reason, record, results, secs};
use tokio::time::{Instant, advance, sleep, timeout};
use tower::{Layer, Service, ServiceBuilder, ServiceExt};

fn behind(breaker: &CircuitBreaker, backend: &Backend) -> CircuitBreakerService<Backend, Boxed> {
    CircuitBreakerLayer::new(Boxed::new(), breaker.clone()).layer(backend.clone())
}

async fn half_open() -> CircuitBreaker {
    let breaker = breaker(1, secs(1));
    record(&breaker, Outcome::Failure);
    advance(secs(1)).await;
    breaker
}

/// Starts one call every millisecond, and returns how long the breaker stayed closed.
async fn time_to_open<S>(
    breaker: &CircuitBreaker,
    service: S,
    within: Duration,
    request: impl Fn(Duration) -> Do,
) -> Option<Duration>
where
    S: Service<Do, Response: Send, Error: Send, Future: Send> + Clone + Send + 'static,
{
    let start = Instant::now();
    while start.elapsed() < within {
        if breaker.state() != State::Closed {
            return Some(start.elapsed());
        }
        tokio::spawn(service.clone().oneshot(request(start.elapsed())));
        sleep(ms(1)).await;
    }
    None
}

#[tokio::test(start_paused = true)]
async fn a_closed_breaker_runs_calls_concurrently() {
    let service = behind(&CircuitBreaker::new("test"), &Backend::default());
    let start = Instant::now();
    let answers = join_all((0..50).map(|_| service.clone().oneshot(Do::Succeed(ms(100))))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(start.elapsed(), ms(100));
}

#[tokio::test(start_paused = true)]
async fn the_default_opens_for_one_slowly_failing_caller() {
    let breaker = CircuitBreaker::new("test");
    let service = behind(&breaker, &Backend::default());
    let start = Instant::now();
    while reason(&service.clone().oneshot(Do::Fail(secs(1))).await).is_none() {
        assert!(start.elapsed() <= secs(7));
    }
    assert_eq!(start.elapsed(), secs(6));
}

#[tokio::test(start_paused = true)]
async fn only_the_trials_get_through_as_the_cooldown_ends() {
    let builder = CircuitBreaker::builder("test").trip(seawall::Trip::consecutive(1));
    let (breaker, backend) = (builder.trial_calls(3).build().unwrap(), Backend::default());
    record(&breaker, Outcome::Failure);
    advance(secs(1)).await;

    let mut clones = vec![behind(&breaker, &backend); 100];
    for clone in &mut clones {
        clone.ready().await.unwrap();
    }
    let _calls: Vec<_> = clones.iter_mut().map(|clone| clone.call(Do::Hang)).collect();

    let totals = breaker.snapshot().totals;
    assert_eq!((backend.calls(), totals.rejected, totals.half_opened), (3, 97, 1));
}

#[tokio::test(start_paused = true)]
async fn a_dropped_trial_frees_its_slot() {
    for polled in [false, true] {
        let breaker = half_open().await;
        let mut service = behind(&breaker, &Backend::default());
        let mut trial = tokio_test::task::spawn(service.ready().await.unwrap().call(Do::Hang));
        assert!(!polled || trial.poll().is_pending());
        assert_eq!(reason(&service.clone().oneshot(Do::OK).await), Some(Reason::Open));
        drop(trial);

        service.oneshot(Do::OK).await.unwrap();
        assert_eq!((breaker.state(), breaker.snapshot().totals.cancelled), (State::Closed, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_panicking_classifier_does_not_pin_the_trial() {
    let breaker = half_open().await;
    let protocol = Boxed::new().classify(|result: &Result<usize, BoxError>| {
        assert!(!matches!(result, Ok(1)), "the classifier panics on the first call");
        None
    });
    let mut service = CircuitBreakerLayer::new(protocol, breaker.clone()).layer(Backend::default());

    let mut call = AssertUnwindSafe(service.ready().await.unwrap().call(Do::OK)).catch_unwind();
    assert!((&mut call).await.is_err());
    service.oneshot(Do::OK).await.unwrap();
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_panic_fails_its_own_call_and_not_its_neighbours() {
    let breaker = CircuitBreaker::new("test");
    let service = behind(&breaker, &Backend::default());
    let both = futures::future::join(service.clone().oneshot(Do::Hang), service.oneshot(Do::Panic));

    assert!(tokio::spawn(both).await.unwrap_err().is_panic());
    let totals = breaker.snapshot().totals;
    assert_eq!((totals.failures, totals.cancelled), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn overdue_calls_open_it_unless_their_callers_leave_first() {
    for (patience, opens) in [(HOUR, true), (secs(2), true), (ms(10), false)] {
        let breaker = CircuitBreaker::builder("test").overdue_after(secs(1)).build().unwrap();
        let outside = tower::timeout::Timeout::new(behind(&breaker, &Backend::default()), patience);
        let opened = time_to_open(&breaker, outside, secs(5), |_| Do::Hang).await;
        assert_eq!(opened, opens.then_some(ms(1254)), "callers wait {patience:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_hang_behind_a_full_bulkhead_opens_it_on_the_first_wave() {
    let breaker = CircuitBreaker::new("test");
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
        .layer(BulkheadLayer::new(Boxed::new(), Bulkhead::new("test", 100)))
        .layer(TimeoutLayer::new(Boxed::new(), secs(10)))
        .service(Backend::default());
    let opened = time_to_open(&breaker, service, secs(11), |_| Do::Hang).await.unwrap();
    assert!(opened >= ms(10_250) && opened <= ms(10_500), "{opened:?}");
}

#[tokio::test(start_paused = true)]
async fn towers_own_timeout_counts_as_a_timeout() {
    let breaker = CircuitBreaker::new("test");
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
        .timeout(secs(1))
        .service(Backend::default());
    join_all((0..5).map(|_| service.clone().oneshot(Do::Hang))).await;
    advance(ms(250)).await;
    assert_eq!((breaker.state(), breaker.snapshot().totals.timeouts), (State::Open, 5));
}

#[tokio::test(start_paused = true)]
async fn a_short_stretch_of_hung_calls_leaves_it_closed() {
    let breaker = CircuitBreaker::new("test");
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
        .layer(TimeoutLayer::new(Boxed::new(), secs(1)))
        .service(Backend::default());
    let blip = |at| if (ms(500)..ms(600)).contains(&at) { Do::Hang } else { Do::Succeed(ms(20)) };
    assert_eq!(time_to_open(&breaker, service, secs(4), blip).await, None);
    assert_eq!(breaker.snapshot().totals.timeouts, 100);
}

#[tokio::test(start_paused = true)]
async fn a_full_bulkhead_does_not_trip_it() {
    let breaker = breaker(3, HOUR);
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(Boxed::new(), breaker.clone()))
        .layer(BulkheadLayer::new(Boxed::new(), Bulkhead::new("test", 2)))
        .service(Backend::default());
    let answers = join_all((0..10).map(|_| service.clone().oneshot(Do::Succeed(ms(10))))).await;

    assert_eq!(answers.iter().filter(|answer| reason(answer) == Some(Reason::Full)).count(), 8);
    assert_eq!((results(&breaker), breaker.state()), ((2, 0), State::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_full_bulkhead_does_not_close_it() {
    let breaker = half_open().await;
    let lenient = Boxed::new().classify(|_: &Result<usize, BoxError>| Outcome::Success);
    let service = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(lenient, breaker.clone()))
        .layer(BulkheadLayer::new(Boxed::new(), Bulkhead::new("test", 0)))
        .service(Backend::default());
    assert_eq!(reason(&service.oneshot(Do::OK).await), Some(Reason::Full));
    assert_eq!(breaker.state(), State::HalfOpen);
}

#[tokio::test(start_paused = true)]
async fn a_loop_of_rejections_lets_other_tasks_run() {
    let (breaker, bulkhead) = (breaker(1, HOUR), Bulkhead::new("test", 0));
    record(&breaker, Outcome::Failure);
    let service = behind(&breaker, &Backend::default());
    let ok = || async { Ok::<_, BoxError>(()) };

    for way in 0..4 {
        let ran = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&ran);
        tokio::spawn(async move { flag.store(true, Ordering::SeqCst) });
        for _ in 0..1000 {
            assert!(match way {
                0 => service.clone().oneshot(Do::OK).await.is_err(),
                1 => breaker.run(Boxed::new(), ok()).await.is_err(),
                2 => bulkhead.run(Boxed::new(), ok()).await.is_err(),
                _ => bulkhead.acquire(0, HOUR).await.is_err(),
            });
        }
        assert!(ran.load(Ordering::SeqCst), "way {way}");
    }
}

#[tokio::test(start_paused = true)]
async fn run_borrows_and_asks_only_when_polled() {
    let breaker = half_open().await;
    let name = String::from("maps");
    let _unpolled = breaker.run(Boxed::new(), std::future::pending::<Result<(), BoxError>>());
    let length = breaker.run(Boxed::new(), async { Ok::<_, BoxError>(name.len()) });
    assert_eq!(timeout(HOUR, length).await.unwrap().unwrap(), 4);
    assert_eq!(breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn an_outage_logs_its_transitions_and_not_its_rejections() {
    let logs = Logs::capture(tracing::Level::INFO);
    let breaker = breaker(1, HOUR);
    let service = behind(&breaker, &Backend::default());
    for _ in 0..100 {
        service.clone().oneshot(Do::ERR).await.unwrap_err();
    }
    let text = logs.text();
    assert_eq!(text.lines().count(), 1, "{text}");
    assert!(text.contains("WARN") && text.contains("circuit breaker opened"), "{text}");
    assert!(text.contains(r#"name="test" from=closed to=open cause=consecutive"#), "{text}");
}
