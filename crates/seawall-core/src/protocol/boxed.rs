use super::judge::{ByClosure, ByDefault, Judge};
use super::{Judges, Protocol, Recover, Replays, TimesOut, Wraps};
use crate::internal::{Sealed, causes, judge_timeout};
use crate::{BoxError, Outcome, Rejected, TimedOut, Verdict};

/// The protocol for any service: every `Err` is a failure, and errors become [`BoxError`].
///
/// A rejection is an error that [`Rejected::find`] finds, and a timeout one that
/// [`TimedOut::find`] finds. Do not use it on an HTTP client, where a 500 is an `Ok`.
#[derive(Clone, Copy, Debug)]
pub struct Boxed<J = ByDefault>(J);

impl Boxed {
    /// The protocol with its default judgement.
    pub const fn new() -> Self {
        Self(ByDefault)
    }

    /// Overrides the judgement. The closure returns an [`Outcome`], or an `Option` of one where
    /// `None` keeps the default. It never sees a rejection.
    ///
    /// ```
    /// # use seawall_core::{BoxError, Boxed, Outcome};
    /// let protocol = Boxed::new().classify(|result: &Result<String, BoxError>| match result {
    ///     Err(error) if error.is::<std::num::ParseIntError>() => Some(Outcome::Ignored),
    ///     _ => None,
    /// });
    /// ```
    pub fn classify<T, O: Into<Option<Outcome>>>(
        self,
        classify: impl Fn(&Result<T, BoxError>) -> O + Send + Sync + 'static,
    ) -> Boxed<ByClosure<Self, T>> {
        self.review(move |result, verdict| verdict.overruled(classify(result).into()))
    }

    /// Has a closure answer apart whether a result counts against the dependency, is retried and falls
    /// back. It is given the [`Verdict`] so far, timeouts included. It never sees a rejection.
    ///
    /// ```
    /// # use seawall_core::{BoxError, Boxed, Outcome};
    /// // A conflict is worth another try, and is no sign of sickness.
    /// let protocol = Boxed::new().review(|result: &Result<String, BoxError>, verdict| match result {
    ///     Err(error) if error.to_string() == "conflict" => verdict.with_outcome(Outcome::Ignored),
    ///     _ => verdict,
    /// });
    /// ```
    pub fn review<T>(
        self,
        review: impl Fn(&Result<T, BoxError>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Boxed<ByClosure<Self, T>> {
        Boxed(ByClosure::new(review))
    }
}

impl<T: 'static> Boxed<ByClosure<Boxed, T>> {
    /// Has a closure review what the one before it decided.
    #[must_use]
    pub fn review(
        self,
        review: impl Fn(&Result<T, BoxError>, Verdict) -> Verdict + Send + Sync + 'static,
    ) -> Self {
        Self(self.0.then(review))
    }
}

impl Default for Boxed {
    fn default() -> Self {
        Self::new()
    }
}

impl<J> Sealed for Boxed<J> {}

impl<J: Clone> Protocol for Boxed<J> {
    type Error = BoxError;
}

impl<T, E: Into<BoxError>, J: Judge<T, BoxError>> Wraps<T, E> for Boxed<J> {
    type Response = T;

    #[inline]
    fn response(&self, response: T) -> T {
        response
    }

    fn error(&self, error: E) -> BoxError {
        error.into()
    }
}

impl<Req, J: Clone> Replays<Req> for Boxed<J> {}

impl<T, J: Judge<T, BoxError>> Judges<T> for Boxed<J> {
    fn reject(&self, rejected: Rejected) -> Result<T, BoxError> {
        Err(rejected.into())
    }

    #[inline]
    fn rejection(&self, result: &Result<T, BoxError>) -> Option<Rejected> {
        Rejected::find(&**result.as_ref().err()?)
    }

    #[inline]
    fn judge(&self, result: &Result<T, BoxError>) -> Verdict {
        let verdict = match result {
            Ok(_) => Outcome::Success.into(),
            Err(error) => judge_timeout(&**error).unwrap_or(Outcome::Failure.into()),
        };
        self.0.ask(result, verdict)
    }

    fn describe(&self, result: &Result<T, BoxError>) -> String {
        match result {
            Ok(_) => "a response that was judged a failure".to_owned(),
            Err(error) => causes(&**error).map(ToString::to_string).collect::<Vec<_>>().join(": "),
        }
    }
}

impl<T, E: Into<BoxError>, J: Judge<T, BoxError>> TimesOut<T, E> for Boxed<J> {
    fn time_out(&self, timed_out: TimedOut) -> Result<T, BoxError> {
        Err(timed_out.into())
    }

    fn inject(&self, error: TimedOut) -> Result<T, BoxError> {
        Err(error.to_string().into())
    }
}

impl<T, J: Clone> Recover<Result<T, BoxError>, T> for Boxed<J> {
    fn recover(&self, reply: Result<T, BoxError>) -> Result<T, BoxError> {
        reply
    }
}
