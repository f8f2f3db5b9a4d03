//! The routes that set and clear an override.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use seawall::Override;
use serde::Deserialize;
use serde_json::Value;

use crate::problem::Problem;
use crate::target::{Reply, Target, read_body, read_time};

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object such as {"state": "open", "for": "10m"}"#)]
struct Order {
    state: String,
    #[serde(rename = "for")]
    time: Option<Value>,
}

pub(crate) async fn set(
    target: Target,
    body: Result<Bytes, BytesRejection>,
) -> Result<Json<Reply>, Problem> {
    let Order { state, time } = read_body(body)?;
    let state = match state.trim().to_lowercase().as_str() {
        "open" => Override::Open,
        "closed" => Override::Closed,
        _ => {
            let why = format!(r#"`state` is {state:?}: write "open" or "closed""#);
            return Err(Problem(StatusCode::UNPROCESSABLE_ENTITY, why));
        }
    };
    let time = time.map(|time| read_time("for", &time)).transpose()?;
    target.downstream.set_override(state, time.unwrap_or(Duration::MAX));
    let lasting = time.map(|time| tracing::field::display(humantime::format_duration(time)));
    tracing::warn!(name = ?target.downstream.name(), %state, lasting, "override set");
    Ok(share(target).await)
}

pub(crate) async fn clear(target: Target) -> Json<Reply> {
    target.downstream.clear_override();
    tracing::warn!(name = ?target.downstream.name(), "override cleared");
    share(target).await
}

async fn share(target: Target) -> Json<Reply> {
    let only_here = "applied only locally, because the fleet's store did not take it. \
        The other instances get it when the store does.";
    match target.registry.fleet() {
        Some(link) if link.share_overrides().await => target.reply("fleet", None),
        Some(_) => target.reply("local", Some(only_here)),
        None => target.reply("local", None),
    }
}
