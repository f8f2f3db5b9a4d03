//! The layer that puts each request behind the downstream for its key.

use std::hash::Hash;
use std::sync::Arc;

use seawall_core::internal::{Activity, CloneToWait, Keys, Sealed};
use seawall_core::protocol::{Protocol, TimesOut};
use seawall_core::{Keyable, Keyed, KeyedFuture, PerKey};
use tower::Service;

use super::{Downstream, DownstreamFuture, DownstreamLayer, DownstreamSnapshot};
use crate::retry::{Costed, Marked, Replay, ReplayByProtocol, ReplayWith, Watching};

impl Sealed for Downstream {}

impl Keyable for Downstream {
    type Snapshot = DownstreamSnapshot;

    fn label(&self) -> &str {
        self.name()
    }

    fn take_snapshot(&self) -> DownstreamSnapshot {
        self.snapshot()
    }

    fn activity(&self) -> Activity {
        let is_inherited =
            self.0.control.lock().inherited_period == Some(self.0.circuit().period());
        let breaker = if is_inherited { Activity::Idle } else { self.breaker().activity() };
        let rates = self.0.rates.meter().map_or(Activity::Idle, |meter| meter.activity());
        breaker.max(self.bulkhead().activity()).max(rates)
    }

    fn may_be_tripped(&self) -> bool {
        self.breaker().may_be_tripped()
    }
}

impl<P: Protocol> DownstreamLayer<P> {
    /// A layer that puts each request behind the downstream for its key, such as its host.
    ///
    /// With the feature `reqwest-middleware`, it also goes into that crate's `ClientBuilder::with`.
    pub fn keyed<Req: 'static, K>(
        protocol: P,
        downstreams: Keyed<Req, K, Downstream>,
    ) -> KeyedDownstreamLayer<P, Req>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        KeyedDownstreamLayer { protocol, keys: downstreams.into_keys(), replay: ReplayByProtocol }
    }
}

/// A downstream for each key, from [`DownstreamLayer::keyed`].
pub struct KeyedDownstreamLayer<P, Req, C = ReplayByProtocol> {
    pub(super) protocol: P,
    pub(super) keys: Keys<Req, Downstream>,
    pub(super) replay: C,
}

seawall_core::__keyed_layer!(KeyedDownstreamLayer<P, Req, C> { protocol, keys, replay } for CloneToWait);

impl<P, Req> KeyedDownstreamLayer<P, Req> {
    /// As [`DownstreamLayer::replay_with`].
    pub fn replay_with(
        self,
        copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static,
    ) -> KeyedDownstreamLayer<P, Req, ReplayWith<Req>> {
        self.map_replay(|_| ReplayWith::new(copy))
    }
}

impl<P, Req, C> KeyedDownstreamLayer<P, Req, C> {
    fn map_replay<D>(self, change: impl FnOnce(C) -> D) -> KeyedDownstreamLayer<P, Req, D> {
        KeyedDownstreamLayer {
            protocol: self.protocol,
            keys: self.keys,
            replay: change(self.replay),
        }
    }

    /// As [`DownstreamLayer::hedge_if`]. Call it after `replay_with`.
    pub fn hedge_if(
        self,
        is_safe: impl Fn(&Req) -> bool + Send + Sync + 'static,
    ) -> KeyedDownstreamLayer<P, Req, Marked<Req, C, true>> {
        self.map_replay(|replay| Marked::new(is_safe, replay))
    }

    /// As [`DownstreamLayer::cost`]. Call it after `replay_with`.
    pub fn cost(
        self,
        cost: impl Fn(&Req) -> u64 + Send + Sync + 'static,
    ) -> KeyedDownstreamLayer<P, Req, Costed<Req, C>> {
        self.map_replay(|replay| Costed(replay, Arc::new(cost)))
    }

    /// As [`DownstreamLayer::watch_requests`].
    pub fn watch_requests(self) -> KeyedDownstreamLayer<P, Req, Watching<C>> {
        self.map_replay(Watching)
    }

    /// As [`DownstreamLayer::propagate`].
    #[cfg(feature = "http")]
    pub fn propagate(self) -> KeyedDownstreamLayer<P, Req, crate::retry::Propagating<C>> {
        self.map_replay(crate::retry::Propagating)
    }
}

#[cfg(feature = "grpc")]
impl<B, C> KeyedDownstreamLayer<crate::GrpcClient, http::Request<B>, C> {
    /// As [`DownstreamLayer::retry_methods`].
    pub fn retry_methods(
        self,
        methods: impl IntoIterator<Item: AsRef<str>>,
    ) -> KeyedDownstreamLayer<crate::GrpcClient, http::Request<B>, Marked<http::Request<B>, C, false>>
    {
        self.map_replay(|replay| Marked::new(crate::retry::by_method(methods), replay))
    }
}

impl<S, P, Req, C> PerKey<S, Req> for KeyedDownstreamLayer<P, Req, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    type Protocol = P;
    type Call = DownstreamFuture<S, Req, P, C>;

    const POLLS_READY: bool = false;

    fn protocol(&self) -> &P {
        &self.protocol
    }

    fn call(&self, inner: &mut S, request: Req) -> KeyedFuture<Self::Call, P> {
        self.keys.call(&self.protocol, request, |downstream, request| {
            DownstreamFuture::start(
                downstream.clone(),
                &self.protocol,
                &self.replay,
                inner,
                request,
            )
        })
    }
}
