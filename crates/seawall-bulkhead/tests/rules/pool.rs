use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use seawall_bulkhead::{Acquire, Bulkhead, Pool};
use tokio_test::task::{Spawn, spawn};
use tokio_test::{assert_pending, assert_ready_ok};

use crate::fill;

/// Floors of 2 and 3, a ceiling of 4 on the first, and 4 shared.
fn pool() -> (Pool, Bulkhead, Bulkhead) {
    let pool = Pool::builder("test").partition_with_ceiling("a", 2, 4).partition("b", 3);
    let pool = pool.shared(4).build().unwrap();
    let [a, b] = ["a", "b"].map(|name| pool.bulkhead(name).unwrap());
    (pool, a, b)
}

fn wait(bulkhead: &Bulkhead) -> Spawn<Acquire> {
    let mut waiter = spawn(bulkhead.acquire(100, Duration::MAX));
    assert_pending!(waiter.poll());
    waiter
}

#[test]
fn a_partition_gets_its_floor_whatever_the_others_hold() {
    let (pool, a, b) = pool();
    let held = fill(&b);
    assert_eq!((held.len(), fill(&a).len()), (7, 2));
    drop(held);
    let held = fill(&a);
    assert_eq!((held.len(), fill(&b).len()), (4, 5));
    assert_eq!((a.limit(), b.limit(), pool.bulkhead("c").is_none()), (4, 7, true));
    let snapshot = pool.snapshot();
    assert_eq!(
        (snapshot.limit, snapshot.shared, snapshot.borrowed, snapshot.in_flight),
        (9, 4, 2, 4)
    );
}

#[test]
fn borrowed_permits_are_repaid_first() {
    let (_pool, a, b) = pool();
    let mut held = fill(&b);
    drop(held.remove(0));
    assert_eq!(fill(&a).len(), 3);
}

#[test]
fn a_guest_has_a_ceiling_and_no_floor() {
    let (pool, _, b) = pool();
    let guest = pool.guest("tenant", 3);
    let held = fill(&guest);
    assert_eq!((held.len(), pool.snapshot().in_flight, fill(&b).len()), (3, 3, 4));
    drop(held);
    let _all = fill(&b);
    assert_eq!(guest.try_acquire().unwrap_err().name(), "tenant");
}

#[test]
fn partitions_take_turns_at_freed_shared_permits() {
    let (pool, _, b) = pool();
    let mut held = fill(&b);
    let guests = ["one", "two"].map(|name| pool.guest(name, 9));
    let mut crowd: Vec<_> = (0..50).map(|_| wait(&b)).collect();
    let mut lone = guests.each_ref().map(wait);

    for waiter in [&mut crowd[0]].into_iter().chain(&mut lone) {
        assert!(!waiter.is_woken());
        drop(held.remove(0));
        held.push(assert_ready_ok!(waiter.poll()));
    }
    assert!(!crowd[1].is_woken());
}

#[test]
fn a_waiter_at_its_ceiling_neither_blocks_others_nor_is_forgotten() {
    let (_pool, a, b) = pool();
    let (mut held_by_a, mut held_by_b) = (fill(&a), fill(&b));
    let (mut capped, mut other) = (wait(&a), wait(&b));

    held_by_b.pop();
    let _permit = assert_ready_ok!(other.poll());
    assert_pending!(capped.poll());
    held_by_a.pop();
    let _permit = assert_ready_ok!(capped.poll());
}

#[test]
fn a_smaller_shared_part_cancels_nothing_and_spares_the_floors() {
    let (pool, a, b) = pool();
    let mut held = fill(&b);
    pool.set_shared(1).unwrap();
    held.truncate(4);
    assert_eq!((fill(&a).len(), fill(&b).len()), (2, 0));
    held.truncate(3);
    assert_eq!(fill(&a).len(), 3);

    held.extend(fill(&b));
    let line = [wait(&b), wait(&b)];
    pool.set_shared(2).unwrap();
    assert_eq!(line.each_ref().map(Spawn::is_woken), [true, false]);
}

#[test]
fn calls_above_a_lowered_floor_count_as_borrowed() {
    let (pool, a, b) = pool();
    let mut held = fill(&b);
    pool.set_floor("b", 1).unwrap();
    held.truncate(5);
    assert_eq!((pool.snapshot().borrowed, fill(&a).len()), (4, 2));

    let _floor = fill(&a);
    let waiter = wait(&a);
    pool.set_floor("b", 2).unwrap();
    assert!(waiter.is_woken());
    drop((waiter, held));
    assert_eq!((pool.snapshot().borrowed, fill(&b).len()), (0, 6));
}

#[test]
fn set_limit_caps_a_partition_even_below_its_floor() {
    let (_pool, _, b) = pool();
    for limit in [5, 1, 7] {
        b.set_limit(limit);
        assert_eq!((b.limit(), fill(&b).len()), (limit, limit));
    }
}

#[test]
fn a_bad_pool_or_resize_is_refused_by_name() {
    let (new, (pool, ..)) = (|| Pool::builder("test"), pool());
    for (error, field) in [
        (new().build().err(), "shared"),
        (new().partition("a", 0).build().err(), "shared"),
        (new().partition("a", 1).partition("a", 2).build().err(), "partition"),
        (new().partition_with_ceiling("a", 2, 1).build().err(), "ceiling"),
        (new().partition("a", usize::MAX).partition("b", 1).build().err(), "shared"),
        (pool.set_shared(usize::MAX).err(), "shared"),
        (pool.set_floor("a", 5).err(), "floor"),
        (pool.set_floor("b", usize::MAX - 5).err(), "floor"),
        (pool.set_floor("c", 1).err(), "partition"),
    ] {
        assert_eq!(error.unwrap().field(), field);
    }
    assert_eq!(pool.snapshot().limit, 9);
    pool.set_floor("b", usize::MAX - 6).unwrap();
}

#[test]
fn threads_never_exceed_the_total_or_deny_a_floor() {
    let names = ["a", "b", "c", "d"];
    let pool = names.iter().fold(Pool::builder("test"), |pool, name| pool.partition(name, 1));
    let (pool, held) = (pool.shared(2).build().unwrap(), AtomicUsize::new(0));
    let partitions = pool.partitions();
    assert_eq!(partitions.iter().map(Bulkhead::name).collect::<Vec<_>>(), names);
    std::thread::scope(|scope| {
        for bulkhead in &partitions {
            scope.spawn(|| {
                for _ in 0..20_000 {
                    let permits = fill(bulkhead);
                    let now = held.fetch_add(permits.len(), Ordering::SeqCst) + permits.len();
                    assert!(!permits.is_empty() && now <= 6, "{} of {now}", permits.len());
                    held.fetch_sub(permits.len(), Ordering::SeqCst);
                }
            });
        }
    });
    assert_eq!((pool.snapshot().in_flight, fill(&pool.guest("last", 9)).len()), (0, 2));
}

#[test]
fn a_pool_and_a_bulkhead_print_their_names() {
    let (pool, a, _) = pool();
    assert_eq!(
        format!("{pool:?} {a:?}"),
        r#"Pool { name: "test", .. } Bulkhead { name: "a", .. }"#
    );
}
