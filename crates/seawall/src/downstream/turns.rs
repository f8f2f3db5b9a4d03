//! Decides which of a server's requests yield before their handlers begin.
//!
//! A yield shows the queue in the runtime, but doubles what an inbound costs. So it is mostly left out
//! while there is no queue to show, and the handlers are too quick to make one soon.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Once `RUN` requests have been admitted since any was seen to be slow, only one in `ONE_IN` yields.
const RUN: u32 = 256;
const ONE_IN: u32 = 64;

/// A request is slow if it waits this long for a thread.
const LONG_WAIT: Duration = Duration::from_millis(2);

/// It is also slow if its handler's first poll takes this long, or does not answer.
const LONG_WORK: Duration = Duration::from_micros(50);

/// The requests admitted since a slow one was seen. Threads may overwrite each other's count, and even
/// a reset, which the next slow request makes again.
#[derive(Debug, Default)]
pub(crate) struct Turns(AtomicU32);

impl Turns {
    #[inline]
    pub(super) fn should_yield(&self) -> bool {
        let run = self.0.load(Relaxed);
        self.0.store(run.wrapping_add(1), Relaxed);
        run < RUN || run.is_multiple_of(ONE_IN)
    }

    #[inline]
    pub(super) fn waited(&self, wait: Duration) {
        if wait >= LONG_WAIT {
            self.0.store(0, Relaxed);
        }
    }

    /// `work` is how long a handler's first poll took, if it answered.
    #[inline]
    pub(super) fn worked(&self, work: Option<Duration>) {
        if work.is_none_or(|work| work >= LONG_WORK) {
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
    fn all_yield_until_a_long_run_has_been_quick_and_again_after_a_slow_one() {
        let (us, instant) = (Duration::from_micros, Some(Duration::ZERO));
        for (wait, work, expected) in [
            (us(1_999), Some(us(49)), 2),
            (us(2_000), instant, 128),
            (us(0), Some(us(50)), 128),
            (us(0), None, 128),
        ] {
            let turns = Turns::default();
            assert_eq!([257, 63, 128].map(|requests| yields(&turns, requests)), [257, 0, 2]);
            turns.waited(wait);
            turns.worked(work);
            assert_eq!(yields(&turns, 128), expected);
        }
    }
}
