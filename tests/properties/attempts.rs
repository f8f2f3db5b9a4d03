//! What a call may send, over random mixes of retries, hedges, endpoints, deadlines and cancellation.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use seawall::{Body, BoxError, Downstream, Endpoints, Hedge, HttpClient, Retries, Scope};
use seawall_tests::{HOUR, feed, ms, reason, text};
use tokio::time::{sleep, timeout};
use tower::util::BoxCloneService;
use tower::{Layer, ServiceExt, service_fn};

use crate::{in_paused_time, seeded};

/// All times are in milliseconds.
#[derive(Clone, Debug)]
struct Setup {
    attempts: Option<u32>,
    records_up_to: Option<usize>,
    hedges_after: Option<u64>,
    deadline: Option<u64>,
    limit: usize,
    queue: usize,
    is_shadow: bool,
    /// How many there are at first, and from 150 ms on.
    endpoints: Option<[usize; 2]>,
}

#[derive(Clone, Debug)]
struct Call {
    starts_at: u64,
    method: Method,
    is_marked: bool,
    /// Its body is a stream whose second half comes after this long.
    streams_for: Option<u64>,
    scope: Option<u64>,
    leaves_after: Option<u64>,
    /// How long each attempt takes, and its status. With 0 it is an error.
    answers: Vec<(u64, u16)>,
}

/// What the servers have seen of one call.
#[derive(Debug, Default)]
struct Seen {
    sent: u32,
    running: u32,
    most_at_once: u32,
    bodies: Vec<String>,
}

struct Running<'a>(&'a Mutex<Seen>);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.lock().unwrap().running -= 1;
    }
}

type Calls = Arc<Vec<(Call, Mutex<Seen>)>>;

fn number_of(request: &Request<Body>) -> usize {
    request.uri().path()[1..].parse().unwrap()
}

async fn answer(calls: Calls, request: Request<Body>) -> Result<Response<Body>, BoxError> {
    let (call, seen) = &calls[number_of(&request)];
    let (time, status) = {
        let seen = &mut *seen.lock().unwrap();
        (seen.sent, seen.running) = (seen.sent + 1, seen.running + 1);
        seen.most_at_once = seen.most_at_once.max(seen.running);
        call.answers[seen.sent as usize % call.answers.len()]
    };
    let _running = Running(seen);
    // Half of the servers answer before they have read it all.
    if time % 2 == 0 {
        let body = request.into_body().collect().await?.to_bytes();
        seen.lock().unwrap().bodies.push(String::from_utf8(body.into())?);
    }
    sleep(ms(time)).await;
    Ok(Response::builder().status(status).body(Body::from("answer"))?)
}

fn build(setup: &Setup) -> Downstream {
    let mut builder = Downstream::builder("maps").timeout(ms(100)).limit(setup.limit);
    builder = builder.queue(setup.queue, ms(50)).shadow(setup.is_shadow);
    if let Some(attempts) = setup.attempts {
        let retries = Retries::new().attempts(attempts).backoff(ms(5), ms(20));
        let recording = |limit| retries.record_bodies().record_limit(limit);
        builder = builder.retry(setup.records_up_to.map_or(retries, recording));
    }
    if let Some(delay) = setup.hedges_after {
        builder = builder.hedge(Hedge::new().extra_load(0.5).after(ms(delay)));
    }
    setup.deadline.into_iter().fold(builder, |it, time| it.deadline(ms(time))).build().unwrap()
}

fn request(number: usize, call: &Call) -> Request<Body> {
    let body = call.streams_for.map_or(Body::from("onetwo"), |time| {
        let (feed, body) = feed();
        feed.data("one");
        tokio::spawn(async move {
            sleep(ms(time)).await;
            (!feed.is_closed()).then(|| feed.data("two"));
        });
        body
    });
    Request::builder().method(&call.method).uri(format!("/{number}")).body(body).unwrap()
}

async fn play(setup: Setup, calls: Vec<Call>) {
    let (maps, calls): (_, Calls) =
        (build(&setup), Arc::new(calls.into_iter().map(|it| (it, Mutex::default())).collect()));
    let (for_server, for_mark) = (Arc::clone(&calls), Arc::clone(&calls));
    let server = service_fn(move |request| answer(Arc::clone(&for_server), request));
    let is_marked = move |request: &Request<Body>| for_mark[number_of(request)].0.is_marked;
    let endpoints = Endpoints::default();
    let client = match setup.endpoints {
        None => {
            BoxCloneService::new(maps.layer(HttpClient::new()).hedge_if(is_marked).layer(server))
        }
        Some([first, then]) => {
            let (list, handle) = (move |count| vec![server.clone(); count], endpoints.clone());
            endpoints.set(list(first).into_iter().enumerate());
            tokio::spawn(async move {
                sleep(ms(150)).await;
                handle.set(list(then).into_iter().enumerate());
            });
            let client = maps.balance(HttpClient::new(), endpoints.clone());
            BoxCloneService::new(client.hedge_if(is_marked))
        }
    };
    let make = async |(number, (call, _)): (usize, &(Call, _))| {
        sleep(ms(call.starts_at)).await;
        let scope = call.scope.map_or(Scope::new(), |time| Scope::new().timeout(ms(time)));
        let result = scope.run(client.clone().oneshot(request(number, call)));
        let result = timeout(call.leaves_after.map_or(HOUR, ms), result).await;
        assert!(result.is_ok() || call.leaves_after.is_some(), "{call:?} never ended");
        let result = result.ok()?;
        let rejected = reason(&result);
        let count =
            result.as_ref().ok().and_then(|it| it.extensions().get().map(seawall::Attempts::count));
        drop(text(result.unwrap_or_default()).await);
        Some((rejected, count))
    };
    let results = join_all(calls.iter().enumerate().map(make)).await;
    sleep(HOUR).await;

    for ((call, seen), result) in calls.iter().zip(results) {
        let (seen, (rejected, count)) = (seen.lock().unwrap(), result.unwrap_or_default());
        let may_race = call.is_marked || call.method == Method::GET;
        let most = match may_race && setup.hedges_after.is_some() {
            true => setup.attempts.unwrap_or(1).max(2),
            false if may_race || call.method.is_idempotent() => setup.attempts.unwrap_or(1),
            false => 1,
        };
        assert!(seen.sent <= most, "sent too often: {call:?} {seen:?}");
        assert!(seen.most_at_once <= 1 + u32::from(may_race), "raced: {call:?} {seen:?}");
        assert!(rejected.is_none() || seen.sent == 0, "rejected, yet sent: {call:?} {seen:?}");
        assert!(count.is_none_or(|count| count == seen.sent), "{count:?}: {call:?} {seen:?}");
        assert!(seen.bodies.iter().all(|it| it == "onetwo"), "{call:?} {seen:?}");
        assert_eq!(seen.running, 0);
    }
    let bulkhead = maps.snapshot().bulkhead;
    assert_eq!((bulkhead.in_flight, bulkhead.waiting), (0, 0));
    assert!(endpoints.snapshot().iter().all(|it| it.in_flight == 0));
}

prop_compose! {
    fn setups()(
        attempts in option::weighted(0.8, 1..5u32),
        records_up_to in option::of(4..8usize),
        hedges_after in option::weighted(0.7, 0..60u64),
        deadline in option::of(20..300u64),
        (limit, queue) in (1..20usize, 0..4usize),
        is_shadow in proptest::bool::weighted(0.1),
        endpoints in option::of([0..4usize, 0..4usize]),
    ) -> Setup {
        Setup { attempts, records_up_to, hedges_after, deadline, limit, queue, is_shadow, endpoints }
    }
}

prop_compose! {
    fn calls()(
        starts_at in 0..400u64,
        method in select(vec![Method::GET, Method::PUT, Method::POST, Method::PATCH]),
        is_marked in proptest::bool::weighted(0.2),
        streams_for in option::of(0..60u64),
        scope in option::weighted(0.3, 0..200u64),
        leaves_after in option::weighted(0.3, 0..200u64),
        answers in vec((0..130u64, select(vec![200, 200, 404, 500, 503, 0])), 1..4),
    ) -> Call {
        Call { starts_at, method, is_marked, streams_for, scope, leaves_after, answers }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn nothing_unsafe_is_sent_twice_or_raced_and_a_rejected_call_is_never_sent(
        setup in setups(),
        calls in vec(calls(), 1..60),
    ) {
        in_paused_time(play(setup, calls));
    }
}
