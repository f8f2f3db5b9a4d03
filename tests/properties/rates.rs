//! What a rate lets out, over random mixes of costs, priorities, stalls, retries, settling and cancellation.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use seawall::{BoxError, Boxed, Downstream, Hedge, Priority, Rate, RateLimiter, Retries, Scope};
use seawall_tests::{HOUR, ms, reason};
use tokio::time::{Instant, sleep, timeout};

use crate::{in_paused_time, seeded};

const MOST_COST: u64 = 20;

/// All times are in milliseconds.
#[derive(Clone, Debug)]
struct Call {
    starts_at: u64,
    priority: Priority,
    estimate: u64,
    takes: u64,
    fails: bool,
    /// The percentage of its estimate that it is settled at, if it succeeds.
    settles_at: u64,
    leaves_after: Option<u64>,
}

fn calls() -> impl Strategy<Value = Vec<Call>> {
    let takes = prop_oneof![4 => 0..20_u64, 1 => 0..2_000_u64];
    let parts = (0..3_000_u64, select(&Priority::ALL[..]), 0..=MOST_COST, takes);
    let call = (parts, prop::bool::weighted(0.2), 0..=100_u64, option::weighted(0.2, 0..1_000_u64));
    let call = call.prop_map(
        |((starts_at, priority, estimate, takes), fails, settles_at, leaves_after)| Call {
            starts_at,
            priority,
            estimate,
            takes,
            fails,
            settles_at,
            leaves_after,
        },
    );
    vec(call, 1..80)
}

fn rates(least_burst: u64) -> impl Strategy<Value = Rate> {
    (1..200_u64, 200..3_000_u64, least_burst..60)
        .prop_map(|(count, period, burst)| Rate::per(count, ms(period)).burst(burst))
}

/// Fails if any stretch of `sent`, which is in order of time, holds more than `rate` allows.
fn assert_within(rate: Rate, sent: &[(Instant, u64)]) {
    for (first, &(from, _)) in sent.iter().enumerate() {
        let mut sum = 0;
        for &(to, amount) in &sent[first..] {
            sum += amount;
            let earned = rate.count() as f64 * (to - from).div_duration_f64(rate.period());
            assert!(
                sum as f64 <= rate.burst_size() as f64 + earned + 1e-4,
                "{sum} in {:?}",
                to - from
            );
        }
    }
}

async fn play(llm: &Downstream, call: Call, sent: &Arc<Mutex<Vec<(Instant, u64)>>>) {
    sleep(ms(call.starts_at)).await;
    let own = Mutex::new(Vec::new());
    let attempt = || {
        let mut sent = sent.lock().unwrap();
        let at = sent.len();
        sent.push((Instant::now(), call.estimate));
        own.lock().unwrap().push(at);
        async move {
            sleep(ms(call.takes)).await;
            if call.fails { Err::<_, BoxError>("it failed".into()) } else { Ok(at) }
        }
    };
    let attempts = llm.call_hedged(Boxed::new(), attempt).cost(call.estimate).with_attempts();
    let attempts = Scope::new().priority(call.priority).run(attempts);
    let Ok((result, attempts)) = timeout(call.leaves_after.map_or(HOUR, ms), attempts).await else {
        return assert!(call.leaves_after.is_some(), "it was never answered");
    };
    assert_eq!(reason(&result).is_some(), own.lock().unwrap().is_empty());
    if let Ok(at) = result {
        sent.lock().unwrap()[at].1 = call.estimate * call.settles_at / 100;
        attempts.charge().unwrap().settle(call.estimate * call.settles_at / 100);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_stretch_of_time_sends_more_than_the_burst_and_the_rate(
        (rate, cost_rate) in (rates(1), rates(MOST_COST)),
        (limit, queue, wait) in (1..6_usize, 0..40_usize, 1..20_000_u64),
        calls in calls(),
    ) {
        in_paused_time(async {
            let llm = Downstream::builder("llm").rate(rate).cost_rate(cost_rate).limit(limit);
            let llm = llm.queue(queue, ms(wait)).retry(Retries::new()).hedge(Hedge::new().after(ms(15)));
            let (llm, sent) = (llm.build().unwrap(), Arc::default());
            join_all(calls.into_iter().map(|call| play(&llm, call, &sent))).await;

            let sent = sent.lock().unwrap();
            assert_within(cost_rate, &sent);
            assert_within(rate, &sent.iter().map(|&(at, _)| (at, 1)).collect::<Vec<_>>());
            let now = llm.snapshot();
            assert_eq!((now.bulkhead.in_flight, now.bulkhead.waiting, now.rate.unwrap().waiting), (0, 0, 0));
        });
    }

    #[test]
    fn nor_does_a_limiter_and_the_wait_that_it_gives_is_enough(
        rate in rates(MOST_COST),
        asks in vec((0..50_u64, 0..=MOST_COST, any::<bool>()), 1..200),
    ) {
        in_paused_time(async {
            let (limiter, mut sent) = (RateLimiter::new("search", rate), Vec::new());
            for (gap, cost, waits) in asks {
                sleep(ms(gap)).await;
                match limiter.try_acquire(cost) {
                    Ok(()) => {}
                    Err(rejected) if waits => {
                        sleep(rejected.retry_after().unwrap()).await;
                        limiter.try_acquire(cost).unwrap();
                    }
                    Err(_) => continue,
                }
                sent.push((Instant::now(), cost));
            }
            assert_within(rate, &sent);
        });
    }
}
