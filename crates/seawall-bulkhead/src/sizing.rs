//! How a bulkhead gets its limit, as plain data, for the settings that `seawall` changes live.

use std::time::SystemTime;

use seawall_core::ConfigError;

use crate::Bulkhead;

const DEFAULT_INITIAL_LIMIT: usize = 20;

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sizing {
    Fixed(usize),
    Adaptive(Bounds),
    /// A partition or a guest, with its ceiling.
    Pooled(usize),
}

/// Those of an adaptive limit.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub initial: Option<usize>,
    pub min: usize,
    pub max: usize,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { initial: None, min: 1, max: 1000 }
    }
}

impl Bounds {
    pub fn initial(&self) -> usize {
        self.initial.unwrap_or(DEFAULT_INITIAL_LIMIT.min(self.max).max(self.min))
    }

    pub fn check(&self) -> Result<(), ConfigError> {
        let (Self { min, max, .. }, initial) = (*self, self.initial());
        ConfigError::require(min > 0, "min_limit", min, "at least 1")?;
        ConfigError::require(
            min <= max,
            "min_limit",
            min,
            format_args!("at most `max_limit`, which is {max}"),
        )?;
        let between = format!("from `min_limit` to `max_limit`, which are {min} and {max}");
        ConfigError::require((min..=max).contains(&initial), "initial_limit", initial, between)
    }

    /// The bounds must have been checked.
    pub fn build(self, name: &str, wall_clock: SystemTime) -> Bulkhead {
        let mut builder = Bulkhead::adaptive_builder(name).wall_clock(wall_clock);
        builder.bounds = self;
        builder.build().expect("the bounds were checked")
    }
}

#[doc(hidden)]
impl Bulkhead {
    pub fn sizing(&self) -> Sizing {
        match self.0.adapt(|controller| controller.bounds()) {
            Some(bounds) => Sizing::Adaptive(bounds),
            None if self.0.floor() == usize::MAX => Sizing::Fixed(self.0.ceiling()),
            None => Sizing::Pooled(self.0.ceiling()),
        }
    }

    /// `sizing` must be of the kind that it has.
    pub fn resize(&self, sizing: Sizing) {
        match sizing {
            Sizing::Fixed(limit) | Sizing::Pooled(limit) => self.set_limit(limit),
            Sizing::Adaptive(bounds) => {
                _ = self.0.adapt(|controller| controller.set_bounds(bounds))
            }
        }
    }

    /// Whether the two are clones of one bulkhead.
    pub fn is(&self, other: &Self) -> bool {
        std::sync::Arc::ptr_eq(&self.0, &other.0)
    }

    /// A new bulkhead that is sized as this one is. In a pool, it is a guest.
    pub fn sibling(&self, name: &str) -> Self {
        match self.sizing() {
            Sizing::Fixed(limit) => Self::new(name, limit),
            Sizing::Adaptive(bounds) => bounds.build(name, SystemTime::now()),
            Sizing::Pooled(ceiling) => crate::pool::member(name, 0, ceiling, &self.0.ledger),
        }
    }
}
