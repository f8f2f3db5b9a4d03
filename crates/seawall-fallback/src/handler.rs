//! Fallbacks that run the user's code.
//!
//! The closures are erased here, and their error is reached through `P`, because a service with
//! `BoxError` in a type parameter cannot be moved into `tokio::spawn`. Nothing is boxed for a call
//! until its fallback runs.

use std::sync::Arc;

use seawall_core::internal::Sealed;
use seawall_core::protocol::{Protocol, Recover, Wraps};
use tower::ServiceExt;
use tower_service::Service;

use crate::remedy::{Recovery, Reply};
use crate::{Failure, FallbackLayer, Remedy, RemedyFor};

type Answer<N, T, E> = dyn Fn(N, Failure<T, E>) -> Recovery<T, E> + Send + Sync;

/// The kind of fallback that [`FallbackLayer::new`] makes, for responses of type `T`.
pub struct Handler<P: Protocol, T>(Arc<Answer<(), T, P::Error>>);

/// The kind of fallback that keeps an `N` from each request: see [`FallbackLayer::with_request`]
/// and [`FallbackLayer::secondary`].
pub struct WithRequest<P: Protocol, Req, N, T> {
    note: Arc<dyn Fn(&Req) -> N + Send + Sync>,
    answer: Arc<Answer<N, T, P::Error>>,
}

impl<P: Protocol + Send + Sync + 'static, T> FallbackLayer<P, Handler<P, T>> {
    /// Answers with whatever `handler` replies.
    ///
    /// Under `Axum` the reply is anything that is `IntoResponse`. Under any other protocol it is a
    /// `Result` of a response and the protocol's error.
    pub fn new<H, Fut>(protocol: P, handler: H) -> Self
    where
        H: Fn(Failure<T, P::Error>) -> Fut + Send + Sync + 'static,
        Fut: Future + Send + 'static,
        P: Recover<Fut::Output, T>,
    {
        let answer = erase(protocol.clone(), move |(), failure| handler(failure));
        Self::with_remedy(protocol, Handler(answer))
    }
}

impl<P: Protocol + Send + Sync + 'static, Req, N, T> FallbackLayer<P, WithRequest<P, Req, N, T>> {
    /// Like [`new`](Self::new), but `handler` also gets what `note` took from the request before it
    /// was sent.
    ///
    /// ```
    /// # use seawall_core::Boxed;
    /// # use seawall_fallback::FallbackLayer;
    /// struct Greet { user: u32 }
    ///
    /// let layer = FallbackLayer::with_request(
    ///     Boxed::new(),
    ///     |request: &Greet| request.user,
    ///     |user, _failure| async move { Ok(format!("Hello, guest {user}")) },
    /// );
    /// ```
    pub fn with_request<H, Fut>(
        protocol: P,
        note: impl Fn(&Req) -> N + Send + Sync + 'static,
        handler: H,
    ) -> Self
    where
        H: Fn(N, Failure<T, P::Error>) -> Fut + Send + Sync + 'static,
        Fut: Future + Send + 'static,
        P: Recover<Fut::Output, T>,
    {
        let answer = erase(protocol.clone(), handler);
        Self::with_remedy(protocol, WithRequest { note: Arc::new(note), answer })
    }
}

impl<P, Req, N, T> FallbackLayer<P, WithRequest<P, Req, Option<N>, T>>
where
    P: Protocol<Error: Send> + Send + Sync + 'static,
    N: Send + 'static,
    T: Send + 'static,
{
    /// Sends a copy of the request to another service, and answers with that one's result.
    ///
    /// `copy` runs before every call. The failed response is dropped, and its permits are freed,
    /// before `service` is called. If `service` rejects a call that the first one was sent, the
    /// caller gets the first one's failure, so that a rejection still means that nothing was sent.
    pub fn secondary<S>(
        protocol: P,
        copy: impl Fn(&Req) -> N + Send + Sync + 'static,
        service: S,
    ) -> Self
    where
        S: Service<N, Future: Send> + Clone + Send + Sync + 'static,
        P: Wraps<S::Response, S::Error, Response = T>,
    {
        Self::try_secondary(protocol, move |request| Some(copy(request)), service)
    }

    /// Like [`secondary`](Self::secondary), for requests that cannot always be copied, such as
    /// reqwest's. Without a copy, the caller gets the failure.
    pub fn try_secondary<S>(
        protocol: P,
        copy: impl Fn(&Req) -> Option<N> + Send + Sync + 'static,
        service: S,
    ) -> Self
    where
        S: Service<N, Future: Send> + Clone + Send + Sync + 'static,
        P: Wraps<S::Response, S::Error, Response = T>,
    {
        let wrapper = protocol.clone();
        let answer = move |copy: Option<N>, mut failure: Failure<T, P::Error>| {
            let Some(request) = copy else { return Recovery::Declined(failure.into_result()) };
            // Taking the result has the secondary's own 503 counted as no answer.
            let (unwrapped, was_sent) = (failure.watch(), failure.rejected().is_none());
            let first =
                Some(failure.into_result()).filter(|_| was_sent).map(|first| wrapper.detach(first));
            let (call, wrapper) = (service.clone().oneshot(request), wrapper.clone());
            let reply = async move {
                let second = wrapper.wrap(call.await);
                first.filter(|_| wrapper.rejection(&second).is_some()).unwrap_or(second)
            };
            Recovery::Replying(Box::pin(reply), unwrapped)
        };
        Self::with_remedy(protocol, WithRequest { note: Arc::new(copy), answer: Arc::new(answer) })
    }
}

fn erase<P, N, T, Fut>(
    protocol: P,
    handler: impl Fn(N, Failure<T, P::Error>) -> Fut + Send + Sync + 'static,
) -> Arc<Answer<N, T, P::Error>>
where
    P: Recover<Fut::Output, T> + Send + Sync + 'static,
    Fut: Future + Send + 'static,
{
    Arc::new(move |note, mut failure| {
        let unwrapped = failure.watch();
        let (reply, protocol) = (handler(note, failure), protocol.clone());
        let reply: Reply<T, P::Error> = Box::pin(async move { protocol.recover(reply.await) });
        Recovery::Replying(reply, unwrapped)
    })
}

impl<P: Protocol, T> Sealed for Handler<P, T> {}

impl<P: Protocol, T> Remedy<P> for Handler<P, T> {
    type Response = T;
    type Note = ();

    fn recover(&self, (): (), failure: Failure<T, P::Error>) -> Recovery<T, P::Error> {
        (self.0)((), failure)
    }
}

impl<P: Protocol, T, Req> RemedyFor<P, Req> for Handler<P, T> {
    #[inline]
    fn note(&self, _: &Req) {}
}

impl<P: Protocol, Req, N, T> Sealed for WithRequest<P, Req, N, T> {}

impl<P: Protocol, Req, N, T> Remedy<P> for WithRequest<P, Req, N, T> {
    type Response = T;
    type Note = N;

    fn recover(&self, note: N, failure: Failure<T, P::Error>) -> Recovery<T, P::Error> {
        (self.answer)(note, failure)
    }
}

impl<P: Protocol, Req, N, T> RemedyFor<P, Req> for WithRequest<P, Req, N, T> {
    fn note(&self, request: &Req) -> N {
        (self.note)(request)
    }
}

impl<P: Protocol, T> Clone for Handler<P, T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<P: Protocol, Req, N, T> Clone for WithRequest<P, Req, N, T> {
    fn clone(&self) -> Self {
        Self { note: Arc::clone(&self.note), answer: Arc::clone(&self.answer) }
    }
}

seawall_core::__debug_by_name!(Handler<P: Protocol, T>);
seawall_core::__debug_by_name!(WithRequest<P: Protocol, Req, N, T>);
