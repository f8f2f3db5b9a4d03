//! The fallback that repeats the last good answer for a key.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hashlink::LinkedHashMap;
use seawall_core::internal::Sealed;
use seawall_core::internal::sync::Mutex;
use seawall_core::{Outcome, Protocol};
use tokio::time::Instant;

use crate::remedy::Recovery;
use crate::{Failure, FallbackLayer, Remedy, RemedyFor};

/// Enough for a service's hot keys, and small unless the answers are large.
const DEFAULT_CAPACITY: usize = 1024;

/// Long enough for a restart or a failover, and short enough that a change is not hidden for long.
const DEFAULT_MAX_AGE: Duration = Duration::from_secs(5 * 60);

/// Keys share these by hash. A clash only keeps one answer in flight from being stored.
const REMOVAL_SLOTS: u64 = 1024;

/// The kind of fallback that [`FallbackLayer::last_good`] makes: answers of type `T`, by key `K`.
pub struct LastGood<Req, K, T> {
    key: Arc<dyn Fn(&Req) -> K + Send + Sync>,
    capacity: usize,
    max_age: Duration,
    mark: Option<Arc<Mark<T>>>,
    cache: Arc<Cache<K, T>>,
}

struct Cache<K, T> {
    contents: Mutex<Contents<K, T>>,
    /// Counts the removals. `Relaxed`: a call that reads it too early only goes unstored.
    removals: AtomicU64,
}

struct Contents<K, T> {
    /// Least recently used first. The keys come from outside, so the hasher is the keyed one.
    answers: LinkedHashMap<K, Stored<T>, RandomState>,
    /// The number of each slot's last removal, so that a call from before it cannot undo it.
    removed: HashMap<u64, u64>,
}

impl<K: Hash, T> Contents<K, T> {
    fn slot(&self, key: &K) -> u64 {
        self.answers.hasher().hash_one(key) % REMOVAL_SLOTS
    }
}

type Mark<T> = dyn Fn(&mut T, Duration) + Send + Sync;

/// The answer is shared, so that it is cloned and dropped outside the lock.
type Stored<T> = (Arc<T>, Instant);

impl<P: Protocol, Req, K: Hash + Eq, T: Clone> FallbackLayer<P, LastGood<Req, K, T>> {
    /// Answers with the last good response for the request's `key`, if there is one young enough.
    ///
    /// The key must cover all that the answer depends on, including who asks. An error that the
    /// protocol judges a success, such as "not found", removes the stored answer.
    ///
    /// ```
    /// # use seawall_core::Boxed;
    /// # use seawall_fallback::{FallbackLayer, LastGood};
    /// # use std::time::Duration;
    /// # let layer: FallbackLayer<_, LastGood<_, _, String>> =
    /// FallbackLayer::last_good(Boxed::new(), |hotel: &u32| *hotel)
    ///     .capacity(10_000)
    ///     .max_age(Duration::from_secs(60));
    /// ```
    pub fn last_good(protocol: P, key: impl Fn(&Req) -> K + Send + Sync + 'static) -> Self {
        let contents = Contents { answers: LinkedHashMap::default(), removed: HashMap::new() };
        let remedy = LastGood {
            key: Arc::new(key),
            capacity: DEFAULT_CAPACITY,
            max_age: DEFAULT_MAX_AGE,
            mark: None,
            cache: Arc::new(Cache { contents: Mutex::new(contents), removals: AtomicU64::new(0) }),
        };
        Self::with_remedy(protocol, remedy)
    }

    /// The most answers to keep. The least recently used makes way. Default: 1,024.
    #[must_use]
    pub fn capacity(mut self, answers: usize) -> Self {
        self.remedy_mut().capacity = answers;
        self
    }

    /// The oldest answer to serve. Default: 5 minutes.
    #[must_use]
    pub fn max_age(mut self, age: Duration) -> Self {
        self.remedy_mut().max_age = age;
        self
    }

    /// Passes each stored answer, and its age, through `mark` as it is served, so that the caller
    /// can tell it from a fresh one.
    #[must_use]
    pub fn mark_stale(mut self, mark: impl Fn(&mut T, Duration) + Send + Sync + 'static) -> Self {
        self.remedy_mut().mark = Some(Arc::new(mark));
        self
    }
}

impl<Req, K: Hash + Eq, T: Clone> LastGood<Req, K, T> {
    /// Stores the answer, unless its key was removed after its call saw `removals`.
    fn store(&self, key: K, removals: u64, answer: &T) {
        let stored = (Arc::new(answer.clone()), Instant::now());
        let mut contents = self.cache.contents.lock();
        if contents.removed.get(&contents.slot(&key)).is_some_and(|&last| last > removals) {
            return;
        }
        let answers = &mut contents.answers;
        let _replaced = answers.insert(key, stored);
        let _evicted = (answers.len() > self.capacity).then(|| answers.pop_front());
        drop(contents);
    }

    fn remove(&self, key: &K) {
        let mut contents = self.cache.contents.lock();
        let slot = contents.slot(key);
        contents.removed.insert(slot, self.cache.removals.fetch_add(1, Ordering::Relaxed) + 1);
        let _removed = contents.answers.remove(key);
        drop(contents);
    }

    fn load(&self, key: &K) -> Option<(T, Duration)> {
        let (answer, stored_at) = self.cache.contents.lock().answers.to_back(key).cloned()?;
        let age = stored_at.elapsed();
        let mut answer = (age <= self.max_age).then(|| T::clone(&answer))?;
        if let Some(mark) = &self.mark {
            mark(&mut answer, age);
        }
        Some((answer, age))
    }
}

impl<Req, K, T> Sealed for LastGood<Req, K, T> {}

impl<P: Protocol, Req, K: Hash + Eq, T: Clone> Remedy<P> for LastGood<Req, K, T> {
    type Response = T;
    /// The key, and the count of removals as the call began.
    type Note = (K, u64);

    fn observe(
        &self,
        (key, removals): (K, u64),
        outcome: Outcome,
        result: Result<T, P::Error>,
    ) -> Result<T, P::Error> {
        match (outcome, &result) {
            (Outcome::Success, Ok(answer)) => self.store(key, removals, answer),
            (Outcome::Success, Err(_)) => self.remove(&key),
            _ => {}
        }
        result
    }

    fn recover(&self, (key, _): (K, u64), failure: Failure<T, P::Error>) -> Recovery<T, P::Error> {
        match self.load(&key) {
            Some((response, age)) => Recovery::Stored { response, age },
            None => Recovery::Declined(failure.into_result()),
        }
    }
}

impl<P: Protocol, Req, K: Hash + Eq, T: Clone> RemedyFor<P, Req> for LastGood<Req, K, T> {
    fn note(&self, request: &Req) -> (K, u64) {
        ((self.key)(request), self.cache.removals.load(Ordering::Relaxed))
    }
}

impl<Req, K, T> Clone for LastGood<Req, K, T> {
    fn clone(&self) -> Self {
        let (key, cache) = (Arc::clone(&self.key), Arc::clone(&self.cache));
        Self { key, cache, mark: self.mark.clone(), ..*self }
    }
}

seawall_core::__debug_by_name!(LastGood<Req, K, T>);

#[cfg(test)]
mod tests {
    use seawall_core::Boxed;

    use super::*;

    #[test]
    fn the_notes_of_removals_do_not_grow_with_the_keys() {
        let layer = FallbackLayer::<_, LastGood<_, _, ()>>::last_good(Boxed::new(), u32::clone);
        let last_good = &layer.plan.remedy;
        (0..5_000).for_each(|key| last_good.remove(&key));
        assert!(last_good.cache.contents.lock().removed.len() as u64 <= REMOVAL_SLOTS);
    }
}
