//! What a request's head decides: its time, its priority, and whether it is exempt.

use std::convert::Infallible;

use axum::Router;
use axum::body::Body;
use axum::response::IntoResponse;
use axum::routing::get;
use futures::future::join_all;
use futures::stream::{self, StreamExt};
use http::{HeaderMap, Request, StatusCode};
use seawall::{
    Axum, BoxError, Boxed, Bulkhead, BulkheadLayer, Downstream, FallbackLayer, GrpcServer,
    HttpClient, Inbound, InboundTotals, Priority, Scope, State, TimedOut,
};
use seawall_tests::{Backend, Do, HOUR, ms, results, secs, text};
use tokio::time::{Instant, sleep};
use tower::limit::ConcurrencyLimit;
use tower::{Layer, ServiceExt};

use super::{Site, describe_scope, ending};

async fn scope_of(site: &Site, headers: &[(&str, &str)]) -> String {
    text(site.get("/scope", headers).await.unwrap()).await.unwrap()
}

fn one_at_a_time(queue: usize) -> Inbound {
    Inbound::builder("api").limit(1).queue(queue, HOUR).build().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_header_can_only_shorten_the_timeout_and_a_bad_one_does_nothing() {
    let site = Site::new(&Inbound::new("api"));
    let in_millis = ["request-timeout-ms", "connect-timeout-ms", "x-envoy-expected-rq-timeout-ms"];
    for (name, unit) in in_millis.map(|name| (name, "")).into_iter().chain([("grpc-timeout", "m")])
    {
        let time =
            async |number: &str| scope_of(&site, &[(name, &format!("{number}{unit}"))]).await;
        assert_eq!(time("250").await, "Some(250ms) normal", "{name}");
        for bad in ["31000", "18446744073709551615", &"9".repeat(99), "-1", "1.5", "", "soon"] {
            assert_eq!(time(bad).await, "Some(30s) normal", "{name}: {bad}");
        }
    }
    let several =
        [("grpc-timeout", "2S"), ("request-timeout-ms", "900"), ("request-timeout-ms", "700")];
    assert_eq!(scope_of(&site, &several).await, "Some(700ms) normal");
}

#[tokio::test(start_paused = true)]
async fn zero_is_no_time_left_except_where_its_protocol_says_otherwise() {
    let site = Site::new(&Inbound::new("api"));
    for (header, expected) in [
        (("request-timeout-ms", "0"), "504 deadline"),
        (("grpc-timeout", "0m"), "504 deadline"),
        (("connect-timeout-ms", "0"), "200"),
        (("x-envoy-expected-rq-timeout-ms", "0"), "200"),
    ] {
        assert_eq!(ending(site.get("/scope", &[header])).await, expected);
    }
    assert_eq!(site.begun(), 2);
}

#[tokio::test(start_paused = true)]
async fn each_request_ends_in_one_way_and_is_counted_once() {
    let api = one_at_a_time(2);
    let more = Router::new()
        .route("/fail", get(StatusCode::BAD_GATEWAY))
        .route("/panic", get(async || -> String { panic!("on purpose") }));
    let site = Site::with(api.layer(Axum::new()), more);
    let soon = [("request-timeout-ms", "50")];
    let calls =
        [("/sleep/100", &[][..]), ("/scope", &soon), ("/sleep/40000", &[]), ("/scope", &[])];
    let began = Instant::now();
    let endings = join_all(calls.map(|(path, headers)| ending(site.get(path, headers)))).await;
    assert_eq!(endings, ["200", "504 deadline", "504", "503 overload"]);
    assert_eq!((site.begun(), began.elapsed()), (2, secs(30)));

    assert_eq!(ending(site.get("/fail", &[])).await, "502");
    assert!(site.get("/panic", &[]).await.is_err());
    let left = site.get("/sleep/100", &[]);
    sleep(ms(1)).await;
    left.abort();
    _ = left.await;
    let now = api.snapshot();
    let InboundTotals { served, failed, timed_out, shed, expired, cancelled, .. } = now.totals();
    assert_eq!([served, failed, timed_out, shed, expired, cancelled], [1, 2, 1, 1, 1, 1]);
    assert_eq!((now.in_flight, now.totals_of(Priority::Normal)), (0, now.totals()));
}

#[tokio::test(start_paused = true)]
async fn no_handler_begins_if_its_deadline_passes_between_its_admission_and_its_turn() {
    let site = Site::new(&Inbound::new("api"));
    let request = Request::get("/scope").header("request-timeout-ms", "5").body(Body::empty());
    let mut call = Box::pin(site.0.clone().oneshot(request.unwrap()));
    assert!(futures::poll!(&mut call).is_pending());
    sleep(ms(5)).await;
    assert_eq!(
        (call.await.unwrap().headers()["request-shed"].as_bytes(), site.begun()),
        (&b"deadline"[..], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn no_handler_begins_if_its_service_is_ready_only_after_the_deadline() {
    let handler = tower::service_fn(async |request: Request<Body>| {
        assert_eq!(request.uri(), "/first");
        sleep(ms(10)).await;
        Ok::<_, Infallible>(StatusCode::OK.into_response())
    });
    let server = Inbound::new("api").layer(Axum::new()).layer(ConcurrencyLimit::new(handler, 1));
    let send = |path| {
        let request = Request::get(path).header("request-timeout-ms", "50").body(Body::empty());
        server.clone().oneshot(request.unwrap())
    };
    let (first, mut late) = (tokio::spawn(send("/first")), Box::pin(send("/late")));
    sleep(ms(1)).await;
    assert!(futures::poll!(&mut late).is_pending() && futures::poll!(&mut late).is_pending());
    sleep(ms(50)).await;
    assert_eq!(first.await.unwrap().unwrap().status(), 200);
    assert_eq!(late.await.unwrap().status(), 504);
}

#[tokio::test(start_paused = true)]
async fn a_rejection_from_further_in_is_not_counted_as_served() {
    let (api, full) = (Inbound::new("api"), Bulkhead::new("full", 1));
    let _taken = full.try_acquire().unwrap();
    let more = Router::new().route("/", get("")).layer(BulkheadLayer::new(Axum::new(), full));
    assert_eq!(ending(Site::with(api.layer(Axum::new()), more).get("/", &[])).await, "503");
    assert_eq!((api.snapshot().totals().served, api.snapshot().totals().failed), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_grpc_server_gives_an_http_status_to_a_request_that_is_not_grpc() {
    let hangs = tower::service_fn(async |_: Request<Body>| {
        std::future::pending::<Result<http::Response<Body>, Infallible>>().await
    });
    let api = Inbound::builder("api").limit(1).queue(0, HOUR).build().unwrap();
    let server = api.layer(GrpcServer::new()).layer(hangs);
    for (content_type, expected) in
        [("text/plain", [504, 504, 503]), ("application/grpc", [200; 3])]
    {
        let status = async |timeout| {
            let request = Request::post("/").header("content-type", content_type);
            let request = request.header("grpc-timeout", timeout).body(Body::empty()).unwrap();
            server.clone().oneshot(request).await.unwrap().status().as_u16()
        };
        assert_eq!(join_all(["0m", "50m", "50m"].map(&status)).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_handler_whose_own_call_meets_the_deadline_answers_504() {
    let maps = Downstream::new("maps");
    let client = maps.layer(Boxed::new()).layer(Backend::default());
    let page =
        async move || client.oneshot(Do::Hang).await.map(drop).map_err(|_| StatusCode::BAD_GATEWAY);
    let site =
        Site::with(Inbound::new("api").layer(Axum::new()), Router::new().route("/", get(page)));
    assert_eq!(ending(site.get("/", &[("request-timeout-ms", "50")])).await, "504");
    assert_eq!(results(maps.breaker()), (0, 0));
    assert_eq!(ending(site.get("/", &[])).await, "502");
}

#[tokio::test(start_paused = true)]
async fn only_a_trusted_caller_sets_its_priority() {
    let echo = async |headers: HeaderMap| headers.contains_key("request-priority").to_string();
    let layer = Inbound::new("api").layer(Axum::new()).priority(|_| Priority::Low);
    for (layer, claim, expected) in [
        (layer.clone(), "critical", "low"),
        (layer.clone().trust_priority(), " Critical", "critical"),
        (layer.clone().trust_priority(), "urgent", "low"),
    ] {
        let site = Site::with(layer, Router::new());
        assert_eq!(
            scope_of(&site, &[("request-priority", claim)]).await,
            format!("Some(30s) {expected}")
        );
    }
    let site = Site::with(layer, Router::new().route("/", get(echo)));
    let response = site.get("/", &[("request-priority", "critical")]).await.unwrap();
    assert_eq!(text(response).await.unwrap(), "false");
}

#[tokio::test(start_paused = true)]
async fn an_exempt_request_is_not_shed_counted_or_timed() {
    let api = one_at_a_time(0);
    let layer = api
        .layer(Axum::new())
        .exempt(|it| it.uri == "/scope")
        .exempt(|it| it.uri == "/sleep/60000");
    let site = Site::with(layer, Router::new());
    let (_full, long) = (site.get("/sleep/100", &[]), site.get("/sleep/60000", &[]));
    assert_eq!(scope_of(&site, &[("request-timeout-ms", "0")]).await, "None normal");
    assert_eq!(ending(long).await, "200");
    let totals = api.snapshot().totals();
    assert_eq!((totals.served, totals.shed, totals.expired), (1, 0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_body_runs_in_the_scope_without_the_servers_own_timeout() {
    let later = || stream::once(sleep(secs(1))).map(|()| Ok::<_, BoxError>(describe_scope()));
    let more = Router::new().route("/", get(async move || Body::from_stream(later())));
    let site =
        Site::with(Inbound::new("api").layer(Axum::new()).priority(|_| Priority::High), more);
    for (headers, expected) in [
        (&[][..], "None high"),
        (&[("grpc-timeout", "5S")], "Some(4s) high"),
        (&[("grpc-timeout", "60S")], "Some(59s) high"),
    ] {
        assert_eq!(text(site.get("/", headers).await.unwrap()).await.unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_a_handler_passes_on_outlives_the_servers_timeout() {
    let events = Downstream::builder("events").idle_timeout(secs(5)).build().unwrap();
    let relay = async move || {
        let ticks = stream::repeat(()).then(|()| sleep(secs(1))).map(|()| Ok::<_, BoxError>("."));
        let answer =
            async { Ok::<_, BoxError>(http::Response::new(Body::from_stream(ticks.take(60)))) };
        events.run(HttpClient::new(), answer).await.unwrap()
    };
    let site =
        Site::with(Inbound::new("api").layer(Axum::new()), Router::new().route("/", get(relay)));
    assert_eq!(text(site.get("/", &[]).await.unwrap()).await.unwrap().len(), 60);
}

#[tokio::test(start_paused = true)]
async fn what_is_shed_falls_back_and_is_not_held_against_the_server() {
    let (api, caller) = (one_at_a_time(0), Downstream::new("api"));
    let site = Site::new(&api);
    let _full = site.get("/sleep/20000", &[]);
    let client = caller.layer(HttpClient::new()).layer(site.0.clone());
    let spare = |_| async { Ok(http::Response::new(seawall::Body::from("spare"))) };
    let client = FallbackLayer::new(HttpClient::new(), spare).layer(client);
    for _ in 0..200 {
        sleep(ms(10)).await;
        let response = client.clone().oneshot(Request::get("/scope").body(Body::empty()).unwrap());
        assert_eq!(text(response.await.unwrap()).await.unwrap(), "spare");
    }
    assert_eq!((caller.totals().ignored, caller.totals().failures), (200, 0));
}

#[tokio::test(start_paused = true)]
async fn a_server_that_hangs_opens_its_callers_breaker_though_it_sheds_and_has_the_deadline() {
    let caller = Downstream::builder("api").timeout(ms(500)).build().unwrap();
    let client = caller.layer(HttpClient::new()).propagate().layer(Site::new(&one_at_a_time(0)).0);
    for _ in 0..40 {
        let request = Request::get("/sleep/99999").body(Body::empty()).unwrap();
        tokio::spawn(Scope::new().run(client.clone().oneshot(request)));
        sleep(ms(100)).await;
    }
    assert!(caller.totals().opened > 0 && caller.breaker().state() != State::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_busy_runtime_expires_requests_that_may_have_lain_unread_past_their_deadline() {
    let site = Site::new(&Inbound::new("api"));
    let scheduled_after = async |millis, timeout| {
        let request = http::Request::get("/sleep/0").header("request-timeout-ms", timeout);
        let mut call =
            tower::ServiceExt::oneshot(site.0.clone(), request.body(Body::empty()).unwrap());
        assert!(futures::poll!(&mut call).is_pending());
        tokio::time::advance(ms(millis)).await;
        ending(tokio::spawn(async { call.await.unwrap() })).await
    };
    assert_eq!(scheduled_after(30, "100").await, "200");
    assert_eq!(scheduled_after(200, "5000").await, "200");
    assert_eq!(scheduled_after(30, "100").await, "504 deadline");
    assert_eq!(scheduled_after(5, "100").await, "200");
    sleep(ms(250)).await;
    assert_eq!(scheduled_after(30, "100").await, "200");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_the_protocol_ignores_is_still_served() {
    let api = Inbound::new("api");
    let layer = api.layer(Axum::new().classify(|_| seawall::Outcome::Ignored));
    assert_eq!(ending(Site::with(layer, axum::Router::new()).get("/scope", &[])).await, "200");
    assert_eq!(api.snapshot().totals().served, 1);
}

#[tokio::test(start_paused = true)]
async fn how_an_answer_counts_depends_on_its_verdict_and_on_whether_it_was_in_time() {
    let protocol = Axum::new().review(|response, verdict| match response.status().as_u16() {
        409 => verdict.with_outcome(seawall::Outcome::Ignored).with_fallback(true),
        410 => verdict.with_outcome(seawall::Outcome::Ignored),
        502 => verdict.with_fallback(false),
        _ => verdict,
    });
    // The counts are of those that were served, that failed and that timed out.
    for (status, millis, is_passed_on, counts) in [
        (200, 50, true, [1, 0, 0]),
        (410, 49, true, [1, 0, 0]),
        (409, 49, true, [0, 1, 0]),
        (500, 49, true, [0, 1, 0]),
        (502, 49, true, [0, 1, 0]),
        (504, 49, true, [0, 1, 0]),
        (410, 50, true, [0, 0, 1]),
        (504, 50, true, [0, 0, 1]),
        (500, 50, false, [0, 0, 1]),
    ] {
        let page = async move || {
            sleep(ms(millis)).await;
            let timed_out = (status == 504).then(|| axum::Extension(TimedOut::new(ms(millis))));
            (StatusCode::from_u16(status).unwrap(), timed_out, "its own")
        };
        let api = Inbound::new("api");
        let site = Site::with(api.layer(protocol.clone()), Router::new().route("/", get(page)));
        let response = site.get("/", &[("request-timeout-ms", "50")]).await.unwrap();
        let InboundTotals { served, failed, timed_out, .. } = api.snapshot().totals();
        assert_eq!(
            (text(response).await.unwrap() == "its own", [served, failed, timed_out]),
            (is_passed_on, counts),
            "{status} after {millis} ms"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn most_handlers_begin_at_once_after_a_long_run_of_quick_ones_and_none_after_a_slow_one() {
    let site = Site::new(&Inbound::new("api"));
    let at_once = async |requests, time| {
        let (mut count, before) = (0, site.begun());
        for _ in 0..requests {
            let request = Request::get("/scope").header("request-timeout-ms", time);
            let mut call = Box::pin(site.0.clone().oneshot(request.body(Body::empty()).unwrap()));
            match futures::poll!(&mut call).is_ready() {
                true => count += 1,
                false => _ = call.await,
            }
        }
        (count, site.begun() - before)
    };
    assert_eq!([at_once(256, "50").await, at_once(32, "50").await], [(0, 256), (31, 32)]);
    assert_eq!(at_once(8, "0").await.1, 0);
    assert_eq!(ending(site.get("/sleep/1", &[])).await, "200");
    assert_eq!(at_once(32, "50").await, (0, 32));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_expires_as_it_waits_for_a_thread_has_the_next_ones_yield() {
    let site = Site::new(&Inbound::new("api"));
    let call = || {
        let request = Request::get("/scope").header("request-timeout-ms", "5");
        Box::pin(site.0.clone().oneshot(request.body(Body::empty()).unwrap()))
    };
    for _ in 0..256 {
        call().await.unwrap();
    }
    let mut late = call();
    assert!(futures::poll!(&mut late).is_pending());
    sleep(ms(5)).await;
    assert_eq!(late.await.unwrap().status(), 504);
    assert!(futures::poll!(call()).is_pending());
}
