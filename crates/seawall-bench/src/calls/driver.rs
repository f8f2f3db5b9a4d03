//! The service that everything wraps, and the loops that call it.

use std::hint::black_box;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use seawall::{BoxError, Rejectable, Rejected, TimedOut};
use tokio::runtime::Handle;
use tower::Service;

use super::LIMIT;
use crate::table::Subject;

/// The calls in one sample.
pub(super) const CALLS: u32 = 100_000;

/// Longer than any of the breakers takes to believe an outage.
const OUTAGE: Duration = Duration::from_millis(400);

/// Long enough for the scheduler to give each of two threads a core.
const CONTEST: Duration = Duration::from_millis(100);

/// A request, which is also the future of its answer. All but two numbers succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ask(pub(super) u32);

impl Ask {
    pub(super) const FAIL: Self = Self(u32::MAX);
    const HANG: Self = Self(u32::MAX - 1);
}

impl Future for Ask {
    type Output = Result<u32, Fault>;

    #[inline]
    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        match *self {
            Self::FAIL => Poll::Ready(Err(Fault::PLAIN)),
            Self::HANG => Poll::Pending,
            Self(number) => Poll::Ready(Ok(number)),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Backend;

impl Service<Ask> for Backend {
    type Response = u32;
    type Error = Fault;
    type Future = Ask;

    #[inline]
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Fault>> {
        Poll::Ready(Ok(()))
    }

    #[inline]
    fn call(&mut self, ask: Ask) -> Ask {
        ask
    }
}

#[derive(Debug)]
pub(super) struct Fault(Option<Rejected>);

impl Fault {
    /// One that is not a rejection of ours.
    pub(super) const PLAIN: Self = Self(None);
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the call failed")
    }
}

impl std::error::Error for Fault {}

impl From<Rejected> for Fault {
    fn from(rejected: Rejected) -> Self {
        Self(Some(rejected))
    }
}

impl From<TimedOut> for Fault {
    fn from(_: TimedOut) -> Self {
        Self::PLAIN
    }
}

impl Rejectable for Fault {
    fn rejected(&self) -> Option<&Rejected> {
        self.0.as_ref()
    }

    fn is_timeout(&self) -> bool {
        false
    }
}

pub(super) trait Timed: Service<Ask, Future: 'static> + 'static {}

impl<S: Service<Ask, Future: 'static> + 'static> Timed for S {}

/// Returns whether the call succeeded, or `None` if it did not end.
#[inline(always)]
fn call(service: &mut impl Timed, ask: Ask) -> Option<bool> {
    let cx = &mut Context::from_waker(Waker::noop());
    let Poll::Ready(Ok(())) = service.poll_ready(cx) else { return None };
    let mut future = pin!(service.call(black_box(ask)));
    // A peer with an asynchronous lock is pending while another thread has it.
    for _ in 0..u32::MAX {
        if let Poll::Ready(result) = future.as_mut().poll(cx) {
            return Some(black_box(result).is_ok());
        }
    }
    None
}

/// Times `calls` calls. It is an error unless exactly `successes` of them succeed.
#[inline(never)]
pub(super) fn time(
    service: &mut impl Timed,
    calls: u32,
    successes: u32,
    mut ask: impl FnMut(u32) -> Ask,
) -> Result<f64, BoxError> {
    let (start, mut succeeded) = (Instant::now(), 0);
    for number in 0..calls {
        succeeded += u32::from(call(service, ask(number)).ok_or("a call did not end")?);
    }
    let nanos = start.elapsed().as_nanos() as f64 / f64::from(calls);
    if succeeded == successes {
        Ok(nanos)
    } else {
        Err(format!("{succeeded} calls succeeded, not {successes}").into())
    }
}

/// Starts `calls` calls that never end.
pub(super) fn hold<S: Timed>(service: &mut S, calls: usize) -> Vec<Pin<Box<S::Future>>> {
    let cx = &mut Context::from_waker(Waker::noop());
    let start = |_| {
        assert!(service.poll_ready(cx).is_ready());
        let mut call = Box::pin(service.call(Ask::HANG));
        assert!(call.as_mut().poll(cx).is_pending(), "a call was not admitted");
        call
    };
    (0..calls).map(start).collect()
}

pub(super) fn admitted(name: &'static str, mut service: impl Timed) -> Subject {
    Subject::new(name, move || time(&mut service, CALLS, CALLS, Ask))
}

pub(super) fn when_open(name: &'static str, mut service: impl Timed) -> Subject {
    let start = Instant::now();
    while start.elapsed() < OUTAGE {
        call(&mut service, Ask::FAIL);
    }
    Subject::new(name, move || time(&mut service, CALLS, 0, Ask))
}

pub(super) fn when_full(name: &'static str, mut service: impl Timed) -> Subject {
    let held = hold(&mut service, LIMIT);
    Subject::new(name, move || {
        black_box(&held);
        time(&mut service, CALLS, 0, Ask)
    })
}

/// A sample is a thread's mean time for a call, while both make as many as they can.
pub(super) fn on_two_threads(name: &'static str, service: impl Timed + Clone + Send) -> Subject {
    const BATCH: u32 = 1000;
    Subject::new(name, move || {
        let (start, runtime) = (Instant::now(), &Handle::current());
        let batches = thread::scope(|scope| {
            let threads = [service.clone(), service.clone()].map(|mut service| {
                scope.spawn(move || {
                    let (_context, mut batches) = (runtime.enter(), 0);
                    while start.elapsed() < CONTEST {
                        time(&mut service, BATCH, BATCH, Ask)?;
                        batches += 1;
                    }
                    Ok::<u32, BoxError>(batches)
                })
            });
            threads
                .into_iter()
                .map(|it| it.join().expect("it does not panic"))
                .sum::<Result<u32, _>>()
        })?;
        Ok(2.0 * start.elapsed().as_nanos() as f64 / f64::from(batches * BATCH))
    })
}
