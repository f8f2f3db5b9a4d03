//! What a downstream and its keys have counted.

use std::ops::{Add, Sub};

use seawall_core::internal::defer_wakes;

use super::{Downstream, DownstreamSnapshot, Parts};

macro_rules! totals {
    ($($(#[$doc:meta])* $field:ident = $($source:ident).+;)+) => {
        /// What a [`Downstream`] has counted since it was built, with all of its
        /// [keys](Downstream::per_key), even those that were evicted. No count ever falls.
        ///
        /// Subtract an earlier reading to get the counts in between.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct DownstreamTotals {
            $($(#[$doc])* pub $field: u64,)+
        }

        impl DownstreamTotals {
            pub(super) fn of(snapshot: &DownstreamSnapshot) -> Self {
                Self { $($field: snapshot.$($source).+,)+ }
            }

            fn zip(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
                Self { $($field: with(self.$field, other.$field),)+ }
            }
        }
    };
}

totals! {
    /// Attempts that succeeded.
    successes = breaker.totals.successes;
    /// Attempts that failed, timeouts included.
    failures = breaker.totals.failures;
    /// Failures that were timeouts or overdue calls.
    timeouts = breaker.totals.timeouts;
    /// Attempts that said nothing about the dependency.
    ignored = breaker.totals.ignored;
    /// Attempts whose caller left.
    cancelled = breaker.totals.cancelled;
    /// Calls that the breaker rejected.
    rejected_open = breaker.totals.rejected;
    /// Calls that found no permit and no room in the queue.
    rejected_full = bulkhead.rejected_full;
    /// Calls that waited for a permit in vain.
    rejected_queue_timeout = bulkhead.rejected_queue_timeout;
    /// Calls whose [`Scope`](crate::Scope) had no time left.
    rejected_deadline_passed = bulkhead.rejected_deadline_passed;
    /// Calls whose list of [`Endpoints`](crate::Endpoints) was empty.
    rejected_no_endpoint = rejected_no_endpoint;
    /// Calls that were over a rate, and could not wait for long enough.
    rejected_rate_limited = rejected_rate_limited;
    /// Calls that the breaker would have rejected, but for shadow mode.
    shadowed_open = breaker.totals.shadowed;
    /// Calls that the bulkhead would have rejected, but for shadow mode.
    shadowed_full = bulkhead.shadowed;
    /// Calls that a rate would have rejected, but for shadow mode.
    shadowed_rate_limited = shadowed_rate_limited;
    /// How often the breaker opened.
    opened = breaker.totals.opened;
    /// How often it went half-open.
    half_opened = breaker.totals.half_opened;
    /// How often it closed.
    closed = breaker.totals.closed;
    /// Retries that were sent.
    retries = retries;
    /// Retries that the budget refused.
    retries_over_budget = retries_over_budget;
    /// Hedges that were sent.
    hedges = hedges;
    /// Hedges whose answer the caller got.
    hedges_won = hedges_won;
    /// Hedges that their budget refused.
    hedges_over_budget = hedges_over_budget;
    /// Calls that a fallback answered.
    fallbacks_answered = fallbacks_answered;
    /// Calls that needed that fallback and still failed.
    fallbacks_unanswered = fallbacks_unanswered;
}

impl DownstreamTotals {
    /// Calls that were never sent, for whatever reason.
    pub fn rejected(&self) -> u64 {
        self.rejected_open
            + self.rejected_full
            + self.rejected_queue_timeout
            + self.rejected_deadline_passed
            + self.rejected_no_endpoint
            + self.rejected_rate_limited
    }
}

impl Add for DownstreamTotals {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, u64::saturating_add)
    }
}

impl Sub for DownstreamTotals {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, u64::saturating_sub)
    }
}

/// A downstream and each of its keys at one moment.
#[derive(Debug)]
pub struct Reading {
    /// Of the downstream alone.
    pub own: DownstreamSnapshot,
    /// Those of `own`, of `keys`, and of the keys that were evicted.
    pub totals: DownstreamTotals,
    /// Oldest first.
    pub keys: Vec<KeyReading>,
}

/// A key in a [`Reading`].
#[derive(Debug)]
pub struct KeyReading {
    /// Tells it from any other key of its downstream, even one that has or had the same text.
    pub id: u64,
    /// The key as text.
    pub name: String,
    /// Of the key alone.
    pub own: DownstreamSnapshot,
    /// With those of any keys of its own.
    pub totals: DownstreamTotals,
}

impl Reading {
    /// This reads every key that is held.
    pub fn of(downstream: &Downstream) -> Self {
        // Holding the keys keeps any of them from being counted as evicted too.
        let (keys, evicted) = defer_wakes(|| downstream.0.control.lock().keys.list());
        let keys = keys.into_iter().map(|key| {
            let Self { own, totals, .. } = Self::of(&key.downstream);
            KeyReading { id: key.id, name: key.name, own, totals }
        });
        let (keys, own): (Vec<_>, _) = (keys.collect(), downstream.snapshot());
        let totals =
            keys.iter().fold(DownstreamTotals::of(&own) + evicted, |sum, it| sum + it.totals);
        Self { own, totals, keys }
    }
}

impl Downstream {
    /// Its counts together with those of every [key](Self::per_key) that it has or has had.
    /// [`snapshot`](Self::snapshot) leaves the keys out.
    pub fn totals(&self) -> DownstreamTotals {
        Reading::of(self).totals
    }
}

impl Parts {
    /// As [`Downstream::totals`], but it runs no listener, and so may be called under a parent's lock.
    pub(super) fn quiet_totals(&self) -> DownstreamTotals {
        let own = DownstreamTotals::of(&self.snapshot_with(self.circuit().quiet_snapshot()));
        let (keys, evicted) = self.control.lock().keys.list();
        keys.iter().fold(own + evicted, |sum, key| sum + key.downstream.0.quiet_totals())
    }
}
