use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;
use std::time::Duration;

use loom::cell::Cell;
use loom::future::block_on;
use seawall::future::Acquire;
use seawall::{Boxed, Bulkhead, BulkheadLayer, Pool, Priority, Reason, Scope};
use tower::Layer;

use crate::{Stuck, explore, poll_once, race, rejection};

fn in_line(bulkhead: &Bulkhead) -> Acquire {
    let mut waiter = bulkhead.acquire(10, Duration::MAX);
    assert!(poll_once(Pin::new(&mut waiter)).is_pending());
    waiter
}

#[test]
fn the_last_permit_goes_to_one_caller() {
    explore(|| {
        let bulkhead = Bulkhead::new("maps", 1);
        let other = bulkhead.clone();
        let (first, second) = race(move || other.try_acquire(), || bulkhead.try_acquire());
        assert_ne!(first.is_ok(), second.is_ok());
    });
}

#[test]
fn a_call_sees_what_the_last_holder_of_its_permit_did() {
    explore(|| {
        let (bulkhead, calls) = (Bulkhead::new("maps", 1), Rc::new(Cell::new(0)));
        let call = move || bulkhead.try_acquire().map(|_permit| calls.replace(calls.get() + 1));
        let (first, second) = race(call.clone(), call);
        assert_ne!(first.ok(), second.ok());
    });
}

#[test]
fn a_waiter_joining_as_a_permit_is_freed_gets_it() {
    explore(|| {
        let bulkhead = Bulkhead::new("maps", 1);
        let permit = bulkhead.try_acquire().unwrap();
        let ((), next) = race(|| drop(permit), || block_on(bulkhead.acquire(1, Duration::MAX)));
        assert_eq!((next.is_ok(), bulkhead.in_flight()), (true, 1));
    });
}

#[test]
fn a_waiter_leaving_as_a_permit_arrives_passes_it_on() {
    explore(|| {
        let bulkhead = Bulkhead::new("maps", 1);
        let permit = bulkhead.try_acquire().unwrap();
        let (leaving, staying) = (in_line(&bulkhead), in_line(&bulkhead));
        let leave_and_wait = || {
            drop(leaving);
            block_on(staying).unwrap()
        };
        let ((), permit) = race(|| drop(permit), leave_and_wait);
        assert_eq!(bulkhead.in_flight(), 1);
        drop(permit);
        assert_eq!((bulkhead.in_flight(), bulkhead.snapshot().waiting), (0, 0));
    });
}

#[test]
fn a_waiter_displaced_as_a_permit_arrives_is_granted_or_shed_and_never_both() {
    explore(|| {
        let bulkhead = Bulkhead::new("maps", 1);
        let permit = bulkhead.try_acquire().unwrap();
        let normal = in_line(&bulkhead);
        let arrive = || {
            let critical = Scope::new().priority(Priority::Critical);
            let mut critical = Box::pin(critical.run(bulkhead.acquire(1, Duration::MAX)));
            let polled = poll_once(critical.as_mut());
            (critical, polled)
        };
        let ((), (critical, polled)) = race(|| drop(permit), arrive);
        assert_eq!(bulkhead.in_flight(), 1);
        let normal = block_on(normal).map(drop);
        assert_eq!(normal.is_ok(), bulkhead.snapshot().rejected_full == 0);
        let critical = if let Poll::Ready(it) = polled { it } else { block_on(critical) };
        assert_eq!((critical.is_ok(), bulkhead.in_flight()), (true, 1));
    });
}

#[test]
fn no_call_is_admitted_under_a_limit_that_has_been_lowered() {
    explore(|| {
        let bulkhead = Bulkhead::new("maps", 2);
        let (other, _held) = (bulkhead.clone(), bulkhead.try_acquire().unwrap());
        let lower = || {
            bulkhead.set_limit(1);
            bulkhead.in_flight()
        };
        let (racer, in_flight_once_lowered) = race(move || other.try_acquire(), lower);
        assert_eq!(bulkhead.in_flight(), in_flight_once_lowered);
        drop(racer);
        assert!(bulkhead.try_acquire().is_err());
    });
}

#[test]
fn a_raised_limit_reaches_a_waiter_that_is_joining() {
    explore(|| {
        let bulkhead = Bulkhead::new("maps", 0);
        let waiter = bulkhead.acquire(1, Duration::MAX);
        let ((), permit) = race(move || bulkhead.set_limit(1), || block_on(waiter));
        assert!(permit.is_ok());
    });
}

#[test]
fn a_pool_lends_its_last_permit_once_and_is_repaid() {
    explore(|| {
        let pool = Pool::builder("all").partition("maps", 1).shared(1).build().unwrap();
        let (maps, guest) = (pool.bulkhead("maps").unwrap(), pool.guest("guest", 2));
        let own = maps.try_acquire().unwrap();
        let borrow_and_repay = move || {
            let second = maps.try_acquire();
            drop(own);
            second
        };
        let (second, lent) = race(borrow_and_repay, || guest.try_acquire());
        // Whichever call ends first, the one that is left holds the partition's own permit.
        assert!(second.is_ok() || lent.is_ok());
        assert_eq!(pool.snapshot().borrowed, usize::from(lent.is_ok()));
        assert_eq!(guest.try_acquire().is_ok(), lent.is_err());
        drop((second, lent));
        assert_eq!((pool.snapshot().borrowed, pool.snapshot().in_flight), (0, 0));
    });
}

#[test]
fn a_repaid_permit_reaches_a_waiter_in_another_partition() {
    explore(|| {
        let pool = Pool::builder("all").shared(1).build().unwrap();
        let borrowed = pool.guest("first", 1).try_acquire().unwrap();
        let waiter = pool.guest("second", 1).acquire(1, Duration::MAX);
        let ((), permit) = race(|| drop(borrowed), || block_on(waiter));
        assert_eq!((permit.is_ok(), pool.snapshot().borrowed), (true, 1));
    });
}

#[test]
fn a_parked_caller_is_woken_when_the_bulkhead_fills() {
    explore(|| {
        let bulkhead = Bulkhead::new("maps", 1);
        let service = BulkheadLayer::new(Boxed::new(), bulkhead.clone()).layer(Stuck);
        let (_permit, reason) = race(move || bulkhead.try_acquire(), || rejection(service));
        assert_eq!(reason, Reason::Full);
    });
}
