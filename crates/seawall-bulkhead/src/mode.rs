//! Who is in shadow mode, when downstreams share a bulkhead.
//!
//! Each downstream is a client with a [`Switch`] of its own, so its mode reaches no other. The
//! bulkhead's handle has one too, which reaches them all. A client goes by whichever of the two was
//! set last. Plain layers go by the handle's, or by the client's while there is only one.
//!
//! Everything is `Relaxed`: it changes only under the ledger's lock, and a call that races a change
//! of mode may go by either.

use seawall_core::internal::sync::Ordering::Relaxed;
use seawall_core::internal::sync::{AtomicBool, AtomicU64, AtomicUsize};

/// The number of the write that set it, and in the lowest bit whether it is on. So of two switches,
/// the greater was set last.
#[derive(Debug, Default)]
pub(crate) struct Switch(AtomicU64);

#[derive(Debug, Default)]
pub(crate) struct Modes {
    plain: AtomicBool,
    handle: Switch,
    writes: AtomicU64,
    clients: AtomicUsize,
    clients_in_shadow: AtomicUsize,
}

impl Modes {
    /// The mode of the bulkhead's own methods and layers.
    #[inline]
    pub(crate) fn plain(&self) -> bool {
        self.plain.load(Relaxed)
    }

    pub(crate) fn of(&self, client: &Switch) -> bool {
        client.0.load(Relaxed).max(self.handle.0.load(Relaxed)) & 1 == 1
    }

    pub(crate) fn set_for_all(&self, shadow: bool) {
        self.write(&self.handle, shadow);
        self.clients_in_shadow.store(if shadow { self.clients.load(Relaxed) } else { 0 }, Relaxed);
        self.plain.store(shadow, Relaxed);
    }

    pub(crate) fn set_for(&self, client: &Switch, shadow: bool) {
        self.clients_in_shadow.fetch_sub(self.of(client).into(), Relaxed);
        let is_last_to_leave = !shadow && self.clients_in_shadow.load(Relaxed) == 0;
        if is_last_to_leave || self.clients.load(Relaxed) == 1 {
            // No client goes by the handle's mode now, and it must not come back when another joins.
            self.write(&self.handle, false);
        }
        self.write(client, shadow);
        self.clients_in_shadow.fetch_add(shadow.into(), Relaxed);
        self.update_plain();
    }

    /// A new client goes by the handle until it is set.
    pub(crate) fn add_client(&self) -> Switch {
        let client = Switch::default();
        self.clients.fetch_add(1, Relaxed);
        self.clients_in_shadow.fetch_add(self.of(&client).into(), Relaxed);
        self.update_plain();
        client
    }

    pub(crate) fn remove_client(&self, client: &Switch) {
        self.clients.fetch_sub(1, Relaxed);
        self.clients_in_shadow.fetch_sub(self.of(client).into(), Relaxed);
        self.update_plain();
    }

    fn write(&self, switch: &Switch, on: bool) {
        let write = self.writes.fetch_add(1, Relaxed) + 1;
        switch.0.store(write << 1 | u64::from(on), Relaxed);
    }

    fn update_plain(&self) {
        let shadow = match self.clients.load(Relaxed) {
            // A layer may outlive the downstream that it was built from, and must not start to reject.
            0 => return,
            1 => self.clients_in_shadow.load(Relaxed) == 1,
            _ => self.of(&self.handle),
        };
        self.plain.store(shadow, Relaxed);
    }
}
