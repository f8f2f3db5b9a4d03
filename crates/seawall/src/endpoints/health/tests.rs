use super::*;

const PATIENCE: Patience = Patience { silence: ms(100), witnesses: WITNESSES };

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn at(millis: u64) -> Time {
    Time::ZERO + ms(millis)
}

/// After attempts that each took so many milliseconds, and all ended at zero.
fn after(attempts: &[(Outcome, u64)]) -> Vitals {
    let mut vitals = Vitals::NEW;
    attempts.iter().for_each(|&(it, waited)| vitals.judge(it.into(), ms(waited), ms(0), at(0)));
    vitals
}

fn millis(vitals: &Vitals) -> Option<f64> {
    vitals.latency.map(|it| (it * 1e3).round())
}

#[test]
fn failing_fast_does_not_lower_its_latency_and_a_long_wait_raises_it() {
    use Outcome::{Cancelled, Failure, Success};
    for (attempts, expected) in [
        (&[(Failure, 1)][..], None),
        (&[(Cancelled, 100)], Some(100.0)),
        (&[(Success, 100), (Success, 50)], Some(90.0)),
        (&[(Success, 100), (Failure, 50)], Some(100.0)),
        (&[(Success, 100), (Failure, 200)], Some(120.0)),
    ] {
        assert_eq!(millis(&after(attempts)), expected, "{attempts:?}");
    }
    let mut timed_out = Vitals::NEW;
    timed_out.judge(Verdict::TIMEOUT, ms(100), ms(0), at(0));
    assert_eq!(millis(&timed_out), Some(100.0));
}

#[test]
fn waiting_calls_and_failures_make_it_cost_more_and_callers_who_leave_do_not() {
    let burden = |outcome| {
        let mut vitals = after(&[(outcome, 10)]);
        vitals.send(at(0));
        vitals.burden()
    };
    assert_eq!(
        [Outcome::Success, Outcome::Cancelled, Outcome::Failure].map(burden),
        [2.0, 2.0, 3.6]
    );
}

#[test]
fn one_that_fails_is_probed_soon_and_a_slow_one_seldom() {
    let attempts = [(Outcome::Failure, 10), (Outcome::Success, 10), (Outcome::Success, 500)];
    assert_eq!(attempts.map(|it| after(&[it]).probe_at), [100, 1_000, 5_000].map(at));
}

#[test]
fn three_failures_in_a_row_make_it_sick_until_they_are_old() {
    let failed = |times| after(&vec![(Outcome::Failure, 10); times]);
    for (times, now, is_sick) in [(2, 0, false), (3, 9_999, true), (3, 10_000, false)] {
        assert_eq!(failed(times).seems_sick(PATIENCE, at(now)), is_sick);
        assert_eq!(failed(times).hung_for(at(now)) == Duration::MAX, is_sick);
    }
}

#[test]
fn it_has_hung_while_two_wait_in_silence_and_only_an_answer_ends_that() {
    let mut vitals = Vitals::NEW;
    vitals.send(at(0));
    assert!(!vitals.seems_sick(PATIENCE, at(1_000)));
    vitals.send(at(1_000));
    assert_eq!([1_099, 1_100].map(|now| vitals.seems_sick(PATIENCE, at(now))), [false, true]);
    for (is_answered, is_sick) in [(false, true), (true, false)] {
        vitals.send(at(1_100));
        vitals.stop_waiting(is_answered, at(1_100));
        assert_eq!(vitals.seems_sick(PATIENCE, at(1_100)), is_sick);
    }
}
