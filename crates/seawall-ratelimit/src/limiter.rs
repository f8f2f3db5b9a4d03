//! The bucket is one number, the time at which it will be full again. A call adds its price to that.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::sync::{AtomicBool, AtomicU64, Counter, Mutex, Ordering::Relaxed};
use seawall_core::internal::{Activity, Clock, LONGEST_DEBT, Sealed, Time};
use seawall_core::{Keyable, Rejected};

use crate::Rate;

/// Admits calls at a [`Rate`], and rejects the rest at once. Clones share one bucket.
///
/// ```
/// # use seawall_ratelimit::{Rate, RateLimiter};
/// let limiter = RateLimiter::new("search", Rate::per_minute(10));
/// assert!(limiter.try_acquire(10).is_ok());
/// assert!(limiter.try_acquire(1).is_err());
/// ```
#[derive(Clone)]
pub struct RateLimiter(Arc<Bucket>);

/// Its atomics guard no other data, so they are `Relaxed`. Times are in nanoseconds on its clock.
struct Bucket {
    full_at: AtomicU64,
    /// The time that it takes to earn one unit, as an `f64`'s bits, and to fill up. Both follow `rate`.
    unit_price: AtomicU64,
    capacity: AtomicU64,
    clock: Clock,
    rate: Mutex<Rate>,
    shadow: AtomicBool,
    rejected: Counter,
    shadowed: Counter,
    name: Arc<str>,
}

/// What a bucket's two atomics hold for `rate`. Nothing can pay an infinite price.
fn pace_of(rate: Rate) -> (u64, u64) {
    let unit_price = match rate.count() {
        0 => f64::INFINITY,
        count => rate.period().as_nanos() as f64 / count as f64,
    };
    let capacity = (rate.burst_size() as f64 * unit_price) as u64;
    (unit_price.to_bits(), capacity.min(u64::MAX / 4))
}

impl RateLimiter {
    /// One whose bucket is full. A count of zero admits nothing, and a period of zero everything.
    pub fn new(name: impl fmt::Display, rate: Rate) -> Self {
        let (unit_price, capacity) = pace_of(rate);
        Self(Arc::new(Bucket {
            full_at: AtomicU64::new(0),
            unit_price: AtomicU64::new(unit_price),
            capacity: AtomicU64::new(capacity),
            clock: Clock::start(),
            rate: Mutex::new(rate),
            shadow: AtomicBool::new(false),
            rejected: Counter::default(),
            shadowed: Counter::default(),
            name: name.to_string().into(),
        }))
    }

    /// Its name, as it appears in rejections.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Takes `cost` from the bucket. A cost above the burst is admitted when the bucket is full, and
    /// leaves a debt.
    ///
    /// # Errors
    ///
    /// [`Reason::RateLimited`](seawall_core::Reason::RateLimited), with the time until there will be
    /// enough as its `retry_after`. Nothing is taken then.
    #[inline]
    pub fn try_acquire(&self, cost: u64) -> Result<(), Rejected> {
        let bucket = &*self.0;
        let (unit_price, capacity) = (bucket.unit_price(), bucket.capacity.load(Relaxed));
        if unit_price == f64::INFINITY {
            return self.refuse(Duration::MAX);
        }
        let price = ((cost as f64 * unit_price) as u64).min(capacity + LONGEST_DEBT_NANOS);
        // It may go while the bucket lacks no more than this.
        let (slack, now) = (capacity.saturating_sub(price), bucket.now());
        let pay = |full_at: u64| (full_at <= now + slack).then(|| full_at.max(now) + price);
        match bucket.full_at.fetch_update(Relaxed, Relaxed, pay) {
            Ok(_) => Ok(()),
            Err(full_at) => self.refuse(Duration::from_nanos(full_at - now - slack)),
        }
    }

    #[cold]
    fn refuse(&self, wait: Duration) -> Result<(), Rejected> {
        if self.0.shadow.load(Relaxed) {
            self.0.shadowed.increment();
            return Ok(());
        }
        self.0.rejected.increment();
        Err(Rejected::rate_limited(Arc::clone(&self.0.name), wait, Some(self.rate().policy())))
    }

    /// Gives back the 1 that a call took so long `ago`, less what has been earned since and may have spilled.
    #[doc(hidden)]
    pub fn refund(&self, ago: Duration) {
        let price = (self.0.unit_price() - ago.as_nanos() as f64) as u64;
        if !self.0.shadow.load(Relaxed) {
            _ = self.0.full_at.fetch_update(Relaxed, Relaxed, |it| Some(it.saturating_sub(price)));
        }
    }

    /// The rate in effect.
    pub fn rate(&self) -> Rate {
        *self.0.rate.lock()
    }

    /// Changes the rate while it runs. A bucket that was half full stays half full, and a debt stays as it is.
    pub fn set_rate(&self, rate: Rate) {
        let (bucket, (unit_price, capacity)) = (&*self.0, pace_of(rate));
        let mut current = bucket.rate.lock();
        *current = rate;
        let old_price = f64::from_bits(bucket.unit_price.swap(unit_price, Relaxed));
        let (old_capacity, now) = (bucket.capacity.swap(capacity, Relaxed), bucket.now());
        _ = bucket.full_at.fetch_update(Relaxed, Relaxed, |full_at| {
            let spent =
                full_at.saturating_sub(now).min(old_capacity) as f64 / old_capacity.max(1) as f64;
            let debt = full_at.saturating_sub(now + old_capacity) as f64 / old_price;
            let lacking = ((spent * capacity as f64) as u64)
                .saturating_add((debt * bucket.unit_price()) as u64);
            Some(now + lacking.min(capacity + LONGEST_DEBT_NANOS))
        });
    }

    /// In shadow mode it counts the calls that it would have rejected, and admits them. They take nothing.
    pub fn set_shadow(&self, shadow: bool) {
        self.0.shadow.store(shadow, Relaxed);
    }

    /// What it has left, and its counts.
    pub fn snapshot(&self) -> RateLimiterSnapshot {
        let (bucket, rate) = (&*self.0, self.rate());
        let spent = (bucket.lacking() as f64 / bucket.unit_price()).ceil() as u64;
        RateLimiterSnapshot {
            rate,
            available: if rate.count() == 0 { 0 } else { rate.burst_size().saturating_sub(spent) },
            rejected: bucket.rejected.get(),
            shadowed: bucket.shadowed.get(),
            shadow: bucket.shadow.load(Relaxed),
        }
    }
}

const LONGEST_DEBT_NANOS: u64 = LONGEST_DEBT.as_nanos() as u64;

impl Bucket {
    #[inline]
    fn now(&self) -> u64 {
        self.clock.now().nanos_since(Time::ZERO)
    }

    #[inline]
    fn unit_price(&self) -> f64 {
        f64::from_bits(self.unit_price.load(Relaxed))
    }

    /// The time until it is full.
    fn lacking(&self) -> u64 {
        self.full_at.load(Relaxed).saturating_sub(self.now())
    }
}

impl fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("RateLimiter");
        f.field("name", &self.name()).field("rate", &self.rate()).finish_non_exhaustive()
    }
}

impl Sealed for RateLimiter {}

impl Keyable for RateLimiter {
    type Snapshot = RateLimiterSnapshot;

    fn label(&self) -> &str {
        self.name()
    }

    fn take_snapshot(&self) -> RateLimiterSnapshot {
        self.snapshot()
    }

    /// Evicting a bucket that is not full would refill it.
    fn activity(&self) -> Activity {
        if self.0.lacking() == 0 { Activity::Idle } else { Activity::Busy }
    }

    #[inline]
    fn may_be_tripped(&self) -> bool {
        false
    }
}

/// A [`RateLimiter`] at one moment. The counts run from when it was built.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RateLimiterSnapshot {
    /// The rate in effect.
    pub rate: Rate,
    /// What its bucket holds.
    pub available: u64,
    /// Calls that it rejected.
    pub rejected: u64,
    /// Calls that it would have rejected, but for shadow mode.
    pub shadowed: u64,
    /// Whether it is in shadow mode.
    pub shadow: bool,
}
