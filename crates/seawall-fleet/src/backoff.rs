//! When to try a store that has failed.

use std::time::Duration;

/// Half a lease, so that a store which is back soon hears from everyone.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// The wait after `failures` rounds in a row have failed. It doubles from `first`, and `draw`, from 0
/// to 1, takes off up to half, so that instances do not come back together.
pub(crate) fn wait_after(failures: u32, first: Duration, draw: f64) -> Duration {
    let doubled = first.saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)));
    doubled.min(LONGEST_WAIT).mul_f64(1.0 - draw / 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_doubles_up_to_its_cap_less_the_jitter() {
        let millis =
            |failures, draw| wait_after(failures, Duration::from_millis(400), draw).as_millis();
        assert_eq!(
            [1, 2, 4, 5, u32::MAX].map(|it| millis(it, 0.0)),
            [400, 800, 3_200, 5_000, 5_000]
        );
        assert_eq!(millis(9, 1.0), 2_500);
    }
}
