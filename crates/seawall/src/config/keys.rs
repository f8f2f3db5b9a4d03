//! Every key of a downstream's table and of an inbound's, in the order in which they are listed.
//!
//! A row gives a key's name, its [form](super::values), and the field of the [`Draft`] that it sets.
//! Parsing, merging, listing and the positions of errors all follow from that.

use seawall_breaker::Window;

use super::draft::Draft;
use super::table::{Key, Keys};
use super::values::{Form, Limit, Mode, Name, OrOff, Share, Time, Timer, Unset};
use crate::{Rate, Retries};

macro_rules! keys {
    ($($name:literal => $key:expr,)+) => {
        Keys { names: &[$($name),+], rows: &[$($key),+] }
    };
}

macro_rules! value {
    ($form:ty, $($field:ident).+) => {
        Key::value::<$form>(
            |draft, text| <$form>::read(text).map(|value| draft.$($field).+ = value),
            |draft| <$form>::write(&draft.$($field).+),
        )
    };
}

const QUEUE: Key = value!(bool, has_queue).listed_inline().or_table(keys! {
    "length" => value!(usize, call.queue.length),
    "wait" => value!(Time, call.queue.wait),
});

const RATE: Key = value!(OrOff<Rate>, rates.calls).listed_if(|draft| draft.rates.calls.is_some());
const RATE_BURST: Key =
    value!(OrOff<u64>, rate_burst).listed_if(|draft| draft.rate_burst.is_some());
const FLEET_SHARE: Key =
    value!(OrOff<Share>, rates.fleet_share).listed_if(|draft| draft.rates.fleet_share.is_some());

pub(super) static DOWNSTREAM: Keys = keys! {
    "limit" => value!(Unset<Limit>, limit),
    "initial_limit" => value!(Unset<usize>, bounds.initial).listed_if(Draft::is_adaptive),
    "min_limit" => value!(usize, bounds.min).listed_if(Draft::is_adaptive),
    "max_limit" => value!(usize, bounds.max).listed_if(Draft::is_adaptive),
    "pool" => value!(Unset<Name>, pool),
    "timeout" => value!(Timer, call.timeout),
    "deadline" => value!(Timer, call.deadline),
    "queue" => QUEUE,
    "mode" => value!(Mode, shadow),
    "breaker" => Key::table(keys! {
        "failure_rate" => value!(OrOff<Share>, breaker.trip.failure_rate),
        "window" => value!(Window, breaker.trip.window).listed_if(Draft::has_window),
        "min_calls" => value!(Unset<u32>, breaker.trip.min_calls),
        "slow_after" => value!(OrOff<Time>, breaker.trip.slow_after),
        "slow_rate" => value!(Unset<Share>, breaker.trip.slow_rate),
        "consecutive" => value!(OrOff<u32>, breaker.trip.consecutive),
        "sustained" => value!(OrOff<Time>, breaker.trip.sustained),
        "cooldown" => value!(Time, breaker.cooldown.first),
        "max_cooldown" => value!(Time, breaker.cooldown.max),
        "jitter" => value!(Share, breaker.cooldown.jitter),
        "trial_calls" => value!(u32, breaker.trial_calls),
        "trial_lease" => value!(Time, breaker.trial_lease),
        "overdue_after" => value!(Timer, breaker.overdue_after),
        "retry_after_cap" => value!(Time, breaker.retry_after_cap),
        "seed" => value!(Unset<u64>, breaker.seed),
        "damped" => value!(Unset<bool>, breaker.trip.damped).listed_if(Draft::must_say_damped),
    }),
    "retry" => value!(bool, has_retries).or_table(keys! {
        "attempts" => value!(u32, retries.attempts),
        "backoff" => value!(Time, retries.backoff),
        "max_backoff" => value!(Time, retries.max_backoff),
        "retry_after_cap" => value!(Time, retries.retry_after_cap),
        "budget" => value!(Share, retries.budget),
        "burst" => value!(u32, retries.burst),
        "any_method" => value!(bool, retries.any_method),
        "seed" => value!(Unset<u64>, retries.seed),
        "record_bodies" => value!(bool, retries.record_bodies).listed_if(|draft| draft.retries.record_bodies),
        "record_limit" => value!(usize, retries.record_limit)
            .listed_if(|draft| draft.retries.record_limit != Retries::new().record_limit),
    }),
    "idle_timeout" => value!(OrOff<Time>, call.idle_timeout)
        .listed_if(|draft| draft.call.idle_timeout.is_some()),
    "hedge" => value!(bool, has_hedge).listed_if(|draft| draft.has_hedge).or_table(keys! {
        "extra_load" => value!(Share, hedge.extra_load),
        "after" => value!(OrOff<Time>, hedge.after),
    }),
    "rate" => RATE,
    "rate_burst" => RATE_BURST,
    "cost_rate" => value!(OrOff<Rate>, rates.cost).listed_if(|draft| draft.rates.cost.is_some()),
    "cost_rate_burst" => value!(OrOff<u64>, cost_rate_burst).listed_if(|draft| draft.cost_rate_burst.is_some()),
    "follow_rate_headers" => value!(bool, rates.follows_headers).listed_if(|draft| draft.rates.follows_headers),
    "fleet_share" => FLEET_SHARE,
    "allow_faults" => value!(bool, allows_faults).listed_if(|draft| draft.allows_faults),
};

pub(super) static INBOUND: Keys = keys! {
    "limit" => value!(Unset<Limit>, limit),
    "initial_limit" => value!(Unset<usize>, bounds.initial).listed_if(Draft::is_adaptive),
    "min_limit" => value!(usize, bounds.min).listed_if(Draft::is_adaptive),
    "max_limit" => value!(usize, bounds.max).listed_if(Draft::is_adaptive),
    "timeout" => value!(Timer, call.timeout),
    "queue" => QUEUE,
    "max_uploads" => value!(usize, clients.uploads),
    "max_streams" => value!(usize, clients.streams),
    "mode" => value!(Mode, shadow),
    "rate" => RATE,
    "rate_burst" => RATE_BURST,
    "fleet_share" => FLEET_SHARE,
};
