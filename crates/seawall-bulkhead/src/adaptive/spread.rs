//! How much calls differ in cost, which says how far a round's mean can be trusted.

use std::time::Duration;

use super::round::{FEWEST_CALLS, Latency};

/// Up to this spread, the usual queue keeps every worker busy.
const ORDINARY: f64 = 0.8;

/// A call that outlasts its round is of a costly kind if it takes this many times the mean.
const COSTLY: f64 = 4.0;

/// Such calls raise the spread to this at most, since they may only have been caught in a hang.
const MOST: f64 = 2.5;

#[derive(Debug, Default)]
pub(super) struct Spread {
    /// The standard deviation of latency as a share of its mean, over the last few rounds.
    usual: f64,
    last_round: Option<Latency>,
}

impl Spread {
    /// Learns from a round. One that has none of the rare slow calls looks surer than it is, so this
    /// returns its latency with no less than the usual noise.
    pub(super) fn observe(&mut self, latency: Latency) -> Latency {
        let root = latency.samples.sqrt();
        self.usual += (latency.noise * root - self.usual) / 4.0;
        self.last_round = Some(latency);
        Latency { noise: latency.noise.max(self.usual / root), ..latency }
    }

    /// Learns from a call that answered after its round had ended. No round waits for the costliest
    /// calls, so only these show what they cost.
    pub(super) fn observe_straggler(&mut self, took: Duration) {
        let Some(round) = self.last_round else { return };
        let ratio = took.as_secs_f64() / round.level.exp();
        if ratio > COSTLY && self.usual < MOST {
            let share = (ratio - 1.0) / round.samples.max(FEWEST_CALLS.into()).sqrt();
            self.usual = self.usual.hypot(share).min(MOST);
        }
    }

    /// Calls of very mixed cost need a longer queue to keep every worker busy.
    pub(super) fn extra_tolerance(&self) -> f64 {
        (self.usual - ORDINARY).max(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::adaptive::testing::{assert_near, latency};

    /// After rounds of `samples` calls that take a second, and whose spread is `usual`.
    fn after_a_straggler(usual: f64, samples: f64, seconds: u64) -> f64 {
        let mut spread =
            Spread { usual, last_round: Some(Latency { samples, ..latency(0.0, 0.0) }) };
        spread.observe_straggler(Duration::from_secs(seconds));
        spread.usual
    }

    #[test]
    fn a_costly_straggler_counts_as_it_would_have_in_its_round() {
        assert_near(after_a_straggler(0.3, 100.0, 4), 0.3);
        assert_near(after_a_straggler(0.3, 100.0, 5), 0.5);
        assert_near(after_a_straggler(0.0, 1.0, 5), 4.0 / 20_f64.sqrt());
    }

    #[test]
    fn stragglers_raise_it_only_so_far_and_never_lower_it() {
        assert_near(after_a_straggler(0.3, 100.0, 1_000), MOST);
        assert_near(after_a_straggler(3.0, 100.0, 1_000), 3.0);
    }
}
