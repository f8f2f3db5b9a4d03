//! Workloads drawn at random, and the keys that they use.

use serde_json::Value;

use crate::{SMALL, figure, file, scores, sim};

fn drawn(options: &[&str]) -> String {
    sim(&[&["random"], options].concat()).unwrap()
}

#[test]
fn a_seed_gives_one_workload_wherever_it_comes_in_a_run() {
    let table = |text: String| text.rsplit("[[scenario]]").next().unwrap().to_owned();
    let alone = |seed| table(drawn(&["--toml", "--seed", seed, "--draws", "1"]));
    assert_eq!(table(drawn(&["--toml", "--seed", "5", "--draws", "3"])), alone("7"));
    assert_ne!(alone("7"), alone("13"));
}

#[test]
fn every_kind_is_drawn_in_turn_unless_one_is_chosen() {
    let all = drawn(&["--toml", "--draws", "6"]);
    for kind in ["plain", "bursts", "mixed", "contention", "late", "flaky"] {
        let count = |text: &str| text.matches(&format!("_{kind}_")).count();
        assert_eq!(
            (count(&all), count(&drawn(&["--toml", "--draws", "6", "--kind", kind]))),
            (1, 6)
        );
    }
}

/// One draw, with few enough calls for a debug build.
const QUICK: [&str; 4] = ["--seed", "5", "--draws", "1"];

#[test]
fn a_draw_that_is_saved_as_a_file_scores_the_same() {
    let played: Value = serde_json::from_str(&drawn(&[&QUICK[..], &["--json"]].concat())).unwrap();
    assert_eq!(scores(&file(drawn(&[&QUICK[..], &["--toml"]].concat())), &[]), [played]);
}

#[test]
fn the_summary_counts_the_draws_and_lists_those_that_miss() {
    assert!(drawn(&QUICK).starts_with("1 of 1 draws have goodput of at least 0.9"));
    let starved = drawn(&[&QUICK[..], &["--limit", "1"]].concat());
    for expected in ["\n5_", "\n0 of 1 draws", "\n1 have goodput under 0.7"] {
        assert!(starved.contains(expected), "{starved}");
    }
}

/// A score of the small scenario at half its capacity, with `keys` added.
fn half_loaded(keys: &str, limit: &str, name: &str) -> f64 {
    let text = SMALL.replace("arrivals_per_s = 35", "arrivals_per_s = 9") + keys;
    figure(&scores(&file(text), &["--limit", limit])[0], name)
}

#[test]
fn a_burst_arrives_at_once() {
    assert!(half_loaded("", "10", "rejected") < 0.01);
    assert!(half_loaded("burst = 20", "10", "rejected") > 0.5);
}

#[test]
fn costly_calls_use_up_capacity() {
    let rejected = half_loaded("costly_share = 0.5\ncostly_factor = 7", "8", "rejected");
    assert!((0.45..0.55).contains(&rejected), "{rejected}");
}

#[test]
fn contention_loses_throughput_to_a_queue() {
    let goodput =
        |keys| figure(&scores(&file(SMALL.to_owned() + keys), &["--limit", "16"])[0], "goodput");
    assert!(goodput("") > 0.97);
    assert!(goodput("contention = 0.2") < 0.8);
}

#[test]
fn an_instance_that_is_not_active_gets_no_calls() {
    let rejected = |keys| half_loaded(keys, "2", "rejected");
    assert!(rejected("limiters = 8") < 0.05);
    assert!(rejected("limiters = 8\nactive_limiters = 1") > 0.3);
    assert!(half_loaded("limiters = 8", "2", "least_share") > 0.95);
}

/// Each has few calls that take seconds, so the limit gets few rounds in which to find its place.
#[test]
fn the_adaptive_limit_does_not_collapse_in_hard_draws() {
    for seed in [
        "101938", "108314", "113230", "116174", "118055", "121242", "122878", "127760", "128006",
        "220682", "258242", "331355", "349810", "800338", "3000917", "5000864", "6000974",
        "7044746",
    ] {
        let score = serde_json::from_str(&drawn(&["--json", "--seed", seed, "--draws", "1"]));
        let score: Value = score.unwrap();
        assert!(figure(&score, "goodput") >= 0.7, "{score}");
    }
}

#[test]
#[ignore = "needs a release build, to take seconds and not minutes"]
fn the_adaptive_limit_is_on_target_in_nearly_all_draws_and_collapses_in_none() {
    let lines = drawn(&["--json", "--kind", "plain", "--seed", "20000", "--draws", "60"]);
    let scores: Vec<Value> = lines.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    let missed: Vec<_> = scores
        .iter()
        .filter(|it| figure(it, "goodput") < 0.9 || figure(it, "p99_ratio") > 2.5)
        .collect();
    assert!(scores.len() == 60 && missed.len() <= 3, "{missed:?}");
    assert!(missed.iter().all(|it| figure(it, "goodput") >= 0.7), "{missed:?}");
}
