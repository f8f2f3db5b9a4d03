//! The bulkhead layer whose calls may wait for a permit.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use seawall_core::internal::{Admitted, CloneToWait, Gated};
use seawall_core::protocol::{Protocol, Wraps};
use tower::util::Oneshot;
use tower_layer::Layer;
use tower_service::Service;

use crate::BulkheadLayer;
use crate::acquire::Entry;
use crate::limiter::Limiter;
use crate::waiter::QueueLimits;

/// A [`BulkheadLayer`] with a queue, from [`BulkheadLayer::queue`].
#[derive(Clone, Debug)]
pub struct QueueLayer<P> {
    pub(crate) layer: BulkheadLayer<P>,
    pub(crate) limits: QueueLimits,
}

impl<S: CloneToWait, P: Clone> Layer<S> for QueueLayer<P> {
    type Service = QueueService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        QueueService { gated: self.layer.layer(inner).0, limits: self.limits }
    }
}

/// A service behind a [`Bulkhead`](crate::Bulkhead) and its queue.
#[derive(Clone, Debug)]
pub struct QueueService<S, P /* a protocol that fits S */> {
    gated: Gated<S, P, Limiter>,
    limits: QueueLimits,
}

seawall_core::__wraps_a_service!(impl<S, P> QueueService<S, P>, at gated.inner);

impl<S, P, R> Service<R> for QueueService<S, P>
where
    S: Service<R> + Clone,
    P: Wraps<S::Response, S::Error>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = QueueFuture<S, R, P>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.gated.poll_ready(cx)
    }

    fn call(&mut self, request: R) -> Self::Future {
        let inner_ready = self.gated.take_readiness();
        let Gated { inner, protocol, gate, .. } = &mut self.gated;
        QueueFuture::new(
            Entry::new(gate, self.limits),
            protocol.clone(),
            inner,
            inner_ready,
            request,
        )
    }
}

impl<S: Service<R> + Clone, R, P: Protocol> QueueFuture<S, R, P> {
    pub(crate) fn new(
        entry: Entry,
        protocol: P,
        inner: &mut S,
        inner_ready: bool,
        request: R,
    ) -> Self {
        Self(match entry {
            Entry::Admitted(guard) if inner_ready => {
                State::Direct(Admitted::call(protocol, guard, || inner.call(request)))
            }
            Entry::Rejected(rejected) => State::Direct(Admitted::rejected(protocol, rejected)),
            // It is nearly sure to be rejected, and a rejection leaves the service as ready as it was.
            entry @ Entry::Unpolled(None, ..) => {
                State::Waiting(entry, Some((Oneshot::new(inner.clone(), request), protocol)))
            }
            entry => {
                // Readiness can be a slot in the inner service, which a waiter must not sit on.
                *inner = inner.clone();
                State::Waiting(entry, Some((Oneshot::new(inner.clone(), request), protocol)))
            }
        })
    }
}

/// A call through a [`QueueService`]. Dropping it leaves the line or frees the permit.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct QueueFuture<S: Service<R>, R, P: Protocol>(#[pin] State<S, R, P>);

#[pin_project(project = StateProj)]
enum State<S: Service<R>, R, P: Protocol> {
    Direct(#[pin] Admitted<S::Future, P, Limiter>),
    Waiting(Entry, Option<(Oneshot<S, R>, P)>),
    Waited(#[pin] Admitted<Oneshot<S, R>, P, Limiter>),
}

seawall_core::__debug_by_name!(QueueFuture<S: Service<R>, R, P: Protocol>);

impl<S, R, P> Future for QueueFuture<S, R, P>
where
    S: Service<R>,
    P: Wraps<S::Response, S::Error>,
{
    type Output = Result<P::Response, P::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut state = self.project().0;
        loop {
            let next = match state.as_mut().project() {
                StateProj::Direct(call) => return call.poll(cx),
                StateProj::Waited(call) => return call.poll(cx),
                StateProj::Waiting(entry, call) => {
                    let admission = ready!(entry.poll(cx));
                    let (call, protocol) = call.take().expect("a wait ends once");
                    match admission {
                        Ok(guard) => Admitted::call(protocol, guard, || call),
                        Err(rejected) => Admitted::rejected(protocol, rejected),
                    }
                }
            };
            state.set(State::Waited(next));
        }
    }
}
