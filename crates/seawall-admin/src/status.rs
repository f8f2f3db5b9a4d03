//! A downstream in JSON.

use seawall::{Downstream, Registry, State, Transition};
use serde::Serialize;

use crate::reading::Reading;

#[derive(Serialize)]
pub(crate) struct Status {
    name: String,
    state: String,
    in_flight: u64,
    waiting: u64,
    limit: usize,
    adaptive: bool,
    mode: &'static str,
    r#override: Option<String>,
    override_seconds_left: Option<f64>,
    totals: Totals,
    last_trip: Option<Trip>,
    keys: Option<Keys>,
    fleet: Option<Fleet>,
}

#[derive(Serialize)]
struct Fleet {
    connected: bool,
    tripped: Option<u64>,
    instances: Option<u64>,
}

#[derive(Serialize)]
struct Totals {
    successes: u64,
    failures: u64,
    timeouts: u64,
    ignored: u64,
    cancelled: u64,
    rejected: u64,
    shadowed: u64,
    retries: u64,
    fallbacks: u64,
    opened: u64,
}

#[derive(Serialize)]
struct Trip {
    cause: String,
    calls: u64,
    failures: u64,
    slow: u64,
    consecutive: u64,
}

#[derive(Serialize)]
struct Keys {
    held: usize,
    not_closed: usize,
    not_closed_names: Vec<String>,
}

impl Status {
    pub(crate) fn of(registry: &Registry, downstream: &Downstream) -> Self {
        let reading = Reading::of(downstream);
        let (breaker, bulkhead) = (&reading.own.breaker, &reading.own.bulkhead);
        let (overridden, time_left) =
            breaker.overridden.as_ref().map(|it| (it.state, it.left)).unzip();
        Self {
            name: reading.name.clone(),
            state: breaker.state.to_string(),
            in_flight: reading.sum(|it| it.bulkhead.in_flight as u64),
            waiting: reading.sum(|it| it.bulkhead.waiting as u64),
            limit: bulkhead.limit,
            adaptive: bulkhead.adaptive,
            mode: if breaker.shadow { "shadow" } else { "enforce" },
            r#override: overridden.map(|state| state.to_string()),
            override_seconds_left: time_left.flatten().map(|time| time.as_secs_f64()),
            totals: Totals::of(&reading),
            last_trip: breaker.last_trip.as_ref().map(Trip::of),
            keys: (!reading.keys.is_empty()).then(|| Keys::of(&reading)),
            fleet: registry.fleet().map(|link| Fleet {
                connected: link.is_connected(),
                tripped: reading.own.fleet.map(|view| view.tripped),
                instances: reading.own.fleet.map(|view| view.instances),
            }),
        }
    }
}

impl Totals {
    fn of(reading: &Reading) -> Self {
        Self {
            successes: reading.sum(|it| it.breaker.totals.successes),
            failures: reading.sum(|it| it.breaker.totals.failures),
            timeouts: reading.sum(|it| it.breaker.totals.timeouts),
            ignored: reading.sum(|it| it.breaker.totals.ignored),
            cancelled: reading.sum(|it| it.breaker.totals.cancelled),
            rejected: reading.sum(|it| {
                it.breaker.totals.rejected
                    + it.bulkhead.rejected_full
                    + it.bulkhead.rejected_queue_timeout
            }),
            shadowed: reading.sum(|it| it.breaker.totals.shadowed + it.bulkhead.shadowed),
            retries: reading.sum(|it| it.retries),
            fallbacks: reading.sum(|it| it.fallbacks_answered),
            opened: reading.sum(|it| it.breaker.totals.opened),
        }
    }
}

impl Trip {
    fn of(Transition { cause, counts, .. }: &Transition) -> Self {
        Self {
            cause: cause.to_string(),
            calls: counts.calls,
            failures: counts.failures,
            slow: counts.slow,
            consecutive: counts.consecutive,
        }
    }
}

impl Keys {
    fn of(reading: &Reading) -> Self {
        let named = reading.named_keys().into_iter();
        let not_closed = named.filter(|(_, it)| it.breaker.state != State::Closed);
        Self {
            held: reading.keys.len(),
            not_closed: reading.keys.len() - reading.keys_in(State::Closed),
            not_closed_names: not_closed.map(|(key, _)| key.clone()).collect(),
        }
    }
}
