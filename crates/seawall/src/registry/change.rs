use std::collections::BTreeMap;
use std::fmt;

use seawall_bulkhead::internal::PoolSizes;

use crate::config::{DownstreamTable, InboundTable, Listing, PoolTable};
use crate::downstream::Settings;
use crate::inbound::InboundSettings;

/// The settings of one table. As text they take ten times the room, so they are listed only if need be.
#[derive(PartialEq)]
pub(super) enum InEffect {
    /// With the name of its pool.
    Downstream(Box<Settings>, Option<String>),
    Pool(PoolSizes),
    Inbound(Box<InboundSettings>),
}

impl InEffect {
    pub(super) fn list(&self) -> Listing {
        match self {
            Self::Downstream(settings, pool) => DownstreamTable::list(settings, pool.as_deref()),
            Self::Pool(sizes) => PoolTable::list(sizes),
            Self::Inbound(settings) => InboundTable::list(settings),
        }
    }
}

/// A setting that [`Registry::apply`](crate::Registry::apply) changed, or a table that it added.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Such as `downstream.pricing.timeout`. For a new downstream, inbound or pool, its table.
    pub key: String,
    /// The value before, in TOML, if there was one.
    pub from: Option<String>,
    /// The value now, in TOML, if there is one.
    pub to: Option<String>,
}

impl Change {
    pub(super) fn between(
        before: &BTreeMap<String, InEffect>,
        after: &BTreeMap<String, InEffect>,
    ) -> BTreeMap<String, Vec<Self>> {
        let mut changes = BTreeMap::new();
        for (table, now) in after.iter().filter(|&(table, now)| before.get(table) != Some(now)) {
            let Some(was) = before.get(table) else {
                changes
                    .insert(table.clone(), vec![Self { key: table.clone(), from: None, to: None }]);
                continue;
            };
            let mut values = BTreeMap::<_, (_, _)>::new();
            for (key, value) in was.list() {
                values.entry(key).or_default().0 = Some(value);
            }
            for (key, value) in now.list() {
                values.entry(key).or_default().1 = Some(value);
            }
            let changed = values.into_iter().filter(|(_, (from, to))| from != to);
            let changed =
                changed.map(|(key, (from, to))| Self { key: format!("{table}.{key}"), from, to });
            changes.insert(table.clone(), changed.collect());
        }
        changes.retain(|_, changes: &mut Vec<_>| !changes.is_empty());
        changes
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.from.as_deref(), self.to.as_deref()) {
            (None, None) => write!(f, "{}: added", self.key),
            (from, to) => {
                write!(f, "{}: {} -> {}", self.key, from.unwrap_or("unset"), to.unwrap_or("unset"))
            }
        }
    }
}
