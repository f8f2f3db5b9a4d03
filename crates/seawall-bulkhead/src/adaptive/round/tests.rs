use super::super::testing::{assert_near, at, latency};
use super::*;

const BEGAN: u64 = 1_000;

/// A usual round whose 40 calls were all admitted as it began.
fn tagged() -> Round {
    let mut round = Round::new(at(BEGAN), Size::usual(1.0, Duration::MAX, 1.0));
    (0..40).for_each(|_| round.admit(1, at(BEGAN)));
    round
}

fn end(round: &mut Round, calls: u32, end: End) {
    (0..calls).for_each(|_| round.end(end, at(BEGAN), 1, at(BEGAN + 100)));
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn covariance(xs: &[f64], ys: &[f64]) -> f64 {
    mean(&xs.iter().zip(ys).map(|(x, y)| (x - mean(xs)) * (y - mean(ys))).collect::<Vec<_>>())
}

#[test]
fn its_sums_give_the_statistics_of_its_samples() {
    let mut round = Round::new(at(BEGAN), Size::usual(1.0, Duration::MAX, 1.0));
    let (mut loads, mut xs, mut ys) = (Vec::new(), Vec::new(), Vec::new());
    for call in 0..40 {
        let (start, load) = (BEGAN + 10 * call, 3 + call % 7);
        let latency = 40 * load + 37 * (call % 5);
        round.hold_back(u32::from(call < 10));
        round.admit(load as usize, at(start));
        loads.push(load as f64);
        let end = match call {
            0..2 => End::Withdrawn,
            2..5 => End::Failed,
            5..7 => End::TimedOut,
            7..37 => End::Answered,
            _ => continue,
        };
        round.end(end, at(start), load as usize, at(start + latency));
        if call >= 7 {
            xs.push(load as f64);
            ys.push(latency as f64 / 1e3);
        }
    }
    round.hold_back(5);
    round.body_timed_out();

    let stats = round.stats(at(4_000));
    assert_near(stats.in_flight, mean(&loads));
    assert_eq!((stats.peak, stats.held_back), (9.0, 10.0 / 50.0));
    assert_eq!((stats.failed, stats.timed_out), (3.0 / 35.0, 3.0 / 35.0));

    let latency = stats.latency.unwrap();
    let correlation = covariance(&xs, &ys) / (covariance(&xs, &xs) * covariance(&ys, &ys)).sqrt();
    assert_near(latency.queueing, correlation * 30_f64.sqrt());
    // The three stragglers began at 1.38 s on average.
    ys.extend([2.62; 3]);
    assert_near(latency.level, mean(&ys).ln());
    assert_near(latency.noise, (covariance(&ys, &ys) / 33.0).sqrt() / mean(&ys));
}

#[test]
fn a_steady_sample_has_the_least_spread_and_shows_no_queue() {
    for (load_step, latency_step) in [(0, 0), (1, 0), (0, 1)] {
        let mut round = tagged();
        for call in 0..40 {
            let answered = at(BEGAN + 100 + call * latency_step);
            round.end(End::Answered, at(BEGAN), 7 + call as usize * load_step, answered);
        }
        let latency = round.stats(at(2_000)).latency.unwrap();
        assert_eq!(latency.queueing, 0.0);
        assert_near(latency.noise, 0.4 / 40_f64.sqrt());
    }
}

#[test]
fn it_tags_two_calls_a_permit_or_makes_do_when_time_is_up() {
    let tags = |size, step: u64| {
        let mut round = Round::new(at(BEGAN), size);
        let mut calls = 0..;
        while round.is_tagging() {
            round.admit(1, at(BEGAN + calls.next().unwrap() * step));
        }
        calls.start
    };
    let second = Duration::from_secs(1);
    assert_eq!([5.0, 50.0].map(|limit| tags(Size::usual(limit, second, 1.0), 1)), [40, 100]);
    assert_eq!([40, 500].map(|step| tags(Size::usual(5.0, second, 1.0), step)), [26, 20]);
    assert_eq!(tags(Size::usual(50.0, second, 1.0), 500), 50);
    assert_eq!(tags(Size::usual(5.0, second, 1.0).by_time(), 5), 201);
    // Where half fail, it takes twice the calls to get as many latencies.
    assert_eq!([1, 500].map(|step| tags(Size::usual(5.0, second, 0.5), step)), [80, 40]);
}

#[test]
fn it_is_over_when_nine_in_ten_of_the_calls_that_stayed_have_ended() {
    assert!(!Round::new(at(BEGAN), Size::usual(1.0, Duration::MAX, 1.0)).is_over());
    let mut round = tagged();
    end(&mut round, 15, End::Withdrawn);
    end(&mut round, 22, End::Answered);
    assert!(!round.is_over());
    end(&mut round, 1, End::Answered);
    assert!(round.is_over());
}

#[test]
fn it_tags_more_if_too_few_have_stayed() {
    let mut round = tagged();
    end(&mut round, 21, End::Withdrawn);
    end(&mut round, 19, End::Answered);
    assert!(round.is_tagging());
    round.admit(1, at(BEGAN));
    end(&mut round, 1, End::Answered);
    assert!(round.is_over());
}

#[test]
fn calls_that_many_later_ones_overtake_count_as_hung() {
    let mut round = tagged();
    end(&mut round, 30, End::Answered);
    assert_eq!((round.is_over(), round.overtaken_after()), (false, Some(160)));
    let stats = round.stats(at(9_000));
    assert_eq!(stats.timed_out, 0.25);
    assert_near(stats.latency.unwrap().level, 0.1_f64.ln());
}

#[test]
fn only_answers_give_a_latency() {
    let mut round = tagged();
    [End::Failed, End::TimedOut, End::Withdrawn]
        .into_iter()
        .for_each(|how| end(&mut round, 4, how));
    assert!(round.stats(at(2_000)).latency.is_none());
    end(&mut round, 1, End::Answered);
    assert!(round.stats(at(2_000)).latency.is_some());
}

#[test]
fn a_runtime_is_busy_while_calls_go_on_starting_late() {
    let time = |millis| Time::ZERO + Duration::from_millis(millis);
    for (late, now, expected) in
        [([30, 55], 155, true), ([30, 54], 60, false), ([30, 55], 156, false)]
    {
        let mut round = Round::new(Time::ZERO, Size::usual(20.0, Duration::MAX, 1.0));
        late.into_iter().for_each(|at| round.note_busy_runtime(time(at)));
        assert_eq!(round.stats(time(now)).is_runtime_busy, expected, "{late:?}");
    }
}

#[test]
fn an_allowance_is_added_to_the_mean_and_makes_its_noise_a_smaller_share() {
    let latency = latency(0.5_f64.ln(), 0.3).plus(Duration::from_secs(1));
    assert_near(latency.level.exp(), 1.5);
    assert_near(latency.noise, 0.1);
}

#[test]
fn calls_that_are_withdrawn_while_open_have_not_hung() {
    let mut round = tagged();
    end(&mut round, 16, End::Answered);
    end(&mut round, 4, End::Failed);
    assert!(round.has_open_calls());
    round.withdraw_open_calls();
    let Stats { failed, timed_out, loss_noise, .. } = round.stats(at(BEGAN + 100));
    assert_eq!((round.has_open_calls(), failed, timed_out), (false, 0.2, 0.0));
    assert_near(loss_noise, (0.2_f64 / 16.0).sqrt());
}

/// Whether it has collapsed when calls that began a millisecond apart end in this order.
fn collapses(peak: usize, successes: f64, ends: impl Iterator<Item = (u64, End)>) -> bool {
    let mut round = Round::new(at(BEGAN), Size::usual(1.0, Duration::MAX, 1.0));
    (0..40).for_each(|call| round.admit(peak, at(BEGAN + call)));
    ends.for_each(|(call, end)| round.end(end, at(BEGAN + call), peak, at(BEGAN + 100)));
    round.has_collapsed(successes)
}

#[test]
fn a_row_of_timeouts_must_be_longer_with_many_calls_in_flight_or_many_usual_failures() {
    for (peak, successes, row) in [(1, 1.0, 6), (30, 1.0, 9), (1, 0.5, 12)] {
        let after = |row| collapses(peak, successes, (0..row).map(|call| (call, End::TimedOut)));
        assert_eq!([row - 1, row].map(after), [false, true], "{peak} in flight");
    }
}

#[test]
fn errors_make_no_row_and_nor_do_timeouts_that_a_success_has_followed_or_overtaken() {
    let timeouts = |calls: std::ops::Range<u64>| calls.map(|call| (call, End::TimedOut));
    let answer = |call| std::iter::once((call, End::Answered));
    assert!(collapses(1, 1.0, answer(0).chain(timeouts(1..7))));
    assert!(!collapses(1, 1.0, answer(0).chain(timeouts(0..6))));
    assert!(!collapses(1, 1.0, answer(20).chain(answer(0)).chain(timeouts(1..20))));
    assert!(!collapses(1, 1.0, timeouts(1..6).chain(answer(0)).chain(timeouts(6..11))));
    assert!(!collapses(1, 1.0, (0..20).map(|call| (call, End::Failed))));
}

#[test]
fn stragglers_do_not_count_towards_the_latency_if_they_may_be_uploading() {
    for (has_uploads, samples) in [(false, 40.0), (true, 37.0)] {
        let mut round = tagged();
        end(&mut round, 37, End::Answered);
        has_uploads.then(|| round.note_upload());
        assert_eq!(round.stats(at(BEGAN + 9_000)).latency.unwrap().samples, samples);
    }
}

#[test]
fn a_limit_binds_once_it_holds_back_more_than_one_call_in_fifty() {
    let binds = |held_back| {
        let mut round = tagged();
        round.tagged = 49;
        round.held_back = held_back;
        round.stats(at(2_000)).is_binding()
    };
    assert_eq!([1, 2].map(binds), [false, true]);
}

#[test]
fn what_varies_only_as_rounding_might_shows_no_queue() {
    let correlation = |pairs: [(f64, f64); 2]| {
        let mut moments = Moments::default();
        pairs.into_iter().for_each(|(x, y)| moments.add(x, y));
        moments.correlation()
    };
    assert_near(correlation([(1.0, 1.0), (2.0, 2.0)]), 1.0);
    for [one, other] in [[1e6, 1e6 + 1.0], [0.0, 0.0]] {
        assert_eq!(correlation([(one, 1.0), (other, 2.0)]), 0.0);
        assert_eq!(correlation([(1.0, one), (2.0, other)]), 0.0);
    }
}

#[test]
fn twenty_answers_are_enough_for_a_round_that_was_sized_for_failures() {
    let mut round = tagged();
    round.size.fewest = 100;
    end(&mut round, 19, End::Answered);
    assert!(round.has_too_few());
    end(&mut round, 1, End::Answered);
    assert!(!round.has_too_few());
}

#[test]
fn a_round_whose_calls_were_all_withdrawn_waits_for_none() {
    let mut round = tagged();
    end(&mut round, 40, End::Withdrawn);
    assert!(round.has_mostly_ended());
}
