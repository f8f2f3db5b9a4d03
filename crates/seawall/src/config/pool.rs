//! `[pool.NAME]`. It changes only the sizes that it names.

use std::collections::BTreeMap;

use seawall_bulkhead::internal::PoolSizes;
use serde::Deserialize;

use super::table::Listing;
use super::values::{Form, OrOff, Parsed, table_name};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table of a pool's settings")]
pub(crate) struct PoolTable {
    shared: Option<Parsed<usize>>,
    partition: BTreeMap<String, PartitionTable>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with a `floor` and a `ceiling`")]
struct PartitionTable {
    floor: Option<Parsed<usize>>,
    ceiling: Option<Parsed<OrOff<usize>>>,
}

impl PoolTable {
    /// Every size in effect, as a table would give it.
    pub(crate) fn list(sizes: &PoolSizes) -> Listing {
        let mut keys = vec![("shared".to_owned(), sizes.shared.to_string())];
        for (name, size) in &sizes.partitions {
            let ceiling =
                OrOff::<usize>::write(&(size.ceiling != usize::MAX).then_some(size.ceiling));
            keys.push((table_name(&["partition", name, "floor"]), size.floor.to_string()));
            keys.extend(ceiling.map(|it| (table_name(&["partition", name, "ceiling"]), it)));
        }
        keys
    }

    pub(crate) fn names(&self, partition: &str) -> bool {
        self.partition.contains_key(partition)
    }

    /// The `ceiling` that it gives a partition, if it gives one.
    pub(crate) fn ceiling(&self, partition: &str) -> Option<usize> {
        Some(self.partition.get(partition)?.ceiling?.0.unwrap_or(usize::MAX))
    }

    pub(crate) fn apply_to(&self, sizes: &mut PoolSizes) {
        sizes.shared = self.shared.map_or(sizes.shared, |shared| shared.0);
        for (name, table) in &self.partition {
            let size = sizes.partitions.entry(name.clone()).or_default();
            size.floor = table.floor.map_or(size.floor, |floor| floor.0);
            size.ceiling = self.ceiling(name).unwrap_or(size.ceiling);
        }
    }

    /// The way from this table to the key that made `sizes` invalid, as far as it is in the table.
    pub(super) fn path_to_fault<'a>(&self, sizes: &'a PoolSizes) -> Vec<&'a str> {
        let Some((name, _)) = sizes.partitions.iter().find(|(_, it)| it.ceiling < it.floor) else {
            return self.shared.map(|_| "shared").into_iter().collect();
        };
        let PartitionTable { floor, ceiling } =
            self.partition.get(name).copied().unwrap_or_default();
        let key = ceiling.map(|_| "ceiling").or(floor.map(|_| "floor"));
        ["partition", name].into_iter().chain(key).collect()
    }
}
