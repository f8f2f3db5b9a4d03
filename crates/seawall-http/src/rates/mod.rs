//! What a response says of its server's rate limits. Whatever cannot be read is ignored.

mod dialects;
#[cfg(test)]
mod tests;

use std::time::Duration;

use http::header::AGE;
use http::{HeaderMap, StatusCode};
use seawall_core::internal::Notice;
use seawall_core::{Outcome, Verdict};

use crate::judge::{retry_after, seconds};

/// No server can stop its callers for longer. A real reset that is further off costs one call an hour.
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

/// For a refusal that gives no time.
const USUAL_PAUSE: Duration = Duration::from_secs(1);

/// A refusal is no sign of sickness, so `verdict` then says so, and says how long a retry must wait.
pub(crate) fn notice(status: StatusCode, headers: &HeaderMap, verdict: &mut Verdict) -> Notice {
    let is_cached = text(headers, AGE.as_str()).and_then(seconds).is_some_and(|it| !it.is_zero());
    let mut quotas = if is_cached { Vec::new() } else { dialects::read(headers) };
    quotas.iter_mut().for_each(|quota| quota.reset = quota.reset.min(LONGEST_PAUSE));

    let reset = quotas.iter().filter(|it| it.remaining == 0).map(|it| it.reset).max();
    let is_open_refusal = status == StatusCode::TOO_MANY_REQUESTS;
    let wait = match status {
        _ if is_open_refusal => Some(retry_after(headers).or(reset).unwrap_or(USUAL_PAUSE)),
        // GitHub's. Any other 403 is about rights.
        StatusCode::FORBIDDEN => retry_after(headers).or(reset),
        _ => pushback(headers),
    };
    let refusal = wait.map(|wait| wait.min(LONGEST_PAUSE));
    if let Some(wait) = refusal {
        let retry = verdict.should_retry() || !is_open_refusal;
        *verdict = verdict.with_outcome(Outcome::Ignored).with_retry(retry).with_retry_after(wait);
        // Retry-After wins over a reset.
        quotas.iter_mut().filter(|it| it.remaining == 0).for_each(|it| it.reset = wait);
    }
    Notice { quotas, refusal, is_complete: status.is_success() && !is_cached && refusal.is_none() }
}

/// RESOURCE_EXHAUSTED also means "message too large", so it is a refusal only if it says when to come back.
fn pushback(headers: &HeaderMap) -> Option<Duration> {
    text(headers, "grpc-status").filter(|&code| code == "8")?;
    text(headers, "grpc-retry-pushback-ms")?.parse().ok().map(Duration::from_millis)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}
