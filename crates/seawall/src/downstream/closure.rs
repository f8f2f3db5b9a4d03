//! A call that is a closure, which makes a future for each attempt.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use pin_project::pin_project;
use seawall_bulkhead::internal::Asking;
use seawall_core::protocol::TimesOut;
use seawall_core::{Attempts, Rejected};
use tower::retry::budget::Budget;

use super::Downstream;
use super::attempt::Attempt;
use super::driver::{Driver, Purpose, Source};
use super::send::Stamper;
use super::settle::Permits;
use super::unused::Unused;

impl Downstream {
    /// Runs the future that `attempt` makes, and runs another for each [retry](crate::DownstreamBuilder::retry).
    /// Nothing happens until the first poll, and a call that is rejected never calls the closure.
    ///
    /// Using this says that the work is safe to do again, even after a timeout. The protocol's `review`
    /// can narrow that.
    ///
    /// ```
    /// # use seawall::{CallError, Downstream, Retries, Wrapped};
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)]
    /// # async fn main() -> Result<(), seawall::BoxError> {
    /// let (db, text) = (Downstream::builder("db").retry(Retries::new()).build()?, String::from("x"));
    /// let result = db.call(Wrapped::new(), || async { text.parse::<u32>() }).await;
    /// assert!(matches!(result, Err(CallError::Failed(_))));
    /// # assert_eq!(db.snapshot().retries, 2);
    /// # Ok(())
    /// # }
    /// ```
    pub fn call<P, M, F, T, E>(&self, protocol: P, attempt: M) -> CallFuture<M, F, P, P::Response>
    where
        M: FnMut() -> F,
        F: Future<Output = Result<T, E>>,
        P: TimesOut<T, E>,
    {
        let (downstream, closure) = (Some(self.clone()), Closure(attempt));
        let (attempt, driver, cost) = (None, None, None);
        CallFuture { attempt, driver, downstream, closure, protocol, cost, may_race: false }
    }

    /// As [`call`](Self::call), for work that is also safe to do twice at once, such as a read. If the
    /// downstream has a [hedge](crate::DownstreamBuilder::hedge), a slow attempt gets another beside it.
    pub fn call_hedged<P, M, F, T, E>(
        &self,
        protocol: P,
        attempt: M,
    ) -> CallFuture<M, F, P, P::Response>
    where
        M: FnMut() -> F,
        F: Future<Output = Result<T, E>>,
        P: TimesOut<T, E>,
    {
        CallFuture { may_race: true, ..self.call(protocol, attempt) }
    }
}

/// The future of [`Downstream::call`], whose response is an `R`. Dropping it cancels the call.
#[pin_project]
#[must_use = "futures do nothing unless polled"]
pub struct CallFuture<M, F, P: seawall_core::Protocol, R> {
    /// These two are set at the first poll, which takes the next.
    #[pin]
    attempt: Option<Attempt<F>>,
    driver: Option<Driver<F, P, R>>,
    downstream: Option<Downstream>,
    closure: Closure<M>,
    protocol: P,
    cost: Option<u64>,
    may_race: bool,
}

seawall_core::__debug_by_name!(CallFuture<M, F, P: seawall_core::Protocol, R>);

impl<M, F, P: seawall_core::Protocol, R> CallFuture<M, F, P, R> {
    /// What each attempt is charged against the [`cost_rate`](crate::DownstreamBuilder::cost_rate).
    pub fn cost(self, cost: u64) -> Self {
        Self { cost: Some(cost), ..self }
    }

    /// Gives its result together with how many attempts it took.
    pub async fn with_attempts(self) -> (<Self as Future>::Output, Attempts)
    where
        Self: Future,
    {
        let mut call = pin!(self);
        let result = poll_fn(|cx| call.as_mut().poll(cx)).await;
        (result, call.driver.as_ref().map(Driver::attempts).unwrap_or_default())
    }
}

impl<M, F, P, R, T, E> Future for CallFuture<M, F, P, R>
where
    M: FnMut() -> F,
    F: Future<Output = Result<T, E>>,
    P: TimesOut<T, E, Response = R>,
{
    type Output = Result<R, P::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some(downstream) = this.downstream.take() {
            let (parts, settings) = (&*downstream.0, **downstream.0.settings.get());
            if settings.retries.is_some() {
                parts.budget.deposit();
            }
            if *this.may_race && settings.hedge.is_none() {
                parts.warn_of(Unused::HedgeMark);
            }
            let hedge = settings.hedge.filter(|_| *this.may_race);
            let hedge_after = hedge.and_then(|hedge| parts.hedging.begin(&hedge, &parts.latencies));
            *this.driver = Some(Driver::new(settings.retries, hedge_after));
            let terms = parts.at_cost(settings.terms(Asking::Finally), *this.cost);
            this.attempt.set(Some(Attempt::start(downstream, terms, None, None)));
        }
        let (attempt, driver) =
            this.attempt.as_pin_mut().zip(this.driver.as_mut()).expect("polled after a panic");
        driver.poll(attempt, this.closure, this.protocol, cx)
    }
}

struct Closure<M>(M);

impl<M: FnMut() -> F, F: Future<Output = Result<T, E>>, P, T, E> Source<P> for Closure<M> {
    type Work = F;
    type Ok = T;
    type Error = E;

    fn launch(&mut self, _: &P, _: &mut Permits, _: Purpose, _: u32) -> Result<F, Rejected> {
        Ok((self.0)())
    }

    fn poll(_: &P, work: Pin<&mut F>, cx: &mut Context<'_>, _: Stamper<'_>) -> Poll<Result<T, E>> {
        work.poll(cx)
    }
}
