//! What an `Inbound` does to the requests and responses of a server.
#![allow(missing_docs, reason = "all but the trait's name is public only to `internal`")]

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Response};
use http_body::{Body, Frame, SizeHint};
use seawall_core::{BoxError, Permit, Priority, Protocol, Reason, Rejected, Scope};

use crate::message::{AnyBody, ErasedBody};
use crate::wire;

/// A body of a known length up to this goes into the connection's buffer, and never waits for its reader.
const SMALL_BODY: u64 = 64 * 1024;

/// A protocol for servers: `Axum` or `GrpcServer`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a protocol for servers",
    note = "an `Inbound` takes `Axum::new()` or `GrpcServer::new()`"
)]
pub trait ServerProtocol: Protocol<Error = Infallible> {
    /// The body of its responses.
    type Body: ErasedBody;

    #[doc(hidden)]
    fn ending_at_head(self) -> Self;
}

/// The priority that a request claims. If it is not to be trusted, the claim is removed, so that a
/// handler cannot pass it on to a server that trusts this one.
#[inline]
pub fn claimed_priority(headers: &mut HeaderMap, is_trusted: bool) -> Option<Priority> {
    if !is_trusted {
        // A request has few headers, and looking at each costs less than hashing the name.
        if headers.keys().any(|name| name == wire::PRIORITY) {
            headers.remove(wire::PRIORITY);
        }
        return None;
    }
    wire::read_priority(headers.get(wire::PRIORITY)?)
}

pub fn mark_as_shed<B>(response: &mut Response<B>, reason: Reason) {
    let why = match reason {
        Reason::DeadlinePassed => "deadline",
        Reason::RateLimited => "rate",
        _ => "overload",
    };
    response.headers_mut().insert(wire::SHED, HeaderValue::from_static(why));
}

/// Has the body run in `scope`. If it turns out to be a stream, it takes a place from what `places` gives.
#[inline]
pub fn scope_body<B: ErasedBody, F>(
    response: Response<B>,
    scope: Scope,
    places: impl FnOnce() -> F,
) -> Response<B>
where
    F: FnOnce() -> Result<Permit, Rejected> + Send + Unpin + 'static,
{
    let body = response.body();
    let is_plain = scope.deadline().is_none() && scope.rank() == Priority::Normal;
    if body.is_end_stream()
        || is_plain && body.size_hint().exact().is_some_and(|it| it <= SMALL_BODY)
    {
        return response;
    }
    let (ask, place) = (Some(places()), None);
    response.map(|body| B::erase(ScopedBody { body, scope, has_data: false, ask, place }))
}

struct ScopedBody<B, F> {
    body: B,
    scope: Scope,
    has_data: bool,
    ask: Option<F>,
    place: Option<Permit>,
}

impl<B: AnyBody, F: FnOnce() -> Result<Permit, Rejected> + Unpin> Body for ScopedBody<B, F> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { body, scope, has_data, ask, place } = self.get_mut();
        let polled = scope.enter(|| Pin::new(body).poll_frame(cx)).map_err(Into::into);
        // One message and its trailers are no stream, so a unary gRPC call never needs a place.
        let is_stream = match &polled {
            Poll::Pending => true,
            Poll::Ready(Some(Ok(frame))) if frame.is_data() => std::mem::replace(has_data, true),
            Poll::Ready(_) => {
                *place = None;
                false
            }
        };
        if let Some(ask) = ask.take_if(|_| is_stream) {
            // Not the rejection itself, which would say that the request was never handled.
            *place = Some(ask().map_err(|_| "the server has too many streams")?);
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
