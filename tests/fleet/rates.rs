//! One rate, divided between the instances.

use seawall::{BoxError, Boxed, Downstream, Inbound, Rate, Registry};
use seawall_fleet::Fleet;
use seawall_tests::{Store, eventually, ms};
use tokio::task::JoinSet;

use crate::instance::{STATE, manuals_user};

const FIELD: &str = "rate:downstream:llm";
const INITIAL: f64 = 0.1;

/// An instance that asks for `each_tick` calls every 10 ms. Dropping it is its death.
struct Caller {
    llm: Downstream,
    registry: Registry,
    _tasks: JoinSet<()>,
}

impl Caller {
    fn start(url: &str, each_tick: usize) -> Self {
        let llm = Downstream::builder("llm").rate(Rate::per_second(20)).fleet_share(INITIAL);
        let (llm, registry, mut tasks) = (llm.build().unwrap(), Registry::new(), JoinSet::new());
        registry.add(&llm).unwrap();
        tasks.spawn(Fleet::join(&registry, url, "shop").unwrap().run());
        let caller = llm.clone();
        tasks.spawn(async move {
            loop {
                for _ in 0..each_tick {
                    _ = caller.run(Boxed::new(), async { Ok::<_, BoxError>(()) }).await;
                }
                tokio::time::sleep(ms(10)).await;
            }
        });
        Self { llm, registry, _tasks: tasks }
    }

    fn share(&self) -> f64 {
        self.llm.snapshot().rate.unwrap().fleet_share.unwrap()
    }

    async fn comes_to_have(&self, share: f64) {
        eventually(&format!("a share of {share}"), async || (self.share() - share).abs() < 0.03)
            .await;
    }

    async fn is_connected(&self, connected: bool) {
        eventually("the link", async || self.registry.fleet().unwrap().is_connected() == connected)
            .await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn shares_follow_demand_and_a_dead_instances_goes_to_the_others() {
    let store = Store::start().await;
    store.run(manuals_user()).await;
    let url = store.url().replace("//", "//seawall:PASSWORD@");
    let (quiet, idle) = (Caller::start(&url, 1), Caller::start(&url, 0));
    quiet.comes_to_have(0.98).await;
    let busy = Caller::start(&url, 4);
    busy.comes_to_have(0.78).await;
    quiet.comes_to_have(0.205).await;
    assert!(idle.share() > 0.0 && idle.share() < 0.02);
    drop(busy);
    quiet.comes_to_have(0.98).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn each_keeps_its_share_while_the_store_is_away_and_the_first_back_takes_no_more() {
    let mut store = Store::start().await;
    let [first, second] = [1, 3].map(|each_tick| Caller::start(&store.url(), each_tick));
    first.comes_to_have(0.26).await;
    second.comes_to_have(0.74).await;
    store.kill();
    first.is_connected(false).await;
    let (held, newcomer) = (first.share(), Caller::start(&store.url(), 1));
    tokio::time::sleep(ms(500)).await;
    assert_eq!((first.share(), newcomer.share()), (held, INITIAL));

    drop((second, newcomer));
    store.restart().await;
    first.is_connected(true).await;
    assert_eq!(first.share(), held);
    first.comes_to_have(1.0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn nor_does_a_newcomer_that_is_the_first_after_a_silence() {
    let store = Store::start().await;
    store
        .ask::<()>(&["HSET", STATE, FIELD, r#"{"holders":{"a":[1000000,1,3001]},"written_ms":1}"#])
        .await;
    let newcomer = Caller::start(&store.url(), 1);
    newcomer.is_connected(true).await;
    assert_eq!(newcomer.share(), INITIAL);
    newcomer.comes_to_have(1.0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_table_of_shares_that_is_damaged_is_written_afresh() {
    let store = Store::start().await;
    for damage in [
        "not json",
        "7",
        r#"{"holders":[[1,2,3]],"frozen_until_ms":1e300,"written_ms":"x"}"#,
        r#"{"holders":{"a":[900000,1,1e300],"b":[-5,1,1],"c":null,"d":["x"]}}"#,
    ] {
        store.ask::<()>(&["HSET", STATE, FIELD, damage]).await;
        Caller::start(&store.url(), 1).comes_to_have(1.0).await;
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_inbound_shares_its_rate_apart_and_a_rate_with_no_share_stays_local() {
    let store = Store::start().await;
    let [one, other] = [(); 2].map(|()| Caller::start(&store.url(), 0));
    let api = Inbound::builder("llm").rate(Rate::per_second(8)).fleet_share(0.0).build().unwrap();
    let local = Downstream::builder("maps").rate(Rate::per_second(8)).build().unwrap();
    one.registry.add_inbound(&api).unwrap();
    one.registry.add(&local).unwrap();
    other.comes_to_have(0.5).await;
    eventually("all of it", async || api.snapshot().rate.unwrap().fleet_share == Some(1.0)).await;
    let fields: Vec<String> = store.ask(&["HKEYS", STATE]).await;
    assert_eq!(fields.iter().filter(|it| it.starts_with("rate:")).count(), 2, "{fields:?}");
    assert_eq!(local.snapshot().rate.unwrap().fleet_share, None);
}
