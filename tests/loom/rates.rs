use std::time::Duration;

use loom::future::block_on;
use seawall::{BoxError, Boxed, Downstream, Rate, RateLimiter};

use crate::{explore, race};

const ONE_A_MINUTE: Rate = Rate::per_minute(1);

#[test]
fn the_last_of_a_limiters_rate_goes_to_one_caller() {
    explore(|| {
        let limiter = RateLimiter::new("search", ONE_A_MINUTE);
        let other = limiter.clone();
        let (first, second) = race(move || other.try_acquire(1), || limiter.try_acquire(1));
        assert_ne!(first.is_ok(), second.is_ok());
    });
}

#[test]
fn a_call_that_joins_the_line_as_a_charge_is_refunded_is_woken() {
    explore(|| {
        let llm = Downstream::builder("llm").cost_rate(ONE_A_MINUTE).queue(1, Duration::MAX);
        let llm = llm.build().unwrap();
        let call = || llm.call(Boxed::new(), async || Ok::<_, BoxError>(())).cost(1);
        let (_, attempts) = block_on(call().with_attempts());
        let ((), result) = race(move || attempts.charge().unwrap().settle(0), || block_on(call()));
        assert!(result.is_ok());
    });
}
