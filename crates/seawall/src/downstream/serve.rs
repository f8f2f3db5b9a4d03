//! An attempt as a server makes it, with its own handler for the dependency. Two things differ.
//!
//! It yields each time that it gets a permit. A handler that burns CPU never waits, so without that a
//! worker would have one request in flight, and the queue would be in the runtime, out of sight.
//! [`Turns`] has the one exception.
//!
//! It gives its permit up while the handler waits for the request's body, and asks again when more comes.
//! By then every permit may be with a request that waits for something that this one holds, such as a
//! connection from a pool. So one such request at a time may go on with a spare permit.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use pin_project::{pin_project, pinned_drop};
use seawall_bulkhead::internal::{Admission, Asking, QueueLimits, Slot, Waiter};
use seawall_bulkhead::{Acquire, Bulkhead};
use seawall_core::internal::{Rare, Time, Watched, deadline_after};
use seawall_core::protocol::{Protocol, TimesOut, Wraps};
use seawall_core::{Outcome, Permit, Reason, Rejected, Scope, Scoped, TimedOut};
use tokio::time::Instant;
use tower::Service;

use super::Downstream;
use super::admit::Admitting;
use super::attempt::Attempt;
use super::dispatch::Dispatch;
use super::settings::Terms;
use super::settle::Permits;
use super::turns::Turns;

/// A request whose turn comes within a tenth of its time begins, however busy the runtime has been.
const SURE_TO_BEGIN: u32 = 10;

#[pin_project(PinnedDrop)]
pub(crate) struct Serving<S: Service<Req>, Req> {
    #[pin]
    attempt: Attempt<Dispatch<S, Req>>,
    stage: Stage,
    /// `None` once it has ended in time.
    arrived: Option<Instant>,
    /// Its place among the uploads, from when it first waits for its body.
    place: Rare<Box<Permit>>,
    spare: Rare<Box<Permit>>,
}

/// What a server's requests share. The bulkheads are for those that wait for their bodies.
#[derive(Clone, Copy)]
pub(crate) struct Server<'a> {
    pub(crate) turns: &'a Turns,
    pub(crate) places: &'a Bulkhead,
    pub(crate) spare: &'a Bulkhead,
}

type Answer<P, S, Req> = Result<
    <P as Wraps<<S as Service<Req>>::Response, <S as Service<Req>>::Error>>::Response,
    <P as Protocol>::Error,
>;

enum Stage {
    Admitting,
    /// It has yielded, and its handler has not begun.
    Admitted,
    Running,
    Uploading,
    /// It is in line for a permit, and for the spare.
    Returning(Pin<Box<Waiter>>, Box<Scoped<Acquire>>),
    /// It has one of them, and has yielded.
    Returned,
    /// Its time ran out on the way back, so its handler goes no further.
    Late,
}

/// How a request ended, if it got an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Served {
    Answered,
    Failed,
    TimedOut,
    Shed(Reason),
}

impl<S: Service<Req>, Req> Serving<S, Req> {
    /// Its time runs from now, and is the timeout unless the request asks for less. `refusal` is set if
    /// it has been refused before it could ask.
    #[inline(always)]
    pub(crate) fn start(
        downstream: Downstream,
        scope: Scope,
        refusal: Option<Rejected>,
        watched: Watched,
        service: S,
        request: Req,
    ) -> Self {
        let terms = downstream.0.settings.terms();
        let now = Instant::now();
        let asked = watched.deadline.and_then(|time| deadline_after(now, time));
        let scope = scope.head_by(deadline_after(now, terms.usual_time())).until(asked).nested();
        let terms = Terms { scope, ..terms };
        let admitting = match refusal {
            None => Admitting::start(&downstream.0, &terms, Some(now)),
            Some(rejected) => Admitting::Rejected(rejected),
        };
        let work = Some(Dispatch::new(service, request));
        Self {
            attempt: Attempt::new(downstream, admitting, terms, Some(watched), work),
            stage: Stage::Admitting,
            arrived: Some(now),
            place: Rare::NONE,
            spare: Rare::NONE,
        }
    }

    pub(crate) fn scope(&self) -> Scope {
        self.attempt.terms().scope
    }

    /// It leaves the answer in `answer`, since each function that returned that would copy it.
    #[inline(always)]
    pub(crate) fn poll<P: TimesOut<S::Response, S::Error>>(
        mut self: Pin<&mut Self>,
        protocol: &P,
        server: Server<'_>,
        answer: &mut Option<Answer<P, S, Req>>,
        cx: &mut Context<'_>,
    ) -> Poll<Served> {
        let ended = ready!(self.as_mut().poll_stages(protocol, server, answer, cx));
        let served = self.as_mut().judge(protocol, ended, answer);
        let this = self.project();
        (*this.place, *this.spare) = (Rare::NONE, Rare::NONE);
        if !matches!(served, Served::TimedOut | Served::Shed(Reason::DeadlinePassed)) {
            *this.arrived = None;
        }
        Poll::Ready(served)
    }

    #[inline(always)]
    fn judge<P: TimesOut<S::Response, S::Error>>(
        self: Pin<&mut Self>,
        protocol: &P,
        ended: Result<(), Rejected>,
        answer: &mut Option<Answer<P, S, Req>>,
    ) -> Served {
        let mut this = self.project();
        if let Err(rejected) = ended {
            let reason = rejected.reason();
            *answer = Some(this.attempt.reject(protocol, rejected));
            return Served::Shed(reason);
        }
        let is_rejection = || answer.as_ref().is_some_and(|it| protocol.rejection(it).is_some());
        let (verdict, terms) = (this.attempt.verdict(), this.attempt.terms());
        match verdict.outcome() {
            Outcome::Success => Served::Answered,
            // A handler whose own call met the deadline may say so with any error.
            Outcome::Failure if is_over(&terms.scope) && !verdict.ran_out() => {
                let result = protocol.time_out(TimedOut::new(terms.usual_time()));
                *answer = Some(this.attempt.as_mut().permits().amended(protocol, result));
                Served::TimedOut
            }
            _ if is_over(&terms.scope) => Served::TimedOut,
            Outcome::Failure => Served::Failed,
            // Not its own fault, such as a rejection from further in, but no answer all the same.
            _ if verdict.should_fall_back() || is_rejection() => Served::Failed,
            _ => Served::Answered,
        }
    }

    #[inline(always)]
    fn poll_stages<P: TimesOut<S::Response, S::Error>>(
        self: Pin<&mut Self>,
        protocol: &P,
        server: Server<'_>,
        answer: &mut Option<Answer<P, S, Req>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        let this = self.project();
        let (mut attempt, stage) = (this.attempt, this.stage);
        // Set if its handler begins in this poll.
        let mut waited = None;
        loop {
            *stage = match stage {
                Stage::Admitting => {
                    ready!(attempt.as_mut().poll_admission(None, cx))?;
                    if server.turns.should_yield() {
                        *stage = Stage::Admitted;
                        return yield_now(cx);
                    }
                    let now = attempt.sent_at().expect("it has been admitted");
                    let (permits, terms) = attempt.as_mut().permits_and_terms();
                    waited = Some(permits.begin(terms, now, server.turns)?);
                    Stage::Running
                }
                Stage::Admitted => {
                    let (permits, terms) = attempt.as_mut().permits_and_terms();
                    waited = Some(permits.begin(terms, Instant::now(), server.turns)?);
                    Stage::Running
                }
                Stage::Returning(waiter, spare) => {
                    let granted = match waiter.as_mut().poll(cx) {
                        Poll::Ready(slot) => slot.map(|it| attempt.as_mut().permits().resume(it)),
                        Poll::Pending => ready!(Pin::new(spare).poll(cx))
                            .map(|it| **this.spare = Some(Box::new(it))),
                    };
                    *stage = if granted.is_ok() { Stage::Returned } else { Stage::Late };
                    return yield_now(cx);
                }
                Stage::Returned => {
                    let (permits, terms) = attempt.as_mut().permits_and_terms();
                    if permits.is_too_late(terms, Instant::now()) {
                        Stage::Late
                    } else {
                        Stage::Running
                    }
                }
                Stage::Late => {
                    *answer = Some(ready!(Self::wait_out(attempt, protocol, cx)));
                    return Poll::Ready(Ok(()));
                }
                // Only while it is awaited does a handler run with no permit, so that its timers work.
                Stage::Uploading if !attempt.as_mut().permits().awaits_upload(None) => {
                    let (permits, terms) = attempt.as_mut().permits_and_terms();
                    match permits.ask_again(terms) {
                        Admission::Admitted(slot) => {
                            permits.resume(slot);
                            *stage = Stage::Returned;
                            return yield_now(cx);
                        }
                        Admission::Queued(waiter) => {
                            let spare = server.spare.acquire(usize::MAX, Duration::MAX);
                            Stage::Returning(waiter, Box::new(terms.scope.run(spare)))
                        }
                        _ => unreachable!("a call that asks again is never turned away"),
                    }
                }
                Stage::Running | Stage::Uploading => {
                    attempt.as_mut().permits().awaits_upload(None);
                    let polled = attempt.as_mut().poll(protocol, cx, |dispatch, cx, stamper| {
                        let scope = stamper.scope();
                        // A service that is ready only after the deadline is not called.
                        if waited.is_none() && dispatch.is_waiting() && is_over(scope) {
                            return Poll::Pending;
                        }
                        scope.enter(|| dispatch.poll(cx, |_| {}))
                    });
                    let polled = polled.map(|it| *answer = Some(it));
                    let permits = attempt.as_mut().permits();
                    if let Some(wait) = waited {
                        let work = || permits.took.since(Time::ZERO + wait);
                        server.turns.worked(polled.is_ready().then(work));
                    }
                    if polled.is_ready() {
                        return polled.map(Ok);
                    }
                    match (&stage, permits.awaits_upload(Some(cx.waker()))) {
                        (Stage::Running, true) => {
                            if this.place.is_none() {
                                **this.place = Some(Box::new(server.places.try_acquire()?));
                            }
                            permits.give_up_slot();
                            (*stage, **this.spare) = (Stage::Uploading, None);
                            return Poll::Pending;
                        }
                        (Stage::Uploading, false) => Stage::Uploading,
                        _ => return Poll::Pending,
                    }
                }
            };
        }
    }

    #[cold]
    #[inline(never)]
    fn wait_out<P: TimesOut<S::Response, S::Error>>(
        attempt: Pin<&mut Attempt<Dispatch<S, Req>>>,
        protocol: &P,
        cx: &mut Context<'_>,
    ) -> Poll<Answer<P, S, Req>> {
        attempt.poll(protocol, cx, |_, _, _| Poll::Pending)
    }
}

#[pinned_drop]
impl<S: Service<Req>, Req> PinnedDrop for Serving<S, Req> {
    fn drop(self: Pin<&mut Self>) {
        if let Some(arrived) = self.arrived {
            self.attempt.downstream().0.bulkhead.gave_up(self.scope().rank(), arrived);
        }
    }
}

fn is_over(scope: &Scope) -> bool {
    scope.remaining() == Some(Duration::ZERO)
}

/// The task is woken after the runtime has run its other tasks, and has looked for new requests.
fn yield_now<T>(cx: &mut Context<'_>) -> Poll<T> {
    let _always_pending = pin!(tokio::task::yield_now()).poll(cx);
    Poll::Pending
}

impl Permits {
    /// Its turn has come. Returns how long it has waited for that with its permit.
    #[inline(always)]
    fn begin(&self, terms: &Terms, now: Instant, turns: &Turns) -> Result<Duration, Rejected> {
        let parts = &self.downstream.0;
        let wait = self.sent.as_ref().map_or(Duration::ZERO, |sent| now - sent.at);
        parts.bulkhead.was_scheduled_after(wait, now);
        turns.waited(wait);
        if self.is_too_late(terms, now) { Err(parts.too_late(terms)) } else { Ok(wait) }
    }

    /// Its caller's time began to run before the request was read.
    #[inline(always)]
    fn is_too_late(&self, terms: &Terms, now: Instant) -> bool {
        let asked = self.request.as_ref().and_then(|request| request.deadline);
        let then = asked.map_or(now, |asked| {
            now + self.downstream.0.bulkhead.unseen_wait(now).min(asked - asked / SURE_TO_BEGIN)
        });
        terms.scope.deadline().is_some_and(|deadline| deadline <= then)
    }

    #[inline(always)]
    fn awaits_upload(&self, observer: Option<&Waker>) -> bool {
        let upload = self.request.as_ref().and_then(|request| request.upload.as_ref());
        upload.is_some_and(|upload| upload.observe(observer))
    }

    /// The adaptive limit learns nothing from the work so far.
    fn give_up_slot(&mut self) {
        let bulkhead = &self.downstream.0.bulkhead;
        self.bulkhead.record(bulkhead.issuer(), Outcome::Ignored.into());
        self.slot.take().into_iter().for_each(|slot| bulkhead.vacate(slot));
    }

    fn ask_again(&self, terms: &Terms) -> Admission {
        // A handler that has begun is not shed, so only its deadline ends this wait.
        let queue = || QueueLimits { length: 0, wait: Duration::MAX };
        self.downstream.0.bulkhead.enter(&terms.scope, Asking::Again, queue)
    }

    fn resume(&mut self, slot: Slot) {
        self.slot = Some(slot);
        self.downstream.0.bulkhead.start(slot, &mut self.bulkhead);
    }
}
