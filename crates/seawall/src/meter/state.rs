//! All that a meter keeps under its lock. It is handed the time.

use std::time::Duration;

use seawall_bulkhead::internal::QueueLimits;
use seawall_core::Priority;
use tokio::time::Instant;

use super::bucket::{Bucket, Lows};
use super::line::Seats;
use super::{Demand, RateSettings};

/// The weight of each new cost in the usual one.
const WEIGHT: f64 = 0.1;

#[derive(Default)]
pub(super) struct State {
    pub(super) settings: RateSettings,
    /// The share that the fleet last gave.
    pub(super) granted: Option<f64>,
    pub(super) calls: Option<Bucket>,
    pub(super) cost: Option<Bucket>,
    lows: Lows,
    pub(super) seats: Seats,
    /// The attempts that have asked, and what attempts have lately cost once they were settled.
    pub(super) asked: u64,
    usual_cost: f64,
}

impl State {
    pub(super) fn share(&self) -> Option<f64> {
        self.settings.fleet_share.map(|initial| self.granted.unwrap_or(initial))
    }

    pub(super) fn configure(&mut self, settings: RateSettings, now: Instant) {
        self.settings = settings;
        self.granted = self.granted.filter(|_| settings.fleet_share.is_some());
        let share = self.share().unwrap_or(1.0);
        for (bucket, rate) in [(&mut self.calls, settings.calls), (&mut self.cost, settings.cost)] {
            match (bucket.as_mut(), rate) {
                (Some(bucket), Some(rate)) => {
                    bucket.set_rate(rate, now);
                    bucket.set_share(share, now);
                }
                _ => *bucket = rate.map(|rate| Bucket::full(rate, share, now)),
            }
        }
    }

    /// Until there is rate for one more call, after so many that are `ahead`.
    pub(super) fn wait_for_call(&self, ahead: usize, now: Instant) -> Duration {
        self.calls.as_ref().map_or(Duration::ZERO, |calls| calls.wait(1.0, ahead as f64, now))
    }

    /// Until there is rate for `cost`, if so much is first `refunded`.
    pub(super) fn wait_for_cost(&self, cost: u64, refunded: u64, now: Instant) -> Duration {
        self.cost
            .as_ref()
            .map_or(Duration::ZERO, |it| it.wait(cost as f64, -(refunded as f64), now))
    }

    /// Until both buckets can pay.
    pub(super) fn wait(&self, cost: u64, now: Instant) -> Duration {
        self.wait_for_call(0, now).max(self.wait_for_cost(cost, 0, now))
    }

    /// The longest that a call could wait in such a queue.
    pub(super) fn longest_wait(&self, QueueLimits { length, wait }: QueueLimits) -> Duration {
        let each_second = self.calls.as_ref().map_or(f64::MIN_POSITIVE, Bucket::each_second);
        Duration::try_from_secs_f64(length as f64 / each_second).map_or(wait, |it| it.min(wait))
    }

    /// Returns the number of the charge for its cost, if there is a rate for that.
    pub(super) fn pay(&mut self, cost: u64, now: Instant) -> Option<u64> {
        self.calls.iter_mut().for_each(|calls| calls.take(1.0, now));
        let bucket = self.cost.as_mut()?;
        let number = self.lows.note(bucket.lack(now));
        bucket.take(cost as f64, now);
        self.usual_cost += WEIGHT * (cost as f64 - self.usual_cost);
        Some(number)
    }

    pub(super) fn settle(&mut self, charge: u64, before: u64, cost: u64, now: Instant) {
        let Some(bucket) = &mut self.cost else { return };
        let (more, lack) = (cost as f64 - before as f64, bucket.lack(now));
        if more > 0.0 {
            self.lows.note(lack);
        }
        bucket.take(if more > 0.0 { more } else { -self.lows.refund(charge, -more, lack) }, now);
        self.usual_cost = (self.usual_cost + WEIGHT * more).max(0.0);
    }

    pub(super) fn demand(&self) -> Option<Demand> {
        Some(Demand {
            asked: self.asked,
            waiting: self.seats.ahead_of(Priority::Low),
            load: self.settings.load_of(self.usual_cost),
            share: self.share().filter(|_| self.settings.has_rate())?,
            is_granted: self.granted.is_some(),
        })
    }
}

#[cfg(test)]
mod tests {
    use seawall_ratelimit::Rate;

    use super::*;

    fn state(now: Instant) -> State {
        let (calls, cost) = (Some(Rate::per_second(100)), Some(Rate::per_second(1_000)));
        let mut state = State::default();
        state
            .configure(RateSettings { calls, cost, fleet_share: Some(1.0), ..state.settings }, now);
        state
    }

    #[test]
    fn a_fleet_hears_of_the_scarcer_rate_by_what_calls_have_lately_cost() {
        let now = Instant::now();
        let mut state = state(now);
        let millis = |state: &State| (state.demand().unwrap().load * 1e3).round();
        assert_eq!(millis(&state), 10.0);
        state.pay(200, now);
        let charge = state.pay(200, now).unwrap();
        assert_eq!(millis(&state), 38.0);
        state.settle(charge, 200, 300, now);
        assert_eq!(millis(&state), 48.0);
    }

    #[test]
    fn a_cost_that_is_settled_higher_does_not_let_an_earlier_refund_grow() {
        let start = Instant::now();
        let (mut state, later) = (state(start), start + Duration::from_secs(1));
        let [first, second] = [100, 100].map(|cost| state.pay(cost, start).unwrap());
        state.settle(second, 100, 600, later);
        state.settle(first, 100, 0, later);
        assert_eq!(state.cost.unwrap().lack(later), 500.0);
    }

    #[test]
    fn a_short_queue_bounds_a_wait_by_its_length() {
        let queue = |length| QueueLimits { length, wait: Duration::from_secs(1) };
        let wait = |length| state(Instant::now()).longest_wait(queue(length)).as_millis();
        assert_eq!([50, 500].map(wait), [500, 1_000]);
    }
}
