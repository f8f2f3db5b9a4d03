//! The metrics that each downstream, and each of its keys, has.

use seawall::{Override, State};

use super::Kind::{self, Counter, Gauge};
use super::Table;
use crate::series::Series;

type Read = fn(&Series<'_>) -> u64;

struct Row {
    name: &'static str,
    help: &'static str,
    kind: Kind,
    /// The label that tells its series apart, if it has more than one.
    label: Option<&'static str>,
    series: &'static [(&'static str, Read)],
}

fn is_held(series: &Series<'_>, state: Override) -> u64 {
    series.now.breaker.overridden.as_ref().is_some_and(|held| held.state == state).into()
}

const ROWS: &[Row] = &[
    Row {
        name: "seawall_state",
        help: "1 for the state that the breaker is in, and 0 for the others.",
        kind: Gauge,
        label: Some("state"),
        series: &[
            ("closed", |it| (it.now.breaker.state == State::Closed).into()),
            ("open", |it| (it.now.breaker.state == State::Open).into()),
            ("half_open", |it| (it.now.breaker.state == State::HalfOpen).into()),
        ],
    },
    Row {
        name: "seawall_override",
        help: "1 for the state that an override holds the breaker in.",
        kind: Gauge,
        label: Some("state"),
        series: &[
            ("closed", |it| is_held(it, Override::Closed)),
            ("open", |it| is_held(it, Override::Open)),
        ],
    },
    Row {
        name: "seawall_shadow",
        help: "1 in shadow mode.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.now.breaker.shadow.into())],
    },
    Row {
        name: "seawall_transitions",
        help: "The breaker's changes of state, by the state entered.",
        kind: Counter,
        label: Some("to"),
        series: &[
            ("closed", |it| it.totals.closed),
            ("open", |it| it.totals.opened),
            ("half_open", |it| it.totals.half_opened),
        ],
    },
    Row {
        name: "seawall_calls",
        help: "Calls that were admitted and have ended. Each retry or hedge is a call.",
        kind: Counter,
        label: Some("outcome"),
        series: &[
            ("success", |it| it.totals.successes),
            ("failure", |it| it.totals.failures),
            ("ignored", |it| it.totals.ignored),
            ("cancelled", |it| it.totals.cancelled),
        ],
    },
    Row {
        name: "seawall_timeouts",
        help: "Failures that were timeouts or overdue calls.",
        kind: Counter,
        label: None,
        series: &[("", |it| it.totals.timeouts)],
    },
    Row {
        name: "seawall_rejections",
        help: "Calls that were never sent.",
        kind: Counter,
        label: Some("reason"),
        series: &[
            ("open", |it| it.totals.rejected_open),
            ("full", |it| it.totals.rejected_full),
            ("queue_timeout", |it| it.totals.rejected_queue_timeout),
            ("deadline_passed", |it| it.totals.rejected_deadline_passed),
            ("no_endpoint", |it| it.totals.rejected_no_endpoint),
            ("rate_limited", |it| it.totals.rejected_rate_limited),
        ],
    },
    Row {
        name: "seawall_shadow_rejections",
        help: "Calls that were sent only because of shadow mode.",
        kind: Counter,
        label: Some("reason"),
        series: &[
            ("open", |it| it.totals.shadowed_open),
            ("full", |it| it.totals.shadowed_full),
            ("rate_limited", |it| it.totals.shadowed_rate_limited),
        ],
    },
    Row {
        name: "seawall_in_flight",
        help: "Calls that hold a permit.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.now.bulkhead.in_flight as u64)],
    },
    Row {
        name: "seawall_waiting",
        help: "Calls in the queue.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.now.bulkhead.waiting as u64)],
    },
    Row {
        name: "seawall_limit",
        help: "The most calls that are admitted at once.",
        kind: Gauge,
        label: None,
        series: &[("", |it| it.now.bulkhead.limit as u64)],
    },
    Row {
        name: "seawall_retries",
        help: "Retries that were sent, or that the budget refused.",
        kind: Counter,
        label: Some("outcome"),
        series: &[
            ("allowed", |it| it.totals.retries),
            ("over_budget", |it| it.totals.retries_over_budget),
        ],
    },
    Row {
        name: "seawall_hedges",
        help: "Hedges that were sent, or that their budget refused.",
        kind: Counter,
        label: Some("outcome"),
        series: &[
            ("allowed", |it| it.totals.hedges),
            ("over_budget", |it| it.totals.hedges_over_budget),
        ],
    },
    Row {
        name: "seawall_hedges_won",
        help: "Hedges whose answer the caller got.",
        kind: Counter,
        label: None,
        series: &[("", |it| it.totals.hedges_won)],
    },
    Row {
        name: "seawall_fallbacks",
        help: "Calls that needed the fallback, by whether it answered.",
        kind: Counter,
        label: Some("outcome"),
        series: &[
            ("answered", |it| it.totals.fallbacks_answered),
            ("unanswered", |it| it.totals.fallbacks_unanswered),
        ],
    },
];

pub(super) fn add(table: &mut Table, all: &[(&str, Series<'_>)]) {
    for &Row { name, help, kind, label, series } in ROWS {
        let samples = all.iter().flat_map(|(downstream, it)| {
            series.iter().map(move |&(value, read)| {
                let labels = [
                    Some(("downstream", *downstream)),
                    Some("key").zip(it.key),
                    label.zip(Some(value)),
                ];
                let labels =
                    labels.into_iter().flatten().map(|(name, value)| (name, value.to_owned()));
                (labels.collect(), read(it))
            })
        });
        table.add(name, help, kind, samples);
    }
}
