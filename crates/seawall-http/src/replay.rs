//! Copying a request, so that it can be retried.

use std::any::Any;
use std::convert::Infallible;

use bytes::Bytes;
use http::Request;
use http_body_util::combinators::BoxBody;
use http_body_util::{Empty, Full};
use seawall_core::BoxError;

/// A copy of `request`, if it may be repeated and its body is in memory or empty.
///
/// A bound of `Clone` would shut out every client that can stream a body, whether or not it
/// retries. So this knows the common types by name.
pub(crate) fn replay<Req: 'static>(request: &Req, any_method: bool) -> Option<Req> {
    let mut copy = None;
    let mut job = Job { request, copy: &mut copy, any_method };
    #[cfg(feature = "reqwest")]
    job.of(|request: &reqwest::Request| {
        (any_method || request.method().is_idempotent()).then(|| request.try_clone())?
    });
    job.with_body(cloned::<Empty<Bytes>>);
    job.with_body(cloned::<Full<Bytes>>);
    job.with_body(cloned::<String>);
    job.with_body(cloned::<()>);
    job.with_body(crate::Body::try_clone);
    job.with_body(empty::<BoxBody<Bytes, Infallible>>);
    job.with_body(empty::<BoxBody<Bytes, hyper::Error>>);
    job.with_body(empty::<BoxBody<Bytes, BoxError>>);
    #[cfg(feature = "axum")]
    job.with_body(empty::<axum::body::Body>);
    copy
}

/// The impls by which an HTTP protocol copies and watches requests.
macro_rules! sees_requests {
    ($protocol:ty) => {
        impl<Req: 'static> seawall_core::protocol::Replays<Req> for $protocol {
            const SEES: bool = true;

            fn is_read(&self, request: &Req) -> bool {
                crate::watch::is_read(request)
            }

            fn record(
                &self,
                request: &mut Req,
                taping: seawall_core::internal::Taping,
            ) -> Option<Box<dyn seawall_core::internal::Tape<Req>>> {
                let mut tape = None;
                crate::record::record(request, &mut tape, taping);
                tape
            }

            fn replay(&self, request: &Req, any_method: bool) -> Option<Req> {
                crate::replay::replay(request, any_method)
            }

            fn watch(&self, request: &mut Req) -> Option<seawall_core::internal::Watched> {
                crate::watch::watch(request)
            }

            fn attach(&self, request: &mut Req, wire: seawall_core::internal::Tripwire) {
                crate::watch::attach(request, wire);
            }
        }
    };
}

pub(crate) use sees_requests;

struct Job<'a> {
    request: &'a dyn Any,
    /// An `Option` of the request's type.
    copy: &'a mut dyn Any,
    any_method: bool,
}

impl Job<'_> {
    fn of<R: 'static>(&mut self, copy: impl FnOnce(&R) -> Option<R>) {
        if let (Some(request), Some(slot)) = (self.request.downcast_ref(), self.copy.downcast_mut())
        {
            *slot = copy(request);
        }
    }

    fn with_body<B: 'static>(&mut self, copy_body: fn(&B) -> Option<B>) {
        let any_method = self.any_method;
        self.of(|request: &Request<B>| {
            let repeatable = any_method || request.method().is_idempotent();
            let mut copy = Request::new(repeatable.then(|| copy_body(request.body()))??);
            *copy.method_mut() = request.method().clone();
            *copy.uri_mut() = request.uri().clone();
            *copy.version_mut() = request.version();
            *copy.headers_mut() = request.headers().clone();
            *copy.extensions_mut() = request.extensions().clone();
            Some(copy)
        });
    }
}

fn cloned<B: Clone>(body: &B) -> Option<B> {
    Some(body.clone())
}

fn empty<B: http_body::Body + Default>(body: &B) -> Option<B> {
    body.is_end_stream().then(B::default)
}
