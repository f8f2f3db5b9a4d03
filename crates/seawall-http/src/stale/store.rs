//! The stored answers, bounded in bytes.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use hashlink::LinkedHashSet;
use http::{HeaderMap, HeaderName};
use seawall_core::internal::sync::Mutex;
use tokio::time::Instant;

use super::entry::Entry;

/// Targets share these by hash. A clash only keeps one answer in flight from being stored.
const INVALIDATION_SLOTS: usize = 4096;

/// A GET in flight.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "a hidden public type holds it")]
pub struct Call {
    pub(super) target: String,
    pub(super) headers: HeaderMap,
    pub(super) started: Instant,
    /// Its place in the order of calls and invalidations.
    sequence: u64,
}

impl Call {
    pub(super) fn url(&self) -> &str {
        self.target.lines().next().unwrap_or_default()
    }

    pub(super) fn size(&self) -> usize {
        self.target.len()
            + self
                .headers
                .iter()
                .map(|(name, value)| name.as_str().len() + value.len())
                .sum::<usize>()
    }
}

/// The values that a request has for some headers, in a form in which no two differ only by where
/// one value ends, and an absent header is not an empty one.
type Variant = Arc<[u8]>;

#[derive(Default)]
pub(super) struct ResponseCache {
    /// `Relaxed`: a call that starts after an invalidation has returned gets a later number.
    sequence: AtomicU64,
    /// The bytes held by answers that are still streaming. `Relaxed`: it guards no other data.
    pub(super) streaming: AtomicUsize,
    shelves: Mutex<Shelves>,
}

#[derive(Default)]
struct Shelves {
    targets: HashMap<Arc<str>, Target>,
    /// Least recently used first.
    order: LinkedHashSet<(Arc<str>, Variant), RandomState>,
    bytes: usize,
    /// When each slot's targets were last invalidated, so that a slow answer from before then
    /// cannot bring back what was removed.
    invalidated: HashMap<usize, u64>,
}

/// The answers for one target. They all have the same selectors.
struct Target {
    selectors: Vec<HeaderName>,
    variants: HashMap<Variant, Detached>,
}

struct Detached {
    entry: Arc<Entry>,
    sequence: u64,
    size: usize,
}

impl ResponseCache {
    pub(super) fn begin(&self, target: String, headers: HeaderMap) -> Call {
        Call { target, headers, started: Instant::now(), sequence: self.next() }
    }

    pub(super) fn get(&self, call: &Call) -> Option<Arc<Entry>> {
        let mut shelves = self.shelves.lock();
        let key = shelves.key_of(call)?;
        shelves.order.to_back(&key);
        Some(Arc::clone(&shelves.targets[&key.0].variants.get(&key.1)?.entry))
    }

    pub(super) fn put(&self, call: &Call, entry: Entry, max_bytes: usize) {
        let variant = variant(&entry.selectors, &call.headers);
        let size = entry.size() + call.target.len() + variant.len();
        let mut shelves = self.shelves.lock();
        if shelves.is_superseded(call) {
            return;
        }
        match shelves.targets.get(call.target.as_str()) {
            Some(target) if target.selectors != entry.selectors => shelves.remove_all(&call.target),
            _ => shelves.remove_for(call),
        }
        if size > max_bytes {
            return;
        }
        while shelves.bytes > max_bytes - size
            && let Some(oldest) = shelves.order.front().cloned()
        {
            shelves.remove(&oldest);
        }

        let slot = shelves.targets.entry(call.target.as_str().into());
        let key = (Arc::clone(slot.key()), Arc::clone(&variant));
        let new_target = || Target { selectors: entry.selectors.clone(), variants: HashMap::new() };
        let variants = &mut slot.or_insert_with(new_target).variants;
        variants
            .insert(variant, Detached { entry: Arc::new(entry), sequence: call.sequence, size });
        shelves.order.insert(key);
        shelves.bytes += size;
    }

    /// Removes the answer that `call` would get.
    pub(super) fn forget(&self, call: &Call) {
        let mut shelves = self.shelves.lock();
        shelves.remove_for(call);
        shelves.bar_earlier_calls(&call.target, call.sequence);
    }

    /// Removes every answer for `target`.
    pub(super) fn invalidate(&self, target: &str) {
        let mut shelves = self.shelves.lock();
        shelves.remove_all(target);
        shelves.bar_earlier_calls(target, self.next());
    }

    fn next(&self) -> u64 {
        self.sequence.fetch_add(1, Ordering::Relaxed)
    }
}

impl Shelves {
    fn key_of(&self, call: &Call) -> Option<(Arc<str>, Variant)> {
        let (name, target) = self.targets.get_key_value(call.target.as_str())?;
        Some((Arc::clone(name), variant(&target.selectors, &call.headers)))
    }

    fn slot(&self, target: &str) -> usize {
        self.targets.hasher().hash_one(target) as usize % INVALIDATION_SLOTS
    }

    fn bar_earlier_calls(&mut self, target: &str, sequence: u64) {
        let latest = self.invalidated.entry(self.slot(target)).or_default();
        *latest = sequence.max(*latest);
    }

    /// Whether the store has heard something newer about this target than `call` can tell it.
    fn is_superseded(&self, call: &Call) -> bool {
        let stored = self.key_of(call).and_then(|key| self.targets[&key.0].variants.get(&key.1));
        let invalidated = self.invalidated.get(&self.slot(&call.target)).copied();
        stored.map(|stored| stored.sequence).max(invalidated) > Some(call.sequence)
    }

    fn remove_for(&mut self, call: &Call) {
        if let Some(key) = self.key_of(call) {
            self.remove(&key);
        }
    }

    fn remove_all(&mut self, target: &str) {
        let Some((name, target)) = self.targets.remove_entry(target) else { return };
        for (variant, shelved) in target.variants {
            self.order.remove(&(Arc::clone(&name), variant));
            self.bytes -= shelved.size;
        }
    }

    fn remove(&mut self, key: &(Arc<str>, Variant)) {
        self.order.remove(key);
        let Some(Target { variants, .. }) = self.targets.get_mut(&key.0) else { return };
        self.bytes -= variants.remove(&key.1).map_or(0, |shelved| shelved.size);
        // A target that once had many variants must not keep the room for them uncounted.
        variants.shrink_to(variants.len() * 2);
        if variants.is_empty() {
            self.targets.remove(&key.0);
        }
    }
}

fn variant(selectors: &[HeaderName], request: &HeaderMap) -> Variant {
    // Neither separator is legal in a header's value.
    let mut bytes = Vec::new();
    for name in selectors {
        for value in request.get_all(name) {
            bytes.extend_from_slice(value.as_bytes());
            bytes.push(b'\n');
        }
        bytes.push(0);
    }
    bytes.into()
}
