//! What an inbound does with random mixes of priorities, deadlines, uploads, rates and callers who leave.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join_all;
use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use seawall::{Axum, Body, Inbound, InboundTotals, Priority, Rate, Scope};
use seawall_tests::{HOUR, feed, ms};
use tokio::time::{Instant, sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

use crate::{in_paused_time, seeded};

const TIMEOUT: u64 = 300;

/// All times are in milliseconds.
#[derive(Clone, Debug)]
struct Setup {
    /// `None` is adaptive.
    limit: Option<usize>,
    queue: (usize, u64),
    max_uploads: usize,
    each_second: Option<u64>,
    is_shadow: bool,
}

#[derive(Clone, Copy, Debug)]
struct Visit {
    starts_at: u64,
    priority: Priority,
    deadline: Option<u64>,
    /// Its body comes after this long.
    uploads_for: Option<u64>,
    works_for: u64,
    leaves_after: Option<u64>,
}

/// Counts a handler for as long as it works.
struct Working<'a>(&'a AtomicUsize);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

fn build(setup: &Setup) -> Inbound {
    let (length, wait) = setup.queue;
    let builder = Inbound::builder("api").timeout(ms(TIMEOUT)).queue(length, ms(wait));
    let builder = builder.max_uploads(setup.max_uploads).shadow(setup.is_shadow);
    let builder = setup.limit.into_iter().fold(builder, |it, limit| it.limit(limit));
    setup
        .each_second
        .into_iter()
        .fold(builder, |it, count| it.rate(Rate::per_second(count)))
        .build()
        .unwrap()
}

fn request(visit: Visit) -> Request<Body> {
    let body = visit.uploads_for.map_or(Body::empty(), |time| {
        let (feed, body) = feed();
        tokio::spawn(async move {
            sleep(ms(time)).await;
            (!feed.is_closed()).then(|| feed.data("body"));
        });
        body
    });
    let head = Request::post("/").header("request-priority", visit.priority.as_str());
    visit
        .deadline
        .into_iter()
        .fold(head, |it, time| it.header("request-timeout-ms", time))
        .body(body)
        .unwrap()
}

/// Returns the status and whether it was marked as shed, unless the caller left.
async fn send(
    api: &Inbound,
    most: usize,
    working: &AtomicUsize,
    visit: Visit,
) -> Option<(u16, bool)> {
    sleep(ms(visit.starts_at)).await;
    let (end, begun) =
        (Instant::now() + ms(visit.deadline.unwrap_or(TIMEOUT)), Arc::new(AtomicUsize::new(0)));
    let handler = service_fn(async |request: Request<Body>| {
        begun.fetch_add(1, Relaxed);
        assert!(Instant::now() < end, "it began too late: {visit:?}");
        assert_eq!(
            (Priority::current(), Scope::current().remaining()),
            (visit.priority, Some(end - Instant::now()))
        );
        request.into_body().collect().await.unwrap();
        let _working = Working(working);
        assert!(working.fetch_add(1, Relaxed) < most, "too many handlers work at once");
        sleep(ms(visit.works_for)).await;
        Ok::<_, std::convert::Infallible>("done")
    });
    let call = api.layer(Axum::new()).trust_priority().layer(handler).oneshot(request(visit));
    let response = timeout(visit.leaves_after.map_or(HOUR, ms), call).await;
    assert!(Instant::now() <= end, "it was answered late: {visit:?}");
    let response = response.ok()?.unwrap();
    let is_shed = response.headers().contains_key("request-shed");
    assert!(!is_shed || begun.load(Relaxed) == 0 || visit.uploads_for.is_some(), "{visit:?}");
    Some((response.status().as_u16(), is_shed))
}

async fn play(setup: Setup, visits: Vec<Visit>) {
    let (api, working) = (build(&setup), AtomicUsize::new(0));
    // One that comes back from its upload may go on with the spare permit.
    let spare = usize::from(visits.iter().any(|it| it.uploads_for.is_some()));
    let most = setup.limit.filter(|_| !setup.is_shadow).map_or(usize::MAX, |limit| limit + spare);
    let ends = join_all(visits.iter().map(|&visit| send(&api, most, &working, visit))).await;

    let now = api.snapshot();
    assert_eq!((now.in_flight, now.waiting, now.uploads, now.streams), (0, 0, 0, 0));
    for priority in Priority::ALL {
        let count = |wanted: fn(Option<(u16, bool)>) -> bool| {
            visits
                .iter()
                .zip(&ends)
                .filter(|(it, end)| it.priority == priority && wanted(**end))
                .count() as u64
        };
        let InboundTotals {
            served, failed, timed_out, shed, rate_limited, expired, cancelled, ..
        } = now.totals_of(priority);
        assert_eq!(served, count(|end| end == Some((200, false))));
        assert_eq!(timed_out, count(|end| matches!(end, Some((408 | 504, false)))));
        assert_eq!(shed, count(|end| end == Some((503, true))));
        assert_eq!(rate_limited, count(|end| end == Some((429, true))));
        assert_eq!(expired, count(|end| end == Some((504, true))));
        assert_eq!((cancelled, failed), (count(|end| end.is_none()), 0));
        assert_eq!(served + timed_out + shed + rate_limited + expired + cancelled, count(|_| true));
        assert!(!setup.is_shadow || shed + rate_limited == 0);
    }
}

prop_compose! {
    fn setups()(
        limit in option::weighted(0.7, 1..8usize),
        queue in (0..10usize, 1..200u64),
        max_uploads in 1..10usize,
        each_second in option::weighted(0.3, 1..100u64),
        is_shadow in proptest::bool::weighted(0.1),
    ) -> Setup {
        Setup { limit, queue, max_uploads, each_second, is_shadow }
    }
}

prop_compose! {
    fn visits()(
        starts_at in 0..500u64,
        priority in select(&Priority::ALL[..]),
        deadline in option::of(0..TIMEOUT),
        uploads_for in option::weighted(0.2, 0..400u64),
        works_for in prop_oneof![4 => 0..50u64, 1 => 0..400u64],
        leaves_after in option::weighted(0.2, 0..200u64),
    ) -> Visit {
        Visit { starts_at, priority, deadline, uploads_for, works_for, leaves_after }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_inbound_keeps_its_limit_and_each_deadline_and_counts_each_request_once(
        setup in setups(),
        visits in vec(visits(), 1..80),
    ) {
        in_paused_time(play(setup, visits));
    }

    #[test]
    fn no_text_in_a_requests_head_lengthens_its_time(
        name in select(&["grpc-timeout", "request-timeout-ms", "connect-timeout-ms", "request-priority"][..]),
        text in "-?[0-9]{0,25}[HMSmun]?|\\PC{0,12}",
    ) {
        in_paused_time(async {
            let hang = service_fn(|_| std::future::pending::<Result<(), std::convert::Infallible>>());
            let server = Inbound::new("api").layer(Axum::new()).trust_priority().layer(hang);
            let value = HeaderValue::from_bytes(text.as_bytes()).unwrap();
            let call = server.oneshot(Request::get("/").header(name, value).body(Body::empty()).unwrap());
            assert_eq!(timeout(ms(30_001), call).await.unwrap().unwrap().status(), 504);
        });
    }
}
