//! Applying a config to a registry that is running, and keeping a record of that.

use std::sync::Arc;

use seawall_core::internal::Listener;

use super::plan::Start;
use super::{Change, Members, Registry};
use crate::config::table_name;
use crate::journal::Observation;
use crate::{Config, Event, EventKind, LoadError};

impl Registry {
    /// As [`apply`](Self::apply), but it makes nothing. So a misspelt name is refused, where it would have
    /// sent the downstream that was meant back to its built-in settings.
    ///
    /// # Errors
    ///
    /// As `apply`, and if the config names a downstream, an inbound or a pool that the registry does not have.
    pub fn apply_strictly(&self, config: &Config) -> Result<Vec<Change>, LoadError> {
        self.reload(config, true)
    }

    /// Its own events and those of each [downstream](crate::Downstream::events) and [inbound](crate::Inbound::events), oldest first.
    pub fn events(&self) -> Vec<Event> {
        let mut events = self.0.events.lock().list();
        events.extend(self.downstreams().iter().flat_map(|downstream| downstream.events()));
        events.extend(self.inbounds().iter().flat_map(|inbound| inbound.events()));
        events.sort_by_key(|event| event.at);
        events
    }

    /// Has `listener` hear from every downstream, with those that join later.
    #[doc(hidden)]
    pub fn observe(&self, listener: impl Fn(&Observation) + Send + Sync + 'static) {
        let (mut changing, listener) = (self.0.changing.lock(), Arc::new(listener) as Listener<_>);
        self.downstreams().iter().for_each(|downstream| downstream.listen(Arc::clone(&listener)));
        changing.listeners.push(listener);
    }

    pub(super) fn has_applied(&self, config: &Config) -> bool {
        self.0.changing.lock().applied == Some(config.fingerprint())
    }

    pub(super) fn reload(
        &self,
        config: &Config,
        is_strict: bool,
    ) -> Result<Vec<Change>, LoadError> {
        let known = if is_strict { self.members().check_names(config) } else { Ok(()) };
        let applied = known.and_then(|()| self.apply_from(config, Start::default()));
        let mut tables = applied.inspect_err(|error| self.note_failure(error))?;
        let changes: Vec<_> = tables.values().flatten().cloned().collect();

        let text = |changes: Vec<Change>| {
            changes.iter().map(Change::to_string).collect::<Vec<_>>().join(", ")
        };
        for downstream in self.downstreams() {
            if let Some(changes) =
                tables.remove(&table_name(&["downstream", downstream.name()])).map(text)
            {
                tracing::info!(downstream = ?downstream.name(), "reloaded {changes}");
                downstream.note(EventKind::Reload, &changes);
            }
        }
        for inbound in self.inbounds() {
            if let Some(changes) =
                tables.remove(&table_name(&["inbound", inbound.name()])).map(text)
            {
                tracing::info!(inbound = ?inbound.name(), "reloaded {changes}");
                inbound.pipeline().note(EventKind::Reload, &changes);
            }
        }
        for changes in tables.into_values().map(text) {
            tracing::info!("reloaded {changes}");
            self.0.events.lock().push(Event::now(None, EventKind::Reload, changes));
        }
        self.note_success();
        Ok(changes)
    }

    /// Ends the last failure, though nothing may have changed.
    pub(super) fn note_success(&self) {
        let mut events = self.0.events.lock();
        if events.last_kind() == Some(EventKind::ReloadFailed) {
            events.push(Event::now(None, EventKind::Reload, "the config is good again"));
            drop(events);
            tracing::info!("the config is good again");
        }
    }

    pub(super) fn note_failure(&self, error: &LoadError) {
        tracing::error!("config not reloaded, and nothing changed: {error}");
        self.0.events.lock().push(Event::now(None, EventKind::ReloadFailed, error));
    }
}

impl Members {
    fn check_names(&self, config: &Config) -> Result<(), LoadError> {
        let check = |kind, named: Vec<&String>, known: Vec<&String>| {
            let Some(stranger) = named.iter().find(|name| known.binary_search(name).is_err())
            else {
                return Ok(());
            };
            Err(config.error_at(
                &[kind, stranger],
                format!("the program has no such {kind}, only {known:?}"),
            ))
        };
        check("downstream", config.downstream.keys().collect(), self.downstreams.keys().collect())?;
        check("inbound", config.inbound.keys().collect(), self.inbounds.keys().collect())?;
        check("pool", config.pool.keys().collect(), self.pools.keys().collect())
    }
}
