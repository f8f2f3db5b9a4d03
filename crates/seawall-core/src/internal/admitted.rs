use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use pin_project::pin_project;

use super::{Gate, Guard, Hold, Rare, on_panic};
use crate::Rejected;
use crate::protocol::{Protocol, Wraps};

/// The future of a call through a [`Gate`]: it runs the call, judges it, and ends its permit or
/// hands that to the body.
///
/// It is not an enum of states, because the jumps that move and drop one cost a third of a call.
#[pin_project]
pub struct Admitted<F, P: Protocol, G: Gate> {
    /// It comes first, so that a dropped call lets go of its resources before its permit.
    #[pin]
    future: Option<F>,
    guard: Guard<G>,
    obstacle: Rare<Obstacle<P::Error, G>>,
    protocol: P,
}

/// Why a call is not running.
enum Obstacle<E, G> {
    Unasked(Arc<G>),
    Rejected(Rejected),
    /// The inner service failed as it became ready. The box keeps every call's future small.
    Broken(Box<E>),
}

impl<F, P: Protocol, G: Gate> Admitted<F, P, G> {
    /// Starts the call with `start`, under `guard`.
    #[inline(always)]
    pub fn call(protocol: P, mut guard: Guard<G>, start: impl FnOnce() -> F) -> Self {
        Self::running(protocol, guard.supervise(start), guard)
    }

    #[inline(always)]
    pub(super) fn running(protocol: P, future: F, guard: Guard<G>) -> Self {
        Self { future: Some(future), guard, obstacle: Rare::NONE, protocol }
    }

    /// Asks `gate` now, and starts the call if it is admitted.
    #[inline(always)]
    pub fn ask(protocol: P, gate: &Arc<G>, start: impl FnOnce() -> F) -> Self {
        match gate.admit() {
            Ok(guard) => Self::call(protocol, guard, start),
            Err(rejected) => Self::rejected(protocol, rejected),
        }
    }

    /// Asks `gate` when first polled, so that a future that is never awaited holds nothing.
    pub fn lazy(protocol: P, gate: Arc<G>, future: F) -> Self {
        Self::blocked(protocol, Some(future), Obstacle::Unasked(gate))
    }

    #[inline]
    pub fn rejected(protocol: P, rejected: Rejected) -> Self {
        Self::blocked(protocol, None, Obstacle::Rejected(rejected))
    }

    pub(super) fn broken(protocol: P, error: P::Error) -> Self {
        Self::blocked(protocol, None, Obstacle::Broken(Box::new(error)))
    }

    #[cold]
    #[inline]
    fn blocked(protocol: P, future: Option<F>, obstacle: Obstacle<P::Error, G>) -> Self {
        Self { future, guard: Guard::inert(), obstacle: Rare::new(Some(obstacle)), protocol }
    }
}

impl<F, P, G, T, E> Future for Admitted<F, P, G>
where
    F: Future<Output = Result<T, E>>,
    P: Wraps<T, E>,
    G: Gate,
{
    type Output = Result<P::Response, P::Error>;

    #[inline(always)]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        while this.obstacle.is_some()
            && let Some(obstacle) = this.obstacle.take()
        {
            match obstacle {
                Obstacle::Unasked(gate) => match admit_late(gate) {
                    Ok(guard) => *this.guard = guard,
                    Err(rejected) => {
                        this.future.set(None);
                        **this.obstacle = Some(Obstacle::Rejected(rejected));
                    }
                },
                Obstacle::Rejected(rejected) if may_answer(cx.waker()) => {
                    return Poll::Ready(this.protocol.reject(rejected));
                }
                Obstacle::Rejected(_) => {
                    **this.obstacle = Some(obstacle);
                    return Poll::Pending;
                }
                Obstacle::Broken(error) => return Poll::Ready(Err(*error)),
            }
        }
        let future = this.future.as_mut().as_pin_mut().expect("polled after completion");
        let poll = || future.poll(cx).map(|result| this.protocol.wrap(result));
        let result = ready!(this.guard.supervise(poll));
        this.guard.supervise(|| this.future.set(None));
        // The permit is freed even if the user's classifier panics.
        let verdict = on_panic(|| this.protocol.verdict(&result), || drop(this.guard.take()));
        Poll::Ready(match result {
            Ok(response) => Ok(this.protocol.track(response, verdict, this.guard)),
            Err(error) => {
                this.guard.finish(verdict);
                Err(error)
            }
        })
    }
}

/// Kept out of line, so that a layer's future does not carry a second copy of the admission.
#[cold]
#[inline(never)]
fn admit_late<G: Gate>(gate: Arc<G>) -> Result<Guard<G>, Rejected> {
    gate.admit()
}

/// It takes only the waker, so that a healthy call need not have a context in memory.
#[inline]
fn may_answer(waker: &Waker) -> bool {
    poll_yield(&mut Context::from_waker(waker)).is_ready()
}

crate::__debug_by_name!(Admitted<F, P: Protocol, G: Gate>);

/// Spends a unit of tokio's cooperative budget. An answer that needs no I/O must, or a loop of
/// them would never yield, and would starve the very trial that could close a breaker.
#[inline]
pub fn poll_yield(cx: &mut Context<'_>) -> Poll<()> {
    // Dropping the guard would give the unit back.
    tokio::task::coop::poll_proceed(cx).map(std::mem::forget)
}
