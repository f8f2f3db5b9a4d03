//! An inbound in JSON.

use std::collections::BTreeMap;

use seawall::{Inbound, Priority};
use seawall_telemetry::internal::outcomes;
use serde::Serialize;

use crate::history::Callers;
use crate::rate::RateStatus;
use crate::status::millis;

type Totals = BTreeMap<&'static str, u64>;

#[derive(Serialize)]
pub(crate) struct InboundStatus {
    name: String,
    #[serde(flatten)]
    callers: Callers,
    timeout_ms: Option<f64>,
    in_flight: usize,
    waiting: usize,
    limit: usize,
    adaptive: bool,
    uploads: usize,
    streams: usize,
    streams_refused: u64,
    mode: &'static str,
    shadowed: u64,
    totals: Totals,
    priorities: BTreeMap<&'static str, Totals>,
    #[serde(skip_serializing_if = "Option::is_none")]
    rate: Option<RateStatus>,
}

impl InboundStatus {
    pub(crate) fn of(inbound: &Inbound) -> Self {
        let now = inbound.snapshot();
        let of = |priority: Priority| (priority.as_str(), outcomes(now.totals_of(priority)).into());
        Self {
            name: inbound.name().to_owned(),
            callers: Callers::of(inbound, &now.latency),
            timeout_ms: millis(now.timeout),
            in_flight: now.in_flight,
            waiting: now.waiting,
            limit: now.limit,
            adaptive: now.adaptive,
            uploads: now.uploads,
            streams: now.streams,
            streams_refused: now.streams_refused,
            mode: if now.shadow { "shadow" } else { "enforce" },
            shadowed: now.shadowed,
            totals: outcomes(now.totals()).into(),
            priorities: Priority::ALL.map(of).into(),
            rate: now.rate.as_ref().map(RateStatus::of),
        }
    }
}
