//! How a request is looked at, and copied for a retry.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use seawall_core::internal::{Sealed, Stamp, Tripwire, Watched};
use seawall_core::protocol::{Protocol, Replays};

/// A way to copy requests of type `Req` under the protocol `P`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "requests of type `{Req}` cannot be copied for a retry this way",
    note = "a `replay_with` closure must take `&{Req}`"
)]
pub trait Replay<P, Req>: Clone + Sealed {
    #[doc(hidden)]
    fn copy(&self, protocol: &P, request: &Req, any_method: bool) -> Option<Req>;

    #[doc(hidden)]
    #[inline]
    fn watch(&self, _protocol: &P, _request: &mut Req) -> Option<Watched> {
        None
    }

    #[doc(hidden)]
    fn copy_unsent(&self, _protocol: &P, _request: &Req) -> Option<Req> {
        None
    }

    #[doc(hidden)]
    fn attach(&self, _protocol: &P, _request: &mut Req, _wire: Tripwire) {}

    #[doc(hidden)]
    #[inline]
    fn stamp(_protocol: &P, _request: &mut Req, _stamp: impl FnOnce() -> Stamp) {}
}

/// A copy of a request, for the next attempt.
pub(crate) struct Spare<Req> {
    pub(crate) request: Req,
    /// For one that is not safe to repeat: whether the original has been taken by a server.
    tripped: Option<Arc<AtomicBool>>,
}

impl<Req> Spare<Req> {
    /// A request that must not be repeated is copied too, in case it is never sent.
    pub(crate) fn of<P>(
        original: &mut Req,
        protocol: &P,
        replay: &impl Replay<P, Req>,
        any_method: bool,
    ) -> Option<Self> {
        if let Some(request) = replay.copy(protocol, original, any_method) {
            return Some(Self { request, tripped: None });
        }
        let request = replay.copy_unsent(protocol, original)?;
        let (wire, tripped) = Tripwire::new();
        replay.attach(protocol, original, wire);
        Some(Self { request, tripped: Some(tripped) })
    }

    pub(crate) fn is_repeatable(&self) -> bool {
        self.tripped.is_none()
    }

    pub(crate) fn is_untouched(&self) -> bool {
        self.tripped.as_ref().is_some_and(|tripped| !tripped.load(Ordering::Relaxed))
    }
}

/// Leaves the copying to the protocol, which does it for idempotent HTTP requests whose body is in
/// memory, and for nothing else.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReplayByProtocol;

impl Sealed for ReplayByProtocol {}

impl<P: Replays<Req>, Req> Replay<P, Req> for ReplayByProtocol {
    fn copy(&self, protocol: &P, request: &Req, any_method: bool) -> Option<Req> {
        protocol.replay(request, any_method)
    }

    #[inline]
    fn watch(&self, protocol: &P, request: &mut Req) -> Option<Watched> {
        protocol.watch(request)
    }

    fn copy_unsent(&self, protocol: &P, request: &Req) -> Option<Req> {
        protocol.replay(request, true)
    }

    fn attach(&self, protocol: &P, request: &mut Req, wire: Tripwire) {
        protocol.attach(request, wire);
    }
}

/// Copies requests with a `replay_with` closure.
pub struct ReplayWith<Req>(Arc<Copier<Req>>);

type Copier<Req> = dyn Fn(&Req) -> Option<Req> + Send + Sync;

impl<Req> ReplayWith<Req> {
    pub(crate) fn new(copy: impl Fn(&Req) -> Option<Req> + Send + Sync + 'static) -> Self {
        Self(Arc::new(copy))
    }
}

impl<Req> Clone for ReplayWith<Req> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

seawall_core::__debug_by_name!(ReplayWith<Req>);

impl<Req> Sealed for ReplayWith<Req> {}

impl<P, Req> Replay<P, Req> for ReplayWith<Req> {
    fn copy(&self, _: &P, request: &Req, _: bool) -> Option<Req> {
        (self.0)(request)
    }
}

/// Looks at each request, and copies it as `C` does. See
/// [`DownstreamLayer::watch_requests`](crate::DownstreamLayer::watch_requests).
#[derive(Clone, Copy, Debug)]
pub struct Watching<C = ReplayByProtocol>(pub(crate) C);

impl<C> Sealed for Watching<C> {}

impl<P: Protocol, Req: 'static, C: Replay<P, Req>> Replay<P, Req> for Watching<C> {
    fn copy(&self, protocol: &P, request: &Req, any_method: bool) -> Option<Req> {
        self.0.copy(protocol, request, any_method)
    }

    fn watch(&self, protocol: &P, request: &mut Req) -> Option<Watched> {
        protocol.watch_any(request)
    }

    fn copy_unsent(&self, protocol: &P, request: &Req) -> Option<Req> {
        self.0.copy_unsent(protocol, request)
    }

    fn attach(&self, protocol: &P, request: &mut Req, wire: Tripwire) {
        self.0.attach(protocol, request, wire);
    }

    fn stamp(protocol: &P, request: &mut Req, stamp: impl FnOnce() -> Stamp) {
        C::stamp(protocol, request, stamp);
    }
}

/// Writes the time left and the priority on each attempt, and otherwise does as `C` does. See
/// [`DownstreamLayer::propagate`](crate::DownstreamLayer::propagate).
#[cfg(feature = "http")]
#[derive(Clone, Copy, Debug)]
pub struct Propagating<C = ReplayByProtocol>(pub(crate) C);

#[cfg(feature = "http")]
impl<C> Sealed for Propagating<C> {}

#[cfg(feature = "http")]
impl<P: seawall_http::Propagates<Req>, Req: 'static, C: Replay<P, Req>> Replay<P, Req>
    for Propagating<C>
{
    fn copy(&self, protocol: &P, request: &Req, any_method: bool) -> Option<Req> {
        self.0.copy(protocol, request, any_method)
    }

    fn watch(&self, protocol: &P, request: &mut Req) -> Option<Watched> {
        protocol.watch_any(request)
    }

    fn copy_unsent(&self, protocol: &P, request: &Req) -> Option<Req> {
        self.0.copy_unsent(protocol, request)
    }

    fn attach(&self, protocol: &P, request: &mut Req, wire: Tripwire) {
        self.0.attach(protocol, request, wire);
    }

    fn stamp(protocol: &P, request: &mut Req, stamp: impl FnOnce() -> Stamp) {
        protocol.propagate(request, stamp());
    }
}
