//! The table in the `metrics` facade, which has no way to be asked for a value or to end a series.

use std::collections::HashSet;
use std::time::Duration;

use metrics::{
    Label, Unit, counter, describe_counter, describe_gauge, describe_histogram, gauge, histogram,
};
use seawall::Registry;

use crate::table::{Family, HISTOGRAMS, Kind, Labels, Sampler, Value, on_each_time};

/// Endpoints come and go, so only this many ever get series.
const MOST_ENDPOINTS: usize = 1_000;

/// Writes a registry's metrics to the `metrics` facade's recorder. Make one for each registry.
///
/// Histograms are recorded as attempts end. Counters and gauges are set by [`publish`](Self::publish). Keys have no
/// series of their own, and only the first 1,000 endpoints have, since the facade cannot forget one.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// # let registry = seawall::Registry::new();
/// let exporter = seawall_telemetry::MetricsExporter::new(&registry);
/// tokio::spawn(exporter.run(std::time::Duration::from_secs(5)));
/// # }
/// ```
#[derive(Debug)]
pub struct MetricsExporter {
    sampler: Sampler,
    endpoints: HashSet<Labels>,
    /// Those that were last set. One that is gone is set to zero.
    gauges: HashSet<(String, Labels)>,
}

impl MetricsExporter {
    /// Covers every downstream, inbound and pool of `registry`, with those that join it later.
    pub fn new(registry: &Registry) -> Self {
        on_each_time(registry, |at, downstream, seconds| {
            histogram!(HISTOGRAMS[at].0, "downstream" => downstream.clone()).record(seconds);
        });
        Self {
            sampler: Sampler::without_keys(registry),
            endpoints: HashSet::new(),
            gauges: HashSet::new(),
        }
    }

    /// Sets each counter and gauge to its value now.
    pub fn publish(&mut self) {
        let before = std::mem::take(&mut self.gauges);
        for Family { name, help, kind, mut samples } in self.sampler.sample() {
            let name = if kind == Kind::Counter { name + "_total" } else { name };
            match kind {
                Kind::Counter => describe_counter!(name.clone(), help),
                Kind::Gauge => describe_gauge!(name.clone(), help),
                Kind::Histogram => describe_histogram!(name.clone(), Unit::Seconds, help),
            }
            samples.retain(|(labels, _)| self.has_room_for(labels));
            for (labels, value) in samples {
                let level = match (kind, value) {
                    (Kind::Counter, Value::Whole(count)) => {
                        counter!(name.clone(), of(&labels)).absolute(count);
                        continue;
                    }
                    (_, Value::Whole(level)) => level as f64,
                    (_, Value::Fraction(level)) => level,
                    (_, Value::Times(_)) => continue,
                };
                gauge!(name.clone(), of(&labels)).set(level);
                self.gauges.insert((name.clone(), labels));
            }
        }
        before
            .difference(&self.gauges)
            .for_each(|(name, labels)| gauge!(name.clone(), of(labels)).set(0));
    }

    /// Publishes now, and then `every` so often. It never ends, so spawn it.
    pub async fn run(mut self, every: Duration) {
        loop {
            self.publish();
            tokio::time::sleep(every.max(Duration::from_millis(10))).await;
        }
    }

    fn has_room_for(&mut self, labels: &Labels) -> bool {
        let is_endpoints = labels.iter().any(|&(name, _)| name == "endpoint");
        if is_endpoints && self.endpoints.len() < MOST_ENDPOINTS {
            self.endpoints.insert(labels.clone());
        }
        !is_endpoints || self.endpoints.contains(labels)
    }
}

fn of(labels: &Labels) -> Vec<Label> {
    labels.iter().map(|(name, value)| Label::new(*name, value.clone())).collect()
}
