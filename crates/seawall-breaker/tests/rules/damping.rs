//! `Trip::damped`: its rules, and what they come to under errors drawn at random.

use std::collections::BTreeMap;
use std::time::Duration;

use seawall_breaker::{CircuitBreaker, Cooldown, State, Trip, Window};
use seawall_core::{Outcome, Verdict};
use tokio::time::{Instant, advance};

use crate::{F, S, ms, pass, record};

/// The default's rules, written out.
const PLAIN: Trip =
    Trip::rate(0.5, Window::calls(100)).or_consecutive(5).sustained(Duration::from_millis(250));

fn breaker(trip: Trip) -> CircuitBreaker {
    let cooldown = Cooldown::backoff(ms(1_000), ms(8_000));
    CircuitBreaker::builder("test").trip(trip).cooldown(cooldown).build().unwrap()
}

/// The calls, a second apart, until it opens. It gives up at 1,000.
async fn opens_after(breaker: &CircuitBreaker, outcomes: &[Outcome]) -> usize {
    for (&outcome, calls) in outcomes.iter().cycle().zip(1..1_000) {
        record(breaker, 1, outcome);
        if breaker.state() == State::Open {
            return calls;
        }
        pass(1_000).await;
    }
    1_000
}

/// One that has opened, and that a trial of this many milliseconds has just closed.
async fn closed_lately(trip: Trip, trial: u64) -> CircuitBreaker {
    let breaker = breaker(trip);
    opens_after(&breaker, &[F]).await;
    pass(1_000).await;
    let mut permit = breaker.try_acquire().unwrap();
    pass(trial).await;
    permit.record(S);
    breaker
}

#[tokio::test(start_paused = true)]
async fn only_the_unchanged_default_is_damped_unless_it_is_said() {
    for (trip, is_damped) in [
        (Trip::default(), true),
        (Trip::default().min_calls(100), true),
        (Trip::default().or_consecutive(6), false),
        (Trip::default().or_consecutive(6).damped(true), true),
        (Trip::default().damped(false), false),
        (PLAIN, false),
        (PLAIN.damped(true), true),
    ] {
        assert_eq!(opens_after(&breaker(trip), &[S, F]).await, 102, "{trip:?}");
        let again = opens_after(&closed_lately(trip, 0).await, &[S, F]).await;
        assert_eq!(again, if is_damped { 1_000 } else { 102 }, "{trip:?}");
    }
    let no_window = CircuitBreaker::builder("test").trip(Trip::consecutive(3).damped(true));
    assert_eq!(no_window.build().unwrap_err().field(), "damped");
}

#[tokio::test(start_paused = true)]
async fn three_failures_in_four_still_open_it() {
    let breaker = closed_lately(Trip::default(), 0).await;
    assert_eq!(opens_after(&breaker, &[S, F, F]).await, 1_000);
    assert!(opens_after(&breaker, &[S, F, F, F]).await <= 102);
}

#[tokio::test(start_paused = true)]
async fn a_healthy_window_or_a_reset_ends_it() {
    for (failures, is_over) in [(10, true), (11, false)] {
        let breaker = closed_lately(Trip::default(), 0).await;
        record(&breaker, 100 - failures, S);
        record(&breaker, failures, F);
        assert_eq!(opens_after(&breaker, &[S, F]).await < 1_000, is_over);
    }
    let breaker = closed_lately(Trip::default(), 0).await;
    breaker.reset();
    assert_eq!(opens_after(&breaker, &[S, F]).await, 102);
}

#[tokio::test(start_paused = true)]
async fn a_streak_among_errors_must_be_longer_and_costs_less() {
    for (before, streak, cooldowns) in [(S, 6, [1_000, 2_000, 4_000]), (F, 7, [250, 500, 1_000])] {
        let breaker = closed_lately(Trip::default(), 0).await;
        [S, before, S, S].into_iter().for_each(|outcome| record(&breaker, 1, outcome));
        assert_eq!(opens_after(&breaker, &[F]).await, streak);
        for cooldown in cooldowns {
            assert_eq!(breaker.snapshot().retry_after, Some(ms(cooldown)));
            pass(cooldown).await;
            record(&breaker, 1, F);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_fixed_cooldown_stays_fixed() {
    let breaker = crate::builder(Trip::default()).build().unwrap();
    opens_after(&breaker, &[F]).await;
    pass(5_000).await;
    [S, S, F, S].into_iter().for_each(|outcome| record(&breaker, 1, outcome));
    assert_eq!(opens_after(&breaker, &[F]).await, 7);
    assert_eq!(breaker.snapshot().retry_after, Some(ms(5_000)));
}

#[tokio::test(start_paused = true)]
async fn errors_wait_for_the_first_answers_and_timeouts_do_not() {
    for (verdict, opens_at) in [(F.into(), 2_250), (Verdict::TIMEOUT, 250)] {
        let breaker = closed_lately(Trip::default(), 1_000).await;
        let closed = Instant::now();
        record(&breaker, 5, verdict);
        while breaker.state() == State::Closed {
            pass(50).await;
            _ = breaker.try_acquire().map(|mut permit| permit.record(verdict));
        }
        assert_eq!(closed.elapsed(), ms(opens_at));
    }
}

/// Calls that come at random. Errors come back at once, and answers take about `latency`.
struct Traffic {
    breaker: CircuitBreaker,
    rng: fastrand::Rng,
    rate: f64,
    latency: Duration,
    answers: BTreeMap<(Instant, u64), seawall_core::Permit>,
    would_succeed: u64,
    served: u64,
}

impl Traffic {
    fn new(trip: Trip, rate: u32, latency: u64) -> Self {
        Self {
            breaker: CircuitBreaker::builder("test").trip(trip).seed(1).build().unwrap(),
            rng: fastrand::Rng::with_seed(rate.into()),
            rate: rate.into(),
            latency: ms(latency),
            answers: BTreeMap::new(),
            would_succeed: 0,
            served: 0,
        }
    }

    async fn call(&mut self, errors: f64) {
        advance(Duration::from_secs_f64(-(1.0 - self.rng.f64()).ln() / self.rate)).await;
        let now = Instant::now();
        while let Some(answer) = self.answers.first_entry().filter(|it| it.key().0 <= now) {
            answer.remove().record(S);
        }
        let fails = self.rng.f64() < errors;
        self.would_succeed += u64::from(!fails);
        match self.breaker.try_acquire() {
            Ok(mut permit) if fails => permit.record(F),
            Ok(permit) => {
                self.served += 1;
                let at = now + self.latency.mul_f64(0.75 + self.rng.f64() / 2.0);
                self.answers.insert((at, self.served), permit);
            }
            Err(_) => {}
        }
    }
}

const RATES: [u32; 10] = [1, 2, 4, 6, 10, 20, 50, 200, 500, 2_000];

/// The share of what no breaker would serve, over five minutes or 20,000 calls. The first opening is
/// left out, since damping does not touch it.
async fn served(trip: Trip, rate: u32, latency: u64, errors: f64) -> f64 {
    let mut traffic = Traffic::new(trip, rate, latency);
    let mut has_closed = false;
    for _ in 0..(300 * rate).max(20_000) {
        traffic.call(errors).await;
        if !has_closed && traffic.breaker.snapshot().totals.closed > 0 {
            (has_closed, traffic.served, traffic.would_succeed) = (true, 0, 0);
        }
    }
    traffic.served as f64 / traffic.would_succeed as f64
}

#[tokio::test(start_paused = true)]
async fn errors_under_the_rate_cost_under_two_calls_in_a_hundred() {
    for rate in RATES {
        for (latency, errors) in [(0, 0.45), (0, 0.35), (400, 0.45)] {
            let served = served(Trip::default(), rate, latency, errors).await;
            println!("{rate}/s, {latency} ms, {errors}: {served:.3}");
            assert!(served >= 0.98, "{served} at {rate} a second, {latency} ms and {errors}");
        }
    }
    assert!(served(PLAIN, 200, 0, 0.45).await < 0.7);
}

/// The mean time from an outage that follows a brownout until the breaker opens.
async fn finds_outage(trip: Trip, rate: u32) -> f64 {
    let mut traffic = Traffic::new(trip, rate, 0);
    let (mut total, outages) = (Duration::ZERO, 300);
    for _ in 0..outages {
        let mut closed_for = 0;
        while closed_for < 120 {
            traffic.call(0.45).await;
            closed_for = if traffic.breaker.state() == State::Closed { closed_for + 1 } else { 0 };
        }
        let began = Instant::now();
        while traffic.breaker.state() == State::Closed {
            traffic.call(1.0).await;
        }
        total += began.elapsed();
        pass(1_000).await;
        record(&traffic.breaker, 1, S);
    }
    total.as_secs_f64() / f64::from(outages)
}

#[tokio::test(start_paused = true)]
async fn an_outage_after_a_brownout_opens_it_nearly_as_soon() {
    for rate in RATES {
        let ratio = finds_outage(Trip::default(), rate).await / finds_outage(PLAIN, rate).await;
        println!("{rate}/s: {ratio:.2}");
        assert!(ratio <= 1.25, "{ratio} at {rate} a second");
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_during_its_trials_leaves_it_undamped() {
    let (reset, fresh) = (breaker(Trip::default()), breaker(Trip::default()));
    opens_after(&reset, &[F]).await;
    pass(1_000).await;
    assert_eq!(reset.state(), State::HalfOpen);
    reset.reset();
    assert_eq!(opens_after(&reset, &[F, F, S]).await, opens_after(&fresh, &[F, F, S]).await);
}

#[tokio::test(start_paused = true)]
async fn new_settings_end_its_damping_only_if_they_are_undamped() {
    use seawall_breaker::internal::{Change, Circuit, Settings};

    for (trip, stays_closed) in [(Trip::default(), true), (PLAIN, false)] {
        let breaker = closed_lately(Trip::default(), 0).await;
        let settings = Settings::of(&CircuitBreaker::builder("test").trip(trip));
        Circuit::of(&breaker).change(Change::Settings(settings));
        assert_eq!(opens_after(&breaker, &[F, F, S]).await == 1_000, stays_closed);
    }
}
