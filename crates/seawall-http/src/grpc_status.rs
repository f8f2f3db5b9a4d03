//! Which gRPC statuses are failures, and the ones that stand for a timeout or a rejection.

use std::error::Error;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, StatusCode};
use http_body::{Body as _, Frame};
use seawall_core::internal::{PUSHBACK, causes, judge_code, push_back};
use seawall_core::{BoxError, Outcome, TimedOut, Verdict};
use tonic::{Code, Status};

use crate::judge::{judge_error, judge_status};
use crate::message::{Message, Side};
use crate::wire::unless_shed;

const CODES: usize = Code::Unauthenticated as usize + 1;

/// With INTERNAL, how a tonic server begins to say that the request's message was missing or bad.
const BAD_REQUESTS: [&str; 6] = [
    "Missing request message.",
    "More than one request message.",
    "failed to decode Protobuf message",
    "Unexpected EOF decoding stream.",
    "protocol error: received message with",
    "Error decompressing",
];

/// How it begins to say that the caller reset the request's stream, under a code that the caller picks.
const BROKEN_REQUEST: &str = "h2 protocol error: error reading a body";

/// How each status is judged.
#[derive(Clone)]
pub(crate) struct Codes {
    side: Side,
    /// It is one pointer, since every HTTP protocol has room for this, and is cloned for each call.
    custom: Option<Arc<Custom>>,
}

#[derive(Clone, Default)]
struct Custom {
    /// What `classify` said of each code.
    classified: [Option<Outcome>; CODES],
    /// Nothing here changes when it panics, so the protocols stay `UnwindSafe`.
    review: Option<Arc<AssertUnwindSafe<Box<Review>>>>,
}

type Review = dyn Fn(Code, Verdict) -> Verdict + Send + Sync;

seawall_core::__debug_by_name!(Codes);

impl PartialEq for Codes {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.custom(), other.custom());
        let review = |it: &Custom| it.review.as_ref().map(Arc::as_ptr);
        ours.classified == theirs.classified && review(ours) == review(theirs)
    }
}

impl Codes {
    pub(crate) const fn new(side: Side) -> Self {
        Self { side, custom: None }
    }

    fn custom(&self) -> &Custom {
        static NOTHING: Custom = Custom { classified: [None; CODES], review: None };
        self.custom.as_deref().unwrap_or(&NOTHING)
    }

    fn custom_mut(&mut self) -> &mut Custom {
        Arc::make_mut(self.custom.get_or_insert_default())
    }

    pub(crate) fn classify(&mut self, classify: impl Fn(Code) -> Option<Outcome>) {
        self.custom_mut().classified =
            std::array::from_fn(|code| classify(Code::from_i32(code as i32)));
    }

    pub(crate) fn review(
        &mut self,
        review: impl Fn(Code, Verdict) -> Verdict + Send + Sync + 'static,
    ) {
        self.custom_mut().review = Some(Arc::new(AssertUnwindSafe(Box::new(review))));
    }

    /// A head with no status is good so far, unless nothing follows it.
    pub(crate) fn judge_head(&self, response: &http::Response<tonic::body::Body>) -> Verdict {
        if let Some(timed_out) = response.extensions().get::<TimedOut>() {
            return self.conclude(Code::DeadlineExceeded, timed_out.verdict(), None);
        }
        if self.is_plain_http(response.headers()) {
            return unless_shed(
                judge_status(response.status(), self.side),
                Some(response.headers()),
            );
        }
        match head_code(response).or(response.body().is_end_stream().then_some(Code::Unknown)) {
            Some(code) => self.judge(code, Some(response.headers())),
            None => Outcome::Success.into(),
        }
    }

    /// Whether a response with this head is not gRPC's own framing, so that its body may end with no
    /// trailers. A gRPC server may have other routes, and grpc-web puts the trailers in the body.
    pub(crate) fn is_plain_http(&self, headers: &HeaderMap) -> bool {
        let content_type = headers.get(CONTENT_TYPE).map_or(&[][..], |it| it.as_bytes());
        let is_other = self.side == Side::Server && !content_type.starts_with(b"application/grpc");
        (is_other || is_grpc_web(headers)) && code_in(headers).is_none()
    }

    pub(crate) fn judge_trailers(&self, trailers: Option<&HeaderMap>) -> Verdict {
        self.judge(trailers.and_then(code_in).unwrap_or(Code::Unknown), trailers)
    }

    /// The verdict in a chunk of a grpc-web body, if that is the frame with the trailers.
    pub(crate) fn judge_web_trailers(&self, chunk: &[u8]) -> Option<Verdict> {
        let ([0x80, length @ ..], text) = chunk.split_first_chunk::<5>()? else { return None };
        let text = str::from_utf8(text)
            .ok()
            .filter(|_| u32::from_be_bytes(*length) as usize == text.len())?;
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        let trailers = fields
            .filter_map(|(name, value)| Some((name.parse().ok()?, value.trim().parse().ok()?)));
        Some(self.judge_trailers(Some(&trailers.collect::<HeaderMap>())))
    }

    /// Judges an error in place of a head, or in a body.
    #[cold]
    pub(crate) fn judge_error(&self, error: &(dyn Error + 'static)) -> Verdict {
        let status = causes(error).find_map(|cause| cause.downcast_ref::<Status>());
        match (judge_error(error), status) {
            // `classify` has no say in our own timeout on a client, which no status was sent for.
            (verdict, _) if TimedOut::find(error).is_some() => {
                self.reviewed(Code::DeadlineExceeded, verdict)
            }
            // tonic labels its own timeout CANCELLED, so look for timeouts before codes.
            (verdict, _) if verdict.ran_out() => {
                self.conclude(Code::DeadlineExceeded, verdict, None)
            }
            (verdict, Some(status)) if verdict.outcome() != Outcome::Ignored => {
                self.judge_message(status.code(), status.message(), None)
            }
            (verdict, status) => {
                self.reviewed(status.map_or(Code::Unavailable, Status::code), verdict)
            }
        }
    }

    fn judge(&self, code: Code, headers: Option<&HeaderMap>) -> Verdict {
        // Only `Status` can decode the message, and it is given nothing else, since it panics on
        // details that are not base64.
        let message = headers
            .and_then(|headers| headers.get(Status::GRPC_MESSAGE))
            .filter(|_| code != Code::Ok);
        let status = message.and_then(|message| {
            let fields = [
                (Status::GRPC_STATUS, (code as i32).into()),
                (Status::GRPC_MESSAGE, message.clone()),
            ];
            Status::from_header_map(&HeaderMap::from_iter(fields))
        });
        self.judge_message(code, status.as_ref().map_or("", Status::message), headers)
    }

    fn judge_message(&self, code: Code, message: &str, headers: Option<&HeaderMap>) -> Verdict {
        let is_bad_request = (code == Code::Internal
            && BAD_REQUESTS.iter().any(|it| message.starts_with(it)))
            || (self.side == Side::Server && message.starts_with(BROKEN_REQUEST));
        let (code, verdict) = judge_code(code, message);
        if is_bad_request && !matches!(code, Code::Cancelled | Code::DeadlineExceeded) {
            return self.reviewed(code, Outcome::Ignored.into());
        }
        self.conclude(code, verdict, headers)
    }

    /// Applies `classify`, any pushback, and `review`.
    fn conclude(&self, code: Code, verdict: Verdict, headers: Option<&HeaderMap>) -> Verdict {
        let mut verdict =
            unless_shed(verdict, headers).overruled(self.custom().classified[code as usize]);
        if (verdict.should_retry() || self.custom().review.is_some())
            && let Some(millis) = headers.and_then(|it| it.get(PUSHBACK))
        {
            verdict = push_back(verdict, millis.as_bytes());
        }
        self.reviewed(code, verdict)
    }

    pub(crate) fn reviewed(&self, code: Code, verdict: Verdict) -> Verdict {
        self.custom().review.iter().fold(verdict, |verdict, review| review.0(code, verdict))
    }
}

pub(crate) fn is_grpc_web(headers: &HeaderMap) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc-web"))
}

/// The call's status, if its head settles it. Other HTTP statuses than 200 come from a proxy, and
/// map as gRPC's `http-grpc-status-mapping` says.
pub(crate) fn head_code(response: &impl Message) -> Option<Code> {
    code_in(response.headers()).or(match response.status() {
        StatusCode::OK => None,
        StatusCode::BAD_REQUEST => Some(Code::Internal),
        StatusCode::UNAUTHORIZED => Some(Code::Unauthenticated),
        StatusCode::FORBIDDEN => Some(Code::PermissionDenied),
        StatusCode::NOT_FOUND => Some(Code::Unimplemented),
        StatusCode::TOO_MANY_REQUESTS
        | StatusCode::BAD_GATEWAY
        | StatusCode::SERVICE_UNAVAILABLE
        | StatusCode::GATEWAY_TIMEOUT => Some(Code::Unavailable),
        _ => Some(Code::Unknown),
    })
}

pub(crate) fn code_in(headers: &HeaderMap) -> Option<Code> {
    headers.get("grpc-status").map(|value| Code::from_bytes(value.as_bytes()))
}

/// The last frame of a stream that ran out of time.
pub(crate) fn expired(side: Side, timed_out: TimedOut) -> Result<Frame<Bytes>, BoxError> {
    let status = deadline_exceeded(side, timed_out);
    if side == Side::Client {
        return Err(status.into());
    }
    let mut trailers = http::HeaderMap::new();
    status.add_header(&mut trailers)?;
    Ok(Frame::trailers(trailers))
}

/// A server's message goes to its clients, so it names no dependency.
pub(crate) fn deadline_exceeded(side: Side, timed_out: TimedOut) -> Status {
    let public = if side == Side::Server {
        TimedOut::new(timed_out.timeout()).delayed_by(timed_out.delay())
    } else {
        timed_out
    };
    public.into()
}
