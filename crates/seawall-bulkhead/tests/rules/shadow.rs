//! A bulkhead that counts what it would reject.

use std::time::Duration;

use seawall_bulkhead::Bulkhead;
use tokio_test::assert_ready_ok;
use tokio_test::task::spawn;

fn shadowing(limit: usize) -> Bulkhead {
    let bulkhead = Bulkhead::new("test", limit);
    assert!(!bulkhead.snapshot().shadow);
    bulkhead.set_shadow(true);
    assert!(bulkhead.snapshot().shadow);
    bulkhead
}

#[test]
fn a_call_that_finds_no_permit_goes_ahead_without_one() {
    let bulkhead = shadowing(1);
    let _permits = [(); 3].map(|()| bulkhead.try_acquire().unwrap());
    let snapshot = bulkhead.snapshot();
    assert_eq!((snapshot.in_flight, snapshot.shadowed, snapshot.rejected_full), (1, 2, 0));
}

#[test]
fn only_calls_that_the_queue_has_no_room_for_are_counted_and_none_waits() {
    for (wait, counted) in [(Duration::MAX, 2), (Duration::ZERO, 4)] {
        let bulkhead = shadowing(1);
        for round in 1..=2 {
            let _permits =
                [(); 5].map(|()| assert_ready_ok!(spawn(bulkhead.acquire(2, wait)).poll()));
            assert_eq!(bulkhead.snapshot().shadowed, counted * round);
        }
    }
}
