//! The stored answers, by URL and then by variant, bounded in bytes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use http::{HeaderMap, HeaderName};
use seawall_core::internal::sync::Mutex;
use seawall_fallback::internal::{Answers, Start, Starts};

use super::entry::Entry;
use super::request::Target;
use super::url::{Scheme, Url};

/// A GET or a HEAD in flight.
#[derive(Debug)]
#[allow(unreachable_pub, reason = "a hidden public type holds it")]
pub struct Read {
    pub(super) target: Target,
    pub(super) headers: HeaderMap,
    pub(super) start: Start,
    pub(super) is_head: bool,
    /// Whether its answer may be stored, and a stored one be given to it.
    pub(super) is_admitted: bool,
}

impl Read {
    pub(super) fn size(&self) -> usize {
        let Target { url, context, as_sent, .. } = &self.target;
        let headers = self.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
        url.name.len() + 2 * context.len() + as_sent.len() + headers.sum::<usize>()
    }

    /// Its context and its values for `selectors`. No two differ only by where one value ends, and
    /// an absent header is not an empty one.
    fn variant(&self, selectors: &[HeaderName]) -> Arc<[u8]> {
        // Neither separator is legal in a header's value.
        let mut bytes = Vec::new();
        for name in selectors {
            for value in self.headers.get_all(name) {
                bytes.extend_from_slice(value.as_bytes());
                bytes.push(b'\n');
            }
            bytes.push(0);
        }
        [&bytes, self.target.context.as_bytes()].concat().into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Key {
    name: Arc<str>,
    scheme: Scheme,
    variant: Arc<[u8]>,
}

#[derive(Default)]
pub(super) struct ResponseCache {
    pub(super) starts: Starts,
    /// The bytes held by answers that are still streaming. `Relaxed`: it guards no other data.
    pub(super) streaming: AtomicUsize,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    answers: Answers<Key, Arc<Entry>>,
    /// The keys of `answers`, by their URL's name.
    pages: HashMap<Arc<str>, Page>,
}

/// The answers for one URL. They all have the same selectors.
struct Page {
    selectors: Vec<HeaderName>,
    keys: HashSet<Key>,
}

impl ResponseCache {
    pub(super) fn get(&self, read: &Read) -> Option<Arc<Entry>> {
        let mut contents = self.contents.lock();
        let (_, key) = contents.newest_for(read)?;
        contents.answers.get(&key).map(|(entry, _)| Arc::clone(entry))
    }

    /// Stores `entry`, unless something newer is known. Its first `credentials` selectors say who asked.
    pub(super) fn put(&self, read: &Read, entry: Entry, credentials: usize, max_bytes: usize) {
        let Url { scheme, name } = &read.target.url;
        let (asker, variant) =
            (read.variant(&entry.selectors[..credentials]), read.variant(&entry.selectors));
        let size = entry.size() + name.len() + variant.len();
        if size > max_bytes {
            return self.forget(read, &entry.selectors[..credentials]);
        }

        let contents = &mut *self.contents.lock();
        if contents.answers.is_barred(name, read.start)
            || contents.answers.is_barred(&(name, asker), read.start)
            || contents.newest_for(read).is_some_and(|(start, _)| start > read.start)
        {
            return;
        }
        if contents.pages.get(&**name).is_some_and(|page| page.selectors != entry.selectors) {
            contents.remove_all(name, Scheme::Unknown);
        }
        let known = contents.pages.get_key_value(&**name).map(|(name, _)| Arc::clone(name));
        let key = Key { name: known.unwrap_or_else(|| (**name).into()), scheme: *scheme, variant };
        let entry = Arc::new(entry);
        if contents.answers.put(key.clone(), read.start, Arc::clone(&entry), size).is_ok() {
            let new_page = || Page { selectors: entry.selectors.clone(), keys: HashSet::new() };
            let page = contents.pages.entry(Arc::clone(&key.name)).or_insert_with(new_page);
            page.keys.insert(key);
        }
        while let Some((key, _)) = contents.answers.evict(max_bytes) {
            contents.remove(&key);
        }
    }

    /// Removes the answer that `read` would get, and bars those on their way to the same `credentials`.
    pub(super) fn forget(&self, read: &Read, credentials: &[HeaderName]) {
        let asker = read.variant(credentials);
        let mut contents = self.contents.lock();
        while let Some((_, key)) = contents.newest_for(read) {
            contents.remove(&key);
        }
        contents.answers.bar(&(&read.target.url.name, asker), read.start);
    }

    /// Removes every answer for `url`, and bars those that are on their way.
    pub(super) fn invalidate(&self, url: &Url) {
        let mut contents = self.contents.lock();
        contents.remove_all(&url.name, url.scheme);
        contents.answers.bar(&url.name, self.starts.next());
    }
}

impl Contents {
    fn newest_for(&self, read: &Read) -> Option<(Start, Key)> {
        let url = &read.target.url;
        let (name, page) = self.pages.get_key_value(&*url.name)?;
        let variant = read.variant(&page.selectors);
        let schemes = Scheme::ALL.into_iter().filter(|scheme| scheme.may_be(url.scheme));
        schemes
            .map(|scheme| Key { name: Arc::clone(name), scheme, variant: Arc::clone(&variant) })
            .filter_map(|key| Some((self.answers.start_of(&key)?, key)))
            .max_by_key(|(start, _)| *start)
    }

    fn remove_all(&mut self, name: &str, scheme: Scheme) {
        let keys = self.pages.get(name).into_iter().flat_map(|page| &page.keys);
        let keys: Vec<_> = keys.filter(|key| key.scheme.may_be(scheme)).cloned().collect();
        keys.iter().for_each(|key| self.remove(key));
    }

    fn remove(&mut self, key: &Key) {
        self.answers.remove(key);
        let Some(Page { keys, .. }) = self.pages.get_mut(&key.name) else { return };
        keys.remove(key);
        // A page that once had many variants must not keep the room for them uncounted.
        keys.shrink_to(keys.len() * 2);
        if keys.is_empty() {
            self.pages.remove(&key.name);
        }
    }
}
