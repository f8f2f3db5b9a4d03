//! The metrics that each inbound has.

use seawall::{InboundSnapshot, InboundTotals, Priority, Registry};

use super::Kind::{self, Counter, Gauge};
use super::{Table, rates};

type Read = fn(&InboundSnapshot) -> u64;

const ROWS: &[(&str, &str, Kind, Read)] = &[
    ("limit", "The most handlers that run at once.", Gauge, |it| it.limit as u64),
    ("in_flight", "Handlers that hold a permit.", Gauge, |it| it.in_flight as u64),
    ("waiting", "Requests in the queue.", Gauge, |it| it.waiting as u64),
    ("uploads", "Handlers that wait for a request's body.", Gauge, |it| it.uploads as u64),
    ("streams", "Responses that are streaming.", Gauge, |it| it.streams as u64),
    ("streams_refused", "Responses broken off by max_streams.", Counter, |it| it.streams_refused),
    ("shadow", "1 in shadow mode.", Gauge, |it| it.shadow.into()),
    ("shadow_rejections", "Requests that ran only because of shadow mode.", Counter, |it| {
        it.shadowed
    }),
];

pub(super) fn add(table: &mut Table, registry: &Registry) {
    let inbounds = registry.inbounds();
    table.add_health(
        ("seawall_inbound_health", "inbound"),
        inbounds.iter().map(|it| (it.name(), it.health())),
    );
    let inbounds: Vec<_> = inbounds.iter().map(|it| (it.name(), it.snapshot())).collect();

    let mut requests = Vec::new();
    for (inbound, now) in &inbounds {
        for priority in Priority::ALL {
            for (outcome, count) in outcomes(now.totals_of(priority)) {
                let labels =
                    [("inbound", *inbound), ("priority", priority.as_str()), ("outcome", outcome)];
                requests.push((labels.map(|(name, value)| (name, value.to_owned())).into(), count));
            }
        }
    }
    let help = "Requests that have ended, apart from exempt ones.";
    table.add("seawall_inbound_requests", help, Counter, requests);
    let owners = inbounds.iter().map(|(name, now)| (*name, &now.rate));
    rates::add(table, &rates::ROWS[..3], ("seawall_inbound", "inbound"), owners);

    ROWS.iter().for_each(|&(name, help, kind, read)| {
        let samples =
            inbounds.iter().map(|(it, now)| (vec![("inbound", it.to_string())], read(now)));
        table.add(&format!("seawall_inbound_{name}"), help, kind, samples);
    });
}

/// The names of a request's endings, with their counts.
pub fn outcomes(totals: InboundTotals) -> [(&'static str, u64); 7] {
    [
        ("served", totals.served),
        ("failed", totals.failed),
        ("timed_out", totals.timed_out),
        ("shed", totals.shed),
        ("rate_limited", totals.rate_limited),
        ("expired", totals.expired),
        ("cancelled", totals.cancelled),
    ]
}
