//! Delivers events in order, with no lock held while a listener runs.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::sync::Mutex;

pub type Listener<E> = Arc<dyn Fn(&E) + Send + Sync>;

/// Events on their way to listeners.
///
/// [`post`](Self::post) under the lock that orders the events, and [`deliver`](Self::deliver) after
/// letting go of it. One thread delivers at a time, and takes over what others post meanwhile, so
/// a listener may cause further events.
pub struct Outbox<E>(Mutex<Inner<E>>);

struct Inner<E> {
    listeners: Vec<Listener<E>>,
    queue: VecDeque<E>,
    delivering: bool,
}

impl<E> Outbox<E> {
    pub fn new(listeners: Vec<Listener<E>>) -> Self {
        Self(Mutex::new(Inner { listeners, queue: VecDeque::new(), delivering: false }))
    }

    pub fn listen(&self, listener: Listener<E>) {
        let listeners = &mut self.0.lock().listeners;
        // Most have only one.
        listeners.reserve_exact(1);
        listeners.push(listener);
    }

    pub fn post(&self, events: impl IntoIterator<Item = E>) {
        self.0.lock().queue.extend(events);
    }

    /// Passes each waiting event to `log` and then to the listeners.
    pub fn deliver(&self, log: impl Fn(&E)) {
        let mut inner = self.0.lock();
        if std::mem::replace(&mut inner.delivering, true) {
            return;
        }
        while let Some(event) = inner.queue.pop_front() {
            let listeners = inner.listeners.clone();
            drop(inner);
            contain(|| log(&event));
            listeners.iter().for_each(|listener| contain(|| listener(&event)));
            inner = self.0.lock();
        }
        inner.queue.shrink_to_fit();
        inner.delivering = false;
    }
}

crate::__debug_by_name!(Outbox<E>);

/// Runs foreign code inside some unlucky caller's call, or the runtime's timer, which its panic must
/// not fail. The panic hook has reported it by the time that it is caught.
pub fn contain(work: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(work)));
}
