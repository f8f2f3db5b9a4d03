//! Settings of zero, one and `MAX` are refused, or work.

use std::fmt::Debug;
use std::time::Duration;

use futures::future::join_all;
use proptest::prelude::*;
use proptest::sample::select;
use seawall::{
    Boxed, Bulkhead, CircuitBreakerBuilder, ConfigError, Cooldown, Downstream, DownstreamBuilder,
    FallbackLayer, Fault, Hedge, Keyed, Override, Pool, Rate, RateLimiter, Retries, Scope, Trip,
    Window,
};
use seawall_tests::{Backend, Do, HOUR, ms, secs};
use tower::{ServiceBuilder, ServiceExt};

use crate::{in_paused_time, seeded};

fn time() -> impl Strategy<Value = Duration> {
    const TIMES: [Duration; 7] = [
        Duration::ZERO,
        Duration::from_nanos(1),
        ms(1),
        secs(1),
        Duration::from_nanos(u64::MAX - 1),
        secs(u64::MAX / 2),
        Duration::MAX,
    ];
    select(&TIMES)
}

fn count() -> impl Strategy<Value = u32> {
    select(&[0, 1, 2, 1_000_000_000, u32::MAX])
}

fn size() -> impl Strategy<Value = usize> {
    select(&[0, 1, 2, 1 << 30, usize::MAX - 1, usize::MAX])
}

fn share() -> impl Strategy<Value = f64> {
    select(&[0.0, f64::MIN_POSITIVE, 0.5, 1.0, 1.0, f64::MAX, f64::INFINITY, f64::NAN, -1.0])
}

/// One builder call. A case makes only a few, so that most cases are not refused.
#[derive(Clone, Debug)]
enum Setting {
    Trip(Trip),
    Cooldown(Cooldown),
    Trials(u32, Duration),
    OverdueAfter(Duration),
    RetryAfterCap(Duration),
    Limit(usize),
    Adaptive([usize; 3]),
    Pool([usize; 3]),
    Queue(usize, Duration),
    Timeout(Duration),
    Deadline(Duration),
    Retries(Retries),
    Backoff(Duration, Duration),
    IdleTimeout(Duration),
    Hedge(Hedge),
    Rate(Rate),
    CostRate(Rate),
}

fn rate() -> impl Strategy<Value = Rate> {
    let count = || select(&[0, 1, 2, u32::MAX as u64, u64::MAX]);
    (count(), time(), prop::option::of(count())).prop_map(|(count, period, burst)| {
        burst.into_iter().fold(Rate::per(count, period), Rate::burst)
    })
}

fn setting() -> impl Strategy<Value = Setting> {
    let window = || prop_oneof![count().prop_map(Window::calls), time().prop_map(Window::time)];
    let trip = prop_oneof![
        (share(), window()).prop_map(|(rate, window)| Trip::rate(rate, window)),
        (window(), count()).prop_map(|(window, calls)| Trip::rate(0.5, window).min_calls(calls)),
        (time(), share()).prop_map(|(after, rate)| Trip::default().or_slow(after, rate)),
        (count(), time()).prop_map(|(calls, time)| Trip::consecutive(calls).sustained(time)),
    ];
    let cooldown = (time(), time(), share())
        .prop_map(|(first, max, jitter)| Cooldown::backoff(first, max).jitter(jitter));
    let retries = prop_oneof![
        count().prop_map(|attempts| Retries::new().attempts(attempts)),
        (share(), count()).prop_map(|(ratio, burst)| Retries::new().budget(ratio, burst)),
    ];
    prop_oneof![
        4 => trip.prop_map(Setting::Trip),
        2 => cooldown.prop_map(Setting::Cooldown),
        1 => (count(), time()).prop_map(|(calls, lease)| Setting::Trials(calls, lease)),
        1 => time().prop_map(Setting::OverdueAfter),
        1 => time().prop_map(Setting::RetryAfterCap),
        1 => size().prop_map(Setting::Limit),
        2 => [size(), size(), size()].prop_map(Setting::Adaptive),
        2 => [size(), size(), size()].prop_map(Setting::Pool),
        1 => (size(), time()).prop_map(|(length, wait)| Setting::Queue(length, wait)),
        1 => time().prop_map(Setting::Timeout),
        1 => time().prop_map(Setting::Deadline),
        2 => retries.prop_map(Setting::Retries),
        1 => (time(), time()).prop_map(|(first, max)| Setting::Backoff(first, max)),
        1 => time().prop_map(Setting::IdleTimeout),
        1 => share().prop_map(|load| Setting::Hedge(Hedge::new().extra_load(load))),
        1 => time().prop_map(|delay| Setting::Hedge(Hedge::new().after(delay))),
        2 => rate().prop_map(Setting::Rate),
        1 => rate().prop_map(Setting::CostRate),
    ]
}

fn apply(builder: DownstreamBuilder, setting: Setting) -> Result<DownstreamBuilder, ConfigError> {
    let trials = |it: CircuitBreakerBuilder, calls, lease| it.trial_calls(calls).trial_lease(lease);
    Ok(match setting {
        Setting::Trip(trip) => builder.breaker(|it| it.trip(trip)),
        Setting::Cooldown(cooldown) => builder.breaker(|it| it.cooldown(cooldown)),
        Setting::Trials(calls, lease) => builder.breaker(|it| trials(it, calls, lease)),
        Setting::OverdueAfter(time) => builder.breaker(|it| it.overdue_after(time)),
        Setting::RetryAfterCap(cap) => builder.breaker(|it| it.retry_after_cap(cap)),
        Setting::Limit(limit) => builder.limit(limit),
        Setting::Adaptive(mut limits) => {
            limits.sort_unstable();
            let bulkhead = Bulkhead::adaptive_builder("maps").initial_limit(limits[1]);
            builder.bulkhead(bulkhead.min_limit(limits[0]).max_limit(limits[2]).build()?)
        }
        Setting::Pool([floor, ceiling, shared]) => {
            let pool = Pool::builder("all").partition_with_ceiling("maps", floor, ceiling);
            builder.bulkhead(pool.shared(shared).build()?.partitions().remove(0))
        }
        Setting::Queue(length, wait) => builder.queue(length, wait),
        Setting::Timeout(timeout) => builder.timeout(timeout),
        Setting::Deadline(deadline) => builder.deadline(deadline),
        Setting::Retries(retries) => builder.retry(retries),
        Setting::Backoff(first, max) => builder.retry(Retries::new().backoff(first, max)),
        Setting::IdleTimeout(time) => builder.idle_timeout(time),
        Setting::Hedge(hedge) => builder.hedge(hedge),
        Setting::Rate(rate) => builder.rate(rate),
        Setting::CostRate(rate) => builder.cost_rate(rate),
    })
}

impl Setting {
    /// Whether it asks for a call to wait for over an hour.
    fn is_patient(&self) -> bool {
        match *self {
            Self::Queue(_, time) | Self::Timeout(time) | Self::Backoff(_, time) => time > HOUR,
            _ => false,
        }
    }
}

/// Plays health, an outage, a hang and a recovery. Returns how many of the first calls succeeded.
/// Every call must end, unless the settings are `patient`.
async fn exercise(service: impl tower::Service<Do> + Clone, patient: bool) -> usize {
    let wave = async |request| {
        let call = |_| tokio::time::timeout(HOUR * 1_000, service.clone().oneshot(request));
        let ends = join_all((0..8).map(call)).await;
        assert!(patient || ends.iter().all(Result::is_ok), "a call never ended");
        ends.iter().filter(|it| matches!(it, Ok(Ok(_)))).count()
    };
    let successes = wave(Do::OK).await;
    for request in [Do::Succeed(ms(5)), Do::Fail(ms(300)), Do::Hang, Do::ERR, Do::Succeed(secs(2))]
    {
        for _ in 0..4 {
            wave(request).await;
        }
    }
    successes
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_downstream_is_refused_or_works(
        settings in prop::collection::vec(setting(), 1..4),
        (held_for, delay, struck) in (time(), time(), share()),
        cost in select(&[0, 1, u64::MAX]),
    ) {
        in_paused_time(async {
            let patient = settings.iter().any(Setting::is_patient);
            let builder = settings.into_iter().try_fold(Downstream::builder("maps").allow_faults(true), apply);
            let maps = match builder.and_then(DownstreamBuilder::build) {
                Ok(maps) => maps,
                Err(error) => return assert!(error.to_string().contains(error.field()), "{error}"),
            };
            let layer = maps.layer(Boxed::new()).replay_with(|request: &Do| Some(*request));
            let layer = layer.hedge_if(|_| true).cost(move |_| cost);
            let service = ServiceBuilder::new().layer(layer).service(Backend::default());
            let admits = maps.bulkhead().limit() > 0;
            assert_eq!(exercise(service.clone(), patient).await > 0, admits);
            _ = maps.set_fault(Fault::new().error().delay(delay).share(struck), held_for);
            Scope::new().timeout(delay).run(exercise(service.clone(), patient)).await;
            maps.set_override(Override::Open, held_for);
            exercise(service, patient).await;
            let bulkhead = maps.snapshot().bulkhead;
            assert_eq!((bulkhead.in_flight, bulkhead.waiting), (0, 0));
        });
    }

    #[test]
    fn a_limiter_of_any_rate_admits_its_first_call_unless_it_has_none(first in rate(), then in rate()) {
        in_paused_time(async {
            let limiter = RateLimiter::new("search", first);
            assert_eq!(limiter.try_acquire(1).is_ok(), first.count() > 0);
            limiter.set_rate(then);
            for cost in [0, 1, u64::MAX, u64::MAX] {
                _ = limiter.try_acquire(cost);
                assert!(limiter.snapshot().available <= then.burst_size());
            }
        });
    }

    #[test]
    fn keys_and_caches_of_any_size_work((keys, answers) in (size(), size()), age in time()) {
        in_paused_time(async {
            let keyed = Keyed::new(keys, Do::clone, |_| Downstream::new("maps")).keep_tripped_for(age);
            let last_good = FallbackLayer::last_good(Boxed::new(), Do::clone);
            let service = ServiceBuilder::new()
                .layer(last_good.capacity(answers).max_age(age))
                .layer(seawall::DownstreamLayer::keyed(Boxed::new(), keyed.clone()))
                .service(Backend::default());
            assert_eq!(exercise(service, false).await, 8);
            assert!(keyed.snapshot().keys <= keys);
        });
    }
}
