//! Sliding windows of results. Each takes constant time per call, amortised.

use std::collections::VecDeque;
use std::time::Duration;

use seawall_core::internal::Time;

use super::CallResult;
use crate::{Counts, Window};

/// The longest window that has one-second buckets.
const MAX_WHOLE_SECONDS: u64 = 600;

/// With this many buckets, a window's true length is within 1% of what was asked.
const OTHER_BUCKETS: u32 = 100;

#[derive(Debug)]
pub(super) enum Results {
    None,
    Count(CountWindow),
    Time(TimeWindow),
}

impl Results {
    pub(super) fn new(window: Option<Window>) -> Self {
        match window {
            None => Self::None,
            Some(Window::Calls(size)) => Self::Count(CountWindow { size, ..Default::default() }),
            Some(Window::Time(length)) => Self::Time(TimeWindow::new(length)),
        }
    }

    pub(super) fn expire(&mut self, now: Time) {
        if let Self::Time(window) = self {
            window.expire(now);
        }
    }

    /// When results next expire. Until then, what is added belongs with what was added last.
    pub(super) fn next_expiry(&self) -> Time {
        match self {
            Self::Time(window) => window.bucket_end,
            _ => Time::NEVER,
        }
    }

    /// Adds `calls` results, the last of which is `last` and the others quick successes.
    pub(super) fn add(&mut self, calls: u32, last: CallResult) {
        match self {
            Self::None => {}
            Self::Count(window) => window.add(calls, last),
            Self::Time(window) => window.add(calls, last),
        }
    }

    pub(super) fn counts(&self) -> Counts {
        let Bucket { calls, failures, slow } = match self {
            Self::None => Bucket::default(),
            Self::Count(window) => Bucket {
                calls: window.held.into(),
                failures: window.failures.len() as u64,
                slow: window.slow.len() as u64,
            },
            Self::Time(window) => window.sum,
        };
        Counts { calls, failures, slow, consecutive: 0 }
    }
}

/// The last `size` results. It stores only where the bad ones stand in the sequence of calls, so a
/// run of successes is one addition and a healthy window is empty.
#[derive(Debug, Default)]
pub(super) struct CountWindow {
    size: u32,
    held: u32,
    /// The newest result's place in the sequence. It wraps, and only distances from it matter.
    position: u32,
    failures: VecDeque<u32>,
    slow: VecDeque<u32>,
}

impl CountWindow {
    fn add(&mut self, calls: u32, last: CallResult) {
        // More than `size` would push out no more, and could wrap a distance.
        let calls = calls.min(self.size);
        self.held = (self.held + calls).min(self.size);
        self.position = self.position.wrapping_add(calls);
        for (positions, is_one) in [(&mut self.failures, last.failed), (&mut self.slow, last.slow)]
        {
            while positions.front().is_some_and(|&at| self.position.wrapping_sub(at) >= self.size) {
                positions.pop_front();
            }
            if is_one {
                positions.push_back(self.position);
            }
        }
    }
}

/// The results of the current bucket of time, and of those before it that fit in the window.
#[derive(Debug)]
pub(super) struct TimeWindow {
    width: Duration,
    length: Duration,
    bucket_start: Time,
    bucket_end: Time,
    /// The buckets that hold anything, oldest first, by their start.
    buckets: VecDeque<(Time, Bucket)>,
    sum: Bucket,
}

#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    calls: u64,
    failures: u64,
    slow: u64,
}

impl TimeWindow {
    fn new(length: Duration) -> Self {
        let whole_seconds = length.subsec_nanos() == 0 && length.as_secs() <= MAX_WHOLE_SECONDS;
        let width = if whole_seconds { Duration::from_secs(1) } else { length / OTHER_BUCKETS };
        Self {
            width,
            length,
            bucket_start: Time::ZERO,
            bucket_end: Time::ZERO,
            buckets: VecDeque::new(),
            sum: Bucket::default(),
        }
    }

    fn expire(&mut self, now: Time) {
        if now < self.bucket_end {
            return;
        }
        let elapsed = now.since(Time::ZERO);
        let into_bucket = Duration::from_nanos((elapsed.as_nanos() % self.width.as_nanos()) as u64);
        self.bucket_start = Time::ZERO + (elapsed - into_bucket);
        self.bucket_end = self.bucket_start + self.width;
        while let Some(&(start, bucket)) = self.buckets.front()
            && start + self.length <= self.bucket_start
        {
            self.buckets.pop_front();
            self.sum.calls -= bucket.calls;
            self.sum.failures -= bucket.failures;
            self.sum.slow -= bucket.slow;
        }
    }

    fn add(&mut self, calls: u32, last: CallResult) {
        if self.buckets.back().is_none_or(|&(start, _)| start != self.bucket_start) {
            self.buckets.push_back((self.bucket_start, Bucket::default()));
        }
        let (_, newest) = self.buckets.back_mut().expect("the current bucket was just ensured");
        for bucket in [newest, &mut self.sum] {
            bucket.calls += u64::from(calls);
            bucket.failures += u64::from(last.failed);
            bucket.slow += u64::from(last.slow);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FAILURE: CallResult = CallResult { failed: true, slow: false, timed_out: false };
    const SUCCESS: CallResult = CallResult { failed: false, slow: false, timed_out: false };

    fn at(millis: u64) -> Time {
        Time::ZERO + Duration::from_millis(millis)
    }

    fn held(results: &Results) -> (u64, u64) {
        (results.counts().calls, results.counts().failures)
    }

    #[test]
    fn a_failure_leaves_a_count_window_after_exactly_its_size() {
        let mut results = Results::new(Some(Window::calls(10)));
        results.add(1, FAILURE);
        results.add(9, SUCCESS);
        assert_eq!(held(&results), (10, 1));
        results.add(1, SUCCESS);
        assert_eq!(held(&results), (10, 0));
    }

    #[test]
    fn a_count_window_survives_its_position_wrapping() {
        let mut window = CountWindow { size: 4, position: u32::MAX - 1, ..Default::default() };
        (0..3).for_each(|_| window.add(1, FAILURE));
        window.add(2, SUCCESS);
        assert_eq!(window.failures.len(), 2);
        window.add(u32::MAX, SUCCESS);
        assert_eq!((window.held, window.failures.len()), (4, 0));
    }

    #[test]
    fn whole_seconds_expire_on_the_second() {
        let mut results = Results::new(Some(Window::time(Duration::from_secs(3))));
        results.expire(at(1_999));
        results.add(1, FAILURE);
        results.expire(at(3_999));
        assert_eq!(held(&results), (1, 1));
        results.expire(at(4_000));
        assert_eq!(held(&results), (0, 0));
    }

    #[test]
    fn other_lengths_are_true_to_a_hundredth() {
        for length in [500, 1_500, 3_600_000] {
            let mut results = Results::new(Some(Window::time(Duration::from_millis(length))));
            let added = length + length / 100 - 1;
            results.expire(at(added));
            results.add(1, FAILURE);
            results.expire(at(added + length * 99 / 100));
            assert_eq!(held(&results), (1, 1));
            results.expire(at(added + length * 99 / 100 + 1));
            assert_eq!(held(&results), (0, 0));
        }
    }

    #[test]
    fn a_time_window_does_not_grow_with_traffic() {
        let mut window = TimeWindow::new(Duration::from_secs(10));
        for millis in 0..100_000 {
            window.expire(at(millis));
            window.add(1, FAILURE);
        }
        assert_eq!((window.buckets.len(), window.sum.calls), (10, 10_000));
    }

    #[test]
    fn a_window_of_up_to_ten_minutes_has_a_bucket_for_each_second() {
        let width = |seconds| TimeWindow::new(Duration::from_secs(seconds)).width.as_millis();
        assert_eq!([600, 601].map(width), [1_000, 6_010]);
    }
}
