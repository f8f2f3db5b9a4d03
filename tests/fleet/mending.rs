//! Whatever is wrong in the store is put right.

use seawall::{Outcome, Override};
use seawall_tests::{Store, eventually};

use crate::instance::{FOR_EVER, Instance, LEASES, STATE};

async fn comes_to_have(store: &Store, field: &str, value: Option<&str>) {
    let stored = async || store.ask::<Option<String>>(&["HGET", STATE, field]).await;
    eventually(field, async || stored().await.as_deref() == value).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn counts_that_are_too_high_too_low_or_nobodys_are_put_right() {
    let store = Store::start().await;
    let [a, b] = Instance::several(&store.url()).await;
    a.call(Outcome::Failure);
    b.sees(1, 1).await;
    for checked in ["soon", "99999999999999999"] {
        let wrong = ["count:callers:maps", "40", "count:votes:gone", "2", "checked_ms", checked];
        store.ask::<()>(&[&["HSET", STATE], &wrong[..]].concat()).await;
        store.ask::<()>(&["HDEL", STATE, "count:tripped:maps"]).await;
        for (field, count) in
            [("callers:maps", Some("1")), ("tripped:maps", Some("1")), ("votes:gone", None)]
        {
            comes_to_have(&store, &format!("count:{field}"), count).await;
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lease_that_would_never_end_does() {
    let store = Store::start().await;
    store.ask::<()>(&["HSET", STATE, "report:ghost", r#"["count:callers:maps"]"#]).await;
    store.ask::<()>(&["ZADD", LEASES, "inf", "ghost"]).await;
    let instance = Instance::start(&store.url()).await;
    instance.sees(0, 1).await;
    instance.sees(0, 0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_override_that_cannot_be_read_is_removed_and_a_large_one_is_never_fetched() {
    let (store, large) = (Store::start().await, "x".repeat(5 << 20));
    store.ask::<()>(&["HSET", STATE, "override:maps", &large]).await;
    let instance = Instance::start(&store.url()).await;
    instance.shows_link(1).await;
    let stats: redis::InfoDict = store.ask(&["INFO", "stats"]).await;
    assert!(stats.get::<usize>("total_net_output_bytes").unwrap() < large.len());

    let too_late =
        r#"{"version":9223372036854775807,"by":"x","state":"open","left_ms":null,"written_ms":0}"#;
    let too_long = too_late.replace("9223372036854775807", "7").replace('x', &large);
    for garbage in [&large, "{", too_late, &too_long] {
        store.ask::<()>(&["HSET", STATE, "override:maps", garbage]).await;
        comes_to_have(&store, "override:maps", None).await;
    }
    assert_eq!(instance.held(), None);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn changes_go_on_arriving_after_a_version_near_the_end() {
    for version in [u64::MAX / 4, u64::MAX / 2 - 2, u64::MAX / 2 - 1] {
        let store = Store::start().await;
        let order = format!(
            r#"{{"version":{version},"by":"zz","state":"open","left_ms":null,"written_ms":0}}"#
        );
        store.ask::<()>(&["HSET", STATE, "override:maps", &order]).await;
        let [a, b] = Instance::several(&store.url()).await;
        a.comes_to_hold(Some(Override::Open)).await;
        b.comes_to_hold(Some(Override::Open)).await;
        a.maps.clear_override();
        b.comes_to_hold(None).await;
        b.maps.set_override(Override::Closed, FOR_EVER);
        a.comes_to_hold(Some(Override::Closed)).await;

        // This one has yet to hear of any of that.
        let late = Instance::alone("maps").await;
        late.maps.clear_override();
        let _late = late.join(&store.url(), "shop");
        a.comes_to_hold(None).await;
    }
}
