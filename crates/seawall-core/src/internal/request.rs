//! What a downstream can learn by looking at a request.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use tokio::time::Instant;

use super::sync::Mutex;
use crate::Priority;

/// A reader that gives up on a stalled upload drops it, and answers a moment later.
const ANSWERS_WITHIN: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub struct Watched {
    /// The time that its caller gave it, in a header or in the client's own setting.
    pub deadline: Option<Duration>,
    /// Set if its body is a stream.
    pub upload: Option<Arc<Upload>>,
    /// Whether its content type is gRPC's.
    pub is_grpc: bool,
    /// Whether its URL is one that an HTTP client can follow.
    pub has_http_url: bool,
}

/// What an attempt tells the next hop about its caller.
#[derive(Clone, Copy, Debug)]
pub struct Stamp {
    /// When the attempt runs out of time, unless it is a stream.
    pub deadline: Option<Instant>,
    /// When it does if it is one.
    pub stream_deadline: Option<Instant>,
    /// Whether the downstream has an idle timeout.
    pub is_stream: bool,
    pub priority: Priority,
}

/// How a request's body is getting on. The body and its attempt share this.
#[derive(Debug, Default)]
pub struct Upload(Mutex<Progress>);

#[derive(Debug, Default)]
struct Progress {
    /// Whether it is awaited is worked out when this is read.
    state: UploadState,
    /// Set while the reader waits for the sender.
    reader: Option<Waker>,
    /// When the reader dropped the body, if it was waiting then.
    given_up_at: Option<Instant>,
    /// To be woken when the reader begins to wait, or stops.
    observer: Option<Waker>,
}

/// An [`Upload`] at one moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct UploadState {
    /// When the reader first asked for data.
    pub started_at: Option<Instant>,
    /// The longest that the reader has since stayed away.
    pub longest_gap: Duration,
    /// When the sender last gave data, or the reader took it.
    pub moved_at: Option<Instant>,
    /// Whether the dependency has read all that came, and waits for more.
    pub is_awaited: bool,
    pub has_ended: bool,
    pub has_broken: bool,
}

impl Upload {
    /// Polls the body with `poll`. Its waker comes by way of this, which so learns when data arrives
    /// even if the reader never comes back for it.
    pub fn poll<T>(
        self: &Arc<Self>,
        cx: &Context<'_>,
        poll: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        let _earlier = self.begin_wait(cx.waker().clone());
        let polled = poll(&mut Context::from_waker(&Arc::clone(self).into()));
        if polled.is_ready() {
            self.take_reader();
        }
        self.tell_observer();
        polled
    }

    /// Whether the reader is waiting for the sender. `observer` is woken when that may have changed,
    /// since the reader can be in another task.
    pub fn observe(&self, observer: Option<&Waker>) -> bool {
        let observer = observer.cloned();
        let mut progress = self.0.lock();
        let (_earlier, is_waiting) =
            (std::mem::replace(&mut progress.observer, observer), progress.reader.is_some());
        drop(progress);
        is_waiting
    }

    fn tell_observer(&self) {
        let observer = self.0.lock().observer.take();
        observer.into_iter().for_each(Waker::wake);
    }

    pub fn end(&self, has_broken: bool) {
        let state = &mut self.0.lock().state;
        (state.has_ended, state.has_broken) = (true, state.has_broken || has_broken);
    }

    /// The body has been dropped.
    pub fn give_up(&self) {
        let mut progress = self.0.lock();
        let reader = progress.reader.take();
        progress.given_up_at = reader.is_some().then(Instant::now);
        drop(progress);
        self.tell_observer();
    }

    pub fn state(&self) -> UploadState {
        let Progress { state, ref reader, given_up_at, .. } = *self.0.lock();
        let is_awaited =
            reader.is_some() || given_up_at.is_some_and(|at| at.elapsed() < ANSWERS_WITHIN);
        UploadState { is_awaited, ..state }
    }

    fn begin_wait(&self, waker: Waker) -> Option<Waker> {
        let (now, Progress { state, reader, .. }) = (Instant::now(), &mut *self.0.lock());
        state.started_at.get_or_insert(now);
        let gap = state.moved_at.filter(|_| reader.is_none()).map(|at| now - at);
        state.longest_gap = state.longest_gap.max(gap.unwrap_or_default());
        reader.replace(waker)
    }

    /// Notes that the body has moved.
    fn take_reader(&self) -> Option<Waker> {
        let mut progress = self.0.lock();
        progress.state.moved_at = Some(Instant::now());
        progress.reader.take()
    }
}

impl Wake for Upload {
    fn wake(self: Arc<Self>) {
        self.take_reader().into_iter().for_each(Waker::wake);
        self.tell_observer();
    }
}

/// Rides in a request, and trips when that is copied or dropped. One that has tripped before its
/// call fails to connect shows that an earlier hop took the request, and redirected it.
#[derive(Debug)]
pub struct Tripwire(Weak<AtomicBool>);

impl Tripwire {
    /// A wire, and the flag that it sets. `Relaxed`: the answer to the request comes after it is set,
    /// and orders it.
    pub fn new() -> (Self, Arc<AtomicBool>) {
        let tripped = Arc::new(AtomicBool::new(false));
        (Self(Arc::downgrade(&tripped)), tripped)
    }

    fn trip(&self) {
        self.0.upgrade().iter().for_each(|tripped| tripped.store(true, Ordering::Relaxed));
    }
}

impl Clone for Tripwire {
    fn clone(&self) -> Self {
        self.trip();
        Self(Weak::new())
    }
}

impl Drop for Tripwire {
    fn drop(&mut self) {
        self.trip();
    }
}

/// A request whose streamed body is recorded as it is sent, so that it can be sent again.
pub trait Tape<Req>: Send + Sync {
    /// The request, for an attempt that follows `earlier` ones.
    fn play(&self, earlier: u32) -> Req;

    /// Whether all that has been read of the body is recorded.
    fn is_intact(&self) -> bool;

    /// Whether the whole body is, so that two attempts can send it at once.
    fn is_whole(&self) -> bool;

    /// Stops the attempts so far from reading any more of the body.
    fn recall(&self);

    /// When the time that the request itself asked for runs out.
    fn deadline(&self) -> Option<Instant>;
}

/// Which requests to record, and how much of each.
#[derive(Clone, Copy, Debug)]
pub struct Taping {
    pub any_method: bool,
    pub limit: usize,
}
