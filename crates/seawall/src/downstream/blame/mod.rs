//! Whose fault it was that an attempt ended badly: one decision, for every protocol. These rules are
//! handed the facts. `docs/blame.md` is their manual.

use std::time::Duration;

/// An attempt is overdue only after this long, however quick its dependency usually is.
const LEAST_OVERDUE: Duration = Duration::from_millis(100);

/// A sender that has been waited for this long has stalled. Less may be the network's usual pace.
const LEAST_STALL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    /// With an error or a bad status that is not about time.
    Failed,
    /// By the downstream's own timer.
    TimedOut,
    /// By a timer of the server or of a client library.
    ReportedTimeout,
    /// Its caller left while it was waiting.
    Abandoned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Blame {
    Dependency,
    /// The request's body stalled, broke or took most of the time.
    Upload,
    /// This process was paused or starved.
    Process,
    /// The caller did not wait long enough to tell.
    Caller,
}

/// The deadline that the request carried.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Carried {
    #[default]
    Unseen,
    None,
    Deadline(Duration),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Facts {
    /// Since it was sent.
    pub(super) elapsed: Duration,
    /// How much of that went on its request's body.
    pub(super) uploading: Duration,
    /// How much had passed when this process last came out of a pause.
    pub(super) paused: Duration,
    /// How long the dependency has kept it waiting since then, for the head or for the next frame.
    pub(super) silence: Duration,
    /// How much of the silence it is known to have waited through, awake.
    pub(super) witnessed: Duration,
    /// Whether the dependency is waiting for more of the request's body.
    pub(super) is_upload_awaited: bool,
    /// Whether it is a gRPC call past its head, whose request may rightly stay open and quiet.
    pub(super) is_duplex: bool,
    pub(super) has_upload_broken: bool,
    /// Whether it is in an HTTP body that nobody is waiting for.
    pub(super) is_reader_away: bool,
    /// Whether the downstream's deadline [cut it short](super::settings::Terms::is_short).
    pub(super) is_short: bool,
    /// Set if its scope's deadline has come: the time that it would have had without that.
    pub(super) cut_from: Option<Duration>,
    pub(super) carried: Carried,
    /// The longest silence in a recent success, if there have been enough to go by.
    pub(super) slowest: Option<Duration>,
    /// Whether another attempt has succeeded since this one was sent.
    pub(super) is_overtaken: bool,
}

/// The silence after which an attempt may be overdue.
pub(super) fn overdue_after(slowest: Duration) -> Duration {
    slowest.saturating_mul(2).max(LEAST_OVERDUE)
}

pub(super) fn whose_fault(end: End, facts: &Facts) -> Blame {
    let unless_overdue = |fault| if facts.is_overdue() { Blame::Dependency } else { fault };
    match end {
        _ if facts.has_upload_broken => Blame::Upload,
        End::Failed if facts.has_upload_stalled() => Blame::Upload,
        // An error that comes at the deadline may be the next hop's way to say that it has passed.
        End::Failed if facts.cut_from.is_none() => Blame::Dependency,
        _ if facts.is_upload_awaited => Blame::Upload,
        _ if facts.was_cut_late() => Blame::Dependency,
        _ if facts.cut_from.is_some() => unless_overdue(Blame::Caller),
        End::Abandoned => unless_overdue(Blame::Caller),
        _ if facts.is_short => Blame::Caller,
        End::ReportedTimeout if facts.is_reader_away => Blame::Caller,
        End::ReportedTimeout if facts.was_callers_deadline() => unless_overdue(Blame::Caller),
        _ if facts.had_its_time() => Blame::Dependency,
        _ if facts.uploading > facts.paused => unless_overdue(Blame::Upload),
        _ => unless_overdue(Blame::Process),
    }
}

impl Facts {
    fn is_overdue(&self) -> bool {
        !self.is_overtaken && self.slowest.is_some_and(|it| self.witnessed >= overdue_after(it))
    }

    /// Whether its scope left it half of its usual time, and more than any recent success needed.
    fn was_cut_late(&self) -> bool {
        self.cut_from.is_some_and(|usual| self.silence >= usual / 2)
            && self.slowest.is_none_or(|slowest| self.silence > slowest)
    }

    /// A server that gives up on a sender may say so with any status, or just hang up.
    fn has_upload_stalled(&self) -> bool {
        self.is_upload_awaited
            && !self.is_duplex
            && self.silence >= LEAST_STALL.max(self.elapsed / 2)
    }

    /// With too few successes to go by, a caller's deadline cannot be told from a hang, and counts.
    fn was_callers_deadline(&self) -> bool {
        self.slowest.is_some_and(|slowest| match self.carried {
            Carried::None => false,
            Carried::Unseen => self.silence <= slowest,
            // A server may keep back part of a deadline for its answer, or refuse a short one at once.
            Carried::Deadline(time) => self.elapsed >= time / 2 || time <= overdue_after(slowest),
        })
    }

    /// Whether the dependency had nearly all of the time, or was silent for half and longer than ever.
    fn had_its_time(&self) -> bool {
        self.uploading.max(self.paused) <= self.elapsed / 10
            || (self.silence >= self.elapsed / 2 && self.slowest.is_none_or(|it| self.silence > it))
    }
}

#[cfg(test)]
mod tests;
