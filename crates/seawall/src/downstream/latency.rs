//! How long a downstream's attempts take, to their head. It has a fixed size, and no lock.
//!
//! Everything is `Relaxed`. These are estimates, so a sample that races the start of a new period may
//! be counted in either, or in neither.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use seawall_core::internal::{Clock, Time};
use tokio::time::Instant;

/// The histogram holds this period and the one before.
const PERIOD_NANOS: u64 = 30_000_000_000;

/// The narrowest bucket is 2¹³ ns, or 8 µs.
const UNIT_BITS: u32 = 13;

/// Each doubling of the time has 2³ buckets, so the middle of one is within 6.25% of all that is in it.
const PRECISION_BITS: u32 = 3;

/// The last ends at 73 minutes, and takes anything longer too.
const BUCKETS: usize = 27 << PRECISION_BITS;

/// The slowest success is kept for one generation or two. A generation lasts at least this long, and
/// until it holds this many successes. So neither an outage nor a quiet night erases it.
const GENERATION: Duration = Duration::from_secs(5 * 60);
const GENERATION_SUCCESSES: u32 = 100;

/// Fewer say too little about how long a success may take.
const ENOUGH_SUCCESSES: u32 = 5;

/// The time of the last success is kept to within this, so that few healthy calls write it.
const LAST_SUCCESS_NANOS: u64 = 1_000_000;

/// How long a [`Downstream`](crate::Downstream)'s attempts have lately taken, from being sent until
/// their head came.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LatencySnapshot {
    /// The attempts that ended in the last 30 to 60 s. One that failed, timed out or was cancelled
    /// counts at the time that it had run. A downstream and its keys are counted together.
    pub attempts: u64,
    /// Their median, to within 7% or 5 µs.
    pub p50: Option<Duration>,
    /// Their 99th percentile, as closely.
    pub p99: Option<Duration>,
    /// The longest that a success was kept waiting, for its head or for a part of its body, in at least
    /// the last 5 minutes and 100 successes. Time spent uploading is left out. Each key has its own.
    pub slowest_success: Option<Duration>,
}

pub(super) struct Latencies {
    clock: Clock,
    /// Made on first use, and shared with the keys.
    attempts: Arc<OnceLock<Box<Histogram>>>,
    successes: Successes,
}

impl Latencies {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, attempts: Arc::default(), successes: Successes::default() }
    }

    pub(super) fn for_key(&self) -> Self {
        Self { attempts: Arc::clone(&self.attempts), successes: Successes::default(), ..*self }
    }

    pub(super) fn now(&self) -> Time {
        self.clock.now()
    }

    /// Counts an attempt whose head or end has come `now`, and returns that by this clock.
    #[inline]
    pub(super) fn record(&self, latency: Time, now: Instant) -> Time {
        let now = self.clock.at(now);
        self.attempts.get_or_init(Histogram::new).record(latency.nanos_since(Time::ZERO), now);
        now
    }

    /// Counts a whole success, in which the dependency was never silent for longer than `silence`.
    #[inline]
    pub(super) fn record_success(&self, silence: Time, now: Time) {
        self.successes.record(silence.nanos_since(Time::ZERO), now);
    }

    /// The slowest recent success, if there have been enough to go by.
    pub(super) fn known_slowest(&self) -> Option<Duration> {
        let Successes { slowest: [_, previous], count, .. } = &self.successes;
        let is_known = count.load(Relaxed) >= ENOUGH_SUCCESSES || previous.load(Relaxed) > 0;
        self.successes.slowest().filter(|_| is_known)
    }

    /// A time that at least `share` of recent attempts ended within, if there have been `enough`.
    pub(super) fn above(&self, share: f64, enough: u64) -> Option<Duration> {
        let counts = self.attempts.get()?.recent(self.clock.now());
        let middle = quantile(&counts, share).filter(|_| counts.iter().sum::<u64>() >= enough)?;
        Some(middle + middle / (2 << PRECISION_BITS))
    }

    pub(super) fn has_succeeded_since(&self, then: Instant) -> bool {
        self.successes.last.load(Relaxed) > self.clock.at(then).nanos_since(Time::ZERO)
    }

    pub(super) fn snapshot(&self) -> LatencySnapshot {
        let counts = self.attempts.get().map(|histogram| histogram.recent(self.clock.now()));
        let counts = counts.as_ref().map_or(&[][..], |counts| counts);
        LatencySnapshot {
            attempts: counts.iter().sum(),
            p50: quantile(counts, 0.5),
            p99: quantile(counts, 0.99),
            slowest_success: self.successes.slowest(),
        }
    }
}

/// Every attempt of two periods. Each period's counts are at its number modulo 2.
struct Histogram {
    period: AtomicU64,
    counts: [[AtomicU32; BUCKETS]; 2],
}

impl Histogram {
    fn new() -> Box<Self> {
        let counts = [const { [const { AtomicU32::new(0) }; BUCKETS] }; 2];
        Box::new(Self { period: AtomicU64::new(0), counts })
    }

    #[inline]
    fn record(&self, nanos: u64, now: Time) {
        self.counts[self.advance(now) as usize % 2][bucket(nanos)].fetch_add(1, Relaxed);
    }

    fn recent(&self, now: Time) -> [u64; BUCKETS] {
        self.advance(now);
        std::array::from_fn(|at| self.counts.iter().map(|it| u64::from(it[at].load(Relaxed))).sum())
    }

    /// Forgets what is too old at `now`, and returns the period.
    #[inline]
    fn advance(&self, now: Time) -> u64 {
        let period = now.nanos_since(Time::ZERO) / PERIOD_NANOS;
        if period > self.period.load(Relaxed) {
            self.begin(period);
        }
        period
    }

    #[cold]
    fn begin(&self, period: u64) {
        let before = self.period.fetch_max(period, Relaxed);
        for begun in (before + 1..=period).take(2) {
            self.counts[begun as usize % 2].iter().for_each(|count| count.store(0, Relaxed));
        }
    }
}

/// Like a float: how often the time was halved to fit, and then the bits that are left.
#[inline]
fn bucket(nanos: u64) -> usize {
    let units = nanos >> UNIT_BITS;
    let halvings = (units | 1).ilog2().saturating_sub(PRECISION_BITS);
    (((halvings as usize) << PRECISION_BITS) + (units >> halvings) as usize).min(BUCKETS - 1)
}

fn middle_of(bucket: usize) -> Duration {
    let halvings = (bucket >> PRECISION_BITS).saturating_sub(1);
    let units = (bucket - (halvings << PRECISION_BITS)) as u64;
    Duration::from_nanos((2 * units + 1) << (halvings as u32 + UNIT_BITS - 1))
}

fn quantile(counts: &[u64], share: f64) -> Option<Duration> {
    let (rank, mut seen) = ((counts.iter().sum::<u64>() as f64 * share).ceil() as u64, 0);
    let bucket = counts.iter().position(|count| {
        seen += count;
        seen >= rank.max(1)
    });
    bucket.map(middle_of)
}

/// What successes take. Only a success moves it on.
#[derive(Default)]
struct Successes {
    /// In this generation and the one before: one more than the slowest's nanoseconds, or zero.
    slowest: [AtomicU64; 2],
    /// Those of this generation. It stops at a full one, so that healthy calls only read it.
    count: AtomicU32,
    /// When this generation may end, in nanoseconds.
    ends: AtomicU64,
    /// When the last one ended, in nanoseconds.
    last: AtomicU64,
}

impl Successes {
    #[inline]
    fn record(&self, nanos: u64, now: Time) {
        let [current, _] = &self.slowest;
        let is_full = self.count.load(Relaxed) >= GENERATION_SUCCESSES;
        if !is_full || now.nanos_since(Time::ZERO) >= self.ends.load(Relaxed) {
            self.count_slowly(now);
        }
        if nanos >= current.load(Relaxed) {
            current.fetch_max(nanos.saturating_add(1), Relaxed);
        }
        if now.nanos_since(Time::ZERO) >= self.last.load(Relaxed) + LAST_SUCCESS_NANOS {
            self.last.fetch_max(now.nanos_since(Time::ZERO), Relaxed);
        }
    }

    #[cold]
    fn count_slowly(&self, now: Time) {
        let (ends, next) = (self.ends.load(Relaxed), (now + GENERATION).nanos_since(Time::ZERO));
        let is_over = self.count.fetch_add(1, Relaxed) >= GENERATION_SUCCESSES
            && now.nanos_since(Time::ZERO) >= ends;
        // Of threads that race to end a generation, only one may, or two would be forgotten.
        if is_over && self.ends.compare_exchange(ends, next, Relaxed, Relaxed).is_ok() {
            let [current, previous] = &self.slowest;
            previous.store(current.load(Relaxed), Relaxed);
            current.store(0, Relaxed);
            self.count.store(1, Relaxed);
        }
    }

    fn slowest(&self) -> Option<Duration> {
        let [current, previous] = self.slowest.each_ref().map(|it| it.load(Relaxed));
        current.max(previous).checked_sub(1).map(Duration::from_nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_time_is_near_the_middle_of_its_bucket() {
        let times = std::iter::successors(Some(0), |nanos| Some(nanos + nanos / 100 + 100));
        for nanos in times.take_while(|&nanos| nanos < 73 * 60_000_000_000) {
            let error = (middle_of(bucket(nanos)).as_nanos() as u64).abs_diff(nanos);
            assert!(error <= (nanos / 16).max(4_096), "{nanos} is {error} off");
        }
        assert_eq!(bucket(u64::MAX), BUCKETS - 1);
    }

    #[test]
    fn a_quantile_is_the_least_time_that_its_share_does_not_exceed() {
        assert_eq!(quantile(&[0, 0], 0.5), None);
        assert_eq!(quantile(&[0, 99, 1], 0.99), Some(middle_of(1)));
        assert_eq!(quantile(&[0, 98, 2], 0.99), Some(middle_of(2)));
    }

    #[test]
    fn the_slowest_success_is_forgotten_only_after_enough_time_and_enough_successes() {
        let slowest_after = |(calls, generations): (u32, u32)| {
            let successes = Successes::default();
            successes.record(1_000, Time::ZERO);
            for now in (0..=generations).map(|it| Time::ZERO + GENERATION * it) {
                (0..calls).for_each(|_| successes.record(1, now));
            }
            successes.slowest().unwrap().as_nanos()
        };
        assert_eq!([(1_000, 0), (10, 9), (100, 1)].map(slowest_after), [1_000, 1_000, 1]);
    }

    #[test]
    fn a_full_generation_ends_with_the_first_success_after_its_time() {
        let (successes, end) = (Successes::default(), Time::ZERO + GENERATION);
        successes.record(1_000, Time::ZERO);
        (0..2 * GENERATION_SUCCESSES).for_each(|_| successes.record(1, Time::ZERO));
        assert_eq!(successes.slowest(), Some(Duration::from_nanos(1_000)));
        successes.record(1, end);
        assert_eq!(successes.slowest(), Some(Duration::from_nanos(1)));
    }

    #[test]
    fn the_slowest_is_still_known_as_a_new_generation_begins() {
        let latencies = Latencies::new(Clock::start());
        let succeed = |now| latencies.record_success(Time::ZERO + Duration::from_secs(1), now);
        (0..=GENERATION_SUCCESSES).for_each(|_| succeed(Time::ZERO + GENERATION));
        assert_eq!(latencies.successes.count.load(Relaxed), 1);
        assert_eq!(latencies.known_slowest(), Some(Duration::from_secs(1)));
    }

    #[test]
    fn a_time_that_attempts_end_within_needs_enough_of_them_and_is_not_below_them() {
        let (latencies, took) = (Latencies::new(Clock::start()), Duration::from_micros(9_400));
        (0..10).for_each(|_| _ = latencies.record(Time::ZERO + took, Instant::now()));
        assert_eq!(
            [10, 11].map(|enough| latencies.above(0.5, enough) >= Some(took)),
            [true, false]
        );
    }
}
