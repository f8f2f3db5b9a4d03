//! A bounded map whose entries are evicted only when nothing would be lost.
//!
//! Each shard keeps its entries on three lists. An entry that cannot be evicted is moved off the
//! main one when it is first found so, and does not stand in the way again until it has been used.
//! So finding a victim takes constant time, amortised, however many entries are pinned.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use hashlink::LinkedHashMap;
use hashlink::linked_hash_map::RawEntryMut;

use super::{Activity, Keyable};
use crate::Verdict;
use crate::internal::sync::{AtomicUsize, Counter, Mutex, Ordering};
use crate::internal::{Clock, Guard, Issuer, Ticket, Time};

/// Enough that threads rarely meet. A lookup that finds no room visits them all.
const MAX_SHARDS: usize = 16;

/// Recency is kept by shard, and means little in one with fewer keys than this.
const MIN_KEYS_PER_SHARD: usize = 16;

/// Set in an entry's lease count while it is on the busy list.
const PINNED: usize = 1 << (usize::BITS - 1);

pub(super) struct KeyMap<K, H> {
    /// Keyed at random, so that nobody can choose keys that collide.
    hasher: RandomState,
    shards: Vec<Arc<Mutex<Shard<K, H>>>>,
    /// The entries, and the room taken for those about to be added. `Relaxed`: it guards no data.
    len: AtomicUsize,
    max_keys: usize,
    evicted: Counter,
    clock: Clock,
}

/// Entries with when they were last asked for, longest ago first.
type List<K, H> = LinkedHashMap<Slot<K, H>, Time, RandomState>;

struct Shard<K, H> {
    /// Those not known to be pinned.
    recent: List<K, H>,
    /// Those found with calls in flight. The last call to end moves one back.
    busy: List<K, H>,
    /// Those found with a breaker that is not closed.
    tripped: List<K, H>,
    clock: Clock,
}

pub(super) struct Entry<K, H> {
    key: K,
    /// Made after the entry is in place, so that the user's closure runs once and under no lock.
    handle: OnceLock<H>,
    /// It rises only under the shard's lock. `AcqRel`, so that whoever sees it at zero also sees
    /// what the last call did to the handle.
    leases: AtomicUsize,
    shard: Weak<Mutex<Shard<K, H>>>,
}

/// An entry that hashes and compares as its key.
struct Slot<K, H>(Arc<Entry<K, H>>);

impl<K: Hash + Eq + Clone + Send + Sync + 'static, H: Keyable> KeyMap<K, H> {
    pub(super) fn new(max_keys: usize) -> Self {
        let (hasher, clock) = (RandomState::new(), Clock::start());
        let list = || List::with_hasher(hasher.clone());
        let shard = |_| {
            Arc::new(Mutex::new(Shard { recent: list(), busy: list(), tripped: list(), clock }))
        };
        let shards = (0..(max_keys / MIN_KEYS_PER_SHARD).clamp(1, MAX_SHARDS)).map(shard).collect();
        Self {
            hasher,
            shards,
            len: AtomicUsize::new(0),
            max_keys,
            evicted: Counter::default(),
            clock,
        }
    }

    /// The key's entry with a lease on it, or the key back if there is no room for it.
    pub(super) fn lease(&self, key: K, keep_tripped: Duration) -> Result<Guard<Entry<K, H>>, K> {
        let (hash, now) = (self.hasher.hash_one(&key), self.clock.now());
        let home = self.shard_index(hash);
        if let Some(entry) = self.shards[home].lock().touch(hash, &key, now) {
            return Ok(entry.lease());
        }

        let has_room = self.take_free_room() || self.evict_one(home, now, keep_tripped);
        let mut shard = self.shards[home].lock();
        if let Some(entry) = shard.touch(hash, &key, now) {
            // Another thread added it meanwhile.
            self.len.fetch_sub(has_room.into(), Ordering::Relaxed);
            return Ok(entry.lease());
        }
        if !has_room {
            return Err(key);
        }
        let entry = Arc::new(Entry {
            key,
            handle: OnceLock::new(),
            leases: AtomicUsize::new(0),
            shard: Arc::downgrade(&self.shards[home]),
        });
        shard.recent.insert(Slot(Arc::clone(&entry)), now);
        Ok(entry.lease())
    }

    pub(super) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<H>
    where
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(key);
        let shard = self.shards[self.shard_index(hash)].lock();
        let is_key = |slot: &Slot<K, H>| slot.0.key.borrow() == key;
        let (Slot(entry), _) =
            shard.lists().find_map(|list| list.raw_entry().from_hash(hash, is_key))?;
        entry.handle.get().cloned()
    }

    pub(super) fn handles(&self) -> Vec<(K, H)> {
        let mut entries = Vec::new();
        for shard in &self.shards {
            entries
                .extend(shard.lock().lists().flat_map(List::keys).map(|slot| Arc::clone(&slot.0)));
        }
        entries
            .iter()
            .filter_map(|entry| Some((entry.key.clone(), entry.handle.get()?.clone())))
            .collect()
    }

    /// The keys held, and those evicted.
    pub(super) fn counts(&self) -> (usize, u64) {
        (self.len.load(Ordering::Relaxed), self.evicted.get())
    }

    /// The tables use a hash's lowest and highest bits, so this takes some from the middle.
    fn shard_index(&self, hash: u64) -> usize {
        (hash >> 32) as u16 as usize % self.shards.len()
    }

    fn take_free_room(&self) -> bool {
        let add = |len| (len < self.max_keys).then(|| len + 1);
        self.len.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    /// Takes over an evicted entry's room. It holds one shard's lock at a time.
    fn evict_one(&self, home: usize, now: Time, keep_tripped: Duration) -> bool {
        let victim = (0..self.shards.len()).find_map(|step| {
            self.shards[(home + step) % self.shards.len()].lock().take_victim(now, keep_tripped)
        });
        victim.inspect(|_| self.evicted.increment()).is_some()
    }
}

impl<K: Hash + Eq, H: Keyable> Shard<K, H> {
    fn lists(&self) -> impl Iterator<Item = &List<K, H>> {
        [&self.recent, &self.busy, &self.tripped].into_iter()
    }

    /// Finds an entry, and makes it the most recent.
    fn touch(&mut self, hash: u64, key: &K, now: Time) -> Option<Arc<Entry<K, H>>> {
        if let RawEntryMut::Occupied(mut found) =
            self.recent.raw_entry_mut().from_key_hashed_nocheck(hash, key)
        {
            *found.get_mut() = now;
            found.to_back();
            return Some(Arc::clone(&found.key().0));
        }
        let (slot, _) =
            [&mut self.busy, &mut self.tripped].into_iter().find_map(|list| {
                match list.raw_entry_mut().from_key_hashed_nocheck(hash, key) {
                    RawEntryMut::Occupied(found) => Some(found.remove_entry()),
                    RawEntryMut::Vacant(_) => None,
                }
            })?;
        let entry = Arc::clone(&slot.0);
        self.restore(slot, now);
        Some(entry)
    }

    fn restore(&mut self, slot: Slot<K, H>, now: Time) {
        slot.0.leases.fetch_and(!PINNED, Ordering::AcqRel);
        self.recent.insert(slot, now);
    }

    fn take_victim(&mut self, now: Time, keep_tripped: Duration) -> Option<Slot<K, H>> {
        let expired = |asked: Time| asked + keep_tripped <= now;
        // A handle can also be busy with calls that have no lease, or with a bucket that is filling.
        // Nobody reports the end of that, so one busy entry gets a second look in each search.
        let mut second_look = self.busy.pop_front();
        loop {
            let is_due = self.tripped.front().is_some_and(|(_, &asked)| expired(asked));
            let next = || if is_due { self.tripped.pop_front() } else { self.recent.pop_front() };
            let (slot, asked) = second_look.take().or_else(next)?;
            match slot.0.pin() {
                Activity::Busy => self.busy.insert(slot, asked),
                Activity::Tripped if !expired(asked) => self.tripped.insert(slot, asked),
                _ => return Some(slot),
            };
        }
    }
}

impl<K, H: Keyable> Entry<K, H> {
    pub(super) fn handle(&self, make: &dyn Fn(&K) -> H) -> &H {
        self.handle.get_or_init(|| make(&self.key))
    }

    /// Asks its last lease to report in, and says what evicting it now would lose.
    fn pin(&self) -> Activity {
        if self.leases.fetch_or(PINNED, Ordering::AcqRel) & !PINNED > 0 {
            return Activity::Busy;
        }
        self.handle.get().map_or(Activity::Idle, H::activity)
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, H: Keyable> Entry<K, H> {
    /// Call this under the shard's lock.
    fn lease(self: Arc<Self>) -> Guard<Self> {
        self.leases.fetch_add(1, Ordering::AcqRel);
        Guard::new(self, Ticket::NO_VERDICT)
    }
}

/// A lease is a permit, so that it can follow a call into its body.
impl<K: Hash + Eq + Send + Sync + 'static, H: Keyable> Issuer for Entry<K, H> {
    fn answered(&self, _: &mut Ticket) {}

    fn record(&self, _: &Ticket, _: Verdict) {}

    fn release(&self) {
        if self.leases.fetch_sub(1, Ordering::AcqRel) == PINNED | 1
            && let Some(shard) = self.shard.upgrade()
        {
            let mut shard = shard.lock();
            if let Some((slot, _)) = shard.busy.remove_entry(&self.key) {
                let now = shard.clock.now();
                shard.restore(slot, now);
            }
        }
    }
}

impl<K, H> Borrow<K> for Slot<K, H> {
    fn borrow(&self) -> &K {
        &self.0.key
    }
}

impl<K: Hash, H> Hash for Slot<K, H> {
    fn hash<S: Hasher>(&self, state: &mut S) {
        self.0.key.hash(state);
    }
}

impl<K: Eq, H> PartialEq for Slot<K, H> {
    fn eq(&self, other: &Self) -> bool {
        self.0.key == other.0.key
    }
}

impl<K: Eq, H> Eq for Slot<K, H> {}
