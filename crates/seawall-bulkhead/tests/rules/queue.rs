use std::time::Duration;

use seawall_bulkhead::internal::{Admission, Asking, Client, QueueLimits};
use seawall_bulkhead::{Acquire, Bulkhead};
use seawall_core::Reason;
use seawall_core::Scope;
use tokio::time::{Instant, advance};
use tokio_test::task::{Spawn, spawn};
use tokio_test::{assert_pending, assert_ready_err, assert_ready_ok};

use crate::fill;

const WAIT: Duration = Duration::from_millis(50);

fn wait(bulkhead: &Bulkhead) -> Spawn<Acquire> {
    let mut waiter = spawn(bulkhead.acquire(3, WAIT));
    assert_pending!(waiter.poll());
    waiter
}

#[tokio::test(start_paused = true)]
async fn the_line_is_served_in_order_and_nobody_jumps_it() {
    let bulkhead = Bulkhead::new("test", 1);
    let mut permit = bulkhead.acquire(3, WAIT).await.unwrap();
    let mut line = [(); 3].map(|()| wait(&bulkhead));
    for turn in 0..3 {
        drop(permit);
        assert!(bulkhead.try_acquire().is_err());
        assert!(line[turn].is_woken() && !line[turn + 1..].iter().any(Spawn::is_woken));
        permit = assert_ready_ok!(line[turn].poll());
    }
    drop(permit);
    assert_eq!(fill(&bulkhead).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_freed_permit_goes_to_the_line_whatever_its_length() {
    for length in 1..=3 {
        let bulkhead = Bulkhead::new("test", 1);
        let permit = fill(&bulkhead);
        let line: Vec<_> = (0..length).map(|_| wait(&bulkhead)).collect();
        drop(permit);
        assert!(line[0].is_woken() && bulkhead.try_acquire().is_err());
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_that_is_started_early_answers_at_once_or_holds_its_place() {
    let bulkhead = Bulkhead::new("test", 1);
    let (client, queue) = (Client::new(bulkhead.clone()), QueueLimits { length: 1, wait: WAIT });
    let [Admission::Admitted(permit), Admission::Queued(waits), Admission::Rejected(_)] =
        [(); 3].map(|()| client.enter(&Scope::new(), Asking::Finally, || queue))
    else {
        panic!("they were not admitted, queued and rejected in turn");
    };
    client.vacate(permit);
    assert_eq!(bulkhead.in_flight(), 1);
    client.vacate(waits.await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn the_line_is_bounded_in_length_and_in_wait() {
    let (bulkhead, start) = (Bulkhead::new("test", 0), Instant::now());
    let line = [(); 3].map(|()| wait(&bulkhead));
    for (length, wait) in [(3, WAIT), (0, WAIT), (9, Duration::ZERO)] {
        assert_eq!(
            assert_ready_err!(spawn(bulkhead.acquire(length, wait)).poll()).reason(),
            Reason::Full
        );
    }
    for waiter in line {
        assert_eq!(waiter.await.unwrap_err().reason(), Reason::QueueTimeout);
    }
    let snapshot = bulkhead.snapshot();
    assert_eq!(
        (snapshot.waiting, snapshot.rejected_full, snapshot.rejected_queue_timeout),
        (0, 3, 3)
    );
    assert_eq!(start.elapsed(), WAIT);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_leaves_passes_on_its_place_and_its_permit() {
    let bulkhead = Bulkhead::new("test", 1);
    let permit = fill(&bulkhead);
    let [first, second, mut third] = [(); 3].map(|()| wait(&bulkhead));
    drop(second);
    assert_eq!(bulkhead.snapshot().waiting, 2);
    drop(permit);
    drop(first);
    assert!(third.is_woken());
    drop(assert_ready_ok!(third.poll()));
    assert_eq!(bulkhead.in_flight(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_permit_that_comes_as_the_wait_ends_is_taken() {
    let bulkhead = Bulkhead::new("test", 1);
    let permit = fill(&bulkhead);
    let mut waiter = wait(&bulkhead);
    advance(WAIT).await;
    drop(permit);
    let _permit = assert_ready_ok!(waiter.poll());
    assert_eq!(bulkhead.in_flight(), 1);
}

#[tokio::test(start_paused = true)]
async fn waiters_follow_the_limit_up_and_down() {
    let bulkhead = Bulkhead::new("test", 2);
    let mut permits = fill(&bulkhead);
    let line = [(); 3].map(|()| wait(&bulkhead));
    bulkhead.set_limit(1);
    permits.pop();
    assert_eq!(line.each_ref().map(Spawn::is_woken), [false; 3]);
    bulkhead.set_limit(3);
    assert_eq!(line.each_ref().map(Spawn::is_woken), [true, true, false]);
}

#[tokio::test(start_paused = true)]
async fn the_longest_wait_never_ends() {
    let bulkhead = Bulkhead::new("test", 0);
    let mut waiter = spawn(bulkhead.acquire(usize::MAX, Duration::MAX));
    assert_pending!(waiter.poll());
    advance(Duration::from_secs(365 * 24 * 60 * 60)).await;
    assert_pending!(waiter.poll());
}
