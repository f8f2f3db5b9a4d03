//! The fallback that repeats the last good answer for a key.

use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::Sealed;
use seawall_core::internal::sync::Mutex;
use seawall_core::{Outcome, Protocol};

use crate::answers::{Answers, Start, Starts};
use crate::remedy::Recovery;
use crate::{Failure, FallbackLayer, Remedy, RemedyFor};

/// Enough for a service's hot keys, and small unless the answers are large.
const DEFAULT_CAPACITY: usize = 1024;

/// Long enough for a restart or a failover, and short enough that a change is not hidden for long.
const DEFAULT_MAX_AGE: Duration = Duration::from_secs(5 * 60);

/// The kind of fallback that [`FallbackLayer::last_good`] makes: answers of type `T`, by key `K`.
pub struct LastGood<Req, K, T> {
    key: Arc<dyn Fn(&Req) -> K + Send + Sync>,
    capacity: usize,
    max_age: Duration,
    mark: Option<Arc<Mark<T>>>,
    cache: Arc<Cache<K, T>>,
}

struct Cache<K, T> {
    /// Each is shared, so that it is cloned outside the lock.
    answers: Mutex<Answers<K, Arc<T>>>,
    starts: Starts,
}

type Mark<T> = dyn Fn(&mut T, Duration) + Send + Sync;

impl<P: Protocol, Req, K: Hash + Eq, T: Clone> FallbackLayer<P, LastGood<Req, K, T>> {
    /// Answers with the last good response for the request's `key`, if there is one young enough.
    ///
    /// The key must cover all that the answer depends on, including who asks. An error that the
    /// protocol judges a success, such as "not found", removes the stored answer. Of two answers that
    /// overlap, the one whose call started later is kept.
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
        let remedy = LastGood {
            key: Arc::new(key),
            capacity: DEFAULT_CAPACITY,
            max_age: DEFAULT_MAX_AGE,
            mark: None,
            cache: Arc::new(Cache { answers: Mutex::default(), starts: Starts::default() }),
        };
        Self::with_remedy(protocol, remedy)
    }

    /// The most answers to keep. The least recently used makes way. Default: 1,024.
    #[must_use]
    pub fn capacity(mut self, answers: usize) -> Self {
        self.remedy_mut().capacity = answers;
        self
    }

    /// The oldest answer to serve, counted from the start of its call. Default: 5 minutes.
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
    fn store(&self, key: K, start: Start, answer: &T) {
        let answer = Arc::new(answer.clone());
        let mut answers = self.cache.answers.lock();
        let _replaced = answers.put(key, start, answer, 1);
        let _evicted = answers.evict(self.capacity);
        drop(answers);
    }

    fn remove(&self, key: &K) {
        let mut answers = self.cache.answers.lock();
        answers.bar(key, self.cache.starts.next());
        let _removed = answers.remove(key);
        drop(answers);
    }

    fn load(&self, key: &K) -> Option<(T, Duration)> {
        let shared = |(answer, start): (&Arc<T>, Start)| (Arc::clone(answer), start);
        let (answer, start) = self.cache.answers.lock().get(key).map(shared)?;
        let age = start.at.elapsed();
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
    type Note = (K, Start);

    fn observe(
        &self,
        (key, start): (K, Start),
        outcome: Outcome,
        result: Result<T, P::Error>,
    ) -> Result<T, P::Error> {
        match (outcome, &result) {
            (Outcome::Success, Ok(answer)) => self.store(key, start, answer),
            (Outcome::Success, Err(_)) => self.remove(&key),
            _ => {}
        }
        result
    }

    fn recover(
        &self,
        (key, _): (K, Start),
        failure: Failure<T, P::Error>,
    ) -> Recovery<T, P::Error> {
        match self.load(&key) {
            Some((response, age)) => Recovery::Stored { response, age },
            None => Recovery::Declined(failure.into_result()),
        }
    }
}

impl<P: Protocol, Req, K: Hash + Eq, T: Clone> RemedyFor<P, Req> for LastGood<Req, K, T> {
    fn note(&self, request: &Req) -> (K, Start) {
        ((self.key)(request), self.cache.starts.next())
    }
}

impl<Req, K, T> Clone for LastGood<Req, K, T> {
    fn clone(&self) -> Self {
        let (key, cache) = (Arc::clone(&self.key), Arc::clone(&self.cache));
        Self { key, cache, mark: self.mark.clone(), ..*self }
    }
}

seawall_core::__debug_by_name!(LastGood<Req, K, T>);
