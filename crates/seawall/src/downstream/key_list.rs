//! The keys that a downstream has made, and what the evicted ones had counted.
//!
//! A key that nobody else holds has been evicted, and can count no more. It is kept until its counts
//! have been added to the rest, in one step under the downstream's lock. So no total ever misses it.

use std::sync::Arc;

use super::{Downstream, DownstreamTotals};

/// The list is swept each time that it has grown by one part in this many. That bounds the evicted
/// keys that it holds, and the work for each new key.
const SWEEP_SHARE: usize = 16;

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
