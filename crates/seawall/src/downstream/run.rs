//! A call that is a future.

use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use pin_project::pin_project;
use seawall_bulkhead::internal::Asking;
use seawall_core::Attempts;
use seawall_core::protocol::{Protocol, TimesOut};

use super::Downstream;
use super::attempt::Attempt;
use super::unused::Unused;

/// The future of [`Downstream::run`]. Dropping it cancels the call.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct RunFuture<F, P> {
    #[pin]
    state: Run<F>,
    cost: Option<u64>,
    protocol: P,
}

/// A future can be run only once, so this call is a single attempt.
#[pin_project(project = RunProj)]
#[allow(clippy::large_enum_variant, reason = "the large one is the common one")]
enum Run<F> {
    Unpolled(Option<(Downstream, F)>),
    Started(#[pin] Attempt<F>),
}

seawall_core::__debug_by_name!(RunFuture<F, P>);

impl<F, P: Protocol> RunFuture<F, P> {
    pub(super) fn new(downstream: Downstream, protocol: P, future: F) -> Self {
        Self { state: Run::Unpolled(Some((downstream, future))), cost: None, protocol }
    }

    /// What it is charged against the [`cost_rate`](crate::DownstreamBuilder::cost_rate).
    pub fn cost(self, cost: u64) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Gives its result together with its one attempt, or none if it was rejected.
    pub async fn with_attempts<T, E>(self) -> (Result<P::Response, P::Error>, Attempts)
    where
        F: Future<Output = Result<T, E>>,
        P: TimesOut<T, E>,
    {
        let mut call = pin!(self);
        let result = call.as_mut().await;
        let Run::Started(attempt) = &call.state else { unreachable!("it has ended") };
        let attempts = attempt.as_only_one(&call.protocol, &result);
        (result, attempts)
    }
}

impl<F, P, T, E> Future for RunFuture<F, P>
where
    F: Future<Output = Result<T, E>>,
    P: TimesOut<T, E>,
{
    type Output = Result<P::Response, P::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            let (downstream, future) = match this.state.as_mut().project() {
                RunProj::Unpolled(call) => call.take().expect("polled after a panic"),
                RunProj::Started(attempt) => {
                    return attempt.poll(this.protocol, cx, |future, cx, _| future.poll(cx));
                }
            };
            let terms = downstream.0.settings.plain_terms(Asking::Finally).unwrap_or_else(|| {
                let settings = downstream.0.settings.get();
                if settings.has_more_attempts() {
                    downstream.0.warn_of(Unused::ByRun);
                }
                settings.terms(Asking::Finally)
            });
            let terms = downstream.0.at_cost(terms, *this.cost);
            let attempt = Attempt::start(downstream, terms, None, Some(future));
            this.state.set(Run::Started(attempt));
        }
    }
}
