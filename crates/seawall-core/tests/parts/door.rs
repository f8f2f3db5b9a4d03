//! A gate that is opened and shut by hand, and notes all that it hears.

use std::sync::Arc;
use std::task::Waker;

use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Gate, Guard, Issuer, Stopwatch, Ticket, Time, WatcherId, Watchers};
use seawall_core::{Outcome, Rejected, Verdict};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Heard {
    Admit,
    Refuse,
    Answered,
    Record(Outcome),
    Release,
    InnerFailed,
}

#[derive(Debug, Default)]
pub(crate) struct Door(Mutex<State>);

#[derive(Debug, Default)]
struct State {
    shut_until: Option<Instant>,
    shuts_as_a_caller_parks: bool,
    watchers: Watchers,
    heard: Vec<Heard>,
}

impl Door {
    pub(crate) fn open() -> Arc<Self> {
        Arc::default()
    }

    /// Shuts it, and wakes its watchers. It opens again through time alone.
    pub(crate) fn shut_for(&self, seconds: u64) {
        let mut state = self.0.lock();
        state.shut_until = Some(Instant::now() + crate::secs(seconds));
        state.watchers.take_all().for_each(Waker::wake);
    }

    /// Has it shut just before the next caller has registered, so that nobody wakes that one.
    pub(crate) fn shut_as_a_caller_parks(&self) {
        self.0.lock().shuts_as_a_caller_parks = true;
    }

    pub(crate) fn is_watched(&self) -> bool {
        !self.0.lock().watchers.is_empty()
    }

    /// What it has heard since this was last called.
    pub(crate) fn heard(&self) -> Vec<Heard> {
        std::mem::take(&mut self.0.lock().heard)
    }

    fn hear(&self, heard: Heard) {
        self.0.lock().heard.push(heard);
    }

    fn opens_at(&self) -> Option<Instant> {
        self.0.lock().shut_until.filter(|until| Instant::now() < *until)
    }
}

impl Issuer for Door {
    fn answered(&self, ticket: &mut Ticket) {
        ticket.stopwatch.stop(Time::ZERO);
        self.hear(Heard::Answered);
    }

    fn record(&self, _: &Ticket, verdict: Verdict) {
        self.hear(Heard::Record(verdict.outcome()));
    }

    fn release(&self) {
        self.hear(Heard::Release);
    }
}

impl Gate for Door {
    fn is_admitting(&self) -> bool {
        self.opens_at().is_none()
    }

    fn is_clear(&self) -> bool {
        self.is_admitting()
    }

    fn admit(self: &Arc<Self>) -> Result<Guard<Self>, Rejected> {
        if !self.is_admitting() {
            return Err(self.refuse());
        }
        self.hear(Heard::Admit);
        let ticket = Ticket { stopwatch: Stopwatch::Running(Time::ZERO), ..Ticket::default() };
        Ok(Guard::new(Arc::clone(self), ticket))
    }

    fn refuse(&self) -> Rejected {
        self.hear(Heard::Refuse);
        crate::rejected()
    }

    fn inner_failed(self: &Arc<Self>) {
        self.hear(Heard::InnerFailed);
    }

    fn park(&self, watcher: &mut WatcherId, waker: &Waker) -> Option<Instant> {
        if std::mem::take(&mut self.0.lock().shuts_as_a_caller_parks) {
            self.shut_for(60);
        }
        self.0.lock().watchers.insert(watcher, waker.clone());
        self.opens_at()
    }

    fn unpark(&self, watcher: &WatcherId) {
        self.0.lock().watchers.remove(watcher);
    }
}
