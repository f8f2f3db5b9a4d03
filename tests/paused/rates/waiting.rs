//! A downstream's own rate of calls, and the line for it.

use std::pin::pin;
use std::task::{Context, Wake, Waker};

use futures::{FutureExt, poll};
use seawall::{Hedge, Outcome, Override, Rejected, Retries, Trip};
use seawall_tests::{Backend, Do, ms, record, results, secs};
use tower::{Layer, Service, ServiceExt};

use super::*;

const ONE_A_SECOND: Rate = Rate::per_second(1);

fn queueing(length: usize) -> Downstream {
    metered(ONE_A_SECOND).queue(length, secs(60)).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn with_no_queue_what_is_over_the_burst_is_rejected_and_told_when_to_come_back() {
    let (llm, sent) = (metered(Rate::per_second(4).burst(2)).build().unwrap(), Sent::new());
    assert_eq!(endings([(); 3].map(|()| sent.call(&llm, 0))).await, [None, None, LIMITED]);
    let rejected = Rejected::find(&*sent.call(&llm, 0).await.unwrap().unwrap_err()).unwrap();
    sleep(rejected.retry_after().unwrap()).await;
    assert_eq!(endings([(); 2].map(|()| sent.call(&llm, 0))).await, [None, LIMITED]);
    assert_eq!((sent.times(), llm.totals().rejected()), (vec![0, 0, 250], 3));
}

#[tokio::test(start_paused = true)]
async fn a_wait_holds_no_permit_is_outside_the_timeout_and_is_nobodys_failure() {
    let llm = metered(ONE_A_SECOND).limit(1).timeout(ms(50)).queue(9, secs(9)).build().unwrap();
    let sent = Sent::new();
    let calls = [(); 4].map(|()| sent.call_in(Scope::new(), &llm, 0, ms(40)));
    sleep(ms(500)).await;
    let now = llm.snapshot();
    assert_eq!(
        (now.bulkhead.in_flight, now.bulkhead.waiting, now.rate.unwrap().waiting),
        (0, 0, 3)
    );
    assert_eq!(endings(calls).await, [None; 4]);
    assert_eq!((sent.times(), results(llm.breaker())), (vec![0, 1_000, 2_000, 3_000], (4, 0)));
}

#[tokio::test(start_paused = true)]
async fn the_highest_priority_goes_first_and_displaces_the_newest_of_the_lowest() {
    use Priority::{Critical, Low, Normal};
    let (llm, sent) = (queueing(3), Sent::new());
    let asks = [(Low, 0), (Low, 1), (Low, 2), (Normal, 3), (Critical, 4), (Low, 5)];
    let calls = asks.map(|(priority, tag)| sent.call_as(priority, &llm, tag));
    assert_eq!(endings(calls).await, [None, None, LIMITED, None, None, LIMITED]);
    assert_eq!(sent.all(), [(0, 0), (1_000, 4), (2_000, 3), (3_000, 1)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_whose_turn_would_come_too_late_is_rejected_at_once() {
    let (llm, sent) = (metered(ONE_A_SECOND).queue(9, ms(2_500)).build().unwrap(), Sent::new());
    let [first, second] = [(); 2].map(|()| sent.call(&llm, 0));
    let hurried = sent.call_in(Scope::new().timeout(ms(1_500)), &llm, 0, ms(0));
    let [third, fourth] = [(); 2].map(|()| sent.call(&llm, 0));
    assert_eq!((endings([hurried, fourth]).await, sent.0.elapsed()), ([LIMITED; 2], ms(0)));
    assert_eq!(endings([first, second, third]).await, [None; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_overtaken_leaves_at_its_deadline_or_the_queues() {
    let llm = Downstream::builder("llm").cost_rate(ONE_A_SECOND).queue(9, ms(2_500));
    let (llm, sent) = (llm.build().unwrap(), Sent::new());
    let first = llm.call(Boxed::new(), async || Ok::<_, BoxError>(())).cost(1);
    let _may_be_refunded = first.with_attempts().await;
    let hurried = sent.call_in(Scope::new().timeout(ms(1_500)), &llm, 1, ms(0));
    let patient = sent.call(&llm, 1);
    let _urgent = [(); 2].map(|()| sent.call_as(Priority::High, &llm, 1));
    let late = [Some(Reason::DeadlinePassed)];
    assert_eq!((endings([hurried]).await, sent.0.elapsed()), (late, ms(1_500)));
    assert_eq!((endings([patient]).await, sent.0.elapsed()), ([LIMITED], ms(2_500)));
}

#[tokio::test(start_paused = true)]
async fn calls_that_queued_for_a_permit_do_not_leave_together_after_a_stall() {
    let (llm, sent) =
        (metered(ONE_A_SECOND).limit(1).queue(9, secs(60)).build().unwrap(), Sent::new());
    let _stalled = sent.call_in(Scope::new(), &llm, 0, secs(10));
    assert_eq!(endings([1, 2, 3, 4].map(|tag| sent.call(&llm, tag))).await, [None; 4]);
    assert_eq!(sent.all(), [(0, 0), (10_000, 1), (11_000, 2), (12_000, 3), (13_000, 4)]);
}

#[tokio::test(start_paused = true)]
async fn the_waits_for_rate_and_for_a_permit_share_one_bound() {
    let (llm, sent) =
        (metered(ONE_A_SECOND).limit(1).queue(9, secs(3)).build().unwrap(), Sent::new());
    let _stalled = sent.call_in(Scope::new(), &llm, 0, secs(10));
    let ending = endings([sent.call(&llm, 0)]).await;
    assert_eq!((ending, sent.0.elapsed()), ([Some(Reason::QueueTimeout)], secs(3)));
}

#[tokio::test(start_paused = true)]
async fn waiters_are_rejected_the_moment_that_the_breaker_opens() {
    let llm =
        metered(Rate::per_minute(1)).queue(9, HOUR).breaker(|it| it.trip(Trip::consecutive(1)));
    let (llm, sent) = (llm.build().unwrap(), Sent::new());
    let calls = [(); 3].map(|()| sent.call(&llm, 0));
    sleep(ms(300)).await;
    record(llm.breaker(), Outcome::Failure);
    assert_eq!(endings(calls).await, [None, Some(Reason::Open), Some(Reason::Open)]);
    assert_eq!(sent.0.elapsed(), ms(300));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_never_sent_pays_nothing() {
    let llm = metered(Rate::per(2, HOUR)).cost_rate(Rate::per(20, HOUR)).limit(1).build().unwrap();
    let layer = llm.layer(Boxed::new()).cost(|_: &Do| 10);
    let mut client = layer.layer(Backend::default());
    drop(client.call(Do::OK));

    let permit = llm.bulkhead().try_acquire().unwrap();
    assert_eq!(reason(&client.call(Do::OK).await), Some(Reason::Full));
    drop(permit);

    llm.set_override(Override::Open, HOUR);
    assert_eq!(reason(&client.call(Do::OK).await), Some(Reason::Open));
    llm.clear_override();

    let refuse = |_| async { Err::<(), BoxError>(Rejected::new("inner", Reason::Full).into()) };
    assert!(layer.layer(tower::service_fn(refuse)).oneshot(Do::OK).await.is_err());

    let (unready, mut handle) = tower_test::mock::pair::<Do, ()>();
    handle.allow(0);
    assert!(layer.layer(unready).oneshot(Do::OK).now_or_never().is_none());

    let rate = llm.snapshot().rate.unwrap();
    assert_eq!((rate.calls.unwrap().available, rate.cost.unwrap().available), (2.0, 20.0));
    assert!(client.call(Do::Hang).now_or_never().is_none());
    let rate = llm.snapshot().rate.unwrap();
    assert_eq!((rate.calls.unwrap().available, rate.cost.unwrap().available), (1.0, 10.0));
}

#[tokio::test(start_paused = true)]
async fn a_late_refund_cannot_add_to_the_burst() {
    let (llm, sent) = (metered(ONE_A_SECOND).build().unwrap(), Sent::new());
    let (unready, mut handle) = tower_test::mock::pair::<Do, ()>();
    handle.allow(0);
    let mut stuck = Box::pin(llm.layer(Boxed::new()).layer(unready).oneshot(Do::OK));
    assert!(poll!(&mut stuck).is_pending());
    sleep(secs(5)).await;
    assert_eq!(endings([sent.call(&llm, 0)]).await, [None]);
    drop(stuck);
    assert_eq!(endings([sent.call(&llm, 0)]).await, [LIMITED]);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_leaves_passes_its_turn_on() {
    let (llm, sent) = (queueing(9), Sent::new());
    let [_, leaver, last] = [0, 1, 2].map(|tag| sent.call(&llm, tag));
    sleep(ms(700)).await;
    leaver.abort();
    assert_eq!((endings([last]).await, sent.all()), ([None], vec![(0, 0), (1_000, 2)]));
    assert_eq!(llm.snapshot().rate.unwrap().waiting, 0);
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_nobody_polls_holds_the_line_only_briefly_and_keeps_its_place() {
    let (llm, sent) = (queueing(9), Sent::new());
    sent.call(&llm, 0).await.unwrap().unwrap();
    let mut neglected = Box::pin(llm.run(Boxed::new(), async {
        sent.note(1);
        Ok::<_, BoxError>(())
    }));
    assert!(poll!(&mut neglected).is_pending());
    let [second, third] = [2, 3].map(|tag| sent.call(&llm, tag));
    second.await.unwrap().unwrap();
    neglected.await.unwrap();
    third.await.unwrap().unwrap();
    assert_eq!(sent.all(), [(0, 0), (1_250, 2), (2_250, 1), (3_250, 3)]);
}

#[tokio::test(start_paused = true)]
async fn each_retry_is_charged_and_one_that_is_refused_leaves_the_last_failure() {
    let llm = metered(Rate::per(2, HOUR)).retry(Retries::new().attempts(6)).build().unwrap();
    let backend = Backend::default();
    let client = llm.layer(Boxed::new()).replay_with(|&it: &Do| Some(it)).layer(backend.clone());
    let error = client.oneshot(Do::ERR).await.unwrap_err();
    assert_eq!((backend.calls(), error.to_string()), (2, "backend failed".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_is_charged_and_never_waits() {
    let llm = metered(Rate::per(3, secs(30))).queue(9, HOUR).hedge(Hedge::new().after(ms(10)));
    let (llm, backend) = (llm.build().unwrap(), Backend::default());
    for _ in 0..2 {
        let attempt = || backend.clone().oneshot(Do::Succeed(secs(1)));
        llm.call_hedged(Boxed::new(), attempt).await.unwrap();
    }
    let now = llm.snapshot();
    assert_eq!(
        (backend.calls(), now.hedges, now.rejected_rate_limited, now.bulkhead.in_flight),
        (3, 1, 0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_of_rate_reaches_those_who_wait() {
    let (llm, sent) = (queueing(9), Sent::new());
    let calls = [(); 5].map(|()| sent.call(&llm, 0));
    sleep(ms(500)).await;
    llm.set_rate(Rate::per_second(10).burst(1)).unwrap();
    sleep(ms(200)).await;
    llm.set_rate(None).unwrap();
    assert_eq!((endings(calls).await, sent.times()), ([None; 5], vec![0, 550, 650, 700, 700]));
    assert_eq!(llm.snapshot().rate, None);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_sends_at_once_and_counts_what_the_queue_could_not_have_held() {
    let (llm, sent) =
        (metered(ONE_A_SECOND).queue(2, HOUR).shadow(true).build().unwrap(), Sent::new());
    assert_eq!(endings([(); 5].map(|()| sent.call(&llm, 0))).await, [None; 5]);
    assert_eq!(
        (sent.times(), llm.totals().shadowed_rate_limited, llm.totals().rejected()),
        (vec![0; 5], 2, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_only_shadow_mode_let_through_gets_no_refund() {
    let llm = metered(ONE_A_SECOND).shadow(true).build().unwrap();
    Sent::new().call(&llm, 0).await.unwrap().unwrap();
    let (unready, mut handle) = tower_test::mock::pair::<Do, ()>();
    handle.allow(0);
    assert!(llm.layer(Boxed::new()).layer(unready).oneshot(Do::OK).now_or_never().is_none());
    assert_eq!(llm.snapshot().rate.unwrap().calls.unwrap().available, 0.0);
}

#[tokio::test(start_paused = true)]
async fn going_into_shadow_mode_lets_the_waiters_go() {
    let (llm, sent) = (queueing(9), Sent::new());
    let calls = [(); 3].map(|()| sent.call(&llm, 0));
    sleep(ms(100)).await;
    llm.set_shadow(true);
    assert_eq!((endings(calls).await, sent.times()), ([None; 3], vec![0, 100, 100]));
}

/// Runs a closure when it is woken.
struct OnWake<F>(F);

impl<F: Fn() + Send + Sync> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        (self.0)();
    }
}

/// How a call ends if `change` is made after it has looked at its downstream, and before it is there to be told.
/// The waiter that it displaces is woken in just that gap.
async fn racing(change: fn(&Downstream)) -> Option<Reason> {
    let (llm, sent) = (metered(Rate::per_minute(1)).queue(2, HOUR).build().unwrap(), Sent::new());
    let _spender_and_first = [(); 2].map(|()| sent.call_as(Priority::Critical, &llm, 0));
    sleep(ms(100)).await;
    let changed = llm.clone();
    let waker = Waker::from(Arc::new(OnWake(move || change(&changed))));
    let mut displaced = pin!(llm.run(Boxed::new(), async { Ok::<_, BoxError>(()) }));
    assert!(displaced.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());

    let newcomer = llm.run(Boxed::new(), async { Ok::<_, BoxError>(()) });
    let result = Scope::new().priority(Priority::High).run(newcomer).now_or_never();
    reason(&result.expect("it ends at its first poll"))
}

#[tokio::test(start_paused = true)]
async fn a_call_that_joins_the_line_as_the_breaker_opens_or_shadow_mode_begins_does_not_wait() {
    let open = racing(|llm| llm.set_override(Override::Open, HOUR)).await;
    assert_eq!(open, Some(Reason::Open));
    assert_eq!(racing(|llm| llm.set_shadow(true)).await, None);
}
