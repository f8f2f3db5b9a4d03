use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::{Admitted, Gate, Guard};
use seawall_core::protocol::Wraps;
use seawall_core::{Permit, Rejected};

use crate::circuit::Circuit;
use crate::rules::Machine;
use crate::{
    CircuitBreakerBuilder, CircuitBreakerFuture, CircuitBreakerSnapshot, Override, State,
    Transition,
};

/// A circuit breaker for one dependency. Clones share its state.
///
/// Put it in a [`CircuitBreakerLayer`](crate::CircuitBreakerLayer), [`run`](Self::run) a future
/// under it, or ask it by hand:
///
/// ```
/// # use seawall_breaker::{CircuitBreaker, State, Trip};
/// # use seawall_core::{Outcome, Reason};
/// let breaker = CircuitBreaker::builder("maps").trip(Trip::consecutive(1)).build()?;
///
/// let mut permit = breaker.try_acquire()?;
/// permit.record(Outcome::Failure);
///
/// assert_eq!(breaker.state(), State::Open);
/// assert_eq!(breaker.try_acquire().unwrap_err().reason(), Reason::Open);
/// # Ok::<(), seawall_core::BoxError>(())
/// ```
///
/// It spawns no task and needs no runtime. It reads tokio's clock, so paused time works.
#[derive(Clone)]
pub struct CircuitBreaker(pub(crate) Arc<Circuit>);

impl CircuitBreaker {
    /// A breaker that opens when half of the last 100 calls failed, or the last 5 did, and that has
    /// stayed true for 250 ms. It tries one call after 1 s, doubling to 8 s, with jitter.
    pub fn new(name: impl fmt::Display) -> Self {
        Self::builder(name).build_unchecked()
    }

    /// Starts a breaker with rules of your own.
    pub fn builder(name: impl fmt::Display) -> CircuitBreakerBuilder {
        CircuitBreakerBuilder::new(name.to_string().into())
    }

    /// Its name, as it appears in rejections and logs.
    pub fn name(&self) -> &str {
        self.0.name()
    }

    /// Asks to make one call.
    ///
    /// # Errors
    ///
    /// If the breaker is open, or half-open with every trial taken.
    pub fn try_acquire(&self) -> Result<Permit, Rejected> {
        self.0.admit().map(Guard::into_permit)
    }

    /// Runs `future` as one call, or rejects it unpolled. The breaker is asked at the first poll.
    ///
    /// ```
    /// # use seawall_breaker::CircuitBreaker;
    /// # use seawall_core::{BoxError, Boxed};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), BoxError> {
    /// let breaker = CircuitBreaker::new("parser");
    /// let text = String::from("42");
    /// let number = breaker.run(Boxed::new(), async { text.parse::<u32>() }).await?;
    /// # assert_eq!(number, 42);
    /// # Ok(())
    /// # }
    /// ```
    pub fn run<P, F, T, E>(&self, protocol: P, future: F) -> CircuitBreakerFuture<F, P>
    where
        F: Future<Output = Result<T, E>>,
        P: Wraps<T, E>,
    {
        CircuitBreakerFuture(Admitted::lazy(protocol, Arc::clone(&self.0), future))
    }

    /// Its state now, whether or not there has been traffic.
    pub fn state(&self) -> State {
        self.0.with_machine(|machine| machine.state())
    }

    /// Its state and its counts now.
    pub fn snapshot(&self) -> CircuitBreakerSnapshot {
        self.0.snapshot()
    }

    /// Closes it, with an empty window and its first cooldown. The results of calls that are in
    /// flight will count only in the totals. It does nothing under an override.
    pub fn reset(&self) {
        self.0.with_machine(Machine::reset);
    }

    /// Holds it open or closed for `time`. `Duration::MAX` means until the override is cleared.
    pub fn set_override(&self, state: Override, time: Duration) {
        self.0.with_machine(|machine| machine.set_override(state, time));
    }

    /// Ends any override. The breaker is then closed, with an empty window.
    pub fn clear_override(&self) {
        self.0.with_machine(Machine::clear_override);
    }

    /// In shadow mode it judges and changes state as usual, but admits the calls that it would
    /// reject. It counts them, and ignores their results.
    pub fn set_shadow(&self, shadow: bool) {
        self.0.with_machine(|machine| machine.set_shadow(shadow));
    }

    /// Calls `listener` with every later change of state, in order.
    ///
    /// A change that comes with time, such as the end of a cooldown, is reported when the breaker
    /// is next used or read. The listener runs on that thread with no lock held, so it may call
    /// the breaker, but it should not block. If it panics, the call and other listeners go on.
    pub fn on_transition(&self, listener: impl Fn(&Transition) + Send + Sync + 'static) {
        self.0.outbox.listen(Arc::new(listener));
    }
}

impl fmt::Debug for CircuitBreaker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CircuitBreaker").field("name", &self.name()).finish_non_exhaustive()
    }
}
