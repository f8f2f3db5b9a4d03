//! Callers that wait in `poll_ready`, and must hear when a gate changes its mind.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use super::{Alarm, Gate};

/// Names a caller among a gate's [`Watchers`], from when it first parks.
#[derive(Debug, Default)]
pub struct WatcherId(Option<u64>);

/// The wakers of a gate's parked callers: at most one for each service that is alive.
///
/// A waker is foreign code, so the methods return the ones that they remove, for the caller to
/// wake or drop once it has let go of its lock.
#[derive(Debug, Default)]
pub struct Watchers {
    wakers: BTreeMap<u64, Waker>,
    ids_issued: u64,
}

impl Watchers {
    pub fn insert(&mut self, watcher: &mut WatcherId, waker: Waker) -> Option<Waker> {
        let key = *watcher.0.get_or_insert_with(|| {
            self.ids_issued += 1;
            self.ids_issued
        });
        self.wakers.insert(key, waker)
    }

    pub fn remove(&mut self, watcher: &WatcherId) -> Option<Waker> {
        self.wakers.remove(&watcher.0?)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.wakers.is_empty()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Waker> + use<> {
        std::mem::take(&mut self.wakers).into_values()
    }
}

/// One caller's registration, which ends when this is dropped.
#[derive(Debug)]
pub(super) struct Parked<G: Gate> {
    gate: Arc<G>,
    watcher: WatcherId,
    alarm: Pin<Box<Alarm>>,
}

impl<G: Gate> Parked<G> {
    pub(super) fn new(gate: &Arc<G>) -> Self {
        Self {
            gate: Arc::clone(gate),
            watcher: WatcherId::default(),
            alarm: Box::pin(Alarm::at(None)),
        }
    }

    /// Registers the task. Ready if the gate is already due to change through time alone.
    pub(super) fn poll_change(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = self.gate.park(&mut self.watcher, cx.waker());
        if deadline != self.alarm.deadline() {
            self.alarm.set(Alarm::at(deadline));
        }
        self.alarm.as_mut().poll(cx)
    }
}

impl<G: Gate> Drop for Parked<G> {
    fn drop(&mut self) {
        self.gate.unpark(&self.watcher);
    }
}
