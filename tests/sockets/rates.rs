//! Rate limits on real servers, and downstreams that follow what those say.

use std::net::SocketAddr;

use axum::Router;
use axum::routing::get;
use futures::future::join_all;
use seawall::key::{ClientAddress, client_address};
use seawall::{
    Axum, Downstream, GrpcClient, GrpcServer, Inbound, Keyed, Rate, RateLimitLayer, RateLimiter,
    Reason, Registry, Rejected, Reqwest, Retries,
};
use seawall_admin::Admin;
use seawall_tests::{HOUR, Logs, ms, reason, reqwest_client, reqwest_get, results, secs, serve};
use tokio::net::TcpListener;
use tonic::Code;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::{Layer, ServiceExt};

use crate::inbound::client;

const TWO_AN_HOUR: Rate = Rate::per(2, HOUR);

fn hello() -> Router {
    Router::new().route("/a", get("a")).route("/b", get("b"))
}

async fn limited(rate: Rate) -> String {
    serve(hello().layer(RateLimitLayer::new(Axum::new(), RateLimiter::new("site", rate)))).await
}

fn per_client<B: 'static>(
    key: ClientAddress,
) -> Keyed<http::Request<B>, std::net::IpAddr, RateLimiter> {
    Keyed::new(100, key, |client| RateLimiter::new(client, TWO_AN_HOUR))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn one_limit_binds_a_crowd_on_every_route_and_connection() {
    for is_http2 in [false, true] {
        let (url, client) = (limited(Rate::per(5, HOUR)).await, client(is_http2));
        let calls =
            ["a", "b"].repeat(50).into_iter().map(|it| client.get(format!("{url}/{it}")).send());
        let statuses: Vec<_> =
            join_all(calls).await.into_iter().map(|it| it.unwrap().status()).collect();
        let count = |status| statuses.iter().filter(|&&it| it == status).count();
        assert_eq!((count(200), count(429)), (5, 95));
    }
}

/// The statuses of requests that claim to come from four addresses.
async fn claims(url: &str) -> Vec<u16> {
    let mut statuses = Vec::new();
    for claim in ["2001:db8::1", "2001:db8::2", "2001:db8::3", "198.51.100.7"] {
        let request = reqwest_client().get(format!("{url}/a")).header("x-forwarded-for", claim);
        statuses.push(request.send().await.unwrap().status().as_u16());
    }
    statuses
}

#[tokio::test]
async fn a_client_is_known_by_its_peer_unless_that_is_a_named_proxy() {
    for (proxy, last) in [("192.0.2.1", 429), ("127.0.0.0/8", 200)] {
        let limiters = per_client(client_address().behind([proxy]).unwrap());
        let site = hello().layer(RateLimitLayer::keyed(Axum::new(), limiters));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let site = site.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, site).into_future());
        assert_eq!(claims(&url).await, [200, 200, 429, last]);
    }
}

#[tokio::test]
async fn a_server_that_does_not_know_its_peers_limits_them_together_and_says_so_once() {
    let logs = Logs::capture(tracing::Level::WARN);
    let url =
        serve(hello().layer(RateLimitLayer::keyed(Axum::new(), per_client(client_address()))))
            .await;
    assert_eq!(claims(&url).await, [200, 200, 429, 429]);
    assert_eq!(logs.text().matches("into_make_service_with_connect_info").count(), 1);
}

/// Serves tonic's health service behind `layer`, and gives its URL.
macro_rules! serve_grpc {
    ($layer:expr) => {{
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let (url, (_, health)) = (
            format!("http://{}", incoming.local_addr().unwrap()),
            tonic_health::server::health_reporter(),
        );
        tokio::spawn(
            Server::builder().layer($layer).add_service(health).serve_with_incoming(incoming),
        );
        url
    }};
}

#[tokio::test]
async fn a_tonic_server_refuses_with_resource_exhausted_and_a_downstream_waits_as_it_is_told() {
    let (limiters, api) = (per_client(client_address()), Inbound::new("api"));
    for url in [
        serve_grpc!(RateLimitLayer::new(GrpcServer::new(), RateLimiter::new("api", TWO_AN_HOUR))),
        serve_grpc!(api.layer(GrpcServer::new()).rate_per_key(limiters.clone())),
    ] {
        let pricing = Downstream::builder("pricing").follow_rate_headers(true).build().unwrap();
        let channel = Channel::from_shared(url).unwrap().connect_lazy();
        let mut client = HealthClient::new(pricing.layer(GrpcClient::new()).layer(channel));
        let mut check = async || client.check(HealthCheckRequest::default()).await.err();
        assert!(check().await.is_none() && check().await.is_none());
        let (by_server, by_us) = (check().await.unwrap(), check().await.unwrap());
        assert_eq!([by_server.code(), by_us.code()], [Code::ResourceExhausted; 2]);
        assert!(Rejected::find(&by_server).is_none());
        assert!(Rejected::find(&by_us).unwrap().retry_after() > Some(secs(1_500)));
        assert_eq!(results(pricing.breaker()), (2, 0));
    }
    assert!(limiters.get(&std::net::IpAddr::from([127, 0, 0, 1])).is_some());
}

#[tokio::test]
async fn a_tonic_servers_inbound_gives_plain_http_a_429() {
    let api = Inbound::builder("api").rate(Rate::per(1, HOUR)).build().unwrap();
    let url = serve_grpc!(api.layer(GrpcServer::new()));
    client(true).get(&url).send().await.unwrap();
    let response = client(true).get(&url).send().await.unwrap();
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["ratelimit-policy"], r#""default";q=1;w=3600"#);
}

#[tokio::test]
async fn a_downstream_that_follows_our_own_servers_refusal_retries_after_it() {
    for is_http2 in [false, true] {
        let url = limited(Rate::per(1, ms(500))).await + "/a";
        let search = Downstream::builder("search").follow_rate_headers(true).retry(Retries::new());
        let search = search.build().unwrap();
        let client = search.layer(Reqwest::new()).layer(client(is_http2));
        for _ in 0..2 {
            assert_eq!(client.clone().oneshot(reqwest_get(&url)).await.unwrap().status(), 200);
        }
        assert_eq!(search.totals().failures, 0);
    }
}

#[tokio::test]
async fn rates_show_in_the_json_and_the_metrics() {
    let llm = Downstream::builder("llm")
        .rate(Rate::per(36, HOUR))
        .follow_rate_headers(true)
        .fleet_share(0.5);
    let (llm, registry) = (llm.build().unwrap(), Registry::new());
    registry.add(&llm).unwrap();
    registry
        .add_inbound(&Inbound::builder("api").rate(Rate::per_second(7)).build().unwrap())
        .unwrap();
    let (url, admin) =
        (limited(Rate::per(0, HOUR)).await + "/a", serve(Admin::new(&registry).router()).await);
    let client = llm.layer(Reqwest::new()).layer(reqwest_client());
    assert_eq!(client.clone().oneshot(reqwest_get(&url)).await.unwrap().status(), 429);
    llm.set_rate(Rate::per(36, HOUR).burst(1)).unwrap();
    assert_eq!(reason(&client.oneshot(reqwest_get(&url)).await), Some(Reason::RateLimited));

    let get =
        async |path| reqwest_client().get(format!("{admin}/{path}")).send().await?.text().await;
    let json: serde_json::Value = serde_json::from_str(&get("downstreams").await.unwrap()).unwrap();
    assert_eq!(
        (&json[0]["rate"]["fleet_share"], &json[0]["totals"]["rejected"]),
        (&0.5.into(), &1.into())
    );
    let metrics = get("metrics").await.unwrap();
    for line in [
        r#"seawall_rejections_total{downstream="llm",reason="rate_limited"} 1"#,
        r#"seawall_rate_calls_per_second{downstream="llm"} 0.005"#,
        r#"seawall_inbound_rate_calls_available{inbound="api"} 7.0"#,
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} in {metrics}");
    }
}
