//! A stored answer: what is kept of it, how it ages, and how it is served.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::header::{AGE, CONNECTION, CONTENT_LENGTH, DATE, EXPIRES, VARY};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use http_body_util::Full;
use seawall_fallback::Failure;
use tokio::time::Instant;

use super::directives::{Directives, list};
use super::store::Read;
use super::validators::{Precondition, Validators};
use crate::judge::{date, seconds};
use crate::message::{InMemory, Message};

/// Headers that belong to one connection or one user.
const NEVER_STORED: [&str; 12] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "authentication-info",
    "set-cookie",
];

/// Headers that say how the stored bytes are framed and coded, which a later head cannot change.
const OF_THE_BYTES: [&str; 3] = ["content-length", "content-encoding", "content-range"];

/// Headers that describe a body, which a 304 does not have.
const OF_THE_BODY: [&str; 4] =
    ["content-length", "content-encoding", "content-type", "content-language"];

/// Roughly what a header, and an entry with its place in the store, take beyond their own bytes.
const HEADER_OVERHEAD: usize = 128;
const ENTRY_OVERHEAD: usize = 768;

#[derive(Debug)]
pub(super) struct Entry {
    status: StatusCode,
    headers: HeaderMap,
    pub(super) body: Bytes,
    /// The request headers that must match: the credentials, and those in `Vary`.
    pub(super) selectors: Vec<HeaderName>,
    requested_at: Instant,
    /// Its `Date`, or else the second in which it arrived.
    dated: SystemTime,
    /// Its age when it arrived.
    upstream_age: Duration,
    fresh_for: Duration,
    must_be_fresh: bool,
    stale_if_error: Option<Duration>,
}

impl Entry {
    /// It has no body yet. `None` if it could never answer a request.
    pub(super) fn new(
        read: &Read,
        status: StatusCode,
        headers: &HeaderMap,
        directives: &Directives,
        credentials: &[HeaderName],
    ) -> Option<Self> {
        let mut selectors = credentials.to_vec();
        for name in list(headers, &VARY)? {
            selectors.push(name.parse().ok().filter(|_| name != "*")?);
        }

        let hop_by_hop = list(headers, &CONNECTION)?;
        let kept = headers.iter().filter(|(name, _)| {
            !NEVER_STORED.contains(&name.as_str())
                && !hop_by_hop.iter().any(|hop| hop == name.as_str())
        });
        // A parsed value shares the connection's whole read buffer, which a clone would keep alive.
        let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
        let dated = date(headers, &DATE).unwrap_or_else(this_second);
        let until_expires = || date(headers, &EXPIRES)?.duration_since(dated).ok();
        let fresh_for = directives.s_maxage.or(directives.max_age).or_else(until_expires);
        let fresh_for = fresh_for.unwrap_or_default();
        let upstream_age = list(headers, &AGE).and_then(|ages| seconds(ages.first()?));
        let upstream_age = upstream_age.unwrap_or_default();
        (!directives.revalidate || fresh_for > upstream_age).then(|| Self {
            status,
            headers: kept.filter_map(|(name, value)| Some((name.clone(), copy(value)?))).collect(),
            body: Bytes::new(),
            selectors,
            requested_at: read.start.at,
            dated,
            upstream_age,
            fresh_for,
            must_be_fresh: directives.revalidate,
            stale_if_error: directives.stale_if_error,
        })
    }

    pub(super) fn status(&self) -> StatusCode {
        self.status
    }

    pub(super) fn validators(&self) -> Validators<'_> {
        Validators::of(&self.headers)
    }

    /// Whether the answer to a HEAD gives another length than this page has.
    pub(super) fn differs_in_length(&self, head: &impl Message) -> bool {
        let declared =
            |headers: &HeaderMap| headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
        // On a server, the body is taken off further out.
        let len = declared(head.headers()).or(head.exact_len().filter(|&len| len > 0));
        len.is_some_and(|len| len != self.body.len() as u64)
    }

    /// Its headers, with those of a later answer about the same page in their place.
    pub(super) fn headers_updated_by(&self, newer: &HeaderMap) -> HeaderMap {
        let (mut headers, mut newer) = (self.headers.clone(), newer.clone());
        // The page's age starts again from the later answer.
        for name in [AGE, DATE] {
            headers.remove(name);
        }
        for name in OF_THE_BYTES {
            newer.remove(name);
        }
        // A 304 often has only the `Vary` that middleware adds. Less of it would share one user's page.
        if let Some((mut names, more)) = list(&headers, &VARY).zip(list(&newer, &VARY))
            && !more.is_empty()
        {
            let added: Vec<_> = more.into_iter().filter(|name| !names.contains(name)).collect();
            names.extend(added);
            newer.insert(VARY, names.join(", ").try_into().expect("they were header values"));
        }
        headers.extend(newer);
        headers
    }

    pub(super) fn size(&self) -> usize {
        let names = self.headers.iter().map(|(name, _)| name).chain(&self.selectors);
        ENTRY_OVERHEAD
            + names.map(|name| HEADER_OVERHEAD + name.as_str().len()).sum::<usize>()
            + self.headers.values().map(HeaderValue::len).sum::<usize>()
            + self.body.len()
    }

    /// Counted from the request, as RFC 9111 does, and without trusting `Date`.
    pub(super) fn age(&self, now: Instant) -> Duration {
        self.upstream_age + (now - self.requested_at)
    }

    pub(super) fn may_answer(&self, request: &HeaderMap, max_age: Duration, now: Instant) -> bool {
        let (age, wishes) = (self.age(now), Directives::of(request));
        let young_enough = now - self.requested_at <= max_age && age <= max_age.max(self.fresh_for);
        let staleness = age.saturating_sub(self.fresh_for);
        let limits = [self.stale_if_error, wishes.stale_if_error, wishes.max_stale];
        let wants_newer = wishes.no_cache
            || wishes.max_age.is_some_and(|most| age > most)
            || wishes.min_fresh.is_some_and(|least| age + least > self.fresh_for);
        young_enough
            && (!self.must_be_fresh || age < self.fresh_for)
            && limits.into_iter().flatten().all(|limit| staleness <= limit)
            && (!wants_newer || wishes.stale_if_error.is_some())
            && self.validators().evaluate(request, self.dated) != Precondition::Fails
    }

    pub(super) fn respond<M: Message, E>(
        &self,
        read: &Read,
        failure: &Failure<M, E>,
        now: Instant,
    ) -> M {
        let age = self.age(now).as_secs();
        let cache_status = match (failure.rejected(), failure.result()) {
            (Some(_), _) => {
                format!("seawall; hit; ttl={}", self.fresh_for.as_secs() as i64 - age as i64)
            }
            (None, Ok(failed)) => {
                format!("seawall; fwd=stale; fwd-status={}", failed.status().as_u16())
            }
            (None, Err(_)) => "seawall; fwd=stale".to_owned(),
        };

        let (mut status, mut headers, mut body) =
            (self.status, self.headers.clone(), self.body.clone());
        if self.validators().evaluate(&read.headers, self.dated) == Precondition::NotModified {
            (status, body) = (StatusCode::NOT_MODIFIED, Bytes::new());
            OF_THE_BODY.into_iter().for_each(|name| _ = headers.remove(name));
        }
        headers.insert(AGE, age.into());
        headers.append("cache-status", cache_status.try_into().expect("it is plain ASCII"));

        let in_memory = InMemory(Some(body.len() as u64));
        let mut response = http::Response::new(Full::new(body));
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response.extensions_mut().insert(in_memory);
        M::locate(response.extensions_mut(), &read.target.as_sent);
        M::from_http(response)
    }
}

fn this_second() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs())
}
