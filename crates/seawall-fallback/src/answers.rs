//! Which answers a fallback keeps: the most recently used, and never an older word over a newer.
//!
//! Calls end in any order, so each is numbered as it starts. An answer is kept only if no later
//! call has answered for its key, and its key has not been removed since it started.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

use hashlink::LinkedHashMap;
use tokio::time::Instant;

/// What is no longer kept shares these by hash. A clash only keeps an answer in flight from being stored.
const SLOTS: u64 = 4096;

/// Numbers calls and removals. `Relaxed`: one that starts after another has returned gets a later number.
#[derive(Debug, Default)]
pub struct Starts(AtomicU64);

/// When a call started. Its answer's age is counted from then, since it may have been read at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Start {
    number: u64,
    /// The time.
    pub at: Instant,
}

impl Starts {
    /// For a call or a removal that starts now.
    pub fn next(&self) -> Start {
        Start { number: self.0.fetch_add(1, Ordering::Relaxed), at: Instant::now() }
    }
}

/// Whatever it gives up is returned, so that a user's value can be dropped outside the lock.
#[derive(Debug)]
pub struct Answers<K, V> {
    /// Least recently used first. The keys come from outside, so the hasher is the keyed one.
    kept: LinkedHashMap<K, Kept<V>, RandomState>,
    weight: usize,
    /// For each slot, the number before which calls are too old to be stored.
    barred: HashMap<u64, u64>,
}

#[derive(Debug)]
struct Kept<V> {
    answer: V,
    start: Start,
    weight: usize,
}

impl<K, V> Default for Answers<K, V> {
    fn default() -> Self {
        Self { kept: LinkedHashMap::default(), weight: 0, barred: HashMap::new() }
    }
}

impl<K: Hash + Eq, V> Answers<K, V> {
    /// The answer for `key`, which becomes the most recently used.
    pub fn get(&mut self, key: &K) -> Option<(&V, Start)> {
        self.kept.to_back(key).map(|kept| (&kept.answer, kept.start))
    }

    /// When the call started whose answer is kept for `key`.
    pub fn start_of(&self, key: &K) -> Option<Start> {
        self.kept.get(key).map(|kept| kept.start)
    }

    /// Keeps `answer`, and returns the one that it replaces. Then [`evict`](Self::evict).
    ///
    /// # Errors
    ///
    /// If something newer is known of `key`.
    pub fn put(&mut self, key: K, start: Start, answer: V, weight: usize) -> Result<Option<V>, V> {
        if self.start_of(&key) > Some(start) || self.is_barred(&key, start) {
            return Err(answer);
        }
        let replaced = self.kept.insert(key, Kept { answer, start, weight });
        self.weight = self.weight + weight - replaced.as_ref().map_or(0, |kept| kept.weight);
        Ok(replaced.map(|kept| kept.answer))
    }

    /// Gives up the least recently used answer, if they weigh more than `most`.
    pub fn evict(&mut self, most: usize) -> Option<(K, V)> {
        let (key, kept) = (self.weight > most).then(|| self.kept.pop_front())??;
        Some(self.let_go(key, kept))
    }

    /// Gives up the answer for `key`. To refuse those that are on their way too, [`bar`](Self::bar) it.
    pub fn remove(&mut self, key: &K) -> Option<(K, V)> {
        let (key, kept) = self.kept.remove_entry(key)?;
        Some(self.let_go(key, kept))
    }

    fn let_go(&mut self, key: K, kept: Kept<V>) -> (K, V) {
        self.weight -= kept.weight;
        self.bar(&key, kept.start);
        (key, kept.answer)
    }

    /// Notes that calls from before `start` are out of date about `name`: a key, or a group of them.
    pub fn bar(&mut self, name: &impl Hash, start: Start) {
        let number = self.barred.entry(self.slot(name)).or_default();
        *number = start.number.max(*number);
    }

    /// Whether the call that began at `start` is out of date about `name`.
    pub fn is_barred(&self, name: &impl Hash, start: Start) -> bool {
        !self.barred.is_empty() && self.barred.get(&self.slot(name)) > Some(&start.number)
    }

    fn slot(&self, name: &impl Hash) -> u64 {
        self.kept.hasher().hash_one(name) % SLOTS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notes_of_removals_do_not_grow_with_the_keys() {
        let (mut answers, starts) = (Answers::<u32, ()>::default(), Starts::default());
        (0..20_000).for_each(|key| answers.bar(&key, starts.next()));
        assert!(answers.barred.len() as u64 <= SLOTS);
    }

    #[test]
    fn an_older_answer_is_refused_even_after_the_newer_has_made_way() {
        let (mut answers, starts) = (Answers::default(), Starts::default());
        let [slow, quick, later] = [(); 3].map(|()| starts.next());
        assert_eq!(answers.put(1, quick, "v2", 3), Ok(None));
        assert_eq!(answers.put(1, slow, "v1", 3), Err("v1"));
        assert_eq!((answers.evict(3), answers.evict(2)), (None, Some((1, "v2"))));
        assert_eq!(answers.put(1, slow, "v1", 3), Err("v1"));
        assert_eq!(answers.put(1, later, "v3", 3), Ok(None));
        assert_eq!(answers.put(1, starts.next(), "v4", 1), Ok(Some("v3")));
        assert_eq!(answers.evict(1), None);
    }
}
