//! A call to a service. With nothing but a timeout it is one attempt, and otherwise the
//! [driver](super::driver) has it.

use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use seawall_bulkhead::internal::Asking;
use seawall_core::protocol::TimesOut;
use seawall_core::{Attempts, Rejected, Scope};
use tokio::time::Instant;
use tower::Service;
use tower::retry::budget::Budget;

use super::attempt::Attempt;
use super::dispatch::Dispatch;
use super::driver::{Driver, Purpose, Source};
use super::send::Stamper;
use super::settings::Terms;
use super::settle::Permits;
use super::{CallSettings, Downstream};
use crate::Retries;
use crate::endpoints::{Roster, Route};
use crate::meter::Need;
use crate::retry::{Replay, ReplayByProtocol, Spare};

/// A call through a [`DownstreamService`](super::DownstreamService) or a
/// [`BalancedService`](super::BalancedService). Dropping it cancels the call.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct DownstreamFuture<S, Req, P, C = ReplayByProtocol>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    #[pin]
    attempt: Attempt<Dispatch<S, Req>>,
    /// Boxed, so that a call of one attempt does not carry room for it.
    more: Option<Box<More<S, Req, P, C>>>,
    protocol: P,
}

struct More<S: Service<Req>, Req, P: TimesOut<S::Response, S::Error>, C> {
    driver: Driver<Dispatch<S, Req>, P, P::Response>,
    requests: Requests<S, Req, C>,
}

/// What it takes to make each attempt.
struct Requests<S, Req, C> {
    target: Target<S>,
    replay: C,
    original: Option<Req>,
    /// Made before the last attempt was sent.
    spare: Spare<Req>,
    retries: Retries,
    /// Whether the code says that it is safe to repeat.
    is_marked: bool,
}

pub(super) enum Target<S> {
    One(S),
    Many(Route<S>),
}

impl<S, Req, P, C> DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    const IS_MARKED: bool = C::MARKS_REPEATS || C::MARKS_RACES;

    /// The call takes its permit, or its place in line, now.
    #[inline(always)]
    pub(super) fn start(
        downstream: Downstream,
        protocol: &P,
        replay: &C,
        service: &S,
        request: Req,
    ) -> Self {
        match downstream.0.settings.plain_terms(Asking::Early) {
            // Terms that are nearly all constants are written straight into the future.
            Some(terms) if !Self::IS_MARKED && !terms.scope.is_entered() => {
                let terms = Terms { scope: Scope::new(), ..terms };
                Self::once(downstream, terms, protocol, replay, service, request)
            }
            _ => Self::start_slowly(downstream, protocol, replay, service, request),
        }
    }

    #[inline(never)]
    fn start_slowly(
        downstream: Downstream,
        protocol: &P,
        replay: &C,
        service: &S,
        request: Req,
    ) -> Self {
        let terms = match downstream.0.settings.plain_terms(Asking::Early) {
            Some(terms) if !Self::IS_MARKED => terms,
            _ => {
                let settings = **downstream.0.settings.get();
                if Self::IS_MARKED || settings.has_more_attempts() {
                    let target = Target::One(service.clone());
                    return Self::drive(downstream, &settings, protocol, replay, target, request);
                }
                settings.terms(Asking::Early)
            }
        };
        Self::once(downstream, terms, protocol, replay, service, request)
    }

    #[inline(always)]
    fn once(
        downstream: Downstream,
        terms: Terms,
        protocol: &P,
        replay: &C,
        service: &S,
        mut request: Req,
    ) -> Self {
        let terms = downstream.0.at_cost(terms, replay.cost(&request));
        let watched = replay.watch(protocol, &mut request);
        let (work, protocol) = (Dispatch::new(service.clone(), request), protocol.clone());
        Self {
            attempt: Attempt::start(downstream, terms, watched, Some(work)),
            more: None,
            protocol,
        }
    }

    /// The same, for a call that may take more than one attempt, or has a choice of endpoints.
    #[inline(never)]
    pub(super) fn drive(
        downstream: Downstream,
        settings: &CallSettings,
        protocol: &P,
        replay: &C,
        target: Target<S>,
        mut request: Req,
    ) -> Self {
        let parts = &*downstream.0;
        parts.check_layer::<P, Req, C>(settings);
        if settings.retries.is_some() {
            parts.budget.deposit();
        }
        let terms = parts.at_cost(settings.terms(Asking::Early), replay.cost(&request));
        let hedge = settings.hedge.filter(|_| replay.may_race(protocol, &request));
        let hedge_after = hedge.and_then(|hedge| parts.hedging.begin(&hedge, &parts.latencies));
        let (retries, is_marked) =
            (settings.retries.unwrap_or_default(), replay.is_marked(&request));
        let spare = match settings.retries.is_some() || hedge_after.is_some() {
            true => Spare::of(&mut request, protocol, replay, &retries, is_marked),
            false => Spare::None,
        };
        let (original, replay) = (Some(request), replay.clone());
        let more = Box::new(More {
            driver: Driver::new(settings.retries, hedge_after),
            requests: Requests { target, replay, original, spare, retries, is_marked },
        });
        let attempt = Attempt::start(downstream, terms, None, None);
        Self { attempt, more: Some(more), protocol: protocol.clone() }
    }

    /// Gives its result together with how many attempts it took, and which endpoint answered.
    pub async fn with_attempts(self) -> (Result<P::Response, P::Error>, Attempts) {
        let mut call = pin!(self);
        poll_fn(|cx| {
            let mut this = call.as_mut().project();
            let Some(more) = this.more else {
                let result =
                    ready!(poll_once::<_, _, _, C>(this.attempt.as_mut(), this.protocol, cx));
                let attempts = this.attempt.as_only_one(this.protocol, &result);
                return Poll::Ready((result, attempts));
            };
            more.poll(this.attempt, this.protocol, cx)
                .map(|result| (result, more.driver.attempts()))
        })
        .await
    }
}

impl<S, Req, P, C> Future for DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    type Output = Result<P::Response, P::Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(more) = this.more else {
            return poll_once::<_, _, _, C>(this.attempt, this.protocol, cx);
        };
        let result = ready!(more.poll(this.attempt, this.protocol, cx));
        *this.more = None;
        Poll::Ready(result)
    }
}

#[inline(always)]
fn poll_once<
    S: Service<Req> + Clone,
    Req,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
>(
    attempt: Pin<&mut Attempt<Dispatch<S, Req>>>,
    protocol: &P,
    cx: &mut Context<'_>,
) -> Poll<Result<P::Response, P::Error>> {
    attempt.poll(protocol, cx, |work, cx, stamper| {
        Requests::<S, Req, C>::poll(protocol, work, cx, stamper)
    })
}

impl<S, Req, P, C> More<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    #[inline(never)]
    fn poll(
        &mut self,
        attempt: Pin<&mut Attempt<Dispatch<S, Req>>>,
        protocol: &P,
        cx: &mut Context<'_>,
    ) -> Poll<Result<P::Response, P::Error>> {
        self.driver.poll(attempt, &mut self.requests, protocol, cx)
    }
}

impl<S, Req, C> Requests<S, Req, C> {
    fn next<P>(&mut self, protocol: &P, earlier: u32) -> Req
    where
        C: Replay<P, Req>,
    {
        let original = self.original.take();
        let played = self.spare.tape().map(|tape| tape.play(earlier));
        played.or(original).unwrap_or_else(|| {
            let (Spare::Copy(mut copy) | Spare::IfUnsent(mut copy, _)) =
                mem::replace(&mut self.spare, Spare::None)
            else {
                unreachable!("only a request with a copy is sent again")
            };
            self.spare =
                Spare::of(&mut copy, protocol, &self.replay, &self.retries, self.is_marked);
            self.spare.tape().map_or(copy, |tape| tape.play(earlier))
        })
    }
}

impl<S: Service<Req> + Clone, Req, P, C: Replay<P, Req>> Source<P> for Requests<S, Req, C> {
    type Work = Dispatch<S, Req>;
    type Ok = S::Response;
    type Error = S::Error;

    fn launch(
        &mut self,
        protocol: &P,
        permits: &mut Permits,
        purpose: Purpose,
        earlier: u32,
    ) -> Result<Self::Work, Rejected> {
        let service = match &mut self.target {
            Target::One(service) => service.clone(),
            Target::Many(route) => {
                let parts = &*permits.downstream.0;
                let need = permits.bill.as_ref().and_then(|bill| bill.need);
                let chosen = route.choose(purpose, need, parts.patience());
                let (service, visit) = chosen.ok_or_else(|| parts.no_endpoint())?;
                permits.bill.iter_mut().for_each(|bill| bill.address(visit.provider()));
                *permits.visit = Some(Box::new(visit));
                service
            }
        };
        let mut request = self.next(protocol, earlier);
        permits.request = self.replay.watch(protocol, &mut request);
        Ok(Dispatch::new(service, request))
    }

    #[inline(always)]
    fn poll(
        protocol: &P,
        mut work: Pin<&mut Self::Work>,
        cx: &mut Context<'_>,
        mut stamper: Stamper<'_>,
    ) -> Poll<Result<S::Response, S::Error>> {
        let polled = work.as_mut().poll(cx, |it| C::stamp(protocol, it, || stamper.stamp()));
        if work.is_waiting() {
            stamper.hold_back();
        }
        polled
    }

    fn roster(&self) -> Option<&Roster> {
        if let Target::Many(route) = &self.target { Some(route.roster()) } else { None }
    }

    fn can_repeat(&self, was_sent: bool) -> bool {
        self.spare.can_repeat(was_sent)
    }

    fn can_race(&self) -> bool {
        self.spare.can_race()
    }

    fn is_untouched(&self) -> bool {
        self.spare.is_untouched()
    }

    fn has_elsewhere(&self, downstream: &Downstream, cost: u64) -> bool {
        let Target::Many(route) = &self.target else { return false };
        route.has_elsewhere(Need { cost, has_waited: false }, downstream.0.patience())
    }

    fn deadline(&self) -> Option<Instant> {
        self.spare.tape()?.deadline()
    }

    fn recall(&self) {
        self.spare.tape().into_iter().for_each(|tape| tape.recall());
    }
}

impl<S, Req, P, C> std::fmt::Debug for DownstreamFuture<S, Req, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DownstreamFuture").finish_non_exhaustive()
    }
}
