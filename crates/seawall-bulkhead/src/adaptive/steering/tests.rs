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
            None => steering.judge_round(&stats, stats.latency.unwrap()),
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
fn after_an_outage_of_timeouts_it_doubles_only_once_rounds_have_been_calm() {
    for (is_of_timeouts, doubles_in_round) in [(false, 0), (true, 2)] {
        let mut steering = settled();
        steering.outage(100.0, is_of_timeouts);
        steering.end_outage();
        let limits = play(&mut steering, 5, queueing(1_000.0, 100.0));
        let doubled = limits.windows(2).position(|pair| pair[1] == 2.0 * pair[0]);
        assert_eq!(doubled, Some(doubles_in_round), "{limits:?}");
    }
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
