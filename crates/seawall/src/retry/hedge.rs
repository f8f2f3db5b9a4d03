//! A second attempt, for a call whose first is slow.

use std::time::Duration;

use seawall_core::ConfigError;

/// The most hedges that are saved up.
pub(super) const BURST: u32 = 10;

/// A learned delay aims to spend this share of the budget, so that chance seldom finds it empty.
const AIM: f64 = 0.8;

/// When a slow call gets a second attempt beside its first. The first good answer wins.
///
/// Give it to [`DownstreamBuilder::hedge`](crate::DownstreamBuilder::hedge). Only GET, HEAD and
/// OPTIONS are hedged, and what the code marks with [`hedge_if`](crate::DownstreamLayer::hedge_if) or
/// [`call_hedged`](crate::Downstream::call_hedged): a write that loses the race can land after the next one.
///
/// ```
/// let search = seawall::Downstream::builder("search").hedge(seawall::Hedge::new()).build()?;
/// # Ok::<(), seawall::ConfigError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Hedge {
    pub(crate) extra_load: f64,
    pub(crate) after: Option<Duration>,
}

impl Hedge {
    /// At most 5% more attempts, at a delay that is learned.
    pub const fn new() -> Self {
        Self { extra_load: 0.05, after: None }
    }

    /// The most hedges for each call, from 0.001 to 1. Default: 0.05.
    pub const fn extra_load(self, extra_load: f64) -> Self {
        Self { extra_load, ..self }
    }

    /// Fixes the delay. By default it is the latency that nearly `extra_load` of recent attempts exceeded.
    pub const fn after(self, delay: Duration) -> Self {
        Self { after: Some(delay), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let is_in_range = (0.001..=1.0).contains(&self.extra_load);
        ConfigError::require(is_in_range, "extra_load", self.extra_load, "from 0.001 to 1")
    }

    /// The share of attempts that should end before a learned delay.
    pub(crate) fn quantile(&self) -> f64 {
        1.0 - AIM * self.extra_load
    }
}

impl Default for Hedge {
    fn default() -> Self {
        Self::new()
    }
}
