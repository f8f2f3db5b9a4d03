//! Lets permits and deadlines follow a response into its body.
//!
//! A [`Tracked`] body holds permits. A [`tether`] shares one with the response's extensions, so that
//! outer layers can add theirs without wrapping it again, and with a timer.

mod framing;
mod reading;
mod tether;
mod tracked;

use std::mem;

use http::Response;
use seawall_core::internal::{BodyLimit, Hold};
use seawall_core::{Outcome, Permit, Verdict};

use self::tether::{Handle, Tethered};
use self::tracked::Tracked;
#[cfg(feature = "grpc")]
use crate::grpc_status;
use crate::message::{ErasedBody, Message, Side};

/// How a protocol follows a body.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rules {
    pub(crate) side: Side,
    pub(crate) until_headers: bool,
    /// Set if the call's result is the `grpc-status` in its trailers.
    #[cfg(feature = "grpc")]
    pub(crate) grpc: Option<grpc_status::Codes>,
}

impl Rules {
    pub(crate) const fn http(side: Side, until_headers: bool) -> Self {
        Self {
            side,
            until_headers,
            #[cfg(feature = "grpc")]
            grpc: None,
        }
    }

    pub(crate) fn is_grpc(&self) -> bool {
        #[cfg(feature = "grpc")]
        return self.grpc.is_some();
        #[cfg(not(feature = "grpc"))]
        false
    }

    /// `None` if the call is over at its head, and otherwise its body's exact length, if that is known.
    #[inline(always)]
    fn rest(&self, response: &impl Message) -> Option<Option<u64>> {
        if self.until_headers { None } else { self.rest_of_body(response) }
    }

    #[inline(never)]
    fn rest_of_body(&self, response: &impl Message) -> Option<Option<u64>> {
        let len = response.exact_len();
        #[cfg(feature = "grpc")]
        if self.grpc.as_ref().is_some_and(|codes| !codes.is_plain_http(response.headers())) {
            return grpc_status::head_code(response).is_none().then_some(len);
        }
        (!response.is_complete_with(len)).then_some(len)
    }

    /// Ends the call at its head, or has the body hold `permit`.
    #[inline(always)]
    pub(crate) fn track<M: Message>(
        &self,
        mut response: M,
        head: Verdict,
        mut permit: impl Hold,
    ) -> M {
        if let Some(len) = self.rest(&response) {
            if head.outcome() != Outcome::Success {
                permit.record(head);
            }
            let permit = permit.into_permit();
            // A server's body takes one allocation to wrap, which is less than a tether takes.
            if self.side == Side::Server
                && let Some(served) = response.as_http()
                && !Handle::is_in(served.extensions(), self)
            {
                self.wrap(served, len, permit);
            } else {
                response = self.tether(response, permit);
            }
        } else {
            permit.finish(head);
        }
        response
    }

    /// Out of line, so that a server's layers share its code: each request finds the processor's caches cold.
    #[inline(never)]
    fn wrap<B: ErasedBody>(
        &self,
        response: &mut Response<B>,
        len: Option<u64>,
        mut permit: Permit,
    ) {
        permit.answered();
        let body = mem::take(response.body_mut());
        let tracked = Tracked::new(self, response.headers(), body, len, [permit]);
        *response.body_mut() = B::erase(tracked);
    }

    #[inline(never)]
    fn tether<M: Message>(&self, response: M, mut permit: Permit) -> M {
        permit.answered();
        let mut permit = Some(permit);
        Handle::find(response.extensions(), self)
            .into_iter()
            .for_each(|tether| tether.hold(&mut permit));
        if permit.is_none() {
            return response;
        }
        M::from_http(Tethered::wrap(response.into_http(), self, permit))
    }

    /// Has the body fail, and free its permits, if it takes longer than `limit` allows.
    #[inline(always)]
    pub(crate) fn limit<M: Message>(
        &self,
        mut response: M,
        limit: impl FnOnce() -> BodyLimit,
    ) -> M {
        if !self.until_headers {
            response = self.limit_body(response, limit);
        }
        response
    }

    fn limit_body<M: Message>(&self, response: M, limit: impl FnOnce() -> BodyLimit) -> M {
        let limit = self.rest_of_body(&response).map(|_| limit());
        let Some(limit) = limit.filter(|it| it.deadline.is_some() || it.idle.is_some()) else {
            return response;
        };
        if Handle::find(response.extensions(), self).is_some_and(|tether| tether.limit(&limit)) {
            return response;
        }
        let tethered = Tethered::wrap(response.into_http(), self, None);
        tethered.body().limit(&limit);
        M::from_http(tethered)
    }
}

/// The methods of `Judges` and `TimesOut` that are the same for every protocol with a `rules` field.
macro_rules! follows_bodies {
    (Judges<$response:ty>) => {
        #[inline(always)]
        fn track(
            &self,
            response: $response,
            head: seawall_core::Verdict,
            permit: impl seawall_core::internal::Hold,
        ) -> $response {
            self.rules.track(response, head, permit)
        }

        fn label<L: Clone + Send + Sync + 'static>(
            &self,
            response: &mut $response,
            label: impl FnOnce() -> L,
        ) {
            response.extensions_mut().insert(label());
        }

        fn status(&self, response: &$response) -> Option<u16> {
            Some(response.status().as_u16())
        }

        fn notice(&self, response: &$response) -> Option<seawall_core::internal::Notice> {
            Some(crate::rates::notice(response.status(), response.headers()))
        }

        fn degrade(&self, response: &mut $response, degraded: seawall_core::Degraded) {
            // A fallback's answer is no longer the rejection that it may have been made from.
            response.extensions_mut().remove::<seawall_core::Rejected>();
            response.extensions_mut().insert(degraded);
        }
    };
    (TimesOut) => {
        #[inline(always)]
        fn limit_body(
            &self,
            response: Self::Response,
            limit: impl FnOnce() -> seawall_core::internal::BodyLimit,
        ) -> Self::Response {
            self.rules.limit(response, limit)
        }
    };
}

pub(crate) use follows_bodies;
