//! What a downstream keeps for its hedges: their budget, and the delay that it has learned.

use std::time::Duration;

use seawall_core::internal::sync::Counter;
use seawall_core::internal::{AtomicTime, Time};
use tower::retry::budget::Budget;

use super::Latencies;
use crate::Hedge;
use crate::retry::TokenBucket;

/// The delay is read from the latencies at most this often.
const REFRESH: Duration = Duration::from_millis(100);

/// Fewer attempts say too little. The last delay then stands.
const ENOUGH_ATTEMPTS: u64 = 20;

/// tokio's timers are no finer.
const LEAST_DELAY: Duration = Duration::from_millis(1);

pub(super) struct Hedging {
    pub(super) budget: TokenBucket,
    pub(super) won: Counter,
    /// As a time from zero. Never, until it is known.
    delay: AtomicTime,
    stale_at: AtomicTime,
}

impl Hedging {
    pub(super) fn new(hedge: Option<Hedge>) -> Self {
        Self {
            budget: TokenBucket::for_hedges(&hedge.unwrap_or_default()),
            won: Counter::default(),
            delay: AtomicTime::new(Time::NEVER),
            stale_at: AtomicTime::new(Time::ZERO),
        }
    }

    /// A call that may be hedged begins, and earns its share. Returns its delay, if that is known.
    pub(super) fn begin(&self, hedge: &Hedge, latencies: &Latencies) -> Option<Duration> {
        self.budget.deposit();
        hedge.after.or_else(|| self.learned_delay(hedge, latencies))
    }

    fn learned_delay(&self, hedge: &Hedge, latencies: &Latencies) -> Option<Duration> {
        let now = latencies.now();
        if now >= self.stale_at.get() {
            if let Some(delay) = latencies.above(hedge.quantile(), ENOUGH_ATTEMPTS) {
                self.delay.set(Time::ZERO + delay.max(LEAST_DELAY));
            }
            self.stale_at.set(now + REFRESH);
        }
        self.delay.get().left_at(Time::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn its_delay_follows_the_latencies_once_in_each_refresh() {
        let (hedge, latencies) =
            (Hedge::new(), Latencies::new(seawall_core::internal::Clock::start()));
        let (hedging, ms) = (Hedging::new(Some(hedge)), Duration::from_millis);
        assert_eq!(hedging.begin(&hedge, &latencies), None);
        for _ in 0..ENOUGH_ATTEMPTS {
            latencies.record(Time::ZERO + ms(50), tokio::time::Instant::now());
        }
        tokio::time::advance(ms(99)).await;
        assert_eq!(hedging.begin(&hedge, &latencies), None);
        tokio::time::advance(ms(1)).await;
        assert!((ms(50)..ms(70)).contains(&hedging.begin(&hedge, &latencies).unwrap()));
    }
}
