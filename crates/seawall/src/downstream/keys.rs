//! Makes a downstream's keys, and keeps the list of them with what the evicted ones had counted.
//!
//! A key that nobody else holds has been evicted, and can count no more. It is kept until its counts
//! have been added to the rest, in one step under the downstream's lock. So no total ever misses it.

use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;

use seawall_breaker::CircuitBreaker;
use seawall_bulkhead::internal::Client;
use seawall_core::internal::defer_wakes;
use seawall_core::{KeyOf, Keyed};
use seawall_fallback::FallbackCounter;

use super::control::{Control, Update};
use super::{Downstream, DownstreamTotals, Parts, Settings};

/// The list is swept each time that it has grown by one part in this many. That bounds the evicted
/// keys that it holds, and the work for each new key.
const SWEEP_SHARE: usize = 16;

impl Downstream {
    /// A downstream for each key, such as each host, with this one's settings and override. They
    /// follow this one through reloads, and are named `name/key`. The limit and the rates are for
    /// each key. In a pool each is a guest, which borrows shared permits and has no use of a floor.
    ///
    /// A key's [`health`](Self::health), [`events`](Self::events) and [`on_attempt`](Self::on_attempt) cover the
    /// calls of this downstream and all of its keys.
    ///
    /// Each call of this makes downstreams of its own. To have two clients share a key's limit and
    /// breaker, clone the [`Keyed`].
    ///
    /// ```
    /// # use seawall::{Boxed, Downstream, DownstreamLayer};
    /// let shards = Downstream::builder("shards").limit(20).build()?;
    /// let layer = DownstreamLayer::keyed(Boxed::new(), shards.per_key(16, |user: &u64| user % 16));
    /// # Ok::<(), seawall::ConfigError>(())
    /// ```
    pub fn per_key<Req, K>(&self, max_keys: usize, key: impl KeyOf<Req, K>) -> Keyed<Req, K, Self>
    where
        K: Display + Hash + Eq + Clone + Send + Sync + 'static,
    {
        let (parent, overflow) = (self.clone(), self.make_for("(overflow)".to_owned()));
        Keyed::new(max_keys, key, move |key: &K| parent.make_for(key.to_string()))
            .overflow_to(overflow)
    }

    /// The downstreams that [`per_key`](Self::per_key) has made and not evicted, oldest first, each
    /// with its key as text. That of the overflow is `(overflow)`, and two may have the same.
    pub fn keys(&self) -> Vec<(String, Self)> {
        let (keys, _) = defer_wakes(|| self.0.control.lock().keys.list());
        keys.into_iter().map(|key| (key.name, key.downstream)).collect()
    }

    fn make_for(&self, key: String) -> Self {
        let made = defer_wakes(|| self.add_key(key, &mut self.0.control.lock()));
        made.circuit().notify();
        Self(made)
    }

    fn add_key(&self, key: String, control: &mut Control) -> Arc<Parts> {
        let name: Arc<str> = format!("{}/{key}", self.name()).into();
        let Settings { breaker, sizing, rates, shadow, .. } = self.settings();
        let breaker = breaker.build(Arc::clone(&name), CircuitBreaker::builder(""));
        let bulkhead = Client::new(sizing.build_beside(self.bulkhead(), &name));
        let (settings, latencies) =
            (Arc::clone(&self.0.settings.get()), self.0.latencies.for_key());
        let made = Arc::new(Parts::new(
            name,
            settings,
            breaker,
            bulkhead,
            latencies,
            (Arc::clone(&self.0.journal), FallbackCounter::of(self.0.journal.as_owner())),
        ));

        made.circuit().log_to(self.0.journal.key_log());
        let inherited = [
            Some(Update::Rates(rates)),
            shadow.then_some(Update::Shadow(true)),
            control.last_override.map(Update::Override),
        ];
        for update in inherited.iter().flatten() {
            made.apply(update, &mut made.control.lock(), true, &mut Vec::new());
        }
        control.keys.add(key, Self(Arc::clone(&made)));
        made
    }
}

#[derive(Clone)]
pub(super) struct Key {
    pub(super) id: u64,
    pub(super) name: String,
    pub(super) downstream: Downstream,
}

#[derive(Default)]
pub(super) struct KeyList {
    keys: Vec<Key>,
    /// Most downstreams have no keys, and so this is boxed.
    evicted: Option<Box<DownstreamTotals>>,
    made: u64,
    sweep_at: usize,
}

impl KeyList {
    pub(super) fn add(&mut self, name: String, downstream: Downstream) {
        if self.keys.len() >= self.sweep_at {
            self.sweep();
        }
        self.made += 1;
        self.keys.push(Key { id: self.made, name, downstream });
    }

    /// Those that are held, oldest first, and the counts of the rest.
    pub(super) fn list(&mut self) -> (Vec<Key>, DownstreamTotals) {
        self.sweep();
        (self.keys.clone(), self.evicted.as_deref().copied().unwrap_or_default())
    }

    fn sweep(&mut self) {
        self.keys.retain_mut(|Key { downstream, .. }| {
            let is_alone = Arc::strong_count(&downstream.0) == 1;
            // Unlike the count, this also sees all that the last holder did.
            let Some(parts) = is_alone.then(|| Arc::get_mut(&mut downstream.0)).flatten() else {
                return true;
            };
            let evicted = self.evicted.get_or_insert_default();
            **evicted = **evicted + parts.quiet_totals();
            false
        });
        self.sweep_at = self.keys.len() + self.keys.len() / SWEEP_SHARE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicted_keys_wait_to_be_swept_until_they_are_a_sixteenth_of_those_held() {
        let (held, mut list) = (Downstream::new("held"), KeyList::default());
        (0..32).for_each(|_| list.add(String::new(), held.clone()));
        list.sweep();
        let evicted_after_one_more = |_| {
            list.add(String::new(), Downstream::new("evicted"));
            list.keys.len() - 32
        };
        assert_eq!([(); 5].map(evicted_after_one_more), [1, 2, 1, 2, 1]);
    }
}
