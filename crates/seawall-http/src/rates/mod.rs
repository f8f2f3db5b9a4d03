//! What a response says of its server's rate limits. Whatever cannot be read is ignored.

mod dialects;
#[cfg(test)]
mod tests;

use std::time::Duration;

use http::header::AGE;
use http::{HeaderMap, StatusCode};
use seawall_core::internal::Notice;

use crate::judge::{retry_after, seconds};

/// No server can stop its callers for longer. A real reset that is further off costs one call an hour.
const LONGEST_PAUSE: Duration = Duration::from_secs(60 * 60);

/// OpenAI's finer Retry-After.
pub(crate) const RETRY_AFTER_MS: &str = "retry-after-ms";

/// For a refusal that gives no time.
const USUAL_PAUSE: Duration = Duration::from_secs(1);

pub(crate) fn notice(status: StatusCode, headers: &HeaderMap) -> Notice {
    let is_cached = text(headers, AGE.as_str()).and_then(seconds).is_some_and(|it| !it.is_zero());
    let mut quotas = if is_cached { Vec::new() } else { dialects::read(headers) };
    quotas.iter_mut().for_each(|quota| quota.reset = quota.reset.min(LONGEST_PAUSE));

    let reset = quotas.iter().filter(|it| it.remaining == 0).map(|it| it.reset).max();
    let wait = match status {
        StatusCode::TOO_MANY_REQUESTS => {
            let asked = millis(headers, RETRY_AFTER_MS).or_else(|| retry_after(headers));
            Some(asked.or(reset).unwrap_or(USUAL_PAUSE))
        }
        // GitHub's. Any other 403 is about rights.
        StatusCode::FORBIDDEN => retry_after(headers).or(reset),
        _ => pushback(headers),
    };
    let refusal = wait.map(|wait| wait.min(LONGEST_PAUSE));
    if let Some(wait) = refusal {
        // Retry-After wins over a reset.
        quotas.iter_mut().filter(|it| it.remaining == 0).for_each(|it| it.reset = wait);
    }
    Notice { quotas, refusal, is_complete: status.is_success() && !is_cached && refusal.is_none() }
}

/// RESOURCE_EXHAUSTED also means "message too large", so it is a refusal only if it says when to come back.
fn pushback(headers: &HeaderMap) -> Option<Duration> {
    text(headers, "grpc-status").filter(|&code| code == "8")?;
    millis(headers, "grpc-retry-pushback-ms")
}

fn millis(headers: &HeaderMap, name: &str) -> Option<Duration> {
    text(headers, name)?.parse().ok().map(Duration::from_millis)
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok().map(str::trim)
}
