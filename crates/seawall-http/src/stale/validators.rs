//! `ETag` and `Last-Modified`: whether two messages speak of one version of a page.

use std::time::SystemTime;

use http::header::{
    ETAG, IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_UNMODIFIED_SINCE, LAST_MODIFIED,
};
use http::{HeaderMap, HeaderName};

use crate::judge::date;

/// What a response says of the version that it stands for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Validators<'a> {
    tag: Option<Tag<'a>>,
    modified: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug)]
struct Tag<'a> {
    is_weak: bool,
    opaque: &'a [u8],
}

/// How a request's preconditions let a stored page answer it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Precondition {
    Holds,
    NotModified,
    /// Only the origin may say that with a 412, so the page stays unused.
    Fails,
}

impl<'a> Validators<'a> {
    pub(super) fn of(headers: &'a HeaderMap) -> Self {
        Self { tag: tags(headers, &ETAG).next(), modified: date(headers, &LAST_MODIFIED) }
    }

    pub(super) fn is_some(self) -> bool {
        self.tag.is_some() || self.modified.is_some()
    }

    /// Whether `newer` shows that the page has changed.
    pub(super) fn is_outdated_by(self, newer: Self) -> bool {
        match self.tag.zip(newer.tag) {
            Some((own, newer)) => own.opaque != newer.opaque,
            None => self.modified.zip(newer.modified).is_some_and(|(own, newer)| own != newer),
        }
    }

    /// Whether each validator that a HEAD's answer has is this page's own.
    pub(super) fn has_all_of(self, head: Self) -> bool {
        head.tag.is_none_or(|tag| self.tag.is_some_and(|own| own.opaque == tag.opaque))
            && head.modified.is_none_or(|modified| self.modified == Some(modified))
    }

    /// Whether a 304 with the validators `answer`, to `request`, is about this page.
    pub(super) fn is_confirmed_by(self, answer: Self, request: &HeaderMap) -> bool {
        match (answer.tag, answer.modified) {
            (Some(tag), _) => self
                .tag
                .is_some_and(|own| own.opaque == tag.opaque && (tag.is_weak || !own.is_weak)),
            (None, Some(modified)) => self.modified == Some(modified),
            (None, None) if !self.is_some() => true,
            // Many handlers send a bare 304. It is about this page if the request asked of no other.
            (None, None) if request.contains_key(IF_NONE_MATCH) => tags(request, &IF_NONE_MATCH)
                .all(|tag| self.tag.is_some_and(|own| own.opaque == tag.opaque)),
            (None, None) => {
                self.modified.is_some() && self.modified == date(request, &IF_MODIFIED_SINCE)
            }
        }
    }

    /// In the order of RFC 9110, section 13.2.2. `dated` stands in for a missing `Last-Modified`.
    pub(super) fn evaluate(self, request: &HeaderMap, dated: SystemTime) -> Precondition {
        let is_listed = |name, is_strong: bool| {
            let is_usable = |tag: &Tag<'_>| !(is_strong && tag.is_weak);
            let own = self.tag.filter(is_usable).map(|tag| tag.opaque);
            tags(request, name)
                .filter(is_usable)
                .any(|it| it.opaque == b"*" || Some(it.opaque) == own)
        };
        let is_modified_since = |name| {
            let since = date(request, name).filter(|_| request.get_all(name).iter().count() == 1);
            since.map(|since| self.modified.unwrap_or(dated) > since)
        };
        let fails = match request.contains_key(IF_MATCH) {
            true => !is_listed(&IF_MATCH, true),
            false => is_modified_since(&IF_UNMODIFIED_SINCE) == Some(true),
        };
        let is_held_already = match request.contains_key(IF_NONE_MATCH) {
            true => is_listed(&IF_NONE_MATCH, false),
            false => is_modified_since(&IF_MODIFIED_SINCE) == Some(false),
        };
        match (fails, is_held_already) {
            (true, _) => Precondition::Fails,
            (false, true) => Precondition::NotModified,
            (false, false) => Precondition::Holds,
        }
    }
}

/// A tag may hold commas, and has no escapes. Some servers leave out its quotes.
fn tags<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = Tag<'a>> + use<'a> {
    let items = headers.get_all(name).into_iter().flat_map(|value| {
        let mut is_quoted = false;
        value.as_bytes().split(move |&byte| {
            is_quoted ^= byte == b'"';
            !is_quoted && byte == b','
        })
    });
    items.map(<[u8]>::trim_ascii).filter(|item| !item.is_empty()).map(|item| {
        let weak = item.strip_prefix(b"W/");
        Tag { is_weak: weak.is_some(), opaque: weak.unwrap_or(item) }
    })
}
