//! Tells a burst, which a queue should absorb, from a lasting overload, under which a long queue only
//! adds delay. These rules are handed the time, and there is one copy of them for each priority.
//!
//! As in CoDel, a queue is bad if its waiters are late, and it does not empty for an interval. CoDel
//! alone would also shed a large burst that is draining well, so the queue must first fail to shrink.

use std::time::Duration;

use tokio::time::Instant;

const INTERVAL: Duration = Duration::from_millis(100);

/// A queue whose first waiter has waited less than this does no harm, however long it is.
pub(crate) const TARGET: Duration = Duration::from_millis(25);

/// Nor does one of this length. It keeps the server busy while the next requests arrive.
pub(crate) const SHORT: usize = 8;

/// At 0.7 of capacity, about one arrival in thousands finds this many waiting.
const LONG: usize = 24;

/// A long queue gets an interval in which its burst may still be arriving. Then it must shrink in
/// each of these.
const DRAIN_CHECK: Duration = Duration::from_millis(50);

/// An overload is over after this long with no sign of it.
const MEMORY: Duration = Duration::from_millis(500);

/// What an arrival finds ahead of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ahead {
    pub(crate) waiters: usize,
    pub(crate) longest_wait: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advice {
    /// It may use the whole queue.
    Wait,
    /// It may wait [briefly](brief_wait).
    WaitBriefly,
    Shed,
    /// It is shed, and so are the oldest waiters, until the queue is short.
    Trim,
}

/// How long a call may wait under an overload, given the latency with no queue.
pub(crate) fn brief_wait(baseline: Duration) -> Duration {
    baseline.saturating_mul(2).max(INTERVAL)
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Codel {
    /// When an arrival last found nobody ahead.
    was_empty: Option<Instant>,
    /// The calls since then that ran out of time. They count towards the queue's length. Otherwise short
    /// deadlines would keep it from ever looking long, and every call would begin with no time left.
    gave_up: usize,
    state: State,
}

#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Short,
    /// With when to look again, and the length that it must be under by then.
    Long(Instant, Option<usize>),
    /// With when that last showed.
    Overloaded(Instant),
}

impl Codel {
    /// A call's deadline has passed, or its caller has left.
    pub(crate) fn note_giving_up(&mut self, arrived: Instant, now: Instant) {
        let may_have_waited = self.was_empty.is_some_and(|at| at <= arrived);
        self.gave_up += usize::from(may_have_waited && now - arrived >= TARGET);
    }

    /// A call has found no permit free. A limit that `is_probing` may be far below the capacity.
    pub(crate) fn observe(&mut self, ahead: Ahead, is_probing: bool, now: Instant) -> Advice {
        let Ahead { waiters, longest_wait } = ahead;
        if waiters == 0 {
            (self.was_empty, self.gave_up) = (Some(now), 0);
        }
        let (busy, length) = (now - *self.was_empty.get_or_insert(now), waiters + self.gave_up);
        let is_late = waiters >= SHORT && longest_wait >= TARGET;
        let (state, advice) = match self.state {
            State::Overloaded(seen) if now - seen >= MEMORY && busy < MEMORY => {
                (State::Short, Advice::Wait)
            }
            State::Overloaded(_) if busy < INTERVAL => (self.state, Advice::WaitBriefly),
            State::Overloaded(_) if is_late => (State::Overloaded(now), Advice::Shed),
            State::Overloaded(_) => (self.state, Advice::WaitBriefly),
            _ if length < LONG => (State::Short, Advice::Wait),
            State::Short => (State::Long(now + INTERVAL, None), Advice::Wait),
            State::Long(look, _) if now < look => (self.state, Advice::Wait),
            // If calls run out of time instead of ending, the limit may never learn better.
            State::Long(..) if is_probing && self.gave_up < LONG => {
                (State::Long(now, None), Advice::Wait)
            }
            State::Long(_, Some(before)) if length >= before && is_late => {
                (State::Overloaded(now), Advice::Trim)
            }
            State::Long(_, before) => {
                // The mark comes down slowly, since a draining queue also grows now and then by chance.
                let mark = before.map_or(length, |before| before.midpoint(length));
                (State::Long(now + DRAIN_CHECK, Some(mark)), Advice::Wait)
            }
        };
        self.state = state;
        advice
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The advice to arrivals that come each 50 ms, and find these waiters, of whom the first is so late.
    fn advice(lengths: &[usize], longest_wait: Duration, is_probing: bool) -> String {
        let (mut codel, start) = (Codel::default(), Instant::now());
        let judge = |(step, &waiters)| {
            let now = start + Duration::from_millis(50) * step;
            match codel.observe(Ahead { waiters, longest_wait }, is_probing, now) {
                Advice::Wait => '.',
                Advice::WaitBriefly => 'b',
                Advice::Shed => 's',
                Advice::Trim => 'T',
            }
        };
        (0..).zip(lengths).map(judge).collect()
    }

    fn when_late(lengths: &[usize]) -> String {
        advice(lengths, TARGET, false)
    }

    #[test]
    fn a_long_queue_that_does_not_shrink_is_an_overload() {
        assert_eq!(when_late(&[0, 24, 30, 40, 50, 8, 7]), "....Tsb");
        assert_eq!(when_late(&[0, 100, 100, 100, 100]), "....T");
        assert_eq!(when_late(&[23; 8]), "........");
    }

    #[test]
    fn a_burst_that_drains_is_not() {
        assert_eq!(when_late(&[0, 24, 500, 400, 380, 385, 300]), ".......");
    }

    #[test]
    fn a_long_queue_has_a_whole_check_in_which_to_shrink() {
        let (mut codel, start) = (Codel::default(), Instant::now());
        let ahead = Ahead { waiters: 100, longest_wait: TARGET };
        let is_overload =
            |at| codel.observe(ahead, false, start + Duration::from_millis(at)) == Advice::Trim;
        assert_eq!([0, 100, 149, 150].map(is_overload), [false, false, false, true]);
    }

    #[test]
    fn a_queue_is_no_overload_if_it_moves_quickly_or_is_behind_a_probing_limit() {
        assert_eq!(advice(&[500; 6], TARGET / 2, false), "......");
        assert_eq!(advice(&[500; 6], TARGET, true), "......");
    }

    #[test]
    fn a_probing_limit_is_no_excuse_once_many_calls_have_run_out_of_time() {
        let (mut codel, start) = (Codel::default(), Instant::now());
        let ahead = Ahead { waiters: 100, longest_wait: TARGET };
        assert_eq!(codel.observe(ahead, true, start), Advice::Wait);
        (0..LONG).for_each(|_| codel.note_giving_up(start, start + TARGET));
        let advice = [1, 2].map(|step| codel.observe(ahead, true, start + INTERVAL * step));
        assert_eq!(advice, [Advice::Wait, Advice::Trim]);
    }

    #[test]
    fn a_queue_that_has_emptied_may_be_long_for_one_interval() {
        assert_eq!(when_late(&[30, 30, 30, 30, 0, 30, 30]), "...Tbbs");
    }

    #[test]
    fn an_overload_is_forgotten_unless_the_queue_goes_on_standing() {
        let then = |lengths: [usize; 12]| when_late(&[&[30; 4][..], &lengths].concat());
        assert_eq!(then([0, 0, 0, 0, 0, 0, 0, 0, 0, 9, 9, 9]), "...Tbbbbbbbbb...");
        assert_eq!(then([1; 12]), "...Tbbbbbbbbbbbb");
    }

    #[test]
    fn a_brief_wait_is_an_interval_or_two_of_the_servers_own_calls() {
        let wait = |millis| brief_wait(Duration::from_millis(millis)).as_millis();
        assert_eq!([1, 400].map(wait), [100, 800]);
    }

    #[test]
    fn a_call_that_gave_up_counts_only_if_it_may_have_waited_long_in_this_queue() {
        let (start, ms) = (Instant::now(), Duration::from_millis);
        let counted = |(arrived, left)| {
            let mut codel = Codel::default();
            codel.observe(Ahead { waiters: 0, longest_wait: ms(0) }, false, start + ms(10));
            codel.note_giving_up(start + ms(arrived), start + ms(left));
            codel.gave_up
        };
        assert_eq!([(10, 35), (20, 90), (10, 34), (9, 90)].map(counted), [1, 1, 0, 0]);
    }
}
