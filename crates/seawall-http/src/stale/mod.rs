//! The last-good fallback for HTTP, under the rules of RFC 9111 and RFC 5861.

mod directives;
mod entry;
mod layer;
mod recording;
mod request;
mod store;
mod url;
mod validators;
mod write;

use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, COOKIE, PROXY_AUTHORIZATION, SET_COOKIE};
use http::{HeaderMap, HeaderName, Method, StatusCode};
use seawall_core::internal::Sealed;
use seawall_core::{Degraded, Outcome, Verdict};
use seawall_fallback::internal::Recovery;
use seawall_fallback::{Failure, Remedy, RemedyFor};
use tokio::time::Instant;

use self::directives::Directives;
use self::entry::Entry;
pub use self::layer::StaleLayer;
use self::recording::Draft;
use self::request::RequestHead;
use self::store::{Read, ResponseCache};
use self::url::Url;
use self::validators::Validators;
use self::write::Write;
use crate::message::{HttpProtocol, Message};

/// The kind of fallback that a [`StaleLayer`] is.
#[derive(Clone)]
pub struct Stale {
    max_bytes: usize,
    max_entry_bytes: usize,
    max_age: Duration,
    /// The request headers that say who is asking.
    credentials: Arc<[HeaderName]>,
    per_credential: bool,
    store: Arc<ResponseCache>,
}

seawall_core::__debug_by_name!(Stale);

/// What a request means to the store.
#[doc(hidden)]
#[derive(Debug)]
pub enum Note {
    Read(Box<Read>),
    Write(Box<Write>),
    Neither,
}

impl Stale {
    fn new() -> Self {
        Self {
            max_bytes: 32 << 20,
            max_entry_bytes: 1 << 20,
            max_age: Duration::from_secs(5 * 60),
            credentials: [AUTHORIZATION, PROXY_AUTHORIZATION, COOKIE].into(),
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

    /// The entry for a response with this head, without its body, if it may be stored.
    fn entry_for(&self, read: &Read, status: StatusCode, headers: &HeaderMap) -> Option<Entry> {
        let directives = Directives::of(headers);
        let personal = headers.contains_key(SET_COOKIE)
            || (read.headers.contains_key(AUTHORIZATION) && !directives.is_shared());
        // An anonymous visitor who is handed a cookie is handed a page of their own.
        let has_owner = self.per_credential
            && self.credentials.iter().any(|name| read.headers.contains_key(name));
        let storable = matches!(status.as_u16(), 200 | 203)
            && directives.may_be_reused()
            && (has_owner || !personal);
        storable.then(|| Entry::new(read, status, headers, &directives, &self.credentials))?
    }

    fn put(&self, read: &Read, entry: Entry) {
        self.store.put(read, entry, self.credentials.len(), self.max_bytes);
    }

    fn forget(&self, read: &Read) {
        self.store.forget(read, &self.credentials);
    }

    /// Removes what `response` shows to be gone, moved or forbidden, however it was judged.
    /// Returns whether it was such a response.
    fn withdraw(&self, read: &Read, response: &impl Message) -> bool {
        let redirect = response.redirect_from(&read.target.as_sent);
        let is_gone = matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::GONE);
        if is_gone {
            self.store.invalidate(&read.target.url);
            redirect.and_then(Url::parse).inspect(|url| self.store.invalidate(url));
        } else if redirect.is_some() || matches!(response.status().as_u16(), 401 | 403) {
            self.forget(read);
        } else {
            return false;
        }
        true
    }

    /// Takes in what a good answer says of its page.
    fn observe_read<M: Message>(&self, read: Read, response: M) -> M {
        let (status, headers) = (response.status(), response.headers());
        let is_page = matches!(status.as_u16(), 200 | 203);
        if is_page && read.is_admitted && !read.is_head {
            let fits = response.exact_len().is_none_or(|len| len <= self.max_entry_bytes as u64);
            // The new page may never be read to its end.
            let is_outdated =
                |it: Arc<Entry>| it.validators().is_outdated_by(Validators::of(headers));
            if self.store.get(&read).is_some_and(is_outdated) {
                self.forget(&read);
            }
            match self.entry_for(&read, status, headers).filter(|_| fits) {
                Some(entry) => return Draft::new(self.clone(), read, entry).record(response),
                None => self.forget(&read),
            }
        } else if is_page || matches!(status.as_u16(), 206 | 304) {
            self.store.get(&read).inspect(|stored| self.compare(&read, stored, &response));
        } else if !read.is_head || status.is_redirection() {
            // The origin has spoken since, and what it said last cannot be repeated.
            self.forget(&read);
        }
        response
    }

    /// Renews or removes `stored` by a response that does not bring a page to replace it.
    fn compare(&self, read: &Read, stored: &Entry, response: &impl Message) {
        let (own, newer) = (stored.validators(), Validators::of(response.headers()));
        let (has_changed, is_confirmed) = match response.status() {
            StatusCode::NOT_MODIFIED => {
                (own.is_outdated_by(newer), own.is_confirmed_by(newer, &read.headers))
            }
            StatusCode::PARTIAL_CONTENT => (own.is_outdated_by(newer), false),
            _ => (
                !own.has_all_of(newer) || stored.differs_in_length(response),
                read.is_head && newer.is_some(),
            ),
        };
        if has_changed {
            self.forget(read);
        } else if is_confirmed && read.is_admitted {
            let headers = stored.headers_updated_by(response.headers());
            match self.entry_for(read, stored.status(), &headers) {
                Some(mut entry) => {
                    entry.body = stored.body.clone();
                    self.put(read, entry);
                }
                None => self.forget(read),
            }
        }
    }
}

impl Sealed for Stale {}

impl<P: HttpProtocol> Remedy<P> for Stale {
    type Response = P::Message;
    type Note = Note;

    fn ended(
        &self,
        note: &mut Note,
        verdict: Option<Verdict>,
        result: &Result<P::Message, P::Error>,
    ) {
        let is_spent = match (&mut *note, result) {
            (Note::Write(write), _) => {
                write.ended(verdict, result);
                true
            }
            (Note::Read(read), Ok(response)) if verdict.is_some() => {
                is_from_origin(response) && self.withdraw(read, response)
            }
            // Such as a 404 that `error_for_status` has made an error of.
            (Note::Read(read), Err(_))
                if verdict.map(Verdict::outcome) == Some(Outcome::Success) =>
            {
                self.store.invalidate(&read.target.url);
                true
            }
            _ => false,
        };
        if is_spent {
            *note = Note::Neither;
        }
    }

    fn observe(
        &self,
        note: Note,
        outcome: Outcome,
        result: Result<P::Message, P::Error>,
    ) -> Result<P::Message, P::Error> {
        result.map(|response| match note {
            Note::Read(read) if outcome == Outcome::Success && is_from_origin(&response) => {
                self.observe_read(*read, response)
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
        if let Note::Read(read) = note
            && (read.is_admitted && !read.is_head)
            && let Some(entry) = self.store.get(&read)
            && entry.may_answer(&read.headers, self.max_age, now)
        {
            let response = entry.respond(&read, &failure, now);
            return Recovery::Stored { response, age: entry.age(now) };
        }
        Recovery::Declined(failure.into_result())
    }
}

fn is_from_origin(response: &impl Message) -> bool {
    response.extensions().get::<Degraded>().is_none()
}

impl<P: HttpProtocol, Req: RequestHead> RemedyFor<P, Req> for Stale {
    fn note(&self, request: &Req) -> Note {
        let (method, target) = (request.method(), || request.target(P::IS_SERVER));
        match *method {
            // A GET's body may well choose its answer, and the key does not cover it.
            Method::GET | Method::HEAD if !request.has_body() => Note::Read(Box::new(Read {
                target: target(),
                headers: request.headers().clone(),
                start: self.store.starts.next(),
                is_head: method == Method::HEAD,
                is_admitted: self.admits(request.headers()),
            })),
            _ if method.is_safe() => Note::Neither,
            _ => {
                let write = Write::new(Arc::clone(&self.store), target(), method == Method::DELETE);
                Note::Write(Box::new(write))
            }
        }
    }
}
