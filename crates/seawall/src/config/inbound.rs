//! `[inbound.NAME]`. It changes only the settings that it names, and `[defaults]` does not reach it.

use seawall_bulkhead::internal::QueueLimits;
use seawall_core::ConfigError;
use serde::{Deserialize, Deserializer};

use super::draft::Draft;
use super::keys::INBOUND;
use super::table::{Listing, Table};
use crate::inbound::InboundSettings;

#[derive(Clone, Debug, Default)]
pub(crate) struct InboundTable(pub(super) Table);

impl<'de> Deserialize<'de> for InboundTable {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Table::read(INBOUND, input).map(Self)
    }
}

impl InboundTable {
    /// Every setting in effect, as a table would give it.
    pub(crate) fn list(&InboundSettings { ref pipeline, clients }: &InboundSettings) -> Listing {
        INBOUND.list(&Draft { clients, ..Draft::in_effect(pipeline, None) })
    }

    /// `before`, changed by this table, and checked.
    pub(super) fn resolve(&self, before: &InboundSettings) -> Result<InboundSettings, ConfigError> {
        let mut draft = Draft { clients: before.clients, ..Draft::new(&before.pipeline) };
        self.0.apply_to(&mut draft);
        draft.reconcile_bursts(|key| self.0.has(key))?;
        if !draft.has_queue {
            draft.call.queue = QueueLimits::default();
        }
        let pipeline = draft.finish(before.pipeline.sizing)?;
        Draft::check_bounds(&self.0, pipeline.sizing)?;
        if self.0.has("queue") {
            draft.check_queue()?;
        }
        let settings = InboundSettings { pipeline, clients: draft.clients };
        settings.check().map(|()| settings)
    }
}
