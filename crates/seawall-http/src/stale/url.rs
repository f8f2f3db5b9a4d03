//! A URL in the normal form of RFC 9110, section 4.2.3, so that every spelling of one is one.

use std::fmt::Write;
use std::net::Ipv6Addr;

use http::Uri;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Scheme {
    Http,
    Https,
    /// An HTTP/1 request does not name one, so it may be either.
    Unknown,
}

impl Scheme {
    pub(super) const ALL: [Self; 3] = [Self::Http, Self::Https, Self::Unknown];

    pub(super) fn may_be(self, other: Self) -> bool {
        self == other || self == Self::Unknown || other == Self::Unknown
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Url {
    pub(super) scheme: Scheme,
    /// The host with any port but the default, a space, the path and the query. Nothing else is a space.
    pub(super) name: String,
}

impl Url {
    pub(super) fn new(scheme: Option<&str>, host: &[u8], path_and_query: &str) -> Self {
        let host = normal_escapes(host).to_ascii_lowercase();
        let is_port = |(_, port): &(_, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
        let (host, port) = host.rsplit_once(':').filter(is_port).unwrap_or((&host, ""));
        let ip = host.strip_prefix('[').and_then(|it| it.strip_suffix(']')?.parse().ok());
        let host = ip.map_or_else(|| host.to_owned(), |ip: Ipv6Addr| format!("[{ip}]"));

        let (scheme, host) = match (scheme, port.parse::<u16>()) {
            (Some("http") | None, Ok(80)) => (Scheme::Http, host),
            (Some("https") | None, Ok(443)) => (Scheme::Https, host),
            (scheme, number) => {
                let host = match number {
                    Ok(port) => format!("{host}:{port}"),
                    Err(_) if port.is_empty() => host,
                    Err(_) => format!("{host}:{port}"),
                };
                match scheme {
                    Some("http") => (Scheme::Http, host),
                    Some("https") => (Scheme::Https, host),
                    Some(other) => (Scheme::Unknown, format!("{other}://{host}")),
                    None => (Scheme::Unknown, host),
                }
            }
        };
        Self { scheme, name: format!("{host} {}", normal_path(path_and_query)) }
    }

    /// Reads an absolute one.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let uri: Uri = text.parse().ok()?;
        let host = uri.authority()?.as_str().rsplit('@').next()?;
        Some(Self::new(Some(uri.scheme_str()?), host.as_bytes(), path_and_query(&uri)))
    }

    /// The URL that a `Location` means in answer to this one, unless that is of another origin.
    pub(super) fn join(&self, reference: &str) -> Option<Self> {
        let reference = reference.split('#').next()?.trim();
        let (host, target) = self.name.split_once(' ')?;
        let path = target.split('?').next()?;
        let target = if let Some(rest) = reference.strip_prefix("//") {
            let scheme = if self.scheme == Scheme::Https { "https" } else { "http" };
            return self.join(&format!("{scheme}://{rest}"));
        } else if reference.split(['/', '?']).next()?.contains(':') {
            let url = Self::parse(reference)?;
            let is_own = url.scheme.may_be(self.scheme) && url.name.split(' ').next() == Some(host);
            return is_own.then_some(url);
        } else if reference.starts_with('/') {
            reference.to_owned()
        } else if reference.starts_with('?') {
            format!("{path}{reference}")
        } else {
            format!("{}/{reference}", path.rsplit_once('/')?.0)
        };
        Some(Self { scheme: self.scheme, name: format!("{host} {}", normal_path(&target)) })
    }
}

pub(super) fn path_and_query(uri: &Uri) -> &str {
    uri.path_and_query().map_or("", |it| it.as_str())
}

pub(super) fn has_dot_segments(path_and_query: &str) -> bool {
    let path = path_and_query.split('?').next().unwrap_or_default();
    normal_escapes(path.as_bytes()).split('/').any(|segment| matches!(segment, "." | ".."))
}

/// With its escapes made normal, and without `.` and `..`. The query has no such segments.
fn normal_path(path_and_query: &str) -> String {
    let text = normal_escapes(path_and_query.as_bytes());
    let (path, query) = text.split_at(text.find('?').unwrap_or(text.len()));
    let mut kept = Vec::new();
    let mut segments = path.strip_prefix('/').unwrap_or(path).split('/').peekable();
    while let Some(segment) = segments.next() {
        if segment == ".." {
            kept.pop();
        }
        if !matches!(segment, "." | "..") {
            kept.push(segment);
        } else if segments.peek().is_none() {
            kept.push("");
        }
    }
    format!("/{}{query}", kept.join("/"))
}

/// Only a reserved character means something else when it is escaped: `%2F` is not `/`.
fn normal_escapes(mut text: &[u8]) -> String {
    let mut normal = String::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        let digit = |at: usize| char::from(*rest.get(at)?).to_digit(16);
        let escaped = digit(0).zip(digit(1)).filter(|_| *first == b'%');
        let byte = escaped.map_or(*first, |(high, low)| (high * 16 + low) as u8);
        let is_reserved = b":/?#[]@!$&'()*+,;=".contains(&byte) && escaped.is_none();
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || is_reserved {
            normal.push(byte.into());
        } else {
            _ = write!(normal, "%{byte:02X}");
        }
        text = &rest[if escaped.is_some() { 2 } else { 0 }..];
    }
    normal
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(text: &str) -> Url {
        Url::parse(text).unwrap()
    }

    #[test]
    fn a_reference_is_resolved_as_in_rfc_3986() {
        let base = url("http://a/b/c/d;p?q");
        for (reference, resolved) in [
            ("g", "/b/c/g"),
            ("./g/", "/b/c/g/"),
            ("/g#s", "/g"),
            ("?y", "/b/c/d;p?y"),
            ("..", "/b/"),
            ("../../../g", "/g"),
            ("g?y/../x:z", "/b/c/g?y/../x:z"),
            ("//A:80/g", "/g"),
            ("HTTP://a", "/"),
        ] {
            assert_eq!(
                base.join(reference),
                Some(url(&format!("http://a{resolved}"))),
                "{reference}"
            );
        }
        for elsewhere in ["//g", "https://a/g", "http://a:81/g", "mailto:a", "ftp://a/g", "http://"]
        {
            assert_eq!(base.join(elsewhere), None, "{elsewhere}");
        }
    }

    #[test]
    fn a_host_cannot_pass_for_part_of_a_path() {
        let whole = Url::new(None, b"a", "/b/c");
        for host in ["a/b", "a /b"] {
            assert_ne!(Url::new(None, host.as_bytes(), "/c"), whole);
        }
    }

    #[test]
    fn only_a_whole_segment_of_the_path_is_a_dot_segment() {
        let paths = ["/a/../b", "/a/%2e/b", "/a/..b", "/a?b=/../c"];
        assert_eq!(paths.map(has_dot_segments), [true, true, false, false]);
    }
}
