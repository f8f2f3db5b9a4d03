use std::sync::LazyLock;

use seawall_core::internal::Unit;

use super::*;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn at(millis: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + ms(millis)
}

/// The answer, 10 ms later, to a call that was alone in flight and took one of 100.
fn reading(sent: u64, remaining: u64, reset: u64) -> Reading {
    let (unit, reset) = (Unit::Calls, ms(reset));
    let quota = Quota { id: 0, unit, remaining, reset, limit: Some(100), window: None };
    let (number, last_sent) = (sent, sent);
    Reading { quota, took: Some(1), sent: at(sent), heard: at(sent + 10), number, last_sent }
}

fn after(readings: &[Reading]) -> Allowance {
    let mut allowance = Allowance::new(readings[0]);
    readings[1..].iter().for_each(|&reading| allowance.hear(reading));
    allowance
}

#[test]
fn what_is_left_goes_at_once_and_the_rest_waits_for_the_reset() {
    let mut allowance = after(&[reading(0, 2, 5_000)]);
    assert_eq!([1, 2].map(|ahead| allowance.wait(1, ahead, false, at(10))), [ms(0), ms(5_000)]);
    assert!(!allowance.is_spent());
    allowance.deduct(2);
    assert!(allowance.is_spent());
}

#[test]
fn of_two_answers_whose_order_is_in_doubt_the_lower_is_believed() {
    let old = Reading { number: 5, last_sent: 7, ..reading(1_000, 50, 60_000) };
    for (number, sent, heard, remaining, expected) in [
        (8, 1_020, 1_300, 60, 60),
        (7, 1_005, 1_300, 60, 50),
        (7, 1_005, 1_300, 40, 40),
        (6, 1_251, 1_300, 60, 60),
        (6, 1_250, 1_300, 60, 50),
        (1, 750, 1_300, 40, 40),
        (1, 749, 1_300, 40, 50),
        (6, 1_005, 61_010, 60, 60),
    ] {
        let new = Reading { number, heard: at(heard), ..reading(sent, remaining, 60_000) };
        assert_eq!(after(&[old, new]).quota().remaining, expected, "call {number}, sent at {sent}");
    }
}

#[test]
fn the_earliest_rounding_of_one_windows_end_is_kept() {
    for (new, expected) in [
        (reading(300, 49, 5_000), 5_010),
        (reading(300, 49, 4_950), 5_260),
        (reading(300, 49, 6_000), 6_310),
        (reading(300, 50, 5_000), 5_310),
        (reading(4_500, 49, 0), 5_510),
        (Reading { took: None, ..reading(300, 49, 5_000) }, 5_310),
    ] {
        assert_eq!(after(&[reading(0, 50, 5_000), new]).resets_at(), at(expected));
    }
}

#[test]
fn a_reset_that_moves_away_as_it_is_drawn_on_shows_a_bucket() {
    let (full, low) = (reading(0, 99, 1_000), reading(300, 10, 700));
    for (readings, refill) in [
        (&[full, reading(300, 79, 2_000)][..], 10.0),
        (&[full, reading(300, 79, 1_010)], 0.0),
        (&[full, reading(300, 79, 700)], 0.0),
        (&[reading(0, 99, 0), reading(300, 79, 2_000)], 0.0),
        (&[full, Reading { took: None, ..reading(300, 79, 2_000) }], 0.0),
        // An exact reset at its fullest shows that it cannot be so quick.
        (&[reading(0, 99, 500), reading(300, 79, 1_000)], 4.0),
        // A rise to over half is a new window, if its reset is further off.
        (&[full, low, reading(1_100, 51, 4_000)], 0.0),
        (&[full, low, reading(1_100, 50, 7_000)], 7.0),
        (&[full, reading(300, 10, 8_000), reading(1_100, 59, 8_000)], 5.0),
    ] {
        assert_eq!(after(readings).refill, refill);
    }
}

#[test]
fn a_bucket_is_never_spent_and_is_waited_for_only_until_it_has_enough() {
    let bucket = after(&[reading(0, 99, 1_000), reading(300, 0, 99_000)]);
    assert!(!bucket.is_spent());
    assert_eq!(
        [310, 2_310, 4_310].map(|now| bucket.wait(1, 3, false, at(now))),
        [4_000, 2_000, 0].map(ms)
    );
}

#[test]
fn a_line_sends_one_call_ahead_at_a_reset_and_another_after_each_step() {
    let spent = after(&[reading(0, 0, 1_000)]);
    assert_eq!([99, 100].map(|ahead| spent.wait(1, ahead, false, at(1_010))), [ms(0), SECOND]);
    assert_eq!([0, 1].map(|ahead| spent.wait(1, ahead, true, at(1_010))), [ms(0), SECOND]);
    assert_eq!([1, 2].map(|ahead| spent.wait(1, ahead, true, at(2_510))), [ms(0), ms(500)]);

    let slow = after(&[Reading { heard: at(2_000), ..reading(0, 0, 1_000) }]);
    assert_eq!(slow.wait(1, 1, true, at(3_000)), ms(4_000));
}

#[test]
fn a_line_goes_together_once_a_reset_that_it_waited_for_has_brought_nearly_all() {
    for (left, resumed, brought, goes_together) in [
        (10, 1_010, 95, true),
        (0, 1_500, 100, true),
        (0, 1_010, 94, false),
        (11, 1_010, 100, false),
        (0, 2_010, 100, false),
    ] {
        let allowance = after(&[
            reading(0, 99, 1_000),
            reading(500, left, 500),
            reading(resumed, brought - 1, 1_000),
            reading(resumed + 500, 0, 500),
        ]);
        let wait = allowance.wait(1, 50, true, allowance.resets_at());
        assert_eq!(wait.is_zero(), goes_together, "{left} left, and {brought} at {resumed}");
    }
}

#[test]
fn a_reset_that_is_due_while_most_is_spent_may_bring_only_one_call() {
    for (remaining, reset, goes_together) in
        [(49, 10, false), (1, 0, false), (50, 10, true), (0, 10, true), (49, 11, true)]
    {
        let allowance = after(&[reading(0, 99, 1_000), reading(300, remaining, reset)]);
        let wait = allowance.wait(1, 80, false, allowance.resets_at());
        assert_eq!(wait.is_zero(), goes_together, "{remaining} left for {reset} ms");
    }
}
