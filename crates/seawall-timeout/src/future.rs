use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project::pin_project;
use seawall_core::TimedOut;
use seawall_core::internal::{Alarm, BodyLimit, DelayedBy, deadline_after, is_far_past};
use seawall_core::protocol::TimesOut;
use tokio::time::Instant;

/// A call under a [`TimeoutLayer`](crate::TimeoutLayer).
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct TimeoutFuture<F, P> {
    #[pin]
    future: Option<F>,
    #[pin]
    alarm: Alarm,
    timeout: Duration,
    idle_timeout: Option<Duration>,
    protocol: P,
}

seawall_core::__debug_by_name!(TimeoutFuture<F, P>);

impl<F, P> TimeoutFuture<F, P> {
    #[inline]
    pub(crate) fn start(
        protocol: P,
        timeout: Duration,
        idle_timeout: Option<Duration>,
        future: F,
    ) -> Self {
        let alarm = Alarm::at(deadline_after(Instant::now(), timeout));
        Self { future: Some(future), alarm, timeout, idle_timeout, protocol }
    }
}

impl<F, P, T, E> Future for TimeoutFuture<F, P>
where
    F: Future<Output = Result<T, E>>,
    P: TimesOut<T, E>,
{
    type Output = Result<P::Response, P::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        let future = this.future.as_mut().as_pin_mut().expect("polled after completion");
        let result = match future.poll(cx) {
            Poll::Ready(result) => {
                let limit = || {
                    let deadline = this.alarm.deadline().filter(|_| this.idle_timeout.is_none());
                    let deadline = deadline.map(|at| (at, TimedOut::new(*this.timeout)));
                    BodyLimit { deadline, idle: this.idle_timeout.map(TimedOut::new) }
                };
                this.protocol.wrap(result).map(|response| this.protocol.limit_body(response, limit))
            }
            Poll::Pending => {
                ready!(this.alarm.as_mut().poll(cx));
                let was_paused = this.alarm.deadline().is_some_and(is_far_past);
                let delay = if was_paused { DelayedBy::Process } else { DelayedBy::Dependency };
                this.protocol.time_out(TimedOut::new(*this.timeout).delayed_by(delay))
            }
        };
        // Whatever the call holds is freed now, even if the caller keeps this future.
        this.future.set(None);
        Poll::Ready(result)
    }
}
