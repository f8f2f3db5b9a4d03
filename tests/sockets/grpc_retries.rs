//! Retries, hedges and endpoints under a generated tonic client.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use futures::stream::{self, BoxStream, StreamExt};
use seawall::{Attempts, Downstream, Endpoints, GrpcClient, Hedge, Retries};
use seawall_tests::{HOUR, ms, refusing, results, secs};
use tokio::time::Instant;
use tonic::metadata::MetadataMap;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::Layer;

const SERVICE: &str = "/grpc.health.v1.Health";
const CHECK: &str = "/grpc.health.v1.Health/Check";

#[derive(Clone, Copy)]
enum Step {
    Fail(Code),
    PushBack(&'static str),
    Hang,
    /// Send one message, and then UNAVAILABLE.
    Break,
}

const DOWN: Step = Step::Fail(Code::Unavailable);

/// Takes a step for each request, and succeeds once there are none left.
#[derive(Clone, Default)]
struct Scripted {
    steps: Arc<Mutex<VecDeque<Step>>>,
    seen: Arc<Mutex<Vec<(MetadataMap, String)>>>,
}

impl Scripted {
    async fn start(steps: &[Step]) -> (Self, Channel) {
        let server = Self::default();
        server.steps.lock().unwrap().extend(steps);
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let router = Server::builder().add_service(HealthServer::new(server.clone()));
        tokio::spawn(router.serve_with_incoming(incoming.with_nodelay(Some(true))));
        (server, Channel::from_shared(url).unwrap().connect().await.unwrap())
    }

    /// Whether the stream is to break.
    async fn begin(&self, request: Request<HealthCheckRequest>) -> Result<bool, Status> {
        let (metadata, _, message) = request.into_parts();
        self.seen.lock().unwrap().push((metadata, message.service));
        let step = self.steps.lock().unwrap().pop_front();
        match step {
            None => Ok(false),
            Some(Step::Break) => Ok(true),
            Some(Step::Hang) => std::future::pending().await,
            Some(Step::Fail(code)) => Err(Status::new(code, "as told")),
            Some(Step::PushBack(millis)) => {
                let mut status = Status::unavailable("later");
                status.metadata_mut().insert("grpc-retry-pushback-ms", millis.parse().unwrap());
                Err(status)
            }
        }
    }

    /// This header of each request so far, or "".
    fn headers(&self, name: &str) -> Vec<String> {
        let seen = self.seen.lock().unwrap();
        let value = |it: &MetadataMap| it.get(name).map_or("", |it| it.to_str().unwrap()).into();
        seen.iter().map(|(metadata, _)| value(metadata)).collect()
    }

    fn messages(&self) -> Vec<String> {
        self.seen.lock().unwrap().iter().map(|(_, message)| message.clone()).collect()
    }
}

#[tonic::async_trait]
impl Health for Scripted {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        self.begin(request).await.map(|_| Response::new(HealthCheckResponse::default()))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let (breaks, message) = (self.begin(request).await?, HealthCheckResponse::default());
        let last = if breaks { Err(Status::unavailable("broken")) } else { Ok(message) };
        Ok(Response::new(stream::iter([Ok(message), last]).boxed()))
    }
}

fn retrying() -> Downstream {
    let retries = Retries::new().backoff(ms(1), ms(1));
    Downstream::builder("health").timeout(HOUR).retry(retries).build().unwrap()
}

fn about(service: &str) -> HealthCheckRequest {
    HealthCheckRequest { service: service.to_owned() }
}

/// Makes one unary call to a server with `steps`, and gives its code.
async fn check(methods: &[&str], steps: &[Step], message: &str) -> (Code, Scripted) {
    let (server, channel) = Scripted::start(steps).await;
    let layer = retrying().layer(GrpcClient::new()).retry_methods(methods);
    let result = HealthClient::new(layer.layer(channel)).check(about(message)).await;
    (result.map_or_else(|status| status.code(), |_| Code::Ok), server)
}

#[tokio::test]
async fn a_unary_call_is_sent_again_whole_and_numbered() {
    let ((server, channel), health) = (Scripted::start(&[DOWN, DOWN]).await, retrying());
    let layer = health.layer(GrpcClient::new()).retry_methods([CHECK]);
    let mut client = HealthClient::new(layer.layer(channel));
    let response = tokio::spawn(async move { client.check(about("maps")).await });
    let response = response.await.unwrap().unwrap();
    assert_eq!(response.extensions().get::<Attempts>().unwrap().count(), 3);
    assert_eq!(server.messages(), ["maps"; 3]);
    assert_eq!(server.headers("grpc-previous-rpc-attempts"), ["", "1", "2"]);
    assert_eq!((results(health.breaker()), health.snapshot().bulkhead.in_flight), ((1, 2), 0));
}

#[tokio::test]
async fn only_the_named_methods_and_the_codes_of_a_sick_server_are_retried() {
    for (methods, step, code) in [
        (SERVICE, DOWN, Code::Ok),
        ("grpc.health.v1.Health/", DOWN, Code::Ok),
        ("/grpc.health.v1.Health/Watch", DOWN, Code::Unavailable),
        ("/grpc.health.v1.Heal", DOWN, Code::Unavailable),
        ("", DOWN, Code::Unavailable),
        (CHECK, Step::Fail(Code::NotFound), Code::NotFound),
        (CHECK, Step::Fail(Code::InvalidArgument), Code::InvalidArgument),
    ] {
        assert_eq!(check(&[methods], &[step], "").await.0, code, "{methods}");
    }
    let (code, server) = check(&[CHECK], &[DOWN; 9], "").await;
    assert_eq!((code, server.messages().len()), (Code::Unavailable, 3));
}

#[tokio::test]
async fn a_request_over_the_cap_is_sent_whole_and_once() {
    // A frame adds 5 bytes, and the field's tag and length 4.
    for (length, code, attempts) in [(65_527, Code::Ok, 2), (65_528, Code::Unavailable, 1)] {
        let message = "x".repeat(length);
        let (seen, server) = check(&[CHECK], &[DOWN], &message).await;
        assert_eq!((seen, server.messages() == vec![message; attempts]), (code, true));
    }
}

#[tokio::test]
async fn pushback_sets_the_wait_and_a_negative_or_unreadable_one_ends_the_call() {
    for millis in ["-1", "soon", "", "99999999999999999999999", "3600000"] {
        let (code, _) = check(&[CHECK], &[Step::PushBack(millis)], "").await;
        assert_eq!(code, Code::Unavailable, "{millis:?}");
    }
    let start = Instant::now();
    assert_eq!(check(&[CHECK], &[Step::PushBack("200")], "").await.0, Code::Ok);
    assert!(start.elapsed() >= ms(200));
}

#[tokio::test]
async fn a_stream_is_retried_until_its_headers_have_come() {
    for (steps, messages, code) in
        [([DOWN, DOWN], 2, Code::Ok), ([DOWN, Step::Break], 1, Code::Unavailable)]
    {
        let (server, channel) = Scripted::start(&steps).await;
        let layer = retrying().layer(GrpcClient::new()).retry_methods([SERVICE]);
        let stream = HealthClient::new(layer.layer(channel)).watch(about("maps")).await.unwrap();
        let items: Vec<_> = stream.into_inner().collect().await;
        let end = items.iter().find_map(|it| it.as_ref().err()).map_or(Code::Ok, Status::code);
        assert_eq!((items.iter().flatten().count(), end), (messages, code));
        assert_eq!(server.messages().len(), messages + 1);
    }
}

#[tokio::test]
async fn a_requests_own_timeout_covers_all_of_its_attempts() {
    let (server, channel) =
        Scripted::start(&[Step::PushBack("100"), Step::PushBack("20000")]).await;
    let layer = retrying().layer(GrpcClient::new()).retry_methods([CHECK]);
    let mut request = Request::new(about(""));
    request.set_timeout(secs(20));
    let status = HealthClient::new(layer.layer(channel)).check(request).await.unwrap_err();
    let micros = |it: &String| it.trim_end_matches('u').parse::<u64>().unwrap();
    let times: Vec<_> = server.headers("grpc-timeout").iter().map(micros).collect();
    assert!(matches!(times[..], [20_000_000, ..=19_900_000]), "{times:?}");
    assert_eq!(status.code(), Code::Unavailable);
}

#[tokio::test]
async fn a_marked_method_is_hedged_and_one_that_is_only_safe_to_retry_is_not() {
    let health = Downstream::builder("health").timeout(secs(2)).hedge(Hedge::new().after(ms(200)));
    let health = health.retry(Retries::new().attempts(1)).build().unwrap();
    let (server, channel) = Scripted::start(&[Step::Hang, Step::Hang]).await;
    let layer = health.layer(GrpcClient::new()).retry_methods([SERVICE]);
    let layer = layer.hedge_if(|it: &http::Request<_>| it.uri().path() == CHECK);
    let mut client = HealthClient::new(layer.layer(channel));
    assert_eq!(client.watch(about("a")).await.unwrap_err().code(), Code::DeadlineExceeded);
    client.check(about("b")).await.unwrap();
    assert_eq!(server.messages(), ["a", "b", "b"]);
}

#[tokio::test]
async fn channels_are_endpoints() {
    let ((_socket, url), (server, live)) = (refusing(), Scripted::start(&[]).await);
    let dead = Channel::from_shared(url).unwrap().connect_lazy();
    let (health, endpoints) = (retrying(), Endpoints::new([("dead", dead), ("live", live)]));
    let channel = health.balance(GrpcClient::new(), endpoints).retry_methods([SERVICE]);
    let mut client = HealthClient::new(channel);
    let calls = async move {
        for _ in 0..100 {
            let response = client.check(about("maps")).await.unwrap();
            assert_eq!(response.extensions().get::<Attempts>().unwrap().endpoint(), Some("live"));
        }
        client
    };
    let _client = tokio::spawn(calls).await.unwrap();
    assert_eq!(server.messages(), ["maps"; 100]);
    assert!(health.snapshot().endpoints[0].failures > 0 && health.totals().opened == 0);
}
