//! The order of every kind of queue.

use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};
use seawall::Priority::{self, Critical, High, Low, Normal};
use seawall::{BoxError, Boxed, Bulkhead, BulkheadLayer, Downstream, Reason, Scope};
use seawall_tests::{HOUR, ms, reason};
use tokio::time::sleep;
use tower::{Layer, Service, service_fn};

type Call = BoxFuture<'static, Result<(), BoxError>>;

/// Every way into a queue, each with the scope put on before and after the call is made.
const WAYS: usize = 6;

/// Has calls arrive in turn at a queue of `length`, and then lets them through. Returns the numbers of
/// those that were served, in order.
async fn served(way: usize, length: usize, priorities: &[Priority]) -> Vec<usize> {
    let (bulkhead, order) = (Bulkhead::new("maps", 1), Arc::new(Mutex::new(Vec::new())));
    let maps = Downstream::builder("maps").bulkhead(bulkhead.clone()).queue(length, HOUR);
    let (maps, log) = (maps.build().unwrap(), Arc::clone(&order));
    let work = move |number| {
        let log = Arc::clone(&log);
        async move {
            log.lock().unwrap().push(number);
            Ok::<_, BoxError>(())
        }
    };
    let start = |number| -> Call {
        let (queue, work) = (BulkheadLayer::new(Boxed::new(), bulkhead.clone()), work.clone());
        match way / 2 {
            0 => maps.layer(Boxed::new()).layer(service_fn(work)).call(number).boxed(),
            1 => queue.queue(length, HOUR).layer(service_fn(work)).call(number).boxed(),
            _ => (bulkhead.acquire(length, HOUR))
                .then(async move |permit| work(permit.map(|_| number)?).await)
                .boxed(),
        }
    };

    let (held, mut calls) = (bulkhead.try_acquire().unwrap(), Vec::new());
    for (number, &priority) in priorities.iter().enumerate() {
        let (scope, mut call) = (Scope::new().priority(priority), None);
        if way % 2 == 1 {
            scope.run(async { call = Some(start(number)) }).await;
        }
        calls.push(tokio::spawn(scope.run(call.unwrap_or_else(|| start(number)))));
        sleep(ms(1)).await;
        assert!(bulkhead.snapshot().waiting <= length);
    }
    drop(held);
    let results = join_all(calls).await.into_iter().map(Result::unwrap);
    let shed =
        results.filter(Result::is_err).inspect(|it| assert_eq!(reason(it), Some(Reason::Full)));
    let (shed, after) = (shed.count() as u64, bulkhead.snapshot());
    assert_eq!((after.rejected_full, after.in_flight, after.waiting), (shed, 0, 0));
    order.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn the_highest_priority_is_served_first_and_one_priority_in_order() {
    for way in 0..WAYS {
        let order = served(way, 9, &[Low, Normal, Critical, Low, High, Normal, Critical]).await;
        assert_eq!(order, [2, 6, 4, 1, 5, 0, 3], "way {way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_displaces_the_newest_waiter_of_the_lowest_priority_and_no_equal() {
    for way in 0..WAYS {
        assert_eq!(served(way, 3, &[Low, Low, Normal, High]).await, [3, 2, 0], "way {way}");
        assert_eq!(served(way, 2, &[Low, Low, Low]).await, [0, 1], "way {way}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_queue_keeps_the_best_of_any_arrivals() {
    let mut rng = fastrand::Rng::with_seed(1);
    for way in (0..WAYS).cycle().take(300) {
        let length = rng.usize(1..8);
        let priorities: Vec<_> =
            (0..rng.usize(1..20)).map(|_| Priority::ALL[rng.usize(..4)]).collect();
        let mut best: Vec<_> = (0..priorities.len()).collect();
        best.sort_by_key(|&number| std::cmp::Reverse(priorities[number]));
        best.truncate(length);
        assert_eq!(served(way, length, &priorities).await, best, "way {way}: {priorities:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_with_no_scope_displaces_a_low_one() {
    let maps = Downstream::builder("maps").limit(1).queue(1, HOUR).build().unwrap();
    let held = maps.bulkhead().try_acquire().unwrap();
    let mut service = maps.layer(Boxed::new()).layer(service_fn(async |()| Ok::<_, BoxError>(())));
    let low = tokio::spawn(Scope::new().priority(Low).run(service.call(())));
    sleep(ms(1)).await;
    let normal = tokio::spawn(service.call(()));
    assert_eq!(reason(&low.await.unwrap()), Some(Reason::Full));
    drop(held);
    normal.await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn with_no_queue_a_downstream_lets_a_few_urgent_calls_wait_briefly() {
    for (held_for, last) in [(50, None), (200, Some(Reason::QueueTimeout))] {
        let maps = Downstream::builder("maps").limit(20).build().unwrap();
        let call = |priority, millis| {
            let work = sleep(ms(millis)).map(Ok::<_, BoxError>);
            Scope::new().priority(priority).run(maps.run(Boxed::new(), work))
        };
        let flood = (0..20).map(|_| call(Low, held_for));
        let more = [Normal, High, Critical, Critical, High].map(|priority| call(priority, 1));
        let reasons: Vec<_> = join_all(flood.chain(more)).await[20..].iter().map(reason).collect();
        let full = Some(Reason::Full);
        assert_eq!(reasons, [full, full, last, last, full]);
    }
}
