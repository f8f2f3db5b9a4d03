//! Keeps an outage from flooding the log.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

const QUIET_FOR: Duration = Duration::from_secs(10);

/// Lets one event of a kind be logged aloud in every 10 s. It keeps when it last did, and how many it has held back since.
#[derive(Debug, Default)]
pub struct Throttle(Mutex<(Option<Instant>, u64)>);

impl Throttle {
    /// How many were held back before this one, unless it is held back too.
    pub fn pass(&self) -> Option<u64> {
        let (now, (last, held)) = (Instant::now(), &mut *self.0.lock().ok()?);
        if last.is_some_and(|last| now < last + QUIET_FOR) {
            *held += 1;
            return None;
        }
        *last = Some(now);
        Some(std::mem::take(held))
    }
}

/// Logs at `$level` if the throttle allows, with the number that were `unlogged` there, and otherwise at debug.
#[doc(hidden)]
#[macro_export]
macro_rules! __log_throttled {
    ($throttle:expr, $level:ident, $($event:tt)+) => {
        match $throttle.pass() {
            Some(unlogged) => tracing::$level!(unlogged, $($event)+),
            None => tracing::debug!($($event)+),
        }
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_passes_one_in_ten_seconds_with_the_number_held_back() {
        let throttle = Throttle::default();
        assert_eq!([throttle.pass(), throttle.pass()], [Some(0), None]);
        tokio::time::advance(Duration::from_millis(9_999)).await;
        assert_eq!(throttle.pass(), None);
        tokio::time::advance(Duration::from_millis(1)).await;
        assert_eq!([throttle.pass(), throttle.pass()], [Some(2), None]);
    }
}
