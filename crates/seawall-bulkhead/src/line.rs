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

/// The waiters of each priority, from the lowest to the highest, and when they joined.
#[derive(Debug, Default)]
pub(crate) struct Line([BTreeMap<WaiterId, Instant>; Priority::ALL.len()]);

impl Line {
    pub(crate) fn insert(&mut self, waiter: WaiterId, priority: Priority, joined: Instant) {
        self.0[priority as usize].insert(waiter, joined);
    }

    /// Returns when it joined, if it was in line.
    pub(crate) fn remove(&mut self, waiter: WaiterId) -> Option<Instant> {
        self.0.iter_mut().find_map(|waiters| waiters.remove(&waiter))
    }

    /// The waiters that a newcomer of this priority would be behind.
    pub(crate) fn ahead_of(&self, priority: Priority) -> usize {
        self.0[priority as usize..].iter().map(BTreeMap::len).sum()
    }

    /// When the earliest of those joined that are first in their priority.
    pub(crate) fn earliest(&self, priority: Priority) -> Option<Instant> {
        self.0[priority as usize..].iter().filter_map(|it| it.values().next()).min().copied()
    }

    pub(crate) fn first(&self) -> Option<WaiterId> {
        self.0.iter().rev().find_map(|it| it.keys().next()).copied()
    }

    /// The newest waiter of the lowest of these priorities. One that has begun is never shed for another.
    pub(crate) fn last_of(&self, priorities: &[Priority]) -> Option<WaiterId> {
        let mut lasts = priorities.iter().filter_map(|&it| self.0[it as usize].keys().next_back());
        lasts.find(|waiter| waiter.is_new).copied()
    }
}
