//! How far behind a server's runtime is.
//!
//! While its threads are busy nobody reads its sockets, so a request has already waited when it is first
//! seen. That wait cannot be measured, but tasks' waits for a thread can, and it is made of those.

use std::time::Duration;

use tokio::time::Instant;

/// A shorter wait is not worth a lock.
pub(crate) const NOTICEABLE: Duration = Duration::from_millis(2);

/// A request waits for its connection's task, and under HTTP/2 again for a task of its own.
const TURNS: u32 = 2;

/// A wait is remembered for this long.
const MEMORY: Duration = Duration::from_millis(250);

/// The longest recent wait for a thread, and when it ended.
#[derive(Debug, Default)]
pub(crate) struct Lag(Option<(Duration, Instant)>);

impl Lag {
    pub(crate) fn note(&mut self, wait: Duration, now: Instant) {
        if wait >= self.at(now) {
            self.0 = Some((wait, now));
        }
    }

    /// About how long a request that is read `now` may have been on its way.
    pub(crate) fn unseen_wait(&self, now: Instant) -> Duration {
        self.at(now).max(NOTICEABLE).saturating_mul(TURNS)
    }

    fn at(&self, now: Instant) -> Duration {
        self.0.filter(|&(_, at)| now - at < MEMORY).map_or(Duration::ZERO, |(wait, _)| wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_longest_wait_until_that_is_forgotten() {
        let (mut lag, start, ms) = (Lag::default(), Instant::now(), Duration::from_millis);
        lag.note(ms(30), start);
        lag.note(ms(10), start + ms(100));
        assert_eq!([249, 250].map(|at| lag.at(start + ms(at))), [ms(30), ms(0)]);
        lag.note(ms(10), start + ms(300));
        assert_eq!(lag.at(start + ms(400)), ms(10));
        lag.note(ms(10), start + ms(400));
        assert_eq!(lag.at(start + ms(600)), ms(10), "as long a wait is remembered afresh");
    }
}
