//! The parts of `Cache-Control` that matter to a store of stale answers.

use std::time::Duration;

use http::header::{CACHE_CONTROL, PRAGMA};
use http::{HeaderMap, HeaderName};

use crate::judge::seconds;

/// Whatever cannot be read is taken in its strictest sense.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Directives {
    pub(super) no_store: bool,
    pub(super) no_cache: bool,
    public: bool,
    private: bool,
    /// It may be served only while it is fresh.
    pub(super) revalidate: bool,
    must_revalidate: bool,
    pub(super) s_maxage: Option<Duration>,
    pub(super) min_fresh: Option<Duration>,
    pub(super) max_age: Option<Duration>,
    pub(super) max_stale: Option<Duration>,
    pub(super) stale_if_error: Option<Duration>,
}

impl Directives {
    pub(super) fn of(headers: &HeaderMap) -> Self {
        let mut found = Self::default();
        let (Some(items), Some(pragmas)) = (list(headers, &CACHE_CONTROL), list(headers, &PRAGMA))
        else {
            return Self { no_store: true, ..found };
        };
        found.no_cache = items.is_empty() && pragmas.iter().any(|item| item == "no-cache");
        for item in &items {
            let (name, argument) = item.split_once('=').unwrap_or((item, ""));
            let limit = |earlier: Option<Duration>| {
                let time = seconds(argument.trim().trim_matches('"')).unwrap_or_default();
                Some(earlier.map_or(time, |earlier| earlier.min(time)))
            };
            match name.trim_end() {
                "no-store" => found.no_store = true,
                "no-cache" => found.no_cache = true,
                "public" => found.public = true,
                "private" => found.private = true,
                "must-revalidate" => found.must_revalidate = true,
                "proxy-revalidate" => found.revalidate = true,
                "s-maxage" => found.s_maxage = limit(found.s_maxage),
                "min-fresh" => found.min_fresh = found.min_fresh.max(limit(None)),
                "max-age" => found.max_age = limit(found.max_age),
                "max-stale" if argument.is_empty() => {}
                "max-stale" => found.max_stale = limit(found.max_stale),
                "stale-if-error" => found.stale_if_error = limit(found.stale_if_error),
                _ => {}
            }
        }
        // RFC 5861 would let `stale-if-error` override these. RFC 9111 does not, and is newer.
        found.revalidate |= found.must_revalidate || found.s_maxage.is_some();
        found
    }

    pub(super) fn may_be_reused(&self) -> bool {
        !(self.no_store || self.no_cache || self.private)
    }

    /// Whether a shared cache may keep it although its request had `Authorization`.
    pub(super) fn is_shared(&self) -> bool {
        self.public || self.must_revalidate || self.s_maxage.is_some()
    }
}

/// The items of a comma-separated header, in lower case. `None` if it is not text, or leaves a
/// quote open.
pub(super) fn list(headers: &HeaderMap, name: &HeaderName) -> Option<Vec<String>> {
    let mut items = Vec::new();
    for value in headers.get_all(name) {
        let (mut quoted, mut escaped) = (false, false);
        let separates = |character| {
            let literal = std::mem::replace(&mut escaped, false);
            escaped = quoted && !literal && character == '\\';
            quoted ^= !literal && character == '"';
            !quoted && character == ','
        };
        let parts = value.to_str().ok()?.split(separates).map(str::trim);
        items.extend(parts.filter(|item| !item.is_empty()).map(str::to_ascii_lowercase));
        if quoted {
            return None;
        }
    }
    Some(items)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(values: &[&[u8]]) -> Directives {
        let value = |bytes: &&[u8]| (CACHE_CONTROL, http::HeaderValue::from_bytes(bytes).unwrap());
        Directives::of(&values.iter().map(value).collect())
    }

    #[test]
    fn case_spacing_quotes_and_repeated_lines_do_not_matter() {
        let directives = read(&[b" PUBLIC ,, Max-Age=\"60\"", b"max-age=90, private=\"a, b\""]);
        assert!(directives.public && directives.private);
        assert_eq!(directives.max_age, Some(Duration::from_secs(60)));
    }

    #[test]
    fn a_directive_inside_quotes_is_not_one() {
        assert_eq!(read(&[br#"note="a\",public,b""#]), Directives::default());
    }

    #[test]
    fn what_cannot_be_read_is_strict() {
        assert!(read(&[b"\xff, public"]).no_store);
        assert!(read(&[b"note=\"open, private"]).no_store);
        assert_eq!(read(&[b"stale-if-error=soon"]).stale_if_error, Some(Duration::ZERO));
    }

    #[test]
    fn a_backslash_escapes_only_one_character_and_only_inside_quotes() {
        for text in [&br#"note="a\\", public"#[..], br#"note=\"a", public"#] {
            assert!(read(&[text]).public);
        }
    }

    #[test]
    fn a_max_stale_with_no_time_sets_no_limit() {
        assert_eq!(read(&[b"max-stale"]).max_stale, None);
    }
}
