//! A rate limiter's admitted call, against governor's.

use std::future::ready;
use std::num::NonZeroU32;
use std::sync::Arc;

use governor::Quota;
use governor::clock::{Clock, DefaultClock, MonotonicClock};
use seawall::{Rate, RateLimiter};

use super::driver::{Ask, Timed, admitted, on_two_threads};
use crate::table::{Case, Subject};

/// More than any thread can ask for, so every call is admitted.
pub(super) const EACH_SECOND: u32 = 1_000_000_000;

pub(super) fn cases() -> Vec<Case> {
    let target = Some(1.15);
    vec![
        case("rate limiter, on the same clock", target, false, MonotonicClock::default),
        case("rate limiter, on the same clock, two threads", target, true, MonotonicClock::default),
        case("rate limiter, against governor's own clock", None, false, DefaultClock::default),
        case(
            "rate limiter, against governor's own clock, two threads",
            None,
            true,
            DefaultClock::default,
        ),
    ]
}

fn case<C>(name: &'static str, target: Option<f64>, is_shared: bool, clock: fn() -> C) -> Case
where
    C: Clock + Send + Sync + 'static,
{
    Case::new(name, target, move || {
        let ours = RateLimiter::new("bench", Rate::per_second(EACH_SECOND.into()));
        let quota = Quota::per_second(NonZeroU32::new(EACH_SECOND).expect("it is not zero"));
        let theirs = Arc::new(governor::RateLimiter::direct_with_clock(quota, clock()));
        vec![
            subject("seawall", is_shared, move || ours.try_acquire(1).is_ok()),
            subject("governor", is_shared, move || theirs.check().is_ok()),
        ]
    })
}

fn subject(
    name: &'static str,
    is_shared: bool,
    admits: impl Fn() -> bool + Clone + Send + 'static,
) -> Subject {
    if is_shared { on_two_threads(name, asking(admits)) } else { admitted(name, asking(admits)) }
}

fn asking(admits: impl Fn() -> bool + Clone + Send + 'static) -> impl Timed + Clone + Send {
    tower::service_fn(move |_: Ask| ready(admits().then_some(()).ok_or(())))
}
