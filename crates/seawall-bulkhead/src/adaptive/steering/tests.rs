use super::*;
use crate::adaptive::testing::{assert_near, latency, round};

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
fn one_round_of_errors_leaves_the_limit_as_it_was() {
    for (load, restored) in [(100.0, 100.0), (80.0, 80.0), (10.0, 50.0)] {
        let mut steering = Steering::knowing(100.0, 100.0);
        steering.outage(load, false);
        steering.end_outage();
        assert_eq!(steering.limit(), restored);
    }
}

#[test]
fn timeouts_of_a_slow_dependency_cut_deeper_and_less_is_restored() {
    for (millis, expected) in [(1_400.0, (60.0, 60.0)), (1_600.0, (30.0, 40.0))] {
        let mut steering = Steering::knowing(120.0, millis);
        steering.outage(120.0, true);
        let during = steering.limit();
        steering.end_outage();
        assert_eq!((during, steering.limit()), expected);
    }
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
    assert_near(limit(1_500.0), 9.0);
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
fn a_queue_that_others_keep_full_raises_the_baseline_so_far_and_then_slowly() {
    let mut steering = settled();
    for _ in 0..10 {
        let millis = 1.35e3 * steering.baseline().unwrap().as_secs_f64();
        play(&mut steering, 1, |load| round(load, millis));
        let dip = steering.routine_dip().unwrap();
        let stats = round(dip.limit, millis);
        assert!(steering.judge_dip(dip, &stats, stats.latency.unwrap(), Duration::MAX).is_none());
    }
    assert!((225..245).contains(&steering.baseline().unwrap().as_millis()));
}

impl Steering {
    /// One that has stopped doubling, at a limit that has done well.
    pub(super) fn knowing(limit: f64, millis: f64) -> Self {
        let baseline = Some(Baseline::at_most(latency((millis / 1e3).ln(), 0.0)));
        Self { limit, baseline, trusted: limit, doubling: false, ..Self::new(Bounds::default()) }
    }

    fn dips_after(&mut self, stats: Stats) -> bool {
        self.judge_round(&stats, stats.latency.unwrap(), 2 * LONG_ROUND).is_some()
    }
}

#[test]
fn a_little_too_much_latency_trims_the_limit_and_four_times_the_baseline_dips_at_once() {
    for (millis, dips, limit) in [
        (145.0, false, 100.0 * (1.37_f64 / 1.45).powf(TRIM)),
        (160.0, false, 100.0 * (1.37_f64 / 1.6).powf(TRIM)),
        (200.0, false, 100.0),
        (500.0, true, 100.0),
    ] {
        let mut steering = Steering::knowing(100.0, 100.0);
        assert_eq!(steering.dips_after(round(100.0, millis)), dips, "{millis} ms");
        assert_near(steering.limit(), limit);
    }
}

#[test]
fn a_limit_that_holds_nothing_back_is_in_doubt_only_if_latency_is_high_and_rises_with_load() {
    let is_shedding = |(millis, queueing)| {
        let mut steering = Steering::knowing(100.0, 100.0);
        let stats = Stats { held_back: 0.0, ..round(90.0, millis) };
        steering.dips_after(Stats {
            latency: stats.latency.map(|it| Latency { queueing, ..it }),
            ..stats
        });
        steering.shedding.is_some()
    };
    assert_eq!([(500.0, 5.0), (500.0, 0.0), (150.0, 5.0)].map(is_shedding), [true, false, false]);
}

#[test]
fn doubling_ends_at_a_third_of_the_tolerance_beyond_chance() {
    let goes_on = |millis| {
        let mut steering = Steering { doubling: true, ..Steering::knowing(100.0, 100.0) };
        steering.dips_after(round(100.0, millis));
        steering.is_doubling()
    };
    assert_eq!([111.5, 113.0].map(goes_on), [true, false]);
}

#[test]
fn it_is_not_roomy_until_a_round_has_been_calm() {
    let mut steering = Steering::knowing(100.0, 100.0);
    let quiet = Stats { held_back: 0.0, ..round(50.0, 100.0) };
    assert!(!steering.is_roomy(&quiet));
    steering.dips_after(quiet);
    steering.limit = 100.0;
    assert!(steering.is_roomy(&quiet));
}

#[test]
fn a_limit_from_outside_is_kept_in_bounds() {
    let mut steering = Steering::knowing(5_000.0, 100.0);
    steering.keep_in_bounds();
    assert_eq!(steering.limit(), 1_000.0);
}

#[test]
fn calls_of_very_mixed_cost_are_allowed_a_longer_queue_and_a_steady_round_is_doubted() {
    let mut steering = Steering::knowing(100.0, 100.0);
    (0..200).for_each(|_| _ = steering.spread.observe(latency(0.0, 0.2)));
    assert_near(steering.tolerance(), tolerance_at(100.0) + 1.2);
    assert_near(steering.spread.observe(latency(0.0, 0.0)).noise, 0.15);
}

#[test]
fn quick_errors_are_a_reason_to_dip_at_once_only_while_the_limit_binds() {
    let dips = |held_back| {
        let stats = Stats { failed: 0.9, held_back, ..round(100.0, 100.0) };
        Steering::knowing(100.0, 100.0).dips_after(stats)
    };
    assert_eq!([0.5, 0.0].map(dips), [true, false]);
}

#[test]
fn usual_errors_are_news_when_clearly_worse_and_are_forgotten_once_they_have_halved() {
    for (failed, loss_noise, is_news, usual) in [
        (0.76, 0.0, false, 0.7),
        (0.8, 0.0, true, 0.7),
        (0.8, 0.1, false, 0.7),
        (0.4, 0.0, false, 0.7),
        (0.35, 0.0, false, 0.7),
        (0.3, 0.0, false, 0.3),
    ] {
        let mut steering = Steering { usual_failures: 0.7, ..Steering::knowing(100.0, 100.0) };
        let stats = Stats { failed, loss_noise, ..round(100.0, 100.0) };
        let found = steering.fails_more_than_usual(&stats);
        assert_eq!((found, steering.usual_failures), (is_news, usual), "{failed}");
    }
}

#[test]
fn timeouts_hold_growth_back_and_never_pin_a_small_limit() {
    for (limit, expected) in [(8.0, 10.0), (1.0, 2.0)] {
        let known = Steering::knowing(limit, 100.0);
        let mut steering = Steering { doubling: true, ..known };
        steering.dips_after(Stats { timed_out: 0.2, ..round(limit, 100.0) });
        assert_eq!(steering.limit(), expected);
    }
}

#[test]
fn a_long_round_of_errors_that_the_limit_held_back_goes_back_to_half_of_the_old_limit() {
    for (timed_out, held_back, lasted, expected) in [
        (0.0, 0.5, 2 * LONG_ROUND, 50.0),
        (0.0, 0.5, LONG_ROUND, 2.0),
        (0.0, 0.0, 2 * LONG_ROUND, 2.0),
        (1.0, 0.5, 2 * LONG_ROUND, 2.0),
    ] {
        let mut steering = Steering::knowing(100.0, 100.0);
        let stats = Stats { timed_out, failed: 1.0 - timed_out, held_back, ..round(4.0, 100.0) };
        steering.judge_failures(&stats, 4.0, lasted);
        assert_eq!(steering.limit(), expected);
    }
}

#[test]
fn a_dependency_that_comes_back_from_errors_slower_at_any_load_needs_no_dip() {
    for (is_of_timeouts, queueing, millis, expected) in [
        (false, 0.0, 300.0, 303),
        (false, 0.0, 130.0, 100),
        (false, 3.0, 300.0, 100),
        (true, 0.0, 300.0, 100),
    ] {
        let mut steering = Steering::knowing(100.0, 100.0);
        steering.outage(100.0, is_of_timeouts);
        steering.end_outage();
        let stats = round(50.0, millis);
        let latency = stats.latency.map(|it| Latency { queueing, ..it });
        steering.dips_after(Stats { latency, ..stats });
        steering.dips_after(round(50.0, 900.0));
        assert_near((steering.baseline().unwrap().as_secs_f64() * 1e3).round(), expected.into());
    }
}

#[test]
fn errors_alone_are_no_reason_to_dip_where_calls_are_few() {
    for (calls, held_back, dips) in [(60, 0.0, true), (59, 0.0, false), (59, 0.5, true)] {
        let mut steering = Steering { bad_rounds: 1, ..Steering::knowing(100.0, 100.0) };
        let stats = Stats { failed: 0.9, held_back, calls, ..round(10.0, 100.0) };
        assert_eq!(steering.dips_after(stats), dips, "{calls} calls in 10 s");
    }
}

/// A round of 100 calls at once, whose latency rises with load by so many standard errors.
fn rising(millis: f64, queueing: f64) -> Stats {
    let stats = round(100.0, millis);
    Stats { latency: stats.latency.map(|it| Latency { queueing, ..it }), ..stats }
}

#[test]
fn a_round_fails_only_with_more_than_its_share_of_timeouts_or_errors() {
    let with = |(timed_out, failed)| Stats { timed_out, failed, ..round(100.0, 100.0) };
    let rounds = [(0.25, 0.0), (0.26, 0.0), (0.0, 0.6), (0.0, 0.61)].map(with);
    assert_eq!(rounds.each_ref().map(is_failing), [false, true, false, true]);
    assert_eq!([(0.125, 0.0), (0.13, 0.0)].map(with).each_ref().map(has_timeouts), [false, true]);
}

#[test]
fn an_outage_is_one_of_timeouts_only_if_most_calls_timed_out() {
    let outage = |timed_out| {
        let mut steering = Steering::knowing(100.0, 100.0);
        let stats = Stats { timed_out, failed: 1.0 - timed_out, ..round(100.0, 100.0) };
        steering.judge_failures(&stats, 100.0, Duration::ZERO);
        steering.outage
    };
    assert_eq!([0.5, 0.51].map(outage), [Some((100.0, false)), Some((100.0, true))]);
}

#[test]
fn a_first_round_ends_the_doubling_if_it_queues_and_dips_if_that_is_sure() {
    let first = |queueing| {
        let mut steering = Steering::new(Bounds::default());
        (steering.dips_after(rising(100.0, queueing)), steering.is_doubling())
    };
    assert_eq!([2.5, 3.0, 3.1].map(first), [(false, true), (false, false), (true, false)]);
}

#[test]
fn latency_must_rise_with_load_beyond_doubt_before_it_holds_the_limit_back() {
    let most = |stats: Stats| headroom(&stats, stats.latency.unwrap());
    assert_eq!([2.5, 2.6].map(|queueing| most(rising(100.0, queueing))), [300.0, 125.0]);

    let is_shedding = |queueing| {
        let mut steering = Steering::knowing(100.0, 100.0);
        steering.dips_after(Stats { held_back: 0.0, ..rising(500.0, queueing) });
        steering.shedding.is_some()
    };
    assert_eq!([3.0, 3.1].map(is_shedding), [false, true]);
}

#[test]
fn the_round_after_an_outage_is_no_baseline_once_it_may_be_queueing() {
    let is_adopted = |queueing| {
        let mut steering = Steering { starts_empty: true, ..Steering::knowing(100.0, 100.0) };
        steering.dips_after(rising(300.0, queueing));
        steering.baseline() > Some(Duration::from_millis(200))
    };
    assert_eq!([2.4, 2.5].map(is_adopted), [true, false]);
}

#[test]
fn failures_that_are_usual_excuse_a_failing_round_only_if_they_are_many() {
    let is_news = |usual_failures| {
        let mut steering = Steering { usual_failures, ..Steering::knowing(100.0, 100.0) };
        steering.fails_more_than_usual(&Stats { timed_out: 0.3, ..round(100.0, 100.0) })
    };
    assert_eq!([0.14, 0.15].map(is_news), [true, false]);
}

#[test]
fn a_dependency_is_slow_above_a_second_and_a_half() {
    assert_eq!([1_500.0, 1_501.0].map(|it| Steering::knowing(100.0, it).is_slow()), [false, true]);
}
