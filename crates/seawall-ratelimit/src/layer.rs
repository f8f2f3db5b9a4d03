use std::hash::Hash;

use seawall_core::internal::Keys;
use seawall_core::protocol::{Protocol, Wraps};
use seawall_core::{Keyed, KeyedFuture, PerKey};
use tower_layer::Layer;
use tower_service::Service;

use crate::{RateLimitFuture, RateLimitService, RateLimiter};

/// Puts a service behind a [`RateLimiter`]. Every route and clone that it wraps shares that limiter,
/// and each call costs 1.
#[derive(Clone, Debug)]
pub struct RateLimitLayer<P> {
    pub(crate) protocol: P,
    pub(crate) limiter: RateLimiter,
}

impl<P: Protocol> RateLimitLayer<P> {
    /// A layer that rejects at once what is over the rate, as `protocol` says. That is a 429 under
    /// `Axum`, and RESOURCE_EXHAUSTED under the gRPC protocols.
    pub fn new(protocol: P, limiter: RateLimiter) -> Self {
        Self { protocol, limiter }
    }

    /// A layer that puts each request behind the limiter for its key. A key is not evicted until its
    /// bucket is full again, so a flood of new keys cannot refill it.
    ///
    /// ```
    /// # use seawall_core::{Boxed, Keyed};
    /// # use seawall_ratelimit::{Rate, RateLimitLayer, RateLimiter};
    /// # struct Req { user: u64 }
    /// let limit = |user: &u64| RateLimiter::new(user, Rate::per_second(5));
    /// let layer = RateLimitLayer::keyed(Boxed::new(), Keyed::new(10_000, |req: &Req| req.user, limit));
    /// ```
    pub fn keyed<Req: 'static, K>(
        protocol: P,
        limiters: Keyed<Req, K, RateLimiter>,
    ) -> KeyedRateLimitLayer<P, Req>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        KeyedRateLimitLayer { protocol, keys: limiters.into_keys() }
    }
}

impl<S, P: Clone> Layer<S> for RateLimitLayer<P> {
    type Service = RateLimitService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        RateLimitService { inner, layer: self.clone() }
    }
}

seawall_core::__not_a_layer!(RateLimiter);

/// A rate limit for each key, from [`RateLimitLayer::keyed`].
pub struct KeyedRateLimitLayer<P, Req> {
    protocol: P,
    keys: Keys<Req, RateLimiter>,
}

seawall_core::__keyed_layer!(KeyedRateLimitLayer<P, Req> { protocol, keys });

impl<S, P, Req> PerKey<S, Req> for KeyedRateLimitLayer<P, Req>
where
    S: Service<Req>,
    P: Wraps<S::Response, S::Error>,
{
    type Protocol = P;
    type Call = RateLimitFuture<S::Future, P>;

    fn protocol(&self) -> &P {
        &self.protocol
    }

    #[inline]
    fn call(&self, inner: &mut S, request: Req) -> KeyedFuture<Self::Call, P> {
        let paid = self.keys.find(&request).and_then(|limiter| limiter.try_acquire(1));
        let call = RateLimitFuture::new(&self.protocol, paid.map(|()| inner.call(request)));
        KeyedFuture::without_claim(&self.protocol, call)
    }
}
