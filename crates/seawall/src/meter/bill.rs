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
    meter: Arc<Meter>,
    /// That of its charge, unless only shadow mode let it through.
    number: Option<u64>,
    /// It changes under the meter's lock.
    cost: AtomicU64,
    /// What it adds to the meter's `unsettled`. It is small enough for any sum.
    estimate: u64,
}

impl Account {
    pub(super) fn open(meter: &Arc<Meter>, number: Option<u64>, cost: u64) -> Charge {
        let (meter, estimate) = (Arc::clone(meter), cost.min(1 << 40));
        meter.unsettled.fetch_add(estimate, Relaxed);
        Charge::new(Arc::new(Self { meter, number, cost: AtomicU64::new(cost), estimate }))
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        self.meter.unsettled.fetch_sub(self.estimate, Relaxed);
    }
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
        call_paid_at: Option<Instant>,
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
            // What has been earned back meanwhile may have spilled, and so cannot be given back too.
            if let (Some(calls), Some(at), None) = (&mut state.calls, call_paid_at, notice) {
                calls.take((calls.each_second() * (now - at).as_secs_f64() - 1.0).min(0.0), now);
            }
        });
    }
}
