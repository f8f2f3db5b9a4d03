use std::any::Any;
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use seawall_core::BoxError;

use crate::message::{AnyBody, ErasedBody};

/// The body of a response under [`HttpClient`](crate::HttpClient), whether it came from the server
/// or from a fallback.
///
/// It holds the call's permits until it ends or is dropped. Read it as any `http_body::Body`.
#[derive(Debug)]
pub struct Body(Kind);

#[derive(Debug)]
enum Kind {
    Whole(Full<Bytes>),
    Streaming(SyncBody<UnsyncBoxBody<Bytes, BoxError>>),
}

impl Body {
    /// Wraps any other body.
    pub fn new<B>(body: B) -> Self
    where
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let mut body = Some(body);
        let ours = (&mut body as &mut dyn Any).downcast_mut().and_then(Option::<Self>::take);
        let wrap =
            |body: B| Self(Kind::Streaming(SyncBody::new(body.map_err(Into::into).boxed_unsync())));
        ours.or_else(|| body.map(wrap)).expect("one of the two holds the body")
    }

    /// A body with nothing in it.
    pub fn empty() -> Self {
        Bytes::new().into()
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.0, Kind::Streaming(_))
    }

    /// A copy, unless the body is a stream.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        if let Kind::Whole(body) = &self.0 { Some(Self(Kind::Whole(body.clone()))) } else { None }
    }
}

impl ErasedBody for Body {
    fn erase(body: impl AnyBody) -> Self {
        Self::new(body)
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::empty()
    }
}

macro_rules! from_bytes {
    ($($source:ty),+) => {$(
        impl From<$source> for Body {
            fn from(bytes: $source) -> Self {
                Self(Kind::Whole(Full::new(bytes.into())))
            }
        }
    )+};
}

from_bytes!(Bytes, String, Vec<u8>, &'static str, &'static [u8]);

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match &mut self.get_mut().0 {
            Kind::Whole(body) => Pin::new(body).poll_frame(cx).map_err(|never| match never {}),
            Kind::Streaming(body) => Pin::new(body).poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Whole(body) => body.is_end_stream(),
            Kind::Streaming(body) => body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole(body) => body.size_hint(),
            Kind::Streaming(body) => body.size_hint(),
        }
    }
}

/// Makes a body `Sync`, as reqwest demands and as a response borrowed across an `await` needs.
/// Polling has the body to itself, and takes no lock.
#[derive(Debug)]
pub(crate) struct SyncBody<B>(Mutex<B>);

impl<B> SyncBody<B> {
    pub(crate) fn new(body: B) -> Self {
        Self(Mutex::new(body))
    }
}

impl<B: AnyBody> http_body::Body for SyncBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        Pin::new(self.get_mut().0.get_mut().unwrap_or_else(PoisonError::into_inner)).poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.0.lock().is_ok_and(|body| body.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        self.0.lock().map(|body| body.size_hint()).unwrap_or_default()
    }
}
