use seawall_core::ConfigError;

const DEFAULT_INITIAL_LIMIT: usize = 20;

/// Those of an adaptive limit.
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
        let within = format!("at most `max_limit`, which is {max}");
        ConfigError::require(min <= max, "min_limit", min, within)
            .map_err(|error| error.against(&["max_limit"]))?;
        let between = format!("from `min_limit` to `max_limit`, which are {min} and {max}");
        ConfigError::require((min..=max).contains(&initial), "initial_limit", initial, between)
            .map_err(|error| error.against(&["min_limit", "max_limit"]))
    }
}
