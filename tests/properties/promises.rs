//! The two promises about blame in `docs/guarantees.md`, for callers drawn at random.

use std::time::Duration;

use futures::future::join_all;
use http::{Request, Response};
use http_body_util::BodyExt;
use proptest::prelude::*;
use seawall::{Body, BoxError, Downstream, HttpClient};
use seawall_tests::{HOUR, feed, ms, results, secs};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt, service_fn};

use crate::{in_paused_time, seeded};

const TIMEOUT: Duration = secs(2);

/// All times are in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
struct Caller {
    starts_at: u64,
    /// Its request's body ends after this long, or breaks then.
    uploads_for: u64,
    breaks: bool,
    /// How long it waits before it reads each frame of the response.
    dawdles: [u64; 2],
    patience: Option<u64>,
    /// It tells this to the dependency, which answers 504 then.
    deadline: Option<u64>,
}

/// What the dependency takes before its head, and before each frame.
#[derive(Clone, Copy, Debug)]
struct Pace {
    head: Duration,
    frame: Duration,
    own_timeout: Duration,
}

async fn answer(
    request: Request<Body>,
    pace: Pace,
    time: Duration,
) -> Result<Response<Body>, BoxError> {
    let work = async {
        request.into_body().collect().await?;
        sleep(pace.head).await;
        let (feed, body) = feed();
        tokio::spawn(async move {
            for _ in 0..2 {
                sleep(pace.frame).await;
                (!feed.is_closed()).then(|| feed.data("part"));
            }
        });
        Ok(Response::new(body))
    };
    let late = |_| Ok(Response::builder().status(504).body(Body::empty())?);
    timeout(time.min(pace.own_timeout), work).await.unwrap_or_else(late)
}

async fn call(maps: &Downstream, caller: Caller, pace: Pace) {
    sleep(ms(caller.starts_at)).await;
    let (feed, body) = feed();
    tokio::spawn(async move {
        sleep(ms(caller.uploads_for)).await;
        (caller.breaks && !feed.is_closed()).then(|| feed.fail());
    });
    let mut request = Request::new(body);
    request.headers_mut().extend(
        caller
            .deadline
            .map(|it| ("request-timeout-ms".parse().unwrap(), it.into()))
            .into_iter()
            .collect::<http::HeaderMap>(),
    );
    let backend = service_fn(|request| answer(request, pace, caller.deadline.map_or(HOUR, ms)));
    let exchange = async {
        let mut response = maps.layer(HttpClient::new()).layer(backend).oneshot(request).await?;
        for wait in caller.dawdles {
            sleep(ms(wait)).await;
            response.frame().await.transpose()?;
        }
        response.collect().await
    };
    _ = timeout(caller.patience.map_or(HOUR, ms), exchange).await;
}

async fn known_at(pace: Pace) -> Downstream {
    let maps = Downstream::builder("maps").timeout(TIMEOUT).build().unwrap();
    join_all((0..5).map(|_| call(&maps, Caller::default(), pace))).await;
    assert_eq!(results(maps.breaker()), (5, 0));
    maps
}

fn pace() -> impl Strategy<Value = Pace> {
    (0..500_u64, 0..500_u64).prop_map(|(head, frame)| Pace {
        head: ms(head),
        frame: ms(frame),
        own_timeout: HOUR,
    })
}

fn any_caller() -> impl Strategy<Value = Caller> {
    let time = || prop_oneof![Just(0), 0..300_u64, 0..3_000_u64];
    let limit = || prop::option::weighted(0.4, time());
    (0..20_000_u64, time(), prop::bool::weighted(0.1), [time(), time()], limit(), limit()).prop_map(
        |(starts_at, uploads_for, breaks, dawdles, patience, deadline)| Caller {
            starts_at,
            uploads_for,
            breaks,
            dawdles,
            patience,
            deadline,
        },
    )
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_caller_can_have_a_dependency_blamed_that_is_as_quick_as_before(
        pace in pace(),
        callers in prop::collection::vec(any_caller(), 1..60),
    ) {
        in_paused_time(async {
            let maps = known_at(pace).await;
            join_all(callers.iter().map(|&caller| call(&maps, caller, pace))).await;
            assert_eq!(results(maps.breaker()).1, 0);
        });
    }

    #[test]
    fn a_hang_opens_the_breaker_whoever_gives_up_first(
        pace in pace(),
        hangs_in_body in any::<bool>(),
        own_timeout in prop::option::of(1_010..3_000_u64),
        limits in prop::collection::vec(prop::array::uniform2(prop::option::of(1_510..3_000_u64)), 60),
    ) {
        in_paused_time(async {
            let maps = known_at(pace).await;
            let (head, frame) = if hangs_in_body { (pace.head, HOUR) } else { (HOUR, pace.frame) };
            let hung = Pace { head, frame, own_timeout: own_timeout.map_or(HOUR, ms) };
            let callers = (0..).zip(limits).map(|(index, [patience, deadline])| {
                Caller { starts_at: 100 * index, patience, deadline, ..Caller::default() }
            });
            join_all(callers.map(|caller| call(&maps, caller, hung))).await;
            let totals = maps.snapshot().breaker.totals;
            assert_eq!((totals.opened > 0, totals.successes, totals.cancelled), (true, 5, 0));
        });
    }
}
