//! The adaptive limit in situations that have fooled other algorithms.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use seawall_bulkhead::Bulkhead;
use seawall_core::{Outcome, Permit, Verdict};
use tokio::time::advance;

use crate::{adaptive, fill};

const STEP_MS: u64 = 5;
const NEVER: u64 = u64::MAX / 2;

/// Callers of one adaptive bulkhead, in steps of virtual time.
struct World {
    bulkhead: Bulkhead,
    now: u64,
    calls: BTreeMap<(u64, u64), (Permit, Verdict)>,
    admitted: u64,
    rejected: u64,
}

fn answers(after: u64) -> (u64, Verdict) {
    (after, Outcome::Success.into())
}

/// A backend with `workers`, which takes 100 ms unless there is a queue.
fn queueing(workers: usize) -> impl Fn(&World) -> (u64, Verdict) {
    move |world| answers((100 * world.bulkhead.in_flight() / workers).max(100) as u64)
}

impl World {
    fn new() -> Self {
        let bulkhead = adaptive();
        Self {
            bulkhead: bulkhead.build().unwrap(),
            now: 0,
            calls: BTreeMap::new(),
            admitted: 0,
            rejected: 0,
        }
    }

    /// In each step, `arrivals` calls arrive, and `fate` says after how many milliseconds each ends
    /// and how. Returns the least and the greatest limit.
    async fn run(
        &mut self,
        seconds: u64,
        arrivals: impl Fn(&Self) -> usize,
        fate: impl Fn(&Self) -> (u64, Verdict),
    ) -> RangeInclusive<usize> {
        let (mut least, mut most) = (usize::MAX, 0);
        self.rejected = 0;
        for _ in 0..seconds * 1000 / STEP_MS {
            while let Some(call) = self.calls.first_entry().filter(|call| call.key().0 <= self.now)
            {
                let (mut permit, verdict) = call.remove();
                permit.record(verdict);
            }
            for _ in 0..arrivals(self) {
                let Ok(permit) = self.bulkhead.try_acquire() else {
                    self.rejected += 1;
                    continue;
                };
                self.admitted += 1;
                let (after, verdict) = fate(self);
                self.calls.insert((self.now + after, self.admitted), (permit, verdict));
            }
            let limit = self.bulkhead.limit();
            (least, most) = (least.min(limit), most.max(limit));
            self.now += STEP_MS;
            advance(Duration::from_millis(STEP_MS)).await;
        }
        least..=most
    }

    #[track_caller]
    fn assert_baseline_is_near_100_ms(&self) {
        let baseline = self.bulkhead.snapshot().baseline.unwrap();
        assert!((90..=115).contains(&baseline.as_millis()), "{baseline:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn timeouts_take_the_limit_down_to_its_least_and_never_up() {
    let (mut world, mut limit) = (World::new(), 20);
    for _ in 0..600 {
        let limits = world.run(1, |_| 1, |_| (5_000, Verdict::TIMEOUT)).await;
        assert!(*limits.end() <= limit);
        limit = *limits.start();
    }
    assert_eq!(limit, 1);
}

#[tokio::test(start_paused = true)]
async fn a_rare_quick_call_does_not_make_the_rest_look_slow() {
    let mut world = World::new();
    let eighty_callers = |world: &World| 80 - world.calls.len();
    let fate =
        |world: &World| answers(if world.admitted.is_multiple_of(1_000) { 150 } else { 300 });
    world.run(30, eighty_callers, fate).await;
    world.run(300, eighty_callers, fate).await;
    assert_eq!(world.rejected, 0);
}

#[tokio::test(start_paused = true)]
async fn quick_errors_do_not_become_the_baseline() {
    let mut world = World::new();
    world.run(30, |_| 2, |_| answers(100)).await;
    world.run(30, |_| 2, |_| (1, Outcome::Failure.into())).await;
    world.assert_baseline_is_near_100_ms();
    assert_eq!(world.bulkhead.limit(), 1);

    world.run(10, |_| 2, |_| answers(100)).await;
    world.run(30, |_| 2, |_| answers(100)).await;
    world.assert_baseline_is_near_100_ms();
    assert_eq!(world.rejected, 0);
}

#[tokio::test(start_paused = true)]
async fn callers_that_leave_are_neither_timeouts_nor_latency() {
    let mut world = World::new();
    let fate = |world: &World| {
        if world.admitted.is_multiple_of(2) {
            answers(100)
        } else {
            (10, Outcome::Cancelled.into())
        }
    };
    assert_eq!(*world.run(120, |_| 2, fate).await.start(), 20);
    world.assert_baseline_is_near_100_ms();
}

#[tokio::test(start_paused = true)]
async fn an_hour_of_overload_does_not_become_the_baseline() {
    let mut world = World::new();
    let early = world.run(120, |_| 1, queueing(10)).await;
    world.run(3_360, |_| 1, queueing(10)).await;
    let late = world.run(120, |_| 1, queueing(10)).await;
    world.assert_baseline_is_near_100_ms();
    assert!(late.end() <= early.end() && (11..=20).contains(late.end()), "{early:?} {late:?}");
}

#[tokio::test(start_paused = true)]
async fn one_caller_at_a_time_does_not_raise_the_limit() {
    let limits = World::new().run(3_600, |world| 1 - world.calls.len(), |_| answers(100)).await;
    assert_eq!(limits, 20..=20);
}

#[tokio::test(start_paused = true)]
async fn hung_calls_with_no_timeout_do_not_stop_it_adapting() {
    for hung in [15, 1_000] {
        let mut world = World::new();
        world
            .run(1, |_| 1, |world| answers(if world.admitted <= hung { NEVER } else { 100 }))
            .await;
        let stuck = world.admitted.min(hung) as usize;
        world.run(90, |_| 3, |_| answers(100)).await;
        world.run(10, |_| 3, |_| answers(100)).await;
        assert_eq!((world.rejected, world.bulkhead.in_flight()), (0, stuck + 60));

        world.run(60, |_| 3, |_| (1_000, Verdict::TIMEOUT)).await;
        assert_eq!(world.bulkhead.limit(), stuck + 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_always_hangs_never_holds_more_than_the_greatest_limit() {
    let bulkhead = adaptive().max_limit(30).build().unwrap();
    let mut held = Vec::new();
    for _ in 0..1_000 {
        held.extend(fill(&bulkhead));
        advance(Duration::from_secs(10)).await;
    }
    assert_eq!(held.len(), 30);
    held.clear();
    assert!(bulkhead.limit() < 20);
}

#[tokio::test(start_paused = true)]
async fn bodies_that_time_out_cut_the_limit_and_long_ones_do_not() {
    for (verdict, is_cut) in [(Outcome::Success.into(), false), (Verdict::TIMEOUT, true)] {
        let bulkhead = adaptive().build().unwrap();
        for _ in 0..20 {
            let mut permits = fill(&bulkhead);
            advance(Duration::from_millis(100)).await;
            permits.iter_mut().for_each(Permit::answered);
            advance(Duration::from_secs(60)).await;
            permits.iter_mut().for_each(|permit| permit.record(verdict));
        }
        assert_eq!(bulkhead.limit() < 20, is_cut, "{}", bulkhead.limit());
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_take_no_time_at_all_are_fine() {
    let mut world = World::new();
    for _ in 0..1_000 {
        fill(&world.bulkhead).iter_mut().for_each(|permit| permit.record(Outcome::Success));
    }
    assert_eq!(world.bulkhead.limit(), 1_000);
    world.run(60, |_| 1, |_| answers(100)).await;
    world.run(10, |_| 1, |_| answers(100)).await;
    assert_eq!(world.rejected, 0);
}

#[tokio::test(start_paused = true)]
async fn calls_that_take_a_minute_are_not_taken_for_hung_ones() {
    let mut world = World::new();
    let every_five_seconds = |world: &World| world.now.is_multiple_of(5_000).into();
    world.run(120, every_five_seconds, |_| answers(60_000)).await;
    world.run(1200, every_five_seconds, |_| answers(60_000)).await;
    assert_eq!(world.rejected, 0);
}
