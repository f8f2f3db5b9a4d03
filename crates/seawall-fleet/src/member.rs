//! One downstream's part in the fleet.

use seawall::Downstream;
use seawall::internal::FleetHooks;
use tokio::time::Instant;

use crate::overrides::Overrides;
use crate::quorum::{Counts, Quorum};
use crate::status::{Status, Watch};

pub(crate) struct Member {
    downstream: Downstream,
    watch: Watch,
    status: Status,
    pub(crate) overrides: Overrides,
    /// Whether this instance has had its turn in the quorum that stands.
    asked: bool,
    /// The most callers since the counts were last settled.
    callers: u64,
}

impl Member {
    pub(crate) fn new(downstream: Downstream) -> Self {
        Self {
            overrides: Overrides::new(downstream.clone()),
            downstream,
            watch: Watch::default(),
            status: Status::default(),
            asked: false,
            callers: 0,
        }
    }

    pub(crate) fn status(&self) -> Status {
        self.status
    }

    /// Returns whether there is something new to tell the store.
    pub(crate) fn look(&mut self, now: Instant) -> bool {
        let status = self.watch.observe(&self.downstream.snapshot(), now);
        std::mem::replace(&mut self.status, status) != status || self.overrides.has_news()
    }

    /// Counts that are not settled may be too low. So they cannot end a quorum, nor make one smaller.
    pub(crate) fn hear(&mut self, counts: Option<Counts>, quorum: Quorum, is_settled: bool) {
        self.downstream.set_fleet_view(counts.map(|it| (it.tripped, it.callers)));
        let Some(counts) = counts else { return };
        self.callers = if is_settled { counts.callers } else { counts.callers.max(self.callers) };
        if quorum.is_reached(Counts { callers: self.callers, ..counts }) {
            // A breaker that is not closed is finding out for itself, which uses up its turn too.
            if !std::mem::replace(&mut self.asked, true) {
                self.downstream.ask_for_trial();
            }
        } else if is_settled {
            self.asked = false;
            self.downstream.withdraw_trial();
        }
    }

    pub(crate) fn forget_view(&self) {
        self.downstream.set_fleet_view(None);
    }
}

#[cfg(test)]
mod tests {
    use seawall::{Outcome, State};

    use super::*;

    #[test]
    fn it_is_asked_once_for_each_quorum() {
        let maps = Downstream::new("maps");
        let mut member = Member::new(maps.clone());
        let mut is_asked = |votes: Option<u64>, is_settled| {
            let counts = votes.map(|votes| Counts { votes, tripped: votes, callers: 9 });
            member.hear(counts, Quorum::default(), is_settled);
            let is_asked = maps.breaker().state() == State::HalfOpen;
            maps.breaker().try_acquire().unwrap().record(Outcome::Success);
            is_asked
        };
        assert!(!is_asked(Some(1), true));
        assert!(is_asked(Some(2), true));
        assert!(!is_asked(Some(3), true));

        // Neither an emptied store nor a count that cannot be read ends the quorum.
        assert!(!is_asked(Some(0), false) && !is_asked(None, true) && !is_asked(Some(2), true));
        assert!(!is_asked(Some(1), true));
        assert!(is_asked(Some(2), false));
    }

    fn hear(member: &mut Member, votes: u64, callers: u64, is_settled: bool) -> State {
        member.hear(Some(Counts { votes, tripped: votes, callers }), Quorum::default(), is_settled);
        member.downstream.breaker().state()
    }

    #[test]
    fn a_store_that_is_filling_again_makes_no_quorum_of_the_first_to_report() {
        let mut member = Member::new(Downstream::new("maps"));
        assert_eq!(hear(&mut member, 9, 200, true), State::Closed);
        assert_eq!(hear(&mut member, 2, 10, false), State::Closed);
        assert_eq!(hear(&mut member, 2, 10, true), State::HalfOpen);
    }

    #[test]
    fn a_trial_that_nobody_took_is_withdrawn_when_the_quorum_ends() {
        let maps = Downstream::new("maps");
        let mut member = Member::new(maps.clone());
        assert_eq!(hear(&mut member, 2, 9, true), State::HalfOpen);
        let trial = maps.breaker().try_acquire().unwrap();
        assert_eq!(hear(&mut member, 0, 9, true), State::HalfOpen);
        drop(trial);
        assert_eq!(hear(&mut member, 0, 9, true), State::Closed);
    }
}
