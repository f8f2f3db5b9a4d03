//! Recording a streamed request body as it is sent, so that another attempt can send it too.
//!
//! Each attempt gets a [`Reader`]. It plays what has been recorded, and then goes on with the stream. A
//! body that outgrows the limit is forgotten, and its call is committed to the attempt that is reading it.

use std::any::Any;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Request};
use http_body::{Body, Frame, SizeHint};
use http_body_util::combinators::{BoxBody, UnsyncBoxBody};
use seawall_core::BoxError;
use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Tape, Taping, deadline_after};
use tokio::time::Instant;

use crate::message::AnyBody;
use crate::wire::{GRPC_TIMEOUT, is_grpc, read_timeout, write_grpc_timeout};

const PREVIOUS_ATTEMPTS: &str = "grpc-previous-rpc-attempts";

/// Takes the body of `request`, if its type can hold any other. `tape` is an `Option<Box<dyn Tape<_>>>`
/// for the request's type, and is set to what now has the body.
pub(crate) fn record(request: &mut dyn Any, tape: &mut dyn Any, taping: Taping) {
    let mut job = Job { request, tape, taping };
    #[cfg(feature = "reqwest")]
    job.with_reqwest();
    #[cfg(feature = "axum")]
    job.with_body(axum::body::Body::new);
    #[cfg(feature = "grpc")]
    job.with_body(tonic::body::Body::new);
    job.with_body(crate::Body::new);
    job.with_body(BoxBody::new);
    job.with_body(UnsyncBoxBody::new);
}

struct Job<'a> {
    request: &'a mut dyn Any,
    tape: &'a mut dyn Any,
    taping: Taping,
}

impl Job<'_> {
    fn of<R: 'static>(&mut self, record: impl FnOnce(&mut R, Taping) -> Option<Box<dyn Tape<R>>>) {
        if let (Some(request), Some(tape)) = (self.request.downcast_mut(), self.tape.downcast_mut())
        {
            *tape = record(request, self.taping);
        }
    }

    fn with_body<B: AnyBody + Default>(&mut self, wrap: fn(Reader) -> B) {
        self.of(|request: &mut Request<B>, taping| {
            if !may_record(request.method(), request.body(), taping) {
                return None;
            }
            let (head, body) = mem::take(request).into_parts();
            let timeout =
                head.headers.get(GRPC_TIMEOUT).and_then(|it| read_timeout(&GRPC_TIMEOUT, it));
            let deadline = timeout.and_then(|time| deadline_after(Instant::now(), time));
            let play = move |body, earlier| {
                Request::from_parts(head_after(&head, earlier, deadline), wrap(body))
            };
            Some(Box::new(Recorded {
                recording: Recording::of(body, taping.limit),
                deadline,
                play,
            }))
        });
    }

    #[cfg(feature = "reqwest")]
    fn with_reqwest(&mut self) {
        self.of(|request: &mut reqwest::Request, taping| {
            let method = request.method().clone();
            let body = request.body_mut().take_if(|body| may_record(&method, body, taping))?;
            let head = request.try_clone().expect("it has no body");
            let play = move |body, _| {
                let mut request = head.try_clone().expect("it has no body");
                *request.body_mut() = Some(reqwest::Body::wrap(body));
                request
            };
            Some(Box::new(Recorded {
                recording: Recording::of(body, taping.limit),
                deadline: None,
                play,
            }))
        });
    }
}

fn may_record(method: &http::Method, body: &impl Body, taping: Taping) -> bool {
    (taping.any_method || method.is_idempotent()) && body.size_hint().lower() <= taping.limit as u64
}

/// In gRPC, an attempt says how many came before it, and has only the time that they left.
fn head_after(head: &Parts, earlier: u32, deadline: Option<Instant>) -> Parts {
    let mut head = head.clone();
    if earlier > 0 && is_grpc(&head.headers) {
        head.headers.insert(PREVIOUS_ATTEMPTS, earlier.into());
        if let Some(deadline) = deadline {
            head.headers.insert(GRPC_TIMEOUT, write_grpc_timeout(deadline - Instant::now()));
        }
    }
    head
}

struct Recorded<F> {
    recording: Arc<Mutex<Recording>>,
    deadline: Option<Instant>,
    play: F,
}

impl<Req, F: Fn(Reader, u32) -> Req + Send + Sync> Tape<Req> for Recorded<F> {
    fn play(&self, earlier: u32) -> Req {
        let (recording, turn) = (Arc::clone(&self.recording), self.recording.lock().turn);
        (self.play)(Reader { recording, turn, read: 0, has_sent_trailers: false }, earlier)
    }

    fn is_intact(&self) -> bool {
        self.recording.lock().data.is_some()
    }

    fn is_whole(&self) -> bool {
        let recording = self.recording.lock();
        recording.data.is_some() && recording.rest.is_none()
    }

    fn recall(&self) {
        let mut recording = self.recording.lock();
        recording.turn += 1;
        let waiting = recording.waiting.take();
        drop(recording);
        waiting.into_iter().for_each(std::task::Waker::wake);
    }

    fn deadline(&self) -> Option<Instant> {
        self.deadline
    }
}

struct Recording {
    /// A copy, since a chunk may keep a far larger buffer alive. `None` once it is too long, or broken.
    data: Option<Vec<u8>>,
    trailers: Option<HeaderMap>,
    limit: usize,
    /// What nobody has read yet. `None` once it has ended.
    rest: Option<crate::Body>,
    /// The bytes that have been read from it.
    taken: usize,
    /// A reader from an earlier turn may take no more.
    turn: u32,
    waiting: Option<std::task::Waker>,
}

impl Recording {
    fn of(body: impl AnyBody, limit: usize) -> Arc<Mutex<Self>> {
        let rest = (!body.is_end_stream()).then(|| crate::Body::new(body));
        let (data, trailers, waiting) = (Some(Vec::new()), None, None);
        Arc::new(Mutex::new(Self { data, trailers, limit, rest, taken: 0, turn: 0, waiting }))
    }

    fn note(&mut self, frame: &Option<Result<Frame<Bytes>, BoxError>>) {
        match frame {
            Some(Ok(frame)) => {
                let chunk = frame.data_ref().map_or(&[][..], |chunk| chunk);
                self.taken = self.taken.saturating_add(chunk.len());
                self.data.take_if(|_| self.taken > self.limit);
                self.data.iter_mut().for_each(|data| data.extend_from_slice(chunk));
                self.trailers = frame.trailers_ref().cloned();
                self.rest.take_if(|rest| frame.is_trailers() || rest.is_end_stream());
            }
            Some(Err(_)) => self.data = None,
            None => self.rest = None,
        }
    }
}

/// One attempt's view of a body.
struct Reader {
    recording: Arc<Mutex<Recording>>,
    turn: u32,
    read: usize,
    has_sent_trailers: bool,
}

impl Body for Reader {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { recording, turn, read, has_sent_trailers } = self.get_mut();
        let recording = &mut *recording.lock();
        let recalled = || Err("the request's body has gone to another attempt".into());
        if *read < recording.taken {
            let missed = recording.data.as_ref().map(|data| Bytes::copy_from_slice(&data[*read..]));
            *read += missed.as_ref().map_or(0, Bytes::len);
            return Poll::Ready(Some(missed.map(Frame::data).map_or_else(recalled, Ok)));
        }
        let Some(rest) = &mut recording.rest else {
            let trailers =
                recording.trailers.clone().filter(|_| !mem::replace(has_sent_trailers, true));
            return Poll::Ready(trailers.map(|trailers| Ok(Frame::trailers(trailers))));
        };
        if *turn != recording.turn {
            return Poll::Ready(Some(recalled()));
        }
        recording.waiting = Some(cx.waker().clone());
        let frame = ready!(Pin::new(rest).poll_frame(cx));
        recording.note(&frame);
        (*read, *has_sent_trailers) = (recording.taken, recording.trailers.is_some());
        recording.waiting = None;
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        let Recording { rest, taken, trailers, .. } = &*self.recording.lock();
        rest.is_none() && self.read == *taken && (trailers.is_none() || self.has_sent_trailers)
    }

    fn size_hint(&self) -> SizeHint {
        let recording = self.recording.lock();
        let rest = recording.rest.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint);
        // With an exact length, HTTP/1 would have no way to send trailers.
        if recording.trailers.is_some() {
            return SizeHint::new();
        }
        rest + SizeHint::with_exact((recording.taken - self.read) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_that_says_it_is_over_the_cap_is_not_recorded() {
        let taping = Taping { any_method: false, limit: 5 };
        let is_recorded = |body: &str| may_record(&http::Method::PUT, &body.to_owned(), taping);
        assert_eq!(["hello", "hello!"].map(is_recorded), [true, false]);
    }
}
