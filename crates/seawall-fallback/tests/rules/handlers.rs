//! When a closure or a secondary service runs, and what counts as its answer.

use seawall_core::FailureKind;
use seawall_fallback::{FallbackCounter, FallbackLayer};
use tower::{Layer, ServiceExt};

use crate::{Do, backend, counts, protocol, text};

#[tokio::test(start_paused = true)]
async fn a_handler_runs_for_what_the_protocol_calls_a_failure_and_is_told_its_kind() {
    let layer = FallbackLayer::new(protocol(), |failure| async move {
        assert_eq!(
            failure.rejected().is_some(),
            matches!(failure.kind(), FailureKind::Rejected(_))
        );
        Ok(match failure.kind() {
            FailureKind::Rejected(_) => "rejected",
            FailureKind::TimedOut => "timed out",
            _ => "failed",
        })
    });
    let only_rejections = layer.clone().only_rejections().count_in(FallbackCounter::default());
    for (request, usual, narrowed) in [
        (Do::Answer("page"), "page", "page"),
        (Do::Fail("gone"), "!gone", "!gone"),
        (Do::Answer("busy"), "failed", "busy"),
        (Do::Fail("down"), "failed", "!down"),
        (Do::TimeOut, "timed out", "!the call timed out"),
        (Do::Reject, "rejected", "rejected"),
    ] {
        assert_eq!(text(layer.layer(backend()).oneshot(request).await), usual);
        assert_eq!(text(only_rejections.layer(backend()).oneshot(request).await), narrowed);
    }
    assert_eq!(
        [layer.counter(), only_rejections.counter()].each_ref().map(counts),
        [(4, 0), (1, 0)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_an_answer_unless_it_is_an_error_or_the_failure_handed_back() {
    for (takes_failure, reply, expected) in [
        (false, Ok("busy"), (1, 0)),
        (true, Ok("page"), (1, 0)),
        (true, Ok("busy"), (0, 1)),
        (false, Err("down"), (0, 1)),
    ] {
        let layer = FallbackLayer::new(protocol(), move |failure| async move {
            if takes_failure {
                assert_eq!(failure.into_result().unwrap(), "busy");
            }
            Ok(reply?)
        });
        let answer = layer.layer(backend()).oneshot(Do::Answer("busy")).await;
        assert_eq!((answer.ok(), counts(&layer.counter())), (reply.ok(), expected));
    }
}

#[tokio::test(start_paused = true)]
async fn a_secondarys_rejection_reaches_the_caller_only_if_nothing_was_sent() {
    for (first, second, expected) in [
        (Do::Fail("down"), Some(Do::Answer("spare")), "spare"),
        (Do::Fail("down"), Some(Do::Fail("also down")), "!also down"),
        (Do::Fail("down"), Some(Do::Reject), "!down"),
        (Do::Fail("down"), None, "!down"),
        (Do::Reject, Some(Do::Reject), r#"!the call to "test" was rejected: the bulkhead is full"#),
    ] {
        let layer = FallbackLayer::try_secondary(protocol(), move |_: &Do| second, backend());
        assert_eq!(text(layer.layer(backend()).oneshot(first).await), expected);
        assert_eq!(layer.counter().unanswered(), u64::from(expected != "spare"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_readiness_error_waits_for_the_next_call_and_falls_back() {
    let (inner, mut handle) = tower_test::mock::pair::<(), &str>();
    handle.send_error("connection lost");
    let layer = FallbackLayer::new(protocol(), |failure| async move {
        assert_eq!(text(failure.into_result()), "!connection lost");
        Ok("later")
    });
    let mut service = layer.layer(inner);
    service.ready().await.unwrap();
    assert_eq!(text(service.oneshot(()).await), "later");
}
