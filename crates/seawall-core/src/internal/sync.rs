//! Every atomic and lock that guards an admission comes through here, so that a model checker can
//! stand in for them.

use std::sync::PoisonError;
#[cfg(not(seawall_loom))]
use std::sync::{self as imp};

#[cfg(seawall_loom)]
use loom::sync::{self as imp};

pub use imp::MutexGuard;
pub use imp::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, Ordering};

/// A lock that ignores poisoning: one caller's panic must not turn into everyone's outage.
#[derive(Debug, Default)]
pub struct Mutex<T>(imp::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(imp::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn into_inner(self) -> T {
        self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A statistic. Nothing is decided by it, so it is `Relaxed` and no model checker need see it.
#[derive(Debug, Default)]
pub struct Counter(std::sync::atomic::AtomicU64);

impl Counter {
    #[inline]
    pub fn increment(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}
