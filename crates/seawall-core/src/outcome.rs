use std::time::Duration;

/// What a call says about the health of the dependency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The dependency answered, even if the answer was "not found".
    Success,
    /// The dependency failed, or did not answer in time.
    Failure,
    /// The call ended, but says nothing: the request was malformed, or another layer rejected it.
    Ignored,
    /// The caller left before the answer came.
    Cancelled,
}

/// The answers to three questions about a call: what it says of the dependency's health, whether to
/// retry it, and whether to fall back. It also has whether it was a timeout, and any Retry-After.
///
/// Made from an [`Outcome`], it retries a failure and falls back from one, and from nothing else. A
/// protocol's `review` can answer each question apart.
///
/// ```
/// # use seawall_core::{Outcome, Verdict};
/// # use std::time::Duration;
/// let busy = Verdict::from(Outcome::Failure).with_retry_after(Duration::from_secs(30));
/// assert_eq!(busy.retry_after(), Some(Duration::from_secs(30)));
/// assert!(!busy.is_timeout());
/// ```
#[derive(Clone, Copy, Debug, Eq)]
pub struct Verdict {
    outcome: Outcome,
    flags: u8,
    ending: Ending,
    /// Zero for none. Milliseconds keep a verdict in one register.
    retry_after_ms: u32,
}

const TIMED_OUT: u8 = 1;
const RETRY: u8 = 1 << 1;
const FALL_BACK: u8 = 1 << 2;
const EXACT_WAIT: u8 = 1 << 3;

/// What a protocol noticed about how a call ended, from which a downstream can tell whose fault it was.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// There is no more to it than its outcome.
    Plain,
    /// The server or a client library said that time ran out. That may have been the caller's deadline.
    ReportedTimeout,
    /// Its caller left while it was waiting for the dependency.
    Abandoned,
    /// No connection was made.
    Unconnected,
}

impl Verdict {
    /// A failure that was a timeout.
    pub const TIMEOUT: Self = Self {
        outcome: Outcome::Failure,
        flags: TIMED_OUT | RETRY | FALL_BACK,
        ending: Ending::Plain,
        retry_after_ms: 0,
    };

    /// Changes what the call says about the dependency's health, and neither of the other answers.
    #[must_use]
    #[inline]
    pub fn with_outcome(self, outcome: Outcome) -> Self {
        Self { outcome, ..self }
    }

    /// Changes whether the call is retried, where retries are on and its request is safe to repeat.
    #[must_use]
    pub fn with_retry(self, retry: bool) -> Self {
        self.with_flag(RETRY, retry)
    }

    /// Changes whether a fallback answers in the call's place.
    #[must_use]
    pub fn with_fallback(self, fallback: bool) -> Self {
        self.with_flag(FALL_BACK, fallback)
    }

    /// Adds how long the dependency asked to be left alone, rounded up to a millisecond and
    /// capped at 49 days.
    #[must_use]
    pub fn with_retry_after(self, wait: Duration) -> Self {
        let millis = wait.as_nanos().div_ceil(1_000_000);
        Self { retry_after_ms: millis.try_into().unwrap_or(u32::MAX), ..self }
    }

    /// How the call ended.
    #[inline]
    pub fn outcome(self) -> Outcome {
        self.outcome
    }

    /// Whether the call failed by running out of time.
    #[inline]
    pub fn is_timeout(self) -> bool {
        self.flags & TIMED_OUT != 0 && self.outcome == Outcome::Failure
    }

    /// Whether the call is worth another attempt.
    #[inline]
    pub fn should_retry(self) -> bool {
        self.flags & RETRY != 0
    }

    /// Whether a fallback should answer in the call's place.
    #[inline]
    pub fn should_fall_back(self) -> bool {
        self.flags & FALL_BACK != 0
    }

    /// How long the dependency asked to be left alone.
    pub fn retry_after(self) -> Option<Duration> {
        (self.retry_after_ms > 0).then(|| Duration::from_millis(self.retry_after_ms.into()))
    }

    fn with_flag(self, flag: u8, on: bool) -> Self {
        Self { flags: if on { self.flags | flag } else { self.flags & !flag }, ..self }
    }
}

#[doc(hidden)]
impl Verdict {
    pub const REPORTED_TIMEOUT: Self = Self::TIMEOUT.ended(Ending::ReportedTimeout);

    #[must_use]
    pub const fn ended(self, ending: Ending) -> Self {
        Self { ending, ..self }
    }

    #[inline]
    pub fn ending(self) -> Ending {
        self.ending
    }

    /// The dependency asked for a retry after just this long, with no backoff on top.
    #[must_use]
    pub fn with_exact_wait(self, wait: Duration) -> Self {
        self.with_retry_after(wait).with_flag(EXACT_WAIT, true)
    }

    pub fn is_wait_exact(self) -> bool {
        self.flags & EXACT_WAIT != 0
    }

    /// A server that sheds its excess is doing its job. The call may still be retried, or fall back.
    #[must_use]
    pub fn shed(self) -> Self {
        match self.outcome {
            Outcome::Failure => Self::from(Outcome::Failure).with_outcome(Outcome::Ignored),
            _ => self,
        }
    }

    /// Nor is one sick that refuses a call for its rate, and asks for a `pause`.
    pub fn refused_for(pause: Duration) -> Self {
        Self::from(Outcome::Failure).shed().with_retry_after(pause)
    }

    /// For an injected error, which a user's error type may have taken for a timeout.
    #[must_use]
    pub fn untimed(self) -> Self {
        self.with_flag(TIMED_OUT, false).ended(Ending::Plain)
    }

    /// Whether it ran out of time, whoever's fault that was.
    pub fn ran_out(self) -> bool {
        self.flags & TIMED_OUT != 0
    }

    /// Applies a `classify` closure's answer, if it gave one. That answers all three questions.
    #[inline]
    #[must_use]
    pub fn overruled(self, outcome: Option<Outcome>) -> Self {
        let Some(outcome) = outcome else { return self };
        let timed_out = if outcome == Outcome::Failure { self.flags & TIMED_OUT } else { 0 };
        Self { outcome, flags: Self::from(outcome).flags | timed_out, ..self }
    }
}

impl From<Outcome> for Verdict {
    #[inline]
    fn from(outcome: Outcome) -> Self {
        let flags = if outcome == Outcome::Failure { RETRY | FALL_BACK } else { 0 };
        Self { outcome, flags, ending: Ending::Plain, retry_after_ms: 0 }
    }
}

/// Two are equal if all that can be asked of them is.
impl PartialEq for Verdict {
    fn eq(&self, other: &Self) -> bool {
        let answers = |it: &Self| {
            (
                it.outcome,
                it.is_timeout(),
                it.should_retry(),
                it.should_fall_back(),
                it.retry_after_ms,
            )
        };
        answers(self) == answers(other)
    }
}
