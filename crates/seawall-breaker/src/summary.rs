//! The machine's [`Outlook`] in atomics, so that healthy calls and rejections take no lock.

use std::time::Duration;

use seawall_core::internal::sync::{AtomicU64, Ordering};
use seawall_core::internal::{AtomicTime, Clock, Stopwatch, Ticket, Time};

use crate::rules::Outlook;

/// A call would be admitted, until `holds_until`.
const ADMITTING: u64 = 1;
/// A call is admitted, and the machine need not know.
const FREE: u64 = 1 << 1;
/// There is a rule about slow calls, so each needs a stopwatch.
const TIMES_CALLS: u64 = 1 << 2;
/// A call that is not admitted goes ahead anyway.
const SHADOW: u64 = 1 << 3;
/// A new breaker could take its place with nothing lost.
const AT_REST: u64 = 1 << 4;
/// It is `FREE` and needs no stopwatch, so a call's ticket is only its period.
const PLAIN: u64 = 1 << 5;

/// What a call reads. Only the holder of the machine's lock may call `publish`.
#[derive(Debug)]
pub(crate) struct Summary {
    /// The flags, and in the high half the period. It is stored with `Release` after the fields below,
    /// and loaded with `Acquire` before them.
    word: AtomicU64,
    holds_until: AtomicTime,
    calm_until: AtomicTime,
    /// When a call that began at zero turns slow.
    slow_at: AtomicTime,
}

/// When the count is full, the next success empties it under the lock.
const FULL: u64 = TIMED - 1;
/// The rules depend on time, so a success must be checked against the clock first.
const TIMED: u64 = 1 << 30;
/// Successes go to the machine.
const SUSPENDED: u64 = 1 << 31;

/// What a healthy call writes. From the low bits up: the successes that the machine has not seen, two flags,
/// and the period. In one word, a success is counted only while its period lasts and the machine is calm.
#[derive(Debug, Default)]
pub(crate) struct Tally(AtomicU64);

impl Tally {
    /// Sends successes to the lock until the next `publish`, and returns those counted so far.
    pub(crate) fn suspend(&self) -> u32 {
        // Relaxed: the count is all that the counting threads pass on.
        (self.0.swap(SUSPENDED, Ordering::Relaxed) & FULL) as u32
    }

    /// Counts a success. False if it must go to the machine instead. `is_timely` is asked only under rules
    /// that depend on time.
    #[inline(always)]
    pub(crate) fn count(&self, period: u32, is_timely: impl Fn() -> bool) -> bool {
        loop {
            let word = self.0.load(Ordering::Acquire);
            let count = word ^ u64::from(period) << u32::BITS;
            if !(count < FULL || (count ^ TIMED < FULL && is_timely())) {
                return false;
            }
            let next = word + 1;
            if self.0.compare_exchange(word, next, Ordering::Relaxed, Ordering::Relaxed).is_ok() {
                return true;
            }
            give_way();
        }
    }
}

impl Summary {
    pub(crate) fn new(outlook: &Outlook, tally: &Tally) -> Self {
        let never = || AtomicTime::new(Time::NEVER);
        let summary = Self {
            word: AtomicU64::new(0),
            holds_until: never(),
            calm_until: never(),
            slow_at: never(),
        };
        summary.publish(outlook, tally);
        summary
    }

    pub(crate) fn publish(&self, outlook: &Outlook, tally: &Tally) {
        let calm_until = outlook.calm_until.unwrap_or(Time::NEVER);
        self.holds_until.set(outlook.holds_until);
        self.calm_until.set(calm_until);
        self.slow_at.set(Time::ZERO + outlook.slow_after);
        let flag = |flag: u64, set: bool| if set { flag } else { 0 };
        let (period, times_calls) =
            (u64::from(outlook.period), outlook.slow_after != Duration::MAX);
        let word = period << u32::BITS
            | flag(ADMITTING, outlook.admitting)
            | flag(SHADOW, outlook.shadow)
            | flag(AT_REST, outlook.is_at_rest)
            | flag(FREE, outlook.admits_freely)
            | flag(PLAIN, outlook.admits_freely && !times_calls)
            | flag(TIMES_CALLS, times_calls);
        self.word.store(word, Ordering::Release);
        let word = period << u32::BITS
            | flag(SUSPENDED, outlook.calm_until.is_none())
            | flag(TIMED, times_calls || calm_until != Time::NEVER);
        // A plain store loses no success: none is counted while the tally is suspended.
        tally.0.store(word, Ordering::Release);
    }

    #[inline]
    pub(crate) fn admits_freely(&self) -> bool {
        self.load() & FREE != 0
    }

    #[inline]
    pub(crate) fn is_shadowing(&self) -> bool {
        self.load() & SHADOW != 0
    }

    #[inline]
    pub(crate) fn is_at_rest(&self) -> bool {
        self.load() & AT_REST != 0
    }

    pub(crate) fn period(&self) -> u32 {
        period_of(self.load())
    }

    /// Whether a call would be admitted, or `None` if only the machine can say.
    #[inline]
    pub(crate) fn is_admitting(&self, clock: &Clock) -> Option<bool> {
        let word = self.load();
        let holds_until = self.holds_until.get();
        (holds_until == Time::NEVER || clock.is_before(holds_until))
            .then_some(word & ADMITTING != 0)
    }

    /// Admits a call, if the machine need not know of it.
    #[inline]
    pub(crate) fn admit(&self, clock: &Clock) -> Option<Ticket> {
        let word = self.load();
        if word & FREE == 0 {
            return None;
        }
        let stopwatch =
            if word & TIMES_CALLS != 0 { Stopwatch::Running(clock.now()) } else { Stopwatch::Off };
        Some(Ticket { period: period_of(word), stopwatch, ..Ticket::default() })
    }

    /// As [`admit`](Self::admit), if the call needs no stopwatch.
    #[inline]
    pub(crate) fn admit_plainly(&self) -> Option<Ticket> {
        let word = self.load();
        (word & PLAIN != 0).then(|| Ticket { period: period_of(word), ..Ticket::default() })
    }

    /// Whether a success that ends now is not slow, and comes while the machine is calm.
    pub(crate) fn is_timely(&self, stopwatch: Stopwatch, clock: &Clock) -> bool {
        let now = clock.now();
        now < self.calm_until.get() && Time::ZERO + stopwatch.read(now) <= self.slow_at.get()
    }

    #[inline]
    fn load(&self) -> u64 {
        self.word.load(Ordering::Acquire)
    }
}

/// Threads that collide on the tally spend most of their time passing its cache line back and forth.
/// They all get more done if the loser stands back, for a few microseconds at most.
#[cold]
fn give_way() {
    (0..64).for_each(|_| std::hint::spin_loop());
}

#[inline]
fn period_of(word: u64) -> u32 {
    (word >> u32::BITS) as u32
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::{Machine, Settings};

    const SECOND: Duration = Duration::from_secs(1);

    /// That of a new breaker with the default rules, after `change`.
    fn summary(change: impl FnOnce(&mut Outlook)) -> (Summary, Tally, Clock) {
        let machine = Machine::new("maps".into(), Settings::default(), fastrand::Rng::new());
        let (mut outlook, tally) = (machine.outlook(), Tally::default());
        change(&mut outlook);
        (Summary::new(&outlook, &tally), tally, Clock::start())
    }

    #[test]
    fn only_a_rule_about_slow_calls_starts_a_stopwatch() {
        let is_timed = |(summary, _, clock): (Summary, Tally, Clock)| {
            assert!(summary.admits_freely());
            matches!(summary.admit(&clock).unwrap().stopwatch, Stopwatch::Running(_))
        };
        assert!(!is_timed(summary(|_| {})));
        assert!(!is_timed(summary(|it| it.calm_until = Some(Time::ZERO + SECOND))));
        assert!(is_timed(summary(|it| it.slow_after = SECOND)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_success_needs_no_lock_until_the_calm_ends() {
        let (summary, tally, clock) = summary(|it| it.calm_until = Some(Time::ZERO + SECOND));
        let ticket = summary.admit(&clock).unwrap();
        assert!(tally.count(ticket.period, || summary.is_timely(ticket.stopwatch, &clock)));
        tokio::time::advance(SECOND).await;
        assert!(!tally.count(ticket.period, || summary.is_timely(ticket.stopwatch, &clock)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_rejection_needs_no_lock_until_the_cooldown_ends() {
        let (summary, _, clock) =
            summary(|it| (it.admitting, it.holds_until) = (false, Time::ZERO + SECOND));
        assert_eq!(summary.is_admitting(&clock), Some(false));
        tokio::time::advance(SECOND).await;
        assert_eq!(summary.is_admitting(&clock), None);
    }

    #[test]
    fn a_full_count_sends_the_next_success_to_the_machine() {
        let (summary, tally, clock) = summary(|_| {});
        let ticket = summary.admit(&clock).unwrap();
        tally.0.fetch_add(FULL - 1, Ordering::Relaxed);

        assert!(tally.count(ticket.period, || summary.is_timely(ticket.stopwatch, &clock)));
        assert!(!tally.count(ticket.period, || summary.is_timely(ticket.stopwatch, &clock)));
        assert_eq!(u64::from(tally.suspend()), FULL);
    }

    #[test]
    fn a_success_needs_no_lock_only_in_its_own_period() {
        let (_, tally, _) = summary(|it| it.period = 7);
        assert_eq!([6, 7, 8].map(|period| tally.count(period, || true)), [false, true, false]);
    }
}
