//! Version 1 of the stored values. Releases share a store, so a field may be added but never changed.

use std::time::Duration;

use seawall::Override;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::status::Status;

/// Leaves room for any number of later versions.
const MAX_VERSION: u64 = u64::MAX / 2;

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
        serde_json::from_slice(bytes).ok().filter(|it: &Self| it.stamp.version < MAX_VERSION)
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
    fn the_time_left_runs_on_the_stores_clock() {
        let record = Record::read(STORED.replace('}', r#","added_later":1}"#).as_bytes()).unwrap();
        let left = |now| record.hold_at(at(now)).map(|(_, left)| left.as_secs());
        assert_eq!([0, 100, 159, 160].map(left), [Some(60), Some(60), Some(1), None]);
    }
}
