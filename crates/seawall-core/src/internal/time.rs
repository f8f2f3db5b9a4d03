//! Time that cannot overflow, so that `Duration::MAX` can mean "never".

use std::cell::Cell;
use std::ops::Add;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project::pin_project;
use tokio::task::coop::{Unconstrained, unconstrained};
use tokio::time::{Instant, Sleep, sleep_until};

use super::sync::{AtomicU64, Ordering};
use crate::TimedOut;

/// Any longer wait counts as "never". Tokio's timer overflows near the end of `Instant`'s range.
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);

/// `wait` after `start`, or `None` for never.
#[inline]
pub fn deadline_after(start: Instant, wait: Duration) -> Option<Instant> {
    (wait <= LONGEST_WAIT).then(|| start + wait)
}

/// A time with its unit, such as `500ms`.
#[cfg(feature = "humantime")]
pub fn parse_time(text: &str) -> Option<Duration> {
    // `humantime` panics on a time of exactly 2⁶⁴ s, which text within these bounds cannot add up to.
    let longest_number =
        text.split(|it: char| !it.is_ascii_digit() && !it.is_whitespace()).map(str::len).max();
    let is_short = text.len() <= 64 && longest_number <= Some(10);
    is_short.then(|| humantime::parse_duration(&text.to_lowercase()).ok())?
}

/// A busy runtime's timers are late by milliseconds. One that is this late was held up by a pause.
const FAR_TOO_LATE: Duration = Duration::from_millis(200);

/// Whether a timer that was `due` then is only now being dealt with, because this process was paused
/// or starved. A jump of tokio's paused clock is not that.
pub fn is_far_past(due: Instant) -> bool {
    is_late_by(due, FAR_TOO_LATE)
}

/// Whether it is more than `margin` after `due`, by a clock that is not paused.
pub fn is_late_by(due: Instant, margin: Duration) -> bool {
    let now = Instant::now();
    now.saturating_duration_since(due) > margin && is_running_since(now)
}

/// Whether tokio's clock moves when the system's does.
#[allow(
    clippy::disallowed_methods,
    reason = "only the system's clock can show that tokio's is paused"
)]
fn is_running_since(reading: Instant) -> bool {
    let system = std::time::Instant::now();
    // This ends at the next tick, which is within 100 ns. It is bounded for a clock that is frozen.
    (0..10_000).any(|_| std::time::Instant::now() != system) && Instant::now() != reading
}

/// How long a response's body may take.
#[derive(Clone, Debug, Default)]
pub struct BodyLimit {
    /// When it must have ended.
    pub deadline: Option<(Instant, TimedOut)>,
    /// It may be silent for as long as this error's timeout.
    pub idle: Option<TimedOut>,
}

/// A moment, in nanoseconds since a [`Clock`] started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(u64);

impl Time {
    pub const ZERO: Self = Self(0);
    pub const NEVER: Self = Self(u64::MAX);

    /// The time from `earlier` to this moment, or zero.
    #[inline]
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }

    #[inline]
    pub fn nanos_since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0)
    }

    /// How long until this moment, if it is still to come and ever will.
    pub fn left_at(self, now: Self) -> Option<Duration> {
        (now < self && self != Self::NEVER).then(|| self.since(now))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    #[inline]
    fn add(self, wait: Duration) -> Self {
        Self(self.0.saturating_add(wait.as_nanos().try_into().unwrap_or(u64::MAX)))
    }
}

/// Tokio's clock, read as [`Time`].
#[derive(Clone, Copy, Debug)]
pub struct Clock(Instant);

thread_local! {
    /// A clock's start, the time that [`Clock::is_before`] was last asked about, and the instant of that.
    static LAST_ASKED: Cell<Option<(Instant, Time, Option<Instant>)>> = const { Cell::new(None) };
}

impl Clock {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    #[inline]
    pub fn now(&self) -> Time {
        self.at(Instant::now())
    }

    /// Whether `time` is still to come. Asked about the same time again and again, as by an open breaker, it
    /// saves the subtraction in [`now`](Self::now), which is a tenth of the cost of a rejection.
    #[inline]
    pub fn is_before(&self, time: Time) -> bool {
        let at = match LAST_ASKED.get() {
            Some((start, asked, at)) if (start, asked) == (self.0, time) => at,
            _ => self.remember(time),
        };
        at.is_none_or(|at| Instant::now() < at)
    }

    #[cold]
    fn remember(&self, time: Time) -> Option<Instant> {
        let at = self.0.checked_add(time.since(Time::ZERO));
        LAST_ASKED.set(Some((self.0, time, at)));
        at
    }

    #[inline]
    pub fn at(&self, instant: Instant) -> Time {
        Time::ZERO + instant.into_std().duration_since(self.0.into_std())
    }

    /// `None` for never.
    pub fn instant(&self, time: Time) -> Option<Instant> {
        deadline_after(self.0, time.since(Time::ZERO))
    }
}

/// A [`Time`] that is read without a lock. It is `Relaxed`: a reader that needs the latest value
/// synchronises on something else first.
#[derive(Debug)]
pub struct AtomicTime(AtomicU64);

impl AtomicTime {
    pub fn new(time: Time) -> Self {
        Self(AtomicU64::new(time.0))
    }

    #[inline]
    pub fn get(&self) -> Time {
        Time(self.0.load(Ordering::Relaxed))
    }

    #[inline]
    pub fn set(&self, time: Time) {
        self.0.store(time.0, Ordering::Relaxed);
    }
}

/// A future that is ready at a deadline, or never.
///
/// It makes its timer when first polled, because a timer needs a runtime and most calls never
/// need one. It ignores the cooperative budget, so a busy neighbour cannot keep it from firing.
#[pin_project]
#[derive(Debug)]
pub struct Alarm {
    deadline: Option<Instant>,
    #[pin]
    timer: Timer,
}

#[pin_project(project = TimerProj)]
enum Timer {
    Unset,
    Set(#[pin] Unconstrained<Sleep>),
}

crate::__debug_by_name!(Timer);

impl Alarm {
    #[inline]
    pub fn at(deadline: Option<Instant>) -> Self {
        Self { deadline, timer: Timer::Unset }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }
}

impl Future for Alarm {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let mut this = self.project();
        let Some(deadline) = *this.deadline else { return Poll::Pending };
        loop {
            match this.timer.as_mut().project() {
                TimerProj::Unset => {
                    this.timer.set(Timer::Set(unconstrained(sleep_until(deadline))))
                }
                TimerProj::Set(sleep) => return sleep.poll(cx),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_duration_means_never() {
        let clock = Clock::start();
        assert_eq!(clock.now() + Duration::MAX, Time::NEVER);
        assert_eq!(clock.instant(Time::NEVER), None);
        assert_eq!(Time::NEVER.left_at(Time::ZERO), None);
        assert_eq!(deadline_after(Instant::now(), Duration::MAX), None);
    }

    #[test]
    fn a_wait_ends_unless_it_is_over_thirty_years() {
        let (now, thirty_years) = (Instant::now(), Duration::from_secs(946_080_000));
        assert_eq!(deadline_after(now, thirty_years), Some(now + thirty_years));
        assert_eq!(deadline_after(now, thirty_years + Duration::from_secs(1)), None);
        assert_eq!(Clock(now).instant(Time::ZERO + thirty_years), Some(now + thirty_years));
    }

    #[test]
    fn a_time_is_to_come_by_its_own_clock_whatever_was_asked_before() {
        let (hour, now) = (Duration::from_secs(3600), Instant::now());
        let (started, unstarted) = (Clock(now), Clock(now + hour));
        for _ in 0..2 {
            assert!(started.is_before(Time::ZERO + hour) && started.is_before(Time::NEVER));
            assert!(!started.is_before(Time::ZERO));
            assert!(unstarted.is_before(Time::ZERO));
        }
    }

    #[test]
    fn no_time_is_left_once_a_moment_has_come() {
        let moment = Time::ZERO + Duration::from_secs(2);
        assert_eq!(moment.left_at(Time::ZERO), Some(Duration::from_secs(2)));
        assert_eq!(moment.left_at(moment), None);
    }

    #[test]
    #[cfg(feature = "humantime")]
    fn a_time_may_take_64_characters() {
        let parse = |width: usize| parse_time(&format!("{:width$}", "1s ".repeat(21)));
        assert_eq!([64, 65].map(parse), [Some(Duration::from_secs(21)), None]);
    }
}
