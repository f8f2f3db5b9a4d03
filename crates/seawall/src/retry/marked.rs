//! The requests that the code says are safe to repeat, or to race.

use std::sync::Arc;

use seawall_core::internal::{Sealed, Stamp, Tape, Taping, Tripwire, Watched};
use seawall_core::protocol::Protocol;

use super::Replay;

/// Copies or records the requests that a closure picks, and otherwise does as `C` does. See
/// [`DownstreamLayer::hedge_if`](crate::DownstreamLayer::hedge_if).
pub struct Marked<Req, C, const RACES: bool> {
    picks: Arc<dyn Fn(&Req) -> bool + Send + Sync>,
    inner: C,
}

impl<Req, C, const RACES: bool> Marked<Req, C, RACES> {
    pub(crate) fn new(picks: impl Fn(&Req) -> bool + Send + Sync + 'static, inner: C) -> Self {
        Self { picks: Arc::new(picks), inner }
    }

    pub(crate) fn over<D>(self, inner: D) -> Marked<Req, D, RACES> {
        Marked { picks: self.picks, inner }
    }
}

impl<Req, C: Clone, const RACES: bool> Clone for Marked<Req, C, RACES> {
    fn clone(&self) -> Self {
        Self { picks: Arc::clone(&self.picks), inner: self.inner.clone() }
    }
}

impl<Req, C, const RACES: bool> std::fmt::Debug for Marked<Req, C, RACES> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Marked").finish_non_exhaustive()
    }
}

impl<Req, C, const RACES: bool> Sealed for Marked<Req, C, RACES> {}

impl<P: Protocol, Req: 'static, C: Replay<P, Req>, const RACES: bool> Replay<P, Req>
    for Marked<Req, C, RACES>
{
    const COPIES: bool = C::COPIES || P::RECORDS;
    const RACES: bool = C::RACES || RACES;
    const MARKS_REPEATS: bool = C::MARKS_REPEATS || !RACES;
    const MARKS_RACES: bool = C::MARKS_RACES || RACES;

    fn cost(&self, request: &Req) -> Option<u64> {
        self.inner.cost(request)
    }

    fn is_marked(&self, request: &Req) -> bool {
        (self.picks)(request) || self.inner.is_marked(request)
    }

    fn may_race(&self, protocol: &P, request: &Req) -> bool {
        (RACES && (self.picks)(request)) || self.inner.may_race(protocol, request)
    }

    fn record(
        &self,
        protocol: &P,
        request: &mut Req,
        taping: Taping,
        is_marked: bool,
    ) -> Option<Box<dyn Tape<Req>>> {
        if !is_marked {
            return self.inner.record(protocol, request, taping, is_marked);
        }
        let mut tape = None;
        protocol.record_any(request, &mut tape, taping);
        tape
    }

    fn copy(&self, protocol: &P, request: &Req, any_method: bool) -> Option<Req> {
        self.inner.copy(protocol, request, any_method)
    }

    fn watch(&self, protocol: &P, request: &mut Req) -> Option<Watched> {
        protocol.watch_any(request)
    }

    fn copy_unsent(&self, protocol: &P, request: &Req) -> Option<Req> {
        self.inner.copy_unsent(protocol, request)
    }

    fn attach(&self, protocol: &P, request: &mut Req, wire: Tripwire) {
        self.inner.attach(protocol, request, wire);
    }

    fn stamp(protocol: &P, request: &mut Req, stamp: impl FnOnce() -> Stamp) {
        C::stamp(protocol, request, stamp);
    }
}

/// Picks the gRPC methods with these paths, and all those of a service whose path is given.
#[cfg(feature = "grpc")]
pub(crate) fn by_method<B>(
    methods: impl IntoIterator<Item: AsRef<str>>,
) -> impl Fn(&http::Request<B>) -> bool + Send + Sync + 'static {
    let methods: Vec<String> =
        methods.into_iter().map(|it| it.as_ref().trim_matches('/').into()).collect();
    move |request| {
        // A channel's origin may put a path of its own in front.
        let mut parts = request.uri().path().rsplit('/');
        let (method, service) =
            (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        methods.iter().any(|it| it == service || it.split_once('/') == Some((service, method)))
    }
}
