//! The order in which waiters are served, and in which they are shed.

use std::collections::BTreeMap;

use seawall_core::Priority;
use tokio::time::Instant;

/// Of two waiters with one priority, the lesser is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WaiterId {
    /// False for a call that has begun, and has come back for a permit that it gave up.
    pub is_new: bool,
    pub number: u64,
}

/// It keeps a `T` for each waiter. A bulkhead's keeps when it joined.
#[derive(Debug)]
pub struct Line<T = Instant> {
    /// Those of each priority, from the lowest to the highest.
    waiters: [BTreeMap<WaiterId, T>; Priority::ALL.len()],
    newcomers: usize,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Self { waiters: Default::default(), newcomers: 0 }
    }
}

impl<T> Line<T> {
    pub fn insert(&mut self, waiter: WaiterId, priority: Priority, kept: T) {
        self.waiters[priority as usize].insert(waiter, kept);
        self.newcomers += usize::from(waiter.is_new);
    }

    pub fn remove(&mut self, waiter: WaiterId) -> Option<T> {
        let kept = self.waiters.iter_mut().find_map(|waiters| waiters.remove(&waiter))?;
        self.newcomers -= usize::from(waiter.is_new);
        Some(kept)
    }

    /// Only these count against the queue's length, and only these are ever shed for another.
    pub fn newcomers(&self) -> usize {
        self.newcomers
    }

    /// The waiters that a newcomer of this priority would be behind.
    pub fn ahead_of(&self, priority: Priority) -> usize {
        self.waiters[priority as usize..].iter().map(BTreeMap::len).sum()
    }

    pub fn first(&self) -> Option<WaiterId> {
        self.waiters.iter().rev().find_map(|it| it.keys().next()).copied()
    }

    pub fn first_mut(&mut self) -> Option<(Priority, WaiterId, &mut T)> {
        let mut lines = Priority::ALL.into_iter().zip(&mut self.waiters).rev();
        lines
            .find_map(|(priority, it)| it.iter_mut().next().map(|(&id, kept)| (priority, id, kept)))
    }

    pub fn oldest_of(&self, priority: Priority) -> Option<WaiterId> {
        let mut newcomers =
            self.waiters[priority as usize].range(WaiterId { is_new: true, number: 0 }..);
        newcomers.next().map(|(&waiter, _)| waiter)
    }

    /// The newest newcomer of the lowest priority, if that is below this one.
    pub fn last_below(&self, priority: Priority) -> Option<WaiterId> {
        let lower = self.waiters[..priority as usize].iter();
        lower.filter_map(|it| it.keys().next_back()).find(|waiter| waiter.is_new).copied()
    }
}

impl Line {
    /// When the earliest of those joined that are first in their priority.
    pub fn earliest(&self, priority: Priority) -> Option<Instant> {
        self.waiters[priority as usize..].iter().filter_map(|it| it.values().next()).min().copied()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_oldest_to_shed_is_a_newcomer_of_that_priority_and_the_earliest_is_of_any_above() {
        let (mut line, start) = (Line::default(), Instant::now());
        let at = |number| start + Duration::from_secs(number);
        let waiters = [
            (true, Priority::Low),
            (true, Priority::High),
            (false, Priority::Normal),
            (true, Priority::Normal),
        ];
        for (number, (is_new, priority)) in (0..).zip(waiters) {
            line.insert(WaiterId { is_new, number }, priority, at(number));
        }
        assert_eq!(line.oldest_of(Priority::Normal), Some(WaiterId { is_new: true, number: 3 }));
        assert_eq!(
            Priority::ALL.map(|it| line.earliest(it)),
            [Some(at(0)), Some(at(1)), Some(at(1)), None]
        );
    }
}
