//! Hedges on real sockets, against a backend that stalls now and then, and later slows for everyone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use reqwest::{Method, Request, Response, Url};
use seawall::{BoxError, Downstream, Hedge, Reqwest};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};
use tower::{Layer, Service, ServiceExt};

const RATE: f64 = 1_000.0;
const WARMUP: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(20);

/// A call takes a time that is uniform in one of these ranges of milliseconds, unless it stalls.
const USUAL_MS: std::ops::Range<u64> = 5..15;
const SLOW_MS: std::ops::Range<u64> = 50..150;
const STALL: Duration = Duration::from_secs(1);
const STALLS: f64 = 0.01;

const LEAST_GAIN: f64 = 10.0;
const MOST_EXTRA: f64 = 0.05;

/// Hedges that were saved up before a stretch may be spent in it.
const SAVED_HEDGES: f64 = 10.0;

#[derive(Default)]
struct Backend {
    is_slow: AtomicBool,
    attempts: AtomicUsize,
}

/// What tower's `Hedge` needs to be told.
#[derive(Clone)]
struct AnyRequest;

impl tower::hedge::Policy<Request> for AnyRequest {
    fn clone_request(&self, request: &Request) -> Option<Request> {
        request.try_clone()
    }

    fn can_retry(&self, _: &Request) -> bool {
        true
    }
}

#[tokio::main]
pub(crate) async fn run() -> Result<bool, BoxError> {
    rlimit::increase_nofile_limit(u64::MAX)?;
    let client = || reqwest::Client::builder().no_proxy().build();
    println!(
        "{:>8} | 1% stall: p99.9, extra attempts | all slow: extra attempts, and in the first second",
        ""
    );
    let [unhedged, ..] = score("none", client()?).await?;

    let search = Downstream::builder("search").limit(1_000).hedge(Hedge::new()).build()?;
    let [tail, stalling, slow] =
        score("seawall", search.layer(Reqwest::new()).layer(client()?)).await?;

    let (least_calls, period) = (100, Duration::from_secs(2));
    let percentile = 1.0 - MOST_EXTRA as f32;
    score(
        "tower",
        tower::hedge::Hedge::new(client()?, AnyRequest, least_calls, percentile, period),
    )
    .await?;

    let most = MOST_EXTRA + SAVED_HEDGES / (RATE * MEASURED.as_secs_f64());
    Ok(unhedged / tail >= LEAST_GAIN && stalling <= MOST_EXTRA && slow <= most)
}

/// The p99.9 in seconds and the extra attempts while some calls stall, and the extra once all are slow.
async fn score<S>(name: &str, mut client: S) -> Result<[f64; 3], BoxError>
where
    S: Service<Request, Response = Response, Error: Into<BoxError>, Future: Send + 'static>,
{
    let backend = Arc::<Backend>::default();
    let url = serve(Arc::clone(&backend)).await?;
    let mut stretch = async |time| {
        let before = backend.attempts.load(Relaxed);
        let latencies = offer(&mut client, &url, time).await?;
        let extra = (backend.attempts.load(Relaxed) - before) as f64 / latencies.len() as f64 - 1.0;
        Ok::<_, BoxError>((latencies[latencies.len() * 999 / 1_000], extra))
    };
    stretch(WARMUP).await?;
    let (tail, stalling) = stretch(MEASURED).await?;
    backend.is_slow.store(true, Relaxed);
    let (first, rest) = (Duration::from_secs(1), MEASURED - Duration::from_secs(1));
    let (sudden, later) = (stretch(first).await?.1, stretch(rest).await?.1);
    let slow = (sudden + later * rest.as_secs_f64()) / MEASURED.as_secs_f64();
    let [stalling_percent, slow_percent, sudden_percent] =
        [stalling, slow, sudden].map(|it| it * 100.0);
    println!(
        "{name:>8} | {tail:>15.0?}, {stalling_percent:>13.1}% | {slow_percent:>23.1}%, {sudden_percent:>22.1}%"
    );
    Ok([tail.as_secs_f64(), stalling, slow])
}

async fn serve(backend: Arc<Backend>) -> Result<Url, BoxError> {
    let handler = async move || {
        backend.attempts.fetch_add(1, Relaxed);
        let is_slow = backend.is_slow.load(Relaxed);
        let time = Duration::from_millis(fastrand::u64(if is_slow { SLOW_MS } else { USUAL_MS }));
        sleep(if fastrand::f64() < STALLS && !is_slow { STALL } else { time }).await;
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/", listener.local_addr()?).parse()?;
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(handler)).into_future());
    Ok(url)
}

/// Offers Poisson arrivals, and returns their latencies in order.
async fn offer<S>(client: &mut S, url: &Url, time: Duration) -> Result<Vec<Duration>, BoxError>
where
    S: Service<Request, Response = Response, Error: Into<BoxError>, Future: Send + 'static>,
{
    let (start, mut at, mut calls) = (Instant::now(), Duration::ZERO, JoinSet::new());
    while at < time {
        at += Duration::from_secs_f64(-(1.0 - fastrand::f64()).ln() / RATE);
        sleep_until(start + at).await;
        let request = Request::new(Method::GET, url.clone());
        let call = client.ready().await.map_err(Into::into)?.call(request);
        calls.spawn(async move { call.await.map(|_| (start + at).elapsed()).map_err(Into::into) });
    }
    let mut latencies = calls.join_all().await.into_iter().collect::<Result<Vec<_>, BoxError>>()?;
    latencies.sort_unstable();
    Ok(latencies)
}
