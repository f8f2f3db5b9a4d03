//! What an instance has to say of a downstream. It is worked out from snapshots, so that a call
//! does nothing for the fleet.

use std::time::Duration;

use seawall::{Cause, DownstreamSnapshot, State, Totals};
use tokio::time::Instant;

/// An instance counts as a caller for this long after its last call.
const CALLER_FOR: Duration = Duration::from_secs(60);

/// Without a fresh failure, an instance no longer knows that the dependency is sick.
const VOTE_FOR: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Status {
    /// It has called lately, or is tripped.
    pub(crate) calls: bool,
    /// Its own calls opened its breaker, which has not closed since.
    pub(crate) tripped: bool,
    pub(crate) votes: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Watch {
    totals: Totals,
    last_call: Option<Instant>,
    /// Set during an outage. Once it has passed, that outage has no more say.
    vote_until: Option<Instant>,
    was_troubled: bool,
    faults_injected: u64,
    /// Until then, and while its window holds any of that many first verdicts, an injected fault may be
    /// behind what the breaker does.
    tainted: Option<(Instant, u64)>,
}

impl Watch {
    pub(crate) fn observe(&mut self, snapshot: &DownstreamSnapshot, now: Instant) -> Status {
        let breaker = &snapshot.breaker;
        let (before, totals) =
            (std::mem::replace(&mut self.totals, breaker.totals), breaker.totals);
        if calls(totals) != calls(before) || snapshot.bulkhead.in_flight > 0 {
            self.last_call = Some(now);
        }

        let is_troubled = breaker.state != State::Closed && breaker.overridden.is_none();
        if !is_troubled || totals.closed != before.closed {
            self.vote_until = None;
        }
        // Slow trials reopen a breaker with no failure. A breaker that the fleet asked has not opened.
        let opened = totals.opened != before.opened;
        let renews = match self.vote_until {
            Some(until) => now < until && (opened || totals.failures != before.failures),
            None => is_troubled && opened,
        };
        let injected = std::mem::replace(&mut self.faults_injected, snapshot.faults_injected);
        let verdicts = totals.successes + totals.failures;
        if snapshot.fault.is_some() || injected != snapshot.faults_injected {
            let until = now + VOTE_FOR + snapshot.fault.map_or(Duration::ZERO, |it| it.delay);
            self.tainted = Some((self.tainted.map_or(until, |(it, _)| it.max(until)), verdicts));
        }
        // A failed trial owes nothing to the window.
        let is_trial = std::mem::replace(&mut self.was_troubled, is_troubled)
            && totals.closed == before.closed;
        let weighed =
            breaker.last_trip.as_ref().filter(|_| !is_trial).map_or(0, |trip| match trip.cause {
                Cause::Consecutive => trip.counts.consecutive,
                _ => trip.counts.calls,
            });
        let is_real = |(until, before)| until <= now && verdicts - before >= weighed;
        if renews && self.tainted.is_none_or(is_real) {
            self.vote_until = Some(now + VOTE_FOR);
        }

        let tripped = self.vote_until.is_some();
        Status {
            calls: tripped || self.last_call.is_some_and(|call| now < call + CALLER_FOR),
            tripped,
            votes: !breaker.shadow && self.vote_until.is_some_and(|until| now < until),
        }
    }
}

fn calls(totals: Totals) -> [u64; 6] {
    let Totals { successes, failures, ignored, cancelled, rejected, shadowed, .. } = totals;
    [successes, failures, ignored, cancelled, rejected, shadowed]
}

#[cfg(test)]
mod tests {
    use seawall::internal::FleetHooks;
    use seawall::{Boxed, Downstream, Fault, Outcome, Override, Trip, Window};

    use super::*;

    struct Instance(Downstream, Watch);

    impl Instance {
        fn new() -> Self {
            let touchy = Downstream::builder("maps").breaker(|it| it.trip(Trip::consecutive(1)));
            Self(touchy.build().unwrap(), Watch::default())
        }

        fn call(&mut self, outcome: Outcome) -> [bool; 3] {
            self.0.breaker().try_acquire().unwrap().record(outcome);
            self.look()
        }

        async fn wait(&mut self, seconds: u64) -> [bool; 3] {
            tokio::time::advance(Duration::from_secs(seconds)).await;
            self.look()
        }

        fn look(&mut self) -> [bool; 3] {
            let Status { calls, tripped, votes } =
                self.1.observe(&self.0.snapshot(), Instant::now());
            [calls, tripped, votes]
        }
    }

    const IDLE: [bool; 3] = [false, false, false];
    const CALLS: [bool; 3] = [true, false, false];
    const TRIPPED: [bool; 3] = [true, true, false];
    const VOTES: [bool; 3] = [true, true, true];

    #[tokio::test(start_paused = true)]
    async fn it_is_a_caller_for_a_minute() {
        let mut it = Instance::new();
        assert_eq!([it.look(), it.call(Outcome::Success)], [IDLE, CALLS]);
        assert_eq!([it.wait(59).await, it.wait(1).await], [CALLS, IDLE]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_vote_lasts_until_the_breaker_closes() {
        let mut it = Instance::new();
        assert_eq!([it.call(Outcome::Failure), it.wait(9).await], [VOTES; 2]);
        assert_eq!(it.call(Outcome::Success), CALLS);
    }

    #[tokio::test(start_paused = true)]
    async fn a_vote_ends_30_s_after_the_last_failure_and_only_a_new_outage_makes_another() {
        let mut it = Instance::new();
        it.call(Outcome::Failure);
        it.wait(20).await;
        assert_eq!([it.call(Outcome::Failure), it.wait(29).await], [VOTES; 2]);
        assert_eq!([it.wait(1).await, it.call(Outcome::Failure), it.wait(99).await], [TRIPPED; 3]);

        it.0.breaker().try_acquire().unwrap().record(Outcome::Success);
        assert_eq!(it.call(Outcome::Failure), VOTES);
    }

    #[tokio::test(start_paused = true)]
    async fn only_its_own_evidence_is_a_vote() {
        let mut it = Instance::new();
        it.0.set_override(Override::Open, Duration::from_secs(5));
        assert_eq!([it.look(), it.wait(5).await], [IDLE; 2]);
        it.0.ask_for_trial();
        assert_eq!([it.look(), it.call(Outcome::Failure)], [IDLE, VOTES]);
    }

    #[tokio::test(start_paused = true)]
    async fn injected_failures_are_no_vote_for_as_long_as_they_are_in_the_window() {
        for (successes, expected) in [(0, CALLS), (10, VOTES)] {
            let trip = Trip::rate(0.5, Window::calls(10)).min_calls(7);
            let maps = Downstream::builder("maps").allow_faults(true).breaker(|it| it.trip(trip));
            let mut it = Instance(maps.build().unwrap(), Watch::default());
            it.0.set_fault(Fault::new().error(), Duration::from_secs(1)).unwrap();
            for _ in 0..3 {
                it.0.run(Boxed::new(), async { "1".parse::<u8>() }).await.unwrap_err();
            }
            it.look();
            it.wait(40).await;
            (0..successes).for_each(|_| _ = it.call(Outcome::Success));
            while it.0.breaker().state() == State::Closed {
                it.call(Outcome::Failure);
            }
            assert_eq!(it.look(), expected);
            it.wait(10).await;
            assert_eq!(it.call(Outcome::Failure), VOTES);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_shadow_breaker_never_votes() {
        let mut it = Instance::new();
        it.0.breaker().set_shadow(true);
        assert_eq!(it.call(Outcome::Failure), TRIPPED);
    }
}
