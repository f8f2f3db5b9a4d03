//! What a server tells an HTTP caller of a rejection. It names no limit and no dependency.

use std::time::Duration;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use seawall_core::internal::Policy;
use seawall_core::{Reason, Rejected};

use crate::rates::RETRY_AFTER_MS;

/// The shortest wait that Retry-After can express, short of inviting an instant retry.
const LEAST_RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) fn status_of(rejected: &Rejected) -> StatusCode {
    match rejected.reason() {
        Reason::DeadlinePassed => StatusCode::GATEWAY_TIMEOUT,
        Reason::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// Says when to come back, if that can help.
pub(crate) fn explain(rejected: &Rejected, headers: &mut HeaderMap) {
    if rejected.reason() == Reason::DeadlinePassed {
        return;
    }
    let wait = rejected.retry_after().unwrap_or_default().max(LEAST_RETRY_AFTER);
    let seconds = wait.as_secs() + u64::from(wait.subsec_nanos() > 0);
    headers.insert(RETRY_AFTER, seconds.into());
    if rejected.reason() != Reason::RateLimited {
        return;
    }
    // A limit with a small burst would be mostly unused by a caller that paused for a whole second.
    if let Some(wait) = rejected.retry_after().filter(|&wait| wait < LEAST_RETRY_AFTER) {
        headers.insert(RETRY_AFTER_MS, wait.subsec_nanos().div_ceil(1_000_000).into());
    }
    // Draft 10 says `r` and `t`, and draft 12 `a` and `w`. Each ignores the parameters that it does not know.
    let left = ("ratelimit", format!(r#""default";r=0;t={seconds};a=0;w={seconds}"#));
    let policy = rejected.policy().map(|Policy { quota, window }| {
        ("ratelimit-policy", format!(r#""default";q={quota};w={window}"#))
    });
    for (name, value) in [left].into_iter().chain(policy) {
        headers.insert(name, value.try_into().expect("it is plain ASCII"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_a_wait_under_a_second_is_also_given_in_milliseconds() {
        let explained = |millis| {
            let (wait, mut headers) = (Duration::from_millis(millis), HeaderMap::new());
            explain(&Rejected::rate_limited("api".into(), wait, None), &mut headers);
            assert_eq!(headers[RETRY_AFTER], "1");
            headers.remove(RETRY_AFTER_MS)
        };
        assert_eq!([999, 1_000].map(explained), [Some(999.into()), None]);
    }
}
