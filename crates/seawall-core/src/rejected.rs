use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::internal::{AtomicTime, Clock, Policy, Time, causes};

/// Why a call was [`Rejected`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// The circuit breaker is open, or half-open with every trial taken.
    Open,
    /// The bulkhead has no free permit, and no room in a queue.
    Full,
    /// The call waited in the bulkhead's queue for as long as it may.
    QueueTimeout,
    /// A [`Keyed`](crate::Keyed) has no room for the call's key, or the call has none.
    Overflow,
    /// The call's [`Scope`](crate::Scope) had no time left.
    DeadlinePassed,
    /// The call was to be balanced, and its list of endpoints is empty.
    NoEndpoint,
    /// The call was over a rate limit or a provider's quota, and could not wait for long enough.
    RateLimited,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Open => "the circuit breaker is open",
            Self::Full => "the bulkhead is full",
            Self::QueueTimeout => "no permit came free in time",
            Self::Overflow => "its key is missing, or there is no room for it",
            Self::DeadlinePassed => "its deadline had passed",
            Self::NoEndpoint => "it has no endpoints",
            Self::RateLimited => "it is over the rate limit",
        })
    }
}

/// A call that was never sent, so it is always safe to send elsewhere.
///
/// It speaks for the call that the breaker or bulkhead guards, and not for the work around that
/// call. Code that has acted, and then has a call of its own rejected, should not pass that on with
/// `?`: the layers around it would take it that the code never ran.
///
/// It is one word wide, and a breaker's or a bulkhead's does not allocate.
#[derive(Clone)]
pub struct Rejected(NeverSent);

/// The private source of a [`Rejected`]. A `#[error(transparent)]` wrapper hides the error that
/// it wraps from the `source()` chain, but not that error's source, so this is what to search for.
#[derive(Clone)]
struct NeverSent(Arc<Details>);

struct Details {
    name: Arc<str>,
    reason: Reason,
    clock: Clock,
    retry_at: AtomicTime,
    /// Its window is zero if there is none.
    policy: Policy,
}

impl Rejected {
    /// A rejection by `name`. The layers make their own, so this is for tests.
    pub fn new(name: impl fmt::Display, reason: Reason) -> Self {
        Self::by_clock(name.to_string().into(), reason, Clock::start())
    }

    /// A handle makes one of these for each reason when it is built, and clones it for each call.
    #[doc(hidden)]
    pub fn by_clock(name: Arc<str>, reason: Reason, clock: Clock) -> Self {
        let (retry_at, policy) = (AtomicTime::new(Time::NEVER), Policy::default());
        Self(NeverSent(Arc::new(Details { name, reason, clock, retry_at, policy })))
    }

    /// Each call has a wait of its own, and so one of these.
    #[doc(hidden)]
    pub fn rate_limited(name: Arc<str>, wait: Duration, policy: Option<Policy>) -> Self {
        let (clock, retry_at) = (Clock::start(), AtomicTime::new(Time::ZERO + wait));
        let (reason, policy) = (Reason::RateLimited, policy.unwrap_or_default());
        Self(NeverSent(Arc::new(Details { name, reason, clock, retry_at, policy })))
    }

    #[doc(hidden)]
    pub fn policy(&self) -> Option<Policy> {
        Some(self.details().policy).filter(|policy| policy.window > 0)
    }

    #[doc(hidden)]
    pub fn set_retry_at(&self, at: Time) {
        self.details().retry_at.set(at);
    }

    /// Finds a rejection in `error` or anywhere in its chain of sources.
    ///
    /// ```
    /// # use seawall_core::{BoxError, Rejected};
    /// let error: BoxError = "connection reset".into();
    /// assert!(Rejected::find(&*error).is_none());
    /// ```
    #[cold]
    pub fn find(error: &(dyn Error + 'static)) -> Option<Self> {
        causes(error).find_map(|cause| cause.downcast_ref().cloned().map(Self))
    }

    /// The name of the breaker, bulkhead or rate limit that rejected the call.
    pub fn name(&self) -> &str {
        &self.details().name
    }

    /// Why it did.
    pub fn reason(&self) -> Reason {
        self.details().reason
    }

    /// How long from now until a call may get through: the rest of the breaker's cooldown or of the
    /// wait for rate, as it stands when you ask. `None` when that is not known.
    pub fn retry_after(&self) -> Option<Duration> {
        let Details { clock, retry_at, .. } = self.details();
        retry_at.get().left_at(clock.now())
    }

    fn details(&self) -> &Details {
        &self.0.0
    }
}

impl fmt::Debug for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rejected")
            .field("name", &self.name())
            .field("reason", &self.reason())
            .finish_non_exhaustive()
    }
}

impl fmt::Display for Rejected {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the call to {:?} was rejected: {}", self.name(), self.reason())
    }
}

impl Error for Rejected {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

impl fmt::Debug for NeverSent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("NeverSent")
    }
}

impl fmt::Display for NeverSent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("it was never sent")
    }
}

impl Error for NeverSent {}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    /// What `#[error(transparent)]` generates.
    #[derive(Debug)]
    struct Transparent(Rejected);

    impl fmt::Display for Transparent {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            fmt::Display::fmt(&self.0, f)
        }
    }

    impl Error for Transparent {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            self.0.source()
        }
    }

    fn full() -> Rejected {
        Rejected::new("maps", Reason::Full)
    }

    #[test]
    fn a_rejection_is_one_word() {
        assert_eq!(size_of::<Option<Rejected>>(), size_of::<usize>());
    }

    #[test]
    fn a_rejection_is_found_behind_wrappers_that_hide_it() {
        let hidden = io::Error::other(Transparent(full()));
        let found = Rejected::find(&hidden).unwrap();
        assert_eq!((found.name(), found.reason()), ("maps", Reason::Full));
    }

    #[test]
    fn a_name_cannot_break_a_log_line() {
        let rejected = Rejected::new("a\nb", Reason::Open);
        assert_eq!(
            rejected.to_string(),
            r#"the call to "a\nb" was rejected: the circuit breaker is open"#
        );
    }

    #[test]
    fn a_rate_that_states_no_policy_has_none() {
        assert!(Rejected::rate_limited("api".into(), Duration::ZERO, None).policy().is_none());
    }
}
