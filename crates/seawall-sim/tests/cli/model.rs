use serde_json::Value;

use crate::{SMALL, figure, file, scores, shipped, sim};

fn is_on_target(score: &Value) -> bool {
    let name = score["name"].as_str().unwrap();
    let healthy = name.starts_with("healthy") || name == "heavy_tail";
    figure(score, "goodput") >= 0.95
        && figure(score, "p99_ratio") <= 2.0
        && (!healthy || figure(score, "rejected") < 0.001)
}

#[test]
fn an_overloaded_backend_collapses_with_no_limit_and_is_on_target_with_the_adaptive_one() {
    let path = file(SMALL);
    assert!(is_on_target(&scores(&path, &[])[0]));
    let unlimited = &scores(&path, &["--limit", "none"])[0];
    assert!(
        figure(unlimited, "goodput") < 0.01 && (figure(unlimited, "p99_ratio") - 4.69).abs() < 0.02
    );
}

#[test]
fn a_fixed_limit_rejects_as_erlang_b_says() {
    let ten_in_flight =
        SMALL.replace("workers = 4", "workers = 99").replace("0.5", "0").replace("35", "50");
    let score = &scores(&file(ten_in_flight), &["--limit", "10"])[0];
    assert!(
        (figure(score, "rejected") - 0.2146).abs() < 0.01
            && (figure(score, "p99_ratio") - 1.0).abs() < 0.01
    );
}

#[test]
fn the_same_file_gives_the_same_bytes() {
    let path = file(
        SMALL.replace("small", "<script>&") + "limiters = 3\nclock_skew_ms = 500\nerror_rate = 0.6",
    );
    let run = || {
        let chart = file("");
        let table = sim(&["run", &path, "--breaker", "--svg", &chart]).unwrap();
        (table, std::fs::read_to_string(chart).unwrap())
    };
    let (table, chart) = run();
    assert!(
        table.contains("<script>&")
            && chart.contains("&lt;script&gt;&amp;")
            && chart.contains("breaker")
    );
    assert_eq!(run(), (table, chart));
}

#[test]
fn a_backend_that_never_works_has_no_goodput_to_measure() {
    for dead in [
        "backend = \"hang\"",
        "phase = [{ at_s = 0, workers = 0 }]",
        "phase = [{ at_s = 1, arrivals_per_s = 0 }]",
    ] {
        assert_eq!(
            scores(&file(format!("{SMALL}{dead}")), &[])[0]["goodput"],
            Value::Null,
            "{dead}"
        );
    }
}

#[test]
fn the_default_breaker_stays_closed_in_harmless_faults_and_opens_in_outages() {
    let scores = scores(&shipped("breaker"), &["--breaker", "--limit", "none"]);
    assert_eq!(scores.len(), 9);
    for score in &scores {
        let name = score["name"].as_str().unwrap();
        if name.starts_with("harmless") {
            assert!(score["open_s"].is_null() && figure(score, "rejected") == 0.0, "{score}");
        } else {
            let within = if name.ends_with("low_traffic") { 10.0 } else { 1.5 };
            assert!(figure(score, "open_s") < within && figure(score, "back_s") < 8.0, "{score}");
            assert!(figure(score, "doomed") > 0.0 && figure(score, "refused") > 0.0, "{score}");
        }
    }
}

#[test]
#[ignore = "needs a release build, to take seconds and not minutes"]
fn the_adaptive_limit_is_on_target_in_every_shipped_workload() {
    for (name, count) in [("adaptive", 9), ("variations", 24), ("untuned", 4)] {
        let scores = scores(&shipped(name), &[]);
        let missed: Vec<_> = scores.iter().filter(|score| !is_on_target(score)).collect();
        assert!(scores.len() == count && missed.is_empty(), "{missed:?}");
    }
}

#[test]
#[ignore = "needs a release build, to take seconds and not minutes"]
fn the_model_agrees_with_an_independent_simulation_of_it() {
    for (limit, expected) in [
        ("none", [1.00, 1.00, 0.00, 0.00, 0.35, 1.00, 0.00, 0.00, 0.00]),
        ("20", [0.72, 0.72, 0.39, 0.40, 0.57, 0.25, 1.01, 0.05, 1.00]),
    ] {
        let goodputs: Vec<_> = scores(&shipped("adaptive"), &["--limit", limit])
            .iter()
            .map(|it| figure(it, "goodput"))
            .collect();
        assert_eq!(goodputs.len(), expected.len());
        assert!(
            goodputs.iter().zip(expected).all(|(seen, expected)| (seen - expected).abs() <= 0.03),
            "{goodputs:?}"
        );
    }
}
