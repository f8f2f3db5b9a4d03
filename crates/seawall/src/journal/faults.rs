//! What the log and the history say of injected faults.

use std::sync::{Arc, Weak};
use std::time::SystemTime;

use seawall_breaker::internal::TransitionLog;
use seawall_core::internal::Owner;

use super::{Event, EventKind, Journal};
use crate::fault::Faults;

impl Journal {
    /// Its faults, once the end of any that has run out is on record.
    pub(crate) fn faults(&self) -> &Faults {
        self.note_end_of_fault();
        &self.faults
    }

    /// No task watches the clock. So whoever looks next does this, and dates the event back.
    pub(super) fn note_end_of_fault(&self) {
        if let Some(ago) = self.faults.take_ended() {
            tracing::warn!(downstream = ?self.name, "fault ended");
            let event = Event::now(Some(Arc::clone(&self.name)), EventKind::Fault, "ended");
            self.pages().events.lock().push(Event { at: SystemTime::now() - ago, ..event });
        }
    }

    pub(crate) fn as_owner(self: &Arc<Self>) -> Weak<dyn Owner> {
        Arc::<Self>::downgrade(self)
    }

    pub(crate) fn key_log(self: &Arc<Self>) -> &Arc<TransitionLog> {
        self.pages().key_log.get_or_init(|| TransitionLog::for_many(self.as_owner()))
    }
}

impl Owner for Journal {
    fn name(&self) -> Option<&str> {
        Some(&self.name)
    }

    fn injected(&self) -> Option<bool> {
        let is_in_force = self.faults.snapshot().is_some();
        (is_in_force || self.recent_error().is_some_and(|it| it.is_injected)).then_some(true)
    }
}
