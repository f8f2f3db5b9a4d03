//! A setting that can have no effect logs one warning.

use http::{Request, Response};
use seawall::{
    BoxError, Boxed, Downstream, DownstreamBuilder, GrpcClient, Hedge, HttpClient, Rate, Retries,
    Wrapped,
};
use seawall_tests::{Backend, Do, Logs};
use tower::{Layer, ServiceExt, service_fn};
use tracing::Level;

/// What three calls log.
async fn warnings(builder: DownstreamBuilder, call: impl AsyncFn(&Downstream)) -> Vec<String> {
    let (logs, downstream) = (Logs::capture(Level::WARN), builder.build().unwrap());
    for _ in 0..3 {
        call(&downstream).await;
    }
    logs.text().lines().map(str::to_owned).collect()
}

async fn answer<B>(_: Request<B>) -> Result<Response<String>, BoxError> {
    Ok(Response::default())
}

#[tokio::test(start_paused = true)]
async fn each_names_its_downstream_and_the_remedy() {
    let plain = || Downstream::builder("maps");
    let (retrying, hedging) = (|| plain().retry(Retries::new()), || plain().hedge(Hedge::new()));
    let rpc = || Request::new(tonic::body::Body::empty());

    let grpc = async |it: &Downstream| {
        drop(it.layer(GrpcClient::new()).layer(service_fn(answer)).oneshot(rpc()).await);
    };
    let named = async |it: &Downstream| {
        let layer = it.layer(GrpcClient::new()).retry_methods(["/shop.Maps"]);
        drop(layer.layer(service_fn(answer)).oneshot(rpc()).await);
    };
    let http = async |it: &Downstream| {
        drop(it.layer(HttpClient::new()).layer(service_fn(answer)).oneshot(rpc()).await);
    };
    let marked = async |it: &Downstream| {
        let layer = it.layer(HttpClient::new()).hedge_if(|_: &Request<_>| true);
        drop(layer.layer(service_fn(answer)).oneshot(rpc()).await);
    };
    let boxed = async |it: &Downstream| {
        drop(it.layer(Boxed::new()).layer(Backend::default()).oneshot(Do::OK).await);
    };
    let copied = async |it: &Downstream| {
        let layer = it.layer(Boxed::new()).replay_with(|&it: &Do| Some(it));
        drop(layer.layer(Backend::default()).oneshot(Do::OK).await);
    };
    let work = || Backend::default().oneshot(Do::OK);
    let run = async |it: &Downstream| drop(it.run(Boxed::new(), work()).await);
    let costed = async |it: &Downstream| drop(it.run(Boxed::new(), work()).cost(5).await);
    let hedged = async |it: &Downstream| drop(it.call_hedged(Wrapped::new(), work).await);

    for (logged, remedy) in [
        (warnings(retrying(), grpc).await, "`retry_methods`"),
        (warnings(hedging(), grpc).await, "`hedge_if`"),
        (warnings(retrying(), boxed).await, "`replay_with`"),
        (warnings(hedging(), copied).await, "`hedge_if`"),
        (warnings(plain().rate(Rate::per_second(9)), costed).await, "has `cost_rate` set"),
        (warnings(retrying(), run).await, "`call`"),
        (warnings(plain(), named).await, "has `retry` set"),
        (warnings(plain(), hedged).await, "has `hedge` set"),
        (warnings(plain(), marked).await, "has `hedge` set"),
    ] {
        let [line] = &logged[..] else { panic!("{remedy}: {logged:?}") };
        assert!(line.contains(remedy) && line.contains("maps"), "{line}");
    }
    for logged in [
        warnings(plain(), grpc).await,
        warnings(retrying(), named).await,
        warnings(retrying().hedge(Hedge::new()), http).await,
        warnings(hedging(), hedged).await,
        warnings(hedging(), marked).await,
        warnings(plain(), run).await,
    ] {
        assert_eq!(logged, [""; 0]);
    }
}
