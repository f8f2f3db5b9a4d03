//! Runs an attempt under its timeout: the wait for readiness, the call, and then its body.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::pin_project;
use seawall_core::TimedOut;
use seawall_core::internal::{Alarm, deadline_after};
use seawall_core::protocol::TimesOut;
use tokio::time::Instant;

/// When an attempt was sent, and how long it was given.
#[derive(Clone, Copy, Debug)]
pub(super) struct Sent {
    pub(super) at: Instant,
    pub(super) time: Duration,
}

#[pin_project]
pub(super) struct Sending<F> {
    /// `None` once it has ended. What it holds is freed then, even if the caller keeps the future.
    #[pin]
    work: Option<F>,
    /// Set when the work first has to wait.
    #[pin]
    alarm: Alarm,
}

impl<F> Sending<F> {
    #[inline]
    pub(super) fn new(work: F) -> Self {
        Self { work: Some(work), alarm: Alarm::at(None) }
    }

    pub(super) fn cancel(self: Pin<&mut Self>) {
        self.project().work.set(None);
    }

    #[inline(always)]
    pub(super) fn poll<P, T, E>(
        self: Pin<&mut Self>,
        protocol: &P,
        sent: Sent,
        name: &Arc<str>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<P::Response, P::Error>>
    where
        F: Future<Output = Result<T, E>>,
        P: TimesOut<T, E>,
    {
        let mut this = self.project();
        let deadline = || deadline_after(sent.at, sent.time);
        let timed_out = || TimedOut::named(Arc::clone(name), sent.time);

        let work = this.work.as_mut().as_pin_mut().expect("polled after completion");
        let result = match work.poll(cx) {
            Poll::Ready(result) => {
                let limit = || Some((deadline()?, timed_out()));
                protocol.wrap(result).map(|response| protocol.limit_body(response, limit))
            }
            Poll::Pending => {
                if this.alarm.deadline().is_none() {
                    this.alarm.set(Alarm::at(deadline()));
                }
                ready!(this.alarm.as_mut().poll(cx));
                protocol.time_out(timed_out())
            }
        };
        this.work.set(None);
        if this.alarm.deadline().is_some() {
            this.alarm.set(Alarm::at(None));
        }
        Poll::Ready(result)
    }
}
