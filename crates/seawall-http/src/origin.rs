//! A client that sends every request to one server.

use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::HOST;
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri};
use seawall_core::ConfigError;
use tower_service::Service;

/// A reqwest or hyper client that sends each request to one origin, whatever its URL says. The path and
/// the query stay, behind any path of the origin's own. It is one endpoint of several.
#[derive(Clone)]
pub struct Origin<S> {
    client: S,
    target: Arc<Target>,
}

#[derive(Clone)]
struct Target {
    scheme: Scheme,
    authority: Authority,
    /// With no slash at its end.
    path: String,
    headers: HeaderMap,
}

impl<S> Origin<S> {
    /// `url` is such as `https://eu.example` or `http://10.0.0.7:8080/v2`.
    ///
    /// # Errors
    ///
    /// If it is not an HTTP or HTTPS URL, or has a query or a password.
    pub fn new(client: S, url: &str) -> Result<Self, ConfigError> {
        if url.split('/').take(3).any(|part| part.contains('@')) {
            let allowed = "free of them, since it shows in metrics. Send them in a header";
            return Err(ConfigError::new(
                "origin",
                format_args!("a URL with credentials"),
                allowed,
            ));
        }
        let allowed = r#"an HTTP or HTTPS URL with no query, such as "https://eu.example""#;
        let target =
            Target::parse(url.trim()).ok_or_else(|| ConfigError::new("origin", url, allowed))?;
        Ok(Self { client, target: Arc::new(target) })
    }

    /// Sets a header on each request, such as this origin's own key. It replaces one of the same name.
    #[must_use]
    pub fn header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        Arc::make_mut(&mut self.target).headers.insert(name, value);
        self
    }
}

impl Target {
    fn parse(url: &str) -> Option<Self> {
        let uri: Uri = url.parse().ok()?;
        let scheme =
            uri.scheme().filter(|&it| *it == Scheme::HTTP || *it == Scheme::HTTPS)?.clone();
        let (authority, path) =
            (uri.authority()?.clone(), uri.path().trim_end_matches('/').to_owned());
        let has_good_port = authority.port().is_some() || authority.as_str() == authority.host();
        // reqwest has stricter rules for a host.
        #[cfg(feature = "reqwest")]
        reqwest::Url::parse(url).ok()?;
        (uri.query().is_none() && has_good_port && !authority.host().is_empty()).then(|| Self {
            scheme,
            authority,
            path,
            headers: HeaderMap::new(),
        })
    }

    fn url(&self, path: &str, query: Option<&str>) -> String {
        let (Self { scheme, authority, path: base, .. }, mark) = (self, query.map_or("", |_| "?"));
        let path = path.strip_prefix('/').unwrap_or(path);
        format!("{scheme}://{authority}{base}/{path}{mark}{}", query.unwrap_or_default())
    }

    /// The client writes the host from the URL.
    fn address(&self, headers: &mut HeaderMap) {
        headers.remove(HOST);
        headers.extend(self.headers.clone());
    }
}

/// Its headers may hold secrets, so they are left out.
impl<S> std::fmt::Debug for Origin<S> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Origin").field(&self.target.url("", None)).finish()
    }
}

impl<S: Service<Request<B>>, B> Service<Request<B>> for Origin<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.client.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<B>) -> S::Future {
        // One that is now too long becomes a relative URI, which the client refuses.
        let url = self.target.url(request.uri().path(), request.uri().query());
        *request.uri_mut() = url.parse().unwrap_or_default();
        self.target.address(request.headers_mut());
        self.client.call(request)
    }
}

#[cfg(feature = "reqwest")]
impl<S: Service<reqwest::Request>> Service<reqwest::Request> for Origin<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.client.poll_ready(cx)
    }

    fn call(&mut self, mut request: reqwest::Request) -> S::Future {
        let url = self.target.url(request.url().path(), request.url().query());
        *request.url_mut() =
            url.parse().expect("its origin was checked, and any path can follow one");
        self.target.address(request.headers_mut());
        self.client.call(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_may_be_left_out_and_must_otherwise_be_a_number() {
        let urls = ["https://eu.example", "http://[::1]:80", "http://a:", "http://a:99999"];
        assert_eq!(urls.map(|url| Target::parse(url).is_some()), [true, true, false, false]);
    }
}
