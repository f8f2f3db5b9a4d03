//! A keyed downstream's totals are whole and never fall, in code, in the JSON and in the metrics.

use std::collections::HashMap;

use axum::Router;
use http::Request;
use seawall::{Body, BoxError, Boxed, Cooldown, Downstream, Keyed, Outcome, Registry, Trip};
use seawall_admin::Admin;
use seawall_tests::{HOUR, record, secs, text};
use tower::ServiceExt;

struct Site {
    hosts: Downstream,
    keys: Keyed<u32, u32, Downstream>,
    admin: Router,
    /// The counters of the last scrape.
    counters: HashMap<String, u64>,
}

impl Site {
    fn new(max_keys: usize) -> Self {
        let touchy = Downstream::builder("hosts").limit(1);
        let hosts =
            touchy.breaker(|it| it.trip(Trip::consecutive(2)).cooldown(Cooldown::fixed(secs(1))));
        let (hosts, registry) = (hosts.build().unwrap(), Registry::new());
        registry.add(&hosts).unwrap();
        let keys = hosts.per_key(max_keys, u32::clone);
        Self { hosts, keys, admin: Admin::new(&registry).router(), counters: HashMap::new() }
    }

    /// False if the call was rejected.
    fn call(&self, key: u32, outcome: Outcome) -> bool {
        self.keys
            .lease(key)
            .unwrap()
            .breaker()
            .try_acquire()
            .map(|mut it| it.record(outcome))
            .is_ok()
    }

    async fn get(&self, path: &str) -> String {
        let request = Request::get(path).body(Body::empty()).unwrap();
        text(self.admin.clone().oneshot(request).await.unwrap()).await.unwrap()
    }

    /// The successes by each account. It checks that no counter has fallen.
    async fn successes(&mut self) -> [u64; 3] {
        let text = self.get("/metrics").await;
        let samples = text.lines().filter(|line| line.contains("_total{"));
        let samples = samples.filter_map(|line| line.rsplit_once(' '));
        let now: HashMap<_, _> =
            samples.map(|(name, n)| (name.to_owned(), n.parse().unwrap())).collect();
        for (name, count) in &now {
            assert!(self.counters.get(name) <= Some(count), "{name} fell");
        }
        self.counters = now;
        let series = self.counters.iter().filter(|(name, _)| name.contains("\"success\""));
        assert!(series.clone().count() <= 101);
        let json: serde_json::Value =
            serde_json::from_str(&self.get("/downstreams").await).unwrap();
        let in_json = json[0]["totals"]["successes"].as_u64().unwrap();
        [series.map(|(_, count)| count).sum(), in_json, self.hosts.totals().successes]
    }

    fn has_series(&self, key: u32) -> bool {
        self.counters.keys().any(|name| name.contains(&format!("key=\"{key}\"")))
    }
}

#[tokio::test(start_paused = true)]
async fn keys_past_the_cap_and_evicted_keys_are_counted() {
    let mut site = Site::new(200);
    (0..1_500).for_each(|call| _ = site.call(call % 150, Outcome::Success));
    assert_eq!(site.successes().await, [1_500; 3]);
    (1_000..2_000).for_each(|key| _ = site.call(key, Outcome::Success));
    assert_eq!(site.successes().await, [2_500; 3]);
    site.keys = site.hosts.per_key(1, u32::clone);
    assert_eq!((site.successes().await, site.hosts.keys().len()), ([2_500; 3], 1));
}

#[tokio::test(start_paused = true)]
async fn no_counter_falls_as_keys_trip_recover_and_come_back() {
    let (mut site, mut rng, mut successes) = (Site::new(150), fastrand::Rng::with_seed(1), 0);
    for _ in 0..60 {
        for _ in 0..rng.u32(..400) {
            let is_good = rng.f64() < 0.7;
            let outcome = if is_good { Outcome::Success } else { Outcome::Failure };
            successes += u64::from(site.call(rng.u32(..220), outcome) && is_good);
        }
        tokio::time::advance(secs(rng.u64(..300))).await;
        assert_eq!(site.successes().await, [successes; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_in_trouble_gets_series_and_keeps_them_while_an_alert_may_need_them() {
    let mut site = Site::new(1_000);
    (0..500).for_each(|key| _ = site.call(key, Outcome::Success));
    site.successes().await;

    let [flapping, saturated, abandoned] = [400, 401, 402];
    (0..2).for_each(|_| _ = site.call(flapping, Outcome::Failure));
    tokio::time::advance(secs(2)).await;
    (0..9).for_each(|_| _ = site.call(flapping, Outcome::Success));
    let key = site.keys.lease(saturated).unwrap();
    drop([(); 2].map(|()| key.bulkhead().try_acquire()));
    site.call(abandoned, Outcome::Cancelled);
    for _ in 0..2 {
        site.successes().await;
        assert_eq!(
            [399, flapping, saturated, abandoned].map(|it| site.has_series(it)),
            [false, true, true, true]
        );
        tokio::time::advance(HOUR).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_keys_of_a_key_are_counted() {
    let mut site = Site::new(1);
    let paths = site.keys.lease(0).unwrap().per_key(1, u32::clone);
    (0..3).for_each(|path| record(paths.lease(path).unwrap().breaker(), Outcome::Success));
    site.call(1, Outcome::Success);
    assert_eq!(site.successes().await, [4; 3]);
    drop(paths);
    assert_eq!(site.successes().await, [4; 3]);
}

#[test]
fn totals_never_fall_while_other_threads_evict_keys() {
    let Site { hosts, keys, .. } = Site::new(8);
    std::thread::scope(|scope| {
        let call = || {
            (0..5_000).for_each(|key| record(keys.lease(key).unwrap().breaker(), Outcome::Success))
        };
        let (threads, mut last) = ([scope.spawn(call), scope.spawn(call)], 0);
        while !threads.iter().all(|thread| thread.is_finished()) {
            let now = hosts.totals().successes;
            assert!(std::mem::replace(&mut last, now) <= now);
        }
    });
    assert_eq!(hosts.totals().successes, 10_000);
}

#[tokio::test(start_paused = true)]
async fn the_totals_of_an_evicted_key_include_those_of_its_own_keys() {
    let maps = Downstream::new("maps");
    let (tenants, mut kept) = (maps.per_key(1, |&key: &u8| key), Vec::new());
    for tenant in 0..20 {
        let users = tenants.lease(tenant).unwrap().per_key(1, |&key: &u8| key);
        let user = Downstream::clone(&users.lease(0).unwrap());
        user.run(Boxed::new(), async { Ok::<_, BoxError>(()) }).await.unwrap();
        kept.extend((tenant % 2 == 0).then_some(user));
    }
    assert_eq!(maps.totals().successes, 20);
}
