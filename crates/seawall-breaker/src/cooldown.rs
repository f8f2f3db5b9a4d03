use std::time::Duration;

use seawall_core::ConfigError;

/// How long a breaker stays open before it tries a call. `Duration::MAX` means until it is reset.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Cooldown(pub(crate) Backoff);

/// What a [`Cooldown`] holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Backoff {
    /// The first wait.
    pub first: Duration,
    /// What it doubles up to.
    pub max: Duration,
    /// The share by which a wait may be cut short.
    pub jitter: f64,
}

impl Cooldown {
    /// The same wait every time.
    pub const fn fixed(wait: Duration) -> Self {
        Self::backoff(wait, wait)
    }

    /// Waits `first`, and twice as long after each failed round of trials, up to `max`.
    pub const fn backoff(first: Duration, max: Duration) -> Self {
        Self(Backoff { first, max, jitter: 0.0 })
    }

    /// Shortens each wait by a random part of up to `fraction`, from 0 to 1, so that the instances
    /// of a service do not all try at once.
    pub const fn jitter(self, fraction: f64) -> Self {
        Self(Backoff { jitter: fraction, ..self.0 })
    }
}

impl Backoff {
    /// The wait after `failed_rounds` rounds of trials. `draw` is uniform from 0 to 1.
    pub(crate) fn wait(&self, failed_rounds: u32, draw: f64) -> Duration {
        let doubled = self.first.as_nanos().saturating_mul(2u128.saturating_pow(failed_rounds));
        let base = Duration::from_nanos(doubled.try_into().unwrap_or(u64::MAX)).min(self.max);
        if base.as_nanos() == u128::from(u64::MAX) {
            return Duration::MAX;
        }
        base.saturating_sub(base.mul_f64(self.jitter * draw))
    }

    /// Starts this many doublings lower, unless it is fixed.
    pub(crate) fn halved(self, times: u32) -> Self {
        let is_fixed = self.first == self.max;
        if is_fixed { self } else { Self { first: self.first / 2u32.pow(times), ..self } }
    }

    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Self { first, max, jitter } = *self;
        let within = format!("at most `max_cooldown`, which is {max:?}");
        let grows = "above zero, to double up to `max_cooldown`";
        ConfigError::require(first <= max, "cooldown", first, within)
            .and(ConfigError::require(!first.is_zero() || max.is_zero(), "cooldown", first, grows))
            .map_err(|error| error.against(&["max_cooldown"]))?;
        ConfigError::require((0.0..=1.0).contains(&jitter), "jitter", jitter, "from 0 to 1")
    }
}

/// 1 s, doubling to 8 s, with a jitter of 0.5.
impl Default for Cooldown {
    fn default() -> Self {
        Self::backoff(Duration::from_secs(1), Duration::from_secs(8)).jitter(0.5)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_doubles_to_eight_seconds() {
        let waits = [0, 1, 2, 3, 4, u32::MAX].map(|rounds| Cooldown::default().0.wait(rounds, 0.0));
        assert_eq!(waits, [1, 2, 4, 8, 8, 8].map(Duration::from_secs));
    }

    #[test]
    fn jitter_only_shortens() {
        assert_eq!(Cooldown::default().0.wait(1, 0.5), Duration::from_millis(1500));
        assert_eq!(Cooldown::default().0.wait(1, 1.0), Duration::from_secs(1));
    }

    #[test]
    fn jitter_does_not_shorten_never() {
        assert_eq!(Cooldown::fixed(Duration::MAX).jitter(1.0).0.wait(3, 1.0), Duration::MAX);
    }
}
