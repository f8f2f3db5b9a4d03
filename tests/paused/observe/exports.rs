//! The same instruments, through each real SDK.

use std::collections::BTreeSet;

use metrics_exporter_prometheus::PrometheusBuilder;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData, ScopeMetrics};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use seawall::{Inbound, Rate, Registry};
use seawall_admin::prometheus_client::{encoding::prometheus_text, registry};
use seawall_telemetry::{MetricsExporter, export_to_opentelemetry};

use super::*;

/// Three attempts of 20 ms, 100 ms and a timeout of 2 s, after waits of 20 ms and 120 ms. Another call
/// waits 1 s in vain. The downstream joins after the exporter is made.
async fn work(registry: &Registry) {
    let maps = Downstream::builder("maps")
        .limit(1)
        .queue(9, secs(1))
        .timeout(secs(2))
        .rate(Rate::per_second(99));
    let maps = maps.build().unwrap();
    registry.add(&maps).unwrap();
    registry.add_inbound(&Inbound::new("api")).unwrap();
    let calls =
        [Do::Succeed(ms(20)), Do::Succeed(ms(100)), Do::Hang, Do::OK].map(|does| call(&maps, does));
    futures::future::join_all(calls).await;
}

fn prometheus(registry: &Registry) -> String {
    let (mut prometheus, mut text) = (registry::Registry::default(), String::new());
    prometheus.register_collector(Box::new(seawall_admin::Metrics::new(registry)));
    prometheus_text::encode(&mut text, &prometheus).unwrap();
    text
}

fn names(text: &str) -> BTreeSet<&str> {
    let names = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    names.map(|name| name.trim_end_matches("_total")).collect()
}

#[tokio::test(start_paused = true)]
async fn prometheus_gets_both_histograms_with_what_timed_out_in_them() {
    let registry = Registry::new();
    work(&registry).await;
    let text = prometheus(&registry);
    for line in [
        r#"seawall_attempt_duration_seconds_bucket{downstream="maps",le="0.075"} 1"#,
        r#"seawall_attempt_duration_seconds_bucket{downstream="maps",le="0.1"} 2"#,
        r#"seawall_attempt_duration_seconds_bucket{downstream="maps",le="+Inf"} 3"#,
        r#"seawall_attempt_duration_seconds_sum{downstream="maps"} 2.12"#,
        r#"seawall_queue_wait_seconds_count{downstream="maps"} 3"#,
        r#"seawall_health{downstream="maps",health="degraded"} 1"#,
    ] {
        assert!(text.lines().any(|it| it == line), "{line} in {text}");
    }
    let sum = r#"seawall_queue_wait_seconds_sum{downstream="maps"} "#;
    let sum: f64 = text.lines().find_map(|it| it.strip_prefix(sum)).unwrap().parse().unwrap();
    assert_eq!(Duration::from_secs_f64(sum), ms(1_140));
    assert!(text.contains(
        "le=\"60\"} 3\nseawall_attempt_duration_seconds_bucket{downstream=\"maps\",le=\"+Inf"
    ));
}

#[tokio::test(start_paused = true)]
async fn the_metrics_facade_gets_the_same() {
    let recorder = PrometheusBuilder::new().set_buckets(&[0.1]).unwrap().build_recorder();
    let (_installed, registry) = (metrics::set_default_local_recorder(&recorder), Registry::new());
    tokio::spawn(MetricsExporter::new(&registry).run(secs(5)));
    work(&registry).await;
    sleep(secs(5)).await;
    let text = recorder.handle().render();
    assert_eq!(names(&text), names(&prometheus(&registry)));
    for line in [
        r#"seawall_attempt_duration_seconds_bucket{downstream="maps",le="0.1"} 2"#,
        r#"seawall_queue_wait_seconds_count{downstream="maps"} 3"#,
        r#"seawall_calls_total{downstream="maps",outcome="success"} 2"#,
        r#"seawall_limit{downstream="maps"} 1"#,
    ] {
        assert!(text.lines().any(|it| it == line), "{line} in {text}");
    }
}

#[tokio::test(start_paused = true)]
async fn opentelemetry_gets_the_same() {
    let (exporter, registry) = (InMemoryMetricExporter::default(), Registry::new());
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    export_to_opentelemetry(&registry, &provider.meter("seawall"));
    provider.force_flush().unwrap();
    work(&registry).await;
    provider.force_flush().unwrap();

    let last = exporter.get_finished_metrics().unwrap().pop().unwrap();
    let metrics: Vec<_> = last.scope_metrics().flat_map(ScopeMetrics::metrics).collect();
    assert_eq!(
        metrics.iter().map(|it| it.name()).collect::<BTreeSet<_>>(),
        names(&prometheus(&registry))
    );
    let data = |name| metrics.iter().find(|it| it.name() == name).unwrap().data();
    let AggregatedMetrics::U64(MetricData::Sum(calls)) = data("seawall_calls") else { panic!() };
    assert_eq!((calls.is_monotonic(), calls.data_points().map(|it| it.value()).sum()), (true, 3));
    let AggregatedMetrics::F64(MetricData::Histogram(times)) =
        data("seawall_attempt_duration_seconds")
    else {
        panic!()
    };
    let point = times.data_points().next().unwrap();
    assert_eq!((point.count(), point.max(), point.bounds().nth(6)), (3, Some(2.0), Some(0.1)));
}
