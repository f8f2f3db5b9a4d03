//! Retries for a generated tonic client. The server's first two answers are UNAVAILABLE.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use seawall::{Attempts, BoxError, Downstream, GrpcClient, Retries};
use tonic::Status;
use tonic::service::InterceptorLayer;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::Layer;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let channel = Channel::from_shared(start_server()?)?.connect().await?;

    let health = Downstream::builder("health").retry(Retries::new()).build()?;
    let layer = health.layer(GrpcClient::new()).retry_methods(["/grpc.health.v1.Health"]);
    let mut client = HealthClient::new(layer.layer(channel));

    let response = client.check(HealthCheckRequest::default()).await?;
    let attempts = response.extensions().get().map_or(0, Attempts::count);
    println!("{:?}, after {attempts} attempts", response.get_ref().status());
    assert_eq!(attempts, 3);
    Ok(())
}

fn start_server() -> Result<String, BoxError> {
    let calls = Arc::new(AtomicU32::new(0));
    let warm_up = move |request| match calls.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => Err(Status::unavailable("warming up")),
        _ => Ok(request),
    };
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", incoming.local_addr()?);
    let (_reporter, health) = tonic_health::server::health_reporter();
    let server = Server::builder().layer(InterceptorLayer::new(warm_up)).add_service(health);
    tokio::spawn(server.serve_with_incoming(incoming));
    Ok(url)
}

#[test]
fn runs() -> Result<(), BoxError> {
    main()
}
