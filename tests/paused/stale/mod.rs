//! Which HTTP answers are stored, and who may have them.

mod freshness;
mod memory;
mod storing;
mod urls;
mod validation;
mod writes;

use http::request::Builder;
use http::{Request, Response};
use seawall::{
    Body, BoxError, CircuitBreaker, CircuitBreakerLayer, HttpClient, StaleLayer, TimeoutLayer,
};
use seawall_tests::{HOUR, breaker, secs, text};
use tower::{ServiceBuilder, ServiceExt};

type Headers<'a> = &'a [(&'a str, &'a str)];

struct Client {
    layer: StaleLayer<HttpClient>,
    breaker: CircuitBreaker,
}

fn layer() -> StaleLayer<HttpClient> {
    StaleLayer::new(HttpClient::new())
}

fn get(url: &str, headers: Headers) -> Builder {
    headers.iter().fold(Request::get(url), |request, &(name, value)| request.header(name, value))
}

fn answer(
    status: u16,
    headers: Headers,
    body: impl Into<Body>,
) -> Result<Response<Body>, BoxError> {
    let head =
        headers.iter().fold(Response::builder(), |head, &(name, value)| head.header(name, value));
    Ok(head.status(status).body(body.into())?)
}

impl Client {
    fn new(layer: StaleLayer<HttpClient>) -> Self {
        Self { layer, breaker: breaker(1_000, HOUR) }
    }

    /// Sends `request` to an origin that answers as `origin` does.
    async fn call(
        &self,
        request: Builder,
        origin: impl Future<Output = Result<Response<Body>, BoxError>>,
    ) -> Result<Response<Body>, BoxError> {
        let mut origin = Some(origin);
        ServiceBuilder::new()
            .layer(self.layer.clone())
            .layer(CircuitBreakerLayer::new(HttpClient::new(), self.breaker.clone()))
            .layer(TimeoutLayer::new(HttpClient::new(), secs(1)))
            .service_fn(move |_| origin.take().unwrap())
            .oneshot(request.body(Body::empty())?)
            .await
    }

    async fn fetch(&self, request: Builder, status: u16, headers: Headers<'_>, body: &str) {
        let response =
            self.call(request, async { answer(status, headers, body.to_owned()) }).await.unwrap();
        assert_eq!(response.status(), status);
        assert_eq!(text(response).await.unwrap(), body);
    }

    /// What the caller gets while the origin is down.
    async fn stored(&self, request: Builder) -> Option<String> {
        Some(text(self.in_outage(request).await?).await.unwrap())
    }

    async fn in_outage(&self, request: Builder) -> Option<Response<Body>> {
        self.call(request, async { Err("connection refused".into()) }).await.ok()
    }
}

/// A client that holds "page" for `/`, with these headers.
async fn holding(headers: Headers<'_>) -> Client {
    let client = Client::new(layer());
    client.fetch(get("/", &[]), 200, headers, "page").await;
    client
}
