//! A generated tonic client and server, unary and streaming.

use futures::stream::{self, BoxStream, StreamExt};
use http_body_util::BodyExt;
use seawall::{
    Cooldown, Downstream, DownstreamBuilder, GrpcClient, GrpcServer, Outcome, Reason, Rejected,
    State, TimedOut, Trip,
};
use seawall_tests::{HOUR, eventually, feed, ms, results, secs};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::{Layer, ServiceExt};

/// Ends each call as its request says: with that status code, or never. A stream first sends one
/// message.
struct Scripted;

async fn end_as_told(script: String) -> Result<HealthCheckResponse, Status> {
    match script.parse().map(Code::from_i32) {
        Ok(Code::Ok) => Ok(HealthCheckResponse::default()),
        Ok(code) => Err(Status::new(code, "as told")),
        Err(_) => std::future::pending().await,
    }
}

#[tonic::async_trait]
impl Health for Scripted {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        end_as_told(request.into_inner().service).await.map(Response::new)
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let scripts = ["0".to_owned(), request.into_inner().service];
        Ok(Response::new(stream::iter(scripts).then(end_as_told).boxed()))
    }
}

type Client = HealthClient<seawall::service::DownstreamService<Channel, GrpcClient>>;

async fn connect(client: &Downstream, protocol: GrpcClient, server: &Downstream) -> Client {
    let incoming =
        TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
    let url = format!("http://{}", incoming.local_addr().unwrap());
    let mut builder = Server::builder().layer(server.layer(GrpcServer::new()));
    tokio::spawn(builder.add_service(HealthServer::new(Scripted)).serve_with_incoming(incoming));
    let channel = Channel::from_shared(url).unwrap().connect().await.unwrap();
    HealthClient::new(client.layer(protocol).layer(channel))
}

fn opens_after(failures: u32) -> DownstreamBuilder {
    let builder = Downstream::builder("maps").timeout(HOUR);
    builder.breaker(|breaker| {
        breaker.trip(Trip::consecutive(failures)).cooldown(Cooldown::fixed(HOUR))
    })
}

fn sturdy() -> Downstream {
    opens_after(1_000).build().unwrap()
}

fn told(script: impl ToString) -> HealthCheckRequest {
    HealthCheckRequest { service: script.to_string() }
}

async fn read_stream(client: &mut Client, script: impl ToString) -> Result<usize, Status> {
    let mut stream = client.watch(told(script)).await?.into_inner();
    let mut messages = 0;
    while stream.message().await?.is_some() {
        messages += 1;
    }
    Ok(messages)
}

#[tokio::test]
async fn both_ends_judge_each_code_in_the_headers_and_in_the_trailers() {
    let (near, far) = (sturdy(), sturdy());
    let mut client = connect(&near, GrpcClient::new(), &far).await;
    client.check(told(0)).await.unwrap();
    assert_eq!(read_stream(&mut client, 0).await.unwrap(), 2);

    let mut failures = 0;
    for code in 1..=16 {
        for status in [
            client.check(told(code)).await.unwrap_err(),
            read_stream(&mut client, code).await.unwrap_err(),
        ] {
            assert_eq!((status.code() as i32, status.message()), (code, "as told"));
        }
        failures += if [2, 4, 13, 14, 15].contains(&code) { 2 } else { 0 };
        assert_eq!(
            [results(near.breaker()).1, results(far.breaker()).1],
            [failures; 2],
            "code {code}"
        );
    }
    for end in [near, far].map(|end| end.snapshot()) {
        let totals = end.breaker.totals;
        assert_eq!((totals.successes, totals.cancelled, end.bulkhead.in_flight), (22, 2, 0));
    }
}

#[tokio::test]
async fn callers_mistakes_leave_it_closed() {
    let near = opens_after(3).build().unwrap();
    let mut client = connect(&near, GrpcClient::new(), &sturdy()).await;
    for code in [Code::NotFound, Code::InvalidArgument, Code::PermissionDenied] {
        for _ in 0..100 {
            assert_eq!(client.check(told(code as i32)).await.unwrap_err().code(), code);
        }
    }
    assert_eq!((near.breaker().state(), results(near.breaker())), (State::Closed, (300, 0)));
}

#[tokio::test]
async fn a_clients_rejection_is_an_unavailable_that_can_be_found() {
    let near = opens_after(1).build().unwrap();
    let strict = GrpcClient::new()
        .classify(|code| (code == Code::ResourceExhausted).then_some(Outcome::Failure));
    let mut client = connect(&near, strict, &sturdy()).await;
    let status = tokio::spawn(async move {
        read_stream(&mut client, Code::ResourceExhausted as i32).await.unwrap_err();
        client.check(told(0)).await.unwrap_err()
    });
    let status = status.await.unwrap();
    assert_eq!(
        (status.code(), Rejected::find(&status).unwrap().reason()),
        (Code::Unavailable, Reason::Open)
    );
}

#[tokio::test]
async fn a_stream_holds_its_permit_and_a_servers_rejection_names_nothing() {
    let (near, far) = (sturdy(), opens_after(1).limit(1).build().unwrap());
    let mut client = connect(&near, GrpcClient::new(), &far).await;
    let mut stream = client.watch(told("hang")).await.unwrap().into_inner();
    stream.message().await.unwrap();

    let status = client.check(told(0)).await.unwrap_err();
    assert_eq!(
        (status.code(), status.message()),
        (Code::Unavailable, "the service is unavailable")
    );
    drop(stream);
    eventually("the stream end", async || far.bulkhead().in_flight() == 0).await;
    assert_eq!((results(near.breaker()), results(far.breaker())), ((1, 1), (1, 0)));
}

#[tokio::test]
async fn a_timeout_at_either_end_is_deadline_exceeded() {
    for at_client in [true, false] {
        let (hasty, other) = (opens_after(9).timeout(ms(100)).build().unwrap(), sturdy());
        let (near, far) = if at_client { (&hasty, &other) } else { (&other, &hasty) };
        let mut client = connect(near, GrpcClient::new(), far).await;
        for status in [
            client.check(told("hang")).await.unwrap_err(),
            read_stream(&mut client, "hang").await.unwrap_err(),
        ] {
            assert_eq!(
                (status.code(), TimedOut::find(&status).is_some()),
                (Code::DeadlineExceeded, at_client)
            );
            assert_eq!(status.message().contains(hasty.name()), at_client, "{status}");
        }
        assert_eq!((near.snapshot().breaker.totals.timeouts, hasty.bulkhead().in_flight()), (2, 0));
    }
}

#[tokio::test]
async fn tonics_own_timeout_and_a_refused_connection_are_failures() {
    let near = sturdy();
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    for address in [silent.local_addr(), closed.local_addr()] {
        let endpoint = Channel::from_shared(format!("http://{}", address.unwrap())).unwrap();
        let channel = near.layer(GrpcClient::new()).layer(endpoint.timeout(ms(50)).connect_lazy());
        HealthClient::new(channel).check(told(0)).await.unwrap_err();
    }
    let totals = near.snapshot().breaker.totals;
    assert_eq!((totals.failures, totals.timeouts), (2, 1));
}

#[tokio::test]
async fn a_status_of_14_or_none_at_all_opens_it_and_passes_unchanged() {
    for place in ["headers", "trailers", "nowhere"] {
        let near = opens_after(3).build().unwrap();
        for _ in 0..3 {
            let (writer, body) = feed();
            let mut response = http::Response::new(body);
            writer.data("message");
            match place {
                "headers" => _ = response.headers_mut().insert("grpc-status", 14.into()),
                "trailers" => writer.trailer("grpc-status", "14"),
                _ => {}
            }
            drop(writer);
            let response =
                near.run(GrpcClient::new(), async { Ok::<_, Status>(response) }).await.unwrap();
            let body = response.into_body().collect().await.unwrap();
            assert_eq!(
                body.trailers().is_some_and(|trailers| trailers["grpc-status"] == "14"),
                place == "trailers"
            );
            assert_eq!(body.to_bytes(), "message");
        }
        assert_eq!(near.breaker().state(), State::Open, "{place}");
    }
}

#[tokio::test]
async fn a_stream_dropped_unread_is_cancelled_and_pushback_is_honoured() {
    let near = Downstream::builder("maps")
        .breaker(|breaker| breaker.trip(Trip::consecutive(1)))
        .build()
        .unwrap();
    let client = near
        .layer(GrpcClient::new())
        .layer(tower::service_fn(async |response| Ok::<_, Status>(response)));
    let (_writer, body) = feed();
    drop(client.oneshot(http::Response::new(body)).await);
    assert_eq!(near.snapshot().breaker.totals.cancelled, 1);

    let busy = http::Response::builder().status(503).header("grpc-retry-pushback-ms", 30_000);
    near.run(GrpcClient::new(), async { busy.body(String::new()) }).await.unwrap();
    assert!(near.snapshot().breaker.retry_after.unwrap() > secs(1));
}
