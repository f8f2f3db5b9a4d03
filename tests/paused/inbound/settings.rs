//! An inbound's builder, its table in a config, and shadow mode.

use futures::future::join_all;
use seawall::{Inbound, Registry};
use seawall_tests::{ms, secs};

use super::{Site, ending};

fn apply(registry: &Registry, text: &str) -> Result<Vec<String>, String> {
    let changes = text.parse().and_then(|config| registry.apply(&config));
    Ok(changes.map_err(|error| error.to_string())?.iter().map(ToString::to_string).collect())
}

/// How many of 100 requests at once are served, if each takes 300 ms.
async fn served(api: &Inbound) -> usize {
    let site = Site::new(api);
    let endings = join_all((0..100).map(|_| ending(site.get("/sleep/300", &[])))).await;
    endings.iter().filter(|it| *it == "200").count()
}

#[tokio::test(start_paused = true)]
async fn each_key_changes_a_running_inbound() {
    for (keys, expected) in [
        ("limit = 2", 8),
        ("limit = 2\nqueue = false", 2),
        ("limit = 2\nqueue.length = 3", 5),
        ("limit = 2\nqueue.wait = '400ms'", 4),
        ("limit = 2\nmode = 'shadow'", 100),
        ("min_limit = 30\nqueue = false", 30),
        ("max_limit = 3\nqueue = false", 3),
        ("timeout = '200ms'", 0),
    ] {
        let (registry, api) = (Registry::new(), Inbound::new("api"));
        registry.add_inbound(&api).unwrap();
        apply(&registry, &format!("[inbound.api]\n{keys}")).unwrap();
        assert_eq!(served(&api).await, expected, "{keys}");
    }
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_counts_what_it_would_have_shed() {
    let api = Inbound::builder("api").limit(2).queue(3, secs(9)).shadow(true).build().unwrap();
    assert_eq!((served(&api).await, api.snapshot().shadowed), (100, 95));
    api.set_shadow(false);
    assert_eq!(served(&api).await, 5);
}

#[test]
fn a_table_makes_an_inbound_and_its_listing_means_the_same() {
    let text = "[defaults]\ntimeout = '1s'\n[inbound.api]\ninitial_limit = 7\nmax_uploads = 5\nmax_streams = 6";
    let registry = Registry::from_config(&text.parse().unwrap()).unwrap();
    let now = registry.inbound("api").unwrap().snapshot();
    assert_eq!((now.limit, now.adaptive, now.timeout), (7, true, secs(30)));
    let listed = registry.to_toml();
    assert!(listed.contains("max_uploads = 5\nmax_streams = 6\n"), "{listed}");
    assert_eq!(Registry::from_config(&listed.parse().unwrap()).unwrap().to_toml(), listed);
}

#[test]
fn an_inbound_that_is_left_out_goes_back_to_its_code() {
    let (registry, api) =
        (Registry::new(), Inbound::builder("api").timeout(ms(500)).build().unwrap());
    registry.add_inbound(&api).unwrap();
    assert!(registry.add_inbound(&api).is_err());
    let before = registry.to_toml();
    let changes = apply(&registry, "inbound.api.limit = 5").unwrap();
    assert!(changes.contains(&r#"inbound.api.limit: "adaptive" -> 5"#.to_owned()), "{changes:?}");
    assert_eq!((api.snapshot().limit, api.snapshot().adaptive), (5, false));
    apply(&registry, "").unwrap();
    assert_eq!(registry.to_toml(), before);
}

#[test]
fn a_bad_setting_is_refused_by_name_and_nothing_changes() {
    let registry = Registry::new();
    for (keys, place) in [
        ("timeout = '0s'", "line 3, `inbound.api.timeout`"),
        ("max_streams = 0", "line 3, `inbound.api.max_streams`"),
        ("limit = 5\nmax_limit = 9", "line 4, `inbound.api.max_limit`"),
        ("queue.wait = '0s'", "line 3, `inbound.api.queue`"),
        ("retry = true", "unknown field `retry`"),
    ] {
        let error =
            apply(&registry, &format!("[downstream.maps]\n[inbound.api]\n{keys}")).unwrap_err();
        assert!(error.contains(place), "{error}");
    }
    assert_eq!(registry.to_toml(), "");

    let builder = || Inbound::builder("api");
    let bad = [builder().limit(0), builder().limit(5).max_limit(9), builder().max_uploads(0)];
    assert_eq!(
        bad.map(|it| it.build().unwrap_err().field().to_owned()),
        ["limit", "limit", "max_uploads"]
    );
}
