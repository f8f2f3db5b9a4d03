//! axum's "hello" under wrk, bare, behind a breaker and a bulkhead, and behind an inbound.
//!
//! A machine's speed can change by half from one second to the next. So one server takes its routers in
//! turn while wrk runs, each for a moment, and counts what each serves.

use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::thread::sleep;
use std::time::{Duration, Instant};

use axum::error_handling::HandleErrorLayer;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, ServiceExt};
use seawall::{
    Axum, BoxError, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Inbound,
};
use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tower::layer::util::Identity;
use tower::{Service, ServiceBuilder};

use crate::table::{self, Case, Options, Subject};

/// As shares of the bare router's requests a second.
const LEAST_BEHIND_LAYERS: f64 = 0.95;
const LEAST_BEHIND_INBOUND: f64 = 0.9;

/// wrk runs for 2 s. It gets the first of these to connect, and the routers have turns for the second.
const WARM_UP: Duration = Duration::from_millis(100);
const MEASURED: Duration = Duration::from_millis(1700);
const TURN: Duration = Duration::from_millis(20);

struct Server {
    /// The first is bare.
    routers: Vec<Router>,
    turn: AtomicUsize,
    served: AtomicU32,
}

pub(crate) fn run(options: &Options) -> Result<bool, BoxError> {
    let hello = || Router::new().route("/", get(async || "hello"));
    let protected = |protocol: Axum| {
        let layers = ServiceBuilder::new()
            .layer(CircuitBreakerLayer::new(protocol.clone(), CircuitBreaker::new("hello")))
            .layer(BulkheadLayer::new(protocol, Bulkhead::new("hello", 1000)));
        hello().layer(layers)
    };
    let busy = HandleErrorLayer::new(async |_: BoxError| StatusCode::SERVICE_UNAVAILABLE);
    let towers = ServiceBuilder::new().layer(busy).load_shed().concurrency_limit(1000);
    let cases = [
        ("breaker and bulkhead", Some(LEAST_BEHIND_LAYERS), protected(Axum::new())),
        ("the same, until headers", None, protected(Axum::new().until_headers())),
        (
            "inbound",
            Some(LEAST_BEHIND_INBOUND),
            hello().layer(Inbound::new("hello").layer(Axum::new())),
        ),
        ("tower's limit", None, hello().layer(towers)),
        // axum boxes and clones whatever a layer makes, even one that does nothing.
        ("an empty layer", None, hello().layer(Identity::new())),
    ];
    let routers = [hello()].into_iter().chain(cases.iter().map(|(.., router)| router.clone()));
    let rounds = measure(routers.map(|it| it.with_state(())).collect(), options.rounds.get() + 1)?;

    let subject = |name, index: usize| {
        let mut samples = rounds.clone().into_iter();
        Subject::new(name, move || Ok(samples.next().ok_or("it has too few rounds")?[index]))
    };
    let case = |(index, (name, least, _)): (_, (_, Option<f64>, _))| {
        let subjects = vec![subject(name, index), subject("bare", 0)];
        Case::new(format!("axum under wrk: {name}"), least.map(f64::recip), || subjects)
    };
    table::run((1..).zip(cases).map(case).collect(), options)
}

/// Each router's nanoseconds for a request, in each round.
fn measure(routers: Vec<Router>, rounds: usize) -> Result<Vec<Vec<f64>>, BoxError> {
    // One core serves, and wrk has another.
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
    let url = format!("http://{}/", listener.local_addr()?);
    // axum clones its service for each request, and a reference adds nothing to that.
    let server: &Server = Box::leak(Box::new(Server { routers, turn: 0.into(), served: 0.into() }));
    let service = tower::service_fn(move |request: Request| {
        server.served.store(server.served.load(Relaxed).wrapping_add(1), Relaxed);
        server.routers[server.turn.load(Relaxed)].clone().call(request)
    });
    runtime.spawn(axum::serve(listener, service.into_make_service()).into_future());
    (0..rounds).map(|_| server.under_wrk(&url)).collect()
}

impl Server {
    fn under_wrk(&self, url: &str) -> Result<Vec<f64>, BoxError> {
        let wrk =
            Command::new("wrk").args(["-t1", "-c64", "-d2s", url]).stdout(Stdio::piped()).spawn();
        let wrk = wrk.map_err(|error| format!("cannot run wrk: {error}"))?;
        sleep(WARM_UP);
        let (start, mut totals) = (Instant::now(), vec![(Duration::ZERO, 0); self.routers.len()]);
        while start.elapsed() < MEASURED {
            for (turn, (time, served)) in totals.iter_mut().enumerate() {
                self.turn.store(turn, Relaxed);
                let (began, before) = (Instant::now(), self.served.load(Relaxed));
                sleep(TURN);
                *served += self.served.load(Relaxed).wrapping_sub(before);
                *time += began.elapsed();
            }
        }
        let report = String::from_utf8(wrk.wait_with_output()?.stdout)?;
        let has_errors = report.contains("Non-2xx") || report.contains("Socket errors");
        if has_errors || !report.contains("Requests/sec:") {
            return Err(format!("not every request was served:\n{report}").into());
        }
        Ok(totals
            .iter()
            .map(|&(time, served)| time.as_nanos() as f64 / f64::from(served))
            .collect())
    }
}
