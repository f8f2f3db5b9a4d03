//! A breaker for each key.

use std::hash::Hash;

use seawall_core::internal::{Activity, Admitted, Keys, Sealed};
use seawall_core::protocol::{Protocol, Wraps};
use seawall_core::{Keyable, Keyed, KeyedFuture, PerKey};
use tower_service::Service;

use crate::{CircuitBreaker, CircuitBreakerFuture, CircuitBreakerLayer, CircuitBreakerSnapshot};

impl Sealed for CircuitBreaker {}

impl Keyable for CircuitBreaker {
    type Snapshot = CircuitBreakerSnapshot;

    fn label(&self) -> &str {
        self.name()
    }

    fn take_snapshot(&self) -> CircuitBreakerSnapshot {
        self.snapshot()
    }

    fn activity(&self) -> Activity {
        if self.0.is_at_rest() { Activity::Idle } else { Activity::Tripped }
    }

    #[inline]
    fn may_be_tripped(&self) -> bool {
        !self.0.is_at_rest()
    }
}

impl<P: Protocol> CircuitBreakerLayer<P> {
    /// A layer that puts each request behind the breaker for its key.
    ///
    /// ```
    /// # use seawall_breaker::{CircuitBreaker, CircuitBreakerLayer};
    /// # use seawall_core::{Boxed, Keyed};
    /// let per_shard = Keyed::new(16, |user: &u64| user % 16, |shard| CircuitBreaker::new(shard));
    /// let layer = CircuitBreakerLayer::keyed(Boxed::new(), per_shard);
    /// ```
    pub fn keyed<Req: 'static, K>(
        protocol: P,
        breakers: Keyed<Req, K, CircuitBreaker>,
    ) -> KeyedCircuitBreakerLayer<P, Req>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        KeyedCircuitBreakerLayer { protocol, keys: breakers.into_keys() }
    }
}

/// A breaker for each key, from [`CircuitBreakerLayer::keyed`].
pub struct KeyedCircuitBreakerLayer<P, Req> {
    protocol: P,
    keys: Keys<Req, CircuitBreaker>,
}

seawall_core::__keyed_layer!(KeyedCircuitBreakerLayer<P, Req> { protocol, keys });

impl<S, P, Req> PerKey<S, Req> for KeyedCircuitBreakerLayer<P, Req>
where
    S: Service<Req>,
    P: Wraps<S::Response, S::Error>,
{
    type Protocol = P;
    type Call = CircuitBreakerFuture<S::Future, P>;

    fn protocol(&self) -> &P {
        &self.protocol
    }

    #[inline(always)]
    fn call(&self, inner: &mut S, request: Req) -> KeyedFuture<Self::Call, P> {
        self.keys.call(
            &self.protocol,
            request,
            #[inline(always)]
            |breaker, request| {
                CircuitBreakerFuture(Admitted::ask(self.protocol.clone(), &breaker.0, || {
                    inner.call(request)
                }))
            },
        )
    }
}
