//! A downstream in JSON.

use std::collections::HashSet;
use std::time::Duration;

use seawall::internal::Reading;
use seawall::{
    BulkheadSnapshot, Downstream, DownstreamTotals, EndpointSnapshot, Registry, State, Transition,
};
use seawall_telemetry::internal::MAX_NAMED_KEYS;
use serde::Serialize;

use crate::history::Callers;
use crate::rate::RateStatus;

#[derive(Serialize)]
pub(crate) struct Status {
    name: String,
    #[serde(flatten)]
    callers: Callers,
    timeout_ms: Option<f64>,
    state: String,
    in_flight: usize,
    waiting: usize,
    limit: usize,
    adaptive: bool,
    mode: &'static str,
    r#override: Option<String>,
    override_seconds_left: Option<f64>,
    totals: Totals,
    rejections: Rejections,
    fault: Option<Fault>,
    pool: Option<Pool>,
    last_trip: Option<Trip>,
    keys: Option<Keys>,
    fleet: Option<Fleet>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    endpoints: Vec<Endpoint>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: Option<RateStatus>,
}

#[derive(Serialize)]
struct Endpoint {
    name: String,
    standby: bool,
    state: String,
    in_flight: usize,
    latency_ms: Option<f64>,
    attempts: u64,
    failures: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    paused_seconds_left: Option<f64>,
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
    hedges: u64,
    fallbacks: u64,
    opened: u64,
}

#[derive(Serialize)]
struct Rejections {
    open: u64,
    full: u64,
    queue_timeout: u64,
    deadline_passed: u64,
    no_endpoint: u64,
    rate_limited: u64,
}

#[derive(Serialize)]
struct Fault {
    delay_ms: Option<f64>,
    error: bool,
    share: f64,
    seconds_left: f64,
}

#[derive(Serialize)]
struct Pool {
    name: String,
    shared: usize,
    borrowed: usize,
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
        let sum = |load: fn(&BulkheadSnapshot) -> usize| {
            reading.keys.iter().fold(load(bulkhead), |sum, key| sum + load(&key.own.bulkhead))
        };
        Self {
            name: downstream.name().to_owned(),
            callers: Callers::of(downstream, &reading.own.latency),
            timeout_ms: millis(reading.own.timeout),
            state: breaker.state.to_string(),
            in_flight: sum(|it| it.in_flight),
            waiting: sum(|it| it.waiting),
            limit: bulkhead.limit,
            adaptive: bulkhead.adaptive,
            mode: if breaker.shadow { "shadow" } else { "enforce" },
            r#override: overridden.map(|state| state.to_string()),
            override_seconds_left: time_left.flatten().map(|time| time.as_secs_f64()),
            totals: Totals::of(&reading.totals),
            rejections: Rejections::of(&reading.totals),
            fault: reading.own.fault.map(|it| Fault {
                delay_ms: millis(it.delay),
                error: it.error,
                share: it.share,
                seconds_left: it.left.as_secs_f64(),
            }),
            pool: registry.pool_of(downstream).map(|pool| {
                let now = pool.snapshot();
                Pool { name: pool.name().to_owned(), shared: now.shared, borrowed: now.borrowed }
            }),
            last_trip: breaker.last_trip.as_ref().map(Trip::of),
            keys: (!reading.keys.is_empty()).then(|| Keys::of(&reading)),
            fleet: registry.fleet().map(|link| Fleet {
                connected: link.is_connected(),
                tripped: reading.own.fleet.map(|view| view.tripped),
                instances: reading.own.fleet.map(|view| view.instances),
            }),
            endpoints: reading.own.endpoints.iter().map(Endpoint::of).collect(),
            rate: reading.own.rate.as_ref().map(RateStatus::of),
        }
    }
}

/// `None` for a time that never ends.
pub(crate) fn millis(time: Duration) -> Option<f64> {
    (time != Duration::MAX).then_some(time.as_secs_f64() * 1e3)
}

impl Rejections {
    fn of(totals: &DownstreamTotals) -> Self {
        Self {
            open: totals.rejected_open,
            full: totals.rejected_full,
            queue_timeout: totals.rejected_queue_timeout,
            deadline_passed: totals.rejected_deadline_passed,
            no_endpoint: totals.rejected_no_endpoint,
            rate_limited: totals.rejected_rate_limited,
        }
    }
}

impl Endpoint {
    fn of(endpoint: &EndpointSnapshot) -> Self {
        let &EndpointSnapshot { standby, in_flight, attempts, failures, .. } = endpoint;
        let (name, state) = (endpoint.name.clone(), endpoint.state.to_string());
        let latency_ms = endpoint.latency.map(|it| it.as_secs_f64() * 1e3);
        let paused_seconds_left = endpoint.paused_for.map(|it| it.as_secs_f64());
        Self {
            name,
            standby,
            state,
            in_flight,
            latency_ms,
            attempts,
            failures,
            paused_seconds_left,
        }
    }
}

impl Totals {
    fn of(totals: &DownstreamTotals) -> Self {
        let &DownstreamTotals { successes, failures, timeouts, ignored, cancelled, .. } = totals;
        Self {
            successes,
            failures,
            timeouts,
            ignored,
            cancelled,
            rejected: totals.rejected(),
            shadowed: totals.shadowed_open + totals.shadowed_full + totals.shadowed_rate_limited,
            retries: totals.retries,
            hedges: totals.hedges,
            fallbacks: totals.fallbacks_answered,
            opened: totals.opened,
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
        let not_closed = reading.keys.iter().filter(|key| key.own.breaker.state != State::Closed);
        // Two keys can print alike.
        let mut seen = HashSet::new();
        let names = not_closed.clone().map(|key| &key.name).filter(|&name| seen.insert(name));
        Self {
            held: reading.keys.len(),
            not_closed: not_closed.count(),
            not_closed_names: names.take(MAX_NAMED_KEYS).cloned().collect(),
        }
    }
}
