use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Request};
use axum::routing::any;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use http::StatusCode;
use http_body_util::Empty;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use tokio::net::{TcpListener, TcpSocket};

use crate::ms;

/// Serves `router` on a free loopback port, and returns its URL.
pub async fn serve(router: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// A port that is ours and refuses connections, for as long as the socket is kept.
pub fn refusing() -> (TcpSocket, String) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}/", socket.local_addr().unwrap());
    (socket, url)
}

/// A real HTTP server with a route for each way to behave: `/ok`, `/status/{code}`, `/busy` (a 503
/// with a Retry-After of 30), `/hang`, and the bodies `/stall`, `/drip` and `/break`.
#[derive(Debug)]
pub struct Origin {
    url: String,
    calls: Arc<AtomicUsize>,
}

impl Origin {
    /// Starts it on a free loopback port.
    pub async fn start() -> Self {
        let start = || stream::iter([Ok::<_, std::io::Error>("start")]);
        let after_a_moment = |item| tokio::time::sleep(ms(10)).map(|()| item);
        let drip = move || start().chain(stream::repeat_with(|| Ok(".")).then(after_a_moment));
        let reset = || stream::iter([Err(std::io::ErrorKind::ConnectionReset.into())]);
        let calls = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&calls);
        let router = Router::new()
            .route("/ok", any(async || ([("x-origin", "yes")], "hello")))
            .route("/status/{code}", any(status))
            .route(
                "/busy",
                any(async || (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "30")])),
            )
            .route("/hang", any(std::future::pending::<Infallible>))
            .route("/stall", any(async move || Body::from_stream(start().chain(stream::pending()))))
            .route("/drip", any(async move || Body::from_stream(drip())))
            .route(
                "/break",
                any(async move || Body::from_stream(start().chain(reset().then(after_a_moment)))),
            )
            .layer(tower::util::MapRequestLayer::new(move |request: Request| {
                counter.fetch_add(1, Ordering::SeqCst);
                request
            }));
        Self { url: serve(router).await, calls }
    }

    /// The URL of `path`.
    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }

    /// The requests that have reached it.
    pub fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }
}

async fn status(Path(code): Path<u16>) -> (StatusCode, String) {
    (StatusCode::from_u16(code).unwrap(), format!("status {code}"))
}

/// hyper's client.
pub fn hyper_client() -> Client<HttpConnector, Empty<Bytes>> {
    Client::builder(TokioExecutor::new()).build_http()
}

/// A request for hyper's client.
pub fn hyper_get(url: &str) -> http::Request<Empty<Bytes>> {
    http::Request::get(url).body(Empty::new()).unwrap()
}

/// reqwest's client, deaf to any proxy in the environment.
pub fn reqwest_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// A request for reqwest's client.
pub fn reqwest_get(url: &str) -> reqwest::Request {
    reqwest::Request::new(http::Method::GET, url.parse().unwrap())
}
