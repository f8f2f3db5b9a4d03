//! The last-good fallback for HTTP, under the rules of RFC 9111 and RFC 5861.

mod directives;
mod entry;
mod layer;
mod recording;
mod request;
mod store;

use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SET_COOKIE};
use http::{HeaderMap, HeaderName, Method, StatusCode};
use seawall_core::internal::Sealed;
use seawall_core::{Degraded, Outcome};
use seawall_fallback::{Failure, Recovery, Remedy, RemedyFor};
use tokio::time::Instant;

use self::directives::Directives;
use self::entry::Entry;
pub use self::layer::StaleLayer;
use self::recording::Draft;
use self::request::RequestHead;
use self::store::{Call, ResponseCache};
use crate::message::{HttpProtocol, Message};

/// The kind of fallback that a [`StaleLayer`] is.
#[derive(Clone)]
pub struct Stale {
    max_bytes: usize,
    max_entry_bytes: usize,
    max_age: Duration,
    /// The request headers that say who is asking.
    credentials: Vec<HeaderName>,
    per_credential: bool,
    store: Arc<ResponseCache>,
}

seawall_core::__debug_by_name!(Stale);

/// What a request means to the store.
#[doc(hidden)]
#[derive(Debug)]
pub enum Note {
    Read(Box<Call>),
    /// An unsafe method, on this target.
    Write(String),
    Neither,
}

impl Stale {
    fn new() -> Self {
        Self {
            max_bytes: 32 << 20,
            max_entry_bytes: 1 << 20,
            max_age: Duration::from_secs(5 * 60),
            credentials: vec![AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE],
            per_credential: false,
            store: Arc::default(),
        }
    }

    /// Whether a request with these headers may use the store. Authorization is the one credential
    /// that the response can vouch for, by being `public`.
    fn admits(&self, request: &HeaderMap) -> bool {
        let mut others = self.credentials.iter().filter(|name| **name != AUTHORIZATION);
        !Directives::of(request).no_store
            && (self.per_credential || !others.any(|name| request.contains_key(name)))
    }

    /// The entry for `response`, without its body, if it may be stored.
    fn entry_for(&self, call: &Call, response: &impl Message) -> Option<Entry> {
        let directives = Directives::of(response.headers());
        let personal = response.headers().contains_key(SET_COOKIE)
            || (call.headers.contains_key(AUTHORIZATION) && !directives.public);
        // An anonymous visitor who is handed a cookie is handed a page of their own.
        let has_owner = self.per_credential
            && self.credentials.iter().any(|name| call.headers.contains_key(name));
        let storable = matches!(response.status().as_u16(), 200 | 203)
            && directives.may_be_served_stale()
            && (has_owner || !personal)
            // What the redirect itself allowed is not known.
            && !response.is_redirected_from(call.url())
            && response.exact_len().is_none_or(|len| len <= self.max_entry_bytes as u64);
        storable.then(|| Entry::new(call, response, &directives, &self.credentials))?
    }

    fn observe_read<M: Message>(&self, call: Call, response: M) -> M {
        if let Some(entry) = self.entry_for(&call, &response) {
            return Draft::new(self, call, entry).record(response);
        }
        match response.status() {
            StatusCode::NOT_MODIFIED | StatusCode::PARTIAL_CONTENT => {}
            StatusCode::NOT_FOUND | StatusCode::GONE => self.store.invalidate(&call.target),
            // The origin has spoken since, and what it said last cannot be repeated.
            _ => self.store.forget(&call),
        }
        response
    }
}

impl Sealed for Stale {}

impl<P: HttpProtocol> Remedy<P> for Stale {
    type Response = P::Message;
    type Note = Note;

    fn observe(
        &self,
        note: Note,
        outcome: Outcome,
        result: Result<P::Message, P::Error>,
    ) -> Result<P::Message, P::Error> {
        let response = result?;
        let from_origin = response.extensions().get::<Degraded>().is_none();
        let withdraws = matches!(response.status().as_u16(), 401 | 403 | 404 | 410);
        Ok(match note {
            Note::Read(call) if from_origin && (outcome == Outcome::Success || withdraws) => {
                self.observe_read(*call, response)
            }
            Note::Write(target) if (200..400).contains(&response.status().as_u16()) => {
                self.store.invalidate(&target);
                response
            }
            _ => response,
        })
    }

    fn recover(
        &self,
        note: Note,
        failure: Failure<P::Message, P::Error>,
    ) -> Recovery<P::Message, P::Error> {
        let now = Instant::now();
        if let Note::Read(call) = note
            && let Some(entry) = self.store.get(&call)
            && entry.may_answer(&Directives::of(&call.headers), self.max_age, now)
        {
            let response = entry.respond(call.url(), &failure, now);
            return Recovery::Stored { response, age: entry.age(now) };
        }
        Recovery::Declined(failure.into_result())
    }
}

impl<P: HttpProtocol, Req: RequestHead> RemedyFor<P, Req> for Stale {
    fn note(&self, request: &Req) -> Note {
        if !request.method().is_safe() {
            return Note::Write(request.target());
        }
        // A GET's body may well choose its answer, and the key does not cover it.
        if request.method() == Method::GET && !request.has_body() && self.admits(request.headers())
        {
            return Note::Read(Box::new(
                self.store.begin(request.target(), request.headers().clone()),
            ));
        }
        Note::Neither
    }
}
