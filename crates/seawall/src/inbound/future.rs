//! Counts how a request ended, and finishes its response.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http::Response;
use pin_project::pin_project;
use seawall_core::internal::sync::Counter;
use seawall_core::internal::{Rare, on_panic};
use seawall_core::protocol::TimesOut;
use seawall_core::{Priority, Reason};
use seawall_http::ServerProtocol;
use seawall_http::internal::{mark_as_shed, scope_body};
use tokio::time::Instant;
use tower::Service;

use super::Inbound;
use super::totals::Tally;
use crate::RateLimiter;
use crate::downstream::{Dispatch, Served, Server, Serving};

/// A request to an [`InboundService`](crate::service::InboundService). Dropping it cancels the request.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct InboundFuture<S: Service<Req>, Req, P> {
    #[pin]
    state: State<S, Req>,
    protocol: P,
}

#[pin_project(project = StateProj)]
#[allow(clippy::large_enum_variant, reason = "the large one is the common one")]
enum State<S: Service<Req>, Req> {
    Exempt(#[pin] Dispatch<S, Req>),
    Guarded(#[pin] Serving<S, Req>, Visit),
}

/// Counts its request once, as cancelled if it is dropped first.
struct Visit {
    inbound: Inbound,
    priority: Option<Priority>,
    /// These are paid back if it is shed.
    paid: Rare<Box<[Payment]>>,
}

/// What a request has paid to one of its keys' limiters.
pub(super) struct Payment {
    pub(super) limiter: RateLimiter,
    pub(super) at: Instant,
}

impl Payment {
    pub(super) fn refund(&self) {
        self.limiter.refund(self.at.elapsed());
    }
}

impl Visit {
    #[inline(always)]
    fn count(&mut self, counter: fn(&Tally) -> &Counter) {
        if let Some(priority) = self.priority.take() {
            counter(self.inbound.0.counters.of(priority)).increment();
        }
    }
}

impl Drop for Visit {
    #[inline(always)]
    fn drop(&mut self) {
        self.count(|it| &it.cancelled);
    }
}

seawall_core::__debug_by_name!(InboundFuture<S: Service<Req>, Req, P>);

impl<S: Service<Req>, Req, P> InboundFuture<S, Req, P> {
    pub(super) fn exempt(protocol: P, work: Dispatch<S, Req>) -> Self {
        Self { state: State::Exempt(work), protocol }
    }

    /// `start` runs last, so that what it returns is built in place.
    #[inline(always)]
    pub(super) fn guarded(
        protocol: P,
        inbound: Inbound,
        paid: Vec<Payment>,
        start: impl FnOnce() -> Serving<S, Req>,
    ) -> Self {
        let paid = Rare::new((!paid.is_empty()).then(|| paid.into_boxed_slice()));
        let serving = start();
        let visit = Visit { inbound, priority: Some(serving.scope().rank()), paid };
        Self { state: State::Guarded(serving, visit), protocol }
    }
}

impl<S: Service<Req>, Req, P> Future for InboundFuture<S, Req, P>
where
    P: ServerProtocol + TimesOut<S::Response, S::Error, Response = Response<P::Body>>,
{
    type Output = Result<Response<P::Body>, Infallible>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut serving, visit) = match this.state.project() {
            StateProj::Exempt(work) => {
                return work.poll(cx, |_| {}).map(|it| this.protocol.wrap(it));
            }
            StateProj::Guarded(serving, visit) => (serving, visit),
        };
        let Visit { inbound: Inbound(parts), priority, .. } = &mut *visit;
        let server = Server { turns: &parts.turns, places: &parts.uploads, spare: &parts.spare };
        let mut answer = None;
        let fail =
            || priority.take().into_iter().for_each(|it| parts.counters.of(it).failed.increment());
        let served = ready!(on_panic(
            #[inline(always)]
            || serving.as_mut().poll(this.protocol, server, &mut answer, cx),
            fail
        ));

        visit.count(match served {
            Served::Answered => |it| &it.served,
            Served::Failed => |it| &it.failed,
            Served::TimedOut => |it| &it.timed_out,
            Served::Shed(Reason::DeadlinePassed) => |it| &it.expired,
            Served::Shed(Reason::RateLimited) => |it| &it.rate_limited,
            Served::Shed(_) => |it| &it.shed,
        });
        let Ok(mut response) = answer.expect("it has been served");
        if let Served::Shed(reason) = served {
            visit.paid.iter().flatten().for_each(Payment::refund);
            let Inbound(parts) = &visit.inbound;
            seawall_core::__log_throttled!(parts.shed_log, warn, inbound = ?parts.pipeline.name(), ?reason, "shedding requests");
            mark_as_shed(&mut response, reason);
            return Poll::Ready(Ok(response));
        }
        Poll::Ready(Ok(scope_body(response, serving.scope().after_head(), || {
            let streams = visit.inbound.0.streams.clone();
            move || streams.try_acquire()
        })))
    }
}
