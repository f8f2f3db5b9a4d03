//! Counts the calls that have gone unanswered for so long that they are taken to be hung.
//!
//! With no timeout, hung calls keep their permits for ever. If they counted against the learned
//! limit, it could never again admit the healthy calls that it needs to learn from.
//!
//! Calls are counted by generation, so that they read no clock. Everything is `Relaxed`: each call is
//! added to one word, and whichever word holds it when it ends is the one that it is taken from.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU32, AtomicU64};

/// A call is hung once this many generations have begun since its own.
pub(super) const GENERATIONS: u32 = 4;

#[derive(Debug, Default)]
pub(super) struct Unanswered {
    current: AtomicU32,
    /// Each has a generation's number in its upper half, and its unanswered calls in its lower.
    generations: [AtomicU64; GENERATIONS as usize],
    /// It is below zero for a moment if a call ends just as its generation is added.
    hung: AtomicIsize,
}

impl Unanswered {
    pub(super) fn hung(&self) -> usize {
        self.hung.load(Relaxed).try_into().unwrap_or(0)
    }

    /// Returns the call's generation.
    #[inline]
    pub(super) fn add(&self) -> u32 {
        (self.word(self.current.load(Relaxed)).fetch_add(1, Relaxed) >> 32) as u32
    }

    /// Returns whether the call was taken to be hung.
    #[inline]
    pub(super) fn remove(&self, generation: u32) -> bool {
        let leave = |word: u64| (word >> 32 == u64::from(generation)).then(|| word - 1);
        let was_hung = self.word(generation).fetch_update(Relaxed, Relaxed, leave).is_err();
        if was_hung {
            self.hung.fetch_sub(1, Relaxed);
        }
        was_hung
    }

    /// Begins a generation in the oldest one's place. Returns whether any calls are hung. Only
    /// one thread may do this at a time.
    pub(super) fn age(&self) -> bool {
        let next = self.current.load(Relaxed).wrapping_add(1);
        let left = self.word(next).swap(u64::from(next) << 32, Relaxed) as u32;
        self.current.store(next, Relaxed);
        self.hung.fetch_add(left as isize, Relaxed) + left as isize > 0
    }

    #[inline]
    fn word(&self, generation: u32) -> &AtomicU64 {
        &self.generations[(generation % GENERATIONS) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_hung_after_four_generations_and_until_it_ends() {
        let calls = Unanswered::default();
        let old = [(); 3].map(|()| calls.add());
        assert!(!calls.age() && !calls.remove(old[0]));
        let young = calls.add();
        assert_eq!([(); 3].map(|()| calls.age()), [false, false, true]);
        assert_eq!((calls.hung(), calls.remove(old[1]), calls.remove(young)), (2, true, false));
        assert_eq!((calls.age(), calls.hung()), (true, 1));
    }

    #[test]
    fn no_call_is_lost_or_counted_twice_while_generations_pass() {
        let calls = Unanswered::default();
        std::thread::scope(|scope| {
            let thread = scope.spawn(|| (0..50_000).for_each(|_| _ = calls.remove(calls.add())));
            while !thread.is_finished() {
                calls.age();
            }
        });
        assert_eq!(([(); 4].map(|()| calls.age()), calls.hung.load(Relaxed)), ([false; 4], 0));
    }
}
