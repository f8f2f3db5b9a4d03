//! One attempt through a downstream's breaker, bulkhead and timeout.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::pin_project;
use seawall_bulkhead::Acquire;
use seawall_core::internal::{on_panic, poll_yield};
use seawall_core::protocol::{Judges, Protocol, TimesOut};
use seawall_core::{Outcome, Permit, Rejected, TimedOut};
use seawall_timeout::TimeoutFuture;
use tokio::time::Instant;

use super::rushed::{excuse_timeouts, is_rushed};
use super::{Downstream, Terms};

/// The future of [`Downstream::run`]. Dropping it cancels the call.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct RunFuture<F, P> {
    #[pin]
    state: State<F, P>,
    protocol: P,
}

#[pin_project(project = StateProj, project_replace = StateOwned)]
enum State<F, P> {
    Unasked(Downstream, F),
    Queued {
        acquire: Acquire,
        downstream: Downstream,
        terms: Terms,
        future: F,
    },
    /// The call comes first, so that a dropped one lets go of its resources before its permits.
    Sent {
        #[pin]
        call: TimeoutFuture<F, P>,
        permits: Option<Permits>,
    },
    Rejected(Rejected),
    Done,
}

struct Permits {
    breaker: Permit,
    bulkhead: Permit,
}

seawall_core::__debug_by_name!(RunFuture<F, P>);

impl<F, P: Protocol> RunFuture<F, P> {
    pub(super) fn lazy(downstream: Downstream, protocol: P, future: F) -> Self {
        Self { state: State::Unasked(downstream, future), protocol }
    }

    /// Takes the permits, or a place in line, now.
    pub(super) fn start(downstream: &Downstream, protocol: P, terms: Terms, future: F) -> Self {
        Self { state: State::enter(downstream, &protocol, terms, future), protocol }
    }
}

impl<F, P: Protocol> State<F, P> {
    /// An open breaker rejects before the call waits. But the breaker's permit is taken only after
    /// the bulkhead's, so that time in the queue is never held against the dependency, and a call
    /// is not sent to one that was found sick while it waited.
    fn enter(downstream: &Downstream, protocol: &P, terms: Terms, future: F) -> Self {
        let (breaker, bulkhead) = (downstream.breaker(), downstream.bulkhead());
        // What a breaker in shadow mode lets through must still pass a bulkhead that is not.
        if !breaker.is_shadowing() || bulkhead.is_shadowing() {
            match breaker.check() {
                Ok(false) if bulkhead.is_shadowing() => {
                    return Self::send(downstream, protocol, terms, future, Ok(Permit::inert()));
                }
                Ok(_) => {}
                Err(rejected) => return Self::Rejected(rejected),
            }
        }
        let Terms { queue_length, queue_wait, deadline, .. } = terms;
        let mut acquire = bulkhead.acquire(queue_length, within(queue_wait, deadline));
        match acquire.start() {
            Some(permit) => Self::send(downstream, protocol, terms, future, permit),
            None => Self::Queued { acquire, downstream: downstream.clone(), terms, future },
        }
    }

    fn send(
        downstream: &Downstream,
        protocol: &P,
        terms: Terms,
        future: F,
        bulkhead: Result<Permit, Rejected>,
    ) -> Self {
        let time = within(terms.timeout, terms.deadline);
        let both = bulkhead.and_then(|bulkhead| match time {
            Duration::ZERO => Err(downstream.bulkhead().too_late()),
            // What shadow mode lets through would not have been sent, so neither part hears of it.
            _ if bulkhead.is_inert() && downstream.breaker().is_shadowing() => {
                Ok((Permit::inert(), bulkhead))
            }
            _ => Ok((downstream.breaker().try_acquire()?, bulkhead)),
        });
        let [breaker, bulkhead] = match both {
            Ok((breaker, bulkhead)) if is_rushed(time, terms.usual_time) => {
                [breaker, bulkhead].map(|permit| excuse_timeouts(permit, downstream))
            }
            Ok((breaker, bulkhead)) => [breaker, bulkhead],
            Err(rejected) => return Self::Rejected(rejected),
        };
        let timed_out = TimedOut::named(Arc::clone(&downstream.0.name), time);
        Self::Sent {
            call: TimeoutFuture::start(protocol.clone(), timed_out, future),
            permits: Some(Permits { breaker, bulkhead }),
        }
    }

    fn send_after_waiting(
        downstream: &Downstream,
        protocol: &P,
        terms: Terms,
        future: F,
        bulkhead: Result<Permit, Rejected>,
    ) -> Self {
        let Terms { timeout, deadline, usual_time, .. } = terms;
        if bulkhead.is_ok()
            && is_rushed(within(timeout, deadline), usual_time)
            && downstream.0.last_miss.is_recent(usual_time)
        {
            return Self::Rejected(downstream.bulkhead().too_late());
        }
        Self::send(downstream, protocol, terms, future, bulkhead)
    }
}

fn within(time: Duration, deadline: Option<Instant>) -> Duration {
    deadline.map_or(time, |deadline| time.min(deadline.saturating_duration_since(Instant::now())))
}

impl Permits {
    fn settle<R, P: Judges<R>>(
        mut self,
        protocol: &P,
        result: Result<R, P::Error>,
    ) -> Result<R, P::Error> {
        let verdict = protocol.verdict(&result);
        if result.is_err() {
            self.breaker.record(verdict);
            self.bulkhead.record(verdict);
        }
        let response = protocol.track(result?, verdict, self.breaker);
        Ok(protocol.track(response, verdict, self.bulkhead))
    }

    fn fail(mut self) {
        self.breaker.record(Outcome::Failure);
        self.bulkhead.record(Outcome::Failure);
    }
}

impl<F, P, T, E> Future for RunFuture<F, P>
where
    F: Future<Output = Result<T, E>>,
    P: TimesOut<T, E>,
{
    type Output = Result<P::Response, P::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let (mut state, protocol) = (this.state, &*this.protocol);
        loop {
            let mut granted = None;
            match state.as_mut().project() {
                StateProj::Sent { call, permits } => {
                    let fail = || permits.take().into_iter().for_each(Permits::fail);
                    let result = ready!(on_panic(|| call.poll(cx), fail));
                    let permits = permits.take().expect("polled after a panic");
                    state.set(State::Done);
                    return Poll::Ready(permits.settle(protocol, result));
                }
                StateProj::Queued { acquire, .. } => {
                    granted = Some(ready!(Pin::new(acquire).poll(cx)))
                }
                StateProj::Rejected(_) => ready!(poll_yield(cx)),
                StateProj::Unasked(..) | StateProj::Done => {}
            }
            let next = match (state.as_mut().project_replace(State::Done), granted) {
                (StateOwned::Unasked(downstream, future), _) => {
                    State::enter(&downstream, protocol, downstream.terms(), future)
                }
                (StateOwned::Queued { downstream, terms, future, .. }, Some(permit)) => {
                    State::send_after_waiting(&downstream, protocol, terms, future, permit)
                }
                (StateOwned::Rejected(rejected), _) => {
                    return Poll::Ready(protocol.reject(rejected));
                }
                _ => panic!("polled after completion"),
            };
            state.set(next);
        }
    }
}
