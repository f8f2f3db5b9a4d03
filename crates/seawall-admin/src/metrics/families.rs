//! The metrics that each downstream, and each of its keys, has.

use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use seawall::{DownstreamSnapshot, Override, State};

type Read = fn(&DownstreamSnapshot) -> u64;

pub(super) struct Family {
    /// The encoder adds `_total` to a counter's.
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) kind: MetricType,
    /// The label that tells its series apart, if it has more than one.
    pub(super) label: Option<&'static str>,
    pub(super) series: &'static [(&'static str, Read)],
}

fn is_held(snapshot: &DownstreamSnapshot, state: Override) -> u64 {
    snapshot.breaker.overridden.as_ref().is_some_and(|held| held.state == state).into()
}

pub(super) const FAMILIES: &[Family] = &[
    Family {
        name: "seawall_state",
        help: "1 for the state that the breaker is in, and 0 for the others.",
        kind: Gauge,
        label: Some("state"),
        series: &[
            ("closed", |it| (it.breaker.state == State::Closed).into()),
            ("open", |it| (it.breaker.state == State::Open).into()),
            ("half_open", |it| (it.breaker.state == State::HalfOpen).into()),
        ],
    },
    Family {
        name: "seawall_override",
        help: "1 for the state that an override holds the breaker in.",
        kind: Gauge,
        label: Some("state"),
        series: &[
            ("closed", |it| is_held(it, Override::Closed)),
            ("open", |it| is_held(it, Override::Open)),
        ],
    },
    Family {
        name: "seawall_shadow",
        help: "1 in shadow mode.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.breaker.shadow.into())],
    },
    Family {
        name: "seawall_transitions",
        help: "The breaker's changes of state, by the state entered.",
        kind: Counter,
        label: Some("to"),
        series: &[
            ("closed", |it| it.breaker.totals.closed),
            ("open", |it| it.breaker.totals.opened),
            ("half_open", |it| it.breaker.totals.half_opened),
        ],
    },
    Family {
        name: "seawall_calls",
        help: "Calls that were admitted and have ended. Each retry is a call.",
        kind: Counter,
        label: Some("outcome"),
        series: &[
            ("success", |it| it.breaker.totals.successes),
            ("failure", |it| it.breaker.totals.failures),
            ("ignored", |it| it.breaker.totals.ignored),
            ("cancelled", |it| it.breaker.totals.cancelled),
        ],
    },
    Family {
        name: "seawall_timeouts",
        help: "Failures that were timeouts or overdue calls.",
        kind: Counter,
        label: None,
        series: &[("", |it| it.breaker.totals.timeouts)],
    },
    Family {
        name: "seawall_rejections",
        help: "Calls that were never sent.",
        kind: Counter,
        label: Some("reason"),
        series: &[
            ("open", |it| it.breaker.totals.rejected),
            ("full", |it| it.bulkhead.rejected_full),
            ("queue_timeout", |it| it.bulkhead.rejected_queue_timeout),
        ],
    },
    Family {
        name: "seawall_shadow_rejections",
        help: "Calls that were sent only because of shadow mode.",
        kind: Counter,
        label: Some("reason"),
        series: &[("open", |it| it.breaker.totals.shadowed), ("full", |it| it.bulkhead.shadowed)],
    },
    Family {
        name: "seawall_in_flight",
        help: "Calls that hold a permit.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.bulkhead.in_flight as u64)],
    },
    Family {
        name: "seawall_waiting",
        help: "Calls in the queue.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.bulkhead.waiting as u64)],
    },
    Family {
        name: "seawall_limit",
        help: "The most calls that are admitted at once.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.bulkhead.limit as u64)],
    },
    Family {
        name: "seawall_retries",
        help: "Retries that the budget allowed or refused.",
        kind: Counter,
        label: Some("outcome"),
        series: &[("allowed", |it| it.retries), ("over_budget", |it| it.retries_over_budget)],
    },
    Family {
        name: "seawall_fallbacks",
        help: "Calls that needed the fallback, by whether it answered.",
        kind: Counter,
        label: Some("outcome"),
        series: &[
            ("answered", |it| it.fallbacks_answered),
            ("unanswered", |it| it.fallbacks_unanswered),
        ],
    },
];
