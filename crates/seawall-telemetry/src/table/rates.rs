//! The metrics of each downstream or inbound that has a rate.

use seawall::RateSnapshot;

use super::Kind::Gauge;
use super::Table;

pub(super) type Read = fn(&RateSnapshot) -> Option<f64>;

/// An inbound has only the first three.
pub(super) const ROWS: &[(&str, &str, Read)] = &[
    ("calls_per_second", "This instance's rate of calls.", |it| Some(it.calls?.per_second)),
    ("calls_available", "The calls that may go now.", |it| Some(it.calls?.available)),
    ("fleet_share", "This instance's share of a fleet's rates.", |it| it.fleet_share),
    ("cost_per_second", "This instance's rate of cost.", |it| Some(it.cost?.per_second)),
    ("cost_available", "The cost that may go now. Below 0 it is a debt.", |it| {
        Some(it.cost?.available)
    }),
    ("waiting", "Calls that wait for rate.", |it| Some(it.waiting as f64)),
    ("remaining", "The calls that the provider last said were left.", |it| {
        Some(it.remaining? as f64)
    }),
    ("paused", "1 while the provider takes no call.", |it| Some(it.paused_for.is_some().into())),
];

/// Each family's name begins with `prefix`, and `label` names the owners.
pub(super) fn add<'a>(
    table: &mut Table,
    rows: &[(&str, &'static str, Read)],
    (prefix, label): (&str, &'static str),
    owners: impl Iterator<Item = (&'a str, &'a Option<RateSnapshot>)> + Clone,
) {
    rows.iter().for_each(|&(name, help, read)| {
        let samples = (owners.clone()).filter_map(|(owner, rate)| {
            Some((vec![(label, owner.to_owned())], read(rate.as_ref()?)?))
        });
        table.add(&format!("{prefix}_rate_{name}"), help, Gauge, samples);
    });
}
