use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use tokio::time::Instant;

use super::{PackedTicket, Ticket};
use crate::permit::Held;
use crate::{Outcome, Permit, Verdict};

/// The shared state behind a handle, which hears how each call that it admitted goes.
pub trait Issuer: Send + Sync + 'static {
    /// A good head arrived and its body is streaming. Called only for a running stopwatch or a
    /// ticket that awaits it, and the issuer ends both.
    fn answered(&self, ticket: &mut Ticket);

    /// The call's verdict. Called once, unless the issuer has set `ticket.judged` itself.
    fn record(&self, ticket: &Ticket, verdict: Verdict);

    /// Records a success whose ticket has no flag set and no stopwatch, if that can be done quickly. If
    /// this returns false, [`record`](Self::record) is called.
    #[inline]
    fn count_success(&self, _period: u32) -> bool {
        false
    }

    /// The call holds nothing more. Called once, last.
    fn release(&self);
}

/// A [`Permit`] that knows its issuer's type, so that a healthy call makes no virtual call.
pub struct Guard<I: Issuer + ?Sized> {
    /// `None` for an inert guard, which holds no slot and gives no verdict. `drop` takes it, out of line.
    issuer: ManuallyDrop<Option<Arc<I>>>,
    ticket: PackedTicket,
}

/// A [`Guard`] or a [`Permit`]: what a protocol is handed with a response. A guard is lent, to save
/// moving it, and is inert after either of the methods that take `self`.
pub trait Hold {
    fn record(&mut self, verdict: Verdict);
    fn into_permit(self) -> Permit;

    /// Records the verdict, and ends the call.
    fn finish(self, verdict: Verdict);
}

impl<I: Issuer> Hold for &mut Guard<I> {
    #[inline]
    fn record(&mut self, verdict: Verdict) {
        Guard::record(self, verdict);
    }

    #[inline]
    fn into_permit(self) -> Permit {
        self.take().into_permit()
    }

    #[inline(always)]
    fn finish(self, verdict: Verdict) {
        self.end(verdict);
    }
}

impl<I: Issuer> Guard<I> {
    #[inline]
    pub fn into_permit(mut self) -> Permit {
        let issuer = self.issuer.take().map(|issuer| issuer as Arc<dyn Issuer>);
        Permit(Held::Guard(Guard::of(issuer, self.ticket)))
    }
}

/// A call whose permits need more than one [`Ticket`]. Dropping it frees them.
pub trait InFlight: Send + Sync + 'static {
    /// As [`Permit::answered`].
    fn answered(&mut self);

    /// As [`Permit::record`].
    fn record(&mut self, verdict: Verdict);

    /// The body's reader has been waiting for the dependency `since` then. `None` when data comes.
    fn reader_waits(&mut self, since: Option<Instant>);

    /// This allocates, so it is only for a call that goes on in its body.
    fn into_permit(self) -> Permit
    where
        Self: Sized,
    {
        Permit(Held::Boxed(Box::new(self)))
    }
}

impl Hold for Permit {
    #[inline]
    fn record(&mut self, verdict: Verdict) {
        self.record(verdict);
    }

    fn into_permit(self) -> Permit {
        self
    }

    #[inline(always)]
    fn finish(self, verdict: Verdict) {
        match self.0 {
            Held::Guard(mut guard) => guard.end(verdict),
            Held::Boxed(mut call) => call.record(verdict),
        }
    }
}

impl<I: Issuer + ?Sized> Guard<I> {
    #[inline]
    pub fn new(issuer: Arc<I>, ticket: impl Into<PackedTicket>) -> Self {
        Self::of(Some(issuer), ticket.into())
    }

    #[inline]
    fn of(issuer: Option<Arc<I>>, ticket: PackedTicket) -> Self {
        Self { issuer: ManuallyDrop::new(issuer), ticket }
    }

    #[inline]
    pub fn inert() -> Self {
        Self::of(None, Ticket::default().into())
    }

    /// Moves the guard out, and leaves an inert one.
    #[inline]
    pub fn take(&mut self) -> Self {
        Self::of(self.issuer.take(), self.ticket)
    }

    #[inline]
    pub fn answered(&mut self) {
        if let Some(issuer) = &*self.issuer {
            self.ticket.answered(&**issuer);
        }
    }

    #[inline]
    pub fn record(&mut self, verdict: Verdict) {
        if let Some(issuer) = &*self.issuer {
            self.ticket.record(&**issuer, verdict);
        }
    }

    /// Runs the inner service's code. If it panics, the call has failed and its slot is freed.
    #[inline]
    pub fn supervise<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let watch = self.watch();
        let output = work();
        watch.end();
        output
    }

    /// [`supervise`](Self::supervise) without the closure, which would copy the request.
    #[inline(always)]
    pub(super) fn watch(&mut self) -> Watch<'_, I> {
        Watch(self)
    }

    #[inline(always)]
    fn end(&mut self, verdict: Verdict) {
        let Some(issuer) = self.issuer.take() else { return };
        if self.ticket.record_quickly(&*issuer, verdict) {
            issuer.release();
        } else {
            *self.issuer = Some(issuer);
            self.end_slowly(verdict);
        }
    }

    #[cold]
    #[inline(never)]
    fn end_slowly(&mut self, verdict: Verdict) {
        self.record(verdict);
        self.let_go();
    }

    #[inline(never)]
    fn let_go(&mut self) {
        if let Some(issuer) = self.issuer.take() {
            self.ticket.record(&*issuer, Outcome::Cancelled.into());
            issuer.release();
        }
    }
}

impl<I: Issuer + ?Sized> Drop for Guard<I> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.issuer.is_some() {
            self.let_go();
        }
    }
}

/// Fails its call if it is dropped, as only a panic must do.
#[must_use]
pub(super) struct Watch<'a, I: Issuer + ?Sized>(&'a mut Guard<I>);

impl<I: Issuer + ?Sized> Watch<'_, I> {
    #[inline(always)]
    pub(super) fn end(self) {
        mem::forget(self);
    }
}

impl<I: Issuer + ?Sized> Drop for Watch<'_, I> {
    fn drop(&mut self) {
        self.0.take().record(Outcome::Failure.into());
    }
}

impl<I: Issuer + ?Sized> std::fmt::Debug for Guard<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Guard").field(&self.ticket.unpack()).finish()
    }
}

/// Runs `work`, and `cleanup` only if `work` panics.
///
/// Asking `thread::panicking()` in a destructor would not do. It blames calls that are merely
/// dropped by an unrelated panic, and misses those whose panic is caught before they are dropped.
#[inline(always)]
pub fn on_panic<T>(work: impl FnOnce() -> T, cleanup: impl FnMut()) -> T {
    struct Armed<F: FnMut()>(F);

    impl<F: FnMut()> Drop for Armed<F> {
        fn drop(&mut self) {
            (self.0)();
        }
    }

    let armed = Armed(cleanup);
    let output = work();
    mem::forget(armed);
    output
}
