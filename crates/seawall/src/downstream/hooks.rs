//! What `seawall-fleet` reads and changes.

use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use seawall_breaker::internal::Change;
use seawall_breaker::{Cause, Override};

use super::control::Update;
use super::{Downstream, OverrideChange};
use crate::FleetView;
use crate::meter::Demand;

/// What `seawall-fleet` does to a downstream.
pub trait FleetHooks {
    /// Sets how many instances have it tripped, and out of how many.
    fn set_fleet_view(&self, view: Option<(u64, u64)>);

    /// The last change of its override, wherever that was made.
    fn last_override(&self) -> Option<OverrideChange>;

    /// Takes over another instance's change, unless the last one here is no longer `expected`.
    fn adopt_override(
        &self,
        hold: Option<(Override, Duration)>,
        expected: Option<OverrideChange>,
    ) -> Option<OverrideChange>;

    /// Has a closed breaker go half-open for one call, unless an override holds it.
    fn ask_for_trial(&self);

    /// Undoes [`ask_for_trial`](Self::ask_for_trial), unless that trial is under way or over.
    fn withdraw_trial(&self);
}

impl FleetHooks for Downstream {
    fn set_fleet_view(&self, view: Option<(u64, u64)>) {
        *self.0.fleet.lock() = view.map(|(tripped, instances)| FleetView { tripped, instances });
    }

    fn last_override(&self) -> Option<OverrideChange> {
        self.0.control.lock().last_override
    }

    fn adopt_override(
        &self,
        hold: Option<(Override, Duration)>,
        expected: Option<OverrideChange>,
    ) -> Option<OverrideChange> {
        let mut adopted = None;
        self.update(|control| {
            let change = (control.last_override == expected)
                .then(|| OverrideChange::after(expected, hold))?;
            (control.last_override, adopted) = (Some(change), Some(change));
            // The end of an override that never held here must not end one that was set on the breaker.
            (hold.is_some() || expected.is_some()).then_some(Update::Override(change))
        });
        adopted
    }

    fn ask_for_trial(&self) {
        self.0.circuit().change(Change::BeginProbe(Cause::Fleet));
        self.0.circuit().notify();
    }

    fn withdraw_trial(&self) {
        self.0.circuit().change(Change::CancelProbe(Cause::Fleet));
        self.0.circuit().notify();
    }
}

/// A downstream or an inbound, whose rates may be a whole fleet's.
pub trait SharesRate: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// `None` unless they are.
    fn demand(&self) -> Option<Demand>;

    /// Gives this instance `share` of them, from 0 to 1.
    fn grant(&self, share: f64);
}

impl SharesRate for Downstream {
    fn demand(&self) -> Option<Demand> {
        self.0.rates.meter()?.demand()
    }

    fn grant(&self, share: f64) {
        self.0.rates.meter().into_iter().for_each(|meter| meter.grant(share));
    }
}
