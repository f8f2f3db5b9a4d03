//! The sizes that a config gives each pool and partition.

use seawall_bulkhead::Pool;
use seawall_bulkhead::internal::{PartitionSize, PoolSizes, Sizing};

use crate::downstream::Settings;
use crate::{Config, LoadError};

pub(super) struct PoolPlan {
    name: String,
    /// Those that it has now. They are empty if it is new.
    running: PoolSizes,
    /// Those that it is to have.
    pub(super) sizes: PoolSizes,
}

impl PoolPlan {
    /// The pool's sizes under `config`, before downstreams have their say. `member` is the pool and
    /// the sizes that its code gave it, if it is running.
    pub(super) fn new(
        config: &Config,
        name: &str,
        member: Option<&(Pool, Option<PoolSizes>)>,
    ) -> Self {
        let running = member.map(|(pool, _)| PoolSizes::of(pool)).unwrap_or_default();
        let table = config.pool.get(name);
        let mut sizes = match (member, table) {
            (Some((_, Some(built_in))), _) => built_in.clone(),
            (_, None) => running.clone(),
            _ => PoolSizes::default(),
        };
        // A partition cannot be taken from those who hold it. One that is no longer named has no floor.
        running
            .partitions
            .keys()
            .for_each(|held| _ = sizes.partitions.entry(held.clone()).or_default());
        table.into_iter().for_each(|table| table.apply_to(&mut sizes));
        Self { name: name.to_owned(), running, sizes }
    }

    /// A partition that is new is added with no floor and no ceiling.
    pub(super) fn partition(&mut self, name: &str) -> &mut PartitionSize {
        self.sizes.partitions.entry(name.to_owned()).or_default()
    }

    /// Keeps the sizes that the config no longer gives a running downstream's partition.
    pub(super) fn keep(&mut self, config: &Config, partition: &str) {
        let table = config.pool.get(&self.name);
        let running = self.running.partitions.get(partition).copied().unwrap_or_default();
        let size = self.partition(partition);
        if !table.is_some_and(|table| table.names(partition)) {
            size.floor = running.floor;
        }
        size.ceiling = table.and_then(|table| table.ceiling(partition)).unwrap_or(running.ceiling);
    }

    /// The limit of a downstream in a pool is its partition's ceiling.
    pub(super) fn set_ceiling(
        &mut self,
        config: &Config,
        partition: &str,
        downstream: &str,
        built_in: Option<&Settings>,
    ) -> Result<(), LoadError> {
        let refuse =
            |problem: &str| Err(config.error_at(&["downstream", downstream, "limit"], problem));
        let own_limit = config.downstream[downstream].fixed_limit();
        let in_pool_table = config.pool.get(&self.name).and_then(|table| table.ceiling(partition));
        if own_limit.zip(in_pool_table).is_some_and(|(limit, ceiling)| limit != ceiling) {
            return refuse(
                "this is also its partition's `ceiling`, which differs: leave out one of the two",
            );
        }
        let built_in = match built_in.map(|settings| settings.sizing) {
            Some(Sizing::Fixed(limit)) => Some(limit),
            _ => None,
        };
        let PartitionSize { floor, ceiling } = self.partition(partition);
        *ceiling = own_limit
            .or(in_pool_table)
            .or(config.defaults.fixed_limit())
            .or(built_in)
            .unwrap_or(*ceiling);
        if in_pool_table.is_none() && ceiling < floor {
            return refuse(&format!(
                "it is {ceiling}, but must be at least its partition's `floor`, which is {floor}"
            ));
        }
        Ok(())
    }
}
