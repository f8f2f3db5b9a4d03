//! A real Prometheus scrapes the service.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::process::{Booking, until};

#[tokio::test]
#[ignore = "needs prometheus"]
async fn prometheus_finds_a_slow_dependency_in_the_histogram() {
    let (booking, folder) = (Booking::start().await, tempfile::tempdir().unwrap());
    booking.inject("maps", json!({"delay": "300ms", "for": "10m"})).await;
    booking.get("/hotels/1").await;
    let job = json!({
        "job_name": "booking",
        "metrics_path": "/admin/metrics",
        "scrape_interval": "1s",
        "static_configs": [{"targets": [booking.url.strip_prefix("http://")]}],
    });
    let config = json!({ "scrape_configs": [job] }).to_string();
    std::fs::write(folder.path().join("prometheus.yml"), config).unwrap();
    let mut prometheus = Command::new("prometheus")
        .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"])
        .arg("--web.listen-address=127.0.0.1:0")
        .current_dir(&folder)
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut log = BufReader::new(prometheus.stderr.take().unwrap()).lines();
    let address = loop {
        let line = log.next_line().await.unwrap().unwrap();
        if let Some((_, rest)) = line.split_once(r#"msg="Listening on" "#) {
            break rest.rsplit_once("address=").unwrap().1.to_owned();
        }
    };

    let ask = async |query: &str| {
        let mut url = reqwest::Url::parse(&format!("http://{address}/api/v1/query")).unwrap();
        url.query_pairs_mut().append_pair("query", query);
        let answer = booking.client.get(url).send().await.ok()?.json::<Value>().await.ok()?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse::<f64>().ok()
    };
    until("a scrape", async || ask("up").await == Some(1.0)).await;
    let median =
        r#"histogram_quantile(0.5, seawall_attempt_duration_seconds_bucket{downstream="maps"})"#;
    assert!(ask(median).await.unwrap() >= 0.25);
    assert_eq!(
        ask(r#"seawall_attempt_duration_seconds_count{downstream="maps"}"#).await,
        Some(1.0)
    );
    assert_eq!(ask("sum(seawall_fault)").await, Some(1.0));
}
