//! The table in `docs/blame.md`, for gRPC. It also pins the messages of tonic's that the rules read.

use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use futures::stream::{self, BoxStream, StreamExt};
use http::StatusCode;
use http_body_util::BodyExt;
use seawall::{BoxError, Downstream, FallbackLayer, GrpcClient, GrpcServer, Outcome, Override};
use seawall_tests::{HOUR, eventually, feed, hyper_client, hyper_get, ms, results, secs};
use tokio::time::{sleep, timeout};
use tonic::body::Body;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::health_server::{Health, HealthServer};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::{Layer, ServiceExt};

use crate::blame::{KNOWN, TIMEOUT, USUAL, failures, with_pause, wrong_cells};

/// Takes its usual time before its head and again before its one message, unless it is told to hang.
struct Scripted;

#[tonic::async_trait]
impl Health for Scripted {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        _: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        Err(Status::aborted("try again"))
    }

    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let script = request.into_inner().service;
        let wait = |hangs| sleep(if script == hangs { HOUR } else { USUAL });
        wait("hang").await;
        let message = stream::once(wait("stall")).map(|()| Ok(HealthCheckResponse::default()));
        Ok(Response::new(message.boxed()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Healthy,
    UploadStalls,
    UploadBreaks,
    /// The request's body is these bytes.
    Sends(&'static [u8]),
    ReaderIsLate,
    LeavesBeforeHead,
    LeavesInBody,
    ShortDeadline,
    PausedBeforeHead,
    PausedInBody,
    HangsBeforeHead,
    HangsInBody,
    HangsBeforeHeadAndCallerLeaves,
    HangsInBodyAndCallerLeaves,
    HangsPastCallersDeadline,
}

/// There is a downstream at each end, and both must come to the same view.
struct Rig {
    ends: [Downstream; 2],
    url: String,
    client: tower::util::BoxCloneService<http::Request<Body>, http::Response<Body>, BoxError>,
}

impl Rig {
    /// The timeout is at one end only, so that it is known whose timer fires.
    async fn start(timeouts: [Duration; 2], watches: bool, server_timeout: Duration) -> Self {
        let ends = timeouts.map(|time| Downstream::builder("maps").timeout(time).build().unwrap());
        let incoming =
            TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let router = Routes::new(HealthServer::new(Scripted)).into_axum_router();
        let routes = Routes::from(router.route("/alive", axum::routing::get(async || "yes")));
        let server = Server::builder().accept_http1(true).timeout(server_timeout);
        let (near, far) = (ends[0].layer(GrpcClient::new()), ends[1].layer(GrpcServer::new()));
        let channel = Channel::from_shared(url.clone()).unwrap().connect_lazy();
        let client = if watches {
            tokio::spawn(
                server.layer(far.watch_requests()).add_routes(routes).serve_with_incoming(incoming),
            );
            near.watch_requests().layer(channel).boxed_clone()
        } else {
            tokio::spawn(server.layer(far).add_routes(routes).serve_with_incoming(incoming));
            near.layer(channel).boxed_clone()
        };
        let rig = Self { ends, url, client };
        join_all((0..KNOWN).map(|_| rig.play(Case::Healthy))).await;
        let is_known = |end: &Downstream| results(end.breaker()).0 == KNOWN;
        eventually("the first successes", async || rig.ends.iter().all(is_known)).await;
        rig
    }

    async fn send_raw(&self, body: Body) {
        let request = http::Request::post("/grpc.health.v1.Health/Watch")
            .header("content-type", "application/grpc");
        if let Ok(response) = self.client.clone().oneshot(request.body(body).unwrap()).await {
            _ = response.into_body().collect().await;
        }
    }

    async fn play(&self, case: Case) {
        use Case::*;
        if let Sends(bytes) = case {
            return self.send_raw(Body::new(http_body_util::Full::new(Bytes::from(bytes)))).await;
        }
        if let UploadStalls | UploadBreaks = case {
            let (feed, body) = feed();
            feed.data(&b"\0\0"[..]);
            let breaks = async {
                sleep(USUAL).await;
                (case == UploadBreaks).then(|| feed.fail())
            };
            return tokio::join!(self.send_raw(Body::new(body)), breaks).0;
        }
        let service = match case {
            HangsBeforeHead | HangsBeforeHeadAndCallerLeaves | HangsPastCallersDeadline => "hang",
            HangsInBody | HangsInBodyAndCallerLeaves => "stall",
            _ => "",
        };
        let patience = |impatient, hung| match case {
            _ if case == impatient => USUAL / 3,
            _ if case == hung => TIMEOUT * 3 / 4,
            _ => secs(60),
        };
        let mut request = Request::new(HealthCheckRequest { service: service.into() });
        if matches!(case, ShortDeadline | HangsPastCallersDeadline) {
            request.set_timeout(patience(ShortDeadline, HangsPastCallersDeadline));
        }
        let mut client = HealthClient::new(self.client.clone());
        let call = timeout(
            patience(LeavesBeforeHead, HangsBeforeHeadAndCallerLeaves),
            client.watch(request),
        );
        let Ok(Ok(response)) = with_pause(case == PausedBeforeHead, call).await else { return };
        if case == ReaderIsLate {
            sleep(TIMEOUT + ms(300)).await;
        }
        let read = timeout(
            patience(LeavesInBody, HangsInBodyAndCallerLeaves),
            response.into_inner().count(),
        );
        _ = with_pause(case == PausedInBody, read).await;
    }
}

fn check(cases: &[Case], watches: &[bool], expected: u64) {
    let setups = watches.iter().flat_map(|&watches| [0, 1].map(|timed| (timed, watches)));
    let cells = setups.flat_map(|setup| cases.iter().map(move |&case| (case, setup)));
    let wrong = wrong_cells(cells, async |(case, (timed, watches))| {
        let timeouts = [0, 1].map(|end| if end == timed { TIMEOUT } else { HOUR });
        let rig = Rig::start(timeouts, watches, HOUR).await;
        rig.play(case).await;
        let seen = [failures(&rig.ends[0]).await, failures(&rig.ends[1]).await];
        // A pause in a body is seen only by a timer that falls due in it.
        seen[timed] == expected && (seen[1 - timed] == expected || case == Case::PausedInBody)
    });
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn a_stalled_upload_is_no_failure_where_requests_are_watched() {
    check(&[Case::UploadStalls], &[true], 0);
}

#[test]
fn a_request_that_breaks_or_does_not_decode_is_no_failure() {
    let bodies: [&[u8]; 4] = [b"", b"\0\0\0\0\x02\xff\xff", b"\0\0\0\0\x09\x0a", b"\x07\0\0\0\0"];
    check(&[&bodies.map(Case::Sends)[..], &[Case::UploadBreaks]].concat(), &[true, false], 0);
}

#[test]
fn a_callers_reading_and_patience_and_a_pause_are_no_failures() {
    use Case::*;
    let cases = [
        ReaderIsLate,
        LeavesBeforeHead,
        LeavesInBody,
        ShortDeadline,
        PausedBeforeHead,
        PausedInBody,
    ];
    check(&cases, &[true, false], 0);
}

#[test]
fn a_hang_is_a_failure_at_both_ends_whoever_gives_up_first() {
    use Case::*;
    check(&[HangsBeforeHead, HangsInBody, HangsPastCallersDeadline], &[true, false], 1);
    check(&[HangsBeforeHeadAndCallerLeaves, HangsInBodyAndCallerLeaves], &[true, false], 1);
}

#[tokio::test]
async fn a_servers_own_timeout_is_a_timeout_and_falls_back() {
    for watches in [true, false] {
        let mut rig = Rig::start([HOUR; 2], watches, secs(1)).await;
        let fallback =
            FallbackLayer::new(GrpcClient::new(), async |_| Ok(Status::not_found("").into_http()));
        rig.client = fallback.layer(rig.client).boxed_clone();
        let hang = HealthCheckRequest { service: "hang".into() };
        let status = HealthClient::new(rig.client).watch(hang).await.unwrap_err();
        assert_eq!(
            (status.code(), rig.ends[0].snapshot().breaker.totals.timeouts),
            (Code::NotFound, 1)
        );
    }
}

#[tokio::test]
async fn a_plain_route_on_a_grpc_server_is_judged_and_rejected_as_http() {
    let rig = Rig::start([HOUR; 2], true, HOUR).await;
    let probe = async || {
        let response =
            hyper_client().request(hyper_get(&format!("{}/alive", rig.url))).await.unwrap();
        (response.status(), seawall_tests::text(response).await.unwrap())
    };
    assert_eq!(probe().await, (StatusCode::OK, "yes".into()));
    assert_eq!((failures(&rig.ends[1]).await, results(rig.ends[1].breaker()).0), (0, KNOWN + 1));
    rig.ends[1].set_override(Override::Open, HOUR);
    assert_eq!(probe().await.0, StatusCode::SERVICE_UNAVAILABLE);
}

#[tokio::test]
async fn a_stream_that_is_reset_after_its_head_is_judged_by_its_code() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let channel =
        Channel::from_shared(format!("http://{}", listener.local_addr().unwrap())).unwrap();
    tokio::spawn(async move {
        let mut connection =
            h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
        while let Some(Ok((_, mut respond))) = connection.accept().await {
            let head = http::Response::builder().header("content-type", "application/grpc");
            let mut stream = respond.send_response(head.body(()).unwrap(), false).unwrap();
            tokio::spawn(async move {
                sleep(USUAL).await;
                stream.send_reset(h2::Reason::CANCEL);
            });
        }
    });
    let channel = channel.connect_lazy();
    let strict =
        GrpcClient::new().classify(|code| (code == Code::Cancelled).then_some(Outcome::Failure));
    for (protocol, expected) in [(GrpcClient::new(), 0), (strict, 1)] {
        let near = Downstream::new("maps");
        let mut client = HealthClient::new(near.layer(protocol).layer(channel.clone()));
        client.watch(HealthCheckRequest::default()).await.unwrap().into_inner().count().await;
        assert_eq!(failures(&near).await, expected);
    }
}

#[tokio::test]
async fn review_can_fall_back_from_a_code_that_is_no_failure() {
    let rig = Rig::start([HOUR; 2], false, HOUR).await;
    let protocol =
        GrpcClient::new().review(|code, verdict| verdict.with_fallback(code == Code::Aborted));
    let fallback = FallbackLayer::new(protocol, async |_| Ok(Status::not_found("").into_http()));
    let mut client = HealthClient::new(fallback.layer(rig.client));
    let status = client.check(HealthCheckRequest::default()).await.unwrap_err();
    assert_eq!((status.code(), failures(&rig.ends[0]).await), (Code::NotFound, 0));
}
