use super::*;
use crate::adaptive::testing::at;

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
    assert_eq!(controller.limit(0), 10);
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
