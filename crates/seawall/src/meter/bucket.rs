//! One instance's share of a rate. It is handed the time.

use std::time::Duration;

use seawall_core::internal::LONGEST_DEBT;
use seawall_ratelimit::Rate;
use tokio::time::Instant;

/// Sums of floats are a little off, and that must not make a call wait.
const ROUNDING: f64 = 1e-6;

/// With more, the closest two are merged, which makes refunds a little smaller.
const MOST_LOWS: usize = 256;

pub(super) struct Bucket {
    pub(super) rate: Rate,
    share: f64,
    /// What it lacked of being full at `at`. Above its capacity, that is a debt.
    lack: f64,
    at: Instant,
}

impl Bucket {
    pub(super) fn full(rate: Rate, share: f64, now: Instant) -> Self {
        Self { rate, share, lack: 0.0, at: now }
    }

    pub(super) fn each_second(&self) -> f64 {
        self.rate.each_second() * self.share
    }

    fn capacity(&self) -> f64 {
        self.rate.burst_size() as f64 * self.share
    }

    pub(super) fn lack(&self, now: Instant) -> f64 {
        (self.lack - self.each_second() * (now - self.at).as_secs_f64()).max(0.0)
    }

    pub(super) fn level(&self, now: Instant) -> f64 {
        self.capacity() - self.lack(now)
    }

    /// Until it can pay `cost`, after paying for what is `ahead`. A cost above its capacity needs it full.
    pub(super) fn wait(&self, cost: f64, ahead: f64, now: Instant) -> Duration {
        let short = self.lack(now) + ahead - (self.capacity() - cost).max(0.0);
        if short <= ROUNDING {
            return if self.share > 0.0 { Duration::ZERO } else { Duration::MAX };
        }
        let seconds = (short - ROUNDING / 2.0) / self.each_second();
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    /// Takes `amount`, or gives back one that is below zero.
    pub(super) fn take(&mut self, amount: f64, now: Instant) {
        let most = self.capacity() + self.rate.each_second() * LONGEST_DEBT.as_secs_f64();
        (self.lack, self.at) = ((self.lack(now) + amount).clamp(0.0, most), now);
    }

    /// One that was half full stays half full, and a debt stays as it is.
    pub(super) fn set_rate(&mut self, rate: Rate, now: Instant) {
        let scale = rate.burst_size() as f64 / self.rate.burst_size() as f64;
        let debt = (-self.level(now)).max(0.0);
        *self =
            Self { rate, share: self.share, lack: (self.lack(now) - debt) * scale + debt, at: now };
    }

    /// It keeps what it holds, so moving shares around a fleet makes nothing out of nothing.
    pub(super) fn set_share(&mut self, share: f64, now: Instant) {
        let level = self.level(now);
        self.share = share;
        (self.lack, self.at) = ((self.capacity() - level).max(0.0), now);
    }
}

/// How near to full a bucket has been since each charge. A refund can be no more than it lacked then:
/// had the charge been smaller, the rest would have spilled.
#[derive(Default)]
pub(super) struct Lows {
    /// What it lacked just before a charge, with that charge's number. Both rise.
    lows: Vec<(u64, f64)>,
    charges: u64,
}

impl Lows {
    /// Returns the number of the charge that is about to be made.
    pub(super) fn note(&mut self, lack: f64) -> u64 {
        self.charges += 1;
        self.lows.truncate(self.lows.partition_point(|&(_, low)| low < lack));
        if self.lows.len() == MOST_LOWS {
            let rise = |at: usize| self.lows[at + 1].1 - self.lows[at].1;
            let at = (0..MOST_LOWS - 1).min_by(|&a, &b| rise(a).total_cmp(&rise(b))).unwrap_or(0);
            self.lows[at].0 = self.lows.remove(at + 1).0;
        }
        self.lows.push((self.charges, lack));
        self.charges
    }

    /// How much of `wanted` may be given back for `charge`, to a bucket that now lacks `lack`.
    pub(super) fn refund(&mut self, charge: u64, wanted: f64, lack: f64) -> f64 {
        let since = self.lows.partition_point(|&(number, _)| number <= charge);
        let (before, after) = self.lows.split_at_mut(since);
        let least = after.first().map_or(lack, |&(_, low)| low.min(lack));
        let refund = wanted.min(least);
        after.iter_mut().for_each(|(_, low)| *low -= refund);
        before.iter_mut().for_each(|(_, low)| *low = low.min(least - refund));
        refund
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_scales_its_rate_and_a_larger_one_brings_nothing_with_it() {
        let now = Instant::now();
        let mut bucket = Bucket::full(Rate::per_second(100), 0.25, now);
        assert_eq!((bucket.each_second(), bucket.level(now)), (25.0, 25.0));
        bucket.set_share(0.5, now);
        assert_eq!((bucket.each_second(), bucket.level(now)), (50.0, 25.0));
    }

    #[test]
    fn refunds_together_are_no_more_than_it_has_lacked_since_each_charge() {
        // Three charges of 40, 40 and 30. It had refilled to lack 30 before the second, and 50 before the third.
        let refunds = |order: [u64; 2]| {
            let (mut lows, mut lack) = (Lows::default(), 80.0);
            [0.0, 30.0, 50.0].into_iter().for_each(|low| _ = lows.note(low));
            order.map(|charge| {
                let refund = lows.refund(charge, 40.0, lack);
                lack -= refund;
                refund
            })
        };
        assert_eq!([refunds([1, 2]), refunds([2, 1])], [[30.0, 20.0], [40.0, 10.0]]);
    }
}
