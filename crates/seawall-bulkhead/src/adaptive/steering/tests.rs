use super::*;
use crate::adaptive::testing::assert_near;

/// A round that holds calls back, with `load` in flight, `millis` of latency and no failures.
fn round(load: f64, millis: f64) -> Stats {
    let level = (millis / 1e3).ln();
    Stats {
        latency: Some(Latency { level, noise: 0.01, samples: 1600.0, queueing: 0.0 }),
        in_flight: load,
        peak: load,
        held_back: 0.5,
        failed: 0.0,
        timed_out: 0.0,
        loss_noise: 0.0,
        is_runtime_busy: false,
        calls: 1600,
    }
}

/// A dependency with `workers` that take `millis`, and more callers than any limit admits.
fn queueing(workers: f64, millis: f64) -> impl Fn(f64) -> Stats {
    move |load| round(load, millis * (load / workers).max(1.0))
}

/// Judges `rounds` of the dependency, dips among them. Returns the limit of each.
fn play(steering: &mut Steering, rounds: usize, dependency: impl Fn(f64) -> Stats) -> Vec<f64> {
    let (mut dip, mut limits) = (None::<Dip>, Vec::new());
    while limits.len() < rounds || dip.is_some() {
        let limit = dip.map_or(steering.limit(), |dip| dip.limit);
        let stats = dependency(limit);
        dip = match dip {
            Some(dip) => steering.judge_dip(dip, &stats, stats.latency.unwrap(), Duration::MAX),
            None => steering.judge_round(&stats, stats.latency.unwrap(), Duration::ZERO),
        };
        steering.keep_in_bounds();
        limits.push(limit);
    }
    limits
}

/// It has learned that 100 workers take 100 ms.
fn settled() -> Steering {
    let mut steering = Steering::new(Bounds::default());
    play(&mut steering, 100, queueing(100.0, 100.0));
    steering
}

#[track_caller]
fn assert_holds(steering: &Steering, workers: f64, millis: f64) {
    let (limit, baseline) = (steering.limit(), steering.baseline().unwrap().as_secs_f64() * 1e3);
    assert!((workers..2.0 * workers).contains(&limit), "a limit of {limit}");
    assert!((baseline / millis - 1.0).abs() < 0.1, "a baseline of {baseline} ms");
}

#[test]
fn it_doubles_until_a_queue_shows_and_then_holds_a_short_one() {
    let mut steering = Steering::new(Bounds::default());
    assert_eq!(play(&mut steering, 100, queueing(100.0, 100.0))[..4], [20.0, 40.0, 80.0, 160.0]);
    assert_holds(&steering, 100.0, 100.0);
}

#[test]
fn few_workers_are_given_a_longer_queue_than_many() {
    assert_near(tolerance_at(4.0).exp(), 1.85);
    assert_near(tolerance_at(144.0).exp(), 1.35);
}

#[test]
fn lost_capacity_cuts_the_limit_and_keeps_the_baseline() {
    let mut steering = settled();
    play(&mut steering, 8, queueing(10.0, 100.0));
    assert_holds(&steering, 10.0, 100.0);
}

#[test]
fn a_slower_dependency_moves_the_baseline_and_keeps_the_limit() {
    for millis in [200.0, 400.0, 800.0] {
        let mut steering = settled();
        play(&mut steering, 8, queueing(100.0, millis));
        assert_holds(&steering, 100.0, millis);
    }
}

#[test]
fn a_quicker_dependency_lowers_the_baseline() {
    let mut steering = settled();
    play(&mut steering, 40, queueing(100.0, 50.0));
    assert!(steering.baseline().unwrap() < Duration::from_millis(100));
}

#[test]
fn one_slow_round_changes_nothing() {
    let mut steering = settled();
    let before = steering.limit();
    assert_eq!(play(&mut steering, 1, |load| round(load, 300.0)), [before]);
    assert_eq!(steering.limit(), before);
}

#[test]
fn a_limit_that_holds_nothing_back_is_neither_cut_nor_raised_far() {
    for (millis, limit) in [(100.0, 30.0), (900.0, 20.0)] {
        let mut steering = Steering::new(Bounds::default());
        let quiet = |load, millis| move |_| Stats { held_back: 0.0, ..round(load, millis) };
        play(&mut steering, 5, quiet(2.0, 100.0));
        play(&mut steering, 5, quiet(10.0, millis));
        assert_eq!(steering.limit(), limit);
    }
}

#[test]
fn errors_that_less_load_does_not_cure_cost_one_dip() {
    let mut steering = settled();
    let flaky = |load| Stats { failed: 0.8, ..queueing(100.0, 100.0)(load) };
    let limits = play(&mut steering, 200, flaky);
    assert_eq!(limits.iter().filter(|&&limit| limit < 100.0).count(), 1, "{limits:?}");
}

#[test]
fn errors_that_load_causes_cut_the_limit() {
    let mut steering = settled();
    let refusing = |load: f64| Stats { failed: (1.0 - 10.0 / load).max(0.0), ..round(load, 100.0) };
    play(&mut steering, 3, refusing);
    assert!((10.0..25.0).contains(&steering.limit()), "{}", steering.limit());
}

#[test]
fn an_outage_halves_the_load_and_its_end_restores_half_of_the_limit_once() {
    let mut steering = settled();
    let before = steering.limit();
    for load in [100.0, 50.0, 2.0] {
        steering.outage(load, false);
        assert_eq!(steering.limit(), load / 2.0);
    }
    assert_eq!([steering.end_outage(), steering.end_outage()], [true, false]);
    assert_eq!(steering.limit(), before / 2.0);
}

#[test]
fn after_an_outage_it_doubles_unless_calls_timed_out_and_then_it_gathers_speed() {
    let growth = |is_of_timeouts| {
        let mut steering = settled();
        steering.outage(100.0, is_of_timeouts);
        steering.end_outage();
        let limits = play(&mut steering, 5, queueing(1_000.0, 100.0));
        limits.windows(2).map(|pair| pair[1] / pair[0]).collect::<Vec<_>>()
    };
    assert_eq!(growth(false)[..2], [2.0, 2.0]);
    let growth = growth(true);
    assert!(growth.is_sorted() && growth[0] < 1.15 && growth[3] > 1.25, "{growth:?}");
}

#[test]
fn one_failing_round_is_enough_for_a_dip_only_if_it_was_long() {
    let stats = Stats { timed_out: 0.5, ..round(130.0, 130.0) };
    let dips = |lasted| settled().judge_round(&stats, stats.latency.unwrap(), lasted).is_some();
    assert_eq!([LONG_ROUND, 2 * LONG_ROUND].map(dips), [false, true]);
}

#[test]
fn a_dip_is_shallower_where_calls_take_seconds() {
    let limit = |millis| {
        let stats = round(20.0, millis);
        Dip::before_a_cut(Point::of(&stats, stats.latency.unwrap()), 2.0).limit
    };
    assert_near(limit(100.0), 3.0);
    assert_near(limit(3_000.0), 9.0);
}

#[test]
fn a_limit_grows_little_past_its_use_once_latency_rises_with_the_load() {
    let grown = |queueing| {
        let mut steering = Steering::new(Bounds::default());
        play(&mut steering, 1, |load| round(load, 100.0));
        play(&mut steering, 1, |load| {
            let stats = round(load, 100.0);
            Stats { latency: stats.latency.map(|it| Latency { queueing, ..it }), ..stats }
        });
        steering.limit()
    };
    assert_eq!([0.0, 3.0].map(grown), [80.0, 50.0]);
}

#[test]
fn it_dips_by_routine_only_while_it_is_shedding_and_settled() {
    let mut steering = settled();
    assert!(steering.routine_dip().is_some_and(|dip| (50.0..100.0).contains(&dip.limit)));
    play(&mut steering, 1, |load| round(load, 300.0));
    assert!(steering.routine_dip().is_none());
    play(&mut steering, 1, |_| Stats { held_back: 0.0, ..round(50.0, 100.0) });
    assert!(steering.routine_dip().is_none());
}

#[test]
fn a_queue_that_others_keep_full_raises_the_baseline_only_so_far() {
    let mut steering = settled();
    for _ in 0..100 {
        let millis = 1.35e3 * steering.baseline().unwrap().as_secs_f64();
        play(&mut steering, 1, |load| round(load, millis));
        let dip = steering.routine_dip().unwrap();
        let stats = round(dip.limit, millis);
        assert!(steering.judge_dip(dip, &stats, stats.latency.unwrap(), Duration::MAX).is_none());
    }
    assert!((140..160).contains(&steering.baseline().unwrap().as_millis()));
}
