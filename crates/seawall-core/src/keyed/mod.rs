//! One handle for each tenant, host, route or shard.

mod claim;
mod map;
mod service;

use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use self::claim::{Found, Overflow};
use self::map::KeyMap;
pub use self::service::{KeyedFuture, KeyedService, Keys, PerKey};
use crate::internal::sync::Counter;
use crate::internal::{Hold, Sealed};
use crate::{Permit, Reason, Rejected};

/// Far longer than any default cooldown, so that a key that is still wanted has been asked for.
const DEFAULT_KEEP_TRIPPED: Duration = Duration::from_secs(10 * 60);

/// A handle that a [`Keyed`] can hold: a circuit breaker, a bulkhead, a rate limiter or a downstream.
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "a `Keyed` cannot hold `{Self}`",
    note = "its last closure must return a `CircuitBreaker`, a `Bulkhead`, a `RateLimiter` or a `Downstream`, not a builder or a `Result`"
)]
pub trait Keyable: Clone + Send + Sync + Sealed + 'static {
    /// What its `snapshot` method returns.
    type Snapshot;

    #[doc(hidden)]
    fn label(&self) -> &str;

    #[doc(hidden)]
    fn take_snapshot(&self) -> Self::Snapshot;

    /// Called under a lock, so it must run no listener.
    #[doc(hidden)]
    fn activity(&self) -> Activity;

    /// A quick look, as each call ends. A handle that says no saves its calls a reading of the clock.
    #[doc(hidden)]
    fn may_be_tripped(&self) -> bool {
        true
    }
}

/// What would be lost if a handle were dropped.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Idle,
    Tripped,
    Busy,
}

/// Reads a key from a request: any `Fn(&Req) -> K`, or one of the ready-made keys for HTTP. Its
/// method is not public API, so write a closure, and do not implement it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot read a key from a `{Req}`",
    note = "pass a closure with its argument's type written out, such as `|request: &Request| request.tenant.clone()`"
)]
pub trait KeyOf<Req, K>: Send + Sync + 'static {
    /// The request's key. As `Err`, a stand-in for a request that has none, which sends it to the
    /// overflow.
    #[doc(hidden)]
    fn key_of(&self, request: &Req) -> Result<K, K>;
}

impl<Req, K, F: Fn(&Req) -> K + Send + Sync + 'static> KeyOf<Req, K> for F {
    fn key_of(&self, request: &Req) -> Result<K, K> {
        Ok(self(request))
    }
}

/// A circuit breaker, a bulkhead, a rate limiter or a downstream for each key, made on first use. Clones
/// share them.
///
/// It holds a bounded number of keys, and evicts the least recently used to make room. It never
/// evicts one with calls in flight or waiting, or with a rate that it has drawn on, nor one whose breaker
/// is not closed until nobody has asked for it for a while. So a flood of new keys can neither reset a
/// limit nor close a breaker.
/// When nothing can be evicted, new keys share one overflow handle.
///
/// Each key needs a bulkhead of its own, since one that keys share pins them all while it is in use.
/// To cap them together, make them a pool's guests.
///
/// Give it to a layer's `keyed` constructor, or take a [`lease`](Self::lease) by hand.
pub struct Keyed<Req, K, H> {
    key: Arc<dyn KeyOf<Req, K>>,
    make: Arc<dyn Fn(&K) -> H + Send + Sync>,
    keep_tripped: Duration,
    overflow: Result<Arc<Overflow<H>>, Rejected>,
    overflowed: Arc<Counter>,
    map: Arc<KeyMap<K, H>>,
}

impl<Req, K, H> Keyed<Req, K, H>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    H: Keyable,
{
    /// Holds up to `max_keys` handles. `key` reads a request's key, and `make` makes the handle for
    /// a new one. A key stays in memory, so bound the length of any that comes from outside.
    pub fn new(
        max_keys: usize,
        key: impl KeyOf<Req, K>,
        make: impl Fn(&K) -> H + Send + Sync + 'static,
    ) -> Self {
        Self {
            key: Arc::new(key),
            make: Arc::new(make),
            keep_tripped: DEFAULT_KEEP_TRIPPED,
            overflow: Ok(Arc::new(Overflow(OnceLock::new()))),
            overflowed: Arc::default(),
            map: Arc::new(KeyMap::new(max_keys)),
        }
    }

    /// How long nobody must have asked for a breaker that is not closed before it may be evicted.
    /// Default: 10 minutes. If it was closed when its last call ended, the time runs from when its room
    /// is first wanted.
    #[must_use]
    pub fn keep_tripped_for(self, time: Duration) -> Self {
        Self { keep_tripped: time, ..self }
    }

    /// The handle that keys share when there is no room for them. By default it is made as any
    /// other, for the first such key, and so has that key's name and settings.
    #[must_use]
    pub fn overflow_to(self, handle: H) -> Self {
        Self { overflow: Ok(Arc::new(Overflow(handle.into()))), ..self }
    }

    /// Rejects a key that there is no room for, with [`Reason::Overflow`]. The rejection has the name
    /// of the overflow handle that this replaces, or else `(overflow)`.
    #[must_use]
    pub fn reject_overflow(self) -> Self {
        let replaced = self.overflow();
        let name = replaced.as_ref().map_or("(overflow)", H::label);
        Self { overflow: Err(Rejected::new(name, Reason::Overflow)), ..self }
    }

    /// The handle for `key`, which is not evicted while the lease lasts. Keep it until the call ends.
    ///
    /// # Errors
    ///
    /// If there is no room for the key, under [`reject_overflow`](Self::reject_overflow).
    pub fn lease(&self, key: K) -> Result<Lease<H>, Rejected> {
        let found = self.find(key)?;
        Ok(Lease { handle: found.clone(), _permit: found.without_handle().into_permit() })
    }

    #[inline]
    fn find(&self, key: K) -> Result<Found<H>, Rejected> {
        match self.map.claim(key, self.keep_tripped) {
            Ok(entry) => Ok(Found::new(entry, |entry| (self.make)(entry.key()))),
            Err(key) => self.find_overflow(&key),
        }
    }

    #[cold]
    fn find_overflow(&self, key: &K) -> Result<Found<H>, Rejected> {
        self.overflowed.increment();
        Ok(Found::new(self.overflow.clone()?, |_| (self.make)(key)))
    }

    /// The handle for `key`, if there is one. This neither makes one nor counts as asking for it.
    pub fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<H>
    where
        K: Borrow<Q>,
    {
        self.map.get(key)
    }

    /// The overflow handle, once there is one.
    pub fn overflow(&self) -> Option<H> {
        self.overflow.as_ref().ok()?.0.get().cloned()
    }

    /// Every key with its handle's snapshot, in no particular order.
    pub fn snapshots(&self) -> Vec<(K, H::Snapshot)> {
        let handles = self.map.handles().into_iter();
        handles.map(|(key, handle)| (key, handle.take_snapshot())).collect()
    }

    /// How many keys it holds, and what became of the rest.
    pub fn snapshot(&self) -> KeyedSnapshot {
        let (keys, evicted) = self.map.counts();
        KeyedSnapshot { keys, evicted, overflowed: self.overflowed.get() }
    }

    /// This, without the key's type.
    #[doc(hidden)]
    pub fn into_keys(self) -> Keys<Req, H>
    where
        Req: 'static,
    {
        Keys::new(move |request| match self.key.key_of(request) {
            Ok(key) => self.find(key),
            Err(stand_in) => self.find_overflow(&stand_in),
        })
    }
}

impl<Req, K, H> Clone for Keyed<Req, K, H> {
    fn clone(&self) -> Self {
        Self {
            key: Arc::clone(&self.key),
            make: Arc::clone(&self.make),
            keep_tripped: self.keep_tripped,
            overflow: self.overflow.clone(),
            overflowed: Arc::clone(&self.overflowed),
            map: Arc::clone(&self.map),
        }
    }
}

crate::__debug_by_name!(Keyed<Req, K, H>);

/// A key's handle, kept from eviction until this is dropped. See [`Keyed::lease`].
#[derive(Debug)]
pub struct Lease<H> {
    handle: H,
    _permit: Permit,
}

impl<H> Deref for Lease<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.handle
    }
}

/// A [`Keyed`] at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyedSnapshot {
    /// The keys that it holds.
    pub keys: usize,
    /// Keys evicted to make room, since it was built.
    pub evicted: u64,
    /// Calls that went to the overflow, or were rejected in its place, since it was built.
    pub overflowed: u64,
}
