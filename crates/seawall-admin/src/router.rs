use std::fmt;
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router, middleware};
use prometheus_client::encoding::prometheus_text;
use seawall::Registry;

use crate::history::{EventStatus, Timelines};
use crate::inbound::InboundStatus;
use crate::problem::Problem;
use crate::status::Status;
use crate::{Metrics, dashboard, faults, overrides};

/// Far more than an override or a fault needs.
const MAX_BODY: usize = 4096;

/// Builds the admin router. See the [crate's docs](crate) for its routes.
#[derive(Clone)]
#[must_use]
pub struct Admin {
    pub(crate) registry: Registry,
    pub(crate) token: Option<Arc<str>>,
}

impl Admin {
    /// A read-only view of `registry`, with whatever joins it later.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), token: None }
    }

    /// Allows writes that carry `Authorization: Bearer <token>`.
    ///
    /// A header cannot hold white space around a token, so that is dropped. An empty token leaves
    /// the router read-only.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        let token = Some(token.as_ref().trim()).filter(|token| !token.is_empty());
        Self { token: token.map(Arc::from), ..self }
    }

    /// The router. Mount it with `nest_service`, which also serves the prefix with a final slash.
    pub fn router(self) -> Router {
        Router::new()
            .route("/", get(dashboard::page))
            .route("/metrics", get(metrics).with_state(Metrics::new(&self.registry)))
            .route("/downstreams", get(downstreams))
            .route("/downstreams/{name}/override", put(overrides::set).delete(overrides::clear))
            .route("/downstreams/{name}/fault", put(faults::set).delete(faults::clear))
            .route("/events", get(events))
            .route("/timelines", get(timelines))
            .route("/inbounds", get(inbounds))
            .method_not_allowed_fallback(async || {
                Problem(StatusCode::METHOD_NOT_ALLOWED, "this route takes another method".into())
            })
            .layer(DefaultBodyLimit::max(MAX_BODY))
            .layer(middleware::map_response(never_cached))
            .with_state(self)
    }
}

impl fmt::Debug for Admin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Admin").field("read_only", &self.token.is_none()).finish_non_exhaustive()
    }
}

async fn metrics(State(metrics): State<Metrics>) -> impl IntoResponse {
    let (mut registry, mut text) =
        (prometheus_client::registry::Registry::default(), String::new());
    registry.register_collector(Box::new(metrics));
    prometheus_text::encode(&mut text, &registry).expect("writing to a string cannot fail");
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)
}

async fn downstreams(State(Admin { registry, .. }): State<Admin>) -> Json<Vec<Status>> {
    Json(registry.downstreams().iter().map(|it| Status::of(&registry, it)).collect())
}

async fn inbounds(State(Admin { registry, .. }): State<Admin>) -> Json<Vec<InboundStatus>> {
    Json(registry.inbounds().iter().map(InboundStatus::of).collect())
}

async fn events(State(Admin { registry, .. }): State<Admin>) -> Json<Vec<EventStatus>> {
    Json(registry.events().into_iter().map(EventStatus::of).collect())
}

async fn timelines(State(Admin { registry, .. }): State<Admin>) -> Json<Timelines> {
    Json(Timelines::of(&registry))
}

async fn never_cached(response: Response) -> impl IntoResponse {
    ([(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")], response)
}
