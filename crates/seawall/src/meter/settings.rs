use seawall_core::ConfigError;
use seawall_ratelimit::Rate;

/// A downstream's rates. Its [meter](super::Meter) owns them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RateSettings {
    pub(crate) calls: Option<Rate>,
    pub(crate) cost: Option<Rate>,
    pub(crate) follows_headers: bool,
    /// Set if the rates are a whole fleet's. It is the share to use until the fleet gives one.
    pub(crate) fleet_share: Option<f64>,
}

impl RateSettings {
    pub(crate) fn is_on(&self) -> bool {
        self.has_rate() || self.follows_headers
    }

    pub(super) fn has_rate(&self) -> bool {
        self.calls.is_some() || self.cost.is_some()
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        self.calls.iter().try_for_each(|rate| rate.check(["rate", "rate_burst"]))?;
        self.cost.iter().try_for_each(|rate| rate.check(["cost_rate", "cost_rate_burst"]))?;
        self.fleet_share.iter().try_for_each(|&share| {
            ConfigError::require((0.0..=1.0).contains(&share), "fleet_share", share, "from 0 to 1")
        })
    }

    /// The seconds of the scarcer rate that a call of this cost uses.
    pub(super) fn load_of(&self, cost: f64) -> f64 {
        let seconds =
            |rate: Option<Rate>, amount: f64| rate.map_or(0.0, |it| amount / it.each_second());
        seconds(self.calls, 1.0).max(seconds(self.cost, cost))
    }
}
