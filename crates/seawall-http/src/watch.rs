//! Looking at a request on its way out or in: its deadline, and how its body gets on.
//!
//! As in [`replay`](crate::replay), the common types are known by name, so that no bound is needed.

use std::any::Any;
use std::convert::Infallible;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Extensions, HeaderMap, Method, Request};
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use http_body_util::{Empty, Full};
use seawall_core::BoxError;
use seawall_core::internal::{Tripwire, Upload, Watched};

use crate::wire::read_timeout;

/// Runs the code once for each common type of body, under the name that it gives.
macro_rules! for_each_body {
    (|$name:ident| $code:expr) => {
        #[cfg(feature = "axum")]
        for_each_body!($name, $code; axum::body::Body);
        #[cfg(feature = "grpc")]
        for_each_body!($name, $code; tonic::body::Body);
        for_each_body!($name, $code; crate::Body, Empty<Bytes>, Full<Bytes>, String, (), hyper::body::Incoming);
        for_each_body!($name, $code; BoxBody<Bytes, BoxError>, BoxBody<Bytes, hyper::Error>);
        for_each_body!($name, $code; BoxBody<Bytes, Infallible>, UnsyncBoxBody<Bytes, BoxError>);
    };
    ($name:ident, $code:expr; $($body:ty),+) => {$({
        type $name = $body;
        $code
    })+};
}

/// The same as `watch`, for a request whose head can be read whatever its body is.
#[inline(always)]
pub fn watch_incoming<B: 'static>(request: &mut Request<B>) -> Watched {
    let upload = follow_any(request.body_mut());
    read_head(request.headers(), upload)
}

/// What is known of `request`, if its type is. A streamed body now reports to the result.
pub(crate) fn watch(request: &mut dyn Any) -> Option<Watched> {
    #[cfg(feature = "reqwest")]
    if let Some(request) = request.downcast_mut::<reqwest::Request>() {
        let stream = request.body_mut().as_mut().filter(|body| body.as_bytes().is_none());
        let upload = stream.and_then(|body| follow(body, reqwest::Body::wrap));
        let mut watched = read_head(request.headers(), upload);
        watched.deadline = watched.deadline.into_iter().chain(request.timeout().copied()).min();
        watched.has_http_url = matches!(request.url().scheme(), "http" | "https");
        return Some(watched);
    }
    with_parts(request, |head, body| read_head(&head.headers, follow_any(body)))
}

/// Whether `request` is a GET, a HEAD or an OPTIONS.
pub(crate) fn is_read(request: &dyn Any) -> bool {
    let reads = |method: &Method| [Method::GET, Method::HEAD, Method::OPTIONS].contains(method);
    #[cfg(feature = "reqwest")]
    if let Some(request) = request.downcast_ref::<reqwest::Request>() {
        return reads(request.method());
    }
    for_each_body!(|Body| if let Some(request) = request.downcast_ref::<Request<Body>>() {
        return reads(request.method());
    });
    false
}

/// `Protocol::watch_any` and `record_any`, for every protocol here.
macro_rules! watches {
    () => {
        const RECORDS: bool = true;

        fn record_any(
            &self,
            request: &mut dyn std::any::Any,
            tape: &mut dyn std::any::Any,
            taping: seawall_core::internal::Taping,
        ) {
            crate::record::record(request, tape, taping);
        }

        fn watch_any(
            &self,
            request: &mut dyn std::any::Any,
        ) -> Option<seawall_core::internal::Watched> {
            crate::watch::watch(request)
        }
    };
}

pub(crate) use watches;

/// Has `request` carry `wire` in a part that is dropped when a redirect is followed.
pub(crate) fn attach(request: &mut dyn Any, wire: Tripwire) {
    // reqwest drops a request's extensions before it connects. It keeps the body until a redirect
    // turns the request into a GET, which is how a server says that it has acted. A 302 does that
    // only to a POST, so for any other method the wire is dropped here.
    #[cfg(feature = "reqwest")]
    if let Some(request) = request.downcast_mut::<reqwest::Request>() {
        struct Carrier(Vec<u8>, #[expect(dead_code, reason = "it acts when dropped")] Tripwire);

        impl AsRef<[u8]> for Carrier {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }

        if request.method() == http::Method::POST
            && let Some(body) = request.body().map_or(Some(&[][..]), reqwest::Body::as_bytes)
        {
            *request.body_mut() = Some(Bytes::from_owner(Carrier(body.to_vec(), wire)).into());
        }
        return;
    }
    with_parts(request, |head, _| head.extensions.insert(wire));
}

/// Runs `act` on the head and the body of an `http::Request`, if its body's type is a common one.
fn with_parts<T>(
    request: &mut dyn Any,
    act: impl FnOnce(&mut Head, &mut dyn Any) -> T,
) -> Option<T> {
    for_each_body!(|Body| if let Some(request) = request.downcast_mut::<Request<Body>>() {
        let mut head = Head {
            headers: mem::take(request.headers_mut()),
            extensions: mem::take(request.extensions_mut()),
        };
        let output = act(&mut head, request.body_mut());
        (*request.headers_mut(), *request.extensions_mut()) = (head.headers, head.extensions);
        return Some(output);
    });
    None
}

/// Moved out of a request for a moment, since it cannot lend these and its body at once.
struct Head {
    headers: HeaderMap,
    extensions: Extensions,
}

#[inline(always)]
fn read_head(headers: &HeaderMap, upload: Option<Arc<Upload>>) -> Watched {
    let mut watched = Watched { upload, ..Watched::default() };
    for (name, value) in headers {
        watched.is_grpc |=
            name == CONTENT_TYPE && value.as_bytes().starts_with(b"application/grpc");
        if let Some(time) = read_timeout(name, value) {
            watched.deadline = Some(watched.deadline.map_or(time, |other| other.min(time)));
        }
    }
    watched
}

/// Has `body` report to an [`Upload`], if it is a stream of a type that can wrap any other.
#[inline(always)]
fn follow_any(body: &mut dyn Any) -> Option<Arc<Upload>> {
    macro_rules! of_type {
        ($body:ty) => {
            if let Some(body) = body.downcast_mut::<$body>() {
                return follow(body, <$body>::new);
            }
        };
    }
    #[cfg(feature = "axum")]
    of_type!(axum::body::Body);
    #[cfg(feature = "grpc")]
    of_type!(tonic::body::Body);
    of_type!(BoxBody<Bytes, BoxError>);
    of_type!(BoxBody<Bytes, hyper::Error>);
    of_type!(BoxBody<Bytes, Infallible>);
    of_type!(UnsyncBoxBody<Bytes, BoxError>);
    follow(
        body.downcast_mut().filter(|ours: &&mut crate::Body| ours.is_stream())?,
        crate::Body::new,
    )
}

fn follow<B: Body + Default>(body: &mut B, wrap: fn(Followed<B>) -> B) -> Option<Arc<Upload>> {
    let upload = (!body.is_end_stream()).then(Arc::<Upload>::default)?;
    *body = wrap(Followed { body: mem::take(body), upload: Arc::clone(&upload) });
    Some(upload)
}

struct Followed<B> {
    body: B,
    upload: Arc<Upload>,
}

impl<B: Body + Unpin> Body for Followed<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let Self { body, upload } = self.get_mut();
        let frame = ready!(upload.poll(cx, |cx| Pin::new(&mut *body).poll_frame(cx)));
        if !matches!(&frame, Some(Ok(frame)) if frame.is_data()) || body.is_end_stream() {
            upload.end(matches!(frame, Some(Err(_))));
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for Followed<B> {
    fn drop(&mut self) {
        self.upload.give_up();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortest_deadline_that_can_be_read_is_the_requests() {
        let deadline = |headers: &[(&str, &str)]| {
            let request = headers
                .iter()
                .fold(Request::builder(), |it, (name, value)| it.header(*name, *value));
            watch(&mut request.body(()).unwrap()).unwrap().deadline.map(|it| it.as_micros())
        };
        for (text, micros) in [
            ("1H", 3_600_000_000),
            ("2M", 120_000_000),
            ("3S", 3_000_000),
            ("4m", 4_000),
            ("5u", 5),
            ("6000n", 6),
        ] {
            assert_eq!(deadline(&[("grpc-timeout", text)]), Some(micros));
        }
        for text in ["", "m", "5", "-5m", "99999999999m", "5x"] {
            assert_eq!(deadline(&[("grpc-timeout", text)]), None);
        }
        assert_eq!(deadline(&[("grpc-timeout", "1S"), ("request-timeout-ms", "20")]), Some(20_000));
    }

    #[test]
    fn only_its_content_type_makes_a_request_grpc() {
        for (name, value, is_grpc) in [
            ("content-type", "application/grpc+proto", true),
            ("content-type", "application/json", false),
            ("accept", "application/grpc", false),
        ] {
            let mut request = Request::builder().header(name, value).body(()).unwrap();
            assert_eq!(crate::wire::is_grpc(request.headers()), is_grpc);
            assert_eq!(watch(&mut request).unwrap().is_grpc, is_grpc);
        }
    }
}
