//! Changing a downstream while it runs, together with the ones that it has made for its keys.
//!
//! A change is made under the downstream's lock, and a [key](super::keys) is made under it too. So changes reach
//! every key in one order, and a new key misses none. Listeners and wakers run once the lock is released.

use std::sync::Arc;
use std::time::Duration;

use seawall_breaker::Override;
use seawall_breaker::internal::Change;
use seawall_bulkhead::internal::Sizing;
use seawall_core::ConfigError;
use seawall_core::internal::{deadline_after, defer_wakes};
use tokio::time::Instant;

use super::keys::KeyList;
use super::{Downstream, Parts, Settings};
use crate::meter::RateSettings;
use crate::{EventKind, Rate};

#[derive(Default)]
pub(super) struct Control {
    pub(super) last_override: Option<OverrideChange>,
    /// The breaker's period while it is under its parent's override, which a new key would get too.
    pub(super) inherited_period: Option<u32>,
    pub(super) keys: KeyList,
}

/// The setting or clearing of an override.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OverrideChange {
    /// Tells apart two that are otherwise alike.
    number: u64,
    /// When it was made.
    pub at: Instant,
    /// The state, and its end if it has one. `None` clears.
    hold: Option<(Override, Option<Instant>)>,
}

impl OverrideChange {
    pub(super) fn after(last: Option<Self>, hold: Option<(Override, Duration)>) -> Self {
        let (number, at) = (last.map_or(0, |last| last.number + 1), Instant::now());
        Self { number, at, hold: hold.map(|(state, time)| (state, deadline_after(at, time))) }
    }

    /// The state that it holds at `now`, and for how much longer. `Duration::MAX` means no end.
    pub fn hold_at(&self, now: Instant) -> Option<(Override, Duration)> {
        let (state, end) = self.hold?;
        let left = end.map_or(Duration::MAX, |end| end.saturating_duration_since(now));
        (!left.is_zero()).then_some((state, left))
    }
}

/// What a downstream passes on to its keys.
pub(super) enum Update {
    #[cfg(feature = "config")]
    Settings(Box<Settings>, Arc<super::CallSettings>),
    Rates(RateSettings),
    Shadow(bool),
    Override(OverrideChange),
}

impl Downstream {
    /// In shadow mode the breaker, the limit and the rates count what they would have rejected, and admit it.
    /// The timeout and overrides still apply.
    ///
    /// This reaches every [key](Self::per_key), and plain layers that are built from its breaker. It
    /// never reaches another downstream, so it reaches those built from its bulkhead only while no
    /// other shares that. It lasts until a registry next applies a config.
    pub fn set_shadow(&self, shadow: bool) {
        self.update(|_| Some(Update::Shadow(shadow)));
    }

    /// Changes its [`rate`](crate::DownstreamBuilder::rate) and that of every [key](Self::per_key), or with
    /// `None` removes it. A bucket that was half full stays half full. This lasts until a registry next applies a config.
    ///
    /// # Errors
    ///
    /// If the rate or its burst is zero.
    pub fn set_rate(&self, rate: impl Into<Option<Rate>>) -> Result<(), ConfigError> {
        let calls = rate.into();
        self.change_rates(|rates| RateSettings { calls, ..rates })
    }

    /// The same for its [`cost_rate`](crate::DownstreamBuilder::cost_rate).
    ///
    /// # Errors
    ///
    /// If the rate or its burst is zero.
    pub fn set_cost_rate(&self, rate: impl Into<Option<Rate>>) -> Result<(), ConfigError> {
        let cost = rate.into();
        self.change_rates(|rates| RateSettings { cost, ..rates })
    }

    fn change_rates(
        &self,
        change: impl Fn(RateSettings) -> RateSettings,
    ) -> Result<(), ConfigError> {
        change(RateSettings::default()).check()?;
        self.update(|_| Some(Update::Rates(change(self.0.rates.settings()))));
        Ok(())
    }

    #[cfg(feature = "http")]
    pub(crate) fn is_rate_shadowing(&self) -> bool {
        self.0.rates.is_shadowing()
    }

    /// Holds its breaker, and that of every [key](Self::per_key), open or closed for `time`.
    /// `Duration::MAX` means until the override is cleared. An override outlives reloads.
    pub fn set_override(&self, state: Override, time: Duration) {
        self.change_override(Some((state, time)));
    }

    /// Ends any override. The breaker is then closed, with an empty window.
    pub fn clear_override(&self) {
        self.change_override(None);
    }

    /// Those in effect, each from its owner.
    pub(crate) fn settings(&self) -> Settings {
        let (breaker, shadow) = self.0.circuit().settings();
        Settings {
            call: **self.0.settings.get(),
            breaker,
            sizing: Sizing::of(self.bulkhead()),
            rates: self.0.rates.settings(),
            allows_faults: self.0.journal.faults.are_allowed(),
            shadow,
        }
    }

    /// As [`settings`](Self::settings), but in shadow mode if either part is.
    #[cfg(feature = "config")]
    pub(crate) fn settings_to_list(&self) -> Settings {
        let settings = self.settings();
        Settings { shadow: settings.shadow || self.0.bulkhead.is_shadowing(), ..settings }
    }

    /// The settings must have been checked, and their sizing be of the kind that it has.
    #[cfg(feature = "config")]
    pub(crate) fn reconfigure(&self, settings: Settings) {
        self.update(|_| Some(Update::Settings(Box::new(settings), Arc::new(settings.call))));
        if self.0.journal.faults().allow(settings.allows_faults) {
            self.0.note_fault_cleared();
        }
    }

    fn change_override(&self, hold: Option<(Override, Duration)>) {
        self.update(|control| {
            Some(Update::Override(OverrideChange::after(control.last_override, hold)))
        });
    }

    /// Makes the update that `decide` returns, if any, here and in every key.
    pub(super) fn update(&self, decide: impl FnOnce(&mut Control) -> Option<Update>) {
        let mut keys = Vec::new();
        defer_wakes(|| {
            let mut control = self.0.control.lock();
            if let Some(update) = decide(&mut control) {
                self.0.note(&update);
                self.0.apply(&update, &mut control, false, &mut keys);
            }
        });
        [&self.0].into_iter().chain(&keys).for_each(|parts| parts.circuit().notify());
    }
}

impl Parts {
    /// A reload is noted by its registry, which knows what it changed.
    fn note(&self, update: &Update) {
        match *update {
            Update::Shadow(shadow) if shadow != self.rates.is_shadowing() => {
                self.journal.note(EventKind::Mode, if shadow { "shadow" } else { "enforce" });
            }
            Update::Override(change) => self.journal.note(
                EventKind::Override,
                match change.hold_at(change.at) {
                    Some((state, Duration::MAX)) => format!("forced {state} until it is cleared"),
                    Some((state, time)) => format!("forced {state} for {time:.0?}"),
                    None => "cleared".to_owned(),
                },
            ),
            _ => {}
        }
    }

    /// Adds each key that it reaches to `keys`. A parent's lock is always taken before its key's.
    pub(super) fn apply(
        &self,
        update: &Update,
        control: &mut Control,
        is_key: bool,
        keys: &mut Vec<Arc<Self>>,
    ) {
        match update {
            #[cfg(feature = "config")]
            Update::Settings(settings, call) => {
                self.circuit().change(Change::Settings(settings.breaker));
                self.rosters.set_rules(settings.breaker);
                self.hedging.budget.reconfigure_for_hedges(&call.hedge.unwrap_or_default());
                settings.sizing.apply_to(self.bulkhead.bulkhead());
                self.rates.configure(&self.name, settings.rates);
                self.set_shadow(settings.shadow);
                if self.settings.replace(Arc::clone(call)).retries != call.retries {
                    self.budget.reconfigure(&call.retries.unwrap_or_default());
                }
            }
            Update::Rates(rates) => self.rates.configure(&self.name, *rates),
            Update::Shadow(shadow) => self.set_shadow(*shadow),
            Update::Override(change) => {
                let hold = change.hold_at(Instant::now());
                let period = self.circuit().change(Change::Override(hold));
                control.inherited_period = (is_key && hold.is_some()).then_some(period);
                control.last_override = Some(*change);
            }
        }
        for key in control.keys.list().0.into_iter().map(|key| key.downstream.0) {
            key.apply(update, &mut key.control.lock(), true, keys);
            keys.push(key);
        }
    }

    fn set_shadow(&self, shadow: bool) {
        self.circuit().change(Change::Shadow(shadow));
        self.bulkhead.set_shadow(shadow);
        self.rates.set_shadow(shadow);
    }
}
