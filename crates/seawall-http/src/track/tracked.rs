use std::num::NonZero;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use seawall_core::internal::{Ending, Hold, Rare, on_panic};
use seawall_core::{BoxError, Outcome, Permit, Verdict};
use smallvec::SmallVec;
use tokio::time::Instant;

use super::Rules;
use super::framing::{End, Framing};
use crate::message::{AnyBody, declared_len};

/// A body that holds its call's permits until it ends.
///
/// hyper often stops polling before the final `None`, so every sign of the end is watched for.
pub(super) struct Tracked<B, P: Permits = Shared> {
    /// First, so that a dropped body lets go of its connection before its permits.
    body: B,
    /// Its exact length, until it is polled. This saves asking down a chain of boxed bodies.
    unread: Option<NonZero<u64>>,
    call: Call<P>,
}

/// One layer's permit, or those of all that share a tether.
pub(super) trait Permits: AsMut<[Permit]> + Sized + Unpin {
    /// Records the verdict, and frees them.
    fn finish(mut self, verdict: Verdict) {
        self.as_mut().iter_mut().for_each(|permit| permit.record(verdict));
    }
}

impl Permits for Shared {}

impl Permits for [Permit; 1] {
    #[inline(always)]
    fn finish(self, verdict: Verdict) {
        let [permit] = self;
        permit.finish(verdict);
    }
}

/// Room for a breaker's and a bulkhead's.
pub(super) type Shared = SmallVec<[Permit; 2]>;

pub(super) struct Call<P: Permits> {
    /// `None` once it has ended. Any whose head was not a success has its verdict.
    permits: Rare<P>,
    framing: Framing,
    /// What is left of the declared length.
    remaining: Option<u64>,
    read_any: bool,
}

impl<B: AnyBody, P: Permits> Tracked<B, P> {
    /// `len` is the body's exact length.
    #[inline(always)]
    pub(super) fn new(
        rules: &Rules,
        head: &HeaderMap,
        body: B,
        len: Option<u64>,
        permits: P,
    ) -> Self {
        let framing = Framing::of(rules, head);
        let remaining = declared_len(len, head).filter(|_| framing.ends_at_length());
        // The answer to a HEAD may have a length, and yet be over.
        let (permits, unread) = if body.is_end_stream() {
            permits.finish(framing.judge(End::Whole(None)));
            (Rare::NONE, None)
        } else {
            (Rare::new(Some(permits)), len.and_then(NonZero::new))
        };
        let call = Call { permits, framing, remaining, read_any: false };
        Self { body, unread, call }
    }

    pub(super) fn call(&mut self) -> &mut Call<P> {
        &mut self.call
    }
}

impl Call<Shared> {
    /// Takes the permit, unless it has ended.
    pub(super) fn hold(&mut self, permit: &mut Option<Permit>) {
        self.permits.iter_mut().for_each(|permits| permits.extend(permit.take()));
    }
}

impl<P: Permits> Call<P> {
    pub(super) fn framing(&self) -> &Framing {
        &self.framing
    }

    pub(super) fn has_ended(&self) -> bool {
        self.permits.is_none()
    }

    #[inline]
    fn permits(&mut self) -> &mut [Permit] {
        self.permits.as_mut().map_or(&mut [], P::as_mut)
    }

    /// Gives the permits their verdict, without freeing them yet.
    pub(super) fn record(&mut self, verdict: Verdict) {
        self.permits().iter_mut().for_each(|permit| permit.record(verdict));
    }

    /// Tells the permits since when the reader has been waiting, or with `None` that it no longer is.
    pub(super) fn reader_waits(&mut self, since: Option<Instant>) {
        self.permits().iter_mut().for_each(|permit| permit.reader_waits(since));
    }

    /// Its time has run out, and the dependency or a pause of ours is to blame.
    pub(super) fn time_out(&mut self, verdict: Verdict) {
        self.record(if verdict.is_timeout() { self.framing.judge_timeout() } else { verdict });
    }

    /// The reader is leaving while the dependency still has nothing for it.
    pub(super) fn abandon(&mut self) {
        // A stream of messages may have nothing to say for a long time.
        if !(self.read_any && self.framing.is_under_grpc()) {
            self.record(self.judge_drop().ended(Ending::Abandoned));
        }
    }

    #[cold]
    fn see_drop(&mut self) {
        self.record(self.judge_drop());
    }

    fn judge_drop(&self) -> Verdict {
        self.framing.judge(if self.read_any { End::DroppedMidway } else { End::DroppedUnread })
    }

    #[inline]
    fn end(&mut self, verdict: Verdict) {
        if verdict.outcome() == Outcome::Success {
            self.reader_waits(None);
        }
        if let Some(permits) = self.permits.take() {
            permits.finish(verdict);
        }
    }

    #[inline(always)]
    fn see_data(&mut self, data: &[u8], is_last: impl FnOnce() -> bool) {
        if self.has_ended() {
            return;
        }
        self.read_any = true;
        self.framing.judge_data(data).into_iter().for_each(|verdict| self.record(verdict));
        self.remaining = self.remaining.map(|left| left.saturating_sub(data.len() as u64));
        if self.remaining == Some(0) || is_last() {
            self.see_end(End::Whole(None));
        }
    }

    #[inline(always)]
    fn see_end(&mut self, end: End<'_>) {
        if !self.has_ended() {
            let is_short = matches!((end, self.remaining), (End::Whole(_), Some(1..)));
            self.end(self.framing.judge(if is_short { End::Short } else { end }));
        }
    }
}

impl<P: Permits> Drop for Call<P> {
    #[inline(always)]
    fn drop(&mut self) {
        if !self.has_ended() {
            self.see_drop();
        }
    }
}

impl<B: AnyBody, P: Permits> Body for Tracked<B, P> {
    type Data = Bytes;
    type Error = BoxError;

    #[inline(always)]
    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let Self { body, unread, call } = self.get_mut();
        *unread = None;
        let poll = || Pin::new(&mut *body).poll_frame(cx);
        let frame = ready!(on_panic(poll, || call.end(Outcome::Failure.into())));
        Poll::Ready(match frame.map(|frame| frame.map(Frame::into_data)) {
            Some(Ok(Ok(data))) => {
                call.see_data(&data, || body.is_end_stream());
                Some(Ok(Frame::data(data)))
            }
            Some(Ok(Err(trailers))) => {
                call.see_end(End::Whole(trailers.trailers_ref()));
                Some(Ok(trailers))
            }
            Some(Err(error)) => {
                let error = error.into();
                call.see_end(End::Broken(&error));
                Some(Err(error))
            }
            None => {
                call.see_end(End::Whole(None));
                None
            }
        })
    }

    #[inline]
    fn is_end_stream(&self) -> bool {
        self.unread.is_none() && self.body.is_end_stream()
    }

    #[inline]
    fn size_hint(&self) -> SizeHint {
        self.unread.map_or_else(|| self.body.size_hint(), |len| SizeHint::with_exact(len.get()))
    }
}
