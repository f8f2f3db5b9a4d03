//! axum's "hello" under wrk, bare, behind a breaker and a bulkhead, and behind an inbound.

use std::process::Command;

use axum::Router;
use axum::routing::get;
use seawall::{
    Axum, BoxError, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Inbound,
};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tower::ServiceBuilder;
use tower::layer::util::Identity;
use tower::util::MapFutureLayer;

use crate::table::{self, Case, Options, Subject};

/// As shares of the bare router's requests a second.
const LEAST_BEHIND_LAYERS: f64 = 0.95;
const LEAST_BEHIND_INBOUND: f64 = 0.9;

pub(crate) fn run(options: &Options) -> Result<bool, BoxError> {
    // One core serves, and wrk has another.
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let hello = || Router::new().route("/", get(async || "hello"));
    let protected = || {
        let layers = ServiceBuilder::new()
            .layer(CircuitBreakerLayer::new(Axum::new(), CircuitBreaker::new("hello")))
            .layer(BulkheadLayer::new(Axum::new(), Bulkhead::new("hello", 1000)));
        hello().layer(layers)
    };
    let case = |name, target, router| {
        let subjects =
            vec![under_wrk(&runtime, name, router)?, under_wrk(&runtime, "bare", hello())?];
        Ok::<_, BoxError>(Case::new(format!("axum under wrk: {name}"), target, || subjects))
    };
    let cases = vec![
        case("breaker and bulkhead", Some(1.0 / LEAST_BEHIND_LAYERS), protected())?,
        case(
            "inbound",
            Some(1.0 / LEAST_BEHIND_INBOUND),
            hello().layer(Inbound::new("hello").layer(Axum::new())),
        )?,
        // axum boxes and clones whatever a layer makes, even one that does nothing.
        case("an empty layer", None, hello().layer(Identity::new()))?,
        // An inbound must do that much, to see a queue in the runtime.
        case("a layer that only yields", None, hello().layer(MapFutureLayer::new(after_yield)))?,
    ];
    table::run(cases, options)
}

async fn after_yield<F: Future>(response: F) -> F::Output {
    tokio::task::yield_now().await;
    response.await
}

fn under_wrk(runtime: &Runtime, name: &'static str, router: Router) -> Result<Subject, BoxError> {
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    runtime.spawn(axum::serve(listener, router).into_future());
    Ok(Subject::new(name, move || {
        let wrk = Command::new("wrk").args(["-t1", "-c64", "-d1s", &url]).output();
        let report = wrk.map_err(|error| format!("cannot run wrk: {error}"))?.stdout;
        let report = String::from_utf8_lossy(&report);
        let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
        match rate.filter(|_| !report.contains("Non-2xx") && !report.contains("Socket errors")) {
            Some(rate) => Ok(1e9 / rate.trim().parse::<f64>()?),
            None => Err(format!("not every request was served:\n{report}").into()),
        }
    }))
}
