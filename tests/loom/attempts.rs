//! What a call's attempts share with other threads: a budget, a list of endpoints, a recorded body and a fault.

use std::future::{poll_fn, ready};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use http::{Request, Response};
use http_body::Body as _;
use loom::future::block_on;
use seawall::{Body, BoxError, Boxed, Downstream, Endpoints, Fault, HttpClient, Retries};
use tower::{Layer, ServiceExt, service_fn};

use crate::bodies::{Frames, read};
use crate::{advance, explore, poll_once, race};

fn retrying(retries: Retries) -> Downstream {
    let retries = retries.attempts(2).backoff(Duration::ZERO, Duration::ZERO);
    Downstream::builder("maps").timeout(Duration::MAX).retry(retries).build().unwrap()
}

#[test]
fn the_last_retry_in_a_budget_goes_to_one_call() {
    explore(|| {
        let policy = seawall::RetryPolicy::new(Boxed::new(), Retries::new().budget(0.1, 1));
        let policy = policy.unwrap().replay_with(|&(): &()| Some(()));
        let retries = |mut policy: seawall::RetryPolicy<_, _, _>| {
            let mut failure = Err::<(), BoxError>("down".into());
            tower::retry::Policy::retry(&mut policy, &mut (), &mut failure).is_some()
        };
        let other = policy.clone();
        let (first, second) = race(move || retries(other), || retries(policy));
        assert_ne!(first, second);
    });
}

#[test]
fn a_call_racing_a_new_list_goes_to_the_service_of_the_endpoint_that_it_counts_for() {
    explore(|| {
        let named = |name| (name, service_fn(move |()| ready(Ok::<_, BoxError>(name))));
        let endpoints = Endpoints::new([named("a")]);
        let client = Downstream::new("maps").balance(Boxed::new(), endpoints.clone());
        let mut client = block_on(client.ready_oneshot()).unwrap();
        let call = || block_on(tower::Service::call(&mut client, ()).with_attempts());
        let ((), (answer, attempts)) = race(move || endpoints.set([named("b")]), call);
        assert_eq!(attempts.endpoint(), Some(answer.unwrap()));
    });
}

#[test]
fn a_retry_gets_the_whole_body_though_the_first_connection_is_still_reading_it() {
    explore(|| {
        let (maps, bodies) =
            (retrying(Retries::new().record_bodies()), Arc::new(Mutex::new(Vec::new())));
        let is_refused = Arc::new(Mutex::new(false));
        let server = service_fn(|request: Request<Body>| {
            bodies.lock().unwrap().push(request.into_body());
            let is_refused = Arc::clone(&is_refused);
            poll_fn(move |_| match std::mem::take(&mut *is_refused.lock().unwrap()) {
                true => Poll::Ready(Response::builder().status(503).body(Body::empty())),
                false => Poll::Pending,
            })
        });
        let request = Request::put("/").body(Body::new(Frames(2, true))).unwrap();
        let mut call = pin!(maps.layer(HttpClient::new()).layer(server).oneshot(request));
        assert!(poll_once(call.as_mut()).is_pending());

        let mut first = bodies.lock().unwrap().pop().unwrap();
        let reads_on = move || block_on(poll_fn(|cx| Pin::new(&mut first).poll_frame(cx)));
        let (_, second) = race(reads_on, || {
            *is_refused.lock().unwrap() = true;
            assert!(poll_once(call.as_mut()).is_pending());
            let second = bodies.lock().unwrap().pop().unwrap();
            read(second)
        });
        assert_eq!(second.unwrap(), [2, 1]);
    });
}

#[test]
fn a_fault_that_is_set_as_the_last_one_is_found_to_be_over_takes_effect() {
    explore(|| {
        let maps = Downstream::builder("maps").allow_faults(true).build().unwrap();
        let (other, second) = (maps.clone(), Duration::from_secs(1));
        maps.set_fault(Fault::new().error(), second).unwrap();
        advance(second);
        let call = || block_on(maps.run(Boxed::new(), ready(Ok::<_, BoxError>(()))));
        _ = race(move || other.set_fault(Fault::new().error(), second), call);
        assert!(call().is_err());
    });
}
