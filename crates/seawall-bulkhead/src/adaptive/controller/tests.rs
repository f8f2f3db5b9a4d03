use super::*;
use crate::adaptive::dip::Point;
use crate::adaptive::round::Stats;
use crate::adaptive::testing::{at, round};

fn controller() -> Controller {
    Controller::new(Bounds::default(), Duration::ZERO)
}

/// The tickets of a whole round, whose calls each find `in_flight`.
fn fill(controller: &mut Controller, in_flight: usize) -> Vec<Ticket> {
    let mut tickets = Vec::new();
    while controller.is_sampling() {
        let mut ticket = Ticket { awaits_head: true, ..Ticket::default() };
        controller.admit(&mut ticket, in_flight);
        tickets.push(ticket);
    }
    tickets
}

fn end(controller: &mut Controller, tickets: &[Ticket], millis: u64, outcome: Outcome) {
    controller.advance(at(millis), || false);
    tickets.iter().for_each(|ticket| controller.record(ticket, outcome.into(), false));
}

#[test]
fn a_round_is_judged_when_nine_tenths_have_ended_and_the_rest_count_for_nothing() {
    let mut controller = controller();
    let tickets = fill(&mut controller, 20);
    end(&mut controller, &tickets[..35], 100, Outcome::Success);
    assert_eq!((tickets.len(), controller.baseline()), (40, None));
    end(&mut controller, &tickets[35..37], 100, Outcome::Success);
    assert_eq!(controller.limit(0), 40);

    end(&mut controller, &tickets[37..], 200, Outcome::Failure);
    assert_eq!(controller.round.stats(at(200)).failed, 0.0);
}

#[test]
fn only_a_clients_stragglers_that_answer_show_that_calls_differ_in_cost() {
    for (mut controller, outcome, expected) in [
        (controller(), Outcome::Success, true),
        (controller(), Outcome::Failure, false),
        (server(), Outcome::Success, false),
    ] {
        let tickets = fill(&mut controller, 20);
        end(&mut controller, &tickets[..37], 100, Outcome::Success);
        end(&mut controller, &tickets[37..], 2_000, outcome);
        assert_eq!(controller.steering.spread.extra_tolerance() > 0.0, expected);
    }
}

#[test]
fn it_rests_after_a_short_round_or_a_roomy_one_and_not_otherwise() {
    for (in_flight, millis, rest) in [(20, 1, Some(600)), (2, 100, Some(120)), (21, 100, None)] {
        let mut controller = controller();
        let tickets = fill(&mut controller, in_flight);
        controller.take_countdown();
        end(&mut controller, &tickets, millis, Outcome::Success);
        assert_eq!((controller.take_countdown(), controller.is_sampling()), (rest, rest.is_none()));
        controller.counted_down();
        assert!(controller.is_sampling());
    }
}

#[test]
fn trouble_ends_a_rest_but_not_at_once() {
    let mut controller = controller();
    let tickets = fill(&mut controller, 2);
    end(&mut controller, &tickets, 100, Outcome::Success);
    assert_eq!(controller.due(), at(110));
    for (millis, is_sampling) in [(109, false), (110, true)] {
        controller.advance(at(millis), || false);
        controller.stir();
        assert_eq!(controller.is_sampling(), is_sampling);
    }
}

#[test]
fn a_round_that_later_calls_overtake_has_hung() {
    let mut controller = controller();
    fill(&mut controller, 20);
    assert_eq!(controller.take_countdown(), Some(160));
    controller.counted_down();
    assert_eq!(controller.limit(0), 5);
}

#[test]
fn hung_calls_are_on_top_of_the_limit_within_its_bounds() {
    assert_eq!([0, 5, 5_000].map(|hung| controller().limit(hung)), [20, 25, 1_000]);
}

#[test]
fn new_bounds_apply_at_once_and_the_same_ones_disturb_nothing() {
    let mut controller = controller();
    fill(&mut controller, 20);
    controller.set_bounds(Bounds::default());
    assert!(!controller.is_sampling());
    controller.set_bounds(Bounds { max: 5, ..Bounds::default() });
    assert_eq!((controller.limit(0), controller.is_sampling()), (5, true));
}

fn server() -> Controller {
    let mut controller = controller();
    controller.expect_long_calls();
    controller
}

/// Plays a whole round at the limit, from `start` until `stop`.
fn play(controller: &mut Controller, (start, stop): (u64, u64), verdict: impl Into<Verdict>) {
    controller.advance(at(start), || false);
    let (tickets, verdict) = (fill(controller, controller.limit(0)), verdict.into());
    controller.advance(at(stop), || false);
    tickets.iter().for_each(|ticket| controller.record(ticket, verdict, false));
}

#[test]
fn a_server_has_room_for_long_calls_above_its_greatest_limit_unless_that_is_fixed() {
    let mut server = server();
    assert_eq!([5_000, 50_000].map(|hung| server.limit(hung)), [5_020, 10_000]);
    server.set_bounds(Bounds { initial: None, min: 20, max: 20 });
    assert_eq!(server.limit(5_000), 20);
}

#[test]
fn a_few_milliseconds_more_are_a_queue_for_a_client_and_not_for_a_server() {
    for (mut controller, is_probing) in [(controller(), false), (server(), true)] {
        controller.hold_back(1);
        play(&mut controller, (20, 21), Outcome::Success);
        assert_eq!(controller.baseline().unwrap().as_millis(), 1);
        play(&mut controller, (40, 42), Outcome::Success);
        assert_eq!((controller.is_probing(), controller.limit(0) == 80), (is_probing, is_probing));
    }
}

#[test]
fn it_is_not_probing_at_its_greatest_limit_or_once_calls_wait_for_a_thread() {
    let (mut full, mut busy) = (server(), server());
    full.set_bounds(Bounds { max: 20, ..Bounds::default() });
    assert_eq!([full.is_probing(), busy.is_probing()], [false, true]);
    for millis in [0, 30] {
        busy.advance(at(millis), || false);
        busy.note_busy_runtime();
    }
    play(&mut busy, (30, 40), Outcome::Success);
    assert_eq!((busy.is_probing(), busy.limit(0)), (false, 3));
}

#[test]
fn a_dip_on_suspicion_is_probing() {
    let (mut server, stats) = (server(), Stats { held_back: 0.0, ..round(20.0, 100.0) });
    server.begin_round(Some(Dip::before_a_cut(Point::of(&stats, stats.latency.unwrap()), 0.0)));
    assert!(server.is_probing() && !server.is_climbing());
}

#[test]
fn only_a_success_ends_an_outage_and_only_after_errors_does_it_double_again() {
    for (verdict, during, after) in
        [(Outcome::Failure.into(), 5, (10, true)), (Verdict::TIMEOUT, 1, (7, false))]
    {
        let mut controller = controller();
        play(&mut controller, (0, 100), verdict);
        play(&mut controller, (100, 200), verdict);
        assert_eq!(controller.limit(0), during);
        play(&mut controller, (200, 300), Outcome::Success);
        assert_eq!((controller.limit(0), controller.is_probing()), after);
    }
}

#[test]
fn a_servers_dip_ends_if_it_falls_idle() {
    for (mut controller, millis, in_flight, goes_on) in [
        (server(), 150, 1, false),
        (server(), 149, 1, true),
        (server(), 150, 2, true),
        (controller(), 150, 1, true),
    ] {
        let stats = round(20.0, 100.0);
        let before = Point::of(&stats, stats.latency.unwrap());
        controller.begin_round(Some(Dip::before_a_cut(before, 0.0)));
        controller.advance(at(50), || false);
        controller.counted_down();
        controller.advance(at(millis), || false);
        controller.admit(&mut Ticket::default(), in_flight);
        assert_eq!(controller.dip.is_some(), goes_on, "{in_flight} at {millis}");
    }
}

#[test]
fn a_dip_with_few_permits_eases_off_as_it_drags_on() {
    for (load, limits) in [(5.0, [3, 3, 5, 5]), (15.0, [2, 2, 5, 9]), (200.0, [30; 4])] {
        let (mut controller, stats) = (controller(), round(load, 1_000.0 / load.powi(2)));
        let excess = if load > 5.0 { f64::INFINITY } else { 0.0 };
        let before = Point::of(&stats, stats.latency.unwrap());
        controller.begin_round(Some(Dip::before_a_cut(before, excess)));
        let limit_at = |millis| {
            controller.advance(at(millis), || false);
            controller.limit(0)
        };
        assert_eq!([0, 9_999, 10_000, 20_000].map(limit_at), limits);
    }
}

#[test]
fn callers_who_give_up_on_a_full_server_have_timed_out() {
    for (mut controller, held_back, waited, limit) in [
        (server(), 1, 25, 20),
        (server(), 1, 24, 40),
        (server(), 0, 25, 40),
        (controller(), 1, 25, 40),
    ] {
        play(&mut controller, (0, 10), Outcome::Success);
        controller.counted_down();
        controller.hold_back(held_back);
        play(&mut controller, (10, 10 + waited), Outcome::Cancelled);
        assert_eq!(controller.limit(0), limit, "{held_back} held back, and {waited} ms");
    }
}

#[test]
fn of_calls_that_are_in_no_round_only_a_body_that_times_out_counts() {
    let timed_out = |(awaits_head, verdict)| {
        let mut controller = controller();
        controller.record(&Ticket { awaits_head, ..Ticket::default() }, verdict, false);
        controller.round.stats(at(0)).timed_out > 0.0
    };
    let calls =
        [(false, Verdict::TIMEOUT), (true, Verdict::TIMEOUT), (false, Outcome::Failure.into())];
    assert_eq!(calls.map(timed_out), [true, false, false]);
}

/// Half of a round answers in `millis`, and the rest never does. Returns the limit at `now`.
fn half_hung(mut controller: Controller, millis: u64, now: u64, any_hung: bool) -> usize {
    let tickets = fill(&mut controller, 20);
    end(&mut controller, &tickets[..20], millis, Outcome::Success);
    controller.advance(at(now), || any_hung);
    controller.limit(0)
}

#[test]
fn a_server_that_answers_quickly_judges_a_round_without_its_long_calls() {
    assert_eq!(half_hung(server(), 10, 301, true), 40);
    for (controller, millis, now, any_hung) in [
        (server(), 10, 299, true),
        (server(), 10, 301, false),
        (server(), 100, 1_000, true),
        (server(), 10, 5_000, true),
        (controller(), 10, 301, true),
    ] {
        assert_eq!(half_hung(controller, millis, now, any_hung), 20, "{millis} ms, at {now}");
    }
}

#[test]
fn a_round_gives_up_on_its_open_calls_after_three_generations() {
    let is_judged = |(now, any_hung)| {
        let mut controller = controller();
        fill(&mut controller, 20);
        controller.advance(at(now), || any_hung);
        controller.limit(0) < 20
    };
    assert_eq!(
        [(35_999, true), (36_000, false), (36_000, true)].map(is_judged),
        [false, false, true]
    );
}

#[test]
fn a_servers_generations_are_short_for_a_second_after_a_quick_answer() {
    for (outcome, answered, now, expected) in [
        (Outcome::Success, 99, 1_098, QUICK_GENERATION),
        (Outcome::Success, 99, 1_099, SERVER_GENERATION),
        (Outcome::Success, 100, 101, SERVER_GENERATION),
        (Outcome::Failure, 99, 101, SERVER_GENERATION),
    ] {
        let mut server = server();
        let tickets = fill(&mut server, 20);
        end(&mut server, &tickets[..1], answered, outcome);
        server.advance(at(now), || false);
        assert_eq!(server.generation(), expected, "{outcome:?} at {answered}, at {now}");
    }
}

#[test]
fn a_row_of_timeouts_cuts_a_clients_limit_before_the_round_is_over() {
    for (mut controller, limit) in [(controller(), 5), (server(), 20)] {
        controller.advance(at(1), || false);
        for ticket in &fill(&mut controller, 20)[..6] {
            controller.record(ticket, Verdict::TIMEOUT, false);
        }
        assert_eq!(controller.limit(0), limit);
    }
}

#[test]
fn a_routine_dip_begins_on_time_unless_a_servers_limit_is_still_climbing() {
    for (mut controller, max, dips) in
        [(controller(), 1_000, true), (server(), 1_000, false), (server(), 20, true)]
    {
        controller.set_bounds(Bounds { max, ..Bounds::default() });
        controller.hold_back(10);
        play(&mut controller, (0, 20), Outcome::Success);
        controller.advance(at(1_999), || false);
        assert!(controller.dip.is_none());
        controller.advance(at(2_001), || false);
        assert_eq!(controller.dip.is_some(), dips, "{max}");
    }
}
