//! One call's way through the endpoints, and one attempt's visit to one of them.

use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::{Ticket, Time};
use seawall_core::{Outcome, Verdict};
use tokio::time::Instant;

use super::roster::{Endpoint, Roster};
use super::{Endpoints, Patience};
use crate::downstream::Purpose;
use crate::meter::{Need, Provider};

pub(crate) struct Route<S> {
    endpoints: Endpoints<S>,
    tried: Vec<Arc<Endpoint>>,
}

impl<S: Clone> Route<S> {
    pub(crate) fn new(endpoints: Endpoints<S>) -> Self {
        Self { endpoints, tried: Vec::new() }
    }

    /// Where an attempt goes that is sent now, unless the list is empty. If every endpoint looks sick, one
    /// is still chosen: whether to send anything is for the downstream's own breaker to say.
    pub(crate) fn choose(
        &mut self,
        purpose: Purpose,
        need: Option<Need>,
        patience: Patience,
    ) -> Option<(S, Visit)> {
        let (services, roster) =
            (self.endpoints.services.lock(), Arc::clone(&self.endpoints.roster));
        let sent = roster.clock.now();
        let (at, endpoint) = roster.choose((purpose, need), &self.tried, patience, sent)?;
        let mut ticket = Ticket::NO_VERDICT;
        let _forced = endpoint.circuit().enter(&mut ticket);
        if !self.tried.iter().any(|it| Arc::ptr_eq(it, &endpoint)) {
            self.tried.push(Arc::clone(&endpoint));
        }
        let visit = Visit { roster, endpoint, ticket, sent, waited: None };
        Some((services[at].clone(), visit))
    }

    pub(crate) fn has_elsewhere(&self, need: Need, patience: Patience) -> bool {
        let was_tried = |endpoint: &_| self.tried.iter().any(|it| Arc::ptr_eq(it, endpoint));
        let is_spent = |it: &Endpoint| !it.provider.wait(need, Instant::now()).is_zero();
        self.roster().has_well_besides(|it| was_tried(it) || is_spent(it), patience)
    }

    pub(crate) fn roster(&self) -> &Roster {
        &self.endpoints.roster
    }
}

pub(crate) struct Visit {
    roster: Arc<Roster>,
    endpoint: Arc<Endpoint>,
    ticket: Ticket,
    sent: Time,
    /// How long it waited for its head, once it has stopped.
    waited: Option<Duration>,
}

impl Visit {
    pub(crate) fn name(&self) -> &Arc<str> {
        &self.endpoint.name
    }

    pub(crate) fn provider(&self) -> &Arc<Provider> {
        &self.endpoint.provider
    }

    /// Whether another attempt has succeeded at this endpoint since this one was sent.
    pub(crate) fn is_overtaken(&self) -> bool {
        self.endpoint.health.lock().succeeded_at > self.sent
    }

    /// Its head has come, and its body is streaming.
    pub(crate) fn answered(&mut self) {
        self.ticket.answered(self.endpoint.circuit());
        self.stop_waiting(true);
    }

    /// Returns whether it failed while another endpoint is well, so that the dependency is not sick.
    pub(crate) fn end(&mut self, verdict: Verdict, patience: Patience) -> bool {
        let waited =
            self.stop_waiting(!verdict.ran_out() && verdict.outcome() != Outcome::Cancelled);
        let cap = verdict.retry_after().map_or(Duration::ZERO, |_| self.roster.retry_after_cap());
        self.endpoint.health.lock().judge(verdict, waited, cap, self.roster.clock.now());
        self.ticket.record(self.endpoint.circuit(), verdict);
        if verdict.outcome() != Outcome::Failure {
            return false;
        }
        self.endpoint.failures.increment();
        self.roster.has_well_besides(|it| Arc::ptr_eq(it, &self.endpoint), patience)
    }

    fn stop_waiting(&mut self, is_answered: bool) -> Duration {
        *self.waited.get_or_insert_with(|| {
            let now = self.roster.clock.now();
            self.endpoint.health.lock().stop_waiting(is_answered, now);
            now.since(self.sent)
        })
    }
}

/// It has been ended already, unless cloning its service panicked.
impl Drop for Visit {
    fn drop(&mut self) {
        self.stop_waiting(false);
        self.ticket.record(self.endpoint.circuit(), Outcome::Cancelled.into());
    }
}

#[cfg(test)]
mod tests {
    use seawall_breaker::Override;
    use seawall_breaker::internal::Change;
    use tokio::time::advance;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const PATIENCE: Patience = Patience { silence: SECOND, witnesses: 2 };

    fn visit(endpoints: &Endpoints<()>) -> Visit {
        Route::new(endpoints.clone()).choose(Purpose::First, None, PATIENCE).unwrap().1
    }

    /// Two endpoints, and the one that took a second to end as `slow` says. The other succeeded at once.
    async fn unequal(slow: Outcome) -> (Endpoints<()>, Arc<Endpoint>) {
        let endpoints = Endpoints::new([("a", ()), ("b", ())]);
        let mut first = visit(&endpoints);
        visit(&endpoints).end(Outcome::Success.into(), PATIENCE);
        advance(SECOND).await;
        first.end(slow.into(), PATIENCE);
        (endpoints, Arc::clone(&first.endpoint))
    }

    #[tokio::test(start_paused = true)]
    async fn one_that_failed_is_probed_at_once_and_one_that_is_only_slow_after_twenty_turns() {
        for (outcome, wait, passed_over) in [(Outcome::Failure, 1, 0), (Outcome::Success, 11, 39)] {
            let (endpoints, slow) = unequal(outcome).await;
            advance(wait * SECOND).await;
            let goes_there = |_| {
                let mut visit = visit(&endpoints);
                visit.end(Outcome::Success.into(), PATIENCE);
                Arc::ptr_eq(&visit.endpoint, &slow)
            };
            assert_eq!((0..100).position(goes_there), Some(passed_over), "{outcome:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn one_failure_keeps_an_endpoint_from_vouching_for_the_dependency() {
        for (outcome, is_well) in [(Outcome::Success, true), (Outcome::Failure, false)] {
            let (endpoints, slow) = unequal(outcome).await;
            let others = |it: &_| !Arc::ptr_eq(it, &slow);
            assert_eq!(endpoints.roster.has_well_besides(others, PATIENCE), is_well);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_waits_for_the_quota_of_an_endpoint_that_would_admit_it() {
        let (endpoints, open) = unequal(Outcome::Success).await;
        let wait =
            |it: &Provider| if std::ptr::eq(it, &*open.provider) { SECOND } else { 9 * SECOND };
        assert_eq!(endpoints.roster.least_wait(wait), SECOND);
        open.circuit().change(Change::Override(Some((Override::Open, SECOND))));
        assert_eq!(endpoints.roster.least_wait(wait), 9 * SECOND);
    }

    #[tokio::test(start_paused = true)]
    async fn an_attempt_that_was_given_up_does_not_end_an_endpoints_silence() {
        for (verdict, is_silent) in [
            (Some(Outcome::Success.into()), false),
            (Some(Outcome::Failure.into()), false),
            (Some(Outcome::Cancelled.into()), true),
            (Some(Verdict::TIMEOUT), true),
            (None, true),
        ] {
            let endpoints = Endpoints::new([("a", ())]);
            let [mut first, second, _third] = [(); 3].map(|()| visit(&endpoints));
            advance(SECOND).await;
            verdict.map(|verdict| first.end(verdict, PATIENCE));
            drop(first);
            let (now, mut health) = (endpoints.roster.clock.now(), second.endpoint.health.lock());
            assert_eq!((health.waiting, health.seems_sick(PATIENCE, now)), (2, is_silent));
        }
    }
}
