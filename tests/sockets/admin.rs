//! The admin router, over HTTP.

use std::io::Write;
use std::process::{Command, Stdio};

use axum::Router;
use http::Method;
use seawall::{
    Axum, Boxed, Downstream, Endpoints, Inbound, Outcome, Override, Pool, Priority, Registry,
    Retries, State, Trip,
};
use seawall_admin::Admin;
use seawall_tests::{HOUR, Logs, record, reqwest_client, serve};
use serde_json::{Value, json};
use tower::{ServiceExt, service_fn};

const AWKWARD: &str = "<script>\"a\"\\/\nb";
const AWKWARD_IN_A_PATH: &str = "%3Cscript%3E%22a%22%5C%2F%0Ab";
const AWKWARD_IN_A_LABEL: &str = r#"<script>\"a\"\\/\nb"#;

struct Site {
    url: String,
    registry: Registry,
    maps: Downstream,
}

impl Site {
    async fn start(token: &str) -> Self {
        let builder = Downstream::builder("maps").limit(2);
        let maps = builder
            .breaker(|it| it.trip(Trip::consecutive(2)).cooldown(seawall::Cooldown::fixed(HOUR)))
            .build()
            .unwrap();
        let registry = Registry::new();
        let admin = Admin::new(&registry).token(token).router();
        registry.add(&maps).unwrap();
        let url = serve(Router::new().nest("/{region}/ops", admin)).await + "/eu/ops";
        Self { url, registry, maps }
    }

    async fn get(&self, path: &str) -> String {
        let response = reqwest_client().get(format!("{}{path}", self.url)).send().await.unwrap();
        response.error_for_status().unwrap().text().await.unwrap()
    }

    async fn downstreams(&self) -> Value {
        serde_json::from_str(&self.get("/downstreams").await).unwrap()
    }

    async fn write(
        &self,
        method: Method,
        name: &str,
        authorization: &str,
        body: &str,
    ) -> (u16, Value) {
        let request =
            reqwest_client().request(method, format!("{}/downstreams/{name}/override", self.url));
        let request = if authorization.is_empty() {
            request
        } else {
            request.header("authorization", authorization)
        };
        let response = request.body(body.to_owned()).send().await.unwrap();
        let status = response.status().as_u16();
        assert_eq!(response.headers().contains_key("www-authenticate"), status == 401);
        (status, serde_json::from_slice(&response.bytes().await.unwrap()).unwrap())
    }

    /// Gives every metric something to show.
    async fn use_everything(&self) -> impl Sized {
        record(self.maps.breaker(), Outcome::Success);
        let permits = [(); 3].map(|()| self.maps.bulkhead().try_acquire());
        (0..2).for_each(|_| record(self.maps.breaker(), Outcome::Failure));
        self.maps.run(Boxed::new(), async { "7".parse::<u8>() }).await.unwrap_err();

        let api = Inbound::builder(AWKWARD).limit(9).build().unwrap();
        self.registry.add_inbound(&api).unwrap();
        let layer = api.layer(Axum::new()).priority(|_| Priority::High);
        let url = serve(Router::new().route("/", axum::routing::get("hello")).layer(layer)).await;
        for millis in ["9000", "9000", "0"] {
            reqwest_client().get(&url).header("request-timeout-ms", millis).send().await.unwrap();
        }

        let awkward = Downstream::builder(AWKWARD).retry(Retries::new()).build().unwrap();
        self.registry.add(&awkward).unwrap();
        self.registry
            .add_pool(&Pool::builder("outbound").partition("a", 3).shared(4).build().unwrap())
            .unwrap();
        let keys = awkward.per_key(1000, |key: &String| key.clone());
        (0..500).for_each(|key| drop(keys.lease(key.to_string())));
        drop(keys.lease(String::new()));
        drop(keys.lease("(overflow)".to_owned()));
        keys.lease(AWKWARD.to_owned()).unwrap().set_override(Override::Open, HOUR);
        (permits, keys, use_endpoints(&awkward).await)
    }
}

/// Makes one call that a standby answers.
async fn use_endpoints(downstream: &Downstream) -> impl Sized + use<> {
    let replica = |text: &'static str| service_fn(move |()| async move { text.parse::<u8>() });
    let endpoints = Endpoints::new([(AWKWARD, replica("x"))]).standby([("spare", replica("7"))]);
    let client = downstream.balance(Boxed::new(), endpoints).replay_with(|&()| Some(()));
    assert_eq!(client.clone().oneshot(()).await.unwrap(), 7);
    client
}

#[tokio::test]
async fn the_json_has_each_state_load_and_trip() {
    let site = Site::start("").await;
    let _in_use = site.use_everything().await;
    let [awkward, maps] = serde_json::from_value::<[Value; 2]>(site.downstreams().await).unwrap();

    let fields = ["name", "state", "in_flight", "limit", "override"].map(|field| &maps[field]);
    assert_eq!(json!(fields), json!(["maps", "open", 2, 2, null]));
    let totals = ["successes", "failures", "rejected"].map(|field| &maps["totals"][field]);
    assert_eq!(totals, [1, 2, 2]);
    assert_eq!(maps["last_trip"]["cause"], "consecutive");
    assert_eq!(awkward["name"], AWKWARD);
    assert_eq!(
        awkward["keys"],
        json!({"held": 504, "not_closed": 1, "not_closed_names": [AWKWARD]})
    );
    let fields = ["name", "standby", "state", "attempts", "failures"];
    let endpoints = [0, 1].map(|at| fields.map(|field| &awkward["endpoints"][at][field]));
    let expected = json!([[AWKWARD, false, "closed", 1, 1], ["spare", true, "closed", 1, 0]]);
    assert_eq!(json!(endpoints), expected);
}

#[tokio::test]
async fn the_json_has_each_inbound_by_priority() {
    let site = Site::start("").await;
    let _in_use = site.use_everything().await;
    let [api]: [Value; 1] = serde_json::from_str(&site.get("/inbounds").await).unwrap();
    let fields = ["name", "limit", "adaptive", "mode"].map(|field| &api[field]);
    assert_eq!(json!(fields), json!([AWKWARD, 9, false, "enforce"]));
    let totals = json!({"served": 2, "failed": 0, "timed_out": 0, "shed": 0, "rate_limited": 0, "expired": 1, "cancelled": 0});
    assert_eq!((&api["totals"], &api["priorities"]["high"]), (&totals, &totals));
    assert_eq!(api["priorities"]["normal"]["served"], 0);
}

#[tokio::test]
async fn the_metrics_cover_it_all_and_cap_the_keys() {
    let site = Site::start("").await;
    let _in_use = site.use_everything().await;
    let text = site.get("/metrics").await;
    let expected = [
        r#"seawall_state{downstream="maps",state="open"} 1"#,
        r#"seawall_state{downstream="maps",state="closed"} 0"#,
        r#"seawall_transitions_total{downstream="maps",to="open"} 1"#,
        r#"seawall_calls_total{downstream="maps",outcome="success"} 1"#,
        r#"seawall_calls_total{downstream="maps",outcome="failure"} 2"#,
        r#"seawall_rejections_total{downstream="maps",reason="open"} 1"#,
        r#"seawall_rejections_total{downstream="maps",reason="full"} 1"#,
        r#"seawall_in_flight{downstream="maps"} 2"#,
        r#"seawall_waiting{downstream="maps"} 0"#,
        r#"seawall_limit{downstream="maps"} 2"#,
        r#"seawall_retries_total{downstream="maps",outcome="allowed"} 0"#,
        r#"seawall_fallbacks_total{downstream="maps",outcome="answered"} 0"#,
        r#"seawall_rejections_total{downstream="maps",reason="deadline_passed"} 0"#,
        r#"seawall_inbound_requests_total{inbound="@",priority="high",outcome="served"} 2"#,
        r#"seawall_inbound_requests_total{inbound="@",priority="high",outcome="expired"} 1"#,
        r#"seawall_inbound_limit{inbound="@"} 9"#,
        r#"seawall_hedges_total{downstream="maps",outcome="allowed"} 0"#,
        r#"seawall_endpoint_failures_total{downstream="@",endpoint="@"} 1"#,
        r#"seawall_endpoint_standby{downstream="@",endpoint="spare"} 1"#,
        r#"seawall_pool_limit{pool="outbound"} 7"#,
        r#"seawall_keys{downstream="@",state="closed"} 503"#,
        r#"seawall_override{downstream="@",key="@",state="open"} 1"#,
    ];
    for line in expected.map(|line| line.replace('@', AWKWARD_IN_A_LABEL)) {
        assert!(text.lines().any(|it| it == line), "no {line}");
    }
    let limits = text.lines().filter(|line| line.starts_with("seawall_limit{"));
    assert_eq!(limits.filter(|line| line.contains("key=")).count(), 100);
}

#[tokio::test]
#[ignore = "needs promtool"]
async fn promtool_accepts_the_metrics_and_they_have_all_that_the_alerts_use() {
    let site = Site::start("").await;
    let _in_use = site.use_everything().await;
    let text = site.get("/metrics").await;
    let mut promtool =
        Command::new("promtool").args(["check", "metrics"]).stdin(Stdio::piped()).spawn().unwrap();
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    assert!(promtool.wait().unwrap().success());

    let rules = include_str!("../../crates/seawall-admin/alerts/rules.yml");
    let words = rules.split(|it: char| !it.is_alphanumeric() && it != '_');
    let metrics: Vec<_> = words.filter(|word| word.starts_with("seawall_")).collect();
    assert!(metrics.len() > 4 && metrics.iter().all(|name| text.contains(&format!("\n{name}{{"))));
}

#[tokio::test]
async fn writes_need_the_token() {
    let (read_only, guarded) = (Site::start(" ").await, Site::start("secret\n").await);
    for method in [Method::PUT, Method::DELETE] {
        for shown in ["", "Bearer", "Bearer secre", "Bearer secrets", "Basic  secret", "secret"] {
            for (site, status) in [(&read_only, 403), (&guarded, 401)] {
                for name in ["maps", "unknown"] {
                    assert_eq!(
                        site.write(method.clone(), name, shown, r#"{"state": "open"}"#).await.0,
                        status
                    );
                }
                assert_eq!(site.maps.breaker().state(), State::Closed);
            }
        }
        assert_eq!(
            guarded.write(method, "maps", "bearer secret", r#"{"state": "open"}"#).await.0,
            200
        );
        guarded.maps.clear_override();
    }
}

#[tokio::test]
async fn an_override_is_set_cleared_and_logged() {
    let (site, logs) = (Site::start("secret").await, Logs::capture(tracing::Level::WARN));
    site.registry.add(&Downstream::new(AWKWARD)).unwrap();
    let write = |method, body| site.write(method, AWKWARD_IN_A_PATH, "Bearer secret", body);

    let (_, set) = write(Method::PUT, r#"{"state": "Open", "for": "10m"}"#).await;
    assert_eq!(
        [&set["state"], &set["override"], &site.downstreams().await[0]["override"]],
        ["open"; 3]
    );
    assert!((500.0..=600.0).contains(&set["override_seconds_left"].as_f64().unwrap()));
    let (_, cleared) = write(Method::DELETE, "").await;
    assert_eq!((&cleared["state"], &cleared["override"]), (&json!("closed"), &Value::Null));

    let log = logs.text();
    assert!(
        log.contains(&format!("override set name={AWKWARD:?} state=open lasting=10m")),
        "{log}"
    );
    assert!(log.contains(&format!("override cleared name={AWKWARD:?}")) && !log.contains("secret"));
}

#[tokio::test]
async fn a_bad_order_changes_nothing_and_says_why() {
    let site = Site::start("secret").await;
    let bad = [
        ("mapz", r#"{"state": "open"}"#, 404, "mapz"),
        ("maps", "open", 400, "line 1"),
        ("maps", "{}", 422, "`state`"),
        ("maps", r#"{"state": "half_open"}"#, 422, r#""open" or "closed""#),
        ("maps", r#"{"state": "open", "for": 600}"#, 422, "10m"),
        ("maps", r#"{"state": "open", "for": "0s"}"#, 422, "above zero"),
        ("maps", r#"{"state": "open", "fro": "1m"}"#, 422, "`for`"),
    ];
    for (name, body, expected, why) in bad {
        let (status, reply) = site.write(Method::PUT, name, "Bearer secret", body).await;
        assert!(
            status == expected && reply["error"].as_str().unwrap().contains(why),
            "{status} {reply}"
        );
    }
    assert_eq!(site.maps.breaker().state(), State::Closed);
}
