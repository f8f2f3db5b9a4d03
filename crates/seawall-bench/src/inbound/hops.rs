//! Three hops: an axum edge calls a tonic server, whose handler does its work through a downstream.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::routing::any;
use axum::{Extension, Router, extract};
use futures::stream::Empty;
use seawall::{BoxError, Boxed, Downstream, GrpcClient, GrpcServer, Inbound};
use tonic::service::Routes;
use tonic::transport::Channel;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::Layer;

use super::server::{Guard, Handler, Server, Work, guarded};

/// What each caller gives the edge, from when its request arrives there.
pub(super) const DEADLINE: Duration = Duration::from_millis(100);

pub(super) struct Hops {
    pub(super) edge: Server,
    _middle: Server,
    to_middle: Downstream,
    service: Arc<Middle>,
}

/// It borrows the health service's messages. A request's text is the edge's deadline, since `epoch`.
struct Middle {
    epoch: Instant,
    work: Work,
    to_work: Downstream,
    /// How long after the edge's deadline each handler began that did.
    late: Mutex<Vec<Duration>>,
}

#[tonic::async_trait]
impl Health for Middle {
    type WatchStream = Empty<Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        let micros = request.into_inner().service.parse().expect("the edge sends a number");
        let late = self.epoch.elapsed().checked_sub(Duration::from_micros(micros));
        self.late.lock().expect("no holder panics").extend(late);
        let work = async {
            self.work.clone().run().await;
            Ok::<_, BoxError>(Response::new(HealthCheckResponse::default()))
        };
        self.to_work.run(Boxed::new(), work).await.map_err(Status::from_error)
    }

    async fn watch(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        Err(Status::unimplemented("the edge calls only Check"))
    }
}

impl Hops {
    /// Both servers get the guard. The two downstreams are there under every guard.
    pub(super) fn start(handler: Handler, guard: Guard) -> Result<Self, BoxError> {
        let (epoch, work, to_work) = (Instant::now(), Work::new(handler), Downstream::new("work"));
        let service = Arc::new(Middle { epoch, work, to_work, late: Mutex::default() });
        let routes = Routes::new(HealthServer::from_arc(Arc::clone(&service))).into_axum_router();
        let middle = Server::serving(match guard {
            Guard::Inbound => routes.layer(Inbound::new("middle").layer(GrpcServer::new())),
            _ => guarded(routes, guard),
        })?;

        let to_middle = Downstream::new("middle");
        let channel = Channel::from_shared(format!("http://{}", middle.address))?.connect_lazy();
        let client =
            HealthClient::new(to_middle.layer(GrpcClient::new()).propagate().layer(channel));
        let forward = move |Extension(deadline): Extension<Duration>| {
            let (mut client, service) = (client.clone(), deadline.as_micros().to_string());
            async move {
                let result = client.check(HealthCheckRequest { service }).await;
                if result.is_ok() { StatusCode::OK } else { StatusCode::BAD_GATEWAY }
            }
        };
        let stamp = move |mut request: extract::Request| {
            request.extensions_mut().insert(epoch.elapsed() + DEADLINE);
            request
        };
        let edge = guarded(Router::new().route("/", any(forward)), guard);
        let edge = Server::serving(edge.layer(tower::util::MapRequestLayer::new(stamp)))?;
        Ok(Self { edge, _middle: middle, to_middle, service })
    }

    /// How many handlers began after the edge's deadline, and how long after it the latest did.
    pub(super) fn late(&self) -> (usize, Duration) {
        let late = self.service.late.lock().expect("no holder panics");
        (late.len(), late.iter().max().copied().unwrap_or_default())
    }

    pub(super) fn opened(&self) -> u64 {
        self.to_middle.totals().opened + self.service.to_work.totals().opened
    }
}
