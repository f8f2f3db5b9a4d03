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

use super::claim::Holder;
use super::{Activity, Keyable};
use crate::Verdict;
use crate::internal::sync::{AtomicU32, AtomicUsize, Counter, Mutex, Ordering};
use crate::internal::{AtomicTime, Clock, Issuer, Ticket, Time};

/// Enough that threads rarely meet. A lookup that finds no room visits them all.
const MAX_SHARDS: usize = 16;

/// Recency is kept by shard, and means little in one with fewer keys than this.
const MIN_KEYS_PER_SHARD: usize = 16;

/// Set in an entry's count of releases while it is on the busy list.
const PINNED: u32 = 1;
/// The counts of claims and releases go up in steps of this, and wrap.
const ONE: u32 = PINNED << 1;

pub(super) struct KeyMap<K, H> {
    /// Keyed at random, so that nobody can choose keys that collide.
    hasher: RandomState,
    shards: Vec<Arc<Shard<K, H>>>,
    /// The entries, and the room taken for those about to be added. `Relaxed`: it guards no data.
    len: AtomicUsize,
    max_keys: usize,
    evicted: Counter,
    clock: Clock,
}

/// Entries in the order that they were last asked for.
type List<K, H> = LinkedHashMap<Slot<K, H>, (), RandomState>;

struct Shard<K, H> {
    lists: Mutex<Lists<K, H>>,
    clock: Clock,
}

struct Lists<K, H> {
    /// Those not known to be pinned.
    recent: List<K, H>,
    /// Those found with calls in flight. The next call to end moves one back.
    busy: List<K, H>,
    /// Those found with a breaker that is not closed.
    tripped: List<K, H>,
}

pub(super) struct Entry<K, H> {
    key: K,
    /// Made after the entry is in place, so that the user's closure runs once and under no lock.
    handle: OnceLock<H>,
    /// Used only under the shard's lock, so a claim takes no atomic write of its own.
    claims: AtomicU32,
    /// `AcqRel`, so that whoever sees it level with `claims` also sees what the last call did to the handle.
    releases: AtomicU32,
    /// When its last call ended, if it was tripped then, and otherwise never.
    tripped_at: AtomicTime,
    shard: Weak<Shard<K, H>>,
}

/// An entry that hashes and compares as its key.
struct Slot<K, H>(Arc<Entry<K, H>>);

impl<K: Hash + Eq + Clone + Send + Sync + 'static, H: Keyable> KeyMap<K, H> {
    pub(super) fn new(max_keys: usize) -> Self {
        let (hasher, clock) = (RandomState::new(), Clock::start());
        let list = || List::with_hasher(hasher.clone());
        let lists = || Lists { recent: list(), busy: list(), tripped: list() };
        let shard = |_| Arc::new(Shard { lists: Mutex::new(lists()), clock });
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

    /// The key's entry, which must be released, or the key back if there is no room for it.
    #[inline]
    pub(super) fn claim(&self, key: K, keep_tripped: Duration) -> Result<Arc<Entry<K, H>>, K> {
        let mut hasher = self.hasher.build_hasher();
        key.hash(&mut hasher);
        #[allow(clippy::manual_hash_one, reason = "`hash_one` is not inlined")]
        let hash = hasher.finish();
        let found =
            self.shards[shard_index(hash, self.shards.len())].lists.lock().claim(hash, &key);
        found.map_or_else(|| self.add(hash, key, keep_tripped), Ok)
    }

    #[inline(never)]
    fn add(&self, hash: u64, key: K, keep_tripped: Duration) -> Result<Arc<Entry<K, H>>, K> {
        let home = shard_index(hash, self.shards.len());
        let has_room = self.take_free_room() || self.evict_one(home, keep_tripped);
        let mut shard = self.shards[home].lists.lock();
        if let Some(entry) = shard.claim(hash, &key) {
            // Another thread added it meanwhile.
            self.len.fetch_sub(has_room.into(), Ordering::Relaxed);
            return Ok(entry);
        }
        if !has_room {
            return Err(key);
        }
        let entry = Arc::new(Entry {
            key,
            handle: OnceLock::new(),
            claims: AtomicU32::new(ONE),
            releases: AtomicU32::new(0),
            tripped_at: AtomicTime::new(Time::NEVER),
            shard: Arc::downgrade(&self.shards[home]),
        });
        shard.recent.insert(Slot(Arc::clone(&entry)), ());
        Ok(entry)
    }

    pub(super) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<H>
    where
        K: Borrow<Q>,
    {
        let hash = self.hasher.hash_one(key);
        let shard = self.shards[shard_index(hash, self.shards.len())].lists.lock();
        let is_key = |slot: &Slot<K, H>| slot.0.key.borrow() == key;
        let (Slot(entry), _) =
            shard.each().find_map(|list| list.raw_entry().from_hash(hash, is_key))?;
        entry.handle.get().cloned()
    }

    pub(super) fn handles(&self) -> Vec<(K, H)> {
        let mut entries = Vec::new();
        for shard in &self.shards {
            entries.extend(
                shard.lists.lock().each().flat_map(List::keys).map(|slot| Arc::clone(&slot.0)),
            );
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

    fn take_free_room(&self) -> bool {
        let add = |len| (len < self.max_keys).then(|| len + 1);
        self.len.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    /// Takes over an evicted entry's room. It holds one shard's lock at a time.
    fn evict_one(&self, home: usize, keep_tripped: Duration) -> bool {
        let now = self.clock.now();
        let victim = (0..self.shards.len()).find_map(|step| {
            self.shards[(home + step) % self.shards.len()]
                .lists
                .lock()
                .take_victim(now, keep_tripped)
        });
        victim.inspect(|_| self.evicted.increment()).is_some()
    }
}

impl<K: Hash + Eq, H: Keyable> Lists<K, H> {
    fn each(&self) -> impl Iterator<Item = &List<K, H>> {
        [&self.recent, &self.busy, &self.tripped].into_iter()
    }

    /// Finds an entry, makes it the most recent, and adds a claim to it.
    #[inline]
    fn claim(&mut self, hash: u64, key: &K) -> Option<Arc<Entry<K, H>>> {
        let entry = match self.recent.raw_entry_mut().from_key_hashed_nocheck(hash, key) {
            RawEntryMut::Occupied(mut found) => {
                let entry = Arc::clone(&found.key().0);
                found.to_back();
                entry
            }
            RawEntryMut::Vacant(_) => self.find_pinned(hash, key)?,
        };
        let claims = entry.claims.load(Ordering::Relaxed);
        entry.claims.store(claims.wrapping_add(ONE), Ordering::Relaxed);
        Some(entry)
    }

    #[inline(never)]
    fn find_pinned(&mut self, hash: u64, key: &K) -> Option<Arc<Entry<K, H>>> {
        let (slot, ()) =
            [&mut self.busy, &mut self.tripped].into_iter().find_map(|list| {
                match list.raw_entry_mut().from_key_hashed_nocheck(hash, key) {
                    RawEntryMut::Occupied(found) => Some(found.remove_entry()),
                    RawEntryMut::Vacant(_) => None,
                }
            })?;
        let entry = Arc::clone(&slot.0);
        self.restore(slot);
        Some(entry)
    }

    fn restore(&mut self, slot: Slot<K, H>) {
        slot.0.releases.fetch_and(!PINNED, Ordering::AcqRel);
        self.recent.insert(slot, ());
    }

    fn take_victim(&mut self, now: Time, keep_tripped: Duration) -> Option<Slot<K, H>> {
        let expired = |Slot(entry): &Slot<K, H>| {
            entry.tripped_at.set(entry.tripped_at.get().min(now));
            entry.tripped_at.get() + keep_tripped <= now
        };
        // A handle can also be busy with calls that have no claim, or with a bucket that is filling.
        // Nobody reports the end of that, so one busy entry gets a second look in each search.
        let mut second_look = self.busy.pop_front();
        loop {
            let is_due = self.tripped.front().is_some_and(|(slot, ())| expired(slot));
            let next = || if is_due { self.tripped.pop_front() } else { self.recent.pop_front() };
            let (slot, ()) = second_look.take().or_else(next)?;
            match slot.0.pin() {
                Activity::Busy => self.busy.insert(slot, ()),
                Activity::Tripped if !expired(&slot) => self.tripped.insert(slot, ()),
                _ => return Some(slot),
            };
        }
    }
}

impl<K, H: Keyable> Entry<K, H> {
    pub(super) fn key(&self) -> &K {
        &self.key
    }

    /// Asks the next call that ends to report in, and says what evicting it now would lose.
    fn pin(&self) -> Activity {
        let releases = self.releases.fetch_or(PINNED, Ordering::AcqRel) & !PINNED;
        if releases != self.claims.load(Ordering::Relaxed) {
            return Activity::Busy;
        }
        self.handle.get().map_or(Activity::Idle, H::activity)
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, H: Keyable> Holder<H> for Entry<K, H> {
    fn cell(&self) -> &OnceLock<H> {
        &self.handle
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, H: Keyable> Issuer for Entry<K, H> {
    fn answered(&self, _: &mut Ticket) {}

    fn record(&self, _: &Ticket, _: Verdict) {}

    fn release(&self) {
        let is_tripped = self.handle.get().is_some_and(H::may_be_tripped);
        self.tripped_at.set(if is_tripped { self.now() } else { Time::NEVER });
        if self.releases.fetch_add(ONE, Ordering::AcqRel) & PINNED != 0 {
            self.unpin();
        }
    }
}

impl<K: Hash + Eq, H: Keyable> Entry<K, H> {
    #[cold]
    fn now(&self) -> Time {
        self.shard.upgrade().map_or(Time::NEVER, |shard| shard.clock.now())
    }

    #[cold]
    fn unpin(&self) {
        if let Some(shard) = self.shard.upgrade() {
            let mut shard = shard.lists.lock();
            shard
                .busy
                .remove_entry(&self.key)
                .into_iter()
                .for_each(|(slot, ())| shard.restore(slot));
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

/// The tables use a hash's lowest and highest bits, so this takes some from the middle.
#[inline]
fn shard_index(hash: u64, shards: usize) -> usize {
    ((hash >> 32) as u16 as usize * shards) >> u16::BITS
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_are_spread_evenly_over_the_shards() {
        let mut counts = [0; MAX_SHARDS];
        (0..1 << 16).for_each(|middle: u64| counts[shard_index(middle << 32, MAX_SHARDS)] += 1);
        assert_eq!(counts, [(1 << 16) / MAX_SHARDS; MAX_SHARDS]);
    }
}
