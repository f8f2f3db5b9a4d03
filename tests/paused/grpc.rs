//! How the gRPC protocols judge what tonic itself never sends: a proxy's answers, grpc-web and plain routes.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use http::Response;
use http_body_util::BodyExt;
use seawall::protocol::Judges;
use seawall::{
    BoxError, CircuitBreakerLayer, GrpcClient, GrpcServer, Outcome, Reason, Rejected, TimedOut,
};
use seawall_tests::{Feed, HOUR, breaker, feed, results, secs};
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{Layer, ServiceExt, service_fn};

/// The code that a client judges `result` by, with the outcome.
fn judged(client: GrpcClient, result: Result<Response<Body>, BoxError>) -> (Code, Outcome) {
    let seen = Arc::new(Mutex::new(None));
    let note = Arc::clone(&seen);
    let client = client.review(move |code, verdict| {
        *note.lock().unwrap() = Some(code);
        verdict
    });
    let outcome = client.verdict(&result).outcome();
    (seen.lock().unwrap().unwrap(), outcome)
}

#[test]
fn a_proxys_http_status_stands_for_the_code_that_grpc_gives_it() {
    for (status, code, outcome) in [
        (400, Code::Internal, Outcome::Failure),
        (401, Code::Unauthenticated, Outcome::Success),
        (403, Code::PermissionDenied, Outcome::Success),
        (404, Code::Unimplemented, Outcome::Success),
        (429, Code::Unavailable, Outcome::Failure),
        (504, Code::Unavailable, Outcome::Failure),
        (500, Code::Unknown, Outcome::Failure),
    ] {
        let response = Response::builder().status(status).body(Body::empty()).unwrap();
        assert_eq!(judged(GrpcClient::new(), Ok(response)), (code, outcome), "{status}");
    }
}

#[test]
fn any_timeout_is_deadline_exceeded_and_classify_has_no_say_in_our_own() {
    let lenient = || GrpcClient::new().classify(|_| Outcome::Success);
    let theirs = std::io::Error::from(std::io::ErrorKind::TimedOut);
    assert_eq!(judged(lenient(), Err(theirs.into())), (Code::DeadlineExceeded, Outcome::Success));
    let ours = TimedOut::new(secs(1));
    assert_eq!(judged(lenient(), Err(ours.into())), (Code::DeadlineExceeded, Outcome::Failure));
}

#[test]
fn a_request_that_could_not_be_built_is_ignored_under_any_code() {
    let mut status = Status::internal("no");
    status.set_source(Arc::new(http::Request::get("not a URI").body(()).unwrap_err()));
    assert_eq!(judged(GrpcClient::new(), Err(status.into())), (Code::Internal, Outcome::Ignored));
}

#[test]
fn each_end_knows_its_own_rejection_and_a_server_keeps_a_failures_status() {
    let rejected = || Rejected::new("maps", Reason::RateLimited);
    let (client, server) = (GrpcClient::new(), GrpcServer::new());
    let (failed, answered) = (client.reject(rejected()), server.reject(rejected()));
    let found = [client.rejection(&failed), server.rejection(&answered)];
    assert_eq!(found.map(|it| it.map(|it| it.reason())), [Some(Reason::RateLimited); 2]);

    let Ok(kept) = server.detach(answered);
    let status = Status::from_header_map(kept.headers()).unwrap();
    assert_eq!(
        (status.code(), status.message()),
        (Code::ResourceExhausted, "the rate limit was reached")
    );
}

/// A server's successes and failures, once it has sent what `write` gives under these headers.
async fn served(headers: &[(&str, &str)], write: impl FnOnce(&Feed)) -> (u64, u64) {
    let (breaker, (writer, body)) = (breaker(100, HOUR), feed());
    let head =
        headers.iter().fold(Response::builder(), |it, &(name, value)| it.header(name, value));
    let echo = service_fn(async |response| Ok::<Response<Body>, Infallible>(response));
    let server = CircuitBreakerLayer::new(GrpcServer::new(), breaker.clone()).layer(echo);
    let Ok(response) = server.oneshot(head.body(Body::new(body)).unwrap()).await;
    write(&writer);
    drop(writer);
    response.into_body().collect().await.unwrap();
    results(&breaker)
}

#[tokio::test]
async fn grpc_web_is_judged_by_the_trailers_in_its_body() {
    let web = [("content-type", "application/grpc-web+proto")];
    assert_eq!(served(&web, |it| it.data(&b"\x80\0\0\0\x10grpc-status:14\r\n"[..])).await, (0, 1));
    assert_eq!(served(&web, |it| it.data(&b"\x80\0\0\0\x0fgrpc-status:0\r\n"[..])).await, (1, 0));
    assert_eq!(served(&web, |it| it.data(&b"\0\0\0\0\x10grpc-status:14\r\n"[..])).await, (1, 0));
}

#[tokio::test]
async fn a_plain_routes_trailers_count_only_if_they_hold_a_status() {
    let plain = [("content-type", "text/plain")];
    assert_eq!(served(&plain, |it| it.trailer("grpc-status", "14")).await, (0, 1));
    assert_eq!(served(&plain, |it| it.trailer("checksum", "14")).await, (1, 0));
}

#[tokio::test]
async fn a_declared_length_does_not_end_a_call_before_its_trailers() {
    let write = |it: &Feed| {
        it.data("abc");
        it.trailer("grpc-status", "0");
    };
    for length in ["0", "3"] {
        let headers = [("content-type", "application/grpc"), ("content-length", length)];
        assert_eq!(served(&headers, write).await, (1, 0));
    }
}

#[tokio::test]
async fn two_layers_each_judge_the_trailers_by_their_own_rules() {
    for lenient in [
        GrpcClient::new().classify(|_| Outcome::Success),
        GrpcClient::new().review(|_, verdict| verdict.with_outcome(Outcome::Success)),
    ] {
        let (inner, outer, (writer, body)) = (breaker(100, HOUR), breaker(100, HOUR), feed());
        let head = Response::builder().header("content-type", "application/grpc");
        let call = inner.run(GrpcClient::new(), async { head.body(Body::new(body)) });
        let response = outer.run(lenient, call).await.unwrap();
        writer.trailer("grpc-status", "14");
        drop(writer);
        response.into_body().collect().await.unwrap();
        assert_eq!([results(&inner), results(&outer)], [(0, 1), (1, 0)]);
    }
}

#[tokio::test(start_paused = true)]
async fn no_retry_waits_past_a_requests_own_timeout() {
    for (timeout, retries) in [("900m", 0), ("1100m", 1)] {
        let maps =
            seawall::Downstream::builder("maps").retry(seawall::Retries::new()).build().unwrap();
        let busy = service_fn(async |_| {
            let head = Response::builder().header("grpc-status", 14);
            head.header("grpc-retry-pushback-ms", 1_000).body(Body::empty())
        });
        let request =
            http::Request::post("/shop.Maps/Get").header("content-type", "application/grpc");
        let request = request.header("grpc-timeout", timeout).body(Body::empty()).unwrap();
        let client = maps.layer(GrpcClient::new()).retry_methods(["shop.Maps"]).layer(busy);
        client.oneshot(request).await.unwrap();
        assert_eq!(maps.snapshot().retries, retries);
    }
}

#[tokio::test]
async fn a_failure_in_the_head_ends_its_call_whatever_its_body() {
    let bulkhead = seawall::Bulkhead::new("maps", 1);
    let (_writer, body) = feed();
    let head = Response::builder().header("grpc-status", 14).body(Body::new(body));
    let _response = bulkhead.run(GrpcClient::new(), async { head }).await.unwrap();
    assert_eq!(bulkhead.in_flight(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_leaves_a_quiet_stream_blames_it_only_if_no_message_has_come() {
    for (messages, failures) in [(0, 1), (1, 0)] {
        let maps = seawall::Downstream::new("maps");
        let head = || Response::builder().header("content-type", "application/grpc");
        for _ in 0..5 {
            let answer = head().header("grpc-status", 0).body(Body::empty());
            maps.run(GrpcClient::new(), async { answer }).await.unwrap();
        }
        let (writer, body) = feed();
        (0..messages).for_each(|_| writer.data("message"));
        let answer = head().body(Body::new(body));
        let response = maps.run(GrpcClient::new(), async { answer }).await.unwrap();
        tokio::time::timeout(secs(5), response.into_body().collect()).await.unwrap_err();
        assert_eq!(results(maps.breaker()).1, failures, "after {messages}");
    }
}
