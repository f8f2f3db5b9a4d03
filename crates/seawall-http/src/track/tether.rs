//! A [`Tracked`] body that others can reach while the reader holds it.
//!
//! The deadline's timer wakes the tether itself, not the reader's task. So a call that runs out of
//! time lets go of its permits and its connection then, even if nobody is reading, and with no task
//! spawned.

use std::collections::VecDeque;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Alarm, contain};
use seawall_core::{BoxError, Permit, TimedOut, Verdict};
use tokio::time::Instant;

use super::Rules;
use super::backlog::Backlog;
use super::tracked::Tracked;
use crate::message::{AnyBody, Message, Side};

/// The response extension by which an outer layer finds the tether.
#[derive(Clone)]
pub(super) struct Handle(Weak<dyn Reach>, Rules);

impl Handle {
    /// The response's tether, unless its body is gone or is followed by other rules.
    pub(super) fn find(response: &impl Message, rules: Rules) -> Option<Arc<dyn Reach>> {
        let Self(tether, its_rules) = response.extensions().get()?;
        (*its_rules == rules).then(|| tether.upgrade())?
    }
}

/// What an outer layer can ask of a tether. Each declines if the body has ended or is being read,
/// since it can then no longer be the one that is in the response.
pub(super) trait Reach: Send + Sync {
    /// Takes the permit, or leaves it.
    fn hold(&self, permit: &mut Option<Permit>);

    /// False if it declines.
    fn limit(self: Arc<Self>, deadline: Instant, error: &TimedOut) -> bool;
}

struct Tether<B>(Mutex<State<B>>);

struct State<B> {
    slot: Slot<B>,
    deadline: Option<(Instant, TimedOut)>,
    /// Its waker is the tether, so the two keep each other alive until this is taken.
    alarm: Option<Pin<Box<Alarm>>>,
    reader: Reader,
}

enum Slot<B> {
    Idle(Tracked<B>),
    Expired(TimedOut),
    /// The whole body came in time, but had not been read by the deadline.
    Arrived(VecDeque<Frame<Bytes>>),
    /// Dropped, or out being polled: a body is foreign code, which never runs under the lock.
    Empty,
}

enum Reader {
    NotStarted,
    Waiting(Waker),
    /// It was handed a frame, and has not come back for the next.
    Busy,
}

impl<B: AnyBody> Reach for Tether<B> {
    fn hold(&self, permit: &mut Option<Permit>) {
        let mut state = self.0.lock();
        match &mut state.slot {
            Slot::Idle(body) => {
                if let Some(permit) = permit.take_if(|_| !body.call().has_ended()) {
                    body.call().hold(permit);
                }
            }
            Slot::Expired(_) => {
                drop(state);
                permit.take().iter_mut().for_each(|permit| permit.record(Verdict::TIMEOUT));
            }
            Slot::Arrived(_) | Slot::Empty => {}
        }
    }

    fn limit(self: Arc<Self>, deadline: Instant, error: &TimedOut) -> bool {
        let mut state = self.0.lock();
        let open =
            if let Slot::Idle(body) = &mut state.slot { !body.call().has_ended() } else { false };
        if !open || state.deadline.as_ref().is_some_and(|(earlier, _)| *earlier <= deadline) {
            return open;
        }
        state.deadline = Some((deadline, error.clone()));
        drop(state);

        let mut alarm = Box::pin(Alarm::at(Some(deadline)));
        let waker = Waker::from(Arc::clone(&self));
        if alarm.as_mut().poll(&mut Context::from_waker(&waker)).is_ready() {
            self.expire_if_due();
        } else {
            let _replaced = self.0.lock().alarm.replace(alarm);
        }
        true
    }
}

impl<B: AnyBody> Wake for Tether<B> {
    fn wake(self: Arc<Self>) {
        self.expire_if_due();
    }
}

impl<B: AnyBody> Tether<B> {
    fn expire_if_due(&self) {
        let mut state = self.0.lock();
        let due = state.deadline.as_ref().filter(|(at, _)| *at <= Instant::now());
        let Some((_, error)) = due.cloned() else { return };
        // A reader that has the body out looks at the deadline when it puts it back.
        let mut body = match mem::replace(&mut state.slot, Slot::Expired(error)) {
            Slot::Idle(body) => body,
            other => return state.slot = other,
        };
        let reader = mem::replace(&mut state.reader, Reader::NotStarted);
        let _alarm = state.alarm.take();
        drop(state);

        // A slow reader must not trip a breaker, whether it is our caller or a remote client.
        let backlog = match (&reader, body.call().rules().side) {
            (Reader::Waiting(_), _) => Backlog::None,
            (Reader::Busy, Side::Server) => Backlog::Some,
            (Reader::NotStarted, Side::Server) => Backlog::of(&mut body, true),
            (_, Side::Client) => Backlog::of(&mut body, matches!(reader, Reader::Busy)),
        };
        match backlog {
            Backlog::None => body.call().record(Verdict::TIMEOUT),
            Backlog::Some => {}
            Backlog::Whole(frames) => self.0.lock().slot = Slot::Arrived(frames),
        }
        contain(|| drop(body));
        if let Reader::Waiting(waker) = reader {
            waker.wake();
        }
    }
}

/// The reader's end of a tether.
pub(super) struct Tethered<B> {
    tether: Arc<Tether<B>>,
    rules: Rules,
    size_hint: SizeHint,
    is_end_stream: bool,
}

impl<B: AnyBody> Tethered<B> {
    pub(super) fn wrap(response: http::Response<Tracked<B>>) -> http::Response<Self> {
        let (mut parts, mut body) = response.into_parts();
        let (size_hint, is_end_stream) = (body.size_hint(), body.is_end_stream());
        let rules = body.call().rules();
        let state = State {
            slot: Slot::Idle(body),
            deadline: None,
            alarm: None,
            reader: Reader::NotStarted,
        };
        let tether = Arc::new(Tether(Mutex::new(state)));
        parts.extensions.insert(Handle(Arc::<Tether<B>>::downgrade(&tether), rules));
        http::Response::from_parts(parts, Self { tether, rules, size_hint, is_end_stream })
    }

    pub(super) fn limit(&self, deadline: Instant, error: &TimedOut) {
        Arc::clone(&self.tether).limit(deadline, error);
    }
}

impl<B: AnyBody> Body for Tethered<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let mut state = this.tether.0.lock();
        let mut body = match mem::replace(&mut state.slot, Slot::Empty) {
            Slot::Idle(body) => body,
            Slot::Expired(error) => return Poll::Ready(Some(this.rules.expired(error))),
            Slot::Arrived(mut frames) => {
                let frame = frames.pop_front();
                (this.size_hint, this.is_end_stream) = (SizeHint::new(), frames.is_empty());
                state.slot = Slot::Arrived(frames);
                return Poll::Ready(frame.map(Ok));
            }
            Slot::Empty => return Poll::Ready(None),
        };
        drop(state);

        let frame = Pin::new(&mut body).poll_frame(cx);
        (this.size_hint, this.is_end_stream) = (body.size_hint(), body.is_end_stream());
        let ended = body.call().has_ended();
        let reader =
            if frame.is_ready() { Reader::Busy } else { Reader::Waiting(cx.waker().clone()) };

        let mut state = this.tether.0.lock();
        state.slot = Slot::Idle(body);
        let _earlier = mem::replace(&mut state.reader, reader);
        let _alarm = state.alarm.take_if(|_| ended);
        state.deadline.take_if(|_| ended);
        let has_deadline = state.deadline.is_some();
        drop(state);
        if has_deadline {
            this.tether.expire_if_due();
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.is_end_stream
    }

    fn size_hint(&self) -> SizeHint {
        self.size_hint
    }
}

impl<B> Drop for Tethered<B> {
    fn drop(&mut self) {
        let mut state = self.tether.0.lock();
        let _held = (mem::replace(&mut state.slot, Slot::Empty), state.alarm.take());
        drop(state);
    }
}
