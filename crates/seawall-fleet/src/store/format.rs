//! Version 1 of the stored values. Releases share a store, so a field may be added but never changed.

use std::time::Duration;

use seawall::Override;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::status::Status;

/// The highest version that every release reads.
const LAST_VERSION: u64 = u64::MAX / 2 - 1;

/// Far longer than an instance's id. Whoever takes in a stamp writes it back, so it must stay small.
const LONGEST_BY: usize = 1024;

/// The hash with everything but the leases, and the sorted set of those.
pub(super) fn keys(fleet: &str) -> [String; 2] {
    ["state", "leases"].map(|key| format!("seawall:1:{{{fleet}}}:{key}"))
}

pub(super) fn report_field(instance: &str) -> String {
    format!("report:{instance}")
}

pub(super) fn override_field(downstream: &str) -> String {
    format!("override:{downstream}")
}

pub(super) fn count_fields(downstream: &str) -> [String; 3] {
    ["callers", "tripped", "votes"].map(|count| format!("count:{count}:{downstream}"))
}

/// The field that says who holds what share of a rate.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RateField(pub(super) String);

impl RateField {
    pub(crate) fn of_downstream(name: &str) -> Self {
        Self(format!("rate:downstream:{name}"))
    }

    pub(crate) fn of_inbound(name: &str) -> Self {
        Self(format!("rate:inbound:{name}"))
    }
}

/// The counts that an instance adds one to, as a JSON array of their fields.
pub(crate) struct Report(pub(super) String);

impl Report {
    pub(crate) fn of<'a>(statuses: impl Iterator<Item = (&'a str, Status)>) -> Self {
        let fields = statuses.flat_map(|(name, Status { calls, tripped, votes })| {
            count_fields(name).into_iter().zip([calls, tripped, votes])
        });
        let fields = fields.filter_map(|(field, counts)| counts.then_some(field));
        Self(fields.collect::<serde_json::Value>().to_string())
    }
}

/// One moment on the store's clock and on ours.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) store: Duration,
    /// Read just before the store's, so a time that is carried over errs late and never early.
    pub(crate) local: Instant,
}

/// Orders the changes of one override.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub(crate) version: u64,
    pub(crate) by: String,
}

impl Stamp {
    /// One that comes after `seen`, and has a version of at least `least`.
    ///
    /// Only damage brings a version to the last. It cannot be lowered, since any instance that has
    /// seen it would write it back. So from there, the count goes on inside `by`.
    pub(crate) fn after(seen: Option<&Self>, least: u64, instance: &str) -> Self {
        let Some(Self { version: LAST_VERSION, by }) = seen else {
            let version = seen.map_or(0, |seen| seen.version) + 1;
            return Self { version: version.max(least), by: instance.to_owned() };
        };
        let counted = by.rsplit_once('~').and_then(|(rest, _)| {
            let (root, digits) = rest.rsplit_once('~')?;
            let count: u64 = digits.parse().ok().filter(|it| format!("{it:020}") == digits)?;
            Some((root, count.checked_add(1)?))
        });
        let (root, count) = counted.unwrap_or((by, 0));
        Self { version: LAST_VERSION, by: format!("{root}~{:020}~{instance}", count.max(least)) }
    }
}

/// An override, or the clearing of one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(flatten)]
    pub(crate) stamp: Stamp,
    state: State,
    /// The time that it had left when it was written, if it has an end.
    left_ms: Option<u64>,
    /// On the store's clock.
    written_ms: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Open,
    Closed,
    Cleared,
}

impl Record {
    pub(crate) fn new(stamp: Stamp, hold: Option<(Override, Duration)>, now: Moment) -> Self {
        let state = match hold {
            Some((Override::Open, _)) => State::Open,
            Some(_) => State::Closed,
            None => State::Cleared,
        };
        let left_ms = hold.and_then(|(_, left)| left.as_millis().try_into().ok());
        Self { stamp, state, left_ms, written_ms: now.store.as_millis() as u64 }
    }

    pub(super) fn read(bytes: &[u8]) -> Option<Self> {
        let is_sane =
            |it: &Self| it.stamp.version <= LAST_VERSION && it.stamp.by.len() <= LONGEST_BY;
        serde_json::from_slice(bytes).ok().filter(is_sane)
    }

    pub(super) fn write(&self) -> String {
        serde_json::to_string(self).expect("it is plain data")
    }

    /// The state that it holds, and for how much longer. `Duration::MAX` means no end.
    pub(crate) fn hold_at(&self, now: Moment) -> Option<(Override, Duration)> {
        let state = match self.state {
            State::Open => Override::Open,
            State::Closed => Override::Closed,
            State::Cleared => return None,
        };
        let age = now.store.saturating_sub(Duration::from_millis(self.written_ms));
        let left = self
            .left_ms
            .map_or(Duration::MAX, |left| Duration::from_millis(left).saturating_sub(age));
        (!left.is_zero()).then_some((state, left))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STORED: &str =
        r#"{"version":7,"by":"a1","state":"open","left_ms":60000,"written_ms":100000}"#;

    fn at(seconds: u64) -> Moment {
        Moment { store: Duration::from_secs(seconds), local: Instant::now() }
    }

    #[test]
    fn version_1_is_written_and_read_as_documented() {
        let minute = Some((Override::Open, Duration::from_secs(60)));
        assert_eq!(
            Record::new(Stamp { version: 7, by: "a1".into() }, minute, at(100)).write(),
            STORED
        );
        assert_eq!(keys("shop"), ["seawall:1:{shop}:state", "seawall:1:{shop}:leases"]);
        let status = Status { calls: true, tripped: false, votes: true };
        let Report(report) = Report::of([("maps", status)].into_iter());
        assert_eq!(report, r#"["count:callers:maps","count:votes:maps"]"#);
    }

    #[test]
    fn there_is_always_a_later_stamp_that_can_be_read_and_it_stays_short() {
        for by in ["", "zz", "a~1~b", "a~18446744073709551615~b"] {
            let mut stamp = Stamp { version: LAST_VERSION - 2, by: by.into() };
            for instance in ["9", "1", "5"].repeat(9) {
                let next = Stamp::after(Some(&stamp), 7, instance);
                assert!(next > stamp && next.by.len() < 60, "{next:?} after {stamp:?}");
                let written = Record::new(next, None, at(1)).write();
                stamp = Record::read(written.as_bytes()).unwrap().stamp;
            }
            let last = Stamp { version: LAST_VERSION, by: by.into() };
            assert!(Stamp::after(Some(&last), 0, "0") > last);
        }
    }

    #[test]
    fn the_time_left_runs_on_the_stores_clock() {
        let record = Record::read(STORED.replace('}', r#","added_later":1}"#).as_bytes()).unwrap();
        let left = |now| record.hold_at(at(now)).map(|(_, left)| left.as_secs());
        assert_eq!([0, 100, 159, 160].map(left), [Some(60), Some(60), Some(1), None]);
    }
}
