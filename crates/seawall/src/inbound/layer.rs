//! An inbound as a Tower layer, which reads what a request's head says of it.

use std::convert::Infallible;
use std::hash::Hash;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::request::Parts;
use http::{Request, Response};
use seawall_core::internal::{CloneToWait, Keys};
use seawall_core::protocol::TimesOut;
use seawall_core::{Keyed, Priority, Rejected, Scope};
use seawall_http::ServerProtocol;
use seawall_http::internal::{claimed_priority, watch_incoming};
use tokio::time::Instant;
use tower::{Layer, Service};

use super::future::Payment;
use super::{Inbound, InboundFuture};
use crate::RateLimiter;
use crate::downstream::{Dispatch, Serving};

impl Inbound {
    /// A layer for an axum router, under `Axum`, or for a tonic server, under `GrpcServer`. Put it
    /// outside all that costs much, and inside the authentication that its priorities rest on.
    pub fn layer<P: ServerProtocol>(&self, protocol: P) -> InboundLayer<P> {
        let protocol = protocol.ending_at_head();
        InboundLayer { protocol, inbound: self.clone(), rules: None, trusts_priority: false }
    }
}

seawall_core::__not_a_layer!(Inbound);

/// Puts a server behind an [`Inbound`]. See [`Inbound::layer`].
#[derive(Clone)]
#[must_use]
pub struct InboundLayer<P> {
    protocol: P,
    inbound: Inbound,
    /// Under one reference count, since a router clones its services for each request.
    rules: Option<Arc<Rules>>,
    trusts_priority: bool,
}

#[derive(Clone, Default)]
struct Rules {
    priority: Option<Rule<Option<Priority>>>,
    exempt: Vec<Rule<bool>>,
    limiters: Vec<Keys<Request<()>, RateLimiter>>,
}

type Rule<T> = Arc<dyn Fn(&Parts) -> T + Send + Sync>;

seawall_core::__debug_by_name!(InboundLayer<P>);

impl<P> InboundLayer<P> {
    /// Gives each request a [`Priority`]. The closure may also return an `Option` of one, where `None`
    /// is the default, `Normal`.
    pub fn priority<O: Into<Option<Priority>>>(
        mut self,
        priority: impl Fn(&Parts) -> O + Send + Sync + 'static,
    ) -> Self {
        self.rules_mut().priority = Some(Arc::new(move |request| priority(request).into()));
        self
    }

    /// Lets a request's `request-priority` header overrule [`priority`](Self::priority). Any caller can
    /// write that header, so use this only where all of them are yours.
    pub fn trust_priority(self) -> Self {
        Self { trusts_priority: true, ..self }
    }

    /// Lets these requests by, such as health checks. They are not shed, counted or timed, and have no
    /// scope. Each call of this adds more.
    pub fn exempt(mut self, exempt: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        self.rules_mut().exempt.push(Arc::new(exempt));
        self
    }

    /// Gives each key, such as each client's address, a rate of its own. The key is read from the request
    /// without its body. A request must pass this before the inbound's own [`rate`](crate::InboundBuilder::rate).
    /// Call it again for another kind of key. A request must pass all, and pays none if one refuses it.
    pub fn rate_per_key<K>(mut self, limiters: Keyed<Request<()>, K, RateLimiter>) -> Self
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
    {
        self.rules_mut().limiters.push(limiters.into_keys());
        self
    }

    fn rules_mut(&mut self) -> &mut Rules {
        Arc::make_mut(self.rules.get_or_insert_default())
    }
}

impl<S: CloneToWait, P: Clone> Layer<S> for InboundLayer<P> {
    type Service = InboundService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        InboundService { inner, layer: self.clone() }
    }
}

/// A server behind an [`Inbound`]. It is always ready.
#[derive(Clone, Debug)]
pub struct InboundService<S, P /* a protocol that fits S */> {
    inner: S,
    layer: InboundLayer<P>,
}

seawall_core::__wraps_a_service!(impl<S, P> InboundService<S, P>, at inner);

impl<S, P, B: 'static> Service<Request<B>> for InboundService<S, P>
where
    S: Service<Request<B>> + Clone,
    P: ServerProtocol + TimesOut<S::Response, S::Error, Response = Response<P::Body>>,
{
    type Response = Response<P::Body>;
    type Error = Infallible;
    type Future = InboundFuture<S, Request<B>, P>;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let InboundLayer { protocol, inbound, rules, trusts_priority } = &self.layer;
        let (protocol, inner, mut given) = (protocol.clone(), self.inner.clone(), None);
        let mut paid = Ok(Vec::new());
        if let Some(Rules { priority, exempt, limiters }) = rules.as_deref() {
            let (head, body) = request.into_parts();
            if exempt.iter().any(|exempt| exempt(&head)) {
                let work = Dispatch::new(inner, Request::from_parts(head, body));
                return InboundFuture::exempt(protocol, work);
            }
            given = priority.as_ref().and_then(|priority| priority(&head));
            let head = Request::from_parts(head, ());
            paid = inbound.pay(limiters, &head);
            request = head.map(|()| body);
        }
        let priority = claimed_priority(request.headers_mut(), *trusts_priority).or(given);
        let scope = priority.map_or(Scope::new(), |priority| Scope::new().priority(priority));
        let (watched, pipeline) = (watch_incoming(&mut request), inbound.0.pipeline.clone());
        let (paid, refusal) = paid.map_or_else(|it| (Vec::new(), Some(it)), |it| (it, None));
        InboundFuture::guarded(
            protocol,
            inbound.clone(),
            paid,
            #[inline(always)]
            || Serving::start(pipeline, scope, refusal, watched, inner, request),
        )
    }
}

impl Inbound {
    /// Has the request pay each of its keys. In shadow mode it may go on with some unpaid.
    fn pay(
        &self,
        limiters: &[Keys<Request<()>, RateLimiter>],
        head: &Request<()>,
    ) -> Result<Vec<Payment>, Rejected> {
        let mut paid = Vec::with_capacity(limiters.len());
        for keys in limiters {
            match keys.find(head).and_then(|it| it.try_acquire(1).map(|()| it.clone())) {
                Ok(limiter) => paid.push(Payment { limiter, at: Instant::now() }),
                Err(_) if self.0.pipeline.is_rate_shadowing() => {
                    self.0.shadowed_by_key.increment();
                    break;
                }
                Err(rejected) => {
                    paid.iter().for_each(Payment::refund);
                    return Err(rejected);
                }
            }
        }
        Ok(paid)
    }
}
