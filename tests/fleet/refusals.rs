//! A store that answers with errors is spared, and the log says why.

use seawall::{Outcome, Override};
use seawall_tests::{Logs, Store, eventually, secs};
use tokio::time::Instant;

use crate::instance::{FOR_EVER, Instance, LEASES, STATE, manuals_user};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_refusal_is_named_and_tried_again_ever_more_slowly() {
    let logs = Logs::capture(tracing::Level::WARN);
    let cases = [
        ("CONFIG SET maxmemory 1", "OOM", "CONFIG SET maxmemory 0"),
        ("CONFIG SET min-replicas-to-write 1", "NOREPLICAS", "CONFIG SET min-replicas-to-write 0"),
        (
            "ACL SETUSER fleet -@all +@read +@write +@scripting +@connection",
            "'time'",
            "ACL SETUSER fleet +time",
        ),
        ("ACL SETUSER fleet -zadd", "script", "ACL SETUSER fleet +zadd"),
    ];
    let case = async |(refuse, cause, relent)| {
        let store = Store::start().await;
        store.run("ACL SETUSER fleet on >hunter2 ~* +@all").await;
        store.run(refuse).await;
        // One connection does the counting, so that it is not counted over and over.
        let mut counter = redis::Client::open(store.url()).unwrap().get_connection().unwrap();
        let mut connections = || {
            let stats: redis::InfoDict =
                redis::cmd("INFO").arg("stats").query(&mut counter).unwrap();
            stats.get::<u32>("total_connections_received").unwrap()
        };
        let (before, start) = (connections(), Instant::now());
        let instance = Instance::start(&store.url().replace("//", "//fleet:hunter2@")).await;
        eventually("a fifth try", async || connections() >= before + 5).await;
        // The waits are at least 0.2, 0.4, 0.8 and 1.6 s.
        assert!(start.elapsed() >= secs(3) && logs.text().contains(cause), "{}", logs.text());
        store.run(relent).await;
        instance.shows_link(1).await;
    };
    futures::future::join_all(cases.map(case)).await;
    assert_eq!(logs.text().matches("Its user needs").count(), 2, "{}", logs.text());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_commands_that_the_manual_lists_are_enough() {
    let store = Store::start().await;
    store.run(manuals_user()).await;
    let url = store.url().replace("//", "//seawall:PASSWORD@");

    let [a, b] = Instance::several(&url).await;
    a.call(Outcome::Failure);
    b.sees(1, 1).await;
    store.ask::<()>(&["SET", LEASES, "garbage"]).await;
    store.ask::<()>(&["HSET", STATE, "override:maps", "{"]).await;
    drop(a);
    b.sees(0, 0).await;
    b.maps.set_override(Override::Open, FOR_EVER);
    Instance::start(&url).await.comes_to_hold(Some(Override::Open)).await;
    let denied = format!("{:?}", store.ask::<redis::Value>(&["ACL", "LOG"]).await);
    assert_eq!(
        denied.matches("object\"").count(),
        denied.matches("client|setinfo\"").count(),
        "{denied}"
    );
}
