//! Each config key changes what calls do. A key that has no case here fails the test.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use http::{Method, Request, Response};
use seawall::{Body, Downstream, HttpClient, Registry, State};
use seawall_tests::{HOUR, feed, ms, text};
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

/// Something to watch a downstream do. Each comes to one number.
#[derive(Clone, Copy, Debug)]
enum Probe {
    /// The successes among 300 calls of 100 ms at once.
    Admitted,
    /// The milliseconds until a call to a hung dependency ends.
    HangLasts,
    /// The milliseconds until a body that never comes fails.
    SilenceLasts,
    /// The calls, each of this many milliseconds and in this order of statuses, until the breaker
    /// opens. A 204 takes no time. It gives up at 1,000.
    OpensAfter(u64, &'static [u16]),
    /// The same, once it has opened and closed again.
    ReopensAfter(u64, &'static [u16]),
    /// The milliseconds of the cooldown after this many rounds of failed trials.
    Cooldown(usize, Option<&'static str>),
    /// The calls that a half-open breaker sends in 10 s, when 10 come each second and all hang.
    Trials,
    /// The attempts of this many calls in a row, which all get a 503.
    Attempts(usize, &'static str, Option<&'static str>),
    /// The milliseconds that a call takes, when it gets a 503 each time.
    RetriesLast,
    /// The attempts of one PUT of 100 bytes in a stream, which all get a 503.
    Uploads,
    /// The attempts of 9 calls in a row, which all get a 429.
    Refused,
    /// The attempts of one call that reach the dependency, after asking for an injected error.
    Injected,
    /// The attempts of 200 calls in a row, which take from 10 to 19 ms, but for five of 100 ms.
    Hedges,
}

struct Rig(Downstream, Arc<Mutex<u64>>);

impl Rig {
    async fn call(&self, method: &str, status: u16, time: Duration, wait: Option<&str>) -> bool {
        let backend = service_fn(async |_| {
            *self.1.lock().unwrap() += 1;
            sleep(time).await;
            let head =
                wait.iter().fold(Response::builder(), |it, wait| it.header("retry-after", *wait));
            Ok::<_, Infallible>(head.status(status).body(Body::empty()).unwrap())
        });
        let request =
            Request::builder().method(method.parse::<Method>().unwrap()).body(()).unwrap();
        self.0.layer(HttpClient::new()).cost(|_| 10).layer(backend).oneshot(request).await.is_ok()
    }

    /// Fails calls until the breaker opens, and returns its cooldown.
    async fn trip(&self, wait: Option<&str>) -> Duration {
        while self.0.breaker().state() != State::Open {
            self.call("GET", 503, ms(100), wait).await;
        }
        self.0.snapshot().breaker.retry_after.unwrap()
    }

    async fn watch(&self, probe: Probe) -> u64 {
        let start = Instant::now();
        match probe {
            Probe::Admitted => {
                let calls = join_all((0..300).map(|_| self.call("GET", 200, ms(100), None))).await;
                return calls.into_iter().filter(|&succeeded| succeeded).count() as u64;
            }
            Probe::HangLasts | Probe::RetriesLast => {
                let time = if matches!(probe, Probe::HangLasts) { HOUR } else { ms(0) };
                self.call("GET", 503, time, None).await;
                return start.elapsed().as_millis() as u64;
            }
            Probe::SilenceLasts => {
                let (_feed, body) = feed();
                let response = async { Ok::<_, Infallible>(Response::new(body)) };
                text(self.0.run(HttpClient::new(), response).await.unwrap()).await.unwrap_err();
                return start.elapsed().as_millis() as u64;
            }
            Probe::OpensAfter(millis, statuses) | Probe::ReopensAfter(millis, statuses) => {
                if matches!(probe, Probe::ReopensAfter(..)) {
                    sleep(self.trip(None).await).await;
                    self.call("GET", 200, ms(0), None).await;
                    *self.1.lock().unwrap() = 0;
                }
                for &status in statuses.iter().cycle().take(1_000) {
                    if self.0.breaker().state() == State::Closed {
                        self.call("GET", status, ms(if status == 204 { 0 } else { millis }), None)
                            .await;
                    }
                }
            }
            Probe::Cooldown(rounds, wait) => {
                for _ in 0..rounds {
                    sleep(self.trip(wait).await).await;
                }
                return self.trip(wait).await.as_millis() as u64;
            }
            Probe::Trials => {
                sleep(self.trip(None).await).await;
                *self.1.lock().unwrap() = 0;
                let call = async |tenths: u64| {
                    sleep(ms(100 * tenths)).await;
                    self.call("GET", 200, HOUR, None).await
                };
                join_all((0..100).map(call)).await;
            }
            Probe::Uploads => {
                let (feed, body) = feed();
                feed.data(vec![0; 100]);
                drop(feed);
                let backend = service_fn(async |request: Request<Body>| {
                    *self.1.lock().unwrap() += 1;
                    text(Response::new(request.into_body())).await.unwrap();
                    Response::builder().status(503).body(Body::empty())
                });
                let client = self.0.layer(HttpClient::new()).layer(backend);
                client.oneshot(Request::put("/").body(body).unwrap()).await.unwrap();
            }
            Probe::Hedges => {
                for call in 0..200 {
                    let time = ms(if call % 40 == 39 { 100 } else { 10 + call % 10 });
                    self.call("GET", 200, time, None).await;
                }
            }
            Probe::Injected => {
                _ = self.0.set_fault(seawall::Fault::new().error(), HOUR);
                self.call("GET", 200, ms(0), None).await;
            }
            Probe::Refused => {
                for _ in 0..9 {
                    self.call("GET", 429, ms(0), None).await;
                }
            }
            Probe::Attempts(calls, method, wait) => {
                for _ in 0..calls {
                    self.call(method, 503, ms(0), wait).await;
                }
            }
        }
        *self.1.lock().unwrap()
    }
}

const ADAPTIVE: &str = "limit = 'adaptive'";
const POOLED: &str = "pool = 'p'";
const QUEUE: &str = "limit = 10\nqueue = { length = 200, wait = '550ms' }";
const SLOW: &str = "breaker = { slow_after = '50ms', slow_rate = 1, sustained = 'off' }";
const PROMPT: &str = "breaker.sustained = 'off'";
const STEADY: &str = "breaker.jitter = 0";
const RETRY: &str = "retry.seed = 1\nbreaker.sustained = 'never'";

/// The settings to start from, the key with a value, and what the probe sees without it and with it.
const CASES: &[(&str, &str, Probe, [u64; 2])] = {
    use Probe::*;
    &[
        ("", "limit = 7", Admitted, [100, 7]),
        (ADAPTIVE, "initial_limit = 7", Admitted, [20, 7]),
        (ADAPTIVE, "min_limit = 50", Admitted, [20, 50]),
        (ADAPTIVE, "max_limit = 9", Admitted, [20, 9]),
        ("", POOLED, Admitted, [100, 30]),
        ("", "timeout = '2s'", HangLasts, [10_000, 2_000]),
        ("", "deadline = '3s'", HangLasts, [10_000, 3_000]),
        ("", "idle_timeout = '30s'", SilenceLasts, [10_000, 30_000]),
        (QUEUE, "queue = false", Admitted, [60, 10]),
        (QUEUE, "queue.length = 5", Admitted, [60, 15]),
        (QUEUE, "queue.wait = '150ms'", Admitted, [60, 20]),
        ("", "mode = 'shadow'", Admitted, [100, 300]),
        (PROMPT, "breaker.failure_rate = 0.3", OpensAfter(1, &[200, 200, 503]), [1_000, 100]),
        (PROMPT, "breaker.window = '10 calls'", OpensAfter(1, &[200, 503]), [100, 10]),
        (PROMPT, "breaker.min_calls = 6", OpensAfter(1, &[200, 503]), [100, 6]),
        (SLOW, "breaker.slow_after = '200ms'", OpensAfter(100, &[200]), [100, 1_000]),
        (SLOW, "breaker.slow_rate = 0.4", OpensAfter(100, &[200, 204]), [1_000, 100]),
        (PROMPT, "breaker.consecutive = 2", OpensAfter(1, &[503]), [5, 2]),
        ("", "breaker.sustained = '1s'", OpensAfter(100, &[503]), [8, 15]),
        ("", "breaker.damped = false", ReopensAfter(100, &[200, 503]), [1_000, 104]),
        (STEADY, "breaker.cooldown = '3s'", Cooldown(0, None), [1_000, 3_000]),
        (STEADY, "breaker.max_cooldown = '3s'", Cooldown(4, None), [8_000, 3_000]),
        ("breaker.seed = 1", STEADY, Cooldown(0, None), [671, 1_000]),
        ("timeout = 'off'", "breaker.trial_calls = 3", Trials, [2, 6]),
        ("timeout = 'off'", "breaker.trial_lease = '1s'", Trials, [2, 10]),
        (PROMPT, "breaker.overdue_after = '50ms'", OpensAfter(100, &[200]), [1_000, 5]),
        ("", "breaker.retry_after_cap = '20s'", Cooldown(0, Some("90")), [60_000, 20_000]),
        ("breaker.seed = 1", "breaker.seed = 2", Cooldown(0, None), [671, 898]),
        ("", "retry = true", Attempts(1, "GET", None), [1, 3]),
        (RETRY, "retry.attempts = 5", Attempts(1, "GET", None), [3, 5]),
        (RETRY, "retry.backoff = '0s'", RetriesLast, [108, 0]),
        (RETRY, "retry.max_backoff = '50ms'", RetriesLast, [108, 71]),
        (RETRY, "retry.retry_after_cap = '1s'", Attempts(1, "GET", Some("2")), [3, 1]),
        (RETRY, "retry.budget = 1", Attempts(101, "GET", None), [131, 211]),
        (RETRY, "retry.burst = 1", Attempts(1, "GET", None), [3, 2]),
        (RETRY, "retry.any_method = true", Attempts(1, "POST", None), [1, 3]),
        (RETRY, "retry.seed = 2", RetriesLast, [108, 100]),
        (RETRY, "retry.record_bodies = true", Uploads, [1, 3]),
        ("retry.record_bodies = true", "retry.record_limit = 99", Uploads, [3, 1]),
        ("", "hedge = true", Hedges, [200, 205]),
        ("hedge = true", "hedge.after = '1ms'", Hedges, [205, 219]),
        ("hedge.after = '1ms'", "hedge.extra_load = 0.5", Hedges, [219, 309]),
        ("", "rate = '7/min'", Admitted, [100, 7]),
        ("rate = '7/min'", "rate_burst = 3", Admitted, [7, 3]),
        ("", "cost_rate = '70/min'", Admitted, [100, 7]),
        ("cost_rate = '70/min'", "cost_rate_burst = 30", Admitted, [7, 3]),
        ("", "follow_rate_headers = true", Refused, [9, 1]),
        ("rate = '8/min'", "fleet_share = 0.5", Admitted, [8, 4]),
        ("", "allow_faults = true", Injected, [1, 0]),
    ]
};

async fn watch(config: &str, probe: Probe) -> u64 {
    let registry = Registry::from_config(&config.parse().unwrap()).unwrap();
    Rig(registry.downstream("maps").unwrap(), Arc::default()).watch(probe).await
}

#[tokio::test(start_paused = true)]
async fn each_key_of_a_downstream_changes_what_its_calls_do() {
    let mut wrong = Vec::new();
    for &(start, key, probe, expected) in CASES {
        let config =
            |key| format!("pool.p.shared = 30\n[defaults]\n{start}\n[downstream.maps]\n{key}");
        let seen = [watch(&config(""), probe).await, watch(&config(key), probe).await];
        if seen != expected || seen[0] == seen[1] {
            wrong.push((key, seen));
        }
    }
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[tokio::test(start_paused = true)]
async fn each_key_of_a_pool_changes_what_its_calls_do() {
    for (keys, admitted) in [
        ("shared = 30", 30),
        ("shared = 30, partition.maps.floor = 5", 35),
        ("shared = 30, partition.maps.ceiling = 9", 9),
    ] {
        let config = format!("pool.p = {{ {keys} }}\ndownstream.maps.pool = 'p'");
        assert_eq!(watch(&config, Probe::Admitted).await, admitted);
    }
}

/// The keys in a table, as the error for an unknown one lists them, and those of its sub-tables.
fn keys_in(prefix: &str) -> Vec<String> {
    let error =
        format!("defaults.{prefix}unknown = 1").parse::<seawall::Config>().unwrap_err().to_string();
    let names = error.split_once("`unknown`, expected").map_or("", |(_, names)| names);
    let keys = names.split('`').skip(1).step_by(2).map(|name| format!("{prefix}{name}"));
    keys.flat_map(|key| [keys_in(&format!("{key}.")), vec![key]].concat()).collect()
}

#[test]
fn every_key_has_a_case_and_is_in_the_manual() {
    let keys: BTreeSet<_> = keys_in("").into_iter().filter(|key| key != "breaker").collect();
    let tried = CASES.iter().map(|(_, key, ..)| key.split(" =").next().unwrap().to_owned());
    assert_eq!(keys, tried.collect());

    let manual = include_str!("../../docs/config.md");
    for name in keys.iter().filter_map(|key| key.rsplit('.').next()) {
        assert!(
            manual.contains(&format!("`{name}`")) || manual.contains(&format!(" {name} = ")),
            "{name}"
        );
    }
}
