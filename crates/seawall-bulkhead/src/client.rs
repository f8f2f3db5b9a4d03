//! A bulkhead as one downstream uses it.

use seawall_core::Rejected;
use seawall_core::internal::{Issuer, Ticket};

use crate::limiter::Slot;
use crate::mode::Switch;
use crate::waiter::{Admission, QueueLimits};
use crate::{Bulkhead, BulkheadSnapshot};

/// One user of a bulkhead, with a shadow mode of its own.
#[derive(Debug)]
pub struct Client {
    bulkhead: Bulkhead,
    shadow: Switch,
}

impl Client {
    pub fn new(bulkhead: Bulkhead) -> Self {
        let shadow = bulkhead.0.with_ledger(|_| bulkhead.0.modes.add_client());
        Self { bulkhead, shadow }
    }

    pub fn bulkhead(&self) -> &Bulkhead {
        &self.bulkhead
    }

    pub fn is_shadowing(&self) -> bool {
        self.bulkhead.0.modes.of(&self.shadow)
    }

    pub fn set_shadow(&self, shadow: bool) {
        self.bulkhead.0.with_ledger(|_| self.bulkhead.0.modes.set_for(&self.shadow, shadow));
    }

    pub fn snapshot(&self) -> BulkheadSnapshot {
        BulkheadSnapshot { shadow: self.is_shadowing(), ..self.bulkhead.snapshot() }
    }

    /// Asks for a permit. `queue` is asked only if none is free.
    #[inline]
    pub fn enter(&self, queue: impl FnOnce() -> QueueLimits) -> Admission {
        match self.bulkhead.0.try_take() {
            true => Admission::Admitted(Slot::Permit),
            false => Admission::when_full(&self.bulkhead.0, queue(), self.is_shadowing()),
        }
    }

    /// Fills in the ticket of a call that holds `slot` and is sent now, if the limit learns from it.
    #[inline]
    pub fn start(&self, slot: Slot, ticket: &mut Ticket) {
        if slot == Slot::Permit {
            self.bulkhead.0.start(ticket);
        }
    }

    /// Who hears how the call with such a ticket goes.
    #[inline]
    pub fn issuer(&self) -> &(impl Issuer + use<>) {
        &*self.bulkhead.0
    }

    #[inline]
    pub fn vacate(&self, slot: Slot) {
        self.bulkhead.0.vacate(slot);
    }

    /// Counts and returns the rejection of a call that ran out of time before it could be sent.
    pub fn time_out(&self) -> Rejected {
        self.bulkhead.0.time_out()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.bulkhead.0.with_ledger(|_| self.bulkhead.0.modes.remove_client(&self.shadow));
    }
}
