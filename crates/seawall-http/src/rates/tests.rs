use seawall_core::internal::Unit::{self, Calls, Cost, Unknown};

use super::*;

/// 1,700,000,000 in Unix time.
const DATE: &str = "date: Tue, 14 Nov 2023 22:13:20 GMT";

fn hear(status: u16, lines: &[&str]) -> Notice {
    let pairs = lines.iter().chain([&DATE]).map(|line| line.split_once(": ").unwrap());
    let headers = pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    notice(StatusCode::from_u16(status).unwrap(), &headers.collect())
}

/// Each one's unit, remainder, reset in milliseconds, and limit.
fn quotas(lines: &[&str]) -> Vec<(Unit, u64, u128, Option<u64>)> {
    let quotas = hear(200, lines).quotas;
    quotas.iter().map(|it| (it.unit, it.remaining, it.reset.as_millis(), it.limit)).collect()
}

fn pause(status: u16, lines: &[&str]) -> Option<u128> {
    hear(status, lines).refusal.map(|wait| wait.as_millis())
}

#[test]
fn every_draft_of_the_ietf_fields_and_githubs_say_the_same() {
    let policy = r#"ratelimit-policy: "other";q=1;w=1, "default";q=100;w=60"#;
    for lines in [
        &[r#"ratelimit: "default";a=50;w=30;pk=:cHsdsRa894==:"#, policy][..],
        &[r#"ratelimit: "default";r=50;t=30"#, policy],
        &["ratelimit: limit=100, remaining=50, reset=30"],
        &["ratelimit-limit: 100, 100;w=60", "ratelimit-remaining: 50", "ratelimit-reset: 30"],
        &["x-ratelimit-limit: 100", "x-ratelimit-remaining: 50", "x-ratelimit-reset: 1700000030"],
        &[
            "x-ratelimit-limit: 100",
            "x-ratelimit-remaining: 50",
            "x-ratelimit-reset: 1700000030000",
        ],
    ] {
        assert_eq!(quotas(lines), [(Calls, 50, 30_000, Some(100))], "{lines:?}");
    }
}

#[test]
fn a_policy_gives_a_quota_its_unit_and_a_reset_that_is_missing() {
    let lines = [
        r#"ratelimit: "bytes";r=9;t=1, "open";r=0;t=1"#,
        r#"ratelimit: "day";r=5"#,
        r#"ratelimit-policy: "bytes";q=10;qu="content-bytes", "open";q=3;qu="concurrent-requests", "day";q=7;w=60"#,
    ];
    assert_eq!(quotas(&lines), [(Cost, 9, 1_000, Some(10)), (Calls, 5, 60_000, Some(7))]);
}

#[test]
fn a_reset_may_be_now_but_not_negative() {
    let after = |reset| quotas(&["x-ratelimit-remaining: 5", reset]);
    assert_eq!(after("x-ratelimit-reset: 0"), [(Calls, 5, 0, None)]);
    assert_eq!(after("x-ratelimit-reset: -1"), []);
}

#[test]
fn openai_gives_durations_and_anthropic_moments() {
    let openai = [
        "x-ratelimit-remaining-requests: 59",
        "x-ratelimit-reset-requests: 12ms",
        "x-ratelimit-limit-tokens: 150000",
        "x-ratelimit-remaining-tokens: 149984",
        "x-ratelimit-reset-tokens: 6m0.5s",
    ];
    assert_eq!(quotas(&openai), [(Calls, 59, 12, None), (Cost, 149_984, 360_500, Some(150_000))]);
    let anthropic = [
        "anthropic-ratelimit-requests-remaining: 3",
        "anthropic-ratelimit-requests-reset: 2023-11-14T22:13:25Z",
        "anthropic-ratelimit-tokens-remaining: 4000",
        "anthropic-ratelimit-tokens-reset: 2023-11-14T22:13:21.5+00:00",
        "anthropic-ratelimit-output-tokens-remaining: 0",
        "anthropic-ratelimit-output-tokens-reset: 2023-11-14T22:00:00Z",
    ];
    assert_eq!(
        quotas(&anthropic),
        [(Calls, 3, 5_000, None), (Cost, 4_000, 1_500, None), (Unknown, 0, 0, None)]
    );
}

#[test]
fn what_is_malformed_or_cached_is_ignored() {
    for lines in [
        &[r#"ratelimit: "default";r=-1;t=30"#][..],
        &[r#"ratelimit: "default";r=0;t=soon"#],
        &[r#"ratelimit: "default;r=0;t=30"#],
        &[r#"ratelimit: "default";r=0;t=30"#, "age: 7"],
        &["x-ratelimit-remaining: 0"],
        &["x-ratelimit-remaining: -1", "x-ratelimit-reset: 30"],
        &["x-ratelimit-remaining: 0", "x-ratelimit-reset: -30"],
        &["x-ratelimit-remaining: 0", "x-ratelimit-reset: NaN"],
    ] {
        assert_eq!(quotas(lines), [], "{lines:?}");
    }
}

#[test]
fn no_reset_or_pause_is_over_an_hour() {
    for reset in ["999999999", "1e300", "inf", "9999-12-31T23:59:59Z", "9999999999h"] {
        let lines = ["x-ratelimit-remaining: 0", &format!("x-ratelimit-reset: {reset}")];
        assert_eq!(quotas(&lines), [(Calls, 0, 3_600_000, None)], "{reset}");
    }
    assert_eq!(pause(429, &["retry-after: 99999999999999999999"]), Some(3_600_000));
}

#[test]
fn a_refusal_pauses_for_its_retry_after_or_else_until_the_reset() {
    let spent = r#"ratelimit: "second";r=0;t=2, "minute";r=0;t=30, "day";r=9;t=900"#;
    assert_eq!(pause(429, &[spent, "retry-after: 5"]), Some(5_000));
    assert_eq!(pause(429, &["retry-after: 1", "retry-after-ms: 20"]), Some(20));
    assert_eq!(pause(429, &[spent]), Some(30_000));
    assert_eq!(pause(429, &[]), Some(1_000));
    assert_eq!(pause(403, &[spent]), Some(30_000));
    assert_eq!(pause(200, &["grpc-status: 8", "grpc-retry-pushback-ms: 250"]), Some(250));

    assert_eq!(pause(403, &[r#"ratelimit: "day";r=9;t=900"#]), None);
    assert_eq!(pause(200, &["grpc-status: 8"]), None);
    assert_eq!(pause(200, &[spent]), None);
    assert_eq!(pause(503, &["retry-after: 5"]), None);
}

#[test]
fn quotas_are_told_apart_and_only_a_spent_one_of_calls_gives_a_rate() {
    let hour = r#"ratelimit-policy: "hour";q=100;w=3600"#;
    for (other, left) in [
        ("q=10;w=60", 5),
        (r#"q=10;w=60;qu="tokens""#, 0),
        ("q=10;w=3601", 0),
        ("q=0;w=60", 0),
        ("q=10;w=0", 0),
    ] {
        let quotas = format!(r#"ratelimit: "other";r={left};t=30, "hour";r=0;t=30"#);
        let notice = hear(429, &[&quotas, &format!(r#"{hour}, "other";{other}"#)]);
        assert_ne!(notice.quotas[0].id, notice.quotas[1].id);
        assert_eq!(notice.spent_policy().map(|it| (it.quota, it.window)), Some((100, 3600)));
    }
}

#[test]
fn only_a_fresh_success_shows_that_a_quota_is_gone() {
    let answers = [hear(200, &[]), hear(500, &[]), hear(200, &["age: 5"])];
    assert_eq!(answers.map(|it| it.is_complete), [true, false, false]);
}
