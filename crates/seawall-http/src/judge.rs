//! Which HTTP results are failures.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderName, StatusCode};
use seawall_core::internal::{Ending, causes, judge_timeout};
use seawall_core::{BoxError, Outcome, Verdict};

use crate::FailedResponse;
use crate::message::{Message, Side};
use crate::wire::unless_shed;

/// The users' closures that change a protocol's judgement of a `T`.
///
/// They are behind one pointer, since a protocol is cloned into each call's future.
pub(crate) struct Closures<T>(Option<Arc<[Slot<T>; 2]>>);

type Slot<T> = Option<Arc<Review<T>>>;
type Review<T> = dyn Fn(&T, Verdict) -> Verdict + Send + Sync;

const CLASSIFY: usize = 0;
const REVIEW: usize = 1;

impl<T> Closures<T> {
    pub(crate) const NONE: Self = Self(None);

    pub(crate) fn classify<O: Into<Option<Outcome>>>(
        &mut self,
        classify: impl Fn(&T) -> O + Send + Sync + 'static,
    ) {
        self.set(CLASSIFY, move |subject, verdict| verdict.overruled(classify(subject).into()));
    }

    pub(crate) fn review(
        &mut self,
        review: impl Fn(&T, Verdict) -> Verdict + Send + Sync + 'static,
    ) {
        self.set(REVIEW, review);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Has the closures change `verdict`, and adds the Retry-After in `headers` where it can matter.
    #[inline(always)]
    pub(crate) fn apply(
        &self,
        subject: &T,
        verdict: Verdict,
        headers: Option<&HeaderMap>,
    ) -> Verdict {
        if self.is_empty() && verdict.outcome() == Outcome::Success {
            return verdict;
        }
        self.apply_fully(subject, verdict, headers)
    }

    fn apply_fully(&self, subject: &T, verdict: Verdict, headers: Option<&HeaderMap>) -> Verdict {
        let mut verdict = self.run(CLASSIFY, subject, unless_shed(verdict, headers));
        if (verdict.should_retry() || self.get(REVIEW).is_some())
            && let Some(wait) = headers.and_then(retry_after)
        {
            verdict = verdict.with_retry_after(wait);
        }
        self.reviewed(subject, verdict)
    }

    pub(crate) fn reviewed(&self, subject: &T, verdict: Verdict) -> Verdict {
        self.run(REVIEW, subject, verdict)
    }

    fn run(&self, which: usize, subject: &T, verdict: Verdict) -> Verdict {
        self.get(which).map_or(verdict, |closure| closure(subject, verdict))
    }

    fn get(&self, which: usize) -> Option<&Review<T>> {
        self.0.as_ref()?[which].as_deref()
    }

    fn set(&mut self, which: usize, to: impl Fn(&T, Verdict) -> Verdict + Send + Sync + 'static) {
        Arc::make_mut(self.0.get_or_insert_default())[which] = Some(Arc::new(to));
    }
}

impl<T> Clone for Closures<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> fmt::Debug for Closures<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "ByClosure" } else { "ByDefault" })
    }
}

/// Any caller can provoke a 501 or a 505 from a healthy server.
fn is_server_fault(status: StatusCode) -> bool {
    status.is_server_error()
        && !matches!(status, StatusCode::NOT_IMPLEMENTED | StatusCode::HTTP_VERSION_NOT_SUPPORTED)
}

#[inline]
pub(crate) fn judge_status(status: StatusCode, side: Side) -> Verdict {
    let failure = Verdict::from(Outcome::Failure);
    match (status, side) {
        (StatusCode::GATEWAY_TIMEOUT, _) | (StatusCode::REQUEST_TIMEOUT, Side::Client) => {
            failure.ended(Ending::ReportedTimeout)
        }
        (StatusCode::TOO_MANY_REQUESTS, Side::Client) => failure,
        _ if is_server_fault(status) => failure,
        _ => Outcome::Success.into(),
    }
}

pub(crate) fn judge_client<M: Message>(
    result: &Result<M, BoxError>,
    closures: &Closures<Result<M, BoxError>>,
) -> Verdict {
    match result {
        Ok(response) => closures.apply(
            result,
            judge_status(response.status(), Side::Client),
            Some(response.headers()),
        ),
        Err(error) => match FailedResponse::find(&**error) {
            Some(it) => {
                closures.apply(result, judge_status(it.status(), Side::Client), Some(it.headers()))
            }
            None => closures.apply(result, judge_error(&**error), None),
        },
    }
}

#[cold]
pub(crate) fn judge_error(error: &(dyn Error + 'static)) -> Verdict {
    // No deadline of a caller's is to blame if it is the connector that gave up.
    let by_whom = |verdict: Verdict| {
        if causes(error).any(is_connect) { verdict.ended(Ending::Plain) } else { verdict }
    };
    (judge_timeout(error).map(by_whom))
        .or_else(|| causes(error).find_map(judge_cause))
        .unwrap_or(Outcome::Failure.into())
}

fn is_connect(cause: &(dyn Error + 'static)) -> bool {
    #[cfg(feature = "grpc")]
    if cause.is::<tonic::ConnectError>() {
        return true;
    }
    cause.to_string() == "client error (Connect)"
}

/// The verdict for a library's error that is anything but a plain failure.
fn judge_cause(cause: &(dyn Error + 'static)) -> Option<Verdict> {
    let callers_own = |is: bool| is.then_some(Outcome::Ignored.into());
    // This wrapper is transparent, so the chain skips reqwest's error.
    #[cfg(feature = "reqwest-middleware")]
    if let Some(reqwest_middleware::Error::Reqwest(error)) = cause.downcast_ref() {
        return judge_cause(error);
    }
    #[cfg(feature = "grpc")]
    if cause.is::<tonic::TimeoutExpired>() {
        return Some(Verdict::REPORTED_TIMEOUT);
    }
    #[cfg(feature = "reqwest")]
    if let Some(verdict) = crate::reqwest_errors::judge(cause) {
        return Some(verdict);
    }
    if let Some(error) = cause.downcast_ref::<hyper::Error>() {
        return error.is_timeout().then_some(Verdict::TIMEOUT).or(callers_own(error.is_user()));
    }
    // hyper-util and h2 show these kinds of error only in their messages. hyper resets an HTTP/2
    // stream as its "user" when the request's own body fails.
    if is_connect(cause) {
        return Some(Verdict::from(Outcome::Failure).ended(Ending::Unconnected));
    }
    let text = cause.to_string();
    let is_users =
        ["client error (User", "stream error sent by user"].iter().any(|it| text.starts_with(it));
    callers_own(cause.is::<http::Error>() || (cause.source().is_none() && is_users))
}

pub(crate) fn describe<M: Message>(result: &Result<M, BoxError>) -> String {
    match result {
        Ok(response) => format!("status {}", response.status()),
        Err(error) => causes(&**error).map(describe_cause).collect::<Vec<_>>().join(": "),
    }
}

fn describe_cause(cause: &(dyn Error + 'static)) -> String {
    let mut text = cause.to_string();
    // reqwest ends its messages with the URL, which may hold a secret.
    text.truncate(text.find(" for url (").unwrap_or(text.len()));
    text
}

/// The longest wait that the headers ask for. Servers send fractions, and proxies repeat the header.
#[cold]
pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |text: &str| {
        let is_plain = text.trim().bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let seconds = text.trim().parse::<f64>().ok().filter(|_| is_plain)?;
        Some(Duration::from_secs_f64(seconds.min(u32::MAX.into())))
    };
    let wait = |text: &str| match httpdate::parse_http_date(text) {
        // Measured from the server's own `Date`, a moment does not depend on clocks agreeing.
        Ok(at) => at.duration_since(date(headers, &DATE).unwrap_or_else(SystemTime::now)).ok(),
        Err(_) => text.split(',').filter_map(number).max(),
    };
    headers.get_all(RETRY_AFTER).iter().filter_map(|value| wait(value.to_str().ok()?)).max()
}

/// Reads HTTP's delta-seconds, which saturate.
pub(crate) fn seconds(text: &str) -> Option<Duration> {
    let text = text.trim();
    (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()))
        .then(|| Duration::from_secs(text.parse::<u32>().unwrap_or(u32::MAX).into()))
}

pub(crate) fn date(headers: &HeaderMap, name: &HeaderName) -> Option<SystemTime> {
    httpdate::parse_http_date(headers.get(name)?.to_str().ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(value: &str) -> Option<u64> {
        let headers = HeaderMap::from_iter([
            (DATE, "Sun, 06 Nov 1994 08:49:07 GMT".parse().unwrap()),
            (RETRY_AFTER, value.parse().unwrap()),
        ]);
        retry_after(&headers).map(|wait| wait.as_secs())
    }

    #[test]
    fn retry_after_is_read_in_seconds_and_in_all_three_date_formats() {
        assert_eq!(wait("30"), Some(30));
        assert_eq!(wait("Sun, 06 Nov 1994 08:49:37 GMT"), Some(30));
        assert_eq!(wait("Sunday, 06-Nov-94 08:49:37 GMT"), Some(30));
        assert_eq!(wait("Sun Nov  6 08:49:37 1994"), Some(30));
    }

    #[test]
    fn a_retry_after_may_have_a_fraction_or_be_repeated() {
        for (values, millis) in [
            (&["4.25"][..], 4_250),
            (&[".5"], 500),
            (&["2."], 2_000),
            (&["3, 7"], 7_000),
            (&["soon", "9", "2"], 9_000),
        ] {
            let headers = values.iter().map(|value| (RETRY_AFTER, value.parse().unwrap()));
            assert_eq!(retry_after(&headers.collect()), Some(Duration::from_millis(millis)));
        }
    }

    #[test]
    fn a_huge_retry_after_saturates() {
        assert_eq!(wait("99999999999999999999999999"), Some(u32::MAX.into()));
    }

    #[test]
    fn a_past_or_malformed_retry_after_is_ignored() {
        for value in ["Sun, 06 Nov 1994 08:00:00 GMT", "-5", "+5", "1.5.1", "inf", ".", "", "soon"]
        {
            assert_eq!(wait(value), None, "{value:?}");
        }
    }
}
