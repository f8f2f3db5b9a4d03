//! Snapshots as Prometheus metrics.

mod endpoints;
mod families;
mod inbounds;
mod rates;
mod series;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use seawall::internal::Reading;
use seawall::{FleetView, PoolSnapshot, Registry, State};

use self::families::{FAMILIES, Family};
pub(crate) use self::series::MAX_NAMED_KEYS;
use self::series::{Scraped, Series};

/// A `prometheus-client` collector for a [`Registry`]. It reads snapshots when it is scraped, so a
/// call pays nothing for it.
///
/// The admin router serves these at `/metrics`. To serve them with metrics of your own:
///
/// ```
/// # let registry = seawall::Registry::new();
/// let mut prometheus = prometheus_client::registry::Registry::default();
/// prometheus.register_collector(Box::new(seawall_admin::Metrics::new(&registry)));
/// ```
///
/// At most 100 [keys](seawall::Downstream::per_key) of a downstream have series of their own, and
/// those in trouble come first. The downstream's own counters take in all the others, so their sum is
/// whole. That takes a memory of the last scrape: make one of these, and keep it.
#[derive(Clone, Debug)]
pub struct Metrics {
    registry: Registry,
    /// By downstream, for those that have keys. It is held for a whole scrape, so scrapes have an order.
    scraped: Arc<Mutex<HashMap<String, Scraped>>>,
}

impl Metrics {
    /// Covers every downstream, inbound and pool of `registry`, with those that join it later.
    pub fn new(registry: &Registry) -> Self {
        Self { registry: registry.clone(), scraped: Arc::default() }
    }
}

type Labels = Vec<(&'static str, String)>;
type Named = (String, Reading);

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut scraped = self.scraped.lock().unwrap_or_else(PoisonError::into_inner);
        let downstreams = self.registry.downstreams().into_iter();
        let readings: Vec<_> =
            downstreams.map(|it| (it.name().to_owned(), Reading::of(&it))).collect();
        let mut all = Vec::new();
        for (name, reading) in &readings {
            let mut keys = scraped.remove(name).unwrap_or_default();
            all.extend(keys.advance(reading).into_iter().map(|series| (&**name, series)));
            if !reading.keys.is_empty() {
                scraped.insert(name.clone(), keys);
            }
        }
        drop(scraped);

        encode_downstreams(&mut encoder, &all)?;
        encode_keys(&mut encoder, &readings)?;
        endpoints::encode(&mut encoder, &readings)?;
        let rates = readings.iter().map(|(name, it)| (&**name, &it.own.rate));
        rates::encode(&mut encoder, ("seawall", "downstream"), rates)?;
        encode_fleet(&mut encoder, &self.registry, &readings)?;
        inbounds::encode(&mut encoder, &self.registry)?;
        encode_pools(&mut encoder, &self.registry)
    }
}

fn encode_downstreams(
    encoder: &mut DescriptorEncoder<'_>,
    all: &[(&str, Series<'_>)],
) -> fmt::Result {
    for &Family { name, help, kind, label, series } in FAMILIES {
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
        encode_family(encoder, name, help, kind, samples)?;
    }
    Ok(())
}

fn encode_keys(encoder: &mut DescriptorEncoder<'_>, readings: &[Named]) -> fmt::Result {
    let samples =
        readings.iter().filter(|(_, it)| !it.keys.is_empty()).flat_map(|(name, reading)| {
            [State::Closed, State::Open, State::HalfOpen].map(|state| {
                let labels = vec![("downstream", name.clone()), ("state", state.to_string())];
                (
                    labels,
                    reading.keys.iter().filter(|key| key.own.breaker.state == state).count() as u64,
                )
            })
        });
    let help = "The keys that a downstream holds, by their breaker's state.";
    encode_family(encoder, "seawall_keys", help, Gauge, samples)
}

fn encode_fleet(
    encoder: &mut DescriptorEncoder<'_>,
    registry: &Registry,
    readings: &[Named],
) -> fmt::Result {
    if let Some(link) = registry.fleet() {
        let help = "1 while this instance is in touch with the fleet's store.";
        let mut gauge = encoder.encode_descriptor("seawall_fleet_connected", help, None, Gauge)?;
        gauge.encode_gauge(&i64::from(link.is_connected()))?;
    }
    let mut gauge = |name, help, read: fn(FleetView) -> u64| {
        let samples = readings.iter().filter_map(|(name, it)| {
            Some((vec![("downstream", name.clone())], read(it.own.fleet?)))
        });
        encode_family(encoder, name, help, Gauge, samples)
    };
    gauge("seawall_fleet_tripped", "The instances that have it tripped.", |it| it.tripped)?;
    gauge("seawall_fleet_instances", "The instances that call it.", |it| it.instances)
}

fn encode_pools(encoder: &mut DescriptorEncoder<'_>, registry: &Registry) -> fmt::Result {
    let pools = registry.pools();
    let pools: Vec<_> = pools.iter().map(|pool| (pool.name(), pool.snapshot())).collect();
    let mut gauge = |name, help, read: fn(&PoolSnapshot) -> usize| {
        let samples =
            pools.iter().map(|(pool, it)| (vec![("pool", pool.to_string())], read(it) as u64));
        encode_family(encoder, name, help, Gauge, samples)
    };
    gauge("seawall_pool_limit", "A pool's floors and shared permits together.", |it| it.limit)?;
    gauge("seawall_pool_in_flight", "The calls of its partitions and guests.", |it| it.in_flight)?;
    gauge("seawall_pool_shared", "The permits that may be borrowed.", |it| it.shared)?;
    gauge("seawall_pool_borrowed", "The permits that are borrowed.", |it| it.borrowed)
}

/// A family with no samples is left out.
fn encode_family(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    kind: MetricType,
    samples: impl IntoIterator<Item = (Labels, impl Sample)>,
) -> fmt::Result {
    let mut samples = samples.into_iter().peekable();
    if samples.peek().is_none() {
        return Ok(());
    }
    let mut family = encoder.encode_descriptor(name, help, None, kind)?;
    samples.try_for_each(|(labels, value)| value.encode(family.encode_family(&labels)?, kind))
}

trait Sample {
    fn encode(self, series: MetricEncoder<'_>, kind: MetricType) -> fmt::Result;
}

impl Sample for u64 {
    fn encode(self, mut series: MetricEncoder<'_>, kind: MetricType) -> fmt::Result {
        match kind {
            Counter => series.encode_counter::<NoLabelSet, _, u64>(&self, None),
            _ => series.encode_gauge(&i64::try_from(self).unwrap_or(i64::MAX)),
        }
    }
}

/// Only gauges have fractions.
impl Sample for f64 {
    fn encode(self, mut series: MetricEncoder<'_>, _: MetricType) -> fmt::Result {
        series.encode_gauge(&self)
    }
}
