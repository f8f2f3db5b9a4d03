//! Typed calls to the three dependencies, through whatever protects them.

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use seawall::{BoxError, Degraded};
use serde::de::DeserializeOwned;
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use crate::backends::Backends;
use crate::model::{Map, Price, Recommendations};

pub(crate) type ReqwestService = BoxCloneSyncService<reqwest::Request, reqwest::Response, BoxError>;

pub(crate) type HyperService =
    BoxCloneSyncService<http::Request<Empty<Bytes>>, http::Response<seawall::Body>, BoxError>;

pub(crate) struct Clients {
    pub(crate) backends: Backends,
    pub(crate) recommendations: ReqwestService,
    pub(crate) pricing: HyperService,
    pub(crate) maps: ReqwestService,
}

pub(crate) struct Answer<T> {
    pub(crate) value: T,
    /// False if a fallback gave it.
    pub(crate) live: bool,
}

impl Clients {
    pub(crate) async fn recommendations(
        &self,
        hotel: u32,
    ) -> Result<Answer<Recommendations>, BoxError> {
        get(self.recommendations.clone(), self.backends.recommendations.url(hotel)).await
    }

    pub(crate) async fn map(&self, hotel: u32) -> Result<Answer<Map>, BoxError> {
        get(self.maps.clone(), self.backends.maps.url(hotel)).await
    }

    pub(crate) async fn price(&self, hotel: u32) -> Result<Price, BoxError> {
        let request = http::Request::get(self.backends.pricing[0].url(hotel)).body(Empty::new())?;
        let response = self.pricing.clone().oneshot(request).await?;
        if !response.status().is_success() {
            return Err(format!("pricing answered {}", response.status()).into());
        }
        Ok(serde_json::from_slice(&response.into_body().collect().await?.to_bytes())?)
    }
}

async fn get<T: DeserializeOwned>(
    client: ReqwestService,
    url: String,
) -> Result<Answer<T>, BoxError> {
    let request = reqwest::Request::new(http::Method::GET, url.parse()?);
    let response = client.oneshot(request).await?.error_for_status()?;
    let live = response.extensions().get::<Degraded>().is_none();
    Ok(Answer { value: response.json().await?, live })
}
