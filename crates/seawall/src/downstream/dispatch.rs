//! One request to a service: the wait for its readiness, and then the call.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project::pin_project;
use tower::Service;

/// Unlike tower's `Oneshot`, it lets the request be changed at the moment that it is sent.
#[pin_project(project = DispatchProj)]
pub(crate) enum Dispatch<S: Service<Req>, Req> {
    Waiting(S, Option<Req>),
    Called(#[pin] S::Future),
}

impl<S: Service<Req>, Req> Dispatch<S, Req> {
    #[inline]
    pub(crate) fn new(service: S, request: Req) -> Self {
        Self::Waiting(service, Some(request))
    }

    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        matches!(self, Self::Waiting(..))
    }

    #[inline(always)]
    pub(crate) fn poll(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        prepare: impl FnOnce(&mut Req),
    ) -> Poll<Result<S::Response, S::Error>> {
        if let DispatchProj::Waiting(service, request) = self.as_mut().project() {
            ready!(service.poll_ready(cx))?;
            let mut request = request.take().expect("polled after a panic");
            prepare(&mut request);
            let future = service.call(request);
            self.set(Self::Called(future));
        }
        match self.project() {
            DispatchProj::Called(future) => future.poll(cx),
            DispatchProj::Waiting(..) => unreachable!("it has just been called"),
        }
    }
}
