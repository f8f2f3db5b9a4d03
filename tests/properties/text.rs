//! Text from outside never panics or hangs: config files, and the headers of a response.

use std::sync::LazyLock;

use http::{HeaderValue, Request, Response};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use seawall::{
    Body, BoxError, Config, Downstream, GrpcClient, HttpClient, Registry, Retries, StaleLayer,
    Trip, WholeBodyLayer,
};
use seawall_tests::{HOUR, text};
use tower::{ServiceBuilder, ServiceExt};

use crate::{in_paused_time, seeded};

/// A valid file that has every key.
static FULL: LazyLock<String> = LazyLock::new(|| {
    let text = "pool.all = { shared = 5, partition.maps = { floor = 1, ceiling = 3 } }
        downstream.maps = { pool = 'all', retry = true, queue = { length = 1, wait = '1s' } }
        downstream.pricing = { limit = 'adaptive', breaker = { slow_after = '1s', slow_rate = 1 } }
        downstream.llm = { rate = '5/s', rate_burst = 2, cost_rate = '9/min', cost_rate_burst = 3, fleet_share = 0.5, follow_rate_headers = true }
        downstream.search = { hedge.after = '5ms', idle_timeout = '1s', allow_faults = true }
        inbound.api = { rate = '5/s', rate_burst = 2 }";
    Registry::from_config(&text.parse().unwrap()).unwrap().to_toml()
});

const NUMBER: &str = "-?(0|1|2|0\\.5|[0-9]{1,25}|[0-9]{1,3}\\.[0-9]{1,25}|1e[0-9]{1,3}|inf|nan|\
    4294967295|4294967296|9223372036854775807|18446744073709551615)";

fn toml_value() -> impl Strategy<Value = String> {
    let quoted = |pattern: &str| {
        prop::string::string_regex(pattern).unwrap().prop_map(|text| format!("{text:?}"))
    };
    prop_oneof![
        NUMBER,
        quoted(&format!("({NUMBER} ?(ns|us|ms|s|m|h|d|y|%|calls)? ?){{1,3}}")),
        quoted(&format!("{NUMBER}(/| per )({NUMBER})? ?(ns|s|min|y)")),
        quoted("off|never|adaptive|Shadow|all|\\PC{0,8}"),
        "true|false|\\[\\]|\\{\\}|1979-05-27|\\PC{0,8}",
    ]
}

fn config_text() -> impl Strategy<Value = String> {
    let edits = prop::collection::vec((any::<Index>(), prop::option::of(toml_value())), 1..3);
    let edited = edits.prop_map(|edits| {
        let mut lines: Vec<_> = FULL.lines().map(str::to_owned).collect();
        for (line, value) in edits {
            let line = line.get_mut(&mut lines);
            let key = line.split('=').next().unwrap();
            *line = value.map(|value| format!("{key}= {value}")).unwrap_or_default();
        }
        lines.join("\n")
    });
    prop_oneof![9 => edited, 1 => any::<String>()]
}

fn header() -> impl Strategy<Value = (&'static str, HeaderValue)> {
    const NAMES: [&str; 17] = [
        "age",
        "cache-control",
        "content-length",
        "content-type",
        "date",
        "expires",
        "grpc-message",
        "grpc-status",
        "grpc-retry-pushback-ms",
        "ratelimit",
        "ratelimit-policy",
        "x-ratelimit-limit",
        "x-ratelimit-remaining",
        "x-ratelimit-reset",
        "retry-after",
        "set-cookie",
        "vary",
    ];
    let directives =
        format!("((max-age|s-maxage|stale-if-error|public|\\*)(=\"?{NUMBER}\"?)?, ?)+");
    let text = prop_oneof![
        NUMBER,
        prop::string::string_regex(&directives).unwrap(),
        prop::string::string_regex(&format!("\"p\"(;[rtqw]={NUMBER}){{1,4}}")).unwrap(),
        "(Thu|Fri), (01|31) (Jan|Dec) (0000|1970|2026|9999) (00|23|99):00:00 GMT",
        "\\PC{0,30}",
    ];
    (select(&NAMES), text.prop_map(|text| HeaderValue::from_bytes(text.as_bytes()).unwrap()))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_config_is_applied_whole_or_not_at_all(texts in prop::collection::vec(config_text(), 4)) {
        let registry = Registry::from_config(&FULL.parse().unwrap()).unwrap();
        for text in texts {
            let before = registry.to_toml();
            match text.parse().and_then(|config: Config| registry.apply(&config)) {
                Ok(changes) => assert_eq!(changes.is_empty(), registry.to_toml() == before),
                Err(error) => {
                    assert!(error.to_string().contains("line "), "{error}");
                    assert_eq!(registry.to_toml(), before);
                }
            }
            let listed = registry.to_toml();
            assert_eq!(Registry::from_config(&listed.parse().unwrap()).unwrap().to_toml(), listed);
        }
    }

    #[test]
    fn any_response_head_ends_its_call(
        heads in prop::collection::vec(
            (select(&[200_u16, 200, 204, 429, 503]), prop::collection::vec(header(), 0..5)),
            1..6,
        ),
        follows_rates in any::<bool>(),
    ) {
        in_paused_time(async {
            let maps = Downstream::builder("maps").retry(Retries::new()).follow_rate_headers(follows_rates);
            let maps = maps.breaker(|it| it.trip(Trip::consecutive(2))).build().unwrap();
            let stale = StaleLayer::new(HttpClient::new());
            for (status, headers) in heads {
                let origin = tower::service_fn(async |_| {
                    let head = Response::builder().status(status);
                    let head = headers.iter().fold(head, |head, (name, it)| head.header(*name, it));
                    Ok::<_, BoxError>(head.body(Body::from("hello"))?)
                });
                let request = || Request::get("http://maps/").body(Body::empty()).unwrap();
                let http = ServiceBuilder::new()
                    .layer(stale.clone())
                    .layer(maps.layer(HttpClient::new()))
                    .layer(WholeBodyLayer::new(HttpClient::new(), 100))
                    .service(origin);
                let grpc = ServiceBuilder::new().layer(maps.layer(GrpcClient::new())).service(origin);
                let calls = async {
                    if let Ok(response) = http.oneshot(request()).await {
                        drop(text(response).await);
                    }
                    drop(grpc.oneshot(request()).await);
                };
                tokio::time::timeout(HOUR, calls).await.unwrap();
                let snapshot = maps.snapshot();
                assert_eq!(snapshot.bulkhead.in_flight, 0);
                assert!(snapshot.breaker.retry_after.is_none_or(|wait| wait.as_secs() <= 60));
            }
        });
    }
}
