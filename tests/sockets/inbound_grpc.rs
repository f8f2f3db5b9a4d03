//! An inbound on a real tonic server, alone and as the second of three hops.

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::get;
use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use seawall::{
    Axum, BoxError, Boxed, Downstream, GrpcClient, GrpcServer, Inbound, Priority, Scope,
};
use seawall_tests::{HOUR, ms, results, secs, serve};
use tokio::time::sleep;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::Layer;

use crate::inbound::{client, until};

/// What the database takes when it is well.
const QUERY: Duration = ms(40);

/// The time left, and the priority.
type Seen = (Option<Duration>, Priority);

/// A service that queries a database. It borrows the health service's messages, under the path `/work`.
#[derive(Clone)]
struct Work {
    database: Downstream,
    /// The scope in which each handler began.
    begun: Arc<Mutex<Vec<Seen>>>,
}

#[tonic::async_trait]
impl Health for Work {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        self.begun.lock().unwrap().push((Scope::current().remaining(), Priority::current()));
        if request.into_inner().service == "hang" {
            pending::<()>().await;
        }
        let query = async {
            sleep(QUERY).await;
            Ok::<_, BoxError>(Response::new(HealthCheckResponse::default()))
        };
        let result = self.database.run(Boxed::new(), query).await;
        result.map_err(|error| Status::internal(error.to_string()))
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let ticks = stream::repeat(ms(200)).then(sleep);
        Ok(Response::new(ticks.map(|()| Ok(HealthCheckResponse::default())).boxed()))
    }
}

struct Rig {
    work: Work,
    url: String,
    channel: Channel,
}

impl Rig {
    fn start(api: &Inbound) -> Self {
        let work = Work { database: Downstream::new("database"), begun: Arc::default() };
        let incoming =
            TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let (_, health) = tonic_health::server::health_reporter();
        let router = Routes::new(health).into_axum_router();
        let routes = Routes::from(router.nest_service("/work", HealthServer::new(work.clone())));
        let layer = api.layer(GrpcServer::new()).trust_priority();
        let layer = layer.exempt(|request| request.uri.path().starts_with("/grpc.health.v1."));
        tokio::spawn(
            Server::builder().layer(layer).add_routes(routes).serve_with_incoming(incoming),
        );
        let channel = Channel::from_shared(url.clone()).unwrap().connect_lazy();
        Self { work, url, channel }
    }

    fn origin(&self) -> http::Uri {
        format!("{}/work", self.url).parse().unwrap()
    }

    fn client(&self) -> HealthClient<Channel> {
        HealthClient::with_origin(self.channel.clone(), self.origin())
    }

    fn check(&self, script: &str) -> impl Future<Output = Code> + use<> {
        let (mut client, request) = (self.client(), ask(script));
        async move { client.check(request).await.map_or_else(|it| it.code(), |_| Code::Ok) }
    }

    /// The server's own status and mark. A tonic client would not wait for them.
    async fn check_within(&self, script: &str, timeout: &str) -> (String, bool) {
        let length = u8::try_from(script.len()).unwrap();
        let message = [&[0, 0, 0, 0, length + 2, 10, length], script.as_bytes()].concat();
        let request = client(true).post(format!("{}/grpc.health.v1.Health/Check", self.origin()));
        let request = request.header("content-type", "application/grpc").body(message);
        let response = request.header("grpc-timeout", timeout).send().await.unwrap();
        let headers = response.headers();
        (headers["grpc-status"].to_str().unwrap().into(), headers.contains_key("request-shed"))
    }

    /// An axum server that calls this one, and the downstream through which it does.
    async fn edge(&self, edge: &Inbound) -> (String, Downstream) {
        let middle = Downstream::new("middle");
        let channel = middle.layer(GrpcClient::new()).propagate().layer(self.channel.clone());
        let client = HealthClient::with_origin(channel, self.origin());
        let handler = async move |Path(script): Path<String>| {
            let result = client.clone().check(ask(&script)).await;
            // The next hop refuses a request whose time is nearly up, before this one's timer fires.
            let is_late = Scope::current().remaining() == Some(Duration::ZERO);
            match result.map_err(|status| status.code()) {
                Ok(_) => StatusCode::OK,
                Err(code) if is_late || code == Code::DeadlineExceeded => {
                    StatusCode::GATEWAY_TIMEOUT
                }
                Err(_) => StatusCode::BAD_GATEWAY,
            }
        };
        let layer = edge.layer(Axum::new()).priority(|_| Priority::High);
        (serve(Router::new().route("/{script}", get(handler)).layer(layer)).await, middle)
    }
}

fn ask(script: &str) -> HealthCheckRequest {
    HealthCheckRequest { service: script.into() }
}

#[tokio::test]
async fn a_full_server_sheds_and_expires_calls_but_not_its_health_service() {
    let api = Inbound::builder("api").limit(1).queue(1, HOUR).build().unwrap();
    let rig = Rig::start(&api);
    let holder = tokio::spawn(rig.check("hang"));
    until(&api, |now| now.in_flight == 1).await;

    for timeout in ["0n", "20m"] {
        assert_eq!(rig.check_within("work", timeout).await, ("4".into(), true), "{timeout}");
    }
    let waiter = tokio::spawn(rig.check("work"));
    until(&api, |now| now.waiting == 1).await;
    let shed = rig.client().check(ask("work")).await.unwrap_err();
    assert_eq!(shed.code(), Code::Unavailable);
    assert_eq!(shed.metadata().get("request-shed").unwrap(), "overload");
    HealthClient::new(rig.channel.clone()).check(ask("")).await.unwrap();

    holder.abort();
    assert_eq!(waiter.await.unwrap(), Code::Ok);
    let totals = api.snapshot().totals();
    assert_eq!((totals.served, totals.shed, totals.expired, totals.cancelled), (1, 1, 2, 1));
    assert_eq!(rig.work.begun.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn a_handler_is_stopped_at_its_deadline_and_a_stream_outlives_the_timeout() {
    let api = Inbound::builder("api").limit(1).timeout(secs(1)).build().unwrap();
    let rig = Rig::start(&api);
    let mut stream = rig.client().watch(ask("")).await.unwrap().into_inner();
    for timeout in ["300m", "99999999H"] {
        assert_eq!(rig.check_within("hang", timeout).await.0, "4", "{timeout}");
    }
    for _ in 0..10 {
        assert!(stream.message().await.unwrap().is_some());
    }
    assert_eq!((api.snapshot().streams, api.snapshot().in_flight), (1, 0));
}

#[tokio::test]
async fn a_deadline_and_a_priority_at_the_edge_reach_the_third_hop() {
    let api = Inbound::builder("api").limit(1).queue(100, HOUR).build().unwrap();
    let rig = Rig::start(&api);
    let (url, middle) = rig.edge(&Inbound::new("edge")).await;
    let visit = async |millis: u64| {
        let request = client(false).get(format!("{url}/work")).header("request-timeout-ms", millis);
        request.header("request-priority", "critical").send().await.unwrap().status()
    };
    for _ in 0..10 {
        assert_eq!(visit(9_000).await, 200);
    }
    for (left, priority) in rig.work.begun.lock().unwrap().drain(..) {
        assert!(left.is_some_and(|left| left < secs(9)) && priority == Priority::High, "{left:?}");
    }

    let holder = tokio::spawn(rig.check("hang"));
    until(&api, |now| now.in_flight == 1).await;
    assert_eq!(join_all((0..10).map(|_| visit(30))).await, [504; 10]);
    until(&api, |now| now.waiting == 0).await;
    holder.abort();
    assert_eq!(visit(9_000).await, 200);
    assert_eq!(rig.work.begun.lock().unwrap().len(), 2, "the holder and the last visit");
    assert_eq!([&middle, &rig.work.database].map(|it| it.totals().opened), [0, 0]);
}

#[tokio::test]
async fn a_flood_of_tiny_deadlines_opens_no_breaker_on_the_way() {
    for is_http2 in [false, true] {
        let (edge, api) = (Inbound::new("edge"), Inbound::new("api"));
        let (rig, client) = (Rig::start(&api), client(is_http2));
        let ((url, middle), client) = (rig.edge(&edge).await, &client);
        let visit = async |millis: u64| {
            let request = client.get(format!("{url}/work")).header("request-timeout-ms", millis);
            request.send().await.unwrap().status()
        };
        // The flood comes first, when nothing is known of what a success takes.
        for millis in [1, 2, 5, 10].into_iter().cycle().take(40) {
            assert_eq!(join_all((0..5).map(|_| visit(millis))).await, [504; 5], "{millis} ms");
        }
        assert_eq!(visit(9_000).await, 200);
        assert_eq!([&middle, &rig.work.database].map(|it| results(it.breaker()).1), [0, 0]);
        assert!(edge.snapshot().limit >= 20 && api.snapshot().limit >= 20);
    }
}
