//! Readiness and admission, written once for the breaker and the bulkhead.

use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;
use tower::Service;

use super::parked::{Parked, WatcherId};
use super::{Admitted, Guard, Issuer, Rare, on_panic};
use crate::protocol::Wraps;
use crate::{Outcome, Rejected};

/// An [`Issuer`] that a service asks before each call.
pub trait Gate: Issuer + Sized {
    /// Whether a call would be admitted now.
    fn is_admitting(&self) -> bool;

    /// A cheap, cautious [`is_admitting`](Self::is_admitting): it may say no when the answer is yes.
    fn is_clear(&self) -> bool;

    fn admit(self: &Arc<Self>) -> Result<Guard<Self>, Rejected>;

    /// Counts a rejection, and returns it.
    fn refuse(&self) -> Rejected;

    /// The inner service failed to become ready.
    fn inner_failed(self: &Arc<Self>) {}

    /// Has `waker` woken when [`is_admitting`](Self::is_admitting) changes. Returns when that may
    /// next happen through time alone.
    fn park(&self, watcher: &mut WatcherId, waker: &Waker) -> Option<Instant>;

    fn unpark(&self, watcher: &WatcherId);
}

/// What `poll_ready` does while a gate admits nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenShut {
    Reject,
    Wait,
}

/// A service behind a [`Gate`].
#[derive(Debug)]
pub struct Gated<S, P, G: Gate> {
    pub inner: S,
    pub protocol: P,
    pub gate: Arc<G>,
    when_shut: WhenShut,
    inner_ready: bool,
    parked: Rare<Box<Parked<G>>>,
}

impl<S, P, G: Gate> Gated<S, P, G> {
    pub fn new(inner: S, protocol: P, gate: Arc<G>, when_shut: WhenShut) -> Self {
        Self { inner, protocol, gate, when_shut, inner_ready: false, parked: Rare::NONE }
    }

    /// Whether the inner service was polled ready, which the caller now uses up.
    #[inline]
    pub fn take_readiness(&mut self) -> bool {
        std::mem::take(&mut self.inner_ready)
    }

    #[inline(always)]
    pub fn poll_ready<R>(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), P::Error>>
    where
        S: Service<R>,
        P: Wraps<S::Response, S::Error>,
    {
        if self.gate.is_clear() && self.parked.is_none() {
            let readiness = self.poll_inner(cx);
            if readiness.is_ready() || self.park(cx.waker(), true) {
                return readiness;
            }
        }
        self.poll_ready_slowly(cx.waker())
    }

    /// It takes only the waker, so that the quick path need not have a context in memory.
    #[inline(never)]
    fn poll_ready_slowly<R>(&mut self, waker: &Waker) -> Poll<Result<(), P::Error>>
    where
        S: Service<R>,
        P: Wraps<S::Response, S::Error>,
    {
        loop {
            let admitting = self.gate.is_admitting();
            let readiness = match (admitting, self.when_shut) {
                (true, _) => self.poll_inner(&mut Context::from_waker(waker)),
                (false, WhenShut::Reject) => Poll::Ready(Ok(())),
                (false, WhenShut::Wait) => Poll::Pending,
            };
            if readiness.is_ready() {
                *self.parked = None;
                return readiness;
            }
            if self.park(waker, admitting) {
                return Poll::Pending;
            }
        }
    }

    #[inline(always)]
    pub fn call<R>(&mut self, request: R) -> Admitted<S::Future, P, G>
    where
        S: Service<R>,
        P: Wraps<S::Response, S::Error>,
    {
        let protocol = self.protocol.clone();
        if !self.inner_ready {
            // The gate was shut at `poll_ready`. If it has cleared since, the call deserves a try.
            if self.gate.is_clear()
                && let Poll::Ready(Err(error)) = self.poll_inner_late()
            {
                return Admitted::broken(protocol, error);
            }
            if !self.inner_ready {
                return Admitted::rejected(protocol, self.gate.refuse());
            }
        }
        let mut guard = match self.gate.admit() {
            Ok(guard) => guard,
            Err(rejected) => return Admitted::rejected(protocol, rejected),
        };
        self.inner_ready = false;
        let watch = guard.watch();
        let future = self.inner.call(request);
        watch.end();
        Admitted::running(protocol, future, guard)
    }

    #[inline]
    fn poll_inner<R>(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), P::Error>>
    where
        S: Service<R>,
        P: Wraps<S::Response, S::Error>,
    {
        let readiness = on_panic(|| self.inner.poll_ready(cx), || self.gate.inner_failed());
        self.inner_ready = matches!(readiness, Poll::Ready(Ok(())));
        readiness.map_err(|error| {
            let result = Err(self.protocol.error(error));
            if self.protocol.verdict(&result).outcome() == Outcome::Failure {
                self.gate.inner_failed();
            }
            result.err().expect("it was built as an error")
        })
    }

    #[cold]
    fn poll_inner_late<R>(&mut self) -> Poll<Result<(), P::Error>>
    where
        S: Service<R>,
        P: Wraps<S::Response, S::Error>,
    {
        self.poll_inner(&mut Context::from_waker(Waker::noop()))
    }

    /// Asks to be woken when the gate changes from `admitting`. False if it already may have.
    #[cold]
    fn park(&mut self, waker: &Waker, admitting: bool) -> bool {
        let parked = self.parked.get_or_insert_with(|| Box::new(Parked::new(&self.gate)));
        parked.poll_change(&mut Context::from_waker(waker)).is_pending()
            && self.gate.is_admitting() == admitting
    }
}

/// A clone has not been polled, so it is neither ready nor parked.
impl<S: Clone, P: Clone, G: Gate> Clone for Gated<S, P, G> {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(self.inner.clone(), self.protocol.clone(), Arc::clone(&self.gate), self.when_shut)
    }
}
