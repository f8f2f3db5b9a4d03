//! Separate processes that share a store.

use futures::future::join_all;
use seawall_tests::Store;
use serde_json::{Value, json};

use crate::process::{Booking, until};

async fn recommendations(booking: &Booking) -> Value {
    booking.get("/admin/downstreams").await.1[2].take()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn two_broken_instances_make_the_third_try_and_one_override_reaches_all() {
    let store = Store::start().await;
    let url = store.url();
    let mut fleet = join_all([&*url; 3].map(Booking::in_fleet)).await;
    for broken in &fleet[..2] {
        broken.fault("recommendations", "error").await;
    }
    until("the third go half-open", async || {
        join_all(fleet[..2].iter().map(|broken| broken.get("/hotels/1"))).await;
        recommendations(&fleet[2]).await["state"] == "half_open"
    })
    .await;
    let third = recommendations(&fleet[2]).await;
    assert_eq!([&third["totals"]["failures"], &third["fleet"]["tripped"]], [0, 2]);
    fleet[2].logged("from=closed to=half_open cause=fleet").await;

    assert_eq!(fleet[2].get("/hotels/1").await.1["degraded"], json!([]));
    assert_eq!(recommendations(&fleet[2]).await["state"], "closed");

    assert_eq!(fleet[0].set_override("recommendations", "open").await["scope"], "fleet");
    until("the override", async || recommendations(&fleet[2]).await["override"] == "open").await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_injected_fault_stays_in_its_instance_and_has_no_vote() {
    let store = Store::start().await;
    let url = store.url();
    let [drill, other] = &join_all([&*url; 2].map(Booking::in_fleet)).await[..] else { panic!() };
    drill.inject("recommendations", json!({"error": true, "for": "10m"})).await;
    until("it open", async || {
        drill.get("/hotels/1").await;
        recommendations(drill).await["state"] == "open"
    })
    .await;

    // Its report of a later, real outage shows that the store has heard from it since.
    drill.fault("maps", "error").await;
    until("the real vote", async || {
        join_all([drill, other].map(|it| it.get("/hotels/1"))).await;
        other.get("/admin/downstreams").await.1[0]["fleet"]["tripped"] == 1
    })
    .await;
    let seen = recommendations(other).await;
    assert_eq!(json!([seen["fleet"]["tripped"], seen["fault"]]), json!([0, null]));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn instances_of_two_releases_share_their_votes_and_their_overrides() {
    let store = Store::start().await;
    let url = store.url();
    let (old, new) = tokio::join!(Booking::released_in_fleet(&url), Booking::in_fleet(&url));
    let both = [&old, &new];
    join_all(both.map(|it| it.fault("recommendations", "error"))).await;
    until("both see both tripped", async || {
        join_all(both.map(|it| it.get("/hotels/1"))).await;
        let views = join_all(both.map(recommendations)).await;
        views
            .iter()
            .all(|it| it["fleet"] == json!({"connected": true, "tripped": 2, "instances": 2}))
    })
    .await;

    let reaches = async |from: &Booking, to: &Booking, state: &str| {
        from.set_override("recommendations", state).await;
        until("the override", async || recommendations(to).await["override"] == state).await;
    };
    reaches(&old, &new, "open").await;
    reaches(&new, &old, "closed").await;

    let last = json!({"version": u64::MAX / 2 - 1, "by": "z", "state": "open", "written_ms": 0});
    let [state] = &store.ask::<Vec<String>>(&["KEYS", "*:state"]).await[..] else { panic!() };
    store.ask::<()>(&["HSET", state, "override:recommendations", &last.to_string()]).await;
    until("the last version", async || recommendations(&old).await["override"] == "open").await;
    reaches(&new, &old, "closed").await;
}
