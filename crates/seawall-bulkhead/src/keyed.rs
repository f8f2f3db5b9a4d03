//! A bulkhead for each key.

use std::hash::Hash;
use std::time::Duration;

use seawall_core::internal::{Activity, Admitted, CloneToWait, Keys, Sealed};
use seawall_core::protocol::{Protocol, Wraps};
use seawall_core::{Keyable, Keyed, KeyedFuture, PerKey};
use tower_service::Service;

use crate::acquire::Entry;
use crate::waiter::QueueLimits;
use crate::{Bulkhead, BulkheadFuture, BulkheadLayer, BulkheadSnapshot, QueueFuture};

impl Sealed for Bulkhead {}

impl Keyable for Bulkhead {
    type Snapshot = BulkheadSnapshot;

    fn label(&self) -> &str {
        self.name()
    }

    fn take_snapshot(&self) -> BulkheadSnapshot {
        self.snapshot()
    }

    fn activity(&self) -> Activity {
        if self.0.gauge.read().is_unused() { Activity::Idle } else { Activity::Busy }
    }

    #[inline]
    fn may_be_tripped(&self) -> bool {
        false
    }
}

impl<P: Protocol> BulkheadLayer<P> {
    /// A layer that puts each request behind the bulkhead for its key.
    ///
    /// ```
    /// # use seawall_bulkhead::{Bulkhead, BulkheadLayer};
    /// # use seawall_core::{Boxed, Keyed};
    /// # struct Req { tenant: String }
    /// let per_tenant =
    ///     Keyed::new(10_000, |req: &Req| req.tenant.clone(), |key| Bulkhead::new(key.clone(), 8));
    /// let layer = BulkheadLayer::keyed(Boxed::new(), per_tenant);
    /// ```
    pub fn keyed<Req: 'static, K>(
        protocol: P,
        bulkheads: Keyed<Req, K, Bulkhead>,
    ) -> KeyedBulkheadLayer<P, Req>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        KeyedBulkheadLayer { protocol, keys: bulkheads.into_keys() }
    }
}

/// A bulkhead for each key, from [`BulkheadLayer::keyed`].
pub struct KeyedBulkheadLayer<P, Req> {
    protocol: P,
    keys: Keys<Req, Bulkhead>,
}

seawall_core::__keyed_layer!(KeyedBulkheadLayer<P, Req> { protocol, keys });

impl<P, Req> KeyedBulkheadLayer<P, Req> {
    /// Lets up to `length` calls wait in each key's line, each for up to `wait`. The inner service
    /// must be `Clone`.
    pub fn queue(self, length: usize, wait: Duration) -> KeyedQueueLayer<P, Req> {
        KeyedQueueLayer {
            protocol: self.protocol,
            keys: self.keys,
            limits: QueueLimits { length, wait },
        }
    }
}

impl<S, P, Req> PerKey<S, Req> for KeyedBulkheadLayer<P, Req>
where
    S: Service<Req>,
    P: Wraps<S::Response, S::Error>,
{
    type Protocol = P;
    type Call = BulkheadFuture<S::Future, P>;

    fn protocol(&self) -> &P {
        &self.protocol
    }

    #[inline(always)]
    fn call(&self, inner: &mut S, request: Req) -> KeyedFuture<Self::Call, P> {
        self.keys.call(
            &self.protocol,
            request,
            #[inline(always)]
            |bulkhead, request| {
                BulkheadFuture(Admitted::ask(self.protocol.clone(), &bulkhead.0, || {
                    inner.call(request)
                }))
            },
        )
    }
}

/// A bulkhead and a queue for each key, from [`KeyedBulkheadLayer::queue`].
pub struct KeyedQueueLayer<P, Req> {
    protocol: P,
    keys: Keys<Req, Bulkhead>,
    limits: QueueLimits,
}

seawall_core::__keyed_layer!(KeyedQueueLayer<P, Req> { protocol, keys, limits } for CloneToWait);

impl<S, P, Req> PerKey<S, Req> for KeyedQueueLayer<P, Req>
where
    S: Service<Req> + Clone,
    P: Wraps<S::Response, S::Error>,
{
    type Protocol = P;
    type Call = QueueFuture<S, Req, P>;

    fn protocol(&self) -> &P {
        &self.protocol
    }

    fn call(&self, inner: &mut S, request: Req) -> KeyedFuture<Self::Call, P> {
        self.keys.call(&self.protocol, request, |bulkhead, request| {
            let entry = Entry::new(&bulkhead.0, self.limits);
            QueueFuture::new(entry, self.protocol.clone(), inner, true, request)
        })
    }
}
