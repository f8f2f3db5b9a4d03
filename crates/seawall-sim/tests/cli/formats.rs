//! A scenario file that the first release read still gets the scores that it got then.

use serde_json::Value;

use crate::scores;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

#[test]
fn a_scenario_file_of_format_1_gets_the_scores_that_it_got() {
    for (recorded, options) in [
        ("unprotected", &["--limit", "none"][..]),
        ("breaker", &["--limit", "9", "--breaker"]),
        ("adaptive", &[]),
    ] {
        let then = std::fs::read_to_string(format!("{FOLDER}/{recorded}.jsonl")).unwrap();
        let now = scores(&format!("{FOLDER}/scenarios.toml"), options);
        assert_eq!((then.lines().count(), now.len()), (2, 2));
        for (then, now) in then.lines().zip(now) {
            let then: Value = serde_json::from_str(then).unwrap();
            for (field, figure) in then.as_object().unwrap() {
                assert_eq!(now.get(field), Some(figure), "{field} in {recorded}: {now}");
            }
        }
    }
}
