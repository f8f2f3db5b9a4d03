//! The table as OpenTelemetry's instruments.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;
use seawall::Registry;
use seawall::internal::BOUNDS;

use crate::table::{Family, HISTOGRAMS, Kind, Labels, Sampler, Value, on_each_time};

/// Gives `meter` an instrument for each of the registry's metrics, with whatever joins that later. Call it once.
///
/// Counters and gauges are read when the SDK collects. A counter's name has no `_total`, which exporters add.
///
/// ```
/// # let registry = seawall::Registry::new();
/// seawall_telemetry::export_to_opentelemetry(&registry, &opentelemetry::global::meter("seawall"));
/// ```
pub fn export_to_opentelemetry(registry: &Registry, meter: &Meter) {
    let mut sampler = Sampler::new(registry);
    let families = sampler.sample();
    let collection = Arc::new(Collection(Mutex::new((sampler, HashMap::new()))));
    for Family { name, help, kind, .. } in families {
        let (collection, own) = (Arc::clone(&collection), name.clone());
        match kind {
            Kind::Counter => {
                let counter = meter.u64_observable_counter(name).with_description(help);
                let counter = counter.with_callback(move |counter| {
                    collection.each(&own, |value, labels| counter.observe(value as u64, labels));
                });
                counter.build();
            }
            Kind::Gauge => {
                let gauge = meter.f64_observable_gauge(name).with_description(help);
                let gauge = gauge.with_callback(move |gauge| {
                    collection.each(&own, |value, labels| gauge.observe(value, labels));
                });
                gauge.build();
            }
            Kind::Histogram => {}
        }
    }
    let histograms = HISTOGRAMS.map(|(name, help)| {
        let histogram = meter.f64_histogram(name).with_description(help).with_unit("s");
        histogram.with_boundaries(BOUNDS.map(|micros| micros as f64 / 1e6).into()).build()
    });
    on_each_time(registry, move |at, downstream, seconds| {
        histograms[at].record(seconds, &[KeyValue::new("downstream", Arc::clone(downstream))]);
    });
}

type Samples = HashMap<String, Vec<(Labels, Value)>>;

/// The SDK asks each instrument in turn. The first takes one reading for all of them.
struct Collection(Mutex<(Sampler, Samples)>);

impl Collection {
    fn each(&self, name: &str, observe: impl Fn(f64, &[KeyValue])) {
        let (sampler, untaken) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if !untaken.contains_key(name) {
            *untaken = sampler.sample().into_iter().map(|it| (it.name, it.samples)).collect();
        }
        for (labels, value) in untaken.remove(name).unwrap_or_default() {
            let labels: Vec<_> =
                labels.into_iter().map(|(name, it)| KeyValue::new(name, it)).collect();
            match value {
                Value::Whole(number) => observe(number as f64, &labels),
                Value::Fraction(number) => observe(number, &labels),
                Value::Times(_) => {}
            }
        }
    }
}
