//! The table in `docs/blame.md`, for HTTP: who misbehaves, when, and where.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::routing::post;
use bytes::Bytes;
use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, StreamExt, stream};
use http::StatusCode;
use http::header::CONTENT_LENGTH;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use seawall::{Axum, Body, BoxError, Downstream, HttpClient, Reqwest};
use seawall_tests::{eventually, ms, results, secs, serve};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt};

pub(crate) const TIMEOUT: Duration = secs(2);

/// What a healthy dependency takes before its head, and again in its body.
pub(crate) const USUAL: Duration = ms(60);

/// The successes that come first.
pub(crate) const KNOWN: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Wire {
    Length,
    Chunked,
    Http2,
}

/// Where the downstream is.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Hyper,
    Reqwest,
    Router,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Healthy,
    UploadStalls,
    UploadBreaks,
    /// It takes nearly all of the timeout, and leaves the dependency too little.
    UploadCrawls,
    /// The dependency sends its head at once, and echoes the upload.
    UploadStallsInBody,
    UploadBreaksInBody,
    ReaderIsLate,
    ReaderIsSlow,
    LeavesBeforeHead,
    LeavesInBody,
    PausedBeforeHead,
    PausedInBody,
    HangsBeforeHead,
    HangsInBody,
    BreaksInBody,
    HangsBeforeHeadAndCallerLeaves,
    HangsInBodyAndCallerLeaves,
}

/// "hello", in two parts. The second comes after `wait`, or is an error.
fn hello(wait: Duration, breaks: bool) -> Body {
    let rest =
        sleep(wait).map(move |()| if breaks { Err(io::Error::other("broke")) } else { Ok("llo") });
    let parts = stream::iter([Ok("he")]).chain(rest.into_stream());
    Body::new(StreamBody::new(parts.map(|part| part.map(|text| Frame::data(Bytes::from(text))))))
}

async fn dependency(wire: Wire, request: Request) -> (http::HeaderMap, axum::body::Body) {
    let script = request.uri().query().unwrap_or_default().to_owned();
    let length = (wire == Wire::Length).then(|| (CONTENT_LENGTH, 5.into())).into_iter().collect();
    if script == "echo" {
        return (length, request.into_body());
    }
    let body = match request.into_body().collect().await {
        Ok(_) => {
            let wait = |hangs| if script == hangs { secs(600) } else { USUAL };
            sleep(wait("hang")).await;
            hello(wait("stall"), script == "break")
        }
        Err(_) => hello(ms(0), true),
    };
    (length, axum::body::Body::new(body))
}

type Send =
    Box<dyn Fn(http::Request<Body>) -> BoxFuture<'static, Result<http::Response<Body>, BoxError>>>;

struct Rig {
    downstream: Downstream,
    wire: Wire,
    url: String,
    send: Send,
}

impl Rig {
    async fn start(place: Place, wire: Wire) -> Self {
        let downstream = Downstream::builder("maps").timeout(TIMEOUT).build().unwrap();
        let mut router = Router::new().route("/", post(move |request| dependency(wire, request)));
        let hyper =
            Client::builder(TokioExecutor::new()).http2_only(wire == Wire::Http2).build_http();
        let send: Send = match place {
            Place::Router => {
                router = router.layer(downstream.layer(Axum::new()));
                Box::new(move |it| hyper.request(it).map(|it| Ok(it?.map(Body::new))).boxed())
            }
            Place::Hyper => {
                let client = downstream.layer(HttpClient::new()).layer(hyper);
                Box::new(move |request| client.clone().oneshot(request).boxed())
            }
            Place::Reqwest => {
                let mut builder = reqwest::Client::builder().no_proxy();
                if wire == Wire::Http2 {
                    builder = builder.http2_prior_knowledge();
                }
                let client = downstream.layer(Reqwest::new()).layer(builder.build().unwrap());
                Box::new(move |request| {
                    let request = request.map(reqwest::Body::wrap).try_into().unwrap();
                    let call = client.clone().oneshot(request);
                    call.map(|it| Ok(http::Response::from(it?).map(Body::new))).boxed()
                })
            }
        };
        let rig = Self { downstream, wire, url: serve(router).await, send };
        join_all((0..KNOWN).map(|_| rig.play(Case::Healthy))).await;
        eventually("the first successes", async || results(rig.downstream.breaker()).0 == KNOWN)
            .await;
        rig
    }

    /// Returns the status and the body, if the caller got them.
    async fn play(&self, case: Case) -> (Option<StatusCode>, Option<Bytes>) {
        use Case::*;
        let script = match case {
            UploadStallsInBody | UploadBreaksInBody => "echo",
            HangsBeforeHead | HangsBeforeHeadAndCallerLeaves => "hang",
            HangsInBody | HangsInBodyAndCallerLeaves => "stall",
            BreaksInBody => "break",
            _ => "",
        };
        let upload = match case {
            UploadStalls | UploadStallsInBody => hello(secs(600), false),
            UploadBreaks | UploadBreaksInBody => hello(USUAL, true),
            UploadCrawls => hello(TIMEOUT - USUAL / 2, false),
            _ => hello(ms(0), false),
        };
        let mut request =
            http::Request::post(format!("{}/?{script}", self.url)).body(upload).unwrap();
        request
            .headers_mut()
            .extend((self.wire == Wire::Length).then(|| (CONTENT_LENGTH, 5.into())));

        let patience = |impatient, hung| match case {
            _ if case == impatient => USUAL / 3,
            _ if case == hung => TIMEOUT * 3 / 4,
            _ => secs(60),
        };
        let call = timeout(
            patience(LeavesBeforeHead, HangsBeforeHeadAndCallerLeaves),
            (self.send)(request),
        );
        let Ok(Ok(response)) = with_pause(case == PausedBeforeHead, call).await else {
            return (None, None);
        };
        let (status, mut body) = (response.status(), response.into_body());
        if case == ReaderIsSlow {
            body.frame().await.unwrap().unwrap();
        }
        if matches!(case, ReaderIsLate | ReaderIsSlow) {
            sleep(TIMEOUT + ms(300)).await;
        }
        let read = timeout(patience(LeavesInBody, HangsInBodyAndCallerLeaves), body.collect());
        let body = with_pause(case == PausedInBody, read).await.ok().and_then(Result::ok);
        (Some(status), body.map(|body| body.to_bytes()))
    }
}

/// If `pauses`, stops the runtime's only thread for longer than the timeout, while `work` waits.
pub(crate) async fn with_pause<T>(pauses: bool, work: impl Future<Output = T>) -> T {
    let pause = async {
        if pauses {
            sleep(USUAL / 3).await;
            std::thread::sleep(TIMEOUT + ms(500));
        }
    };
    tokio::join!(work, pause).0
}

/// Runs each cell on a runtime of its own, so that a pause stops no other. Returns the wrong ones.
pub(crate) fn wrong_cells<C: Copy + std::marker::Send + std::fmt::Debug>(
    cells: impl IntoIterator<Item = C>,
    is_right: impl AsyncFn(C) -> bool + Sync,
) -> Vec<C> {
    let check = |cell| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        (!runtime.block_on(is_right(cell))).then_some(cell)
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            cells.into_iter().map(|cell| scope.spawn(move || check(cell))).collect();
        threads.into_iter().filter_map(|thread| thread.join().unwrap()).collect()
    })
}

/// The failures, once the call after the first successes has had its verdict.
pub(crate) async fn failures(downstream: &Downstream) -> u64 {
    eventually("the call's end", async || downstream.bulkhead().in_flight() == 0).await;
    results(downstream.breaker()).1
}

fn check(cases: &[Case], expected: u64) {
    let places = [Place::Hyper, Place::Reqwest, Place::Router];
    let wheres =
        places.map(|place| [Wire::Length, Wire::Chunked, Wire::Http2].map(|wire| (place, wire)));
    let cells =
        cases.iter().flat_map(|&case| wheres.as_flattened().iter().map(move |&at| (case, at)));
    let wrong = wrong_cells(cells, async |(case, (place, wire))| {
        let rig = Rig::start(place, wire).await;
        let (status, body) = rig.play(case).await;
        let is_answered_well = match case {
            Case::UploadStalls if place == Place::Router => {
                status == Some(StatusCode::REQUEST_TIMEOUT)
            }
            Case::ReaderIsLate => body.is_some_and(|body| body == "hello"),
            Case::ReaderIsSlow => body.is_some_and(|body| body == "llo"),
            _ => true,
        };
        is_answered_well && failures(&rig.downstream).await == expected
    });
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn a_callers_upload_is_never_the_dependencys_fault() {
    use Case::*;
    check(&[UploadStalls, UploadBreaks, UploadCrawls, UploadStallsInBody, UploadBreaksInBody], 0);
}

#[test]
fn a_callers_reading_and_patience_are_never_the_dependencys_fault() {
    check(&[Case::ReaderIsLate, Case::ReaderIsSlow, Case::LeavesBeforeHead, Case::LeavesInBody], 0);
}

#[test]
fn a_pause_of_this_process_is_never_the_dependencys_fault() {
    check(&[Case::PausedBeforeHead, Case::PausedInBody], 0);
}

#[test]
fn a_dependency_that_hangs_or_breaks_is_blamed_whoever_gives_up_first() {
    use Case::*;
    check(&[HangsBeforeHead, HangsInBody, BreaksInBody], 1);
    check(&[HangsBeforeHeadAndCallerLeaves, HangsInBodyAndCallerLeaves], 1);
}

#[tokio::test]
async fn a_request_body_that_breaks_is_ignored_even_where_it_cannot_be_watched() {
    for wire in [Wire::Chunked, Wire::Http2] {
        let url = serve(Router::new().route("/", post(async |_: Bytes| ()))).await;
        let client =
            Client::builder(TokioExecutor::new()).http2_only(wire == Wire::Http2).build_http();
        let downstream = Downstream::new("maps");
        let call = client.request(http::Request::post(url).body(hello(USUAL, true)).unwrap());
        downstream.run(HttpClient::new(), call).await.unwrap_err();
        assert_eq!(downstream.snapshot().breaker.totals.ignored, 1, "{wire:?}");
    }
}

#[tokio::test]
async fn stalled_streams_keep_their_permits_and_fail_when_idle() {
    let events = || stream::iter([Ok::<_, Infallible>("data: 1\n\n")]).chain(stream::pending());
    let url =
        serve(Router::new().fallback(async move || axum::body::Body::from_stream(events()))).await;
    let llm = Downstream::builder("llm").limit(2).idle_timeout(ms(500)).build().unwrap();
    let client = llm.layer(Reqwest::new()).layer(seawall_tests::reqwest_client());
    let call = async |_| {
        Ok::<_, BoxError>(
            client.clone().oneshot(seawall_tests::reqwest_get(&url)).await?.text().await?,
        )
    };
    let errors: Vec<_> =
        join_all((0..10).map(call)).await.into_iter().map(Result::unwrap_err).collect();
    let timeouts = errors.iter().filter(|error| seawall::TimedOut::find(&***error).is_some());
    assert_eq!((timeouts.count(), results(llm.breaker())), (2, (0, 2)));
}

#[test]
fn a_clients_own_timeout_counts_only_for_a_hang() {
    use Case::*;
    // Only the first needs successes to go by.
    let cells = [
        (LeavesBeforeHead, 0),
        (PausedBeforeHead, 0),
        (ReaderIsLate, 0),
        (HangsBeforeHead, 1),
        (HangsInBody, 1),
    ];
    let wrong = wrong_cells(cells, async |(case, expected)| {
        let rig = Rig::start(Place::Reqwest, Wire::Chunked).await;
        let (maps, time) = match case {
            LeavesBeforeHead => (rig.downstream, USUAL / 6),
            _ => (Downstream::new("fresh"), TIMEOUT),
        };
        let script =
            [(HangsBeforeHead, "hang"), (HangsInBody, "stall")].into_iter().find(|it| it.0 == case);
        let client = reqwest::Client::builder().no_proxy().timeout(time).build().unwrap();
        let request = client.post(format!("{}/?{}", rig.url, script.map_or("", |it| it.1)));
        let call = maps.layer(Reqwest::new()).layer(client).oneshot(request.build().unwrap());
        if let Ok(response) = with_pause(case == PausedBeforeHead, call).await {
            sleep(if case == ReaderIsLate { TIMEOUT + ms(300) } else { ms(0) }).await;
            _ = response.text().await;
        }
        failures(&maps).await == expected
    });
    assert!(wrong.is_empty(), "{wrong:?}");
}
