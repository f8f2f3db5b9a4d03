//! Which endpoint an attempt goes to.

use std::time::Duration;

use crate::downstream::Purpose;

/// Costs this close are alike, so that noise does not send all of the load one way.
const ALIKE: f64 = 1.25;

/// Added to each latency, for the same reason. It is in seconds.
const LEAST_LATENCY: f64 = 0.001;

/// An endpoint, as one attempt finds it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Candidate {
    pub(super) is_standby: bool,
    /// Whether its provider has said that there is no quota left for this attempt.
    pub(super) is_spent: bool,
    /// One for a breaker that is not closed, and one for [seeming sick](super::health::Vitals::seems_sick).
    pub(super) symptoms: u8,
    /// Whether this call has been there.
    pub(super) was_tried: bool,
    /// Of two that may have hung, the one that has had less time to answer may only be slower.
    pub(super) hung_for: Duration,
    /// Whether it is being eased in, and chance has it sit this attempt out.
    pub(super) sits_out: bool,
    /// Whether it has been passed over for long enough, and may be tried.
    pub(super) wants_probe: bool,
    /// The number of the last choice that fell on it.
    pub(super) chosen: u64,
    pub(super) latency: Option<f64>,
    pub(super) burden: f64,
}

impl Candidate {
    /// The lowest is best. A slow primary can still serve, so a hedge would rather join it than go to a standby.
    fn rank(&self, purpose: Purpose) -> impl Ord + use<> {
        let is_shunned = self.is_standby && purpose == Purpose::Hedge;
        (
            self.is_spent,
            self.symptoms,
            is_shunned,
            self.was_tried,
            self.hung_for,
            self.sits_out,
            self.is_standby,
        )
    }

    /// With no latency of its own to go by, it is taken to be as quick as its rival.
    fn cost(&self, rival: &Self) -> f64 {
        (self.latency.or(rival.latency).unwrap_or(0.0) + LEAST_LATENCY) * self.burden
    }
}

/// The better of two, drawn from those of the best rank. A call's first attempt may be a probe instead.
pub(super) fn choose(
    candidates: &[Candidate],
    purpose: Purpose,
    rng: &mut fastrand::Rng,
) -> Option<usize> {
    let best = candidates.iter().min_by_key(|it| it.rank(purpose))?;
    let has_primary = best.symptoms == 0 && !best.is_standby;
    let is_probed =
        |it: &Candidate| it.wants_probe && !it.is_spent && !(it.is_standby && has_primary);
    // They take turns, since an open downstream's trials are few, and any of them may be the one that is back.
    let probed = candidates.iter().enumerate().filter(|(_, it)| is_probed(it));
    if purpose == Purpose::First
        && let Some((probed, _)) = probed.min_by_key(|(_, it)| it.chosen)
    {
        return Some(probed);
    }
    let equals =
        (0..candidates.len()).filter(|&at| candidates[at].rank(purpose) == best.rank(purpose));
    let count = equals.clone().count();
    let first = rng.usize(..count);
    let second = (first + 1 + rng.usize(..count.max(2) - 1)) % count;
    let (first, second) = (equals.clone().nth(first)?, equals.clone().nth(second)?);
    let (one, other) = (&candidates[first], &candidates[second]);
    Some(if other.cost(one) * ALIKE < one.cost(other) { second } else { first })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn taking(millis: f64) -> Candidate {
        Candidate { latency: Some(millis / 1e3), burden: 1.0, ..Candidate::default() }
    }

    /// How many of 100 choices go to each, to the nearest ten.
    fn shares<const N: usize>(candidates: [Candidate; N], purpose: Purpose) -> [u32; N] {
        let (mut rng, mut counts) = (fastrand::Rng::with_seed(1), [0; N]);
        (0..10_000).for_each(|_| counts[choose(&candidates, purpose, &mut rng).unwrap()] += 1);
        counts.map(|count| (count + 500) / 1_000 * 10)
    }

    #[test]
    fn the_costliest_loses_every_pair_and_those_that_are_alike_share() {
        assert_eq!(
            shares([taking(10.0), taking(11.0), taking(200.0)], Purpose::First),
            [50, 50, 0]
        );
        assert_eq!(
            shares([taking(10.0), Candidate { burden: 2.0, ..taking(10.0) }], Purpose::First),
            [100, 0]
        );
        assert_eq!(
            shares([taking(10.0), Candidate { latency: None, ..taking(0.0) }], Purpose::First),
            [50, 50]
        );
    }

    #[test]
    fn a_standby_serves_a_retry_or_replaces_the_sick_but_takes_no_hedge() {
        let (primary, standby) = (taking(100.0), Candidate { is_standby: true, ..taking(1.0) });
        let tried = Candidate { was_tried: true, ..primary };
        assert_eq!(
            shares([primary, Candidate { wants_probe: true, ..standby }], Purpose::First),
            [100, 0]
        );
        assert_eq!(
            shares([Candidate { symptoms: 1, ..primary }, standby], Purpose::First),
            [0, 100]
        );
        assert_eq!(shares([tried, standby], Purpose::Retry), [0, 100]);
        assert_eq!(shares([tried, standby], Purpose::Hedge), [100, 0]);
    }

    #[test]
    fn the_probe_goes_to_the_one_that_has_waited_longest() {
        let sick = |chosen| Candidate { symptoms: 2, wants_probe: true, chosen, ..taking(10.0) };
        assert_eq!(shares([sick(9), sick(7), sick(8)], Purpose::First), [0, 100, 0]);
    }

    #[test]
    fn only_a_first_attempt_probes() {
        let candidates =
            [taking(10.0), Candidate { symptoms: 2, wants_probe: true, ..taking(10.0) }];
        assert_eq!(shares(candidates, Purpose::First), [0, 100]);
        assert_eq!(shares(candidates, Purpose::Retry), [100, 0]);
    }

    #[test]
    fn a_standby_is_probed_while_no_primary_is_well() {
        let sick = Candidate { symptoms: 1, ..taking(10.0) };
        let standby = Candidate { is_standby: true, symptoms: 2, wants_probe: true, ..sick };
        assert_eq!(shares([sick, standby], Purpose::First), [0, 100]);
    }

    #[test]
    fn under_a_millisecond_it_is_the_burden_that_counts() {
        let busy = Candidate { burden: 2.0, ..taking(0.01) };
        assert_eq!(shares([taking(0.1), busy], Purpose::First), [100, 0]);
    }
}
