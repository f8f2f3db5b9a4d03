use http::{Extensions, HeaderMap, StatusCode};
use reqwest::{Response, ResponseBuilderExt, Url};
use seawall_core::internal::Sealed;
use seawall_core::protocol::{Judges, Protocol, Recover, TimesOut, Wraps};
use seawall_core::{BoxError, Outcome, Rejected, TimedOut, Verdict};

use crate::body::SyncBody;
use crate::client::client_protocol;
use crate::judge::{self, Closures};
use crate::message::{AnyBody, HttpProtocol, Message, Side};
use crate::track::{Rules, follows_bodies};

/// The URL that reqwest gives a response that was made from one of `http`'s.
const BUILT_BY_HAND: &str = "http://no.url.provided.local/";

/// The protocol for `reqwest::Client`.
///
/// A failure is a transport error, a broken body, a 408, a 429, or a 5xx other than 501 and 505.
/// A request that could not be built is ignored. Errors become [`BoxError`], and a response keeps
/// its URL, headers, extensions and content length.
///
/// `RequestBuilder::send` goes straight to the client, around any layers. Build the request, and
/// call the wrapped service with it, or use reqwest-middleware.
#[derive(Clone, Debug)]
pub struct Reqwest {
    closures: Closures<Result<Response, BoxError>>,
    rules: Rules,
}

client_protocol!(Reqwest, Response);

impl<E: Into<BoxError>> Wraps<Response, E> for Reqwest {
    type Response = Response;

    fn response(&self, response: Response) -> Response {
        response
    }

    fn error(&self, error: E) -> BoxError {
        error.into()
    }
}

impl<E: Into<BoxError>> TimesOut<Response, E> for Reqwest {
    fn time_out(&self, timed_out: TimedOut) -> Result<Response, BoxError> {
        Err(timed_out.into())
    }

    fn inject(&self, error: TimedOut) -> Result<Response, BoxError> {
        Err(error.to_string().into())
    }

    follows_bodies!(TimesOut);
}

impl Recover<Result<Response, BoxError>, Response> for Reqwest {
    fn recover(&self, reply: Result<Response, BoxError>) -> Result<Response, BoxError> {
        reply
    }
}

impl Message for Response {
    type Body = reqwest::Body;

    const FOLLOWS_REDIRECTS: bool = true;

    fn status(&self) -> StatusCode {
        self.status()
    }

    fn headers(&self) -> &HeaderMap {
        self.headers()
    }

    fn extensions(&self) -> &Extensions {
        self.extensions()
    }

    fn extensions_mut(&mut self) -> &mut Extensions {
        self.extensions_mut()
    }

    fn exact_len(&self) -> Option<u64> {
        self.content_length()
    }

    fn into_http(self) -> http::Response<reqwest::Body> {
        let url = self.url().clone();
        let mut response = http::Response::from(self);
        keep_url(response.extensions_mut(), url);
        response
    }

    fn from_http(response: http::Response<impl AnyBody>) -> Self {
        response.map(|body| reqwest::Body::wrap(SyncBody::new(body))).into()
    }

    fn redirect_from(&self, url: &str) -> Option<&str> {
        let own = self.url().as_str().split('#').next();
        own.filter(|own| !url.is_empty() && ![url, BUILT_BY_HAND].contains(own))
    }

    fn locate(extensions: &mut Extensions, url: &str) {
        if let Ok(url) = url.parse() {
            keep_url(extensions, url);
        }
    }
}

/// Stores `url` where the conversion back to reqwest's response looks for it. That extension's type
/// is private, so it can only be inserted through a builder.
fn keep_url(extensions: &mut Extensions, url: Url) {
    let mut swap = |builder: &mut http::response::Builder| {
        std::mem::swap(extensions, builder.extensions_mut().expect("a new builder has no error"));
    };
    let mut builder = http::Response::builder();
    swap(&mut builder);
    swap(&mut builder.url(url));
}

crate::wire::propagates!(Reqwest, for reqwest::Request);
