//! `[defaults]` and `[downstream.NAME]`. Each changes only the settings that it names.

use seawall_core::ConfigError;
use serde::{Deserialize, Deserializer};

use super::draft::Draft;
use super::keys::DOWNSTREAM;
use super::table::{Listing, Table};
use crate::downstream::Settings;

#[derive(Clone, Debug, Default)]
pub(crate) struct DownstreamTable(pub(super) Table);

impl<'de> Deserialize<'de> for DownstreamTable {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Table::read(DOWNSTREAM, input).map(Self)
    }
}

impl DownstreamTable {
    /// Every setting in effect, as a table would give it.
    pub(crate) fn list(settings: &Settings, pool: Option<&str>) -> Listing {
        DOWNSTREAM.list(&Draft::in_effect(settings, pool))
    }

    /// The pool that it puts a downstream in.
    pub(crate) fn pool<'a>(&'a self, defaults: &'a Self) -> Option<&'a str> {
        self.0.get("pool").or(defaults.0.get("pool"))
    }

    /// The `limit` that it gives a downstream, if that is a number.
    pub(crate) fn fixed_limit(&self) -> Option<usize> {
        self.0.get("limit")?.parse().ok()
    }

    /// `before`, changed by `defaults` and then by this table, and checked.
    pub(super) fn resolve(
        &self,
        defaults: &Self,
        before: &Settings,
    ) -> Result<Settings, ConfigError> {
        let draft = merge([defaults, self], before)?;
        let settings = draft.finish(before.sizing)?;
        // `[defaults]` may give bounds for whichever downstreams turn out to be adaptive.
        Draft::check_bounds(&self.0, settings.sizing)?;
        if self.0.has("queue") || defaults.0.has("queue") {
            draft.check_queue()?;
        }
        settings.check().map(|()| settings)
    }

    /// Checks `[defaults]` by itself. It may leave half of a queue to each downstream.
    pub(super) fn check_as_defaults(&self) -> Result<(), ConfigError> {
        let before = Settings::default();
        merge([self, &Self::default()], &before)?.finish(before.sizing)?.check()
    }
}

fn merge(tables: [&DownstreamTable; 2], before: &Settings) -> Result<Draft, ConfigError> {
    let mut draft = Draft::new(before);
    for DownstreamTable(table) in tables {
        table.apply_to(&mut draft);
        draft.reconcile(|key| table.has(key))?;
    }
    Ok(draft)
}
