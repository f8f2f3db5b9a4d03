//! How many votes are enough.

use seawall::ConfigError;

/// For one downstream, the instances with each [status](crate::status::Status).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counts {
    pub(crate) callers: u64,
    pub(crate) tripped: u64,
    pub(crate) votes: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Quorum {
    share: f64,
    at_least: u32,
}

/// One instance alone may just have a bad network.
impl Default for Quorum {
    fn default() -> Self {
        Self { share: 0.05, at_least: 2 }
    }
}

impl Quorum {
    pub(crate) fn new(share: f64, at_least: u32) -> Result<Self, ConfigError> {
        ConfigError::require((0.0..=1.0).contains(&share), "share", share, "from 0 to 1")
            .and(ConfigError::require(at_least > 0, "at_least", at_least, "at least 1"))
            .map(|()| Self { share, at_least })
    }

    pub(crate) fn is_reached(self, Counts { votes, callers, .. }: Counts) -> bool {
        // Dividing rounds 3 of 60 to the same float as the literal 0.05. Multiplying would not.
        votes >= self.at_least.into() && votes as f64 / callers as f64 >= self.share
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_is_one_in_twenty_and_at_least_two() {
        let needed = |callers| {
            (0..).find(|&votes| Quorum::default().is_reached(Counts { votes, tripped: 0, callers }))
        };
        assert_eq!([2, 40, 41, 60, 200, 10_000].map(needed), [2, 2, 3, 3, 10, 500].map(Some));
    }

    #[test]
    fn a_bad_quorum_is_refused() {
        for (share, at_least) in [(f64::NAN, 1), (5.0, 1), (-0.1, 1), (0.5, 0)] {
            assert!(Quorum::new(share, at_least).is_err());
        }
    }
}
