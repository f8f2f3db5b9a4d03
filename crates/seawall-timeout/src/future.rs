use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use seawall_core::TimedOut;
use seawall_core::internal::{Alarm, deadline_after};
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
    timed_out: TimedOut,
    protocol: P,
}

seawall_core::__debug_by_name!(TimeoutFuture<F, P>);

impl<F, P> TimeoutFuture<F, P> {
    #[doc(hidden)]
    #[inline]
    pub fn start(protocol: P, timed_out: TimedOut, future: F) -> Self {
        let alarm = Alarm::at(deadline_after(Instant::now(), timed_out.timeout()));
        Self { future: Some(future), alarm, timed_out, protocol }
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
                this.protocol.wrap(result).map(|response| match this.alarm.deadline() {
                    Some(deadline) => this.protocol.limit_body(response, deadline, this.timed_out),
                    None => response,
                })
            }
            Poll::Pending => {
                ready!(this.alarm.poll(cx));
                this.protocol.time_out(this.timed_out.clone())
            }
        };
        // Whatever the call holds is freed now, even if the caller keeps this future.
        this.future.set(None);
        Poll::Ready(result)
    }
}
