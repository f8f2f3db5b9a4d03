use std::fmt;
use std::marker::PhantomData;

use super::judge::{ByClosure, ByDefault, Judge};
use super::{Judges, Protocol, Recover, Replays, TimesOut, Wraps};
use crate::internal::Sealed;
use crate::{Outcome, Rejected, TimedOut, Verdict};

/// An error type that can carry a rejection, for the [`Typed`] protocol.
///
/// ```
/// # use seawall_core::{Rejectable, Rejected, TimedOut};
/// #[derive(Debug)]
/// enum DbError {
///     Rejected(Rejected),
///     TimedOut,
///     Query(String),
/// }
///
/// impl From<Rejected> for DbError {
///     fn from(rejected: Rejected) -> Self {
///         Self::Rejected(rejected)
///     }
/// }
///
/// // Only a stack with a timeout needs this.
/// impl From<TimedOut> for DbError {
///     fn from(_: TimedOut) -> Self {
///         Self::TimedOut
///     }
/// }
///
/// impl Rejectable for DbError {
///     fn rejected(&self) -> Option<&Rejected> {
///         if let Self::Rejected(rejected) = self { Some(rejected) } else { None }
///     }
///
///     fn is_timeout(&self) -> bool {
///         matches!(self, Self::TimedOut)
///     }
/// }
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot carry a rejection",
    note = "implement `Rejectable` and `From<Rejected>` for it, or use the `Boxed` protocol"
)]
pub trait Rejectable: From<Rejected> + fmt::Debug {
    /// The rejection that this error was made from, if any.
    fn rejected(&self) -> Option<&Rejected>;

    /// Whether this error is a timeout. A breaker needs to know, to notice a hang promptly.
    fn is_timeout(&self) -> bool;

    #[doc(hidden)]
    #[inline]
    fn verdict(&self) -> Verdict {
        if self.is_timeout() { Verdict::REPORTED_TIMEOUT } else { Outcome::Failure.into() }
    }
}

#[cfg(feature = "anyhow")]
impl Rejectable for anyhow::Error {
    fn rejected(&self) -> Option<&Rejected> {
        crate::internal::causes(self.as_ref()).find_map(|cause| cause.downcast_ref())
    }

    fn is_timeout(&self) -> bool {
        self.verdict().ran_out()
    }

    fn verdict(&self) -> Verdict {
        crate::internal::judge_timeout(self.as_ref()).unwrap_or(Outcome::Failure.into())
    }
}

impl Rejectable for Rejected {
    fn rejected(&self) -> Option<&Rejected> {
        Some(self)
    }

    fn is_timeout(&self) -> bool {
        false
    }
}

/// The protocol for any service with an error type of your own: every `Err` is a failure, and
/// errors stay `E`. Neither a call nor a rejection allocates.
///
/// The service's own error must be `E`, so convert any other with `map_err`. With the feature
/// `grpc` it may be a `tonic::Status`, which is judged by its code, and with `anyhow` an `anyhow::Error`.
pub struct Typed<E, J = ByDefault>(J, PhantomData<fn() -> E>);

impl<E: Rejectable> Typed<E> {
    /// The protocol with its default judgement.
    pub const fn new() -> Self {
        Self(ByDefault, PhantomData)
    }

    /// Overrides the judgement. The closure returns an [`Outcome`], or an `Option` of one where
    /// `None` keeps the default. It never sees a rejection.
    pub fn classify<T, O: Into<Option<Outcome>>>(
        self,
        classify: impl Fn(&Result<T, E>) -> O + Send + Sync + 'static,
    ) -> Typed<E, ByClosure<Self, T>> {
        self.review(move |result, verdict| verdict.overruled(classify(result).into()))
    }

    /// Has a closure answer apart whether a result counts against the dependency, is retried and falls
    /// back. It is given the [`Verdict`] so far, timeouts included. It never sees a rejection.
    pub fn review<T>(
        self,
        review: impl Fn(&Result<T, E>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Typed<E, ByClosure<Self, T>> {
        Typed(ByClosure::new(review), PhantomData)
    }
}

impl<E: Rejectable + 'static, T: 'static> Typed<E, ByClosure<Typed<E>, T>> {
    /// Has a closure review what the one before it decided.
    #[must_use]
    pub fn review(
        self,
        review: impl Fn(&Result<T, E>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.then(review), PhantomData)
    }
}

impl<E: Rejectable> Default for Typed<E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<E, J: Clone> Clone for Typed<E, J> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<E, J: Copy> Copy for Typed<E, J> {}

impl<E, J: fmt::Debug> fmt::Debug for Typed<E, J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Typed").field(&self.0).finish()
    }
}

impl<E, J> Sealed for Typed<E, J> {}

impl<E: Rejectable, J: Clone> Protocol for Typed<E, J> {
    type Error = E;
}

// The inner error is exactly `E`, so that `async { Ok(..) }` needs no annotation.
impl<T, E: Rejectable, J: Judge<T, E>> Wraps<T, E> for Typed<E, J> {
    type Response = T;

    #[inline]
    fn response(&self, response: T) -> T {
        response
    }

    #[inline]
    fn error(&self, error: E) -> E {
        error
    }
}

impl<Req, E: Rejectable, J: Clone> Replays<Req> for Typed<E, J> {}

impl<T, E: Rejectable, J: Judge<T, E>> Judges<T> for Typed<E, J> {
    #[inline]
    fn reject(&self, rejected: Rejected) -> Result<T, E> {
        Err(rejected.into())
    }

    #[inline]
    fn rejection(&self, result: &Result<T, E>) -> Option<Rejected> {
        result.as_ref().err()?.rejected().cloned()
    }

    #[inline]
    fn judge(&self, result: &Result<T, E>) -> Verdict {
        let verdict = match result {
            Ok(_) => Outcome::Success.into(),
            Err(error) => Rejectable::verdict(error),
        };
        self.0.ask(result, verdict)
    }

    fn describe(&self, result: &Result<T, E>) -> String {
        match result {
            Ok(_) => "a response that was judged a failure".to_owned(),
            Err(error) => crate::internal::debug_line(error),
        }
    }
}

impl<T, E: Rejectable + From<TimedOut>, J: Judge<T, E>> TimesOut<T, E> for Typed<E, J> {
    fn time_out(&self, timed_out: TimedOut) -> Result<T, E> {
        Err(timed_out.into())
    }
}

impl<T, E: Rejectable, J: Clone> Recover<Result<T, E>, T> for Typed<E, J> {
    fn recover(&self, reply: Result<T, E>) -> Result<T, E> {
        reply
    }
}
