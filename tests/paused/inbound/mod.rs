//! An inbound on an axum router.

mod clients;
mod load;
mod requests;
mod settings;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::response::Response;
use axum::routing::{get, post};
use http::Request;
use seawall::{Axum, Inbound, InboundLayer, Priority, Scope};
use seawall_tests::ms;
use tokio::task::JoinHandle;
use tokio::time::sleep;
use tower::ServiceExt;

/// A router behind an inbound, and the number of handlers that have begun.
#[derive(Clone)]
struct Site(Router, Arc<AtomicUsize>);

impl Site {
    fn new(api: &Inbound) -> Self {
        Self::with(api.layer(Axum::new()).trust_priority(), Router::new())
    }

    fn with(layer: InboundLayer<Axum>, more: Router) -> Self {
        let begun = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&begun);
        let router = more
            .route("/sleep/{ms}", get(async |Path(millis)| sleep(ms(millis)).await))
            .route("/upload/{ms}", post(async |Path(millis), _: Bytes| sleep(ms(millis)).await))
            .route("/scope", get(async || describe_scope()))
            .layer(tower::util::MapRequestLayer::new(move |request: Request<Body>| {
                count.fetch_add(1, Ordering::Relaxed);
                request
            }));
        Self(router.layer(layer).with_state(()), begun)
    }

    fn begun(&self) -> usize {
        self.1.load(Ordering::Relaxed)
    }

    fn send(&self, request: Request<Body>) -> JoinHandle<Response> {
        let call = self.0.clone().oneshot(request);
        tokio::spawn(async { call.await.unwrap() })
    }

    fn get(&self, path: &str, headers: &[(&str, &str)]) -> JoinHandle<Response> {
        let request =
            headers.iter().fold(Request::get(path), |it, &(name, value)| it.header(name, value));
        self.send(request.body(Body::empty()).unwrap())
    }
}

fn describe_scope() -> String {
    format!("{:?} {}", Scope::current().remaining(), Priority::current())
}

/// The status, and why it was shed if it was.
async fn ending(call: JoinHandle<Response>) -> String {
    let response = call.await.unwrap();
    let mark = response.headers().get("request-shed").map_or("", |it| it.to_str().unwrap());
    format!("{} {mark}", response.status().as_u16()).trim().to_owned()
}
