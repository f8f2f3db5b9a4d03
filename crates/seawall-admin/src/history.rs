//! The recent past, in JSON: events, and what callers got.

use std::time::{Duration, SystemTime};

use seawall::internal::{Calls, Observed, Past, SLOT};
use seawall::{Event, Health, LatencySnapshot, Registry};
use serde::Serialize;

/// Trouble that ended longer ago is not what is wrong now.
const STILL_RELATED: Duration = Duration::from_secs(60);

fn rfc3339(at: SystemTime) -> String {
    humantime::format_rfc3339_millis(at.max(SystemTime::UNIX_EPOCH)).to_string()
}

fn seconds_since(at: SystemTime) -> f64 {
    at.elapsed().unwrap_or_default().as_secs_f64()
}

#[derive(Serialize)]
pub(crate) struct EventStatus {
    at: String,
    downstream: Option<String>,
    inbound: Option<String>,
    kind: String,
    detail: String,
    error: Option<String>,
}

impl EventStatus {
    pub(crate) fn of(Event { at, downstream, inbound, kind, detail, error, .. }: Event) -> Self {
        let [downstream, inbound] = [downstream, inbound].map(|it| it.map(|name| name.to_string()));
        Self { at: rfc3339(at), downstream, inbound, kind: kind.to_string(), detail, error }
    }
}

/// What a downstream and an inbound both say of their callers.
#[derive(Serialize)]
pub(crate) struct Callers {
    health: String,
    latency: Latency,
    recent: Option<Slot>,
    overdue: u64,
    trouble: Option<Trouble>,
    last_error: Option<LastError>,
}

#[derive(Serialize)]
struct Latency {
    p50_ms: Option<f64>,
    p99_ms: Option<f64>,
}

#[derive(Serialize)]
struct Slot {
    /// Since it began.
    seconds_ago: f64,
    succeeded: u64,
    failed: u64,
    timed_out: u64,
    rejected: u64,
    cancelled: u64,
    fallbacks: u64,
}

#[derive(Serialize)]
struct Trouble {
    since: String,
    until: Option<String>,
    seconds: f64,
}

#[derive(Serialize)]
struct LastError {
    at: String,
    text: String,
}

impl Slot {
    fn of((began, calls): (SystemTime, Calls)) -> Self {
        let Calls { succeeded, failed, timed_out, rejected, abandoned, fallbacks } = calls;
        let seconds_ago = (seconds_since(began) * 10.0).round() / 10.0;
        Self {
            seconds_ago,
            succeeded,
            failed,
            timed_out,
            rejected,
            cancelled: abandoned,
            fallbacks,
        }
    }
}

impl Callers {
    pub(crate) fn of(subject: &impl Observed, latency: &LatencySnapshot) -> Self {
        let (health, Past { recent, overdue, trouble, last_error, .. }) = subject.past();
        let [p50_ms, p99_ms] =
            [latency.p50, latency.p99].map(|it| it.map(|time| time.as_secs_f64() * 1e3));
        Self {
            health: health.to_string(),
            latency: Latency { p50_ms, p99_ms },
            recent: recent.map(Slot::of),
            overdue,
            trouble: trouble.map(|stretch| {
                let now = SystemTime::now();
                let is_over = health == Health::Ok || stretch.end + STILL_RELATED < now;
                let until = is_over.then(|| stretch.end.min(now));
                let seconds = seconds_since(stretch.start) - until.map_or(0.0, seconds_since);
                Trouble { since: rfc3339(stretch.start), until: until.map(rfc3339), seconds }
            }),
            last_error: last_error.map(|(at, text)| LastError { at: rfc3339(at), text }),
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Timelines {
    slot_seconds: u64,
    downstreams: Vec<Timeline>,
    inbounds: Vec<Timeline>,
}

#[derive(Serialize)]
struct Timeline {
    name: String,
    slots: Vec<Slot>,
}

impl Timelines {
    pub(crate) fn of(registry: &Registry) -> Self {
        let of = |name: &str, subject: &dyn Observed| Timeline {
            name: name.to_owned(),
            slots: subject.past().1.slots.into_iter().map(Slot::of).collect(),
        };
        Self {
            slot_seconds: SLOT.as_secs(),
            downstreams: registry.downstreams().iter().map(|it| of(it.name(), it)).collect(),
            inbounds: registry.inbounds().iter().map(|it| of(it.name(), it)).collect(),
        }
    }
}
