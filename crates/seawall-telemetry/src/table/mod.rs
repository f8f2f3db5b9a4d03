//! The one table of instruments, and their values at a moment. Every exporter reads it.

mod downstreams;
mod endpoints;
mod inbounds;
mod rates;

use std::collections::HashMap;

use seawall::internal::{Buckets, Observed, Reading};
use seawall::{Downstream, FleetView, Health, PoolSnapshot, Registry, State};

use self::Kind::{Counter, Gauge, Histogram};
pub use self::inbounds::outcomes;
use crate::series::Scraped;

/// The names and the help of a downstream's two histograms, in the order in which it gives them.
pub(crate) const HISTOGRAMS: [(&str, &str); 2] = [
    (
        "seawall_attempt_duration_seconds",
        "From an attempt being sent until its head came, or it ended without one.",
    ),
    (
        "seawall_queue_wait_seconds",
        "The waits for a permit or for rate, with those that ended in a rejection.",
    ),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

#[derive(Debug)]
pub enum Value {
    Whole(u64),
    Fraction(f64),
    Times(Box<Buckets>),
}

pub(crate) type Labels = Vec<(&'static str, String)>;

/// An instrument, with a sample for each of its series.
#[derive(Debug)]
pub struct Family {
    /// A counter's has no `_total`.
    pub name: String,
    pub help: &'static str,
    pub kind: Kind,
    pub samples: Vec<(Labels, Value)>,
}

/// It remembers its last reading of each downstream's keys, so keep it.
#[derive(Debug)]
pub struct Sampler {
    registry: Registry,
    /// By downstream, for those that have keys. `None` if keys get no series.
    scraped: Option<HashMap<String, Scraped>>,
}

type Named = (String, Reading);

#[derive(Default)]
struct Table(Vec<Family>);

impl Sampler {
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), scraped: Some(HashMap::new()) }
    }

    /// One whose keys are only in their downstreams' totals.
    #[cfg(feature = "metrics")]
    pub(crate) fn without_keys(registry: &Registry) -> Self {
        Self { scraped: None, ..Self::new(registry) }
    }

    /// Every instrument, even one with no series.
    pub fn sample(&mut self) -> Vec<Family> {
        let (downstreams, mut table) = (self.registry.downstreams(), Table::default());
        let readings: Vec<_> =
            downstreams.iter().map(|it| (it.name().to_owned(), Reading::of(it))).collect();
        let mut all = Vec::new();
        for (name, reading) in &readings {
            let series = match self.scraped.as_mut().filter(|_| !reading.keys.is_empty()) {
                Some(scraped) => scraped.entry(name.clone()).or_default().advance(reading),
                None => vec![crate::series::Series::whole(reading)],
            };
            all.extend(series.into_iter().map(|series| (&**name, series)));
        }
        downstreams::add(&mut table, &all);
        table.add_callers(&downstreams, &readings);
        table.add_keys(&readings);
        endpoints::add(&mut table, &readings);
        rates::add(
            &mut table,
            rates::ROWS,
            ("seawall", "downstream"),
            readings.iter().map(|(name, it)| (&**name, &it.own.rate)),
        );
        table.add_fleet(&self.registry, &readings);
        inbounds::add(&mut table, &self.registry);
        table.add_pools(&self.registry);
        table.0
    }
}

fn labels(downstream: &str, other: Option<(&'static str, String)>) -> Labels {
    [("downstream", downstream.to_owned())].into_iter().chain(other).collect()
}

impl Table {
    fn add(
        &mut self,
        name: &str,
        help: &'static str,
        kind: Kind,
        samples: impl IntoIterator<Item = (Labels, impl Into<Value>)>,
    ) {
        let samples = samples.into_iter().map(|(labels, value)| (labels, value.into())).collect();
        self.0.push(Family { name: name.to_owned(), help, kind, samples });
    }

    /// What a downstream and its keys have in common.
    /// `label` names the owners.
    fn add_health<'a>(
        &mut self,
        (name, label): (&str, &'static str),
        owners: impl Iterator<Item = (&'a str, Health)>,
    ) {
        let samples = owners.flat_map(|(owner, now)| {
            [Health::Ok, Health::Degraded, Health::Down].map(|health| {
                (
                    vec![(label, owner.to_owned()), ("health", health.to_string())],
                    u64::from(health == now),
                )
            })
        });
        self.add(name, "1 for what its callers are getting, and 0 for the others.", Gauge, samples);
    }

    fn add_callers(&mut self, downstreams: &[Downstream], readings: &[Named]) {
        self.add_health(
            ("seawall_health", "downstream"),
            downstreams.iter().map(|it| (it.name(), it.health())),
        );
        for (at, (name, help)) in HISTOGRAMS.into_iter().enumerate() {
            let times = |it: &Downstream| Value::Times(Box::new(it.histograms()[at].clone()));
            self.add(
                name,
                help,
                Histogram,
                downstreams.iter().map(|it| (labels(it.name(), None), times(it))),
            );
        }
        let each = |read: fn(&Reading) -> u64| {
            readings.iter().map(move |(name, it)| (labels(name, None), read(it)))
        };
        self.add(
            "seawall_fault",
            "1 while a fault is being injected.",
            Gauge,
            each(|it| it.own.fault.is_some().into()),
        );
        self.add(
            "seawall_faults_injected",
            "Attempts that an injected fault struck.",
            Counter,
            each(|it| it.own.faults_injected),
        );
    }

    fn add_keys(&mut self, readings: &[Named]) {
        let samples =
            readings.iter().filter(|(_, it)| !it.keys.is_empty()).flat_map(|(name, reading)| {
                [State::Closed, State::Open, State::HalfOpen].map(|state| {
                    let keys = reading.keys.iter().filter(|key| key.own.breaker.state == state);
                    (labels(name, Some(("state", state.to_string()))), keys.count() as u64)
                })
            });
        self.add(
            "seawall_keys",
            "The keys that a downstream holds, by their breaker's state.",
            Gauge,
            samples,
        );
    }

    fn add_fleet(&mut self, registry: &Registry, readings: &[Named]) {
        let help = "1 while this instance is in touch with the fleet's store.";
        let link = registry.fleet().map(|link| (Labels::new(), u64::from(link.is_connected())));
        self.add("seawall_fleet_connected", help, Gauge, link);
        let mut gauge = |name, help, read: fn(FleetView) -> u64| {
            let samples = readings
                .iter()
                .filter_map(|(name, it)| Some((labels(name, None), read(it.own.fleet?))));
            self.add(name, help, Gauge, samples);
        };
        gauge("seawall_fleet_tripped", "The instances that have it tripped.", |it| it.tripped);
        gauge("seawall_fleet_instances", "The instances that call it.", |it| it.instances);
    }

    fn add_pools(&mut self, registry: &Registry) {
        let pools = registry.pools();
        let pools: Vec<_> = pools.iter().map(|pool| (pool.name(), pool.snapshot())).collect();
        let mut gauge = |name, help, read: fn(&PoolSnapshot) -> usize| {
            let samples =
                pools.iter().map(|(pool, it)| (vec![("pool", pool.to_string())], read(it) as u64));
            self.add(name, help, Gauge, samples);
        };
        gauge("seawall_pool_limit", "A pool's floors and shared permits together.", |it| it.limit);
        gauge("seawall_pool_in_flight", "The calls of its partitions and guests.", |it| {
            it.in_flight
        });
        gauge("seawall_pool_shared", "The permits that may be borrowed.", |it| it.shared);
        gauge("seawall_pool_borrowed", "The permits that are borrowed.", |it| it.borrowed);
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Whole(number)
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Fraction(number)
    }
}

/// Neither SDK can be handed a histogram's buckets, so they are told each time as it comes.
#[cfg(any(feature = "metrics", feature = "opentelemetry"))]
pub(crate) fn on_each_time(
    registry: &Registry,
    record: impl Fn(usize, &std::sync::Arc<str>, f64) + Send + Sync + 'static,
) {
    use seawall::internal::Observation;
    registry.observe(move |observation| match observation {
        Observation::Attempt(downstream, report) => {
            record(0, downstream, report.latency.as_secs_f64())
        }
        Observation::Wait(downstream, time) => record(1, downstream, time.as_secs_f64()),
    });
}
