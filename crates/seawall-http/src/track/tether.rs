//! A [`Tracked`] body that others can reach while the reader holds it.
//!
//! Its timer wakes the tether itself, not the reader's task. So a call that runs out of time lets go
//! of its permits and its connection then, even if nobody is reading, and with no task spawned.
//! Before that, the timer looks at a body that nobody is reading, to learn who the slow one is.

use std::collections::VecDeque;
use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use bytes::Bytes;
use http::Extensions;
use http::header::CONTENT_TYPE;
use http_body::{Body, Frame, SizeHint};
use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Alarm, BodyLimit, DelayedBy, contain, is_far_past};
use seawall_core::{BoxError, Outcome, Permit, TimedOut, Verdict};
use tokio::time::Instant;

use super::Rules;
use super::framing::Framing;
use super::reading::{Backlog, Reading};
use super::tracked::{Shared, Tracked};
use crate::message::AnyBody;

type Item = Result<Frame<Bytes>, BoxError>;

/// The response extension by which an outer layer finds the tether.
#[derive(Clone)]
pub(super) struct Handle(Weak<dyn Reach>, Rules);

impl Handle {
    /// The response's tether, unless its body is gone or is followed by other rules.
    pub(super) fn find(extensions: &Extensions, rules: &Rules) -> Option<Arc<dyn Reach>> {
        let Self(tether, its_rules) = extensions.get()?;
        (its_rules == rules).then(|| tether.upgrade())?
    }

    #[inline(always)]
    pub(super) fn is_in(extensions: &Extensions, rules: &Rules) -> bool {
        !extensions.is_empty() && Self::find(extensions, rules).is_some()
    }
}

/// What an outer layer can ask of a tether. Each declines if the body has ended or is being read,
/// since it can then no longer be the one that is in the response.
pub(super) trait Reach: Send + Sync {
    /// Takes the permit, or leaves it.
    fn hold(&self, permit: &mut Option<Permit>);

    /// False if it declines.
    fn limit(self: Arc<Self>, limit: &BodyLimit) -> bool;
}

struct Tether<B>(Mutex<State<B>>);

struct State<B> {
    slot: Slot<B>,
    /// What a look has read. The reader gets this first.
    backlog: VecDeque<Item>,
    /// Set while there is a limit, and the body has not ended.
    reading: Option<Reading>,
    /// Its waker is the tether, so the two keep each other alive until this is taken.
    alarm: Option<Pin<Box<Alarm>>>,
    /// When the next look is due. If the body is out then, whoever puts it back makes that look.
    look_at: Option<Instant>,
    reader: Option<Waker>,
}

enum Slot<B> {
    Idle(Tracked<B>),
    /// Being polled: a body is foreign code, which never runs under the lock.
    Out,
    /// With the verdict that its permits got.
    Expired(TimedOut, Verdict),
    /// Dropped, or all in the backlog.
    Gone,
}

impl<B> State<B> {
    fn take_body(&mut self) -> Option<Tracked<B>> {
        match mem::replace(&mut self.slot, Slot::Out) {
            Slot::Idle(body) => Some(body),
            other => {
                self.slot = other;
                None
            }
        }
    }

    fn stop_timing(&mut self) -> Option<Pin<Box<Alarm>>> {
        (self.reading, self.look_at) = (None, None);
        self.alarm.take()
    }

    /// Notes that the reader has polled, and returns whether a look is due. One is if the alarm has
    /// rung, or was set while a full backlog held up the idle timeout.
    fn note_poll(&mut self, is_ready: bool) -> bool {
        let (backlog, Some(reading)) = (self.backlog(), &mut self.reading) else { return false };
        let now = Instant::now();
        reading.polled(is_ready, now);
        let end = reading.end(backlog);
        end.is_some_and(|(end, _)| self.look_at.is_none_or(|at| at <= now || end < at))
    }

    fn backlog(&self) -> Backlog {
        Backlog { frames: self.backlog.len(), bytes: self.backlog.iter().map(data_len).sum() }
    }
}

impl<B: AnyBody> Reach for Tether<B> {
    fn hold(&self, permit: &mut Option<Permit>) {
        let mut state = self.0.lock();
        match state.slot {
            Slot::Idle(ref mut body) => body.call().hold(permit),
            Slot::Expired(_, verdict) => {
                drop(state);
                permit.take().iter_mut().for_each(|permit| permit.record(verdict));
            }
            Slot::Out | Slot::Gone => {}
        }
    }

    fn limit(self: Arc<Self>, limit: &BodyLimit) -> bool {
        let (now, mut state) = (Instant::now(), self.0.lock());
        let Slot::Idle(body) = &mut state.slot else { return false };
        if body.call().has_ended() {
            return false;
        }
        let (side, backlog) = (body.call().framing().side, state.backlog());
        let reading = state.reading.get_or_insert_with(|| Reading::new(side, now));
        reading.add_limit(limit);
        state.look_at = reading.next_look(backlog, false, now);
        drop(state);
        if !self.set_alarm() {
            self.look();
        }
        true
    }
}

impl<B: AnyBody> Wake for Tether<B> {
    fn wake(self: Arc<Self>) {
        // A runtime that is shutting down wakes every timer, and can set no other.
        if self.0.lock().look_at.is_some_and(|at| at <= Instant::now()) {
            contain(|| self.look());
        }
    }
}

impl<B: AnyBody> Tether<B> {
    /// Sets the alarm for the next look. False if that is due already.
    fn set_alarm(self: &Arc<Self>) -> bool {
        let Some(at) = self.0.lock().look_at else { return true };
        let mut alarm = Box::pin(Alarm::at(Some(at)));
        if at <= Instant::now()
            || alarm.as_mut().poll(&mut Context::from_waker(&Arc::clone(self).into())).is_ready()
        {
            return false;
        }
        let mut state = self.0.lock();
        // The body may have ended meanwhile, or another look have set an alarm of its own.
        let _replaced =
            if state.look_at == Some(at) { state.alarm.replace(alarm) } else { Some(alarm) };
        drop(state);
        true
    }

    /// Reads ahead if nobody else is reading, and ends a body that has run out of time.
    fn look(self: &Arc<Self>) {
        while self.look_once() && !self.set_alarm() {}
    }

    /// Returns whether there is to be another look.
    fn look_once(&self) -> bool {
        let (now, mut state) = (Instant::now(), self.0.lock());
        let (backlog, due) = (state.backlog(), state.look_at);
        let Some(reading) = &mut state.reading else { return false };
        reading.check_reader(now);
        let reads = reading.should_look(backlog, now);
        let Some(mut body) = state.take_body() else { return false };
        drop(state);

        let frames = if reads { read_ahead(&mut body, backlog) } else { Vec::new() };
        let (found, has_ended) = (!frames.is_empty(), body.call().has_ended());

        let mut state = self.0.lock();
        state.backlog.extend(frames);
        let (backlog, mut ended) = (state.backlog(), None);
        let State { slot, reading, look_at, .. } = &mut *state;
        match reading.as_mut().filter(|_| !has_ended) {
            None => (*slot, ended) = (Slot::Gone, Some((body, None))),
            Some(reading) => {
                if found {
                    reading.heard(now);
                }
                if let Some((_, error)) = reading.end(backlog).filter(|(at, _)| *at <= now) {
                    let (error, verdict) = if due.is_some_and(is_far_past) {
                        let error = error.clone().delayed_by(DelayedBy::Process);
                        (error, Some(Outcome::Ignored.into()))
                    } else {
                        (
                            error.clone(),
                            reading
                                .blames_dependency(backlog, error, now)
                                .then_some(Verdict::TIMEOUT),
                        )
                    };
                    *slot = Slot::Expired(error, verdict.unwrap_or(Outcome::Success.into()));
                    ended = Some((body, verdict));
                } else {
                    (*slot, *look_at) = (Slot::Idle(body), reading.next_look(backlog, found, now));
                }
            }
        }
        let _alarm = ended.is_some().then(|| state.stop_timing());
        // One that came while the body was out has left its waker with nobody else. One that has long
        // been waiting shows by coming back that it still is.
        let reader = state.reader.take();
        drop(state);

        let goes_on = ended.is_none();
        if let Some((mut body, verdict)) = ended {
            contain(move || verdict.into_iter().for_each(|verdict| body.call().time_out(verdict)));
        }
        reader.into_iter().for_each(Waker::wake);
        goes_on
    }
}

/// Reads what is ready, without waiting, until the backlog is full.
fn read_ahead<B: AnyBody>(body: &mut Tracked<B>, mut backlog: Backlog) -> Vec<Item> {
    let (mut frames, cx) = (Vec::new(), &mut Context::from_waker(Waker::noop()));
    while !backlog.is_full() && !body.call().has_ended() {
        // This runs in the runtime's timer, which a body's panic must not reach.
        let polled = catch_unwind(AssertUnwindSafe(|| Pin::new(&mut *body).poll_frame(cx)));
        let Poll::Ready(Some(frame)) =
            polled.unwrap_or_else(|_| Poll::Ready(Some(Err("the body panicked".into()))))
        else {
            break;
        };
        backlog = Backlog { frames: backlog.frames + 1, bytes: backlog.bytes + data_len(&frame) };
        frames.push(frame);
    }
    frames
}

fn data_len(frame: &Item) -> usize {
    frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, Bytes::len)
}

/// The reader's end of a tether.
pub(super) struct Tethered<B: AnyBody> {
    tether: Arc<Tether<B>>,
    framing: Framing,
    size_hint: SizeHint,
    is_end_stream: bool,
    /// It may then have nothing to say for a long time.
    is_event_stream: bool,
}

impl<B: AnyBody> Tethered<B> {
    pub(super) fn wrap(
        response: http::Response<B>,
        rules: &Rules,
        permit: Option<Permit>,
    ) -> http::Response<Self> {
        let (mut parts, body) = response.into_parts();
        let len = body.size_hint().exact();
        let mut body = Tracked::new(rules, &parts.headers, body, len, Shared::from_iter(permit));
        let (size_hint, is_end_stream) = (body.size_hint(), body.is_end_stream());
        let framing = body.call().framing().clone();
        let tether = Arc::new(Tether(Mutex::new(State {
            slot: Slot::Idle(body),
            backlog: VecDeque::new(),
            reading: None,
            alarm: None,
            look_at: None,
            reader: None,
        })));
        parts.extensions.insert(Handle(Arc::<Tether<B>>::downgrade(&tether), rules.clone()));
        let content_type = parts.headers.get(CONTENT_TYPE);
        let is_event_stream =
            content_type.is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream"));
        let body = Self { tether, framing, size_hint, is_end_stream, is_event_stream };
        http::Response::from_parts(parts, body)
    }

    pub(super) fn limit(&self, limit: &BodyLimit) {
        Arc::clone(&self.tether).limit(limit);
    }

    /// Polls the body itself, which the caller has taken out, and puts it back.
    fn poll_body(&mut self, mut body: Tracked<B>, cx: &mut Context<'_>) -> Poll<Option<Item>> {
        let frame = Pin::new(&mut body).poll_frame(cx);
        (self.size_hint, self.is_end_stream) = (body.size_hint(), body.is_end_stream());
        let (has_ended, waker) =
            (body.call().has_ended(), frame.is_pending().then(|| cx.waker().clone()));

        let mut state = self.tether.0.lock();
        let _alarm = has_ended.then(|| state.stop_timing());
        let _earlier = mem::replace(&mut state.reader, waker);
        let is_due = state.note_poll(frame.is_ready());
        // This only writes down a time, so it may run under the lock.
        body.call().reader_waits(state.reading.as_ref().and_then(Reading::waiting_since));
        state.slot = Slot::Idle(body);
        drop(state);
        if is_due {
            self.tether.look();
        }
        frame
    }
}

impl<B: AnyBody> Body for Tethered<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Item>> {
        let (this, waker) = (self.get_mut(), cx.waker().clone());
        let mut state = this.tether.0.lock();
        if let Slot::Expired(error, _) = &state.slot {
            let error = error.clone();
            let _unread = mem::take(&mut state.backlog);
            state.slot = Slot::Gone;
            drop(state);
            return Poll::Ready(Some(this.framing.expired(error)));
        }
        if let Some(frame) = state.backlog.pop_front() {
            let is_due = state.note_poll(true);
            this.is_end_stream = state.backlog.is_empty() && matches!(state.slot, Slot::Gone);
            let left =
                this.size_hint.exact().map(|left| left.saturating_sub(data_len(&frame) as u64));
            this.size_hint = left.map_or_else(SizeHint::new, SizeHint::with_exact);
            drop(state);
            if is_due {
                this.tether.look();
            }
            return Poll::Ready(Some(frame));
        }
        let Some(body) = state.take_body() else {
            let _earlier = state.reader.replace(waker);
            let polled = if let Slot::Out = state.slot { Poll::Pending } else { Poll::Ready(None) };
            drop(state);
            return polled;
        };
        drop(state);
        this.poll_body(body, cx)
    }

    fn is_end_stream(&self) -> bool {
        self.is_end_stream
    }

    fn size_hint(&self) -> SizeHint {
        self.size_hint
    }
}

impl<B: AnyBody> Drop for Tethered<B> {
    fn drop(&mut self) {
        let mut state = self.tether.0.lock();
        let was_waiting = state
            .reading
            .as_ref()
            .is_some_and(|it| it.waiting_since().is_some() && !it.is_stream())
            && !state.look_at.is_some_and(is_far_past);
        let (slot, _alarm) = (mem::replace(&mut state.slot, Slot::Gone), state.stop_timing());
        drop(state);
        // What it was waiting for may have come since.
        if let (Slot::Idle(mut body), true) = (slot, was_waiting)
            && read_ahead(&mut body, Backlog::default()).is_empty()
            && !self.is_event_stream
        {
            body.call().abandon();
        }
    }
}
