//! A backend with some workers and an unbounded queue, which finishes work that has been abandoned.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rand::RngExt;
use rand_distr::StandardNormal;
use slab::Slab;

use super::callers::{Fault, Reply};
use super::{Nanos, Rng, nanos};
use crate::scenario::{Backend as Health, Phase};

const FAIL_FAST: f64 = 0.001;

/// Slots are reused, so an attempt also has a number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct AttemptId {
    slot: usize,
    number: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// A worker has finished. The answer follows after any extra delay.
    Worked(AttemptId),
    Answer(AttemptId),
    /// The scenario's timeout, which stands for the one in a caller's own HTTP client.
    Timeout(AttemptId),
}

/// One that has been neither answered nor timed out.
struct Attempt {
    number: u64,
    deadline: Nanos,
    fails: bool,
    /// Whether it was sent during a fault, after the warm-up.
    is_at_risk: bool,
    reply: Reply,
}

type Events = BinaryHeap<Reverse<(Nanos, Event)>>;

pub(super) struct Backend {
    phase: Phase,
    now: Nanos,
    service_times: Rng,
    events: Events,
    /// Those of attempts in the queue. Most never fire, so they are kept out of the busy heap.
    timeouts: Events,
    attempts: Slab<Attempt>,
    received: u64,
    /// Those that were at risk, and did not succeed.
    pub(super) doomed: u64,
    queue: VecDeque<AttemptId>,
    busy_workers: usize,
}

impl Backend {
    pub(super) fn new(phase: Phase, service_times: Rng) -> Self {
        Self {
            phase,
            now: 0,
            service_times,
            events: Events::new(),
            timeouts: Events::new(),
            attempts: Slab::new(),
            received: 0,
            doomed: 0,
            queue: VecDeque::new(),
            busy_workers: 0,
        }
    }

    pub(super) fn in_flight(&self) -> usize {
        self.attempts.len()
    }

    pub(super) fn received(&self) -> u64 {
        self.received
    }

    pub(super) fn next_event(&self) -> Nanos {
        due(&self.events).min(due(&self.timeouts))
    }

    pub(super) fn begin_phase(&mut self, now: Nanos, phase: Phase) {
        (self.now, self.phase) = (now, phase);
        self.start_work();
    }

    pub(super) fn receive(&mut self, now: Nanos, fails: bool, is_at_risk: bool, reply: Reply) {
        (self.now, self.received) = (now, self.received + 1);
        let (number, deadline) = (self.received, now.saturating_add(nanos(self.phase.timeout)));
        let fails = fails || self.phase.backend != Health::Normal;
        let id = AttemptId {
            slot: self.attempts.insert(Attempt { number, deadline, fails, is_at_risk, reply }),
            number,
        };
        match self.phase.backend {
            Health::FailFast => self.answer_at(id, now.saturating_add(nanos(FAIL_FAST))),
            Health::Hang => self.schedule(deadline, Event::Timeout(id)),
            Health::Normal => {
                if self.busy_workers >= self.phase.workers {
                    self.timeouts.push(Reverse((deadline, Event::Timeout(id))));
                }
                self.queue.push_back(id);
                self.start_work();
            }
        }
    }

    /// Plays its [next event](Self::next_event).
    pub(super) fn step(&mut self) {
        let is_timeout = due(&self.timeouts) < due(&self.events);
        let next = if is_timeout { self.timeouts.pop() } else { self.events.pop() };
        let Some(Reverse((now, event))) = next else { return };
        self.now = now;
        match event {
            Event::Worked(id) => {
                self.busy_workers -= 1;
                self.answer_at(id, now.saturating_add(nanos(self.phase.extra_delay)));
                self.start_work();
            }
            Event::Answer(id) => self.end(id, None),
            Event::Timeout(id) => self.end(id, Some(Fault::TimedOut)),
        }
    }

    fn schedule(&mut self, at: Nanos, event: Event) {
        self.events.push(Reverse((at, event)));
    }

    /// `None` once it has ended.
    fn deadline(&self, id: AttemptId) -> Option<Nanos> {
        self.attempts.get(id.slot).filter(|it| it.number == id.number).map(|it| it.deadline)
    }

    fn start_work(&mut self) {
        let Phase { workers, service_median, service_sigma, costly_share, contention, .. } =
            self.phase;
        while self.busy_workers < workers
            && let Some(id) = self.queue.pop_front()
        {
            self.busy_workers += 1;
            let spread = service_sigma * self.service_times.sample::<f64, _>(StandardNormal);
            let is_costly = costly_share > 0.0 && self.service_times.random::<f64>() < costly_share;
            let cost = if is_costly { self.phase.costly_factor } else { 1.0 };
            let crowding = 1.0 + contention * self.queue.len() as f64 / workers as f64;
            let time = service_median * spread.exp() * cost * crowding;
            let done = self.now.saturating_add(nanos(time));
            self.schedule(done, Event::Worked(id));
            if let Some(deadline) = self.deadline(id).filter(|&deadline| deadline < done) {
                self.schedule(deadline, Event::Timeout(id));
            }
        }
    }

    fn answer_at(&mut self, id: AttemptId, at: Nanos) {
        match self.deadline(id) {
            Some(deadline) if deadline < at => self.schedule(deadline, Event::Timeout(id)),
            Some(_) if at == self.now => self.end(id, None),
            Some(_) => self.schedule(at, Event::Answer(id)),
            None => {}
        }
    }

    fn end(&mut self, id: AttemptId, fault: Option<Fault>) {
        if self.deadline(id).is_some() {
            let Attempt { fails, is_at_risk, reply, .. } = self.attempts.remove(id.slot);
            let fault = fault.or(fails.then_some(Fault::Failed));
            // Nobody is listening if the downstream's own deadline came first.
            self.doomed += u64::from(is_at_risk && (fault.is_some() || reply.is_canceled()));
            _ = reply.send(fault.map_or(Ok(()), Err));
        }
    }
}

fn due(events: &Events) -> Nanos {
    events.peek().map_or(Nanos::MAX, |Reverse((at, _))| *at)
}
