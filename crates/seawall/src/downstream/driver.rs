//! The only driver of attempts. A retry, a hedge and a failover are one thing: another attempt, sent at
//! some time, to some endpoint, and paid for from a budget.
//!
//! A call has one attempt in its own future, which each retry replaces, and at most one hedge beside it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use seawall_core::internal::{Ending, deadline_after};
use seawall_core::protocol::{Protocol, TimesOut};
use seawall_core::{Attempts, Charge, Outcome, Rejected, Verdict};
use tokio::time::{Instant, Sleep, sleep_until};

use super::attempt::Attempt;
use super::send::Stamper;
use super::settle::Permits;
use crate::Retries;
use crate::endpoints::Roster;
use crate::journal::Mishap;
use crate::retry::History;

/// Why an attempt is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    First,
    Retry,
    Hedge,
}

/// Where a call's attempts come from: a closure, or a request and what to send it to.
pub(super) trait Source<P> {
    type Work;
    type Ok;
    type Error;

    /// Makes the work of an attempt that has been admitted, after `earlier` ones.
    fn launch(
        &mut self,
        protocol: &P,
        permits: &mut Permits,
        purpose: Purpose,
        earlier: u32,
    ) -> Result<Self::Work, Rejected>;

    fn poll(
        protocol: &P,
        work: Pin<&mut Self::Work>,
        cx: &mut Context<'_>,
        stamper: Stamper<'_>,
    ) -> Poll<Result<Self::Ok, Self::Error>>;

    /// The endpoints that its attempts choose from.
    fn roster(&self) -> Option<&Roster> {
        None
    }

    /// Whether another attempt may follow one that has failed.
    fn can_repeat(&self, _was_sent: bool) -> bool {
        true
    }

    /// Whether another can be made while one is under way.
    fn can_race(&self) -> bool {
        true
    }

    /// Whether the last attempt's request is known to have reached no server so far.
    fn is_untouched(&self) -> bool {
        false
    }

    /// Whether another attempt would go to a healthy endpoint that this call has not tried.
    fn has_elsewhere(&self, _: &super::Downstream, _cost: u64) -> bool {
        false
    }

    /// When the time that the request itself asked for runs out.
    fn deadline(&self) -> Option<Instant> {
        None
    }

    /// The attempts so far are over, and another will follow.
    fn recall(&self) {}
}

type Answer<P, R> = Result<R, <P as Protocol>::Error>;

pub(super) struct Driver<W, P: Protocol, R> {
    history: History<P, R>,
    state: State,
    /// How long to wait before hedging. `None` once a hedge has been due, or if none may be sent.
    hedge_after: Option<Duration>,
    hedge: Option<Pin<Box<Attempt<W>>>>,
    /// Set while a backoff or that delay runs.
    timer: Option<Pin<Box<Sleep>>>,
    sent: u32,
    /// Those of the last attempt to end.
    endpoint: Option<Arc<str>>,
    charge: Option<Charge>,
}

/// That of the attempt in the call's own future.
#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running(Purpose),
    /// It has failed, and its hedge goes on.
    Ended,
    BackingOff,
}

/// How an attempt ended.
struct Ended<T> {
    result: T,
    /// `None` if it was rejected.
    verdict: Option<Verdict>,
    was_sent: bool,
    purpose: Purpose,
}

impl<W, P: Protocol, R> Driver<W, P, R> {
    pub(super) fn new(retries: Option<Retries>, hedge_after: Option<Duration>) -> Self {
        Self {
            history: History::new(retries.unwrap_or(Retries::new().attempts(1))),
            state: State::Running(Purpose::First),
            hedge_after,
            hedge: None,
            timer: None,
            sent: 0,
            endpoint: None,
            charge: None,
        }
    }

    pub(super) fn attempts(&self) -> Attempts {
        Attempts::new(self.sent, self.endpoint.clone(), self.charge.clone())
    }

    /// Runs `attempt`, which has no work yet, and whatever attempts should follow it.
    pub(super) fn poll<S>(
        &mut self,
        mut attempt: Pin<&mut Attempt<W>>,
        source: &mut S,
        protocol: &P,
        cx: &mut Context<'_>,
    ) -> Poll<Answer<P, R>>
    where
        S: Source<P, Work = W>,
        P: TimesOut<S::Ok, S::Error, Response = R>,
    {
        let mut result = loop {
            let ended = ready!(self.poll_next_end(attempt.as_mut(), source, protocol, cx));
            if let Some(result) = self.decide(ended, attempt.as_mut(), source, protocol) {
                break result;
            }
        };
        self.history.take_failure();
        result.iter_mut().for_each(|response| protocol.label(response, || self.attempts()));
        Poll::Ready(result)
    }

    /// The call's result, unless it is to go on.
    fn decide<S>(
        &mut self,
        Ended { result, verdict, was_sent, purpose }: Ended<Answer<P, R>>,
        attempt: Pin<&mut Attempt<W>>,
        source: &S,
        protocol: &P,
    ) -> Option<Answer<P, R>>
    where
        S: Source<P, Work = W>,
        P: TimesOut<S::Ok, S::Error, Response = R>,
    {
        let is_racing = self.state != State::Ended || self.hedge.is_some();
        // A rejection must mean that nothing was sent, so an earlier failure takes its place.
        let Some(verdict) = verdict else {
            return (!is_racing).then(|| self.history.take_failure().unwrap_or(result));
        };
        let downstream = attempt.downstream();
        if verdict.outcome() == Outcome::Success && !verdict.should_retry() {
            if purpose == Purpose::Hedge {
                downstream.0.hedging.won.increment();
            }
            self.hedge.take().iter_mut().for_each(|hedge| hedge.as_mut().concede());
            attempt.concede();
            return Some(result);
        }
        self.history.note(verdict);
        if !is_racing {
            let deadline = attempt.terms().end().into_iter().chain(source.deadline()).min();
            let (can_repeat, budget) = (|| source.can_repeat(was_sent), &downstream.0.budget);
            let goes_elsewhere = source.has_elsewhere(downstream, attempt.terms().cost);
            let Some(at) = self.history.retry_at(budget, deadline, goes_elsewhere, can_repeat)
            else {
                return Some(result);
            };
            source.recall();
            // Until then, the last attempt's connection could still have outgrown the recording.
            if !can_repeat() {
                budget.settle(false);
                return Some(result);
            }
            self.timer = (!goes_elsewhere).then(|| Box::pin(sleep_until(at)));
            self.state = State::BackingOff;
        }
        Mishap::of(verdict).into_iter().for_each(|mishap| downstream.0.journal.retract(mishap));
        self.history.keep_failure(protocol, result);
        None
    }

    fn poll_next_end<S>(
        &mut self,
        mut attempt: Pin<&mut Attempt<W>>,
        source: &mut S,
        protocol: &P,
        cx: &mut Context<'_>,
    ) -> Poll<Ended<Answer<P, R>>>
    where
        S: Source<P, Work = W>,
        P: TimesOut<S::Ok, S::Error, Response = R>,
    {
        if self.state == State::BackingOff {
            let polled = self.poll_backoff(&attempt, cx);
            attempt.as_mut().permits().is_awaited = polled.is_pending();
            ready!(polled);
            attempt.set(Attempt::start(attempt.downstream().clone(), *attempt.terms(), None, None));
            self.state = State::Running(Purpose::Retry);
        }
        if let State::Running(purpose) = self.state {
            let polled = self.poll_attempt(attempt.as_mut(), purpose, source, protocol, cx);
            if polled.is_ready() {
                (self.state, self.timer) = (State::Ended, None);
                return polled;
            }
            if self.poll_hedge_delay(&attempt, cx).is_ready() && source.can_race() {
                let hedge = Attempt::hedge(attempt.downstream(), *attempt.terms(), source.roster());
                self.hedge = hedge.map(Box::pin);
            }
        }
        let Some(mut hedge) = self.hedge.take() else { return Poll::Pending };
        let polled = self.poll_attempt(hedge.as_mut(), Purpose::Hedge, source, protocol, cx);
        self.hedge = polled.is_pending().then_some(hedge);
        polled
    }

    fn poll_backoff(&mut self, last: &Attempt<W>, cx: &mut Context<'_>) -> Poll<()> {
        while let Some(timer) = &mut self.timer {
            ready!(timer.as_mut().poll(cx));
            match self.history.wait_for(last.downstream().breaker(), last.terms().end()) {
                Some(at) => timer.as_mut().reset(at),
                None => self.timer = None,
            }
        }
        Poll::Ready(())
    }

    /// Ready once in a call, when `attempt` has been under way for the delay.
    fn poll_hedge_delay(&mut self, attempt: &Attempt<W>, cx: &mut Context<'_>) -> Poll<()> {
        let due =
            self.hedge_after.zip(attempt.sent_at()).filter(|_| self.history.has_room_for_hedge());
        let Some(due) = due.and_then(|(delay, sent)| deadline_after(sent, delay)) else {
            return Poll::Pending;
        };
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep_until(due))).as_mut().poll(cx));
        (self.hedge_after, self.timer) = (None, None);
        Poll::Ready(())
    }

    fn poll_attempt<S>(
        &mut self,
        mut attempt: Pin<&mut Attempt<W>>,
        purpose: Purpose,
        source: &mut S,
        protocol: &P,
        cx: &mut Context<'_>,
    ) -> Poll<Ended<Answer<P, R>>>
    where
        S: Source<P, Work = W>,
        P: TimesOut<S::Ok, S::Error, Response = R>,
    {
        let is_new = attempt.is_admitting();
        let mut launched = Ok(());
        if is_new {
            let admitted = ready!(attempt.as_mut().poll_admission(source.roster(), cx));
            let launch = |permits: &mut Permits| {
                let work = source.launch(protocol, permits, purpose, self.sent);
                work.inspect(|_| permits.number(self.sent, purpose))
            };
            launched = admitted.and_then(|()| attempt.as_mut().load(launch));
            self.sent += 1;
        }
        // The request and the endpoint are let go in the poll that ends the attempt, so ask before that.
        let (was_untouched, endpoint) = (source.is_untouched(), attempt.endpoint());
        let polled = match launched {
            Ok(()) => attempt
                .as_mut()
                .poll(protocol, cx, |work, cx, stamper| S::poll(protocol, work, cx, stamper)),
            Err(rejected) => Poll::Ready(attempt.as_mut().reject(protocol, rejected)),
        };
        let is_rejected = matches!(&polled, Poll::Ready(it) if protocol.rejection(it).is_some());
        match purpose {
            Purpose::Retry if is_new => attempt.downstream().0.budget.settle(!is_rejected),
            Purpose::Hedge if is_new => attempt.downstream().0.hedging.budget.settle(!is_rejected),
            _ => {}
        }
        let result = ready!(polled);
        if is_rejected {
            self.sent -= 1;
            if purpose == Purpose::Hedge {
                attempt.downstream().0.journal.retract(Mishap::Rejected);
            }
        } else {
            (self.endpoint, self.charge) = (endpoint, attempt.charge());
        }
        let was_sent = !was_untouched || attempt.verdict().ending() != Ending::Unconnected;
        let verdict = (!is_rejected).then(|| attempt.verdict());
        Poll::Ready(Ended { result, verdict, was_sent, purpose })
    }
}
