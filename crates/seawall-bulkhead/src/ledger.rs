//! Who waits, and who has borrowed: all that a bulkhead cannot decide with its gauge alone.
//!
//! The bulkheads of a pool share one ledger. A lone bulkhead has its own, with nothing to lend.

use std::sync::Arc;
use std::task::Waker;

use hashlink::{LinkedHashMap, LinkedHashSet};
use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{WatcherId, Watchers};

use crate::gauge::{MAX_IN_FLIGHT, WAITING, WATCHED};
use crate::limiter::Limiter;

/// A bulkhead's address, which is stable while its [`Line`] keeps it alive.
type Id = usize;

/// A waiter's place in its bulkhead's line. One that is no longer there has been given a permit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct WaiterId(u64);

/// Between operations, nobody waits for a permit that they could have.
#[derive(Debug, Default)]
pub(crate) struct Ledger {
    /// The permits that any of the bulkheads may borrow.
    shared: usize,
    /// The sum of the bulkheads' excess. An excess changes only under this ledger's lock.
    borrowed: usize,
    /// Made when first needed, since most bulkheads never have a waiter.
    waiting: Option<Box<Waiting>>,
    /// Those to wake once the lock is released.
    woken: Vec<Waker>,
}

#[derive(Debug, Default)]
struct Waiting {
    lines: LinkedHashMap<Id, Line>,
    /// The lines that want a shared permit. They take turns, so a long one cannot starve a short one.
    turns: LinkedHashSet<Id>,
    places_issued: u64,
    /// The callers parked on an unready service. They are woken together when any of their bulkheads
    /// may have filled, and those whose own has not park again.
    watchers: Watchers,
}

/// Never empty.
struct Line {
    bulkhead: Arc<Limiter>,
    waiters: LinkedHashMap<WaiterId, Option<Waker>>,
}

seawall_core::__debug_by_name!(Line);

impl Ledger {
    /// Runs `act` under the lock. Then, with the lock released, wakes whom it concerns.
    pub(crate) fn with<T>(ledger: &Mutex<Self>, act: impl FnOnce(&mut Self) -> T) -> T {
        let mut ledger = ledger.lock();
        let was_lending = ledger.is_lending();
        let output = act(&mut ledger);
        if was_lending && !ledger.is_lending() {
            ledger.wake_watchers();
        }
        let woken = std::mem::take(&mut ledger.woken);
        drop(ledger);
        woken.into_iter().for_each(Waker::wake);
        output
    }

    pub(crate) fn shared(&self) -> usize {
        self.shared
    }

    pub(crate) fn borrowed(&self) -> usize {
        self.borrowed
    }

    pub(crate) fn set_shared(&mut self, shared: usize) {
        self.shared = shared;
        self.lend();
    }

    /// The most calls that `bulkhead` could hold.
    pub(crate) fn reach(&self, bulkhead: &Limiter) -> usize {
        bulkhead.ceiling().min(bulkhead.floor().saturating_add(self.shared))
    }

    pub(crate) fn waiting(&self, bulkhead: &Limiter) -> usize {
        let line = self.waiting.as_ref().and_then(|waiting| waiting.lines.get(&id(bulkhead)));
        line.map_or(0, |line| line.waiters.len())
    }

    pub(crate) fn has_room(&self, bulkhead: &Limiter) -> bool {
        let reading = bulkhead.gauge.read();
        reading.has_own_free() || self.can_lend(bulkhead, reading.in_flight())
    }

    /// Takes a permit if one is free: the bulkhead's own, or else a shared one.
    pub(crate) fn take(&mut self, bulkhead: &Limiter) -> bool {
        let gauge = &bulkhead.gauge;
        let taken =
            gauge.add_if(|now| now.has_own_free() || self.can_lend(bulkhead, now.in_flight()));
        self.borrowed += usize::from(taken.is_ok_and(|before| !before.has_own_free()));
        taken.is_ok()
    }

    /// Frees a permit, a borrowed one first.
    pub(crate) fn give_back(&mut self, bulkhead: &Limiter) {
        let before = bulkhead.gauge.remove_if(|_| true);
        self.borrowed -= usize::from(before.is_ok_and(|before| before.excess() > 0));
        self.serve(bulkhead);
    }

    /// Applies a change of `bulkhead`'s floor or ceiling.
    pub(crate) fn resize(&mut self, bulkhead: &Limiter) {
        let (before, after) = bulkhead.gauge.resize(bulkhead.floor(), bulkhead.ceiling());
        self.borrowed = self.borrowed - before.excess() + after.excess();
        self.serve(bulkhead);
        self.tell_watchers(bulkhead);
    }

    pub(crate) fn join(&mut self, bulkhead: &Arc<Limiter>) -> WaiterId {
        let waiting = self.waiting.get_or_insert_default();
        waiting.places_issued += 1;
        let place = WaiterId(waiting.places_issued);
        let new_line = || Line { bulkhead: Arc::clone(bulkhead), waiters: LinkedHashMap::new() };
        waiting.lines.entry(id(bulkhead)).or_insert_with(new_line).waiters.insert(place, None);
        bulkhead.gauge.set(WAITING, true);
        // A permit that was freed just before the flag was set did not come by way of this lock.
        self.serve(bulkhead);
        place
    }

    /// Where the waiter's waker is kept, or `None` if it has been given a permit.
    pub(crate) fn waker(
        &mut self,
        bulkhead: &Limiter,
        place: WaiterId,
    ) -> Option<&mut Option<Waker>> {
        self.waiting.as_mut()?.lines.get_mut(&id(bulkhead))?.waiters.get_mut(&place)
    }

    /// Takes a waiter out of line, and returns its waker. `None` if it has been given a permit.
    pub(crate) fn leave(&mut self, bulkhead: &Limiter, place: WaiterId) -> Option<Option<Waker>> {
        let waiting = self.waiting.as_mut()?;
        let waiters = &mut waiting.lines.get_mut(&id(bulkhead))?.waiters;
        let waker = waiters.remove(&place)?;
        if waiters.is_empty() {
            waiting.lines.remove(&id(bulkhead));
            waiting.turns.remove(&id(bulkhead));
            bulkhead.gauge.set(WAITING, false);
        }
        Some(waker)
    }

    /// Has `waker` woken when `bulkhead` fills. Returns the waker that it replaces.
    pub(crate) fn park(
        &mut self,
        bulkhead: &Limiter,
        watcher: &mut WatcherId,
        waker: Waker,
    ) -> Option<Waker> {
        bulkhead.gauge.set(WATCHED, true);
        self.waiting.get_or_insert_default().watchers.insert(watcher, waker)
    }

    pub(crate) fn unpark(&mut self, watcher: &WatcherId) -> Option<Waker> {
        self.waiting.as_mut()?.watchers.remove(watcher)
    }

    /// Wakes the watchers if `bulkhead` is full, and lets its calls bypass the lock once there are none.
    pub(crate) fn tell_watchers(&mut self, bulkhead: &Limiter) {
        if !bulkhead.gauge.read().has(WATCHED) {
            return;
        }
        if !self.has_room(bulkhead) {
            self.wake_watchers();
        }
        if self.waiting.as_ref().is_none_or(|waiting| waiting.watchers.is_empty()) {
            bulkhead.gauge.set(WATCHED, false);
        }
    }

    fn wake_watchers(&mut self) {
        if let Some(waiting) = &mut self.waiting {
            self.woken.extend(waiting.watchers.take_all());
        }
    }

    fn is_lending(&self) -> bool {
        self.borrowed < self.shared
    }

    fn can_lend(&self, bulkhead: &Limiter, in_flight: usize) -> bool {
        self.is_lending() && in_flight < bulkhead.ceiling().min(MAX_IN_FLIGHT)
    }

    /// Hands `bulkhead`'s free permits to its waiters, and free shared ones to anybody's.
    fn serve(&mut self, bulkhead: &Limiter) {
        while bulkhead.gauge.read().has_own_free() && self.serve_first(bulkhead) {}
        self.ask_for_turn(bulkhead);
        self.lend();
    }

    fn lend(&mut self) {
        while self.is_lending()
            && let Some(waiting) = &mut self.waiting
            && let Some(id) = waiting.turns.pop_front()
        {
            // A line that is at its ceiling drops out here, and asks again when a call of its ends.
            let bulkhead = Arc::clone(&waiting.lines[&id].bulkhead);
            if self.serve_first(&bulkhead) {
                self.ask_for_turn(&bulkhead);
            }
        }
    }

    fn ask_for_turn(&mut self, bulkhead: &Limiter) {
        if let Some(waiting) = &mut self.waiting
            && waiting.lines.contains_key(&id(bulkhead))
            && !waiting.turns.contains(&id(bulkhead))
        {
            waiting.turns.insert(id(bulkhead));
        }
    }

    /// Gives a permit to the first in `bulkhead`'s line, if there is both.
    fn serve_first(&mut self, bulkhead: &Limiter) -> bool {
        let line = self.waiting.as_ref().and_then(|waiting| waiting.lines.get(&id(bulkhead)));
        let Some((&place, _)) = line.and_then(|line| line.waiters.front()) else { return false };
        let served = self.take(bulkhead);
        if served {
            let waker = self.leave(bulkhead, place).flatten();
            self.woken.extend(waker);
        }
        served
    }
}

fn id(bulkhead: &Limiter) -> Id {
    std::ptr::from_ref(bulkhead).addr()
}
