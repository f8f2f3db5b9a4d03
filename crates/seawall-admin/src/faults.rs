//! The routes that inject a fault, and end one.

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use seawall::Fault;
use serde::Deserialize;
use serde_json::Value;

use crate::problem::Problem;
use crate::target::{Reply, Target, read_body, read_time};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"error": true, "for": "10m"}"#)]
struct Order {
    delay: Option<Value>,
    error: Option<bool>,
    share: Option<f64>,
    #[serde(rename = "for")]
    time: Option<Value>,
}

pub(crate) async fn set(
    target: Target,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Reply>, Problem> {
    let Order { delay, error, share, time } = read_body(body)?;
    let Some(time) = time.filter(|_| delay.is_some() || error == Some(true)) else {
        let why = r#"a fault needs `for`, and a `delay` or an `error`, as in {"error": true, "for": "10m"}"#;
        return Err(Problem(StatusCode::UNPROCESSABLE_ENTITY, why.to_owned()));
    };
    let mut fault = Fault::new().share(share.unwrap_or(1.0));
    if let Some(delay) = delay {
        fault = fault.delay(read_time("delay", &delay)?);
    }
    let fault = if error == Some(true) { fault.error() } else { fault };
    target.downstream.set_fault(fault, read_time("for", &time)?).map_err(|error| {
        let is_forbidden = error.field() == "allow_faults";
        Problem(
            if is_forbidden { StatusCode::FORBIDDEN } else { StatusCode::UNPROCESSABLE_ENTITY },
            error.to_string(),
        )
    })?;
    Ok(target.reply("local", None))
}

pub(crate) async fn clear(target: Target) -> Json<Reply> {
    target.downstream.clear_fault();
    target.reply("local", None)
}
