//! Who waits, and who has borrowed: all that a bulkhead cannot decide with its gauge alone.
//!
//! The bulkheads of a pool share one ledger. A lone bulkhead has its own, with nothing to lend.

use std::collections::HashMap;
use std::sync::Arc;
use std::task::Waker;

use hashlink::{DefaultHashBuilder, LinkedHashMap, LinkedHashSet};
use seawall_core::Priority;
use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{WatcherId, Watchers, wake};
use tokio::time::Instant;

use crate::codel::Ahead;
use crate::gauge::{Gauge, MAX_IN_FLIGHT, WAITING, WATCHED};
use crate::line::{Line, WaiterId};

/// The address of a bulkhead's gauge, which is stable while its [`Queue`] keeps it alive.
type Id = usize;

/// A waiter is in its bulkhead's line exactly while it is `Waiting`.
#[derive(Debug)]
pub(crate) enum WaiterState {
    Waiting(Option<Waker>),
    /// A permit has been taken for it.
    Granted,
    /// It was taken out of line with no permit.
    Shed,
}

/// Between operations, nobody waits for a permit that they could have.
#[derive(Default)]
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

seawall_core::__debug_by_name!(Ledger);

#[derive(Default)]
struct Waiting {
    /// Every waiter, from when it joins until it leaves.
    waiters: HashMap<WaiterId, WaiterState, DefaultHashBuilder>,
    ids_issued: u64,
    lines: LinkedHashMap<Id, Queue>,
    /// The lines that want a shared permit. They take turns, so a long one cannot starve a short one.
    turns: LinkedHashSet<Id>,
    /// The callers parked on an unready service. They are woken together when any of their bulkheads
    /// may have filled, and those whose own has not park again.
    watchers: Watchers,
}

/// Never empty.
struct Queue {
    bulkhead: Member,
    waiters: Line,
}

/// A bulkhead, of which a ledger sees only the gauge.
type Member = Arc<dyn AsRef<Gauge> + Send + Sync>;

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
        woken.into_iter().for_each(wake);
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

    /// The most calls that the bulkhead could hold.
    pub(crate) fn reach(&self, gauge: &Gauge) -> usize {
        gauge.ceiling().min(gauge.floor().saturating_add(self.shared))
    }

    pub(crate) fn waiting(&self, gauge: &Gauge) -> usize {
        self.line(gauge).map_or(0, |line| line.ahead_of(Priority::Low))
    }

    pub(crate) fn places_taken(&self, gauge: &Gauge) -> usize {
        self.line(gauge).map_or(0, Line::newcomers)
    }

    pub(crate) fn ahead_of(&self, gauge: &Gauge, priority: Priority, now: Instant) -> Ahead {
        let line = self.line(gauge);
        let earliest = line.and_then(|line| line.earliest(priority)).unwrap_or(now);
        Ahead {
            waiters: line.map_or(0, |line| line.ahead_of(priority)),
            longest_wait: now - earliest,
        }
    }

    pub(crate) fn has_room(&self, gauge: &Gauge) -> bool {
        let reading = gauge.read();
        reading.has_own_free() || self.can_lend(gauge, reading.in_flight())
    }

    /// Takes a permit if one is free: the bulkhead's own, or else a shared one.
    pub(crate) fn take(&mut self, gauge: &Gauge) -> bool {
        let taken = gauge.add_if(|now| now.has_own_free() || self.can_lend(gauge, now.in_flight()));
        self.borrowed += usize::from(taken.is_ok_and(|before| !before.has_own_free()));
        taken.is_ok()
    }

    /// Frees a permit, a borrowed one first.
    pub(crate) fn give_back(&mut self, gauge: &Gauge) {
        let before = gauge.remove_if(|_| true);
        self.borrowed -= usize::from(before.is_ok_and(|before| before.excess() > 0));
        self.serve(gauge);
    }

    pub(crate) fn resize(&mut self, gauge: &Gauge, floor: usize, ceiling: usize) {
        let (before, after) = gauge.resize(floor, ceiling);
        self.borrowed = self.borrowed - before.excess() + after.excess();
        self.serve(gauge);
        self.tell_watchers(gauge);
    }

    pub(crate) fn join(
        &mut self,
        bulkhead: Member,
        priority: Priority,
        is_new: bool,
        now: Instant,
    ) -> WaiterId {
        let (waiting, gauge) = (self.waiting.get_or_insert_default(), (*bulkhead).as_ref());
        waiting.ids_issued += 1;
        let waiter = WaiterId { is_new, number: waiting.ids_issued };
        waiting.waiters.insert(waiter, WaiterState::Waiting(None));
        let new_line = || Queue { bulkhead: Arc::clone(&bulkhead), waiters: Line::default() };
        waiting
            .lines
            .entry(id(gauge))
            .or_insert_with(new_line)
            .waiters
            .insert(waiter, priority, now);
        gauge.set(WAITING, true);
        // A permit that was freed just before the flag was set did not come by way of this lock.
        self.serve(gauge);
        waiter
    }

    /// Moves a waiter that is still in line to where it would be had it joined with `priority`.
    pub(crate) fn reorder(&mut self, gauge: &Gauge, waiter: WaiterId, priority: Priority) {
        if let Some(queue) = self.waiting.as_mut().and_then(|it| it.lines.get_mut(&id(gauge)))
            && let Some(joined) = queue.waiters.remove(waiter)
        {
            queue.waiters.insert(waiter, priority, joined);
        }
    }

    /// Sheds the waiter that `choose` names, and wakes it. Returns whether there was one.
    pub(crate) fn shed_chosen(
        &mut self,
        gauge: &Gauge,
        choose: impl FnOnce(&Line) -> Option<WaiterId>,
    ) -> bool {
        let chosen = self.line(gauge).and_then(choose);
        let waker = chosen.and_then(|chosen| self.shed(gauge, chosen));
        self.woken.extend(waker);
        chosen.is_some()
    }

    pub(crate) fn state(&mut self, waiter: WaiterId) -> &mut WaiterState {
        let state = self.waiting.as_mut().and_then(|waiting| waiting.waiters.get_mut(&waiter));
        state.expect("a waiter has a state until it leaves")
    }

    /// Takes a waiter out of line with no permit, unless it has been granted one. Returns its waker.
    pub(crate) fn shed(&mut self, gauge: &Gauge, waiter: WaiterId) -> Option<Waker> {
        self.end_wait(gauge, waiter, WaiterState::Shed)
    }

    /// Forgets a waiter that is out of line. Returns whether it was granted a permit.
    pub(crate) fn leave(&mut self, waiter: WaiterId) -> bool {
        let state = self.waiting.as_mut().and_then(|waiting| waiting.waiters.remove(&waiter));
        matches!(state, Some(WaiterState::Granted))
    }

    /// Has `waker` woken when the bulkhead fills. Returns the waker that it replaces.
    pub(crate) fn park(
        &mut self,
        gauge: &Gauge,
        watcher: &mut WatcherId,
        waker: Waker,
    ) -> Option<Waker> {
        gauge.set(WATCHED, true);
        self.waiting.get_or_insert_default().watchers.insert(watcher, waker)
    }

    pub(crate) fn unpark(&mut self, watcher: &WatcherId) -> Option<Waker> {
        self.waiting.as_mut()?.watchers.remove(watcher)
    }

    /// Wakes the watchers if the bulkhead is full, and lets its calls bypass the lock once there are none.
    pub(crate) fn tell_watchers(&mut self, gauge: &Gauge) {
        if !gauge.read().has(WATCHED) {
            return;
        }
        if !self.has_room(gauge) {
            self.wake_watchers();
        }
        if self.waiting.as_ref().is_none_or(|waiting| waiting.watchers.is_empty()) {
            gauge.set(WATCHED, false);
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

    fn can_lend(&self, gauge: &Gauge, in_flight: usize) -> bool {
        self.is_lending() && in_flight < gauge.ceiling().min(MAX_IN_FLIGHT)
    }

    /// Hands the bulkhead's free permits to its waiters, and free shared ones to anybody's.
    fn serve(&mut self, gauge: &Gauge) {
        while gauge.read().has_own_free() && self.serve_first(gauge) {}
        self.ask_for_turn(gauge);
        self.lend();
    }

    fn lend(&mut self) {
        while self.is_lending()
            && let Some(waiting) = &mut self.waiting
            && let Some(id) = waiting.turns.pop_front()
        {
            // A line that is at its ceiling drops out here, and asks again when a call of its ends.
            let bulkhead = Arc::clone(&waiting.lines[&id].bulkhead);
            let gauge = (*bulkhead).as_ref();
            if self.serve_first(gauge) {
                self.ask_for_turn(gauge);
            }
        }
    }

    fn ask_for_turn(&mut self, gauge: &Gauge) {
        if let Some(waiting) = &mut self.waiting
            && waiting.lines.contains_key(&id(gauge))
            && !waiting.turns.contains(&id(gauge))
        {
            waiting.turns.insert(id(gauge));
        }
    }

    /// Grants a permit to the first in the bulkhead's line, if there is both.
    fn serve_first(&mut self, gauge: &Gauge) -> bool {
        let Some(first) = self.line(gauge).and_then(Line::first) else { return false };
        let served = self.take(gauge);
        if served {
            let waker = self.end_wait(gauge, first, WaiterState::Granted);
            self.woken.extend(waker);
        }
        served
    }

    /// The only way out of line. Returns the waiter's waker.
    fn end_wait(&mut self, gauge: &Gauge, waiter: WaiterId, end: WaiterState) -> Option<Waker> {
        let state = self.state(waiter);
        let WaiterState::Waiting(waker) = state else { return None };
        let waker = waker.take();
        *state = end;

        let Waiting { lines, turns, .. } = &mut **self.waiting.as_mut()?;
        let line = &mut lines.get_mut(&id(gauge))?.waiters;
        line.remove(waiter);
        if line.first().is_none() {
            lines.remove(&id(gauge));
            turns.remove(&id(gauge));
            gauge.set(WAITING, false);
        }
        waker
    }

    fn line(&self, gauge: &Gauge) -> Option<&Line> {
        Some(&self.waiting.as_ref()?.lines.get(&id(gauge))?.waiters)
    }
}

fn id(gauge: &Gauge) -> Id {
    std::ptr::from_ref(gauge).addr()
}
