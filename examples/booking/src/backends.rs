//! Recommendations, pricing and maps: real HTTP servers that can be told to fail.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{HOTELS, Map, Price, Recommendations};
use crate::net::{ApiError, parse, spawn_server};

const LATENCY: Duration = Duration::from_millis(10);

pub(crate) const PRICING_REPLICAS: [&str; 2] = ["pricing-1", "pricing-2"];

/// A flaky backend fails one call in this many.
const FLAKY_EVERY: u64 = 5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Mode {
    #[default]
    Healthy,
    Hang,
    Error,
    Flaky,
    StallBody,
}

#[derive(Clone, Debug)]
pub(crate) struct Backends {
    pub(crate) recommendations: Backend,
    /// In the order of [`PRICING_REPLICAS`].
    pub(crate) pricing: [Backend; 2],
    pub(crate) maps: Backend,
}

impl Backends {
    pub(crate) fn start() -> io::Result<Self> {
        let prices = Arc::default();
        Ok(Self {
            recommendations: Backend::start(recommend, Arc::default())?,
            pricing: [Backend::start(price, Arc::clone(&prices))?, Backend::start(price, prices)?],
            maps: Backend::start(locate, Arc::default())?,
        })
    }

    /// The route `PUT /faults/{service}`.
    pub(crate) fn fault_switch(&self) -> Router {
        Router::new().route("/faults/{service}", put(set_fault)).with_state(self.clone())
    }
}

fn recommend(hotel: u32) -> Recommendations {
    [7, 31, 59].map(|step| (hotel + step) % HOTELS.end() + 1).into()
}

fn price(hotel: u32) -> Price {
    Price { hotel, per_night: 80 + hotel * 37 % 120, currency: "EUR".to_owned() }
}

fn locate(hotel: u32) -> Map {
    let offset = f64::from(hotel) / 128.0;
    Map { latitude: 52.0 + offset, longitude: 4.0 + offset }
}

async fn set_fault(
    State(backends): State<Backends>,
    Path(service): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, ApiError> {
    #[derive(Deserialize)]
    struct Fault {
        mode: Mode,
    }

    let Backends { recommendations, pricing: [first, second], maps } = &backends;
    let broken: &[_] = match service.as_str() {
        "recommendations" => &[recommendations],
        "pricing" => &[first, second],
        "pricing-1" => &[first],
        "pricing-2" => &[second],
        "maps" => &[maps],
        _ => {
            let known = format!(
                "no service {service:?}: try recommendations, pricing or maps, or one replica, such as pricing-1"
            );
            return Err(ApiError(StatusCode::NOT_FOUND, known));
        }
    };
    let Fault { mode } = parse(&body)?;
    broken.iter().for_each(|backend| backend.set_mode(mode));
    tracing::info!(service, ?mode, "fault switched");
    Ok(Json(json!({ "service": service, "mode": mode })))
}

/// A server that answers `GET /{hotel}`.
#[derive(Clone, Debug)]
pub(crate) struct Backend {
    pub(crate) address: SocketAddr,
    condition: Arc<Condition>,
}

#[derive(Debug)]
struct Condition {
    mode: Mutex<Mode>,
    /// Replicas share it.
    calls: Arc<AtomicU64>,
}

impl Backend {
    fn start<T: Serialize + Send + 'static>(
        answer: fn(u32) -> T,
        calls: Arc<AtomicU64>,
    ) -> io::Result<Self> {
        let condition = Arc::new(Condition { mode: Mutex::default(), calls });
        let handler = async move |State(condition): State<Arc<Condition>>,
                                  Path(hotel): Path<u8>| {
            condition.respond(Json(answer(hotel.into())).into_response()).await
        };
        let router = Router::new().route("/{hotel}", get(handler)).with_state(condition.clone());
        Ok(Self { address: spawn_server(router)?, condition })
    }

    pub(crate) fn url(&self, hotel: u32) -> String {
        format!("http://{}/{hotel}", self.address)
    }

    /// Applies to the calls that arrive from now on. Those that hang go on hanging.
    pub(crate) fn set_mode(&self, mode: Mode) {
        *self.condition.mode.lock().unwrap() = mode;
    }

    /// The calls that have reached it.
    pub(crate) fn calls(&self) -> u64 {
        self.condition.calls.load(Ordering::Relaxed)
    }
}

impl Condition {
    async fn respond(&self, answer: Response) -> Response {
        let call = self.calls.fetch_add(1, Ordering::Relaxed);
        let mode = *self.mode.lock().unwrap();
        tokio::time::sleep(LATENCY).await;
        match mode {
            Mode::Healthy => answer,
            Mode::Flaky if !call.is_multiple_of(FLAKY_EVERY) => answer,
            Mode::Flaky => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
            Mode::Error => StatusCode::SERVICE_UNAVAILABLE.into_response(),
            Mode::Hang => std::future::pending().await,
            Mode::StallBody => {
                let start = stream::iter([Ok::<_, Infallible>(" ")]);
                answer.map(|_| Body::from_stream(start.chain(stream::pending())))
            }
        }
    }
}
