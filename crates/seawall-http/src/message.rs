//! One view of the response types of hyper, reqwest and axum.
#![allow(unreachable_pub, reason = "these traits bound public impls, but users cannot name them")]

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Extensions, HeaderMap, StatusCode};
use seawall_core::{BoxError, Protocol};

/// A protocol whose responses are HTTP responses. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an HTTP protocol",
    note = "this layer reads response bodies, so it takes `HttpClient`, `Reqwest` or `Axum`"
)]
pub trait HttpProtocol: Protocol {
    /// The response of a service that is wrapped under this protocol.
    type Message: Message;

    #[doc(hidden)]
    const IS_SERVER: bool = false;

    /// What the caller gets when the body broke before the head was delivered.
    #[doc(hidden)]
    fn broken(&self, error: BoxError) -> Result<Self::Message, Self::Error>;
}

/// Which end of a connection a protocol serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    Client,
    #[cfg_attr(not(any(feature = "axum", feature = "grpc")), allow(dead_code))]
    Server,
}

pub trait AnyBody:
    http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static
{
}

impl<B> AnyBody for B where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static
{
}

/// A body type that can hold any other.
pub trait ErasedBody: AnyBody + Default {
    fn erase(body: impl AnyBody) -> Self;
}

pub trait Message: Sized + Send + 'static {
    type Body: AnyBody;

    /// Whether the client may have followed a redirect to get this.
    const FOLLOWS_REDIRECTS: bool = false;

    fn status(&self) -> StatusCode;
    fn headers(&self) -> &HeaderMap;
    fn extensions(&self) -> &Extensions;
    fn extensions_mut(&mut self) -> &mut Extensions;

    /// The bytes left in the body, if it knows.
    fn exact_len(&self) -> Option<u64>;

    /// Loses nothing that `from_http` cannot restore.
    fn into_http(self) -> http::Response<Self::Body>;
    fn from_http(response: http::Response<impl AnyBody>) -> Self;

    /// Itself, if its body can be wrapped where it lies. Moving a head costs as much as that.
    fn as_http(&mut self) -> Option<&mut http::Response<impl ErasedBody>> {
        None::<&mut http::Response<crate::Body>>
    }

    /// The URL that answered, if the client followed a redirect away from `url` to get there.
    fn redirect_from(&self, _url: &str) -> Option<&str> {
        None
    }

    /// Notes the URL of a response that is about to go through `from_http`, if this type has one.
    fn locate(_extensions: &mut Extensions, _url: &str) {}

    /// Whether the call is over at the head: there is no body, or it is all in memory.
    fn is_complete(&self) -> bool {
        self.is_complete_with(self.exact_len())
    }

    /// The same, for a caller that has the [`exact_len`](Self::exact_len).
    #[inline(always)]
    fn is_complete_with(&self, len: Option<u64>) -> bool {
        let (status, extensions) = (self.status(), self.extensions());
        status.is_informational()
            || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
            || len == Some(0)
            || (!extensions.is_empty() && extensions.get() == Some(&InMemory(len)))
    }
}

/// The length that a response declares: its body's `exact` one, or else that in its head.
#[inline]
pub(crate) fn declared_len(exact: Option<u64>, headers: &HeaderMap) -> Option<u64> {
    if exact.is_some() { exact } else { content_length(headers) }
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Marks a response whose body has been read in full. It holds the body's exact length, which shows
/// up a body that some other middleware has since replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InMemory(pub(crate) Option<u64>);

impl<B: ErasedBody> Message for http::Response<B> {
    type Body = B;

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
        self.body().size_hint().exact()
    }

    fn into_http(self) -> Self {
        self
    }

    fn from_http(response: http::Response<impl AnyBody>) -> Self {
        response.map(B::erase)
    }

    #[inline(always)]
    fn as_http(&mut self) -> Option<&mut http::Response<impl ErasedBody>> {
        Some(self)
    }
}
