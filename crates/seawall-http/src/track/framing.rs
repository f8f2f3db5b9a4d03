//! Where one response keeps its result, and so how the end of its body is judged.

use bytes::Bytes;
use http::HeaderMap;
use http_body::Frame;
use seawall_core::{BoxError, Outcome, TimedOut, Verdict};

use super::Rules;
#[cfg(feature = "grpc")]
use crate::grpc_status::{self, Codes};
use crate::judge::judge_error;
use crate::message::Side;

#[derive(Clone)]
pub(super) struct Framing {
    pub(super) side: Side,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Http,
    #[cfg(feature = "grpc")]
    Grpc(Codes),
    /// Under a gRPC protocol, but it may end with no status. The flag is set for grpc-web.
    #[cfg(feature = "grpc")]
    Other(Codes, bool),
}

/// How a body came to an end.
#[derive(Clone, Copy)]
pub(super) enum End<'a> {
    /// With or without trailers.
    Whole(#[cfg_attr(not(feature = "grpc"), expect(dead_code))] Option<&'a HeaderMap>),
    /// Before its declared length.
    Short,
    Broken(&'a BoxError),
    DroppedUnread,
    DroppedMidway,
}

impl Framing {
    #[inline(always)]
    #[cfg_attr(not(feature = "grpc"), expect(unused_variables))]
    pub(super) fn of(rules: &Rules, headers: &HeaderMap) -> Self {
        #[cfg(feature = "grpc")]
        let kind = match &rules.grpc {
            None => Kind::Http,
            Some(codes) if codes.is_plain_http(headers) => {
                Kind::Other(codes.clone(), grpc_status::is_grpc_web(headers))
            }
            Some(codes) => Kind::Grpc(codes.clone()),
        };
        #[cfg(not(feature = "grpc"))]
        let kind = Kind::Http;
        Self { side: rules.side, kind }
    }

    /// Whether a body is over once its declared length has passed.
    #[inline]
    pub(super) fn ends_at_length(&self) -> bool {
        #[cfg(feature = "grpc")]
        if let Kind::Grpc(_) = self.kind {
            return false;
        }
        true
    }

    pub(super) fn is_under_grpc(&self) -> bool {
        !matches!(self.kind, Kind::Http)
    }

    /// The verdict that a chunk of data holds, if any.
    #[inline]
    pub(super) fn judge_data(&self, _data: &[u8]) -> Option<Verdict> {
        #[cfg(feature = "grpc")]
        if let Kind::Other(codes, true) = &self.kind {
            return codes.judge_web_trailers(_data);
        }
        None
    }

    /// The verdict on a call whose head was good.
    #[inline(always)]
    pub(super) fn judge(&self, end: End<'_>) -> Verdict {
        match (&self.kind, end) {
            #[cfg(feature = "grpc")]
            (Kind::Grpc(codes), End::Whole(trailers)) => codes.judge_trailers(trailers),
            #[cfg(feature = "grpc")]
            (Kind::Other(codes, _), End::Whole(Some(trailers)))
                if grpc_status::code_in(trailers).is_some() =>
            {
                codes.judge_trailers(Some(trailers))
            }
            #[cfg(feature = "grpc")]
            (Kind::Grpc(codes), End::Broken(error)) => codes.judge_error(&**error),
            #[cfg(feature = "grpc")]
            (Kind::Grpc(_), End::DroppedUnread) => Outcome::Cancelled.into(),
            (_, End::Broken(error)) => judge_error(&**error),
            // A client's library reports a short body itself, and knows when the request was a HEAD.
            (_, End::Short) if self.side == Side::Server => Outcome::Failure.into(),
            _ => Outcome::Success.into(),
        }
    }

    /// The last frame of a body that ran out of time.
    pub(super) fn expired(&self, error: TimedOut) -> Result<Frame<Bytes>, BoxError> {
        #[cfg(feature = "grpc")]
        if let Kind::Grpc(_) = self.kind {
            return grpc_status::expired(self.side, error);
        }
        // As an I/O timeout, it also satisfies reqwest's `is_timeout`.
        Err(std::io::Error::from(error).into())
    }

    /// The verdict on a body that ran out of time by the dependency's fault.
    pub(super) fn judge_timeout(&self) -> Verdict {
        #[cfg(feature = "grpc")]
        if let Kind::Grpc(codes) = &self.kind {
            return codes.reviewed(tonic::Code::DeadlineExceeded, Verdict::TIMEOUT);
        }
        Verdict::TIMEOUT
    }
}
