//! A store that the first release filled still means what it meant then.

use std::collections::BTreeMap;

use seawall::{Downstream, Outcome, Override, State};
use seawall_tests::{HOUR, Store, eventually, secs};
use serde_json::Value;

use crate::instance::{Instance, LEASES, STATE};

/// Loads the dump as if it had just been taken. Its leases last an hour, so that none ends mid-test.
async fn restore(store: &Store) -> BTreeMap<String, String> {
    let dump: Value = serde_json::from_str(include_str!("../data/format-1/fleet.json")).unwrap();
    let (seconds, _): (u64, u64) = store.ask(&["TIME"]).await;
    let as_of_now =
        |ms: &Value| ms.as_u64().unwrap() + seconds * 1000 - dump["dumped_ms"].as_u64().unwrap();

    for (instance, ends) in dump[LEASES].as_object().unwrap() {
        let ends = as_of_now(ends) + HOUR.as_millis() as u64;
        store.ask::<()>(&["ZADD", LEASES, &ends.to_string(), instance]).await;
    }
    for (field, value) in dump[STATE].as_object().unwrap() {
        let mut value: Value = serde_json::from_str(value.as_str().unwrap()).unwrap();
        if let Some(written) = value.get_mut("written_ms") {
            *written = as_of_now(written).into();
        }
        store.ask::<()>(&["HSET", STATE, field, &value.to_string()]).await;
    }
    store.ask(&["HGETALL", STATE]).await
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn keys_of_format_1_give_the_overrides_the_view_and_the_quorum_that_they_gave() {
    let store = Store::start().await;
    let restored = restore(&store).await;

    let instance = Instance::alone("maps").await;
    let [pricing, search, mail] = ["pricing", "search:eu", "mail"].map(Downstream::new);
    [&pricing, &search, &mail].into_iter().for_each(|it| instance.registry.add(it).unwrap());
    let instance = instance.join(&store.url(), "shop");

    // Two of its three callers have tripped `maps`, which is a quorum.
    instance.sees(2, 3).await;
    instance.becomes(State::HalfOpen).await;
    let held = |it: &Downstream| it.snapshot().breaker.overridden.map(|it| (it.state, it.left));
    assert_eq!((held(&pricing), held(&mail)), (Some((Override::Open, None)), None));
    assert!(matches!(
        held(&search),
        Some((Override::Closed, Some(left))) if (secs(3_400)..HOUR).contains(&left)
    ));

    // It adds to the same counts, and leaves everything else as it was.
    instance.call(Outcome::Failure);
    let votes = async || store.ask::<u64>(&["HGET", STATE, "count:votes:maps"]).await;
    eventually("its vote", async || votes().await == 3).await;
    instance.sees(3, 4).await;
    let now: BTreeMap<String, String> = store.ask(&["HGETALL", STATE]).await;
    for (field, value) in restored.iter().filter(|(field, _)| !field.ends_with(":maps")) {
        assert_eq!(now.get(field), Some(value), "{field}");
    }
}
