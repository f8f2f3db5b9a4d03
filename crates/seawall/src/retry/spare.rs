//! What is kept of a request for its next attempt.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use seawall_core::internal::{Tape, Taping, Tripwire};

use super::{Replay, Retries};

pub(crate) enum Spare<Req> {
    None,
    Copy(Req),
    /// A copy of one that is not safe to repeat, and whether a server has taken the original.
    IfUnsent(Req, Arc<AtomicBool>),
    /// It has the original's body, so every attempt comes from this.
    Tape(Box<dyn Tape<Req>>),
}

impl<Req> Spare<Req> {
    /// `is_marked` if the code says that it is safe to repeat, whatever its method.
    pub(crate) fn of<P>(
        original: &mut Req,
        protocol: &P,
        replay: &impl Replay<P, Req>,
        retries: &Retries,
        is_marked: bool,
    ) -> Self {
        let any_method = retries.any_method || is_marked;
        if let Some(request) = replay.copy(protocol, original, any_method) {
            return Self::Copy(request);
        }
        if let Some(request) = replay.copy_unsent(protocol, original) {
            let (wire, tripped) = Tripwire::new();
            replay.attach(protocol, original, wire);
            return Self::IfUnsent(request, tripped);
        }
        let taping = Taping { any_method, limit: retries.record_limit };
        let tape = (retries.record_bodies || is_marked)
            .then(|| replay.record(protocol, original, taping, is_marked));
        tape.flatten().map_or(Self::None, Self::Tape)
    }

    pub(crate) fn tape(&self) -> Option<&dyn Tape<Req>> {
        if let Self::Tape(tape) = self { Some(&**tape) } else { None }
    }

    pub(crate) fn can_repeat(&self, was_sent: bool) -> bool {
        match self {
            Self::None => false,
            Self::Copy(_) => true,
            Self::IfUnsent(..) => !was_sent,
            Self::Tape(tape) => tape.is_intact(),
        }
    }

    /// Whether it can be sent while the original still is.
    pub(crate) fn can_race(&self) -> bool {
        matches!(self, Self::Copy(_)) || self.tape().is_some_and(Tape::is_whole)
    }

    pub(crate) fn is_untouched(&self) -> bool {
        matches!(self, Self::IfUnsent(_, tripped) if !tripped.load(Ordering::Relaxed))
    }
}
