use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::pin_project;
use seawall_core::internal::poll_yield;
use seawall_core::protocol::{Judges, Protocol, Wraps};
use seawall_core::{Degraded, FailureKind, Outcome};

use crate::failure::Unwrapped;
use crate::remedy::{Recovery, Reply};
use crate::{Failure, FallbackLayer, Remedy};

/// A call under a [`FallbackLayer`].
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct FallbackFuture<F, P: Protocol, R: Remedy<P>> {
    #[pin]
    call: Option<F>,
    /// In place of a call, if the inner service failed to become ready.
    readiness_error: Option<P::Error>,
    /// Boxed, so that the future of a healthy call stays small.
    replying: Option<Box<Replying<R::Response, P::Error>>>,
    note: Option<R::Note>,
    layer: FallbackLayer<P, R>,
}

struct Replying<T, E> {
    reply: Reply<T, E>,
    unwrapped: Unwrapped,
    kind: FailureKind,
    /// The call's own failure, to be logged if the fallback's takes its place.
    first_failure: Option<String>,
}

seawall_core::__debug_by_name!(FallbackFuture<F, P: Protocol, R: Remedy<P>>);

impl<F, P: Protocol, R: Remedy<P>> FallbackFuture<F, P, R> {
    #[inline]
    pub(crate) fn called(layer: FallbackLayer<P, R>, note: R::Note, future: F) -> Self {
        Self { call: Some(future), readiness_error: None, replying: None, note: Some(note), layer }
    }

    pub(crate) fn broken(layer: FallbackLayer<P, R>, note: R::Note, error: P::Error) -> Self {
        Self { call: None, readiness_error: Some(error), replying: None, note: Some(note), layer }
    }
}

impl<F, P, R, T, E> Future for FallbackFuture<F, P, R>
where
    F: Future<Output = Result<T, E>>,
    P: Wraps<T, E, Response = R::Response>,
    R: Remedy<P>,
{
    type Output = Result<R::Response, P::Error>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let FallbackLayer { protocol, plan } = &*this.layer;
        if this.replying.is_none() {
            let result = match this.call.as_mut().as_pin_mut() {
                Some(call) => protocol.wrap(ready!(call.poll(cx))),
                None => {
                    ready!(poll_yield(cx));
                    Err(this.readiness_error.take().expect("polled after completion"))
                }
            };
            this.call.set(None);
            let mut note = this.note.take().expect("a call ends once");

            let ending =
                protocol.rejection(&result).map_or_else(|| Ok(protocol.judge(&result)), Err);
            plan.remedy.ended(&mut note, ending.as_ref().ok().copied(), &result);
            let kind = match ending {
                Err(rejected) => FailureKind::Rejected(rejected),
                Ok(verdict) if !verdict.should_fall_back() || plan.only_rejections => {
                    return Poll::Ready(plan.remedy.observe(note, verdict.outcome(), result));
                }
                Ok(verdict) if verdict.ran_out() => FailureKind::TimedOut,
                Ok(_) => FailureKind::Failed,
            };
            match this.layer.fall_back(note, result, kind) {
                Step::Done(result) => return Poll::Ready(result),
                Step::Await(replying) => *this.replying = Some(replying),
            }
        }
        let replying = this.replying.as_mut().expect("it was just ensured");
        let reply = ready!(replying.reply.as_mut().poll(cx));
        let result = this.layer.conclude(replying, reply);
        *this.replying = None;
        Poll::Ready(result)
    }
}

enum Step<T, E> {
    Done(Result<T, E>),
    Await(Box<Replying<T, E>>),
}

impl<P: Judges<R::Response>, R: Remedy<P>> FallbackLayer<P, R> {
    #[cold]
    fn fall_back(
        &self,
        note: R::Note,
        result: Result<R::Response, P::Error>,
        kind: FailureKind,
    ) -> Step<R::Response, P::Error> {
        self.plan.counter.log_fallback(&kind, || self.protocol.describe(&result));
        // A rejection says nothing new.
        let first_failure = (!matches!(kind, FailureKind::Rejected(_))
            && tracing::enabled!(tracing::Level::WARN))
        .then(|| self.protocol.describe(&result));

        match self.plan.remedy.recover(note, Failure::new(result, kind.clone())) {
            Recovery::Declined(result) => {
                self.plan.counter.count(false);
                Step::Done(result)
            }
            Recovery::Stored { response, age } => {
                Step::Done(Ok(self.answer(response, kind, Some(age))))
            }
            Recovery::Replying(reply, unwrapped) => {
                Step::Await(Box::new(Replying { reply, unwrapped, kind, first_failure }))
            }
        }
    }

    #[cold]
    fn conclude(
        &self,
        replying: &Replying<R::Response, P::Error>,
        reply: Result<R::Response, P::Error>,
    ) -> Result<R::Response, P::Error> {
        let still_fails = || {
            let verdict = self.protocol.verdict(&reply);
            verdict.outcome() != Outcome::Success || verdict.should_fall_back()
        };
        if reply.is_ok() && !(replying.unwrapped.get() && still_fails()) {
            return reply.map(|response| self.answer(response, replying.kind.clone(), None));
        }
        self.plan.counter.count(false);
        if let Some(failure) = &replying.first_failure
            && let fallback = self.protocol.describe(&reply)
            && fallback != *failure
        {
            self.plan.counter.log_failure(failure, &fallback);
        }
        reply
    }

    fn answer(
        &self,
        mut response: R::Response,
        kind: FailureKind,
        age: Option<Duration>,
    ) -> R::Response {
        self.plan.counter.count(true);
        self.protocol.degrade(&mut response, Degraded::new(kind, age));
        response
    }
}
