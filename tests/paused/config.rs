//! Config files as people write them, rightly and wrongly.

use seawall::{Config, Downstream, LoadError, Registry};
use seawall_tests::{ms, secs};

fn settings(text: &str) -> Result<String, LoadError> {
    Ok(Registry::from_config(&text.parse()?)?.to_toml())
}

fn of_maps(keys: &str) -> Result<String, LoadError> {
    settings(&format!("[downstream.maps]\n{keys}"))
}

const EVERY_KEY: &str = r#"
[downstream.a]
limit = "adaptive"
initial_limit = 7
min_limit = 2
max_limit = 90
timeout = "1s 500ms"
deadline = "3s"
queue = { length = 9, wait = "40ms" }
mode = "shadow"
breaker.failure_rate = 0.3
breaker.window = "30s"
breaker.min_calls = 11
breaker.slow_after = "700ms"
breaker.slow_rate = 0.9
breaker.consecutive = "off"
breaker.sustained = "off"
breaker.cooldown = "2s"
breaker.max_cooldown = "20s"
breaker.jitter = 0.1
breaker.trial_calls = 4
breaker.trial_lease = "6s"
breaker.overdue_after = "800ms"
breaker.retry_after_cap = "never"
breaker.seed = 5
retry.attempts = 2
retry.backoff = "5ms"
retry.max_backoff = "60ms"
retry.retry_after_cap = "2s"
retry.budget = "150%"
retry.burst = 3
retry.any_method = true
retry.seed = 6

[pool.outbound]
shared = 60
partition."b c".floor = 20
partition."b c".ceiling = 50
"#;

#[test]
fn every_key_takes_effect_and_is_printed_as_it_was_written() {
    assert_eq!(settings(EVERY_KEY).unwrap(), EVERY_KEY.trim_start());
}

#[test]
fn the_printed_settings_load_to_the_same_settings() {
    let text =
        "[pool.p]\nshared = 5\n[downstream.\"q\\\"\\n<b>\"]\npool = \"p\"\n[downstream.plain]";
    let printed = settings(text).unwrap();
    assert_eq!(settings(&printed).unwrap(), printed);
}

#[test]
fn other_spellings_load_alike() {
    let clean =
        "timeout = \"500ms\"\nmode = \"shadow\"\nlimit = 80\nbreaker.failure_rate = 0.333\n";
    let expected = of_maps(clean).unwrap();
    assert_ne!(expected, of_maps("").unwrap());
    let spellings = [
        ("500ms", "0.5s"),
        ("500ms", "500 ms"),
        ("500ms", " 500MS "),
        ("shadow", "Shadow"),
        ("80", "\"80\""),
        ("80", "80.0"),
        ("0.333", "\"33.3%\""),
        ("0.333", "\"33.3 %\""),
        ("\n", "\r\n"),
    ];
    for (from, to) in spellings {
        assert_eq!(of_maps(&clean.replace(from, to)).unwrap(), expected, "{to:?}");
    }
    assert_eq!(settings(&format!("\u{feff}[downstream.maps]\n{clean}")).unwrap(), expected);
}

#[test]
fn a_mistake_is_reported_with_its_line_its_key_and_the_fix() {
    let mistakes = [
        ("timeout = 500", "timeout", "\"500ms\""),
        ("timeout = \"500\"", "timeout", "with its unit"),
        ("timeout = \"0s\"", "timeout", "above zero"),
        ("timeout = \"18446744073709551615s 1000ms\"", "timeout", "with its unit"),
        ("timout = \"1s\"", "timout", "`timeout`"),
        ("limit = 0", "limit", "above 0"),
        ("limit = -1", "limit", "\"adaptive\""),
        ("max_limit = 5", "max_limit", "\"adaptive\""),
        ("mode = \"shaddow\"", "mode", "\"enforce\" or \"shadow\""),
        ("queue = { length = 5 }", "queue", "`wait`"),
        ("queue = { length = 5, wait = \"none\" }", "queue.wait", "with its unit"),
        ("pool = \"nowhere\"", "pool", "add a table"),
        ("breaker.failure_rate = 50", "breaker.failure_rate", "\"50%\""),
        ("breaker.failure_rate = \"150%\"", "breaker.failure_rate", "at most 1"),
        ("breaker.failure_rate = nan", "breaker.failure_rate", "fraction"),
        ("breaker.window = 100", "breaker.window", "\"100 calls\""),
        ("breaker.min_calls = 101", "breaker.min_calls", "100"),
        ("breaker.cooldown = \"1m\"", "breaker.cooldown", "`max_cooldown`"),
        ("breaker.slow_after = \"1s\"", "breaker.slow_after", "`slow_rate`"),
        ("retry.attempts = 0", "retry.attempts", "at least 1"),
    ];
    for (line, key, fix) in mistakes {
        let error = of_maps(&format!("# a comment\r\n{line}\r\n")).unwrap_err();
        assert_eq!(
            (error.line(), error.key()),
            (Some(3), Some(&*format!("downstream.maps.{key}")))
        );
        assert!(error.to_string().contains(fix), "{error}");
    }
}

#[test]
fn a_syntax_error_shows_its_line() {
    let error = of_maps("timeout = 500ms").unwrap_err().to_string();
    assert!(error.starts_with("line 2: ") && error.ends_with("`timeout = 500ms`"), "{error}");
}

#[test]
fn a_bad_default_is_blamed_on_its_own_line() {
    for rest in ["", "[downstream.maps]"] {
        let error = settings(&format!("[defaults]\ntimeout = \"0s\"\n{rest}")).unwrap_err();
        assert_eq!((error.line(), error.key()), (Some(2), Some("defaults.timeout")));
    }
}

#[test]
fn a_file_over_a_mebibyte_is_refused() {
    assert!("#".repeat(1 << 20).parse::<Config>().is_ok());
    let error = "#".repeat((1 << 20) + 1).parse::<Config>().unwrap_err();
    assert!(error.to_string().contains("1 MiB"));
}

#[test]
fn a_downstream_that_could_never_get_a_permit_is_refused() {
    let misspelt = "[pool.p.partition.mapz]\nfloor = 40\n[downstream.maps]\npool = \"p\"";
    let error = settings(misspelt).unwrap_err();
    assert_eq!((error.line(), error.key()), (Some(4), Some("downstream.maps.pool")));
}

#[test]
fn a_table_changes_only_the_keys_that_it_names() {
    let built_in = || {
        Downstream::builder("maps").queue(5, ms(30)).breaker(|breaker| {
            breaker.cooldown(seawall::Cooldown::backoff(secs(1), secs(60))).trial_calls(3)
        })
    };
    let with = |text: &str| {
        Registry::from_config_over(&text.parse().unwrap(), [built_in()]).unwrap().to_toml()
    };
    let expected = with("")
        .replace("length = 5", "length = 50")
        .replace(".cooldown = \"1s", ".cooldown = \"20s");
    assert_eq!(with("[downstream.maps]\nqueue.length = 50\nbreaker.cooldown = \"20s\""), expected);
}

#[test]
fn defaults_apply_to_the_downstreams_that_the_file_names() {
    let config =
        "[defaults]\nlimit = 7\n[downstream.a]\n[downstream.b]\nlimit = 8".parse().unwrap();
    let registry =
        Registry::from_config_over(&config, [Downstream::builder("c").limit(9)]).unwrap();
    let limits: Vec<_> = registry.downstreams().iter().map(|it| it.bulkhead().limit()).collect();
    assert_eq!(limits, [7, 8, 9]);
}

#[test]
fn it_nests_in_other_settings_in_any_format() {
    let json = r#"{"seawall": {"downstream": {"maps": {"limit": 3, "timeout": "2s"}}}}"#;
    let own: std::collections::HashMap<String, Config> = serde_json::from_str(json).unwrap();
    let registry = Registry::from_config(&own["seawall"]).unwrap();
    assert_eq!(registry.to_toml(), of_maps("limit = 3\ntimeout = \"2s\"").unwrap());
}

#[test]
fn a_message_quotes_only_a_short_piece_of_its_input() {
    for piece in ["k", "é", "\\n", "a b"] {
        let long = piece.repeat(300_000 / piece.len());
        for (text, fix) in [
            ("'@' = 1", "`defaults`"),
            ("downstream.a.'@' = 1", "`timeout`"),
            ("downstream.a.breaker.\"@\" = 1", "`failure_rate`"),
            ("downstream.'@'.timeout = '@'", "500ms"),
            ("downstream.'@'.timeout = '0s'", "above zero"),
            ("downstream.a.pool = '@'", "add a table"),
            ("downstream.a.breaker = '@'", "table"),
            ("downstream = '@'", "expected"),
            ("pool.'@'.'@' = 1", "`shared`"),
            ("pool.p.partitions.'@'.ceiling = '@'", "expected"),
            ("'@' = 1\n'@' = 2", "duplicate"),
            ("a = \"@", "line 1"),
        ] {
            let open = |config| Registry::from_config(&config);
            let error = text.replace('@', &long).parse().and_then(open).unwrap_err();
            let (shown, debugged) = (error.to_string(), format!("{error:?}"));
            assert!(shown.len() < 600 && debugged.len() < 1_200, "{text}: {}", shown.len());
            assert!(shown.contains(fix), "{text}: {shown}");
        }
    }
}

#[test]
fn switching_the_failure_rate_off_drops_the_settings_that_were_only_inherited() {
    let defaults =
        "[defaults.breaker]\nmin_calls = 7\nslow_after = '1s'\nslow_rate = 0.5\ndamped = true";
    let listed = |keys: &str| settings(&format!("{defaults}\n[downstream.maps.breaker]\n{keys}"));
    let (off, alone) = ("failure_rate = 'off'", of_maps("breaker.failure_rate = 'off'").unwrap());
    assert_eq!(listed(off).unwrap(), alone);
    for key in ["min_calls = 7", "slow_after = '1s'", "slow_rate = 0.5", "damped = true"] {
        let error = listed(&format!("{off}\n{key}")).unwrap_err().to_string();
        assert!(error.contains(key.split(' ').next().unwrap()), "{error}");
    }
}

#[test]
fn a_file_on_disk_is_refused_by_its_name_and_not_cut_short() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "#".repeat((1 << 20) + 1)).unwrap();
    let error = Config::load(file.path()).unwrap_err().to_string();
    assert!(error.contains("1 MiB") && error.contains(file.path().to_str().unwrap()), "{error}");
}

#[test]
fn a_mistake_in_a_pool_is_blamed_on_its_key() {
    for (text, key) in [
        (
            "[pool.db]\nshared = 5\n[downstream.maps]\npool = 'db'\nlimit = 'adaptive'",
            "downstream.maps.limit",
        ),
        (
            "[pool.db.partition]\na = { floor = 1, ceiling = 1 }\nb = { floor = 3, ceiling = 2 }",
            "pool.db.partition.b.ceiling",
        ),
    ] {
        assert_eq!(settings(text).unwrap_err().key(), Some(key));
    }
}
