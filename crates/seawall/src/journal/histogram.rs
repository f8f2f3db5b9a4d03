//! Times since a downstream was built, in the buckets that metrics use. Nothing is decided by them, so all is `Relaxed`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// The top of each bucket but the last, in microseconds: OpenTelemetry's for HTTP, and three more.
pub const BOUNDS: [u64; 17] = [
    1_000, 5_000, 10_000, 25_000, 50_000, 75_000, 100_000, 250_000, 500_000, 750_000, 1_000_000,
    2_500_000, 5_000_000, 7_500_000, 10_000_000, 30_000_000, 60_000_000,
];

#[derive(Default)]
pub(super) struct Histogram {
    counts: [AtomicU64; BOUNDS.len() + 1],
    micros: AtomicU64,
}

/// How many times fell in each of the buckets that [`BOUNDS`] makes, and their sum.
#[derive(Clone, Debug, Default)]
pub struct Buckets {
    /// From the shortest.
    pub counts: [u64; BOUNDS.len() + 1],
    /// To a microsecond for each.
    pub sum: Duration,
}

impl Histogram {
    #[inline]
    pub(super) fn record(&self, nanos: u64) {
        let micros = nanos / 1_000;
        self.counts[BOUNDS.iter().take_while(|&&top| top < micros).count()].fetch_add(1, Relaxed);
        if micros > 0 {
            self.micros.fetch_add(micros, Relaxed);
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.counts.iter().map(|count| count.load(Relaxed)).sum()
    }

    pub(super) fn add_to(&self, mut buckets: Buckets) -> Buckets {
        buckets.counts.iter_mut().zip(&self.counts).for_each(|(sum, it)| *sum += it.load(Relaxed));
        buckets.sum += Duration::from_micros(self.micros.load(Relaxed));
        buckets
    }
}
