//! What the routes that write have in common: the token that guards them, their bodies and their reply.

use std::time::Duration;

use axum::Json;
use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{FromRequestParts, Path};
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use seawall::internal::parse_time;
use seawall::{Downstream, Registry};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use subtle::ConstantTimeEq;

use crate::Admin;
use crate::problem::Problem;
use crate::status::Status;

/// The downstream that the path names, once the caller has shown the token.
pub(crate) struct Target {
    pub(crate) registry: Registry,
    pub(crate) downstream: Downstream,
}

/// The downstream after a change, and how far the change went.
#[derive(Serialize)]
pub(crate) struct Reply {
    #[serde(flatten)]
    status: Status,
    scope: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    warning: Option<&'static str>,
}

impl Target {
    pub(crate) fn reply(self, scope: &'static str, warning: Option<&'static str>) -> Json<Reply> {
        Json(Reply { status: Status::of(&self.registry, &self.downstream), scope, warning })
    }
}

impl FromRequestParts<Admin> for Target {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, admin: &Admin) -> Result<Self, Problem> {
        authorize(admin, &parts.headers)?;
        // The prefix that the router is mounted at may have parameters too. Ours is the last.
        let Path(mut parameters) = Path::<Vec<(String, String)>>::from_request_parts(parts, admin)
            .await
            .map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
        let (_, name) = parameters.pop().unwrap_or_default();
        let unknown = || Problem(StatusCode::NOT_FOUND, format!("there is no downstream {name:?}"));
        let downstream = admin.registry.downstream(&name).ok_or_else(unknown)?;
        Ok(Self { registry: admin.registry.clone(), downstream })
    }
}

fn authorize(admin: &Admin, headers: &HeaderMap) -> Result<(), Problem> {
    let Some(token) = &admin.token else {
        let why = "this router is read-only, because it was given no token";
        return Err(Problem(StatusCode::FORBIDDEN, why.to_owned()));
    };
    let header = headers.get(AUTHORIZATION).map(|value| value.as_bytes()).unwrap_or_default();
    let (scheme, shown) = header.split_at_checked("Bearer ".len()).unwrap_or_default();
    // The time taken can tell the token's length, and nothing of its contents.
    let matches = bool::from(shown.trim_ascii().ct_eq(token.as_bytes()));
    if matches && scheme.eq_ignore_ascii_case(b"Bearer ") {
        return Ok(());
    }
    let why = "the token is missing or wrong: send `Authorization: Bearer <token>`";
    Err(Problem(StatusCode::UNAUTHORIZED, why.to_owned()))
}

/// The body is JSON whatever its content type, since `curl -d` sends the wrong one.
pub(crate) fn read_body<T: DeserializeOwned>(
    body: Result<Bytes, BytesRejection>,
) -> Result<T, Problem> {
    let body = body.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))?;
    let order = Json::from_bytes(&body).map(|Json(order)| order);
    order.map_err(|rejection| Problem(rejection.status(), rejection.body_text()))
}

pub(crate) fn read_time(field: &str, value: &Value) -> Result<Duration, Problem> {
    value.as_str().and_then(parse_time).filter(|time| !time.is_zero()).ok_or_else(|| {
        let why = format!(r#"`{field}` is {value}: write a time above zero, such as "10m""#);
        Problem(StatusCode::UNPROCESSABLE_ENTITY, why)
    })
}
