//! A config file that the first release read still means what it meant then.

use seawall::Registry;

fn listed(text: &str) -> String {
    Registry::from_config(&text.parse().unwrap()).unwrap().to_toml()
}

/// Each line with the table that it is in.
fn settings(listed: &str) -> Vec<(&str, &str)> {
    let tables = listed.split("\n\n").map(|table| table.split_once('\n').unwrap());
    tables.flat_map(|(name, keys)| keys.lines().map(move |line| (name, line))).collect()
}

#[test]
fn a_config_of_format_1_gives_the_settings_that_it_gave() {
    let then = include_str!("../data/format-1/config.listed.toml");
    let now = listed(include_str!("../data/format-1/config.toml"));

    // A later key may be listed too, so long as the old listing still loads to the same settings.
    let (before, after) = (settings(then), settings(&now));
    let lost: Vec<_> = before.iter().filter(|line| !after.contains(line)).collect();
    assert!(before.len() > 100 && lost.is_empty(), "{lost:?}");
    assert_eq!(listed(then), now);
}
