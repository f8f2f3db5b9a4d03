use std::error::Error;
use std::fmt;
use std::marker::PhantomData;

use super::judge::{ByClosure, ByDefault, Judge};
use super::{Judges, Protocol, Recover, Replays, TimesOut, Wraps};
use crate::internal::Sealed;
use crate::{Outcome, Rejected, TimedOut, Verdict};

/// The error of a call under [`Wrapped`]. It is an [`Error`] if `E` is, so `?` takes it into anyhow.
#[derive(Clone, Debug)]
pub enum CallError<E> {
    /// No attempt was sent.
    Rejected(Rejected),
    /// The last attempt ran out of time. The dependency may have acted on it.
    TimedOut(TimedOut),
    /// The last attempt ended with this error.
    Failed(E),
}

impl<E: fmt::Display> fmt::Display for CallError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rejected(rejected) => rejected.fmt(f),
            Self::TimedOut(timed_out) => timed_out.fmt(f),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

impl<E: Error + 'static> Error for CallError<E> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        match self {
            Self::Rejected(rejected) => rejected.source(),
            Self::TimedOut(timed_out) => timed_out.source(),
            // Not its source, or a search of the chain would miss the error itself.
            Self::Failed(error) => Some(error),
        }
    }
}

/// The protocol for an error type that knows nothing of Seawall, such as a database driver's. Every
/// `Err` is a failure, and errors become [`CallError<E>`]. Neither a call nor a rejection allocates.
pub struct Wrapped<E, J = ByDefault>(J, PhantomData<fn() -> E>);

impl<E> Wrapped<E> {
    /// The protocol with its default judgement.
    pub const fn new() -> Self {
        Self(ByDefault, PhantomData)
    }

    /// Overrides the judgement. The closure returns an [`Outcome`], or an `Option` of one where
    /// `None` keeps the default. It never sees a rejection.
    pub fn classify<T, O: Into<Option<Outcome>>>(
        self,
        classify: impl Fn(&Result<T, CallError<E>>) -> O + Send + Sync + 'static,
    ) -> Wrapped<E, ByClosure<Self, T>> {
        self.review(move |result, verdict| verdict.overruled(classify(result).into()))
    }

    /// Has a closure answer apart whether a result counts against the dependency, is retried and falls
    /// back. It is given the [`Verdict`] so far, timeouts included. It never sees a rejection.
    pub fn review<T>(
        self,
        review: impl Fn(&Result<T, CallError<E>>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Wrapped<E, ByClosure<Self, T>> {
        Wrapped(ByClosure::new(review), PhantomData)
    }
}

impl<E: 'static, T: 'static> Wrapped<E, ByClosure<Wrapped<E>, T>> {
    /// Has a closure review what the one before it decided.
    #[must_use]
    pub fn review(
        self,
        review: impl Fn(&Result<T, CallError<E>>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.then(review), PhantomData)
    }
}

impl<E> Default for Wrapped<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E, J: Clone> Clone for Wrapped<E, J> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<E, J: Copy> Copy for Wrapped<E, J> {}

crate::__debug_by_name!(Wrapped<E, J>);

impl<E, J> Sealed for Wrapped<E, J> {}

impl<E, J: Clone> Protocol for Wrapped<E, J> {
    type Error = CallError<E>;
}

impl<Req, E, J: Clone> Replays<Req> for Wrapped<E, J> {}

impl<T, E: fmt::Debug, J: Judge<T, CallError<E>>> Wraps<T, E> for Wrapped<E, J> {
    type Response = T;

    #[inline]
    fn response(&self, response: T) -> T {
        response
    }

    #[inline]
    fn error(&self, error: E) -> CallError<E> {
        CallError::Failed(error)
    }
}

impl<T, E: fmt::Debug, J: Judge<T, CallError<E>>> Judges<T> for Wrapped<E, J> {
    fn reject(&self, rejected: Rejected) -> Result<T, CallError<E>> {
        Err(CallError::Rejected(rejected))
    }

    #[inline]
    fn rejection(&self, result: &Result<T, CallError<E>>) -> Option<Rejected> {
        if let Err(CallError::Rejected(rejected)) = result { Some(rejected.clone()) } else { None }
    }

    #[inline]
    fn judge(&self, result: &Result<T, CallError<E>>) -> Verdict {
        let verdict = match result {
            Ok(_) => Outcome::Success.into(),
            Err(CallError::TimedOut(timed_out)) => timed_out.verdict(),
            Err(_) => Outcome::Failure.into(),
        };
        self.0.ask(result, verdict)
    }

    fn describe(&self, result: &Result<T, CallError<E>>) -> String {
        match result {
            Ok(_) => "a response that was judged a failure".to_owned(),
            Err(error) => crate::internal::debug_line(error),
        }
    }
}

impl<T, E: fmt::Debug, J: Judge<T, CallError<E>>> TimesOut<T, E> for Wrapped<E, J> {
    fn time_out(&self, timed_out: TimedOut) -> Result<T, CallError<E>> {
        Err(CallError::TimedOut(timed_out))
    }
}

impl<T, E, J: Clone> Recover<Result<T, CallError<E>>, T> for Wrapped<E, J> {
    fn recover(&self, reply: Result<T, CallError<E>>) -> Result<T, CallError<E>> {
        reply
    }
}
