//! The service that every keyed layer makes.

use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use tower::Service;

use super::claim::{Claim, Found};
use crate::internal::{Rare, Sealed, poll_yield};
use crate::protocol::{Judges, Protocol, Wraps};
use crate::{Outcome, Rejected};

/// Finds the handle for a request.
#[doc(hidden)]
pub struct Keys<Req, H: 'static>(Arc<Lookup<Req, H>>);

type Lookup<Req, H> = dyn Fn(&Req) -> Result<Found<H>, Rejected> + Send + Sync;

impl<Req, H> Keys<Req, H> {
    pub(super) fn new(
        lookup: impl Fn(&Req) -> Result<Found<H>, Rejected> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(lookup))
    }

    #[inline]
    pub fn find(&self, request: &Req) -> Result<Found<H>, Rejected> {
        (self.0)(request)
    }

    /// Has `start` make a call under the request's handle, which is kept until that call ends.
    #[inline(always)]
    pub fn call<P, F>(
        &self,
        protocol: &P,
        request: Req,
        start: impl FnOnce(&H, Req) -> F,
    ) -> KeyedFuture<F, P>
    where
        P: Protocol,
    {
        let (call, claim, rejected) = match self.find(&request) {
            Ok(found) => (Some(start(&found, request)), found.without_handle(), None),
            Err(rejected) => (None, Claim::NONE, Some(rejected)),
        };
        KeyedFuture { call, claim, rejected: Rare::new(rejected), protocol: protocol.clone() }
    }
}

impl<Req, H> Clone for Keys<Req, H> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

crate::__debug_by_name!(Keys<Req, H>);

/// A keyed layer that fits the service `S`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "this keyed layer does not fit the service `{S}` with requests of type `{Req}`",
    note = "the key must be read from a `&{Req}`, and the protocol must fit the service. Under a queue or a `Downstream`, the service must be `Clone`"
)]
pub trait PerKey<S: Service<Req>, Req>: Sealed {
    /// The layer's protocol.
    type Protocol: Wraps<S::Response, S::Error>;

    /// A call under one key's handle.
    type Call: Future<Output = Result<Response<Self, S, Req>, Error<Self, S, Req>>>;

    /// False if each call waits for the inner service's readiness itself.
    #[doc(hidden)]
    const POLLS_READY: bool = true;

    #[doc(hidden)]
    fn protocol(&self) -> &Self::Protocol;

    #[doc(hidden)]
    fn call(&self, inner: &mut S, request: Req) -> KeyedFuture<Self::Call, Self::Protocol>;
}

type Response<L, S, Req> = <<L as PerKey<S, Req>>::Protocol as Wraps<
    <S as Service<Req>>::Response,
    <S as Service<Req>>::Error,
>>::Response;

type Error<L, S, Req> = <<L as PerKey<S, Req>>::Protocol as Protocol>::Error;

/// A service under the keyed layer `L`.
///
/// The key is in the request, so `poll_ready` cannot ask a key's breaker or bulkhead. Every
/// rejection comes from `call`.
#[derive(Clone, Debug)]
pub struct KeyedService<S, L /* with a protocol that fits S */> {
    inner: S,
    layer: L,
}

impl<S, L> KeyedService<S, L> {
    #[doc(hidden)]
    pub fn new(inner: S, layer: L) -> Self {
        Self { inner, layer }
    }
}

crate::__wraps_a_service!(impl<S, L> KeyedService<S, L>, at inner);

impl<S: Service<Req>, L: PerKey<S, Req>, Req> Service<Req> for KeyedService<S, L> {
    type Response = Response<L, S, Req>;
    type Error = Error<L, S, Req>;
    type Future = KeyedFuture<L::Call, L::Protocol>;

    #[inline]
    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        if !L::POLLS_READY {
            return Poll::Ready(Ok(()));
        }
        self.inner.poll_ready(cx).map_err(|error| self.layer.protocol().error(error))
    }

    #[inline(always)]
    fn call(&mut self, request: Req) -> Self::Future {
        self.layer.call(&mut self.inner, request)
    }
}

/// A call through a [`KeyedService`].
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct KeyedFuture<F, P> {
    /// `None` if there was no room for its key.
    #[pin]
    call: Option<F>,
    claim: Claim,
    rejected: Rare<Rejected>,
    protocol: P,
}

crate::__debug_by_name!(KeyedFuture<F, P>);

impl<F, P: Clone> KeyedFuture<F, P> {
    /// One for a call that needs nothing more of its key's handle.
    #[doc(hidden)]
    pub fn without_claim(protocol: &P, call: F) -> Self {
        Self {
            call: Some(call),
            claim: Claim::NONE,
            rejected: Rare::NONE,
            protocol: protocol.clone(),
        }
    }
}

impl<F, P, R> Future for KeyedFuture<F, P>
where
    F: Future<Output = Result<R, P::Error>>,
    P: Judges<R>,
{
    type Output = F::Output;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(call) = this.call.as_pin_mut() else {
            let rejected = this.rejected.as_ref().expect("it has one or the other");
            return poll_yield(cx).map(|()| this.protocol.reject(rejected.clone()));
        };
        let (result, claim) = (ready!(call.poll(cx)), mem::replace(this.claim, Claim::NONE));
        Poll::Ready(result.map(|response| match claim.is_held() {
            true => this.protocol.track(response, Outcome::Ignored.into(), claim),
            false => response,
        }))
    }
}
