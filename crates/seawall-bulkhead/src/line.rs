//! The order in which a bulkhead's waiters are served, and in which they are shed.

use std::collections::BTreeSet;

use seawall_core::Priority;

/// Of two waiters with one priority, the lesser is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct WaiterId {
    /// False for a call that has begun, and has come back for a permit that it gave up.
    pub(crate) is_new: bool,
    pub(crate) number: u64,
}

/// The waiters of each priority, from the lowest to the highest.
#[derive(Debug, Default)]
pub(crate) struct Line([BTreeSet<WaiterId>; Priority::ALL.len()]);

impl Line {
    pub(crate) fn insert(&mut self, waiter: WaiterId, priority: Priority) {
        self.0[priority as usize].insert(waiter);
    }

    /// Returns whether it was in line.
    pub(crate) fn remove(&mut self, waiter: WaiterId) -> bool {
        self.0.iter_mut().any(|waiters| waiters.remove(&waiter))
    }

    /// The waiters that a newcomer of this priority would be behind.
    pub(crate) fn ahead_of(&self, priority: Priority) -> usize {
        self.0[priority as usize..].iter().map(BTreeSet::len).sum()
    }

    pub(crate) fn first(&self) -> Option<WaiterId> {
        self.0.iter().rev().find_map(BTreeSet::first).copied()
    }

    /// The newest waiter of the lowest of these priorities. One that has begun is never shed for another.
    pub(crate) fn last_of(&self, priorities: &[Priority]) -> Option<WaiterId> {
        let mut lasts = priorities.iter().filter_map(|&it| self.0[it as usize].last());
        lasts.find(|waiter| waiter.is_new).copied()
    }
}
