//! A bulkhead's calls in flight and its own permits, in one atomic word.
//!
//! In one word, an admission cannot act on a limit that has since been lowered, and a release
//! cannot miss a waiter.

use seawall_core::internal::sync::{AtomicU64, AtomicUsize, Ordering};

const COUNT_BITS: u32 = 30;

/// The most calls that one bulkhead holds, whatever its limit. Memory runs out long before.
pub(crate) const MAX_IN_FLIGHT: usize = (1 << COUNT_BITS) - 1;

/// Someone is in the queue, so permits change hands only under the ledger's lock.
pub(crate) const WAITING: u64 = 1 << 63;
/// Someone may be parked in `poll_ready`, and must be woken if the bulkhead fills.
pub(crate) const WATCHED: u64 = 1 << 62;
/// The limit is above the bulkhead's own permits, so it may borrow from its pool.
pub(crate) const BORROWS: u64 = 1 << 61;

/// One reading of a [`Gauge`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading(u64);

impl Reading {
    #[inline]
    pub(crate) fn in_flight(self) -> usize {
        self.0 as usize & MAX_IN_FLIGHT
    }

    /// The permits that this bulkhead has to itself.
    #[inline]
    pub(crate) fn own(self) -> usize {
        (self.0 >> COUNT_BITS) as usize & MAX_IN_FLIGHT
    }

    #[inline]
    pub(crate) fn has_own_free(self) -> bool {
        self.in_flight() < self.own()
    }

    /// The calls in flight beyond its own permits.
    #[inline]
    pub(crate) fn excess(self) -> usize {
        self.in_flight().saturating_sub(self.own())
    }

    pub(crate) fn is_unused(self) -> bool {
        self.in_flight() == 0 && !self.has(WAITING)
    }

    #[inline]
    pub(crate) fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }
}

#[derive(Debug)]
pub(crate) struct Gauge {
    /// Every write is `AcqRel` and every read `Acquire`, as for a lock: what a call did happens
    /// before the call that takes its permit next.
    word: AtomicU64,
    /// The permits reserved for it. A lone bulkhead's floor is `usize::MAX`, so all are its own.
    /// This and the ceiling are `Relaxed`, because they change only under the ledger's lock.
    floor: AtomicUsize,
    ceiling: AtomicUsize,
}

impl Gauge {
    pub(crate) fn new(floor: usize, ceiling: usize) -> Self {
        Self {
            word: AtomicU64::new(size_bits(floor, ceiling)),
            floor: AtomicUsize::new(floor),
            ceiling: AtomicUsize::new(ceiling),
        }
    }

    pub(crate) fn floor(&self) -> usize {
        self.floor.load(Ordering::Relaxed)
    }

    pub(crate) fn ceiling(&self) -> usize {
        self.ceiling.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn read(&self) -> Reading {
        Reading(self.word.load(Ordering::Acquire))
    }

    /// Adds a call if `allowed`. Either way, returns the reading that decided it.
    #[inline]
    pub(crate) fn add_if(&self, allowed: impl Fn(Reading) -> bool) -> Result<Reading, Reading> {
        self.update(|word| allowed(Reading(word)).then_some(word + 1))
    }

    /// Removes a call if `allowed`. Either way, returns the reading that decided it.
    #[inline]
    pub(crate) fn remove_if(&self, allowed: impl Fn(Reading) -> bool) -> Result<Reading, Reading> {
        self.update(|word| allowed(Reading(word)).then(|| word - 1))
    }

    /// Returns the readings before and after.
    pub(crate) fn resize(&self, floor: usize, ceiling: usize) -> (Reading, Reading) {
        const SIZE: u64 = (MAX_IN_FLIGHT as u64) << COUNT_BITS | BORROWS;
        self.floor.store(floor, Ordering::Relaxed);
        self.ceiling.store(ceiling, Ordering::Relaxed);
        let resized = |word: u64| word & !SIZE | size_bits(floor, ceiling);
        let (Ok(before) | Err(before)) = self.update(|word| Some(resized(word)));
        (before, Reading(resized(before.0)))
    }

    pub(crate) fn set(&self, flag: u64, on: bool) {
        let _always = self.update(|word| Some(if on { word | flag } else { word & !flag }));
    }

    #[inline]
    fn update(&self, change: impl FnMut(u64) -> Option<u64>) -> Result<Reading, Reading> {
        let result = self.word.fetch_update(Ordering::AcqRel, Ordering::Acquire, change);
        result.map(Reading).map_err(Reading)
    }
}

fn size_bits(floor: usize, limit: usize) -> u64 {
    let own = floor.min(limit).min(MAX_IN_FLIGHT) as u64;
    own << COUNT_BITS | if limit > floor { BORROWS } else { 0 }
}
