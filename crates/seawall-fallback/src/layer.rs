use std::sync::Arc;

use seawall_core::Protocol;
use tower_layer::Layer;

use crate::{FallbackCounter, FallbackService};

/// Answers in a service's place when a call is rejected, or fails as the protocol judges it. So an
/// HTTP 404 reaches the caller, and a 503 does not.
///
/// | Constructor | Answers with |
/// | --- | --- |
/// | [`new`](Self::new) | whatever a closure replies |
/// | [`with_request`](Self::with_request) | the same, given part of the request |
/// | [`last_good`](Self::last_good) | the last good answer for the request's key |
/// | [`secondary`](Self::secondary) | another service's answer |
///
/// Put it outermost. Neither the request, the response nor the error need be `Clone`.
#[derive(Debug)]
pub struct FallbackLayer<P, R> {
    pub(crate) protocol: P,
    pub(crate) plan: Arc<Plan<R>>,
}

/// All that a call needs if it fails, behind one reference count.
#[derive(Clone, Debug)]
pub(crate) struct Plan<R> {
    pub(crate) remedy: R,
    pub(crate) only_rejections: bool,
    pub(crate) counter: FallbackCounter,
}

impl<P: Protocol, R: Clone> FallbackLayer<P, R> {
    #[doc(hidden)]
    pub fn with_remedy(protocol: P, remedy: R) -> Self {
        let plan = Plan { remedy, only_rejections: false, counter: FallbackCounter::default() };
        Self { protocol, plan: Arc::new(plan) }
    }

    #[doc(hidden)]
    pub fn remedy_mut(&mut self) -> &mut R {
        &mut Arc::make_mut(&mut self.plan).remedy
    }

    /// Runs the fallback only for calls that were never sent. Use it for writes, where a call that
    /// failed may still have taken effect.
    ///
    /// Any [`Rejected`](seawall_core::Rejected) counts, so the service must not pass one on from a
    /// call that it makes after it has written.
    #[must_use]
    pub fn only_rejections(mut self) -> Self {
        Arc::make_mut(&mut self.plan).only_rejections = true;
        self
    }

    /// Counts in `counter`, instead of in a counter of its own.
    #[must_use]
    pub fn count_in(mut self, counter: FallbackCounter) -> Self {
        Arc::make_mut(&mut self.plan).counter = counter;
        self
    }

    /// The counts of every service that this layer wraps.
    pub fn counter(&self) -> FallbackCounter {
        self.plan.counter.clone()
    }
}

impl<P: Clone, R> Clone for FallbackLayer<P, R> {
    fn clone(&self) -> Self {
        Self { protocol: self.protocol.clone(), plan: Arc::clone(&self.plan) }
    }
}

impl<S, P: Protocol, R> Layer<S> for FallbackLayer<P, R> {
    type Service = FallbackService<S, P, R>;

    fn layer(&self, inner: S) -> Self::Service {
        FallbackService::new(inner, self.clone())
    }
}
