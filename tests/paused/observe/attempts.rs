//! Each attempt's report and span, and what is logged.

use std::sync::{Arc, Mutex};

use opentelemetry::trace::{SpanKind, Status, TracerProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider, SpanData};
use seawall::{AttemptReport, Endpoints, Hedge, HttpClient, Outcome, Override, Retries};
use seawall_tests::{Logs, feed, text};
use tower::service_fn;
use tracing::{Instrument, Level};
use tracing_subscriber::layer::SubscriberExt;

use super::*;

fn listen(maps: &Downstream) -> Arc<Mutex<Vec<AttemptReport>>> {
    let reports = Arc::<Mutex<Vec<_>>>::default();
    let heard = Arc::clone(&reports);
    maps.on_attempt(move |report| heard.lock().unwrap().push(report.clone()));
    reports
}

#[tokio::test(start_paused = true)]
async fn a_listener_hears_the_number_latency_endpoint_and_outcome_of_every_attempt() {
    let maps = Downstream::builder("maps")
        .timeout(ms(100))
        .retry(Retries::new())
        .on_attempt(|_| panic!("it is contained"));
    let maps = maps.build().unwrap();
    let reports = listen(&maps);
    let doing = |does| service_fn(move |()| Backend::default().oneshot(does));
    let endpoints =
        Endpoints::new([("a", doing(Do::Hang))]).standby([("b", doing(Do::Succeed(ms(7))))]);
    maps.balance(Boxed::new(), endpoints).replay_with(|&()| Some(())).oneshot(()).await.unwrap();
    maps.set_override(Override::Open, HOUR);
    call(&maps, Do::OK).await.unwrap_err();

    let reports = reports.lock().unwrap();
    let seen: Vec<_> = reports
        .iter()
        .map(|it| (it.number, it.latency, it.endpoint.as_deref(), it.outcome, it.timed_out))
        .collect();
    assert_eq!(
        seen,
        [
            (1, ms(100), Some("a"), Outcome::Failure, true),
            (2, ms(7), Some("b"), Outcome::Success, false)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn it_hears_of_a_hedges_loser_and_of_a_body_once_that_has_ended() {
    let maps = Downstream::builder("maps").hedge(Hedge::new().after(ms(10))).build().unwrap();
    let (reports, mut script) = (listen(&maps), [Do::Hang, Do::Succeed(ms(5))].into_iter());
    maps.call_hedged(Boxed::new(), || Backend::default().oneshot(script.next().unwrap()))
        .await
        .unwrap();
    let (feed, body) = feed();
    let response =
        maps.run(HttpClient::new(), async { Ok::<_, BoxError>(http::Response::new(body)) }).await;
    assert_eq!(reports.lock().unwrap().len(), 2);
    feed.fail();
    text(response.unwrap()).await.unwrap_err();
    let seen: Vec<_> =
        reports.lock().unwrap().iter().map(|it| (it.hedge, it.latency, it.outcome)).collect();
    assert_eq!(
        seen,
        [
            (true, ms(5), Outcome::Success),
            (false, ms(15), Outcome::Cancelled),
            (false, ms(0), Outcome::Failure)
        ]
    );
}

/// What OpenTelemetry is sent while `work` runs.
async fn spans_of(work: impl AsyncFnOnce()) -> Vec<SpanData> {
    let exporter = InMemorySpanExporter::default();
    let provider = SdkTracerProvider::builder().with_simple_exporter(exporter.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _keeps_callsites_alive = Logs::capture(Level::INFO);
    let _installed = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
    work().await;
    exporter.get_finished_spans().unwrap()
}

/// It shows if a field was recorded twice.
fn field(span: &SpanData, name: &str) -> String {
    let found = span.attributes.iter().filter(|it| it.key.as_str() == name);
    found.map(|it| it.value.to_string()).collect()
}

#[tokio::test(start_paused = true)]
async fn each_attempt_is_a_client_span_to_opentelemetry_between_its_callers_and_its_works() {
    let (maps, mut statuses) = (
        Downstream::builder("maps").retry(Retries::new()).build().unwrap(),
        [503, 200].into_iter(),
    );
    let attempt = || {
        let response =
            http::Response::builder().status(statuses.next().unwrap()).body(String::new());
        async { tracing::info_span!("work").in_scope(|| response) }
    };
    let spans = spans_of(async move || {
        let call = maps.call(HttpClient::new(), attempt);
        call.instrument(tracing::info_span!("caller")).await.unwrap();
    })
    .await;
    let [work, first, _, second, caller] = &spans[..] else { panic!("{spans:#?}") };
    assert_eq!(
        [work.parent_span_id, first.parent_span_id],
        [first, caller].map(|it| it.span_context.span_id())
    );
    assert_eq!((&first.span_kind, &second.status), (&SpanKind::Client, &Status::Unset));
    assert!(matches!(first.status, Status::Error { .. }));
    let fields = [
        "downstream",
        "attempt",
        "http.request.resend_count",
        "http.response.status_code",
        "error.type",
    ];
    let values = [first, second].map(|span| fields.map(|name| field(span, name)));
    assert_eq!(values, [["maps", "1", "", "503", "failure"], ["maps", "2", "1", "200", ""]]);
}

#[tokio::test(start_paused = true)]
async fn a_lone_attempts_span_has_its_number_and_says_that_it_timed_out() {
    let spans = spans_of(async || {
        let client = Downstream::new("maps").layer(Boxed::new()).layer(Backend::default());
        client.oneshot(Do::Hang).await.unwrap_err();
    })
    .await;
    assert_eq!(["attempt", "error.type"].map(|name| field(&spans[0], name)), ["1", "timeout"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_times_out_three_times_says_so_and_names_its_downstream() {
    let logs = Logs::capture(Level::DEBUG);
    let maps = Downstream::builder("maps").timeout(ms(100)).retry(Retries::new()).build().unwrap();
    call(&maps, Do::Hang).await.unwrap_err();
    call_with_fallback(&maps, Do::ERR).await;
    let count = |text: &str| {
        logs.text()
            .lines()
            .filter(|it| it.contains(text) && it.contains(r#"downstream="maps""#))
            .count()
    };
    assert_eq!(
        ["timed out", "retrying a call", "falling back"].map(count),
        [3, 2, 1],
        "{}",
        logs.text()
    );
}

#[tokio::test(start_paused = true)]
async fn an_outage_cannot_flood_the_log() {
    let logs = Logs::capture(Level::INFO);
    let maps = Downstream::builder("maps")
        .retry(Retries::new().backoff(ms(0), ms(0)))
        .hedge(Hedge::new().after(ms(1)));
    let maps = maps.build().unwrap();
    maps.set_override(Override::Closed, HOUR);
    for _ in 0..2_000 {
        call_with_fallback(&maps, Do::ERR).await;
        maps.call_hedged(Boxed::new(), || Backend::default().oneshot(Do::Fail(ms(2))))
            .await
            .unwrap_err();
        sleep(ms(5)).await;
    }
    for text in ["an attempt failed", "retrying a call", "hedging a call", "falling back"] {
        assert_eq!(logs.text().matches(text).count(), 2, "{}", logs.text());
    }
}
