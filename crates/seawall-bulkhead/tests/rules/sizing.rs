//! The three ways that a bulkhead gets its limit, and changing each while it runs.

use std::time::{Duration, SystemTime};

use seawall_bulkhead::internal::{Bounds, Id, Sizing};
use seawall_bulkhead::{Bulkhead, Pool};
use seawall_core::{Outcome, Verdict};
use tokio::time::advance;

use crate::{adaptive, fill};

const BOUNDS: Bounds = Bounds { initial: Some(3), min: 2, max: 9 };

#[test]
fn its_bounds_are_checked_and_hold_for_set_limit() {
    for (builder, field) in [
        (adaptive().min_limit(0), "min_limit"),
        (adaptive().min_limit(6).max_limit(5), "min_limit"),
        (adaptive().initial_limit(1_001), "initial_limit"),
    ] {
        assert_eq!(builder.build().unwrap_err().field(), field);
    }
    let bulkhead = adaptive().min_limit(5).max_limit(10).build().unwrap();
    assert_eq!(
        (bulkhead.limit(), bulkhead.snapshot().adaptive, bulkhead.snapshot().baseline),
        (10, true, None)
    );
    for (asked, limit) in [(0, 5), (7, 7), (usize::MAX, 10)] {
        bulkhead.set_limit(asked);
        assert_eq!(fill(&bulkhead).len(), limit);
    }
    assert!(!Bulkhead::new("test", 1).snapshot().adaptive);
}

#[test]
fn a_sibling_is_sized_alike_and_each_can_be_resized_alone() {
    let pool =
        Pool::builder("test").partition_with_ceiling("maps", 1, 3).shared(9).build().unwrap();
    let wider = Sizing::Adaptive(Bounds { initial: None, min: 5, max: 9 });
    for (bulkhead, sizing, resized) in [
        (Bulkhead::new("maps", 3), Sizing::Fixed(3), Sizing::Fixed(5)),
        (pool.bulkhead("maps").unwrap(), Sizing::Pooled(3), Sizing::Pooled(5)),
        (BOUNDS.build("maps", SystemTime::UNIX_EPOCH), Sizing::Adaptive(BOUNDS), wider),
    ] {
        let sibling = Sizing::of(&bulkhead).build_beside(&bulkhead, "maps/eu");
        assert!(
            Id::of(&bulkhead) == Id::of(&bulkhead.clone()) && Id::of(&bulkhead) != Id::of(&sibling)
        );
        assert_eq!(Id::of_pool(&pool) == Id::of_pool_around(&sibling), sizing == Sizing::Pooled(3));
        assert_eq!(sibling.snapshot().adaptive, sizing == Sizing::Adaptive(BOUNDS));

        resized.apply_to(&bulkhead);
        assert_eq!((Sizing::of(&bulkhead), fill(&bulkhead).len()), (resized, 5));
        assert_eq!(
            (sibling.name(), Sizing::of(&sibling), fill(&sibling).len()),
            ("maps/eu", sizing, 3)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_hears_of_heads_and_verdicts() {
    let bulkhead = adaptive().build().unwrap();
    for _ in 0..10 {
        let mut permits = fill(&bulkhead);
        advance(Duration::from_millis(100)).await;
        permits.iter_mut().for_each(seawall_core::Permit::answered);
        advance(Duration::from_millis(900)).await;
        permits.iter_mut().for_each(|permit| permit.record(Outcome::Success));
    }
    let learned = bulkhead.snapshot();
    assert_eq!(learned.baseline.map(|it| (it.as_secs_f64() * 10.0).round()), Some(1.0));
    assert!(learned.limit > 20, "{}", learned.limit);

    for _ in 0..10 {
        fill(&bulkhead).iter_mut().for_each(|permit| permit.record(Verdict::TIMEOUT));
    }
    assert!(bulkhead.limit() < learned.limit);
}

#[test]
fn a_full_adaptive_bulkhead_admits_as_soon_as_its_limit_rises() {
    let bulkhead = BOUNDS.build("test", SystemTime::UNIX_EPOCH);
    let _full = fill(&bulkhead);
    bulkhead.set_limit(5);
    assert_eq!(fill(&bulkhead).len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_little_more_latency_cuts_an_adaptive_limit_only_while_it_holds_calls_back() {
    for extra_callers in [0, 10] {
        let bulkhead = adaptive().max_limit(20).build().unwrap();
        let mut least = usize::MAX;
        for millis in [[100; 10], [190; 10]].concat() {
            let callers = 0..bulkhead.limit() + extra_callers;
            let permits: Vec<_> = callers.filter_map(|_| bulkhead.try_acquire().ok()).collect();
            advance(Duration::from_millis(millis)).await;
            permits.into_iter().for_each(|mut permit| permit.record(Outcome::Success));
            least = least.min(bulkhead.limit());
        }
        assert_eq!(least < 20, extra_callers > 0, "{least}");
    }
}
