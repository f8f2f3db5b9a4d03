//! Deadlines that calls share, and what the next hop is told of them.

use std::sync::{Arc, Mutex};

use http::{HeaderMap, Request, Response};
use seawall::{
    Body, BoxError, Boxed, CircuitBreakerLayer, Downstream, GrpcClient, HttpClient, Priority,
    Reason, Retries, Scope, State, TimedOut,
};
use seawall_tests::{Backend, Do, HOUR, breaker, feed, ms, reason, results, secs, text};
use tokio::time::{Instant, sleep};
use tower::{Layer, Service, ServiceExt, service_fn};

fn within(millis: u64) -> Scope {
    Scope::new().timeout(ms(millis))
}

fn seen() -> (Option<u128>, Priority) {
    (Scope::current().remaining().map(|left| left.as_millis()), Priority::current())
}

async fn call(maps: &Downstream, request: Do) -> Result<usize, BoxError> {
    maps.layer(Boxed::new()).layer(Backend::default()).oneshot(request).await
}

#[tokio::test(start_paused = true)]
async fn a_nested_scope_takes_the_earlier_deadline_and_inherits_the_priority() {
    for (inner, expected) in [
        (within(100), (Some(100), Priority::Low)),
        (within(900).priority(Priority::High), (Some(300), Priority::High)),
        (Scope::new().timeout(std::time::Duration::MAX), (Some(300), Priority::Low)),
        (Scope::detached(), (None, Priority::Low)),
        (Scope::detached().timeout(ms(900)), (Some(900), Priority::Low)),
    ] {
        let outer = within(300).priority(Priority::Low);
        let (inside, after) =
            outer.run(async { (inner.run(async { seen() }).await, seen()) }).await;
        assert_eq!((inside, after), (expected, (Some(300), Priority::Low)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_scope_reaches_no_other_task_unless_it_is_handed_over() {
    let spawns = async {
        let (bare, handed) =
            (tokio::spawn(async { seen() }), tokio::spawn(Scope::current().run(async { seen() })));
        [bare.await.unwrap(), handed.await.unwrap()]
    };
    let both = within(300).priority(Priority::High).run(spawns).await;
    assert_eq!(both, [(None, Priority::Normal), (Some(300), Priority::High)]);

    assert!(tokio::spawn(within(300).run(async { panic!("on purpose") })).await.is_err());
    assert_eq!(seen(), (None, Priority::Normal));
}

#[tokio::test(start_paused = true)]
async fn a_scope_bounds_its_calls_and_cancels_nothing_else() {
    let (maps, began) = (Downstream::new("maps"), Instant::now());
    let work = async {
        assert!(TimedOut::find(&*call(&maps, Do::Hang).await.unwrap_err()).is_some());
        assert_eq!(began.elapsed(), ms(300));
        sleep(secs(1)).await;
        assert_eq!(reason(&call(&maps, Do::OK).await), Some(Reason::DeadlinePassed));
        let run = maps.run(Boxed::new(), async { Ok::<_, BoxError>(()) }).await;
        assert_eq!(reason(&run), Some(Reason::DeadlinePassed));
        Scope::detached().run(call(&maps, Do::OK)).await.unwrap();
    };
    within(300).run(work).await;
    assert_eq!((maps.totals().rejected_deadline_passed, maps.totals().rejected()), (2, 2));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_made_first_and_scoped_afterwards_has_that_scope() {
    let mut service = Downstream::new("maps").layer(Boxed::new()).layer(Backend::default());
    let began = Instant::now();
    within(100).run(service.call(Do::Hang)).await.unwrap_err();
    within(900).run(async { within(100).run(service.call(Do::Hang)).await }).await.unwrap_err();
    let mut made = None;
    within(100).run(async { made = Some(service.call(Do::Hang)) }).await;
    within(900).run(made.unwrap()).await.unwrap_err();
    assert_eq!(began.elapsed(), ms(300));

    assert_eq!(reason(&within(0).run(service.call(Do::OK)).await), Some(Reason::DeadlinePassed));
    within(0).run(async { Scope::detached().run(service.call(Do::OK)).await }).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_detached_scope_that_is_spawned_keeps_the_priority_and_frees_the_call() {
    let mut service = Downstream::new("maps").layer(Boxed::new()).layer(Backend::default());
    let handler = async {
        let seen = tokio::spawn(Scope::detached().run(async { seen() })).await.unwrap();
        assert_eq!(seen, (None, Priority::Low));
        tokio::spawn(Scope::detached().run(service.call(Do::OK))).await.unwrap().unwrap();
    };
    within(0).priority(Priority::Low).run(handler).await;
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_with_the_reason_of_whichever_deadline_is_first() {
    for (own, scope, expected) in
        [(200, 100, Reason::DeadlinePassed), (100, 200, Reason::QueueTimeout)]
    {
        let maps = Downstream::builder("maps").limit(1).queue(5, HOUR).deadline(ms(own));
        let (maps, began) = (maps.build().unwrap(), Instant::now());
        let _held = maps.bulkhead().try_acquire().unwrap();
        let mut service = maps.layer(Boxed::new()).layer(Backend::default());
        assert_eq!(reason(&within(scope).run(service.call(Do::OK)).await), Some(expected));
        assert_eq!(began.elapsed(), ms(100));
    }
}

#[tokio::test(start_paused = true)]
async fn no_retry_is_made_that_would_come_after_the_deadline() {
    let retries = Retries::new().attempts(9).backoff(ms(10), ms(10));
    let (maps, backend) =
        (Downstream::builder("maps").retry(retries).build().unwrap(), Backend::default());
    let service = maps.layer(Boxed::new()).replay_with(|it: &Do| Some(*it)).layer(backend.clone());
    let began = Instant::now();
    let result = within(250).run(service.oneshot(Do::Fail(ms(100)))).await;
    assert_eq!((backend.calls(), began.elapsed(), reason(&result)), (3, ms(250), None));
}

#[tokio::test(start_paused = true)]
async fn a_scope_that_ends_a_call_blames_the_dependency_only_if_the_call_was_overdue() {
    // The timeout is 1 s. A `usual` of zero stands for no successes.
    for (usual, left, failures) in [
        (0, 1, 0),
        (0, 499, 0),
        (0, 500, 1),
        (30, 99, 0),
        (30, 101, 1),
        (400, 499, 0),
        (400, 500, 1),
        (700, 600, 0),
    ] {
        let maps = Downstream::builder("maps").timeout(secs(1)).build().unwrap();
        for _ in (0..5).filter(|_| usual > 0) {
            call(&maps, Do::Succeed(ms(usual))).await.unwrap();
        }
        // The next hop may answer with any error when the deadline comes.
        for request in [Do::Hang, Do::Fail(ms(left))] {
            within(left).run(call(&maps, request)).await.unwrap_err();
        }
        assert_eq!(results(maps.breaker()).1, 2 * failures, "{usual} {left}");
    }
}

#[tokio::test(start_paused = true)]
async fn short_scopes_open_no_breaker_around_a_downstream_either() {
    let outer = breaker(1, HOUR);
    let service = Downstream::new("maps").layer(Boxed::new()).layer(Backend::default());
    let service = CircuitBreakerLayer::new(Boxed::new(), outer.clone()).layer(service);
    for left in [0, 1] {
        within(left).run(service.clone().oneshot(Do::Succeed(ms(5)))).await.unwrap_err();
    }
    assert_eq!(outer.state(), State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_scope_bounds_a_stream_and_a_lively_one_is_not_blamed() {
    let maps = Downstream::builder("maps").timeout(secs(1)).idle_timeout(secs(1)).build().unwrap();
    let ((feed, body), began) = (feed(), Instant::now());
    let answer = async { Ok::<_, BoxError>(Response::new(body)) };
    let response = within(5_050).run(maps.run(HttpClient::new(), answer)).await.unwrap();
    tokio::spawn(async move {
        while !feed.is_closed() {
            feed.data("tick");
            sleep(ms(100)).await;
        }
    });
    text(response).await.unwrap_err();
    assert_eq!((began.elapsed(), results(maps.breaker()).1), (ms(5_050), 0));
}

/// A server that fails after 100 ms, and keeps the headers of each request.
#[derive(Clone, Default)]
struct NextHop(Arc<Mutex<Vec<HeaderMap>>>);

impl NextHop {
    fn service(
        &self,
    ) -> impl Service<Request<()>, Response = Response<Body>, Error = BoxError> + Clone + use<>
    {
        let heard = Arc::clone(&self.0);
        service_fn(move |request: Request<()>| {
            heard.lock().unwrap().push(request.headers().clone());
            async {
                sleep(ms(100)).await;
                Err("down".into())
            }
        })
    }

    fn heard(&self, name: &str) -> Vec<String> {
        let heard = self.0.lock().unwrap();
        heard.iter().map(|it| it.get(name).map_or("-", |it| it.to_str().unwrap()).into()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_carries_the_time_that_is_left_as_it_is_sent() {
    let maps = Downstream::builder("maps").limit(1).queue(1, HOUR).timeout(ms(400));
    let maps = maps.retry(Retries::new().backoff(ms(0), ms(0))).build().unwrap();
    let (hop, held) = (NextHop::default(), maps.bulkhead().try_acquire().unwrap());
    tokio::spawn(async move {
        sleep(ms(50)).await;
        drop(held);
    });
    let client = maps.layer(HttpClient::new()).propagate().layer(hop.service());
    within(500).priority(Priority::High).run(client.oneshot(Request::new(()))).await.unwrap_err();
    assert_eq!(hop.heard("request-timeout-ms"), ["400", "350", "250"]);
    assert_eq!(hop.heard("request-priority"), ["high"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_header_is_written_only_when_asked_for_and_is_never_lengthened() {
    let (maps, hop) = (Downstream::new("maps"), NextHop::default());
    let carrying = |time| {
        let request = Request::builder().header("grpc-timeout", time);
        request.header("request-priority", "critical").body(()).unwrap()
    };
    for time in ["1H", "20m"] {
        _ = maps
            .layer(GrpcClient::new())
            .propagate()
            .layer(hop.service())
            .oneshot(carrying(time))
            .await;
    }
    let plain = maps.layer(GrpcClient::new()).layer(hop.service());
    _ = within(500).run(plain.oneshot(Request::new(()))).await;
    assert_eq!(hop.heard("grpc-timeout"), ["10000000u", "20000000n", "-"]);
    assert_eq!(hop.heard("request-priority"), ["normal", "normal", "-"]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_not_told_of_the_timeout_for_its_head() {
    let streams = Downstream::builder("maps").idle_timeout(secs(30)).build().unwrap();
    let hop = NextHop::default();
    for layer in [
        streams.layer(HttpClient::new()),
        Downstream::new("maps").layer(HttpClient::new().until_headers()),
    ] {
        for scope in [Scope::new(), within(60_100)] {
            _ = scope
                .run(layer.clone().propagate().layer(hop.service()).oneshot(Request::new(())))
                .await;
        }
    }
    assert_eq!(hop.heard("request-timeout-ms"), ["-", "60000", "-", "60000"]);
}
