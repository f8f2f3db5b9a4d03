//! What callers have got over the last 15 minutes, and the health that follows from it. It is handed the time.
//!
//! It is brought up to date by the first call to end in each slot, before that is counted. So it needs no task.

use std::collections::VecDeque;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

/// The time that one slot covers.
pub const SLOT: Duration = Duration::from_secs(5);
const SLOTS: u64 = 180;

/// Health goes by the last slots that had calls, this many of them, unless those are a minute old.
const JUDGED: u64 = 3;
const FORGOTTEN_AFTER: u64 = 12;

/// The shares of calls that must go wrong.
const DOWN: f64 = 2.0 / 3.0;
const DEGRADED: f64 = 0.01;

/// What a [`Downstream`](crate::Downstream)'s callers are getting, whatever the state of its breaker.
/// A worse one compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Health {
    /// Real answers.
    Ok,
    /// Fallbacks answer, or some calls fail.
    Degraded,
    /// Most get no answer at all.
    Down,
}

/// The variant's name in lower case.
impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["ok", "degraded", "down"][*self as usize])
    }
}

/// Calls, by how they ended after all of their attempts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "it is public only to `internal`")]
pub struct Calls {
    pub succeeded: u64,
    pub failed: u64,
    pub timed_out: u64,
    pub rejected: u64,
    pub abandoned: u64,
    /// Those of the others that a fallback answered.
    pub fallbacks: u64,
}

impl Calls {
    fn since(self, before: Self) -> Self {
        let less = |count: fn(Self) -> u64| count(self).saturating_sub(count(before));
        Self {
            succeeded: less(|it| it.succeeded),
            failed: less(|it| it.failed),
            timed_out: less(|it| it.timed_out),
            rejected: less(|it| it.rejected),
            abandoned: less(|it| it.abandoned),
            fallbacks: less(|it| it.fallbacks),
        }
    }

    /// Some callers always leave, so that is a sign only when most do.
    pub(crate) fn health(self) -> Option<Health> {
        let unserved = (self.failed + self.timed_out + self.rejected).max(self.fallbacks);
        let abandoned = if self.abandoned > self.succeeded { self.abandoned } else { 0 };
        let (bad, all) =
            ((unserved + abandoned) as f64, (self.succeeded + unserved + abandoned) as f64);
        (all > 0.0).then_some(match bad - self.fallbacks as f64 {
            unanswered if unanswered > DOWN * all => Health::Down,
            _ if bad >= DEGRADED * all => Health::Degraded,
            _ => Health::Ok,
        })
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    /// Each slot in which it was used, with the totals as that began.
    marks: VecDeque<(u64, Calls)>,
    /// The slots of the last stretch of trouble, up to the one before the present.
    trouble: Option<Range<u64>>,
}

impl Timeline {
    /// Whatever is counted after this belongs to `slot`.
    pub(super) fn advance(&mut self, slot: u64, totals: Calls) {
        if self.marks.back().is_some_and(|&(last, _)| last >= slot) {
            return;
        }
        self.trouble = self.trouble(totals);
        self.marks.push_back((slot, totals));
        let old = self.marks.partition_point(|&(it, _)| it + SLOTS <= slot);
        self.marks.drain(..old);
    }

    /// Each slot that had calls, from the oldest.
    pub(super) fn slots(&self, totals: Calls) -> Vec<(u64, Calls)> {
        let ends = self.marks.iter().skip(1).map(|&(_, it)| it).chain([totals]);
        let slots =
            self.marks.iter().zip(ends).map(|(&(slot, start), end)| (slot, end.since(start)));
        slots.filter(|(_, calls)| *calls != Calls::default()).collect()
    }

    /// The calls that health goes by, with their first slot, if there have been any lately.
    pub(super) fn recent(&self, slot: u64, totals: Calls) -> Option<(u64, Calls)> {
        let &(last, _) = self.marks.iter().rev().find(|(_, start)| *start != totals)?;
        let &(first, start) = self.marks.iter().find(|&&(it, _)| it + JUDGED > last)?;
        let calls = totals.since(start);
        (calls != Calls::default() && slot < last + FORGOTTEN_AFTER).then_some((first, calls))
    }

    /// The slots of the last stretch of trouble. Good slots end it once there are too many to be judged with it.
    pub(super) fn trouble(&self, totals: Calls) -> Option<Range<u64>> {
        let mut recent = self.marks.iter().rev();
        let &(slot, start) = recent.next()?;
        if totals.since(start).health().is_none_or(|health| health == Health::Ok) {
            return self.trouble.clone();
        }
        // A stretch with no calls says nothing, and so does not break it in two.
        let goes_on = |it: &&Range<u64>| {
            let since_its_end = recent.take_while(|&&(it_slot, _)| it_slot >= it.end).last();
            let was_idle = since_its_end.is_none_or(|&(_, then)| then == start);
            slot < it.end + if was_idle { FORGOTTEN_AFTER } else { JUDGED }
        };
        Some(self.trouble.as_ref().filter(goes_on).map_or(slot, |it| it.start)..slot + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_degraded_from_one_call_in_a_hundred_and_down_above_two_in_three() {
        for (succeeded, failed, abandoned, expected) in [
            (100, 1, 0, Health::Ok),
            (99, 1, 0, Health::Degraded),
            (100, 200, 0, Health::Degraded),
            (100, 201, 0, Health::Down),
            (100, 0, 100, Health::Ok),
            (100, 0, 101, Health::Degraded),
        ] {
            let calls = Calls { succeeded, failed, abandoned, ..Calls::default() };
            assert_eq!(calls.health(), Some(expected), "{calls:?}");
        }
    }

    #[test]
    fn trouble_is_broken_in_two_by_three_good_slots_or_a_minute_with_no_calls() {
        // A slot has a failure, a success or no call.
        for (slots, expected) in [
            ("x++x", 0..4),
            ("x+++x", 4..5),
            ("x...........x", 0..13),
            ("x............x", 13..14),
            ("x+..x", 4..5),
        ] {
            let (mut timeline, mut totals) = (Timeline::default(), Calls::default());
            for (slot, call) in (0..).zip(slots.chars()) {
                timeline.advance(slot, totals);
                totals.failed += u64::from(call == 'x');
                totals.succeeded += u64::from(call == '+');
            }
            assert_eq!(timeline.trouble(totals), Some(expected), "{slots}");
        }
    }
}
