//! The metrics that each endpoint in a downstream's snapshot has.

use seawall::{EndpointSnapshot, State};

use super::Kind::{self, Counter, Gauge};
use super::{Named, Table};

type Read = fn(&EndpointSnapshot) -> u64;

const ROWS: &[(&str, &str, Kind, Read)] = &[
    ("up", "1 while its own breaker is closed.", Gauge, |it| (it.state == State::Closed).into()),
    ("standby", "1 if it serves only while the others cannot.", Gauge, |it| it.standby.into()),
    ("paused", "1 while it has said that it takes no call.", Gauge, |it| {
        it.paused_for.is_some().into()
    }),
    ("in_flight", "Attempts that wait for its answer.", Gauge, |it| it.in_flight as u64),
    ("attempts", "Attempts that were sent to it.", Counter, |it| it.attempts),
    ("failures", "Attempts that were its own failures.", Counter, |it| it.failures),
];

pub(super) fn add(table: &mut Table, readings: &[Named]) {
    ROWS.iter().for_each(|&(name, help, kind, read)| {
        let samples = readings.iter().flat_map(|(downstream, reading)| {
            reading.own.endpoints.iter().map(move |it| {
                (vec![("downstream", downstream.clone()), ("endpoint", it.name.clone())], read(it))
            })
        });
        table.add(&format!("seawall_endpoint_{name}"), help, kind, samples);
    });
}
