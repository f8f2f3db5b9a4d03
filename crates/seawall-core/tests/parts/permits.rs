//! What an issuer hears of a permit.

use std::panic::{AssertUnwindSafe, catch_unwind};

use seawall_core::Outcome::{Cancelled, Failure, Success};
use seawall_core::Verdict;
use seawall_core::internal::{Gate, Guard, Hold, Stopwatch, Time};

use crate::door::Door;
use crate::door::Heard::{self, Admit, Answered, Record, Release};
use crate::secs;

fn heard_after(act: impl FnOnce(Guard<Door>)) -> Vec<Heard> {
    let door = Door::open();
    act(door.admit().unwrap());
    door.heard()
}

#[test]
fn a_permit_gives_one_head_one_verdict_and_one_release() {
    let heard = heard_after(|guard| {
        let mut permit = guard.into_permit();
        permit.answered();
        permit.answered();
        permit.record(Success);
        permit.record(Failure);
    });
    assert_eq!(heard, [Admit, Answered, Record(Success), Release]);
}

#[test]
fn a_head_after_the_verdict_is_not_reported() {
    let heard = heard_after(|mut guard| {
        guard.record(Verdict::TIMEOUT);
        guard.answered();
    });
    assert_eq!(heard, [Admit, Record(Failure), Release]);
}

#[test]
fn a_permit_with_no_verdict_was_cancelled() {
    assert_eq!(heard_after(drop), [Admit, Record(Cancelled), Release]);
}

#[test]
fn a_protocol_is_handed_a_guard_or_a_permit_alike() {
    fn fail_early(mut hold: impl Hold) {
        hold.record(Failure.into());
        drop(hold.into_permit());
    }
    let [failed, succeeded] = [Failure, Success].map(|outcome| [Admit, Record(outcome), Release]);
    assert_eq!(heard_after(|mut guard| fail_early(&mut guard)), failed);
    assert_eq!(heard_after(|guard| fail_early(guard.into_permit())), failed);
    assert_eq!(heard_after(|mut guard| (&mut guard).finish(Success.into())), succeeded);
    assert_eq!(heard_after(|guard| guard.into_permit().finish(Success.into())), succeeded);
}

#[test]
fn a_panic_fails_the_call_and_frees_its_slot_while_the_guard_is_kept() {
    let door = Door::open();
    let mut guard = door.admit().unwrap();
    assert!(catch_unwind(AssertUnwindSafe(|| guard.supervise(|| panic!("told to")))).is_err());
    assert_eq!(door.heard(), [Admit, Record(Failure), Release]);
}

#[test]
fn a_stopped_stopwatch_keeps_its_reading() {
    let at = |seconds| Time::ZERO + secs(seconds);
    let mut stopwatch = Stopwatch::Running(at(2));
    assert_eq!(stopwatch.read(at(3)), secs(1));
    stopwatch.stop(at(5));
    assert_eq!(stopwatch.read(at(9)), secs(3));
}
