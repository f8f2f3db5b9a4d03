//! What users do with the types: keep them in fields, share them, print them and return them.

use std::error::Error;
use std::fmt::Debug;

use seawall::remedy::{Handler, Stale};
use seawall::service::*;
use seawall::*;
use seawall_tests::{HOUR, reqwest_client};
use tower::Layer;

type Client = reqwest::Client;
type Request = reqwest::Request;

fn shared<T: Clone + Debug + Send + Sync + 'static>(value: T) -> String {
    format!("{:?}", value.clone())
}

#[test]
fn every_service_can_be_named_cloned_shared_and_printed() {
    macro_rules! named {
        ($($name:ident<$($rest:ty),+> = $layer:expr;)+) => {$(
            let service: $name<Client, $($rest),+> = $layer.layer(reqwest_client());
            assert!(shared(service).starts_with(stringify!($name)));
            assert!(shared($layer).contains("Layer"));
        )+};
    }
    let bulkhead = || BulkheadLayer::new(Reqwest::new(), Bulkhead::new("maps", 1));
    let hosts = || Keyed::new(1, key::host(), |host| Downstream::new(host));
    // Behind two references, `Layer::layer` must not be taken for the downstream's own.
    let maps = &&Downstream::new("maps");
    named! {
        CircuitBreakerService<Reqwest> = CircuitBreakerLayer::new(Reqwest::new(), CircuitBreaker::new("maps"));
        BulkheadService<Reqwest> = bulkhead();
        QueueService<Reqwest> = bulkhead().queue(1, HOUR);
        TimeoutService<Reqwest> = TimeoutLayer::new(Reqwest::new(), HOUR);
        WholeBodyService<Reqwest> = WholeBodyLayer::new(Reqwest::new(), 1);
        DownstreamService<Reqwest> = maps.layer(Reqwest::new());
        KeyedService<KeyedDownstreamLayer<Reqwest, Request>> = DownstreamLayer::keyed(Reqwest::new(), hosts());
        FallbackService<Reqwest, Stale> = StaleLayer::new(Reqwest::new());
        FallbackService<Reqwest, Handler<Reqwest, reqwest::Response>> =
            FallbackLayer::new(Reqwest::new(), |failure| async { failure.into_result() });
    }
}

const _: () = {
    const fn shared<T: Clone + Debug + Send + Sync + 'static>() {}
    const fn sent<T: Debug + Send + Sync + 'static>() {}
    const fn error<T: Error + Send + Sync + 'static>() {}

    shared::<(CircuitBreaker, Bulkhead, Pool, Downstream, Registry, Config, FallbackCounter)>();
    shared::<(CircuitBreakerBuilder, AdaptiveBuilder, PoolBuilder, DownstreamBuilder, Retries)>();
    shared::<(DownstreamSnapshot, PoolSnapshot, KeyedSnapshot, Transition, Change, Degraded)>();
    shared::<(Boxed, Typed<Rejected>, HttpClient, Axum, GrpcClient, GrpcServer)>();
    shared::<(Keyed<Request, String, Bulkhead>, seawall_admin::Admin, seawall_admin::Metrics)>();
    sent::<(Permit, Lease<Bulkhead>, Body, future::Acquire, seawall_fleet::Fleet)>();
    error::<Rejected>();
    error::<TimedOut>();
    error::<ConfigError>();
    error::<LoadError>();
    error::<seawall_fleet::JoinError>();
};
