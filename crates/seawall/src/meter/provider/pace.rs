//! Our copy of the bucket of a provider that tells its rate only as it refuses.

use std::time::Duration;

use seawall_core::internal::Policy;
use seawall_ratelimit::Rate;
use tokio::time::Instant;

use crate::meter::bucket::Bucket;

/// Only another refusal can confirm the rate, so the pace creeps up until one comes. That takes about
/// 200 calls, and after this many it has doubled.
const DOUBLES_AFTER: f64 = 2_000.0;

pub(super) struct Pace {
    bucket: Bucket,
    sent: f64,
    /// One refusal may have been a burst, so until there is another, only the line is paced.
    is_confirmed: bool,
}

impl Pace {
    /// The provider has room for one call when the pause `ends`. Half of that is kept as a margin.
    pub(super) fn after(
        last: Option<Self>,
        Policy { quota, window }: Policy,
        ends: Instant,
    ) -> Self {
        let rate = Rate::per(quota.into(), Duration::from_secs(window.into()));
        let mut bucket = Bucket::full(rate, 1.0, ends);
        bucket.take(f64::from(quota) - 0.5, ends);
        Self {
            bucket,
            sent: 0.0,
            is_confirmed: last.is_some_and(|it| it.is_confirmed || it.sent > 0.0),
        }
    }

    pub(super) fn wait(&self, has_waited: bool, now: Instant) -> Duration {
        if has_waited || self.is_confirmed {
            self.bucket.wait(1.0, 0.0, now)
        } else {
            Duration::ZERO
        }
    }

    pub(super) fn send(&mut self, now: Instant) {
        self.sent += 1.0;
        let price = 1.0 / (1.0 + (self.sent / DOUBLES_AFTER).powi(2));
        self.bucket.take(price.min(self.bucket.level(now)).max(0.0), now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: Policy = Policy { quota: 10, window: 1 };

    #[test]
    fn refusals_of_one_burst_do_not_confirm_it() {
        let now = Instant::now();
        let pace = Pace::after(Some(Pace::after(None, POLICY, now)), POLICY, now);
        assert_eq!(pace.wait(false, now), Duration::ZERO);
    }

    #[test]
    fn it_creeps_up_until_it_has_doubled() {
        let mut now = Instant::now();
        let mut pace = Pace::after(None, POLICY, now);
        let gaps = Vec::from_iter((0..=DOUBLES_AFTER as u32).map(|_| {
            let gap = pace.wait(true, now);
            now += gap;
            pace.send(now);
            (gap.as_secs_f64() * 1e3).round()
        }));
        assert_eq!([gaps[1], gaps[200], gaps[2_000]], [100.0, 99.0, 50.0]);
    }
}
