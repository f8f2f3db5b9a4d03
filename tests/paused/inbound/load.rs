//! An inbound with no settings, in front of a pool of workers, under open-loop load.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::Router;
use axum::routing::get;
use futures::future::join_all;
use seawall::{Axum, Inbound};
use seawall_tests::{ms, secs};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Site, ending};

/// A path, its headers, and its requests a second.
type Flow = (&'static str, &'static [(&'static str, &'static str)], f64);

const CRITICAL: &[(&str, &str)] = &[("request-priority", "critical")];
const LOW: &[(&str, &str)] = &[("request-priority", "low")];

/// The workers and their mean milliseconds.
const POOLS: [(usize, u64); 3] = [(1, 5), (8, 10), (50, 100)];

struct Rig {
    api: Inbound,
    site: Site,
    rng: fastrand::Rng,
    capacity: f64,
}

/// The latencies of a flow's requests that were served, in order, and how many were not.
#[derive(Debug, Default)]
struct Fate(Vec<Duration>, usize);

impl Fate {
    fn lost(&self) -> f64 {
        self.1 as f64 / (self.0.len() + self.1) as f64
    }

    fn p99(&self) -> Duration {
        self.0[self.0.len() * 99 / 100]
    }
}

impl Rig {
    fn new(pool: (usize, u64)) -> Self {
        Self::dipping_after(secs(7), pool)
    }

    /// The wall clock is set so that a routine dip falls due after `delay`, whatever their period.
    fn dipping_after(delay: Duration, (workers, millis): (usize, u64)) -> Self {
        fastrand::seed(workers as u64);
        let wall_clock = SystemTime::UNIX_EPOCH + secs(1 << 20) - delay;
        let api = Inbound::builder("api").wall_clock(wall_clock).build().unwrap();
        let pool = Arc::new(Semaphore::new(workers));
        let work = async move || {
            let _worker = pool.acquire().await;
            sleep(ms(fastrand::u64(millis * 3 / 5..=millis * 7 / 5))).await;
        };
        let site = Site::with(
            api.layer(Axum::new()).trust_priority(),
            Router::new().route("/", get(work)),
        );
        let capacity = workers as f64 * 1e3 / millis as f64;
        Self { api, site, rng: fastrand::Rng::with_seed(millis), capacity }
    }

    /// Offers the flows for a time. What it returns gives their fates, once they have all ended.
    async fn offer<const N: usize>(
        &mut self,
        seconds: u64,
        flows: [Flow; N],
    ) -> impl Future<Output = [Fate; N]> + use<N> {
        let (all, mut at) = (flows.iter().map(|flow| flow.2).sum::<f64>(), Instant::now());
        let (end, mut calls) = (at + secs(seconds), Vec::new());
        while at < end {
            at += Duration::from_secs_f64(-(1.0 - self.rng.f64()).ln() / all);
            sleep_until(at).await;
            let mut draw = self.rng.f64() * all;
            let picked = flows.iter().position(|flow| {
                draw -= flow.2;
                draw <= 0.0
            });
            let (number, began) = (picked.unwrap_or(0), Instant::now());
            let call = ending(self.site.get(flows[number].0, flows[number].1));
            calls.push(tokio::spawn(async move { (number, call.await, began.elapsed()) }));
        }
        async {
            let mut fates = [(); N].map(|()| Fate::default());
            for (number, ending, latency) in join_all(calls).await.into_iter().map(Result::unwrap) {
                if ending == "200" { fates[number].0.push(latency) } else { fates[number].1 += 1 }
            }
            fates.iter_mut().for_each(|fate| fate.0.sort());
            fates
        }
    }
}

#[tokio::test(start_paused = true)]
async fn it_sheds_the_excess_from_the_bottom_and_nothing_before_or_after() {
    let phases = [300, 2_500, 4_400, 5_400].map(|delay| (POOLS[0], ms(delay)));
    for (pool, delay) in POOLS.map(|pool| (pool, secs(7))).into_iter().chain(phases) {
        let mut rig = Rig::dipping_after(delay, pool);
        let (full, calm) = (rig.capacity, [("/", &[][..], 0.7 * rig.capacity)]);
        let before = rig.offer(10, calm).await;
        let mixed = [("/", CRITICAL, 0.3 * full), ("/", &[], 1.1 * full), ("/", LOW, 1.1 * full)];
        let during = rig.offer(10, mixed).await;
        let flood = rig.offer(5, [("/", &[], 5.0 * full)]).await;
        drop(rig.offer(2, calm).await);
        let ([after], [before], [flood]) =
            (rig.offer(10, calm).await.await, before.await, flood.await);
        let [critical, normal, low] = during.await;

        assert_eq!((before.1, after.1), (0, 0), "{pool:?}");
        let goodput = (critical.0.len() + normal.0.len() + low.0.len()) as f64 / (10.0 * full);
        assert!(goodput >= 0.9 && flood.0.len() as f64 >= 0.85 * 5.0 * full, "{pool:?}: {goodput}");
        assert!(critical.lost() <= 0.005 && low.lost() > 0.9, "{pool:?}: {}", critical.lost());
        let slowest = critical.p99().max(normal.p99()).max(flood.p99());
        assert!(slowest < ms(300).max(ms(12 * pool.1)), "{pool:?}: {slowest:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_backlog_is_cut_whichever_priority_arrives_to_see_it() {
    let api = Inbound::builder("api").limit(1).build().unwrap();
    let site = Site::new(&api);
    let _backlog: Vec<_> = (0..100).map(|_| site.get("/sleep/5000", LOW)).collect();
    for _ in 0..4 {
        sleep(ms(60)).await;
        site.get("/scope", CRITICAL);
    }
    sleep(ms(1)).await;
    assert!(api.snapshot().waiting <= 12, "{:?}", api.snapshot());
}

#[tokio::test(start_paused = true)]
async fn low_priority_alone_gets_the_whole_capacity() {
    for pool in POOLS {
        let mut rig = Rig::new(pool);
        let [low] = rig.offer(20, [("/", LOW, 2.0 * rig.capacity)]).await.await;
        assert!(low.0.len() as f64 >= 0.93 * 20.0 * rig.capacity, "{pool:?}: {}", low.0.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_absorbed() {
    let mut rig = Rig::new((4, 5));
    let background = [("/", &[][..], 200.0)];
    drop(rig.offer(5, background).await);
    let burst: Vec<_> = (0..400).map(|_| ending(rig.site.get("/", &[]))).collect();
    let [background] = rig.offer(2, background).await.await;
    assert_eq!((join_all(burst).await, background.1), (vec!["200".to_owned(); 400], 0));
}

#[tokio::test(start_paused = true)]
async fn callers_who_take_turns_are_not_shed_while_their_wait_is_short() {
    let site = Rig::new((20, 5)).site;
    let caller = async |_| {
        for _ in 0..100 {
            assert_eq!(ending(site.get("/", &[])).await, "200");
        }
    };
    join_all((0..80).map(caller)).await;
}

#[tokio::test(start_paused = true)]
async fn a_server_that_starts_under_a_load_that_it_can_bear_sheds_none_of_it() {
    for (path, rate) in [("/sleep/20", 5_000.0), ("/sleep/200", 500.0), ("/sleep/1000", 25.0)] {
        for delay in [ms(100), ms(700), secs(3)] {
            let [fate] =
                Rig::dipping_after(delay, (1, 5)).offer(5, [(path, &[], rate)]).await.await;
            assert_eq!(fate.1, 0, "{path}, with a dip due after {delay:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_from_cheap_requests_to_costly_ones_sheds_none() {
    for pool in [(4, 5), (8, 10)] {
        let mut rig = Rig::new(pool);
        let rate = 0.7 * rig.capacity;
        for _ in 0..5 {
            drop(rig.offer(2, [("/sleep/1", &[], rate)]).await);
            let [costly] = rig.offer(3, [("/", &[], rate)]).await.await;
            assert_eq!(costly.1, 0, "{pool:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn requests_that_expire_in_the_queue_count_towards_an_overload() {
    let mut rig = Rig::new((1, 5));
    rig.api = Inbound::builder("api").limit(1).build().unwrap();
    rig.site = Site::new(&rig.api);
    let [fate] =
        rig.offer(10, [("/sleep/10", &[("request-timeout-ms", "110")], 170.0)]).await.await;
    assert!(fate.0.len() >= 900, "{}", fate.0.len());
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_tiny_deadlines_does_not_cut_the_limit() {
    let mut rig = Rig::new((8, 10));
    let flows = [("/", &[][..], 200.0), ("/", &[("request-timeout-ms", "1")], 2_000.0)];
    let [honest, flood] = rig.offer(10, flows).await.await;
    assert_eq!((honest.1, flood.0.len()), (0, 0));
    assert!(rig.api.snapshot().limit >= 20, "{:?}", rig.api.snapshot());
}

#[tokio::test(start_paused = true)]
async fn long_polls_and_a_route_that_hangs_leave_room_for_the_rest() {
    for (path, rate) in [
        ("/sleep/25000", 5.0),
        ("/sleep/99000", 20.0),
        ("/sleep/3000", 10.0),
        ("/sleep/500", 50.0),
        ("/sleep/5000", 100.0),
        ("/sleep/10000", 40.0),
        ("/sleep/25000", 60.0),
    ] {
        let mut rig = Rig::new((8, 10));
        drop(rig.offer(5, [("/", &[], 200.0)]).await);
        let flows = [("/", &[][..], 200.0), (path, &[], rate)];
        let (onset, later) = (rig.offer(20, flows).await, rig.offer(40, flows).await);
        let ([onset, _], [later, _]) = (onset.await, later.await);
        // A sudden crowd of them may cost under a second's requests, before they are known to be long.
        assert!(onset.1 < 200 && later.1 == 0, "{path}: lost {} and {}", onset.1, later.1);
    }
}

/// The calls that would show the limit to be too high are those that run out of time.
#[tokio::test(start_paused = true)]
async fn short_deadlines_do_not_hide_an_overload() {
    for pool in [(2, 10), (3, 10), (4, 10), (4, 5), (6, 10)] {
        let mut rig = Rig::new(pool);
        let flow: Flow = ("/", &[("request-timeout-ms", "100")], 3.0 * rig.capacity);
        let [fate] = rig.offer(10, [flow]).await.await;
        let goodput = fate.0.len() as f64 / (10.0 * rig.capacity);
        assert!(goodput >= 0.85, "{pool:?}: {goodput}");
    }
}
