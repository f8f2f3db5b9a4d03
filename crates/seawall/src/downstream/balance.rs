//! A downstream in front of several endpoints.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use seawall_core::protocol::{Protocol, TimesOut};
use seawall_core::{Reason, Rejected};
use tower::Service;

use super::blame::overdue_after;
use super::call::Target;
use super::options::request_options;
use super::{Downstream, DownstreamFuture, Parts};
use crate::Endpoints;
use crate::endpoints::{Patience, Route};
use crate::retry::{Replay, ReplayByProtocol};

const FIRST_PATIENCE: Duration = Duration::from_millis(250);

impl Downstream {
    /// A service that sends each attempt to one of `endpoints`. Each of them gets a breaker with this
    /// downstream's settings, and shows in its [snapshot](Self::snapshot).
    pub fn balance<P: Protocol, S: Clone>(
        &self,
        protocol: P,
        endpoints: Endpoints<S>,
    ) -> BalancedService<S, P> {
        // Under this lock, so that no reload can come between reading the settings and being listed.
        let _control = self.0.control.lock();
        self.0.rosters.add(endpoints.roster(), self.0.circuit().settings().0, &self.0.journal);
        BalancedService { endpoints, protocol, replay: ReplayByProtocol, downstream: self.clone() }
    }
}

impl Parts {
    /// With no successes to go by, an endpoint is suspected only when it is about to hold every permit.
    pub(super) fn patience(&self) -> Patience {
        match self.latencies.known_slowest() {
            Some(slowest) => Patience { silence: overdue_after(slowest), witnesses: 0 },
            None => Patience {
                silence: FIRST_PATIENCE,
                witnesses: self.bulkhead.bulkhead().limit() / 2,
            },
        }
    }

    #[cold]
    pub(super) fn no_endpoint(&self) -> Rejected {
        self.rosters.rejected.increment();
        Rejected::new(Arc::clone(&self.name), Reason::NoEndpoint)
    }
}

/// Several [`Endpoints`] behind a [`Downstream`]. See [`Downstream::balance`].
///
/// It is always ready. Each attempt waits for its own endpoint's readiness, under the timeout.
#[derive(Clone, Debug)]
pub struct BalancedService<S, P, C = ReplayByProtocol> {
    endpoints: Endpoints<S>,
    protocol: P,
    replay: C,
    downstream: Downstream,
}

impl<S, P, C> BalancedService<S, P, C> {
    fn map_replay<D>(self, change: impl FnOnce(C) -> D) -> BalancedService<S, P, D> {
        let Self { endpoints, protocol, replay, downstream } = self;
        BalancedService { endpoints, protocol, replay: change(replay), downstream }
    }
}

request_options!(BalancedService<S>);

impl<S, P, C, Req> Service<Req> for BalancedService<S, P, C>
where
    S: Service<Req> + Clone,
    P: TimesOut<S::Response, S::Error>,
    C: Replay<P, Req>,
{
    type Response = P::Response;
    type Error = P::Error;
    type Future = DownstreamFuture<S, Req, P, C>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Req) -> Self::Future {
        let Self { endpoints, protocol, replay, downstream } = self;
        let (settings, target) =
            (**downstream.0.settings.get(), Target::Many(Route::new(endpoints.clone())));
        DownstreamFuture::drive(downstream.clone(), &settings, protocol, replay, target, request)
    }
}
