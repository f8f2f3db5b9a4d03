//! The headers that carry a deadline and a priority to the next hop, and that mark a shed request.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use seawall_core::internal::Stamp;
use seawall_core::{Outcome, Priority, Protocol, Verdict};
use tokio::time::Instant;

pub(crate) const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
const TIMEOUT_MS: HeaderName = HeaderName::from_static("request-timeout-ms");
pub(crate) const PRIORITY: HeaderName = HeaderName::from_static("request-priority");
pub(crate) const SHED: HeaderName = HeaderName::from_static("request-shed");

/// gRPC's units of time, from the finest.
const UNITS: [(char, Duration); 6] = [
    ('n', Duration::from_nanos(1)),
    ('u', Duration::from_micros(1)),
    ('m', Duration::from_millis(1)),
    ('S', Duration::from_secs(1)),
    ('M', Duration::from_secs(60)),
    ('H', Duration::from_secs(3600)),
];

/// gRPC allows eight digits.
const MOST_UNITS: u128 = 99_999_999;

/// A protocol that can tell the next hop of a deadline and a priority, in a request of type `Req`.
/// This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "the protocol `{Self}` cannot write headers on a request of type `{Req}`",
    note = "`propagate` needs an HTTP or gRPC protocol, and an `http::Request` or a `reqwest::Request`"
)]
pub trait Propagates<Req>: Protocol {
    #[doc(hidden)]
    fn propagate(&self, request: &mut Req, stamp: Stamp);
}

/// Implements [`Propagates`] for a protocol with a `rules` field.
macro_rules! propagates {
    ($protocol:ty, $(impl<$body:ident>)? for $request:ty) => {
        impl$(<$body>)? crate::wire::Propagates<$request> for $protocol {
            fn propagate(&self, request: &mut $request, mut stamp: seawall_core::internal::Stamp) {
                stamp.is_stream |= self.rules.until_headers;
                crate::wire::write(request.headers_mut(), stamp, self.rules.is_grpc());
            }
        }
    };
}

pub(crate) use propagates;

/// A time is rounded down, but never to zero. One that the request already has can only be shortened.
pub(crate) fn write(headers: &mut HeaderMap, stamp: Stamp, is_grpc: bool) {
    headers.insert(PRIORITY, HeaderValue::from_static(stamp.priority.as_str()));
    let deadline = if stamp.is_stream { stamp.stream_deadline } else { stamp.deadline };
    let Some(deadline) = deadline else { return };
    let own = headers.iter().filter_map(|(name, value)| read_timeout(name, value));
    let left = own.fold(deadline.saturating_duration_since(Instant::now()), Ord::min);
    if is_grpc {
        headers.insert(GRPC_TIMEOUT, write_grpc_timeout(left));
    } else {
        headers
            .insert(TIMEOUT_MS, u64::try_from(left.as_millis()).unwrap_or(u64::MAX).max(1).into());
    }
}

pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"))
}

pub(crate) fn write_grpc_timeout(time: Duration) -> HeaderValue {
    let counts = UNITS.map(|(letter, unit)| ((time.as_nanos() / unit.as_nanos()).max(1), letter));
    let (count, letter) =
        counts.into_iter().find(|&(count, _)| count <= MOST_UNITS).unwrap_or((MOST_UNITS, 'H'));
    format!("{count}{letter}").try_into().expect("digits and a letter are a valid header")
}

/// The time that a header gives a request, if it is one that does and it can be read.
#[inline]
pub(crate) fn read_timeout(name: &HeaderName, value: &HeaderValue) -> Option<Duration> {
    let text = || value.to_str().ok().map(str::trim);
    let millis = || text()?.parse().ok().map(Duration::from_millis);
    match name.as_str() {
        "grpc-timeout" => UNITS.iter().find_map(|&(letter, unit)| {
            text()?.strip_suffix(letter)?.parse().ok().map(|count| unit.saturating_mul(count))
        }),
        "request-timeout-ms" => millis(),
        // Connect allows no zero, and to Envoy it means no limit.
        "connect-timeout-ms"
        | "x-envoy-expected-rq-timeout-ms"
        | "x-envoy-upstream-rq-timeout-ms" => millis().filter(|time| !time.is_zero()),
        _ => None,
    }
}

pub(crate) fn read_priority(value: &HeaderValue) -> Option<Priority> {
    let name = value.as_bytes().trim_ascii();
    Priority::ALL.into_iter().find(|it| name.eq_ignore_ascii_case(it.as_str().as_bytes()))
}

pub(crate) fn unless_shed(verdict: Verdict, headers: Option<&HeaderMap>) -> Verdict {
    match verdict.outcome() {
        Outcome::Failure if headers.is_some_and(|it| it.contains_key(SHED)) => verdict.shed(),
        _ => verdict,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grpc_timeout_fits_eight_digits_and_is_never_longer_or_zero() {
        for (nanos, text) in [
            (0, "1n"),
            (99_999_999, "99999999n"),
            (300_000_999, "300000u"),
            (100_000_000_000, "100000m"),
            (u64::MAX, "5124095H"),
        ] {
            let written = write_grpc_timeout(Duration::from_nanos(nanos));
            assert_eq!(written, text);
            assert!(
                read_timeout(&GRPC_TIMEOUT, &written).unwrap().as_nanos() <= nanos.max(1).into()
            );
        }
        assert_eq!(write_grpc_timeout(Duration::MAX), "99999999H");
    }
}
