//! A fleet behind Sentinel, and in a Cluster, outlives the server that holds its keys.

use seawall::{Outcome, Override, Registry};
use seawall_fleet::Fleet;
use seawall_tests::{Logs, Store, eventually};

use crate::instance::{FOR_EVER, Instance, STATE, manuals_user};

async fn says(store: &Store, command: &str, what: &str) {
    let words: Vec<_> = command.split(' ').collect();
    let is_said = async || format!("{:?}", store.ask::<redis::Value>(&words).await).contains(what);
    eventually(what, is_said).await;
}

async fn start(arguments: &str) -> Store {
    Store::start_with(&arguments.split_whitespace().collect::<Vec<_>>()).await
}

fn hosts(stores: &[Store]) -> String {
    stores.iter().map(|it| format!("127.0.0.1:{}", it.port())).collect::<Vec<_>>().join(",")
}

/// Overrides and the view work before `fail`, and after it, also for an instance that starts then.
async fn outlives(url: &str, fail: impl AsyncFnOnce()) {
    let [a, b] = Instance::several(url).await;
    a.maps.set_override(Override::Closed, FOR_EVER);
    b.comes_to_hold(Some(Override::Closed)).await;
    a.maps.clear_override();
    b.comes_to_hold(None).await;
    a.call(Outcome::Failure);
    b.sees(1, 1).await;

    fail().await;
    b.call(Outcome::Success);
    let late = Instance::start(url).await;
    late.sees(1, 2).await;
    b.maps.set_override(Override::Open, FOR_EVER);
    a.comes_to_hold(Some(Override::Open)).await;
    late.comes_to_hold(Some(Override::Open)).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_follows_sentinel_to_a_new_master() {
    let mut master = start("--port PORT --repl-diskless-sync-delay 0").await;
    let replica = start(&format!("--port PORT --replicaof 127.0.0.1 {}", master.port())).await;
    for store in [&master, &replica] {
        store.run(&format!("{} +select +role", manuals_user())).await;
    }
    says(&replica, "INFO replication", "master_link_status:up").await;

    let mut sentinels = Vec::new();
    for _ in 0..2 {
        let sentinel = start("FILE --sentinel --port PORT").await;
        sentinel.run("ACL SETUSER watcher on >hunter3 +role +sentinel|masters").await;
        sentinels.push(sentinel);
    }
    // The other is frozen, and must not hold things up.
    sentinels[0].signal("STOP");
    for command in [
        &format!("SENTINEL MONITOR shop-store 127.0.0.1 {} 1", master.port()),
        "SENTINEL SET shop-store down-after-milliseconds 1500 failover-timeout 5000",
    ] {
        sentinels[1].run(command).await;
    }
    says(&sentinels[1], "SENTINEL REPLICAS shop-store", "\"ok\"").await;

    let login = "sentinel_username=watcher&sentinel_password=hunter3";
    let url =
        format!("redis+sentinel://seawall:PASSWORD@{}/shop-store/2?{login}", hosts(&sentinels));
    outlives(&url, async || master.kill()).await;
    says(&replica, "INFO keyspace", "db2:keys=2").await;
}

/// Three primaries, and last a replica of the first, which has the fleet's keys.
async fn cluster() -> Vec<Store> {
    let mut nodes = Vec::new();
    for _ in 0..4 {
        let node =
            "--port PORT --cluster-port BUS --cluster-enabled yes --cluster-node-timeout 2000";
        nodes.push(start(&format!("{node} --repl-diskless-sync-delay 0")).await);
    }
    let slot: u16 = nodes[0].ask(&["CLUSTER", "KEYSLOT", STATE]).await;
    for (node, (first, last)) in nodes.iter().zip([(slot, slot), (0, slot - 1), (slot + 1, 16_383)])
    {
        node.ask::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]).await;
    }
    let [_, bus]: [String; 2] = nodes[0].ask(&["CONFIG", "GET", "cluster-port"]).await;
    let id: String = nodes[0].ask(&["CLUSTER", "MYID"]).await;
    for node in &nodes[1..] {
        node.ask::<()>(&["CLUSTER", "MEET", "127.0.0.1", &nodes[0].port(), &bus]).await;
    }
    for node in &nodes {
        says(node, "CLUSTER INFO", "cluster_state:ok").await;
    }
    nodes[3].ask::<()>(&["CLUSTER", "REPLICATE", &id]).await;
    says(&nodes[3], "INFO replication", "master_link_status:up").await;
    for node in &nodes {
        node.run(&format!("{} +cluster|slots +ping +asking", manuals_user())).await;
        says(node, "CLUSTER NODES", &format!("slave {id}")).await;
    }
    nodes
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_follows_a_cluster_to_a_new_primary_though_the_old_one_hangs() {
    let (nodes, logs) = (cluster().await, Logs::capture(tracing::Level::WARN));
    let _mistaken = Instance::start(&nodes[1].url()).await;
    eventually("the advice", async || logs.text().contains("redis+cluster://")).await;

    let url = format!("redis+cluster://seawall:PASSWORD@{}", hosts(&nodes[..2]));
    outlives(&url, async || nodes[0].signal("STOP")).await;
    assert!(nodes[3].ask::<bool>(&["HEXISTS", STATE, "override:maps"]).await);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn it_follows_a_cluster_to_a_new_primary_when_the_old_one_dies() {
    let mut nodes = cluster().await;
    let url = format!("redis+cluster://seawall:PASSWORD@{}", hosts(&nodes[..2]));
    outlives(&url, async || nodes[0].kill()).await;
}

#[test]
fn a_url_of_several_servers_is_checked_without_showing_its_passwords() {
    let join = |url: &str, name| Fleet::join(&Registry::new(), url, name).map(drop);
    for url in [
        "redis+sentinel://a, [::1],b:1/m",
        "REDIS-SENTINEL://:p%40@a/m/",
        "redis-cluster://u:p@a,b:7001/",
    ] {
        assert_eq!(join(url, "shop"), Ok(()), "{url}");
    }
    for (url, name, why) in [
        ("redis+sentinel://:hunter2@a", "shop", "does not name the master"),
        ("redis+sentinel://a/m/x?sentinel_password=hunter2", "shop", "database"),
        ("redis+sentinel://a/m?sentinel_password=hunter2/", "shop", "percent-encoded"),
        ("redis+cluster://:hunter2@a,,b", "shop", "redis+cluster://"),
        ("redis+cluster://a:hunter2", "shop", "redis+cluster://"),
        ("redis+cluster://a", "}", "name"),
    ] {
        let error = join(url, name).unwrap_err().to_string();
        assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
    }
}
