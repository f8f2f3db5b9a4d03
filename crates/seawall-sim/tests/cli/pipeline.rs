//! A config's queue, deadline and retries, and the callers' own retries and priorities.

use serde_json::Value;

use crate::{SMALL, figure, file, scores, shipped, sim};

fn through(scenario: &str, keys: &str) -> Value {
    let config = file(format!("[downstream.maps]\n{keys}"));
    scores(scenario, &["--config", &config, "--downstream", "maps"]).remove(0)
}

/// Calls of exactly 100 ms, 50 a second, with `more` keys.
fn roomy(more: &str) -> String {
    let text =
        SMALL.replace("workers = 4", "workers = 99").replace("0.5", "0").replace("= 200", "= 100");
    file(text.replace("35", "50") + more)
}

#[test]
fn retries_keep_a_backend_down_after_an_outage_unless_a_default_downstream_stops_them() {
    let unprotected = &scores(&shipped("metastable"), &["--limit", "none"])[0];
    assert!(unprotected["recovered_s"].is_null() && figure(unprotected, "goodput") < 0.05);
    assert!(figure(unprotected, "attempts") > 1.9, "{unprotected}");

    // Without the retries the same backend works off its backlog, so they are what keeps it down.
    let text = std::fs::read_to_string(shipped("metastable")).unwrap();
    let no_retries = &scores(&file(text.replace("retries = 1", "")), &["--limit", "none"])[0];
    assert!(figure(no_retries, "recovered_s") > 60.0, "{no_retries}");

    for seed in 1..=5 {
        let one_seed = file(text.replace("[1, 2, 3, 4, 5]", &format!("[{seed}]")));
        let protected = through(&one_seed, "");
        assert!(figure(&protected, "recovered_s") <= 10.0, "{protected}");
    }
}

#[test]
fn a_queue_trades_rejections_for_latency_within_its_wait_and_the_deadline() {
    let (scenario, queue) =
        (roomy(""), |wait| format!("limit = 6\nqueue = {{ length = 1000, wait = '{wait}' }}"));
    assert!(figure(&through(&scenario, "limit = 6"), "rejected") > 0.15);
    let patient = through(&scenario, &queue("1h"));
    assert!(
        figure(&patient, "rejected") == 0.0 && figure(&patient, "p99_ratio") > 2.5,
        "{patient}"
    );

    for keys in [queue("20ms"), queue("1h") + "\ndeadline = '120ms'"] {
        let bounded = through(&scenario, &keys);
        assert!(figure(&bounded, "goodput") < 0.95, "{bounded}");
        assert!((1.15..1.22).contains(&figure(&bounded, "p99_ratio")), "{bounded}");
    }
}

#[test]
fn retries_hide_errors_as_far_as_their_budget_goes() {
    let scenario = roomy("error_rate = 0.1");
    let share_served = |score: &Value| figure(score, "goodput") * 0.9;
    for (keys, attempts, served) in
        [("", 1.0, 0.9), ("retry = true", 1.11, 0.999), ("retry.budget = 0.05", 1.05, 0.945)]
    {
        let score = through(&scenario, keys);
        assert!((figure(&score, "attempts") - attempts).abs() < 0.005, "{score}");
        assert!((share_served(&score) - served).abs() < 0.015, "{score}");
    }
    assert_eq!(through(&scenario, "retry = true"), through(&scenario, "retry = true"));
}

#[test]
fn a_retry_that_waits_for_centuries_is_an_error_and_not_a_hang() {
    let config = file(
        "downstream.maps.retry = { attempts = 99, backoff = '29y', max_backoff = '29y', burst = 9999 }",
    );
    let scenario = file(SMALL.replace("300\n", "31\n").replace("35", "0.1") + "error_rate = 1");
    let error = sim(&["run", &scenario, "--config", &config, "--downstream", "maps"]).unwrap_err();
    assert!(error.contains("centuries"), "{error}");
}

#[test]
fn a_call_that_was_queued_before_a_fault_and_sent_during_it_is_doomed() {
    let scenario = file(format!("{SMALL}phase = [{{ at_s = 290, backend = 'fail_fast' }}]"));
    let score = through(
        &scenario,
        "limit = 4\nqueue = { length = 1000, wait = '1h' }\nbreaker.sustained = 'never'",
    );
    assert!(figure(&score, "doomed") > 1_000.0, "{score}");
}

#[test]
fn a_queue_serves_the_highest_priority_first_and_reserves_nothing() {
    let config = file("[downstream.api]\nlimit = 9\nqueue = { length = 20, wait = '100ms' }");
    let text = std::fs::read_to_string(shipped("priorities")).unwrap();
    let scenarios = file(text.replace("= 120", "= 40").replace("[1, 2, 3]", "[1]"));
    let options = ["--config", &config, "--downstream", "api"];
    let [mixed, low_alone] = &scores(&scenarios, &options)[..] else { panic!() };
    let served = |priority| figure(&mixed["served"], priority);
    assert!(
        served("critical") > 0.995 && served("normal") > 0.7 && served("low") < 0.02,
        "{mixed}"
    );
    assert!(
        mixed["served"]["high"].is_null() && figure(low_alone, "goodput") > 0.97,
        "{low_alone}"
    );

    let table = sim(&[&["run", &scenarios][..], &options].concat()).unwrap();
    assert!(table.contains("low served  normal served  critical served\n"), "{table}");
}

#[test]
fn priorities_can_begin_in_a_phase_and_change_no_other_draw() {
    let later = roomy("phase = [{ at_s = 100, priorities = { high = 0.5, normal = 0.5 } }]");
    let (mut with, without) =
        (through(&later, "limit = 6"), through(&roomy("phase = [{ at_s = 100 }]"), "limit = 6"));
    let served = with.as_object_mut().unwrap().remove("served").unwrap();
    assert!((figure(&served, "high") - figure(&served, "normal")).abs() < 0.03, "{served}");
    assert_eq!(with, without);
}

#[test]
fn shares_that_do_not_add_up_are_refused_with_their_line() {
    for (shares, why) in [
        ("{ low = 0.7, critical = 0.5 }", "add up to 1, and not to 1.200"),
        ("{ low = 0.2, normal = 0.2 }", "add up to 1, and not to 0.400"),
        ("{ low = 30 }", "a fraction from 0 to 1"),
        ("{ urgent = 0.1 }", "`critical`"),
        ("'low'", "{ critical = 0.3, low = 0.2 }"),
    ] {
        let error = sim(&["run", &roomy(&format!("priorities = {shares}"))]).unwrap_err();
        assert!(error.contains(why) && error.contains(shares), "{error}");
    }
}
