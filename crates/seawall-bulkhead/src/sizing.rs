//! How a bulkhead gets its limit, as plain data, for the settings that `seawall` changes live.

use std::sync::Arc;
use std::time::SystemTime;

use crate::adaptive::Bounds;
use crate::{Bulkhead, Pool};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    Fixed(usize),
    Adaptive(Bounds),
    /// A partition or a guest, with its ceiling.
    Pooled(usize),
}

impl Bounds {
    /// The bounds must have been checked.
    pub fn build(self, name: &str, wall_clock: SystemTime) -> Bulkhead {
        let mut builder = Bulkhead::adaptive_builder(name).wall_clock(wall_clock);
        builder.bounds = self;
        builder.build().expect("the bounds were checked")
    }
}

impl Sizing {
    pub fn of(Bulkhead(bulkhead): &Bulkhead) -> Self {
        match bulkhead.adapt(|controller| controller.bounds()) {
            Some(bounds) => Self::Adaptive(bounds),
            None if bulkhead.gauge.floor() == usize::MAX => Self::Fixed(bulkhead.gauge.ceiling()),
            None => Self::Pooled(bulkhead.gauge.ceiling()),
        }
    }

    /// It must be of the kind that `bulkhead` has.
    pub fn apply_to(self, bulkhead: &Bulkhead) {
        match self {
            Self::Fixed(limit) | Self::Pooled(limit) => bulkhead.set_limit(limit),
            Self::Adaptive(bounds) => _ = bulkhead.0.adapt(|it| it.set_bounds(bounds)),
        }
    }

    /// A new bulkhead of this size. A pooled one is a guest in the pool that `other` is in.
    pub fn build_beside(self, other: &Bulkhead, name: &str) -> Bulkhead {
        match self {
            Self::Fixed(limit) => Bulkhead::new(name, limit),
            Self::Adaptive(bounds) => bounds.build(name, SystemTime::now()),
            Self::Pooled(ceiling) => crate::pool::member(name, 0, ceiling, &other.0.ledger),
        }
    }
}

/// Tells bulkheads or pools apart, for as long as they live. Clones have the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(usize);

impl Id {
    pub fn of(bulkhead: &Bulkhead) -> Self {
        Self(Arc::as_ptr(&bulkhead.0).addr())
    }

    pub fn of_pool(pool: &Pool) -> Self {
        Self(Arc::as_ptr(pool.ledger()).addr())
    }

    /// That of the pool in which `bulkhead` is a partition or a guest. If there is none, no pool has it.
    pub fn of_pool_around(bulkhead: &Bulkhead) -> Self {
        Self(Arc::as_ptr(&bulkhead.0.ledger).addr())
    }
}
