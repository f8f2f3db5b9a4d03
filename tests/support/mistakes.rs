//! The likeliest mistakes. `.ci/mistakes` checks that the compiler's errors hold each `//~` text.

use std::time::Duration;

use axum::Router;
use axum::routing::get;
use seawall::{
    Axum, BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer,
    Downstream, FallbackLayer, Reqwest,
};
use tower::{ServiceBuilder, ServiceExt};

// From a method call, the compiler shows only the line that declares the service. So each such line
// has the hint in a comment.
//~ a protocol that fits S
async fn the_wrong_protocol(request: reqwest::Request) {
    let client = ServiceBuilder::new()
        .layer(CircuitBreakerLayer::new(Axum::new(), CircuitBreaker::new("maps")))
        .service(reqwest::Client::new());
    client.oneshot(request).await;
}

//~ is not a protocol
fn no_protocol() {
    CircuitBreakerLayer::new(CircuitBreaker::new("maps"));
}

//~ a `seawall::Downstream` is not a layer until it has a protocol
//~ doesn't satisfy `_: GivenAProtocolToMakeALayer`
fn a_handle_for_a_layer() -> Router {
    ServiceBuilder::new().layer(Downstream::new("maps")).service(reqwest::Client::new());
    Router::new().layer(Downstream::new("api"))
}

//~ expected `Result<Response, Box<
fn a_fallback_of_the_wrong_type() {
    ServiceBuilder::new()
        .layer(FallbackLayer::new(Reqwest::new(), |_| async { "[]" }))
        .service(reqwest::Client::new());
}

//~ use `Axum` for routers
fn a_client_protocol_on_a_router() -> Router {
    Router::new()
        .route("/", get("hello"))
        .layer(BulkheadLayer::new(Reqwest::new(), Bulkhead::new("api", 10)))
}

//~ needs a service that is `Clone`
async fn a_queue_over_a_service_that_is_not_clone(
    inner: tower::util::BoxService<(), (), BoxError>,
) {
    let queue = BulkheadLayer::new(Boxed::new(), Bulkhead::new("maps", 10));
    let service = ServiceBuilder::new().layer(queue.queue(10, Duration::MAX)).service(inner);
    service.oneshot(()).await;
}
