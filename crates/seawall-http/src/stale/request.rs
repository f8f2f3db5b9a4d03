//! One view of the request types of hyper, reqwest and axum.
#![allow(unreachable_pub, reason = "these bound a public impl, but users cannot name them")]

use http::header::HOST;
use http::{HeaderMap, Method};
use http_body::Body;

use super::url::{Url, has_dot_segments, path_and_query};

#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP request",
    note = "`StaleLayer` takes `http::Request` or `reqwest::Request`; for other types use `FallbackLayer::last_good`"
)]
pub trait RequestHead {
    fn method(&self) -> &Method;
    fn headers(&self) -> &HeaderMap;
    fn has_body(&self) -> bool;
    fn target(&self, is_server: bool) -> Target;
}

/// What a request is about.
#[derive(Debug)]
pub struct Target {
    pub(super) url: Url,
    /// The same path at each other host that the request names.
    pub(super) aliases: Vec<Url>,
    /// Whatever else in the request line may choose the answer.
    pub(super) context: String,
    /// The URL as it was written, if the response will have one to compare.
    pub(super) as_sent: String,
}

impl Target {
    fn new(
        scheme: Option<&str>,
        authority: Option<&str>,
        path_and_query: &str,
        headers: &HeaderMap,
        is_server: bool,
    ) -> Self {
        let (user, host) = match authority.and_then(|it| it.rsplit_once('@')) {
            Some((user, host)) => (user, Some(host)),
            None => ("", authority),
        };
        let in_headers = headers.get_all(HOST).into_iter().map(|host| host.as_bytes());
        let mut hosts = host.map(str::as_bytes).into_iter().chain(in_headers);
        let at = |host| Url::new(scheme, host, path_and_query);
        let mut url = at(hosts.next().unwrap_or_default());
        let mut aliases: Vec<_> = hosts.map(at).filter(|alias| *alias != url).collect();
        // A client that sets `Host` uses its URL only as an address. A server goes by the URL.
        if let Some(named) = aliases.first_mut().filter(|_| host.is_some() && !is_server) {
            std::mem::swap(&mut url, named);
        }
        let mut context = aliases.iter().fold(user.to_owned(), |all, it| all + "\n" + &it.name);
        // A handler sees `/a/../b` as it was written, and its answer must not pass for that of `/b`.
        if is_server && has_dot_segments(path_and_query) {
            context = format!("{context}\n{path_and_query}");
        }
        Self { url, aliases, context, as_sent: String::new() }
    }
}

impl<B: Body> RequestHead for http::Request<B> {
    fn method(&self) -> &Method {
        self.method()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn has_body(&self) -> bool {
        !is_empty(self.body())
    }

    fn target(&self, is_server: bool) -> Target {
        let of = |uri: &http::Uri| {
            let authority = uri.authority().map(|it| it.as_str());
            Target::new(uri.scheme_str(), authority, path_and_query(uri), self.headers(), is_server)
        };
        // A nested router sees the URI without its prefix. And axum routes by the spelling, so
        // `/%61` may reach a wildcard, whose answer must not pass for that of the route `/a`.
        #[cfg(feature = "axum")]
        if let Some(axum::extract::OriginalUri(original)) = self.extensions().get()
            && is_server
        {
            let route = self.extensions().get().map_or("", axum::extract::MatchedPath::as_str);
            let path = Url::new(None, b"", path_and_query(self.uri())).name;
            let target = of(original);
            return Target { context: format!("{}\n{path}\n{route}", target.context), ..target };
        }
        of(self.uri())
    }
}

#[cfg(feature = "reqwest")]
impl RequestHead for reqwest::Request {
    fn method(&self) -> &Method {
        self.method()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn has_body(&self) -> bool {
        !self.body().is_none_or(is_empty)
    }

    fn target(&self, _: bool) -> Target {
        let url = self.url();
        let path = url.query().map_or(url.path().to_owned(), |it| format!("{}?{it}", url.path()));
        let target =
            Target::new(Some(url.scheme()), Some(url.authority()), &path, self.headers(), false);
        Target { as_sent: url.as_str().split('#').next().unwrap_or_default().to_owned(), ..target }
    }
}

fn is_empty(body: &impl Body) -> bool {
    body.is_end_stream() || body.size_hint().exact() == Some(0)
}
