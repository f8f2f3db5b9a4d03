//! A game day through the admin router: a fault is injected, shows everywhere, and ends.

use http::Method;
use seawall::{Boxed, Downstream, Registry, Trip};
use seawall_admin::Admin;
use seawall_tests::{reqwest_client, serve};
use serde_json::{Value, json};

struct Site {
    url: String,
    maps: Downstream,
}

impl Site {
    async fn start() -> Self {
        let maps = Downstream::builder("maps").breaker(|it| it.trip(Trip::consecutive(9)));
        let (maps, registry) = (maps.allow_faults(true).build().unwrap(), Registry::new());
        registry.add(&maps).unwrap();
        registry.add(&Downstream::new("ledger")).unwrap();
        Self { url: serve(Admin::new(&registry).token("token").router()).await, maps }
    }

    async fn send(&self, method: Method, path: &str, token: &str, body: &str) -> (u16, Value) {
        let request = reqwest_client().request(method, format!("{}/{path}", self.url));
        let response = request.bearer_auth(token).body(body.to_owned()).send().await.unwrap();
        let status = response.status().as_u16();
        (status, serde_json::from_slice(&response.bytes().await.unwrap()).unwrap())
    }

    async fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, "", "").await.1
    }

    async fn call(&self) -> bool {
        self.maps.run(Boxed::new(), async { "7".parse::<u8>() }).await.is_ok()
    }
}

const FAULT: &str = "downstreams/maps/fault";

#[tokio::test]
async fn a_fault_opens_the_breaker_and_the_history_says_so() {
    let site = Site::start().await;
    assert!(site.call().await);
    assert_eq!(site.get("downstreams").await[1]["health"], "ok");

    let order = r#"{"delay": "20ms", "error": true, "for": "10m"}"#;
    let (status, reply) = site.send(Method::PUT, FAULT, "token", order).await;
    let fault = ["delay_ms", "error", "share"].map(|field| &reply["fault"][field]);
    assert_eq!(json!([status, fault]), json!([200, [20.0, true, 1.0]]));
    for _ in 0..9 {
        assert!(!site.call().await);
    }
    let [ledger, maps]: [Value; 2] = serde_json::from_value(site.get("downstreams").await).unwrap();
    assert_eq!([&ledger["health"], &maps["health"]], ["ok", "down"]);
    assert_eq!(ledger["latency"], json!({"p50_ms": null, "p99_ms": null}));

    let (status, reply) = site.send(Method::DELETE, FAULT, "token", "").await;
    assert_eq!((status, &reply["fault"]), (200, &Value::Null));
    let events: [Value; 3] = serde_json::from_value(site.get("events").await).unwrap();
    assert_eq!(events.each_ref().map(|it| &it["kind"]), ["fault", "opened", "fault"]);
    assert_eq!(events[1]["downstream"], "maps");
    assert!(events[1]["error"].as_str().unwrap().contains("injected"));
    assert!(humantime::parse_rfc3339(events[1]["at"].as_str().unwrap()).is_ok());
}

#[tokio::test]
async fn a_delay_shows_in_the_latency() {
    let site = Site::start().await;
    site.send(Method::PUT, FAULT, "token", r#"{"delay": "50ms", "for": "10m"}"#).await;
    for _ in 0..3 {
        assert!(site.call().await);
    }
    let latency = &site.get("downstreams").await[1]["latency"];
    assert!(
        ["p50_ms", "p99_ms"].iter().all(|it| latency[it].as_f64().unwrap() > 40.0),
        "{latency}"
    );
}

#[tokio::test]
async fn an_order_that_is_not_allowed_or_has_no_end_is_refused_with_its_cause() {
    let (site, good) = (Site::start().await, r#"{"error": true, "for": "10m"}"#);
    for (path, token, body, status, cause) in [
        (FAULT, "guess", good, 401, "token"),
        ("downstreams/ledger/fault", "token", good, 403, "allow_faults"),
        ("downstreams/mpas/fault", "token", good, 404, "mpas"),
        (FAULT, "token", r#"{"error": true}"#, 422, "for"),
        (FAULT, "token", r#"{"error": true, "for": "never"}"#, 422, "for"),
        (FAULT, "token", r#"{"error": true, "for": null}"#, 422, "for"),
        (FAULT, "token", r#"{"for": "10m"}"#, 422, "delay"),
        (FAULT, "token", r#"{"delay": 300, "for": "10m"}"#, 422, "delay"),
        (FAULT, "token", r#"{"error": true, "share": 50, "for": "10m"}"#, 422, "share"),
        (FAULT, "token", r#"{"eror": true, "for": "10m"}"#, 422, "eror"),
    ] {
        let (got, reply) = site.send(Method::PUT, path, token, body).await;
        assert!(
            got == status && reply["error"].as_str().unwrap().contains(cause),
            "{body}: {got} {reply}"
        );
    }
    assert_eq!(site.get("events").await, json!([]));
    assert!(site.call().await);
}
