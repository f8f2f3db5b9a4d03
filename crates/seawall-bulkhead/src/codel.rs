//! Tells a burst, which a queue should absorb, from a lasting overload, under which a long queue only
//! adds delay. These rules are handed the time, and there is one copy of them for each priority.
//!
//! As in CoDel, a queue is bad if it does not empty for an interval. CoDel alone would also shed a
//! large burst that is draining well, so the queue must first be seen to grow.

use std::time::Duration;

use tokio::time::Instant;

/// An interval is this many times the latency with no queue, and at least the second.
const BASELINES: u32 = 5;
const LEAST_INTERVAL: Duration = Duration::from_millis(100);

/// A short queue is as long as the limit, so that it takes about one latency, and at least this.
const LEAST_SHORT: usize = 8;

/// A long one has this many more. At 0.7 of capacity, one arrival in thousands finds so many.
const CHANCE: usize = 16;

/// An overload is over after this many intervals with no sign of it.
const MEMORY: u32 = 5;

/// What the rules go by, besides the queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pace {
    pub(crate) limit: usize,
    pub(crate) interval: Duration,
}

impl Pace {
    pub(crate) fn new(limit: usize, baseline: Duration) -> Self {
        Self { limit, interval: baseline.saturating_mul(BASELINES).max(LEAST_INTERVAL) }
    }

    pub(crate) fn short(&self) -> usize {
        self.limit.max(LEAST_SHORT)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Codel {
    /// When an arrival last found nobody ahead.
    was_empty: Option<Instant>,
    state: State,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Short,
    /// With the length and the limit at that time. The first interval has none, as a burst is still arriving.
    Long(Instant, Option<(usize, usize)>),
    /// With when that last showed.
    Overloaded(Instant),
}

impl Codel {
    /// A call has found no permit free, and `ahead` waiters. Returns whether to keep the queue short.
    pub(crate) fn observe(&mut self, ahead: usize, pace: Pace, now: Instant) -> bool {
        let was_empty = *self.was_empty.insert(self.was_empty.filter(|_| ahead > 0).unwrap_or(now));
        let (busy, memory) = (now - was_empty, pace.interval.saturating_mul(MEMORY));
        let is_standing = busy >= pace.interval;
        self.state = match self.state {
            State::Overloaded(seen) if now - seen >= memory && busy < memory => State::Short,
            State::Overloaded(_) if is_standing && ahead >= pace.short() => State::Overloaded(now),
            State::Overloaded(seen) => State::Overloaded(seen),
            _ if ahead < pace.short() + CHANCE => State::Short,
            State::Short => State::Long(now, None),
            State::Long(since, _) if now - since < pace.interval => self.state,
            // A limit that is climbing has not found the capacity yet.
            State::Long(_, Some((length, limit))) if ahead >= length && pace.limit < 2 * limit => {
                State::Overloaded(now)
            }
            State::Long(..) => State::Long(now, Some((ahead, pace.limit))),
        };
        is_standing && matches!(self.state, State::Overloaded(_))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Which of the arrivals, one in each 50 ms, are told that the queue is to be short.
    fn shortened(arrivals: impl IntoIterator<Item = (usize, usize)>) -> String {
        let (mut codel, start) = (Codel::default(), Instant::now());
        let judge = |(step, (ahead, limit))| {
            let now = start + Duration::from_millis(50) * step as u32;
            if codel.observe(ahead, Pace::new(limit, Duration::ZERO), now) { '#' } else { '.' }
        };
        arrivals.into_iter().enumerate().map(judge).collect()
    }

    fn at_limit_4(lengths: &[usize]) -> String {
        shortened(lengths.iter().map(|&ahead| (ahead, 4)))
    }

    #[test]
    fn a_long_queue_that_grows_for_two_intervals_is_an_overload() {
        assert_eq!(at_limit_4(&[0, 24, 30, 40, 50, 60, 8, 7]), ".....###");
        assert_eq!(at_limit_4(&[23; 8]), "........");
    }

    #[test]
    fn a_burst_that_drains_is_not() {
        assert_eq!(at_limit_4(&[0, 24, 500, 490, 480, 470, 460, 450]), "........");
    }

    #[test]
    fn nor_is_a_queue_behind_a_limit_that_is_doubling() {
        let limits = [4, 4, 4, 4, 8, 8, 16, 16, 16, 16];
        assert_eq!(shortened((100..).zip(limits)), "........##");
    }

    #[test]
    fn a_queue_that_has_emptied_may_be_long_for_one_interval() {
        assert_eq!(at_limit_4(&[30, 30, 30, 30, 30, 0, 30, 30]), "....#..#");
    }

    #[test]
    fn an_overload_is_forgotten_unless_the_queue_goes_on_standing() {
        let then = |lengths: [usize; 12]| at_limit_4(&[&[30; 5][..], &lengths].concat());
        assert_eq!(then([0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 9, 9]), "....#............");
        assert_eq!(then([1; 12]), "....#############");
    }

    #[test]
    fn a_slow_handler_has_a_long_interval_and_a_high_limit_a_long_queue() {
        let pace = Pace::new(50, Duration::from_millis(200));
        assert_eq!((pace.interval, pace.short()), (Duration::from_secs(1), 50));
    }
}
