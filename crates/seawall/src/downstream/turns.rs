//! Decides which of a server's requests yield before their handlers begin.
//!
//! A yield shows the queue in the runtime, but doubles what an inbound costs. So it is mostly left out
//! while there is no queue to show, and the handlers are too quick to make one soon.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// After this many requests in a row that were no trouble, only one in so many yields.
const RUN: u32 = 256;
const ONE_IN: u32 = 16;

/// A request is no trouble if it waits less than this for a thread, and is then answered in one go,
/// in less than the second.
const SHORT_WAIT: Duration = Duration::from_millis(2);
const SHORT_WORK: Duration = Duration::from_micros(50);

/// The requests since the last that was trouble. Threads may overwrite each other's count, and even a reset:
/// trouble that lasts is seen again with the next request that has it.
#[derive(Debug, Default)]
pub(crate) struct Turns(AtomicU32);

impl Turns {
    #[inline]
    pub(super) fn should_yield(&self) -> bool {
        let run = self.0.load(Relaxed);
        self.0.store(run.wrapping_add(1), Relaxed);
        run < RUN || run.is_multiple_of(ONE_IN)
    }

    /// A handler was first polled after `wait`. `work` is how long that took, if it answered.
    #[inline]
    pub(super) fn note(&self, wait: Duration, work: Option<Duration>) {
        if wait >= SHORT_WAIT || work.is_none_or(|work| work >= SHORT_WORK) {
            self.0.store(0, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yields(turns: &Turns, requests: usize) -> usize {
        (0..requests).filter(|_| turns.should_yield()).count()
    }

    #[test]
    fn all_yield_until_a_long_run_has_been_no_trouble_and_again_after_any() {
        let (us, instant) = (Duration::from_micros, Some(Duration::ZERO));
        for (wait, work, expected) in [
            (us(1_999), Some(us(49)), 2),
            (us(2_000), instant, 32),
            (us(0), Some(us(50)), 32),
            (us(0), None, 32),
        ] {
            let turns = Turns::default();
            assert_eq!([257, 15, 32].map(|requests| yields(&turns, requests)), [257, 0, 2]);
            turns.note(wait, work);
            assert_eq!(yields(&turns, 32), expected);
        }
    }
}
