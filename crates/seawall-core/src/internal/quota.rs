//! What servers say of their rate limits, in no dialect.

use std::time::Duration;

/// A bucket forgives what it could not earn back in this long, so that one absurd cost cannot shut it for good.
pub const LONGEST_DEBT: Duration = Duration::from_secs(24 * 60 * 60);

/// A rate, as a refusal tells it to the caller: `quota` in each `window` of seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    pub quota: u32,
    pub window: u32,
}

/// What one response says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notice {
    pub quotas: Vec<Quota>,
    /// How long to pause, if the call was refused for its rate.
    pub refusal: Option<Duration>,
    /// Whether the server itself answered as usual, so that a quota that is not listed no longer applies.
    pub is_complete: bool,
}

impl Notice {
    /// The rate of a quota of calls that is spent, if it is told.
    pub fn spent_policy(&self) -> Option<Policy> {
        let mut spent = self.quotas.iter().filter(|it| it.unit == Unit::Calls && it.remaining == 0);
        let narrow = |number: Option<u64>| number?.try_into().ok().filter(|&it| it > 0);
        spent.find_map(|it| Some(Policy { quota: narrow(it.limit)?, window: narrow(it.window)? }))
    }
}

/// One of a server's limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// Tells it from the server's others.
    pub id: u64,
    pub unit: Unit,
    pub remaining: u64,
    pub reset: Duration,
    pub limit: Option<u64>,
    /// The seconds in which it allows its limit.
    pub window: Option<u64>,
}

/// What a quota counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Calls,
    Cost,
    /// Some part of a call's cost, such as its output.
    Unknown,
}
