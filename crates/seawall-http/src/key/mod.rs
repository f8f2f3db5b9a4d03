//! Ready-made keys for a [`Keyed`](seawall_core::Keyed), read from HTTP requests.
//!
//! Each key but the [client's address](client_address) is a `String` of at most [`MAX_KEY_BYTES`]. A request whose key is missing, empty,
//! longer or not text goes to the overflow, whose handle is made for the key `"(overflow)"`.
//!
//! ```
//! # use seawall_core::KeyOf;
//! # use seawall_http::key;
//! # fn takes(_: impl KeyOf<http::Request<String>, String>) {}
//! let tenant = key::header(http::HeaderName::from_static("x-tenant"));
//! # takes(tenant);
//! ```

mod address;

use http::{HeaderMap, HeaderName, Request, header::HOST, uri::Authority};
use seawall_core::KeyOf;

pub use self::address::{ClientAddress, client_address};

/// Room for any host name with its port, and little enough to keep for thousands of keys.
pub const MAX_KEY_BYTES: usize = 260;

const OVERFLOW: &str = "(overflow)";

/// The value of one request header. A request that repeats the header goes to the overflow.
///
/// Callers can send any value, so authenticate them outside the keyed layer. Keys are listed and
/// logged, so do not use a header that holds a secret.
pub fn header(name: HeaderName) -> Header {
    Header(name)
}

/// The host that a request is for, in lower case, with its port unless that is the default.
pub fn host() -> Host {
    Host
}

/// The axum route that matched, such as `/hotels/{id}`. The layer must be on the router, with
/// `layer` or `route_layer`, and not around it.
#[cfg(feature = "axum")]
pub fn route() -> Route {
    Route
}

/// See [`header`].
#[derive(Clone, Debug)]
pub struct Header(HeaderName);

/// See [`host`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Host;

/// See [`route`].
#[cfg(feature = "axum")]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Route;

impl<B> KeyOf<Request<B>, String> for Header {
    fn key_of(&self, request: &Request<B>) -> Result<String, String> {
        bounded(only_value(request.headers(), &self.0))
    }
}

impl<B> KeyOf<Request<B>, String> for Host {
    fn key_of(&self, request: &Request<B>) -> Result<String, String> {
        let in_header = || only_value(request.headers(), &HOST)?.parse::<Authority>().ok();
        let default_port = if request.uri().scheme_str() == Some("https") { 443 } else { 80 };
        let authority = request.uri().authority().cloned().or_else(in_header);
        let host = authority
            .map(|it| with_port(it.host(), it.port_u16().filter(|&port| port != default_port)));
        bounded(host.as_deref())
    }
}

#[cfg(feature = "axum")]
impl<B> KeyOf<Request<B>, String> for Route {
    fn key_of(&self, request: &Request<B>) -> Result<String, String> {
        bounded(request.extensions().get().map(axum::extract::MatchedPath::as_str))
    }
}

#[cfg(feature = "reqwest")]
impl KeyOf<reqwest::Request, String> for Header {
    fn key_of(&self, request: &reqwest::Request) -> Result<String, String> {
        bounded(only_value(request.headers(), &self.0))
    }
}

#[cfg(feature = "reqwest")]
impl KeyOf<reqwest::Request, String> for Host {
    fn key_of(&self, request: &reqwest::Request) -> Result<String, String> {
        let url = request.url();
        bounded(url.host_str().map(|host| with_port(host, url.port())).as_deref())
    }
}

fn only_value<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    let value = values.next().filter(|_| values.next().is_none())?;
    str::from_utf8(value.as_bytes()).ok()
}

fn with_port(host: &str, port: Option<u16>) -> String {
    let host = host.to_ascii_lowercase();
    port.map_or_else(|| host.clone(), |port| format!("{host}:{port}"))
}

fn bounded(key: Option<&str>) -> Result<String, String> {
    let key = key.filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
    key.map(str::to_owned).ok_or_else(|| OVERFLOW.to_owned())
}
