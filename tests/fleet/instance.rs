use std::time::Duration;

use seawall::{Cooldown, Downstream, Outcome, Override, Registry, State, Trip};
use seawall_admin::Admin;
use seawall_fleet::Fleet;
use seawall_tests::{HOUR, eventually, record, reqwest_client, serve};
use serde_json::Value;
use tokio::task::JoinHandle;

pub(crate) const STATE: &str = "seawall:1:{shop}:state";
pub(crate) const LEASES: &str = "seawall:1:{shop}:leases";
pub(crate) const FOR_EVER: Duration = Duration::MAX;

/// The manual's command that makes the user `seawall`, with the password `PASSWORD`.
pub(crate) fn manuals_user() -> &'static str {
    let blocks = include_str!("../../docs/fleet.md").split("```");
    blocks.filter_map(|it| it.strip_prefix("text")).find(|it| it.contains("ACL SETUSER")).unwrap()
}

/// An instance with one downstream, which one failure opens for an hour. Dropping it is its death.
pub(crate) struct Instance {
    pub(crate) registry: Registry,
    pub(crate) maps: Downstream,
    admin: String,
    task: Option<JoinHandle<()>>,
}

impl Instance {
    pub(crate) async fn alone(name: &str) -> Self {
        let maps = Downstream::builder(name).breaker(|breaker| {
            breaker.trip(Trip::consecutive(1)).cooldown(Cooldown::fixed(HOUR)).trial_calls(3)
        });
        let (maps, registry) = (maps.build().unwrap(), Registry::new());
        registry.add(&maps).unwrap();
        let admin = serve(Admin::new(&registry).token("token").router()).await;
        Self { registry, maps, admin, task: None }
    }

    pub(crate) fn join(mut self, url: &str, fleet: &str) -> Self {
        self.task = Some(tokio::spawn(Fleet::join(&self.registry, url, fleet).unwrap().run()));
        self
    }

    pub(crate) async fn start(url: &str) -> Self {
        Self::alone("maps").await.join(url, "shop")
    }

    pub(crate) async fn several<const N: usize>(url: &str) -> [Self; N] {
        let all = futures::future::join_all([url; N].map(Self::start)).await;
        all.try_into().ok().unwrap()
    }

    pub(crate) fn call(&self, outcome: Outcome) {
        record(self.maps.breaker(), outcome);
    }

    pub(crate) fn state(&self) -> State {
        self.maps.breaker().state()
    }

    pub(crate) fn held(&self) -> Option<Override> {
        self.maps.snapshot().breaker.overridden.map(|it| it.state)
    }

    pub(crate) async fn becomes(&self, state: State) {
        eventually(&format!("{state}"), async || self.state() == state).await;
    }

    pub(crate) async fn comes_to_hold(&self, state: Option<Override>) {
        eventually(&format!("the override {state:?}"), async || self.held() == state).await;
    }

    /// Waits until it has read these counts, and so has acted on them.
    pub(crate) async fn sees(&self, tripped: u64, instances: u64) {
        eventually(&format!("{tripped} of {instances}"), async || {
            self.maps
                .snapshot()
                .fleet
                .is_some_and(|it| (it.tripped, it.instances) == (tripped, instances))
        })
        .await;
    }

    pub(crate) async fn shows_link(&self, connected: u8) {
        let line = format!("\nseawall_fleet_connected {connected}\n");
        eventually(&line, async || self.get("metrics").await.contains(&line)).await;
    }

    pub(crate) async fn get(&self, path: &str) -> String {
        let response = reqwest_client().get(format!("{}/{path}", self.admin)).send().await;
        response.unwrap().text().await.unwrap()
    }

    /// Sets or clears the override through the admin route.
    pub(crate) async fn order(&self, state: Option<&str>) -> Value {
        let url = format!("{}/downstreams/maps/override", self.admin);
        let request = match state {
            Some(state) => reqwest_client().put(url).body(format!(r#"{{"state": "{state}"}}"#)),
            None => reqwest_client().delete(url),
        };
        let response =
            request.bearer_auth("token").send().await.unwrap().error_for_status().unwrap();
        serde_json::from_slice(&response.bytes().await.unwrap()).unwrap()
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.task.iter().for_each(JoinHandle::abort);
    }
}
