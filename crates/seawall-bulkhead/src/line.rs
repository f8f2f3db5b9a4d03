//! The order in which a bulkhead's waiters are served, and in which they are shed.

use std::collections::BTreeMap;

use seawall_core::Priority;
use tokio::time::Instant;

/// Of two waiters with one priority, the lesser is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WaiterId {
    /// False for a call that has begun, and has come back for a permit that it gave up.
    pub(crate) is_new: bool,
    pub(crate) number: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Line {
    /// Those of each priority, from the lowest to the highest, and when they joined.
    waiters: [BTreeMap<WaiterId, Instant>; Priority::ALL.len()],
    newcomers: usize,
}

impl Line {
    pub(crate) fn insert(&mut self, waiter: WaiterId, priority: Priority, joined: Instant) {
        self.waiters[priority as usize].insert(waiter, joined);
        self.newcomers += usize::from(waiter.is_new);
    }

    /// Returns when it joined, if it was in line.
    pub(crate) fn remove(&mut self, waiter: WaiterId) -> Option<Instant> {
        let joined = self.waiters.iter_mut().find_map(|waiters| waiters.remove(&waiter))?;
        self.newcomers -= usize::from(waiter.is_new);
        Some(joined)
    }

    /// Only these count against the queue's length, and only these are ever shed for another.
    pub(crate) fn newcomers(&self) -> usize {
        self.newcomers
    }

    /// The waiters that a newcomer of this priority would be behind.
    pub(crate) fn ahead_of(&self, priority: Priority) -> usize {
        self.waiters[priority as usize..].iter().map(BTreeMap::len).sum()
    }

    /// When the earliest of those joined that are first in their priority.
    pub(crate) fn earliest(&self, priority: Priority) -> Option<Instant> {
        self.waiters[priority as usize..].iter().filter_map(|it| it.values().next()).min().copied()
    }

    pub(crate) fn first(&self) -> Option<WaiterId> {
        self.waiters.iter().rev().find_map(|it| it.keys().next()).copied()
    }

    pub(crate) fn oldest_of(&self, priority: Priority) -> Option<WaiterId> {
        let mut newcomers =
            self.waiters[priority as usize].range(WaiterId { is_new: true, number: 0 }..);
        newcomers.next().map(|(&waiter, _)| waiter)
    }

    /// The newest newcomer of the lowest priority, if that is below this one.
    pub(crate) fn last_below(&self, priority: Priority) -> Option<WaiterId> {
        let lower = self.waiters[..priority as usize].iter();
        lower.filter_map(|it| it.keys().next_back()).find(|waiter| waiter.is_new).copied()
    }
}
