//! The table of instruments, for Prometheus.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use seawall::Registry;
use seawall::internal::BOUNDS;
use seawall_telemetry::internal::{Family, Kind, Sampler, Value};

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
pub struct Metrics(Arc<Mutex<Sampler>>);

impl Metrics {
    /// Covers every downstream, inbound and pool of `registry`, with those that join it later.
    pub fn new(registry: &Registry) -> Self {
        Self(Arc::new(Mutex::new(Sampler::new(registry))))
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let families = self.0.lock().unwrap_or_else(PoisonError::into_inner).sample();
        for Family { name, help, kind, samples } in
            families.iter().filter(|it| !it.samples.is_empty())
        {
            let of_type = match kind {
                Kind::Counter => MetricType::Counter,
                Kind::Gauge => MetricType::Gauge,
                Kind::Histogram => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(name, help, None, of_type)?;
            for (labels, value) in samples {
                match labels.is_empty() {
                    true => encode(&mut family, *kind, value)?,
                    false => encode(&mut family.encode_family(labels)?, *kind, value)?,
                }
            }
        }
        Ok(())
    }
}

fn encode(series: &mut MetricEncoder<'_>, kind: Kind, value: &Value) -> fmt::Result {
    match value {
        Value::Whole(count) if kind == Kind::Counter => {
            series.encode_counter::<NoLabelSet, _, u64>(count, None)
        }
        Value::Whole(level) => series.encode_gauge(&i64::try_from(*level).unwrap_or(i64::MAX)),
        Value::Fraction(level) => series.encode_gauge(level),
        Value::Times(times) => {
            let tops = BOUNDS.iter().map(|&micros| micros as f64 / 1e6).chain([f64::INFINITY]);
            let (buckets, count): (Vec<_>, _) =
                (tops.zip(times.counts).collect(), times.counts.iter().sum());
            series.encode_histogram::<NoLabelSet>(times.sum.as_secs_f64(), count, &buckets, None)
        }
    }
}
