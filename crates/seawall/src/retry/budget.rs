use seawall_core::internal::sync::{AtomicU64, Counter, Ordering};
use tower::retry::budget::Budget;

use super::{Hedge, Retries};

/// The balance is in millionths of a retry.
const ONE_RETRY: u64 = 1_000_000;

/// A retry budget that saves up only a few retries. Tower's `TpsBudget` saves up ten seconds' worth,
/// which triples the load on a dependency in the moment that it dies.
///
/// Everything is `Relaxed`: the balance guards no other data.
#[derive(Debug)]
pub(crate) struct TokenBucket {
    balance: AtomicU64,
    income: AtomicU64,
    cap: AtomicU64,
    sent: Counter,
    refusals: Counter,
    rng: AtomicU64,
}

impl TokenBucket {
    pub(crate) fn new(retries: &Retries) -> Self {
        let bucket = Self::holding(u64::MAX);
        bucket.reconfigure(retries);
        bucket
    }

    /// A delay that must be learned starts with nothing saved, so its share is never exceeded.
    pub(crate) fn for_hedges(hedge: &Hedge) -> Self {
        let bucket = Self::holding(if hedge.after.is_some() { u64::MAX } else { 0 });
        bucket.reconfigure_for_hedges(hedge);
        bucket
    }

    fn holding(balance: u64) -> Self {
        Self {
            balance: AtomicU64::new(balance),
            income: AtomicU64::new(0),
            cap: AtomicU64::new(0),
            sent: Counter::default(),
            refusals: Counter::default(),
            rng: AtomicU64::new(fastrand::u64(..)),
        }
    }

    /// Keeps the balance, as far as the new cap allows, and the counts.
    pub(crate) fn reconfigure(&self, retries: &Retries) {
        self.set_terms(retries.budget, retries.burst);
        if let Some(seed) = retries.seed {
            self.rng.store(seed, Ordering::Relaxed);
        }
    }

    pub(crate) fn reconfigure_for_hedges(&self, hedge: &Hedge) {
        self.set_terms(hedge.extra_load, super::hedge::BURST);
    }

    fn set_terms(&self, income: f64, burst: u32) {
        let cap = u64::from(burst) * ONE_RETRY;
        self.income.store((income * ONE_RETRY as f64).round() as u64, Ordering::Relaxed);
        self.cap.store(cap, Ordering::Relaxed);
        self.balance.fetch_min(cap, Ordering::Relaxed);
    }

    /// The retries that have been sent, and those that it has refused.
    pub(crate) fn counts(&self) -> (u64, u64) {
        (self.sent.get(), self.refusals.get())
    }

    /// Counts a retry that it granted, or takes back one that was rejected.
    pub(crate) fn settle(&self, was_sent: bool) {
        if was_sent { self.sent.increment() } else { self.earn(ONE_RETRY) }
    }

    /// A full bucket is not written to, so healthy calls do not contend for it.
    fn earn(&self, income: u64) {
        let cap = self.cap.load(Ordering::Relaxed);
        self.update(|balance| (balance < cap).then(|| (balance + income).min(cap)));
    }

    /// A number from 0 to 1, for jitter.
    pub(crate) fn draw(&self) -> f64 {
        let mut rng = fastrand::Rng::with_seed(self.rng.load(Ordering::Relaxed));
        let draw = rng.f64();
        // Two threads that race here share one draw, which does no harm.
        self.rng.store(rng.get_seed(), Ordering::Relaxed);
        draw
    }

    fn update(&self, change: impl FnMut(u64) -> Option<u64>) -> bool {
        self.balance.fetch_update(Ordering::Relaxed, Ordering::Relaxed, change).is_ok()
    }
}

impl Budget for TokenBucket {
    fn deposit(&self) {
        self.earn(self.income.load(Ordering::Relaxed));
    }

    fn withdraw(&self) -> bool {
        let granted = self.update(|balance| balance.checked_sub(ONE_RETRY));
        if !granted {
            self.refusals.increment();
        }
        granted
    }
}
