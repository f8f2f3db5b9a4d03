//! Lets permits and deadlines follow a response into its body.
//!
//! A [`Tracked`] body holds permits. A [`tether`] shares one with the response's extensions, so that
//! outer layers can add theirs without wrapping it again, and with a timer.

mod backlog;
mod tether;
mod tracked;

use bytes::Bytes;
use http_body::Frame;
use seawall_core::internal::Hold;
use seawall_core::{BoxError, Outcome, TimedOut, Verdict};
use tokio::time::Instant;

use self::tether::{Handle, Tethered};
use self::tracked::Tracked;
#[cfg(feature = "grpc")]
use crate::grpc_status;
use crate::message::{Message, Side};

/// How a protocol follows a body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Rules {
    pub(crate) side: Side,
    pub(crate) until_headers: bool,
    /// Set if the call's result is the `grpc-status` in its trailers.
    #[cfg(feature = "grpc")]
    pub(crate) grpc: Option<grpc_status::Codes>,
}

/// How a body came to an end without an error.
#[derive(Clone, Copy)]
enum Ending<'a> {
    /// With or without trailers.
    Ended(#[cfg_attr(not(feature = "grpc"), expect(dead_code))] Option<&'a http::HeaderMap>),
    /// Before its declared length.
    Short,
    DroppedUnread,
    DroppedMidway,
}

impl Rules {
    pub(crate) const fn http(side: Side) -> Self {
        Self {
            side,
            until_headers: false,
            #[cfg(feature = "grpc")]
            grpc: None,
        }
    }

    fn ends_at_head(self, response: &impl Message) -> bool {
        #[cfg(feature = "grpc")]
        if self.grpc.is_some() {
            return self.until_headers || grpc_status::head_code(response).is_some();
        }
        self.until_headers || response.is_complete()
    }

    /// Whether a body is over once its declared length has passed.
    fn ends_at_length(self) -> bool {
        #[cfg(feature = "grpc")]
        if self.grpc.is_some() {
            return false;
        }
        true
    }

    /// The verdict on a call whose head was good.
    fn verdict(self, ending: Ending<'_>) -> Verdict {
        #[cfg(feature = "grpc")]
        match (self.grpc, ending) {
            (Some(codes), Ending::Ended(trailers)) => return codes.judge_trailers(trailers),
            (Some(_), Ending::DroppedUnread) => return Outcome::Cancelled.into(),
            _ => {}
        }
        // A client's library reports a short body itself, and knows when the request was a HEAD.
        let broken = matches!((ending, self.side), (Ending::Short, Side::Server));
        if broken { Outcome::Failure } else { Outcome::Success }.into()
    }

    /// The last frame of a body that ran out of time.
    fn expired(self, error: TimedOut) -> Result<Frame<Bytes>, BoxError> {
        #[cfg(feature = "grpc")]
        if self.grpc.is_some() {
            return grpc_status::expired(self.side, error);
        }
        // As an I/O timeout, it also satisfies reqwest's `is_timeout`.
        Err(std::io::Error::from(error).into())
    }

    /// Ends the call at its head, or has the body hold `permit`.
    pub(crate) fn track<M: Message>(self, response: M, head: Verdict, mut permit: impl Hold) -> M {
        if self.ends_at_head(&response) {
            permit.finish(head);
            return response;
        }
        if head.outcome() != Outcome::Success {
            permit.record(head);
        }
        let mut permit = permit.into_permit();
        permit.answered();

        let mut permit = Some(permit);
        if let Some(tether) = Handle::find(&response, self) {
            tether.hold(&mut permit);
        }
        let Some(permit) = permit else { return response };
        let tracked = Tracked::wrap(response.into_http(), self, Some(permit));
        match self.side {
            // A server's body takes one allocation to wrap, which is less than a tether takes.
            Side::Server => M::from_http(tracked),
            Side::Client => M::from_http(Tethered::wrap(tracked)),
        }
    }

    /// Has the body fail, and free its permits, if it has not ended by the time that `limit` gives.
    pub(crate) fn limit<M: Message>(
        self,
        response: M,
        limit: impl FnOnce() -> Option<(Instant, TimedOut)>,
    ) -> M {
        let Some((deadline, error)) = (!self.ends_at_head(&response)).then(limit).flatten() else {
            return response;
        };
        if Handle::find(&response, self).is_some_and(|tether| tether.limit(deadline, &error)) {
            return response;
        }
        let tethered = Tethered::wrap(Tracked::wrap(response.into_http(), self, None));
        tethered.body().limit(deadline, &error);
        M::from_http(tethered)
    }
}

/// The methods of `Judges` and `TimesOut` that are the same for every protocol with a `rules` field.
macro_rules! follows_bodies {
    (Judges<$response:ty>) => {
        #[inline]
        fn track(
            &self,
            response: $response,
            head: seawall_core::Verdict,
            permit: impl seawall_core::internal::Hold,
        ) -> $response {
            self.rules.track(response, head, permit)
        }

        fn degrade(&self, response: &mut $response, degraded: seawall_core::Degraded) {
            // A fallback's answer is no longer the rejection that it may have been made from.
            response.extensions_mut().remove::<seawall_core::Rejected>();
            response.extensions_mut().insert(degraded);
        }
    };
    (TimesOut) => {
        fn limit_body(
            &self,
            response: Self::Response,
            limit: impl FnOnce() -> Option<(tokio::time::Instant, seawall_core::TimedOut)>,
        ) -> Self::Response {
            self.rules.limit(response, limit)
        }
    };
}

pub(crate) use follows_bodies;
