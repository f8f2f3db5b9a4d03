//! Rates in a builder and in a config.

use seawall::{Inbound, Registry};
use seawall_tests::secs;

use super::*;

fn apply(registry: &Registry, text: &str) -> Result<(), String> {
    text.parse().and_then(|config| registry.apply(&config)).map(drop).map_err(|it| it.to_string())
}

fn rate_of(llm: &Downstream) -> Option<Rate> {
    Some(llm.snapshot().rate?.calls?.rate)
}

#[test]
fn a_builder_refuses_a_bad_rate_by_name() {
    let llm = || Downstream::builder("llm");
    for (builder, field) in [
        (llm().rate(Rate::per_second(0)), "rate"),
        (llm().rate(Rate::per(1, secs(0))), "rate"),
        (llm().rate(Rate::per_second(1).burst(0)), "rate_burst"),
        (llm().cost_rate(Rate::per(1, Duration::MAX)), "cost_rate"),
        (llm().cost_rate(Rate::per_second(1).burst(0)), "cost_rate_burst"),
        (llm().fleet_share(f64::NAN), "fleet_share"),
    ] {
        assert_eq!(builder.build().unwrap_err().field(), field);
    }
    assert_eq!(
        Inbound::builder("api").rate(Rate::per_second(0)).build().unwrap_err().field(),
        "rate"
    );
    assert_eq!(
        Downstream::new("llm").set_cost_rate(Rate::per_second(0)).unwrap_err().field(),
        "cost_rate"
    );
}

#[test]
fn a_rate_is_read_as_people_write_it() {
    for (text, rate) in [
        ("500/min", Rate::per_minute(500)),
        ("500 / Minute", Rate::per_minute(500)),
        ("90_000 per minute", Rate::per_minute(90_000)),
        ("10/s", Rate::per_second(10)),
        ("10/sec", Rate::per_second(10)),
        ("20 per 5s", Rate::per(20, secs(5))),
        ("5000/h", Rate::per(5_000, HOUR)),
        ("7/day", Rate::per(7, 24 * HOUR)),
    ] {
        let registry = Registry::new();
        apply(&registry, &format!("downstream.llm.rate = '{text}'")).unwrap();
        assert_eq!(rate_of(&registry.downstream("llm").unwrap()), Some(rate), "{text}");
    }
}

#[test]
fn a_rate_that_is_unclear_is_refused_with_its_line() {
    for (keys, advice) in [
        ("rate = 500", "500/min"),
        ("rate = '1.5/s'", "500/min"),
        ("rate = '500/'", "500/min"),
        ("rate = '0/s'", "at least 1"),
        ("rate_burst = 5", "unless there is a `rate`"),
        ("cost_rate_burst = 5\nrate = '1/s'", "unless there is a `cost_rate`"),
        ("fleet_share = '150%'", "from 0 to 1"),
    ] {
        let error = apply(&Registry::new(), &format!("[downstream.llm]\n{keys}")).unwrap_err();
        assert!(error.contains(advice) && error.contains("line 2"), "{error}");
    }
}

#[test]
fn a_listing_means_the_same() {
    let keys = "rate = \"500/min\"\nrate_burst = 20\ncost_rate = \"9/1m 30s\"\ncost_rate_burst = 3\nfollow_rate_headers = true\nfleet_share = 0.25\n";
    let text = format!("[downstream.llm]\n{keys}[inbound.api]\nrate = '7/s'\nrate_burst = 2");
    let listed = Registry::from_config(&text.parse().unwrap()).unwrap().to_toml();
    assert!(
        listed.contains(keys) && listed.contains("rate = \"7/s\"\nrate_burst = 2\n"),
        "{listed}"
    );
    assert_eq!(Registry::from_config(&listed.parse().unwrap()).unwrap().to_toml(), listed);
}

#[tokio::test(start_paused = true)]
async fn a_reload_reaches_keys_and_refills_nothing() {
    let (registry, llm, sent) =
        (Registry::new(), metered(Rate::per(1, HOUR)).build().unwrap(), Sent::new());
    registry.add(&llm).unwrap();
    let key = llm.per_key(4, |&key: &u32| key).lease(7).unwrap();
    assert_eq!(endings([sent.call(&key, 0)]).await, [None]);
    for (keys, rate, ending) in [
        ("limit = 5", Some(Rate::per(1, HOUR)), LIMITED),
        ("rate = '9/h'\nrate_burst = 2", Some(Rate::per(9, HOUR).burst(2)), LIMITED),
        ("rate = 'off'", None, None),
    ] {
        apply(&registry, &format!("[downstream.llm]\n{keys}")).unwrap();
        assert_eq!(
            (rate_of(&key), endings([sent.call(&key, 0)]).await),
            (rate, [ending]),
            "{keys}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_has_never_reached_its_fleet_uses_the_share_that_was_set() {
    for (share, sends) in [(0.25, 2), (0.0, 0)] {
        let (llm, sent) =
            (metered(Rate::per_second(8)).fleet_share(share).build().unwrap(), Sent::new());
        for second in 1..=2 {
            endings([(); 9].map(|()| sent.call(&llm, 0))).await;
            assert_eq!(sent.times().len(), sends * second);
            sleep(secs(1)).await;
        }
    }
}
