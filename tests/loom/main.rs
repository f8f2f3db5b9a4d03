//! Every interleaving of the races that matter, on the code that ships. `.ci/loom` runs them.
//!
//! Loom fails a model that deadlocks, so one that waits also checks that no wake-up is lost.
#![cfg(seawall_loom)]

mod attempts;
mod bodies;
mod breaker;
mod bulkhead;
mod keyed;
mod rates;

use std::future::{Pending, pending};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use seawall::{BoxError, Reason, Rejected};
use tower::{Service, ServiceExt};

/// Runs `model` under loom, in paused time.
fn explore(model: fn()) {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    // Loom's threads all run on this one, so they share its runtime.
    let _paused = runtime.enter();
    // A call through a whole downstream needs more stack than loom's first thread has.
    let roomy = || loom::thread::Builder::new().stack_size(1 << 16);
    loom::model(move || roomy().spawn(model).unwrap().join().unwrap());
}

/// A runtime of one run's own, in paused time.
struct Timers(tokio::runtime::Runtime);

impl Timers {
    /// Moves the clock on, and then fires the timers that are due, on this thread.
    fn run_for(&self, time: Duration) {
        self.0.block_on(tokio::time::advance(time));
    }
}

/// As [`explore`], for a model that fires timers.
fn explore_with_timers(model: fn(&Timers)) {
    loom::model(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let timers = Timers(runtime.enable_time().start_paused(true).build().unwrap());
        let _paused = timers.0.enter();
        model(&timers);
    });
}

/// Runs the two on different threads.
fn race<A: 'static, B>(first: impl FnOnce() -> A + 'static, second: impl FnOnce() -> B) -> (A, B) {
    let thread = loom::thread::spawn(first);
    let second = second();
    (thread.join().unwrap(), second)
}

fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

fn advance(time: Duration) {
    _ = poll_once(pin!(tokio::time::advance(time)));
}

/// A service that is never ready.
struct Stuck;

impl Service<()> for Stuck {
    type Response = ();
    type Error = BoxError;
    type Future = Pending<Result<(), BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Pending
    }

    fn call(&mut self, (): ()) -> Self::Future {
        pending()
    }
}

/// Waits for `service` to reject a call.
fn rejection(service: impl Service<(), Response = (), Error = BoxError>) -> Reason {
    let error = loom::future::block_on(service.oneshot(())).unwrap_err();
    Rejected::find(&*error).unwrap().reason()
}
