//! What a call allocates. The counts are of the calling thread, so they are exact.

use std::fmt::Debug;
use std::future::{Ready, ready};

use allocation_counter::measure;
use futures::FutureExt;
use seawall::{
    BoxError, Boxed, Bulkhead, BulkheadLayer, CircuitBreaker, CircuitBreakerLayer, Downstream,
    FallbackLayer, HttpClient, Keyed, Outcome, Pool, Rate, RateLimitLayer, RateLimiter, Rejectable,
    Rejected, Reqwest, TimedOut, TimeoutLayer, Typed,
};
use seawall_tests::{HOUR, Origin, breaker, feed, record, reqwest_client, reqwest_get, text};
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};

const MOST_FOR_REQWEST: u64 = 12;
const MOST_BYTES_PER_KEY: i64 = 1024;
const MOST_BYTES_PER_LIMITER: i64 = 400;
const MOST_BYTES_PER_FUTURE: usize = 544;

/// What the first release took. Every file that it opened must open in no more memory.
const MOST_KEPT_PER_NAME: u64 = 2_400;
const MOST_AT_PEAK_PER_NAME: u64 = 5_400;

#[derive(Debug)]
struct Error(Option<Rejected>);

impl From<Rejected> for Error {
    fn from(rejected: Rejected) -> Self {
        Self(Some(rejected))
    }
}

impl From<TimedOut> for Error {
    fn from(_: TimedOut) -> Self {
        Self(None)
    }
}

impl Rejectable for Error {
    fn rejected(&self) -> Option<&Rejected> {
        self.0.as_ref()
    }

    fn is_timeout(&self) -> bool {
        self.0.is_none()
    }
}

fn echo<E>(request: u32) -> Ready<Result<u32, E>> {
    ready(Ok(request))
}

/// The allocations of 1,000 calls after the first, all of which must succeed or all fail.
fn allocations(mut service: impl Service<u32>, succeeds: bool) -> u64 {
    let mut call = |_| {
        let result = (&mut service).oneshot(7).now_or_never().expect("it answers at once");
        assert_eq!(result.is_ok(), succeeds);
    };
    call(0);
    measure(|| (0..1000).for_each(call)).count_total
}

/// Checks that a healthy call through each kind of layer allocates nothing.
macro_rules! assert_free {
    ($protocol:expr, $error:ty) => {{
        let (protocol, inner) = ($protocol, service_fn(echo::<$error>));
        let stack = ServiceBuilder::new()
            .layer(FallbackLayer::new(protocol, |_| async { Ok(0) }))
            .layer(CircuitBreakerLayer::new(protocol, CircuitBreaker::new("maps")))
            .layer(BulkheadLayer::new(protocol, Bulkhead::new("maps", 1)))
            .layer(TimeoutLayer::new(protocol, HOUR));
        let pool = Pool::builder("all").shared(1).build().unwrap();
        let overdue = CircuitBreaker::builder("maps").overdue_after(HOUR).build().unwrap();
        let keyed = Keyed::new(10, u32::clone, |key| CircuitBreaker::new(key));
        let queue = BulkheadLayer::new(protocol, Bulkhead::new("maps", 1)).queue(1, HOUR);
        let rate = Rate::per_second(10_000);
        let metered = Downstream::builder("maps").rate(rate).build().unwrap();
        let limiters = Keyed::new(10, u32::clone, move |key| RateLimiter::new(key, rate));
        let counts = [
            allocations(stack.service(inner), true),
            allocations(Downstream::new("maps").layer(protocol).layer(inner), true),
            allocations(BulkheadLayer::new(protocol, pool.guest("maps", 1)).layer(inner), true),
            allocations(
                BulkheadLayer::new(protocol, Bulkhead::adaptive("maps")).layer(inner),
                true,
            ),
            allocations(CircuitBreakerLayer::new(protocol, overdue).layer(inner), true),
            allocations(CircuitBreakerLayer::keyed(protocol, keyed).layer(inner), true),
            allocations(queue.layer(inner), true),
        ];
        assert_eq!(counts, [0; 7]);
        let counts = [
            allocations(
                RateLimitLayer::new(protocol, RateLimiter::new("maps", rate)).layer(inner),
                true,
            ),
            allocations(RateLimitLayer::keyed(protocol, limiters).layer(inner), true),
            allocations(metered.layer(protocol).layer(inner), true),
        ];
        assert_eq!(counts, [0; 3]);
    }};
}

#[test]
fn a_healthy_call_allocates_nothing() {
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let _paused = runtime.enter();
    assert_free!(Boxed::new(), BoxError);
    assert_free!(Typed::<Error>::new(), Error);
}

#[test]
fn a_typed_rejection_allocates_nothing_and_a_boxed_one_only_its_box() {
    let (open, full) = (breaker(1, HOUR), Bulkhead::new("maps", 0));
    record(&open, Outcome::Failure);
    let (typed, inner) = (Typed::<Error>::new(), service_fn(echo::<Error>));
    let shut = Downstream::builder("maps").bulkhead(full.clone()).build().unwrap();
    let counts = [
        allocations(CircuitBreakerLayer::new(typed, open.clone()).layer(inner), false),
        allocations(BulkheadLayer::new(typed, full).layer(inner), false),
        allocations(shut.layer(typed).layer(inner), false),
    ];
    assert_eq!(counts, [0; 3]);

    let boxed = CircuitBreakerLayer::new(Boxed::new(), open).layer(service_fn(echo::<BoxError>));
    assert_eq!(allocations(boxed, false), 1000);
}

/// The fewest that a call makes on a warm connection. The server is on another thread.
fn reqwest_allocations<S>(url: &str, layer: impl Layer<reqwest::Client, Service = S>) -> u64
where
    S: Service<reqwest::Request, Response = reqwest::Response, Error: Debug>,
{
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let mut service = layer.layer(reqwest_client());
    let mut call = async || {
        let response = (&mut service).oneshot(reqwest_get(url)).await.unwrap();
        assert_eq!(response.bytes().await.unwrap(), "hello");
    };
    (0..100).map(|_| measure(|| runtime.block_on(call())).count_total).min().unwrap()
}

#[test]
fn a_reqwest_call_has_its_body_wrapped_once() {
    let server = Runtime::new().unwrap();
    let url = server.block_on(Origin::start()).url("/ok");
    let three_layers = ServiceBuilder::new()
        .layer(FallbackLayer::new(Reqwest::new(), |_| async { Err("no fallback".into()) }))
        .layer(CircuitBreakerLayer::new(Reqwest::new(), CircuitBreaker::new("maps")))
        .layer(BulkheadLayer::new(Reqwest::new(), Bulkhead::new("maps", 10)));

    let bare = reqwest_allocations(&url, ServiceBuilder::new());
    let added = [
        reqwest_allocations(&url, three_layers) - bare,
        reqwest_allocations(&url, Downstream::new("maps").layer(Reqwest::new())) - bare,
    ];
    println!("added to {bare} by three layers, and by a Downstream: {added:?}");
    assert!(added.iter().all(|&added| added <= MOST_FOR_REQWEST), "{added:?}");
}

#[test]
fn a_key_takes_at_most_a_kibibyte() {
    fn bytes_per_key<H: seawall::key::Keyable>(make: fn(&String) -> H) -> i64 {
        const KEYS: usize = 100_000;
        let keyed = Keyed::new(KEYS, String::clone, make);
        let fill = || (0..KEYS).for_each(|key| drop(keyed.lease(format!("tenant-{key:08}"))));
        measure(fill).bytes_current / KEYS as i64
    }
    let bytes =
        [bytes_per_key(|key| CircuitBreaker::new(key)), bytes_per_key(|key| Bulkhead::new(key, 8))];
    assert!(bytes.iter().all(|&bytes| bytes <= MOST_BYTES_PER_KEY), "{bytes:?}");
    let bytes = bytes_per_key(|key| RateLimiter::new(key, Rate::per_second(1)));
    println!("a rate limiter's key takes {bytes} bytes");
    assert!(bytes < MOST_BYTES_PER_LIMITER, "{bytes}");
}

#[tokio::test]
async fn a_downstreams_first_call_makes_its_latencies_and_its_history() {
    let first = || {
        let client =
            Downstream::new("maps").layer(Boxed::new()).layer(service_fn(echo::<BoxError>));
        let mut call = Some(client);
        measure(|| assert!(call.take().unwrap().oneshot(7).now_or_never().unwrap().is_ok()))
            .count_total
    };
    // The first of all also sets up what every downstream shares.
    first();
    assert_eq!(first(), 3);
}

#[tokio::test]
async fn a_body_that_is_read_or_dropped_does_not_live_on_until_its_timeout() {
    let maps = Downstream::builder("maps").timeout(HOUR).build().unwrap();
    let call = |is_read: bool| {
        let (feed, body) = feed();
        let head = ready(Ok::<_, BoxError>(http::Response::new(body)));
        let response = maps.run(HttpClient::new(), head).now_or_never().unwrap().unwrap();
        drop(feed);
        is_read.then(|| text(response).now_or_never().unwrap().unwrap());
    };
    call(true);
    assert_eq!([true, false].map(|is_read| measure(|| call(is_read)).bytes_current), [0, 0]);
}

#[test]
fn a_downstream_that_is_only_named_stays_small() {
    const NAMES: u64 = 10_000;
    let text = (0..NAMES)
        .fold("[downstream]\n".to_owned(), |text, name| text + &format!("d{name}={{}}\n"));
    let mut registry = None;
    let open = || registry = Some(seawall::Registry::from_config(&text.parse().unwrap()).unwrap());
    let heap = measure(open);
    let (kept, peak) = (heap.bytes_current as u64 / NAMES, heap.bytes_max / NAMES);
    println!("a named downstream keeps {kept} bytes, and takes {peak} while its file is opened");
    assert!(kept <= MOST_KEPT_PER_NAME && peak <= MOST_AT_PEAK_PER_NAME, "{kept} {peak}");
}

#[test]
fn a_downstreams_future_stays_small() {
    let mut client =
        Downstream::new("maps").layer(Boxed::new()).layer(service_fn(echo::<BoxError>));
    let bytes = size_of_val(&tower::Service::call(&mut client, 7));
    println!("a downstream's future takes {bytes} bytes");
    assert!(bytes <= MOST_BYTES_PER_FUTURE, "{bytes}");
}
