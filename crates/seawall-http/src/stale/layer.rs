use std::time::Duration;

use http::HeaderName;
use seawall_fallback::{FallbackCounter, FallbackLayer, FallbackService};
use tower_layer::Layer;

use super::Stale;
use crate::HttpProtocol;

/// Stores good answers to GET requests as they stream past, and serves one when a call fails or is
/// rejected. It never answers in a healthy dependency's place.
///
/// A stored answer comes with `Age`, `Cache-Status` and the [`Degraded`](seawall_core::Degraded)
/// extension. It obeys `Cache-Control` and `Vary` as a shared cache must, and a write to a URL
/// removes that URL's answers unless it is known to have changed nothing.
///
/// One user's answer never reaches another, provided that it can tell users apart. It knows
/// `Authorization` and cookies. Name any other such header with
/// [`credential_header`](Self::credential_header), and authenticate outside this layer. It cannot
/// see credentials that are added inside it, such as reqwest's default headers or cookie jar, so
/// give each such client a layer of its own.
#[derive(Clone, Debug)]
pub struct StaleLayer<P>(FallbackLayer<P, Stale>);

impl<P: HttpProtocol> StaleLayer<P> {
    /// A layer with an empty store, which every service that it wraps shares.
    pub fn new(protocol: P) -> Self {
        Self(FallbackLayer::with_remedy(protocol, Stale::new()))
    }

    /// The most bytes to keep, counting bodies, headers and keys. Default: 32 MiB.
    ///
    /// The least recently used answer makes way. Answers that are still streaming may hold as much
    /// again, and beyond that they pass unstored.
    #[must_use]
    pub fn max_bytes(mut self, bytes: usize) -> Self {
        self.0.remedy_mut().max_bytes = bytes;
        self
    }

    /// The largest body to store. A larger one passes untouched. Default: 1 MiB.
    #[must_use]
    pub fn max_entry_bytes(mut self, bytes: usize) -> Self {
        self.0.remedy_mut().max_entry_bytes = bytes;
        self
    }

    /// The oldest answer to serve. Default: 5 minutes.
    ///
    /// Time in upstream caches counts too, once the answer is no longer fresh. `stale-if-error` can
    /// shorten this, but not lengthen it.
    #[must_use]
    pub fn max_age(mut self, age: Duration) -> Self {
        self.0.remedy_mut().max_age = age;
        self
    }

    /// Treats a request header, such as an API key, as it treats `Cookie`: a request that has it is
    /// neither stored nor answered.
    #[must_use]
    pub fn credential_header(mut self, name: HeaderName) -> Self {
        let credentials = &mut self.0.remedy_mut().credentials;
        *credentials = [credentials, &[name][..]].concat().into();
        self
    }

    /// Also stores answers to requests with credentials, each for exactly the same credentials.
    ///
    /// While the origin is down it cannot revoke a credential, so one keeps its stored answers.
    /// `Set-Cookie` is never repeated, and `private` is still obeyed.
    #[must_use]
    pub fn per_credential(mut self) -> Self {
        self.0.remedy_mut().per_credential = true;
        self
    }

    /// Counts in `counter`, instead of in a counter of its own.
    #[must_use]
    pub fn count_in(self, counter: FallbackCounter) -> Self {
        Self(self.0.count_in(counter))
    }

    /// The counts of every service that this layer wraps.
    pub fn counter(&self) -> FallbackCounter {
        self.0.counter()
    }
}

impl<S, P: HttpProtocol> Layer<S> for StaleLayer<P> {
    type Service = FallbackService<S, P, Stale>;

    fn layer(&self, inner: S) -> Self::Service {
        self.0.layer(inner)
    }
}
