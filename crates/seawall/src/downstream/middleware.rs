//! A downstream in reqwest-middleware's `ClientBuilder::with`.

use std::io;

use async_trait::async_trait;
use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next, Result};
use seawall_core::{BoxError, Rejected, TimedOut};
use seawall_http::{FailedResponse, Reqwest};
use tokio::sync::Mutex;

use super::{Downstream, DownstreamFuture, DownstreamLayer, KeyedDownstreamLayer};
use crate::retry::{Replay, ReplayByProtocol};

/// Protects every request of a client, under [`Reqwest`]'s default judgement.
#[async_trait]
impl Middleware for Downstream {
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        self.send(&Reqwest::new(), &ReplayByProtocol, request, extensions, next)
            .await
            .map_err(unbox)
    }
}

/// Protects every request of a client, under the layer's own protocol.
#[async_trait]
impl<C: Replay<Reqwest, Request> + Send + Sync + 'static> Middleware
    for DownstreamLayer<Reqwest, C>
{
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        self.downstream
            .send(&self.protocol, &self.replay, request, extensions, next)
            .await
            .map_err(unbox)
    }
}

/// Protects each request of a client with the downstream for its key.
#[async_trait]
impl<C: Replay<Reqwest, Request> + Send + Sync + 'static> Middleware
    for KeyedDownstreamLayer<Reqwest, Request, C>
{
    async fn handle(
        &self,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let Self { protocol, keys, replay } = self;
        let call = keys.call(protocol, request, move |downstream, request| {
            let downstream = downstream.clone();
            async move { downstream.send(protocol, replay, request, extensions, next).await }
        });
        call.await.map_err(unbox)
    }
}

impl Downstream {
    /// Calls the rest of the chain as a service. Its attempts take turns with the extensions, but a hedge
    /// cannot wait for them, and has a copy.
    async fn send(
        &self,
        protocol: &Reqwest,
        replay: &impl Replay<Reqwest, Request>,
        request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> std::result::Result<Response, BoxError> {
        let copy = &self.0.settings.get().hedge.map(|_| extensions.clone());
        let (extensions, next) = (&Mutex::new(extensions), &next);
        let chain = tower::service_fn(move |request| async move {
            match extensions.try_lock() {
                Ok(mut extensions) => next.clone().run(request, *extensions).await,
                Err(_) => next.clone().run(request, &mut copy.clone().unwrap_or_default()).await,
            }
        });
        DownstreamFuture::start(self.clone(), protocol, replay, &chain, request).await
    }
}

/// Gives back the chain's own errors as they were, and ours in a form that can be downcast.
fn unbox(error: BoxError) -> Error {
    (error.downcast::<Error>().map(|error| *error))
        .or_else(|error| error.downcast::<Rejected>().map(|error| Error::middleware(*error)))
        .or_else(|error| error.downcast::<TimedOut>().map(|error| Error::middleware(*error)))
        .or_else(|error| error.downcast::<FailedResponse>().map(|error| Error::middleware(*error)))
        .unwrap_or_else(|error| Error::middleware(io::Error::other(error)))
}
