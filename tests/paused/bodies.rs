//! How permits, verdicts and timeouts follow a streaming body.

use std::convert::Infallible;
use std::future::ready;

use http::Response;
use http_body::Body as _;
use http_body_util::BodyExt;
use seawall::protocol::TimesOut;
use seawall::{
    Axum, Body, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, HttpClient, Outcome,
    Reason, State, TimedOut, TimeoutLayer, Trip,
};
use seawall_tests::{Feed, HOUR, breaker, feed, ms, reason, record, results, secs, text};
use tokio::time::{Instant, advance, sleep};
use tower::{ServiceBuilder, ServiceExt};

struct Stack {
    breaker: CircuitBreaker,
    bulkhead: Bulkhead,
}

impl Stack {
    fn new() -> Self {
        Self { breaker: breaker(100, HOUR), bulkhead: Bulkhead::new("test", 2) }
    }

    /// Has `response` come back through a breaker, a bulkhead and a timeout of 20 s.
    async fn pass<P, R>(&self, protocol: P, response: Response<Body>) -> Result<R, P::Error>
    where
        P: TimesOut<Response<Body>, Infallible, Response = R>,
        P: seawall::protocol::Wraps<R, <P as seawall::Protocol>::Error, Response = R>,
    {
        ServiceBuilder::new()
            .layer(CircuitBreakerLayer::new(protocol.clone(), self.breaker.clone()))
            .layer(BulkheadLayer::new(protocol.clone(), self.bulkhead.clone()))
            .layer(TimeoutLayer::new(protocol, secs(20)))
            .service_fn(|response| ready(Ok::<_, Infallible>(response)))
            .oneshot(response)
            .await
    }

    async fn stream(&self, head: http::response::Builder) -> (Feed, Response<Body>) {
        let (writer, body) = feed();
        (writer, self.pass(HttpClient::new(), head.body(body).unwrap()).await.unwrap())
    }

    /// Calls in flight, successes and failures.
    fn state(&self) -> (usize, u64, u64) {
        let (successes, failures) = results(&self.breaker);
        (self.bulkhead.in_flight(), successes, failures)
    }
}

#[tokio::test(start_paused = true)]
async fn a_streaming_body_holds_its_permit() {
    let stack = Stack::new();
    let (first, second) =
        (stack.stream(Response::builder()).await, stack.stream(Response::builder()).await);
    let third = stack.pass(HttpClient::new(), Response::default()).await;
    assert_eq!(reason(&third), Some(Reason::Full));

    drop((first, second));
    assert_eq!(stack.state(), (0, 2, 0));
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_ending_frees_the_permit_while_the_body_is_still_held() {
    type Ending = fn(Feed) -> Option<Feed>;
    let endings: [(Option<u32>, Ending, _); 4] = [
        (None, |_| None, (0, 1, 0)),
        (None, |writer| Some(writer).inspect(|writer| writer.trailer("x-sum", "1")), (0, 1, 0)),
        (Some(5), |writer| Some(writer).inspect(|writer| writer.data("lo")), (0, 1, 0)),
        (None, |writer| Some(writer).inspect(Feed::fail), (0, 0, 1)),
    ];
    for (length, end, expected) in endings {
        let stack = Stack::new();
        let head = length
            .into_iter()
            .fold(Response::builder(), |head, n| head.header("content-length", n));
        let (writer, mut response) = stack.stream(head).await;
        writer.data("hel");
        response.frame().await;
        assert_eq!(stack.state(), (1, 0, 0));

        let _writer = end(writer);
        response.frame().await;
        assert_eq!(stack.state(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_with_no_body_ends_at_its_head() {
    let stack = Stack::new();
    for status in [101, 204, 304] {
        let _held = stack.stream(Response::builder().status(status)).await;
        assert_eq!(stack.bulkhead.in_flight(), 0);
    }
    let _held = stack.pass(HttpClient::new(), Response::default()).await;
    assert_eq!(stack.state(), (0, 4, 0));
}

#[tokio::test(start_paused = true)]
async fn a_failing_head_counts_at_once_and_holds_its_permit() {
    let stack = Stack::new();
    let (writer, response) = stack.stream(Response::builder().status(500)).await;
    assert_eq!(stack.state(), (1, 0, 1));
    drop(writer);
    text(response).await.unwrap();
    assert_eq!(stack.state(), (0, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn the_size_hint_and_the_end_are_forwarded() {
    let stack = Stack::new();
    let mut response = stack.pass(HttpClient::new(), Response::new("hello".into())).await.unwrap();
    assert_eq!((response.size_hint().exact(), response.is_end_stream()), (Some(5), false));
    response.frame().await;
    assert_eq!((response.size_hint().exact(), response.is_end_stream()), (Some(0), true));
    assert_eq!(stack.state(), (0, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_stalled_body_times_out_for_its_reader() {
    let (stack, start) = (Stack::new(), Instant::now());
    let (_writer, response) = stack.stream(Response::builder()).await;
    let error = text(response).await.unwrap_err();
    assert_eq!(TimedOut::find(&*error).unwrap().timeout(), secs(20));
    assert_eq!((start.elapsed(), stack.state()), (secs(20), (0, 0, 1)));
    assert_eq!(stack.breaker.snapshot().totals.timeouts, 1);
}

#[tokio::test(start_paused = true)]
async fn a_body_that_nobody_reads_lets_go_at_its_deadline() {
    let stack = Stack::new();
    let (writer, response) = stack.stream(Response::builder()).await;
    writer.data("the start, and then a stall");
    sleep(ms(20_001)).await;
    assert_eq!((stack.state(), writer.is_closed()), ((0, 0, 1), true));
    assert!(TimedOut::find(&*text(response).await.unwrap_err()).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_body_that_ended_in_time_does_not_time_out_later() {
    let stack = Stack::new();
    let mut response = stack.pass(HttpClient::new(), Response::new("hello".into())).await.unwrap();
    response.frame().await;
    sleep(HOUR).await;
    assert!(response.frame().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_servers_slow_reader_is_cut_off_without_blaming_the_handler() {
    let stack = Stack::new();
    let (writer, body) = feed();
    let mut response = stack.pass(Axum::new(), Response::new(body)).await.unwrap();
    writer.data("more than the client cares to read");
    response.frame().await;
    sleep(ms(20_001)).await;
    assert_eq!((stack.state(), writer.is_closed()), ((0, 1, 0), true));
}

#[tokio::test(start_paused = true)]
async fn a_servers_body_that_is_never_read_is_a_failure_only_if_it_has_nothing_to_send() {
    for (has_data, state) in [(true, (0, 1, 0)), (false, (0, 0, 1))] {
        let (stack, (writer, body)) = (Stack::new(), feed());
        let _unread = stack.pass(Axum::new(), Response::new(body)).await.unwrap();
        if has_data {
            writer.data("ready to send");
        }
        sleep(ms(20_001)).await;
        assert_eq!((stack.state(), writer.is_closed()), (state, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_body_that_panics_as_its_deadline_drops_it_spares_the_runtime() {
    struct Grenade;

    impl Drop for Grenade {
        fn drop(&mut self) {
            panic!("the body was told to panic");
        }
    }

    let (stack, (_writer, body), grenade) = (Stack::new(), feed(), Grenade);
    let body = Body::new(body.map_frame(move |frame| {
        let _held = &grenade;
        frame
    }));
    let response = stack.pass(HttpClient::new(), Response::new(body)).await.unwrap();
    sleep(ms(20_001)).await;
    assert_eq!(stack.state(), (0, 0, 1));
    assert!(TimedOut::find(&*text(response).await.unwrap_err()).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_servers_body_that_ends_short_is_a_failure() {
    let stack = Stack::new();
    let response = Response::builder().header("content-length", 9).body(feed().1).unwrap();
    text(stack.pass(Axum::new(), response).await.unwrap()).await.unwrap();
    assert_eq!(stack.state(), (0, 0, 1));
}

#[tokio::test(start_paused = true)]
async fn until_headers_leaves_an_event_stream_alone() {
    let stack = Stack::new();
    let (writer, body) = feed();
    let response =
        stack.pass(HttpClient::new().until_headers(), Response::new(body)).await.unwrap();
    assert_eq!(stack.state(), (0, 1, 0));
    sleep(HOUR).await;
    writer.data("event");
    drop(writer);
    assert_eq!(text(response).await.unwrap(), "event");
}

#[tokio::test(start_paused = true)]
async fn a_body_swapped_between_layers_takes_the_outer_permit() {
    let (inner, outer) = (Bulkhead::new("inner", 1), Bulkhead::new("outer", 1));
    let service = ServiceBuilder::new()
        .layer(BulkheadLayer::new(HttpClient::new(), outer.clone()))
        .map_response(|response: Response<Body>| response.map(|_| Body::from("swapped")))
        .layer(BulkheadLayer::new(HttpClient::new(), inner.clone()))
        .service_fn(async |()| Ok::<_, Infallible>(Response::new(Body::from("original"))));
    let response = service.oneshot(()).await.unwrap();
    assert_eq!((inner.in_flight(), outer.in_flight()), (0, 1));
    assert_eq!((text(response).await.unwrap().as_str(), outer.in_flight()), ("swapped", 0));
}

#[tokio::test(start_paused = true)]
async fn latency_and_overdue_are_measured_to_the_head() {
    let trip = Trip::rate(1.0, seawall::Window::calls(1)).or_slow(secs(1), 1.0);
    let breaker =
        CircuitBreaker::builder("test").trip(trip).overdue_after(secs(1)).build().unwrap();
    let stack = Stack { breaker, ..Stack::new() };
    let (writer, response) = stack.stream(Response::builder()).await;
    advance(secs(10)).await;
    drop(writer);
    text(response).await.unwrap();
    assert_eq!((stack.state(), stack.breaker.snapshot().totals.opened), ((0, 1, 0), 0));
}

#[tokio::test(start_paused = true)]
async fn a_trial_that_answers_404_closes_the_breaker() {
    let stack = Stack { breaker: breaker(20, secs(1)), ..Stack::new() };
    for _ in 0..20 {
        stack.stream(Response::builder().status(500)).await;
    }
    assert_eq!(stack.breaker.state(), State::Open);
    advance(secs(1)).await;
    stack.stream(Response::builder().status(404)).await;
    assert_eq!(stack.breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_trial_still_streaming_when_its_lease_ends_closes_the_breaker() {
    let stack = Stack { breaker: breaker(1, secs(1)), ..Stack::new() };
    record(&stack.breaker, Outcome::Failure);
    advance(secs(1)).await;
    let _streaming = stack.stream(Response::builder()).await;
    advance(ms(4_999)).await;
    assert_eq!(stack.breaker.state(), State::HalfOpen);
    advance(ms(1)).await;
    assert_eq!(stack.breaker.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_small_body_that_came_in_time_can_be_read_late() {
    let stack = Stack::new();
    let (writer, response) = stack.stream(Response::builder()).await;
    writer.data("hel");
    writer.data("lo");
    drop(writer);
    sleep(HOUR).await;
    assert_eq!(stack.state(), (0, 1, 0));
    assert_eq!(text(response).await.unwrap(), "hello");
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_falls_behind_times_out_without_blaming_the_dependency() {
    for (started, unread, failures) in [(false, 100_000, 0), (true, 1, 0), (true, 0, 1)] {
        let stack = Stack::new();
        let (writer, mut response) = stack.stream(Response::builder()).await;
        if started {
            writer.data("first");
            response.frame().await;
        }
        writer.data(vec![0; unread]);
        sleep(ms(20_001)).await;
        assert_eq!(stack.state(), (0, 1 - failures, failures));
        assert!(TimedOut::find(&*text(response).await.unwrap_err()).is_some());
    }
}
