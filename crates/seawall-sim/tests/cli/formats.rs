//! A scenario file that the first release read still means what it meant then.

use serde_json::Value;

use crate::{figure, file, scores};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

/// Each scenario's scores as they were `recorded`, and as they are now.
fn then_and_now(recorded: &str, options: &[&str]) -> Vec<(Value, Value)> {
    let then = std::fs::read_to_string(format!("{FOLDER}/{recorded}.jsonl")).unwrap();
    let now = scores(&format!("{FOLDER}/scenarios.toml"), options);
    assert_eq!((then.lines().count(), now.len()), (2, 2));
    then.lines().map(|line| serde_json::from_str(line).unwrap()).zip(now).collect()
}

#[test]
fn a_scenario_file_of_format_1_gets_the_scores_that_it_got_under_the_same_rules() {
    let undamped = file("[downstream.it]\nlimit = 9\ntimeout = 'off'\nbreaker.damped = false");
    for (recorded, options) in [
        ("unprotected", &["--limit", "none"][..]),
        ("breaker", &["--config", &undamped, "--downstream", "it"]),
    ] {
        for (then, now) in then_and_now(recorded, options) {
            for (field, figure) in then.as_object().unwrap() {
                assert_eq!(now.get(field), Some(figure), "{field} in {recorded}: {now}");
            }
        }
    }
}

#[test]
fn the_defaults_do_no_worse_on_it_than_they_did() {
    for (recorded, options) in [("breaker", &["--limit", "9", "--breaker"][..]), ("adaptive", &[])]
    {
        for (then, now) in then_and_now(recorded, options) {
            assert!(figure(&now, "goodput") >= figure(&then, "goodput"), "{now}");
            assert!(figure(&now, "p99_ratio") <= figure(&then, "p99_ratio"), "{now}");
        }
    }
}
