//! The shares of the calls that have each priority.

use seawall::Priority;
use serde::Deserialize;

use super::number::Fraction;

/// Shares that are typed to add up to 1 may miss it by this much, as three of 0.333 do.
const ROUNDING: f64 = 0.002;

/// In the order of `Priority::ALL`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "Table")]
pub(crate) struct Priorities([f64; Priority::ALL.len()]);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "shares such as { critical = 0.3, low = 0.2 }")]
struct Table {
    low: Fraction,
    normal: Option<Fraction>,
    high: Fraction,
    critical: Fraction,
}

impl TryFrom<Table> for Priorities {
    type Error = String;

    fn try_from(Table { low, normal, high, critical }: Table) -> Result<Self, String> {
        let rest = (1.0 - low.0 - high.0 - critical.0).max(0.0);
        let shares = [low.0, normal.map_or(rest, |it| it.0), high.0, critical.0];
        match shares.iter().sum::<f64>() {
            sum if (sum - 1.0).abs() <= ROUNDING => Ok(Self(shares)),
            sum => Err(format!("`priorities` must add up to 1, and not to {sum:.3}")),
        }
    }
}

impl Priorities {
    /// The priority of a call that drew `draw`, from 0 to 1.
    pub(crate) fn pick(&self, mut draw: f64) -> Priority {
        let mut shares = Priority::ALL.into_iter().zip(self.0);
        let found = shares.find(|(_, share)| {
            draw -= share;
            draw < 0.0
        });
        found.map_or_else(Priority::default, |(priority, _)| priority)
    }
}
