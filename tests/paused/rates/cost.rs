//! A rate of cost, and settling what a call truly cost.

use seawall::{Charge, HttpClient, Retries};
use seawall_tests::{Backend, Do, Logs, feed, ms, secs, text};
use tower::{Layer, ServiceExt, service_fn};
use tracing::Level;

use super::*;

fn tokens() -> DownstreamBuilder {
    Downstream::builder("llm").cost_rate(Rate::per_second(100)).queue(1_000, HOUR)
}

fn available(llm: &Downstream) -> f64 {
    llm.snapshot().rate.unwrap().cost.unwrap().available.round()
}

async fn charge(llm: &Downstream, cost: u64) -> Charge {
    let call = llm.call(Boxed::new(), async || Ok::<_, BoxError>(())).cost(cost);
    call.with_attempts().await.1.charge().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_large_call_is_not_starved_by_small_ones() {
    let (llm, sent) = (tokens().build().unwrap(), Sent::new());
    let _first = sent.call(&llm, 100);
    let large = sent.call(&llm, 90);
    while !large.is_finished() {
        sent.call(&llm, 1);
        sleep(ms(5)).await;
    }
    assert_eq!(sent.all()[..2], [(0, 100), (900, 90)]);
}

#[tokio::test(start_paused = true)]
async fn a_cost_above_the_burst_goes_when_the_bucket_is_full_and_leaves_a_debt() {
    let (llm, sent) = (tokens().build().unwrap(), Sent::new());
    assert_eq!(endings([50, 300, 10].map(|cost| sent.call(&llm, cost))).await, [None; 3]);
    assert_eq!(sent.all(), [(0, 50), (500, 300), (2_600, 10)]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_no_refund_could_help_in_time_does_not_hold_up_the_line() {
    let (llm, sent) = (tokens().queue(9, ms(100)).build().unwrap(), Sent::new());
    assert_eq!(
        endings([50, 100, 1].map(|cost| sent.call(&llm, cost))).await,
        [None, LIMITED, None]
    );
    assert_eq!(sent.times(), [0, 0]);
}

#[tokio::test(start_paused = true)]
async fn no_debt_is_over_a_days_worth_and_a_higher_rate_pays_it_sooner() {
    let llm = tokens().build().unwrap();
    charge(&llm, u64::MAX).await;
    sleep(12 * HOUR).await;
    llm.set_cost_rate(Rate::per_second(1_200)).unwrap();
    sleep(HOUR).await;
    assert_eq!(available(&llm), 0.0);
}

#[tokio::test(start_paused = true)]
async fn settling_lower_lets_a_waiter_go_and_settling_higher_makes_the_next_wait() {
    let (llm, sent) = (tokens().build().unwrap(), Sent::new());
    let charge = charge(&llm, 100).await;
    let waiter = sent.call(&llm, 80);
    sleep(ms(100)).await;
    charge.settle(30);
    waiter.await.unwrap().unwrap();
    [130, 230, 230].into_iter().for_each(|total| charge.settle(total));
    sent.call(&llm, 0).await.unwrap().unwrap();
    assert_eq!((sent.times(), charge.cost()), (vec![100, 2_100], 230));
}

#[tokio::test(start_paused = true)]
async fn a_refund_that_would_have_spilled_is_not_given() {
    let llm = tokens().build().unwrap();
    let early = charge(&llm, 100).await;
    sleep(ms(700)).await;
    charge(&llm, 70).await;
    early.settle(0);
    assert_eq!(available(&llm), 30.0);
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_high_estimates_is_nearly_all_refunded() {
    let llm = Downstream::builder("llm").cost_rate(Rate::per(100_000, HOUR)).build().unwrap();
    let charges = futures::future::join_all((0..1_000).map(|_| charge(&llm, 100))).await;
    charges.iter().for_each(|charge| charge.settle(10));
    assert!((85_000.0..=90_000.0).contains(&available(&llm)), "{}", available(&llm));
}

#[tokio::test(start_paused = true)]
async fn a_response_carries_its_charge_to_the_end_of_its_stream() {
    let llm = tokens().idle_timeout(secs(5)).build().unwrap();
    let provider = service_fn(async |_: http::Request<String>| {
        let (feed, body) = feed();
        feed.data("40");
        Ok::<_, BoxError>(http::Response::new(body))
    });
    let layer =
        llm.layer(HttpClient::new()).cost(|it: &http::Request<String>| it.body().len() as u64);
    let response = layer.layer(provider).oneshot(http::Request::new("x".repeat(70))).await.unwrap();
    let charge = response.extensions().get::<Charge>().unwrap().clone();
    assert_eq!(available(&llm), 30.0);
    charge.settle(text(response).await.unwrap().parse().unwrap());
    assert_eq!(available(&llm), 60.0);
}

#[tokio::test(start_paused = true)]
async fn every_attempt_is_charged_its_cost() {
    let llm = tokens().cost_rate(Rate::per(100, HOUR)).retry(Retries::new()).build().unwrap();
    let layer = llm.layer(Boxed::new()).cost(|_: &Do| 20).replay_with(|&it| Some(it));
    layer.layer(Backend::default()).oneshot(Do::ERR).await.unwrap_err();
    assert_eq!(available(&llm), 40.0);
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_can_have_no_effect_is_logged_once() {
    let (logs, sent) = (Logs::capture(Level::WARN), Sent::new());
    let (plain, llm) =
        (Downstream::new("plain"), tokens().follow_rate_headers(true).build().unwrap());
    for _ in 0..2 {
        sent.call(&plain, 1).await.unwrap().unwrap();
        llm.layer(Boxed::new()).layer(Backend::default()).oneshot(Do::OK).await.unwrap();
    }
    for advice in ["`cost` has no", "`cost_rate` charges", "`follow_rate_headers` has no"] {
        assert_eq!(logs.text().matches(advice).count(), 1, "{}", logs.text());
    }
}

#[tokio::test(start_paused = true)]
async fn charges_are_equal_only_if_they_are_for_one_attempt() {
    let llm = tokens().build().unwrap();
    let (first, second) = (charge(&llm, 1).await, charge(&llm, 1).await);
    assert_eq!([first == first.clone(), first == second], [true, false]);
}
