//! What the errors say.

use seawall_core::internal::Time;
use seawall_core::{ConfigError, Reason, Rejected, TimedOut};
use tokio::time::advance;

use crate::secs;

#[test]
fn a_config_error_gives_the_field_its_value_and_what_is_allowed() {
    assert_eq!(ConfigError::require(true, "limit", 1, "at least 1"), Ok(()));
    let error = ConfigError::require(false, "limit", 0, "at least 1").unwrap_err();
    assert_eq!((error.field(), error.value(), error.allowed()), ("limit", "0", "at least 1"));
    assert_eq!(error.to_string(), "`limit` is 0, but must be at least 1");
}

#[tokio::test(start_paused = true)]
async fn a_rejections_retry_after_counts_down() {
    let rejected = Rejected::new("maps", Reason::Open);
    assert_eq!(rejected.retry_after(), None);
    rejected.set_retry_at(Time::ZERO + secs(5));
    advance(secs(2)).await;
    assert_eq!(rejected.retry_after(), Some(secs(3)));
}

#[test]
fn a_rejection_that_is_unwrapped_shows_its_name_and_reason() {
    let rejected = crate::rejected();
    assert_eq!(format!("{rejected:?}"), r#"Rejected { name: "door", reason: Full, .. }"#);
}

#[test]
fn a_timeout_names_its_downstream_and_its_time() {
    let timed_out = TimedOut::named("ma\nps".into(), secs(2));
    assert_eq!((timed_out.name(), timed_out.timeout()), (Some("ma\nps"), secs(2)));
    assert_eq!(timed_out.to_string(), r#"the call to "ma\nps" timed out"#);
    assert_eq!(format!("{timed_out:?}"), r#"TimedOut { name: Some("ma\nps"), timeout: 2s }"#);
}
