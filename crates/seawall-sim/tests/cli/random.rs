//! No scenario text makes it panic or hang.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use crate::{file, sim};

const EVERY_KEY: &str = "duration_s = 3
warmup_s = 1
seeds = [1]
initial_limit = 2
min_limit = 1
max_limit = 5
[[scenario]]
name = 'random'
healthy = true
limiters = 2
clock_skew_ms = 10
retries = 1
arrivals_per_s = 50
timeout_ms = 500
backend = 'normal'
workers = 4
service_median_ms = 50
service_sigma = 0.5
extra_delay_ms = 1
error_rate = 0.1
burst = 2
costly_share = 0.1
costly_factor = 3
contention = 0.1
active_limiters = 1
[[scenario.phase]]
at_s = 2
backend = 'hang'
workers = 1
arrivals_per_s = 5";

/// None makes a run that is allowed and long.
fn value() -> impl Strategy<Value = String> {
    const EDGES: [&str; 9] = ["0", "-0.0", "5e-324", "1e-9", "0.001", "1", "3", "5", "100"];
    prop_oneof![
        6 => select(&EDGES).prop_map(String::from),
        1 => "-1|1e308|nan|inf|9223372036854775807|true|\\[\\]|\\{\\}|'\\PC{0,8}'|",
    ]
}

fn text() -> impl Strategy<Value = String> {
    let edited = prop::collection::vec((any::<Index>(), value()), 1..4).prop_map(|edits| {
        let mut lines: Vec<_> = EVERY_KEY.lines().map(str::to_owned).collect();
        for (line, value) in edits {
            let line = line.get_mut(&mut lines);
            *line = format!("{}= {value}", line.split('=').next().unwrap());
        }
        lines.join("\n")
    });
    prop_oneof![9 => edited, 1 => any::<String>()]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_text_is_scored_or_told_its_line(text in text()) {
        match sim(&["run", &file(text), "--breaker", "--json", "--svg", &file("")]) {
            Ok(line) => assert!(serde_json::from_str::<serde_json::Value>(&line).unwrap().is_object()),
            Err(error) => assert!(error.contains(", line "), "{error}"),
        }
    }
}
