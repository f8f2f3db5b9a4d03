//! The server under test, on a thread of its own.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::error_handling::HandleErrorLayer;
use axum::http::StatusCode;
use axum::routing::{any, get};
use axum::serve::ListenerExt;
use futures::stream::{self, StreamExt};
use seawall::{Axum, BoxError, Inbound};
use tokio::net::TcpSocket;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tower::ServiceBuilder;
use tower::limit::GlobalConcurrencyLimitLayer;

const WORK: Duration = Duration::from_millis(5);
const WORKERS: usize = 4;

/// tower's limit must be chosen by hand. This is a good one for the pool.
const TOWERS_LIMIT: usize = 4 * WORKERS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Handler {
    /// Burns 5 ms on the server's one thread
    Cpu,
    /// Waits for one of four workers, which takes 5 ms
    Pool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Guard {
    Inbound,
    Tower,
    None,
}

/// It stops when it is dropped.
pub(super) struct Server {
    pub(super) address: SocketAddr,
    runtime: Option<Runtime>,
}

impl Server {
    pub(super) fn start(handler: Handler, guard: Guard) -> Result<Self, BoxError> {
        Self::serving(guarded(routes(handler), guard))
    }

    pub(super) fn serving(router: Router) -> Result<Self, BoxError> {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let context = runtime.enter();
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (address, listener) = (socket.local_addr()?, socket.listen(4096)?);
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        runtime.spawn(axum::serve(listener, router).into_future());
        drop(context);
        Ok(Self { address, runtime: Some(runtime) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

/// A handler's work.
#[derive(Clone)]
pub(super) struct Work(Handler, Arc<Semaphore>);

impl Work {
    pub(super) fn new(handler: Handler) -> Self {
        Self(handler, Arc::new(Semaphore::new(WORKERS)))
    }

    pub(super) async fn run(self) {
        match self {
            Self(Handler::Cpu, _) => {
                let began = Instant::now();
                while began.elapsed() < WORK {}
            }
            // As a database does, it finishes the work even if the caller has left.
            Self(Handler::Pool, workers) => {
                let query = async move {
                    let _worker = workers.acquire().await;
                    sleep(WORK).await;
                };
                _ = tokio::spawn(query).await;
            }
        }
    }
}

fn routes(handler: Handler) -> Router {
    let work = Work::new(handler);
    let work = move |_: Bytes| work.run();
    static CHUNK: [u8; 65_536] = [b'.'; 65_536];
    let download = async || Body::from_stream(stream::repeat(Ok::<_, Infallible>(&CHUNK[..])));
    let tick = |()| sleep(Duration::from_secs(1));
    let events = async move || {
        Body::from_stream(
            stream::repeat(()).then(tick).map(|()| Ok::<_, Infallible>("data: .\n\n")),
        )
    };
    Router::new()
        .route("/", any(work))
        .route("/download", get(download))
        .route("/events", get(events))
}

pub(super) fn guarded(router: Router, guard: Guard) -> Router {
    let router = match guard {
        Guard::Inbound => router.layer(Inbound::new("api").layer(Axum::new()).trust_priority()),
        Guard::Tower => router.layer(
            ServiceBuilder::new()
                .layer(HandleErrorLayer::new(async |_: BoxError| StatusCode::SERVICE_UNAVAILABLE))
                .load_shed()
                .layer(GlobalConcurrencyLimitLayer::new(TOWERS_LIMIT)),
        ),
        Guard::None => router,
    };
    router.with_state(())
}
