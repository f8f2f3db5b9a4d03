//! How a request is looked at, and copied for a retry.

use std::sync::Arc;

use seawall_core::internal::{Sealed, Stamp, Tape, Taping, Tripwire, Watched};
use seawall_core::protocol::{Protocol, Replays};

/// A way to copy requests of type `Req` under the protocol `P`. This trait is sealed.
#[diagnostic::on_unimplemented(
    message = "requests of type `{Req}` cannot be copied for a retry this way",
    note = "a `replay_with` closure must take `&{Req}`"
)]
pub trait Replay<P, Req>: Clone + Sealed {
    /// Whether it can copy any request, and whether it can find any safe to race.
    #[doc(hidden)]
    const COPIES: bool = true;
    #[doc(hidden)]
    const RACES: bool = false;

    /// Whether the code has marked requests for retries, and for hedges.
    #[doc(hidden)]
    const MARKS_REPEATS: bool = false;
    #[doc(hidden)]
    const MARKS_RACES: bool = false;

    #[doc(hidden)]
    #[inline]
    fn cost(&self, _request: &Req) -> Option<u64> {
        None
    }

    #[doc(hidden)]
    fn is_marked(&self, _request: &Req) -> bool {
        false
    }

    #[doc(hidden)]
    fn may_race(&self, _protocol: &P, _request: &Req) -> bool {
        false
    }

    #[doc(hidden)]
    fn record(
        &self,
        _protocol: &P,
        _request: &mut Req,
        _taping: Taping,
        _is_marked: bool,
    ) -> Option<Box<dyn Tape<Req>>> {
        None
    }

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

/// Leaves the copying to the protocol, which does it for idempotent HTTP requests whose body is in
/// memory, and for nothing else.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReplayByProtocol;

impl Sealed for ReplayByProtocol {}

impl<P: Replays<Req>, Req> Replay<P, Req> for ReplayByProtocol {
    const COPIES: bool = P::SEES;
    const RACES: bool = P::SEES;

    fn may_race(&self, protocol: &P, request: &Req) -> bool {
        protocol.is_read(request)
    }

    fn record(
        &self,
        protocol: &P,
        request: &mut Req,
        taping: Taping,
        _: bool,
    ) -> Option<Box<dyn Tape<Req>>> {
        protocol.record(request, taping)
    }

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

/// All of [`Replay`] but `stamp`, for a wrapper around a `C`. Without `watching`, all but `cost` and `watch` too.
macro_rules! does_as_c_does {
    (watching) => {
        does_as_c_does!();

        fn cost(&self, request: &Req) -> Option<u64> {
            self.0.cost(request)
        }

        fn watch(&self, protocol: &P, request: &mut Req) -> Option<Watched> {
            protocol.watch_any(request)
        }
    };
    () => {
        const COPIES: bool = C::COPIES;
        const RACES: bool = C::RACES;
        const MARKS_REPEATS: bool = C::MARKS_REPEATS;
        const MARKS_RACES: bool = C::MARKS_RACES;

        fn is_marked(&self, request: &Req) -> bool {
            self.0.is_marked(request)
        }

        fn may_race(&self, protocol: &P, request: &Req) -> bool {
            self.0.may_race(protocol, request)
        }

        fn record(
            &self,
            protocol: &P,
            request: &mut Req,
            taping: Taping,
            is_marked: bool,
        ) -> Option<Box<dyn Tape<Req>>> {
            self.0.record(protocol, request, taping, is_marked)
        }

        fn copy(&self, protocol: &P, request: &Req, any_method: bool) -> Option<Req> {
            self.0.copy(protocol, request, any_method)
        }

        fn copy_unsent(&self, protocol: &P, request: &Req) -> Option<Req> {
            self.0.copy_unsent(protocol, request)
        }

        fn attach(&self, protocol: &P, request: &mut Req, wire: Tripwire) {
            self.0.attach(protocol, request, wire);
        }
    };
}

/// Looks at each request, and copies it as `C` does. See
/// [`DownstreamLayer::watch_requests`](crate::DownstreamLayer::watch_requests).
#[derive(Clone, Copy, Debug)]
pub struct Watching<C = ReplayByProtocol>(pub(crate) C);

impl<C> Sealed for Watching<C> {}

impl<P: Protocol, Req: 'static, C: Replay<P, Req>> Replay<P, Req> for Watching<C> {
    does_as_c_does!(watching);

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
    does_as_c_does!(watching);

    fn stamp(protocol: &P, request: &mut Req, stamp: impl FnOnce() -> Stamp) {
        protocol.propagate(request, stamp());
    }
}

/// Gives each request a cost, and otherwise does as `C` does. See
/// [`DownstreamLayer::cost`](crate::DownstreamLayer::cost).
pub struct Costed<Req, C = ReplayByProtocol>(pub(crate) C, pub(crate) Arc<Estimate<Req>>);

type Estimate<Req> = dyn Fn(&Req) -> u64 + Send + Sync;

impl<Req, C: Clone> Clone for Costed<Req, C> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), Arc::clone(&self.1))
    }
}

seawall_core::__debug_by_name!(Costed<Req, C>);

impl<Req, C> Sealed for Costed<Req, C> {}

impl<P, Req, C: Replay<P, Req>> Replay<P, Req> for Costed<Req, C> {
    does_as_c_does!();

    fn cost(&self, request: &Req) -> Option<u64> {
        Some((self.1)(request))
    }

    fn watch(&self, protocol: &P, request: &mut Req) -> Option<Watched> {
        self.0.watch(protocol, request)
    }

    fn stamp(protocol: &P, request: &mut Req, stamp: impl FnOnce() -> Stamp) {
        C::stamp(protocol, request, stamp);
    }
}
