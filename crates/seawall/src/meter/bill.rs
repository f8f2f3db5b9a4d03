//! What an attempt has paid, from when it pays until it is settled.

use std::sync::Arc;

use seawall_core::Charge;
use seawall_core::internal::sync::{AtomicU64, Ordering::Relaxed};
use seawall_core::internal::{Notice, Settle};
use tokio::time::Instant;

use super::Meter;
use super::provider::{Flight, Need, Provider};

/// It comes with an attempt that has paid.
pub(crate) struct Receipt {
    /// False if only shadow mode let it through, or there is no rate of calls.
    pub(crate) has_paid_call: bool,
    pub(crate) bill: Option<Box<Bill>>,
}

/// Only an attempt with a cost, or a provider to listen to, has one.
pub(crate) struct Bill {
    pub(crate) charge: Option<Charge>,
    /// Set if the provider's headers are followed.
    pub(crate) need: Option<Need>,
    pub(super) flight: Option<Flight>,
}

impl Bill {
    /// The attempt is going to `provider`.
    pub(crate) fn address(&mut self, provider: &Arc<Provider>) {
        self.flight = self.need.map(|need| provider.send(need.cost, Instant::now()));
    }
}

/// Behind a [`Charge`].
pub(super) struct Account {
    pub(super) meter: Arc<Meter>,
    /// That of its charge, unless only shadow mode let it through.
    pub(super) number: Option<u64>,
    /// It changes under the meter's lock.
    pub(super) cost: AtomicU64,
}

impl Settle for Account {
    fn cost(&self) -> u64 {
        self.cost.load(Relaxed)
    }

    fn settle(&self, cost: u64) {
        self.meter.change(|state, now| {
            let before = self.cost.swap(cost, Relaxed);
            self.number.into_iter().for_each(|number| state.settle(number, before, cost, now));
        });
    }
}

impl Meter {
    /// An attempt has its answer, or has ended without one. With no `notice` it never went out, and pays nothing.
    pub(crate) fn close(
        &self,
        has_paid_call: bool,
        bill: Option<&mut Bill>,
        notice: Option<&Notice>,
    ) {
        let (charge, flight) =
            bill.map_or((None, None), |it| (it.charge.as_ref(), it.flight.take()));
        if notice.is_none() {
            charge.iter().for_each(|charge| charge.settle(0));
        } else if flight.is_none() {
            return;
        }
        self.change(|state, now| {
            flight.into_iter().for_each(|flight| flight.end(notice, now));
            if let Some(calls) = state.calls.as_mut().filter(|_| has_paid_call && notice.is_none())
            {
                calls.take(-1.0, now);
            }
        });
    }
}
