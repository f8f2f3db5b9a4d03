//! How a body is being read, when it runs out of time, and who was the slow one. These rules are
//! handed the time: there is no clock, lock or body here.

use std::time::Duration;

use seawall_core::TimedOut;
use seawall_core::internal::{BodyLimit, deadline_after};
use tokio::time::Instant;

use crate::message::Side;

/// The most that is read ahead of a client's reader. The count ends a run of empty frames.
const MAX_BACKLOG_BYTES: usize = 64 * 1024;
const MAX_BACKLOG_FRAMES: usize = 256;

/// A server that stalls has often sent a little first. One that has sent this much was still sending.
const STILL_SENDING_BYTES: usize = 4096;

/// hyper hands over one chunk at a time, and fetches the next in a task of its own. So after a look
/// that found data, the next one comes this soon.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(1);

/// Other looks come at half of the time that is left, until that is this short.
const LAST_LOOK: Duration = Duration::from_millis(4);

/// A reader that has been woken and has not come back for this long is no longer waiting.
const GONE_AFTER: Duration = Duration::from_millis(100);

/// A reader may be away for a tenth of the time, or for this long, and still have kept up.
const LEAST_AWAY: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Reader {
    NotStarted,
    /// It has asked for a frame that has not come.
    Waiting {
        woken_at: Option<Instant>,
    },
    /// It was handed a frame, and has not come back for the next.
    Away,
}

/// What has been read ahead, and not yet handed to the reader.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backlog {
    pub(super) frames: usize,
    pub(super) bytes: usize,
}

impl Backlog {
    pub(super) fn is_full(self) -> bool {
        self.bytes >= MAX_BACKLOG_BYTES || self.frames >= MAX_BACKLOG_FRAMES
    }
}

#[derive(Debug)]
pub(super) struct Reading {
    side: Side,
    limit: BodyLimit,
    reader: Reader,
    /// When the reader last began to wait, or went away.
    since: Instant,
    /// How long it had been away before that, in all.
    away_for: Duration,
    /// When the dependency last gave a frame, or else its head.
    heard_at: Instant,
}

impl Reading {
    pub(super) fn new(side: Side, now: Instant) -> Self {
        let (limit, away_for) = (BodyLimit::default(), Duration::ZERO);
        Self { side, limit, reader: Reader::NotStarted, since: now, away_for, heard_at: now }
    }

    /// Of each kind of limit, the stricter stands.
    pub(super) fn add_limit(&mut self, BodyLimit { deadline, idle }: &BodyLimit) {
        let deadlines = self.limit.deadline.take().into_iter().chain(deadline.clone());
        self.limit.deadline = deadlines.min_by_key(|(at, _)| *at);
        self.limit.idle =
            self.limit.idle.take().into_iter().chain(idle.clone()).min_by_key(TimedOut::timeout);
    }

    /// Whether it has been declared a stream, whose silence only its idle timeout may judge.
    pub(super) fn is_stream(&self) -> bool {
        self.limit.idle.is_some()
    }

    pub(super) fn waiting_since(&self) -> Option<Instant> {
        matches!(self.reader, Reader::Waiting { .. }).then_some(self.since)
    }

    /// The reader has polled, and was handed a frame or must wait.
    pub(super) fn polled(&mut self, is_ready: bool, now: Instant) {
        if self.waiting_since().is_none() {
            self.away_for += now - self.since;
            self.since = now;
        }
        if is_ready {
            (self.reader, self.since, self.heard_at) = (Reader::Away, now, now);
        } else {
            self.reader = Reader::Waiting { woken_at: None };
        }
    }

    /// A look found data.
    pub(super) fn heard(&mut self, now: Instant) {
        self.heard_at = now;
    }

    /// Checks that a reader that seems to wait still does. The caller then wakes it, to find out.
    pub(super) fn check_reader(&mut self, now: Instant) {
        match self.reader {
            Reader::Waiting { woken_at: None } => {
                self.reader = Reader::Waiting { woken_at: Some(now) };
            }
            Reader::Waiting { woken_at: Some(at) } if now - at >= GONE_AFTER => {
                (self.reader, self.since) = (Reader::Away, at);
            }
            _ => {}
        }
    }

    /// Whether to read ahead. Only a client does so early: a handler's body needs no task to move.
    pub(super) fn should_look(&self, backlog: Backlog, now: Instant) -> bool {
        match (self.reader, self.side) {
            (Reader::Waiting { .. }, _) | (Reader::Away, Side::Server) => false,
            (Reader::NotStarted, Side::Server) => {
                self.end(backlog).is_some_and(|(at, _)| at <= now)
            }
            (_, Side::Client) => true,
        }
    }

    /// When it runs out of time if nothing changes, and the error for that.
    pub(super) fn end(&self, backlog: Backlog) -> Option<(Instant, &TimedOut)> {
        let quiet_since = match (self.reader, self.side) {
            // A remote client that has stopped reading must not keep its permit for ever.
            (Reader::NotStarted | Reader::Away, Side::Server) => Some(self.since),
            (Reader::Waiting { .. }, _) => Some(self.since),
            // With a full backlog, it is we who have silenced the dependency.
            _ => (!backlog.is_full()).then_some(self.heard_at),
        };
        let idle = self
            .limit
            .idle
            .as_ref()
            .and_then(|it| Some((deadline_after(quiet_since?, it.timeout())?, it)));
        let deadline = self.limit.deadline.as_ref().map(|(at, error)| (*at, error));
        deadline.into_iter().chain(idle).min_by_key(|(at, _)| *at)
    }

    /// When to look at it next. `found` is whether this look found data.
    pub(super) fn next_look(&self, backlog: Backlog, found: bool, now: Instant) -> Option<Instant> {
        let left = self.end(backlog)?.0.saturating_duration_since(now);
        Some(
            now + match left {
                _ if backlog.is_full() => left,
                _ if found => left.min(LOOK_AGAIN_AFTER),
                _ if left > LAST_LOOK => left / 2,
                _ => left,
            },
        )
    }

    /// Whether running out of time at `now`, with `error`, is the dependency's fault.
    pub(super) fn blames_dependency(
        &self,
        backlog: Backlog,
        error: &TimedOut,
        now: Instant,
    ) -> bool {
        let time = error.timeout();
        match (self.reader, self.side) {
            // A stream that is not silent has done nothing wrong.
            _ if self.limit.idle.as_ref().is_some_and(|idle| idle != error) => false,
            // It is to blame if the reader kept up, or has since waited long enough to be sure.
            (Reader::Waiting { .. }, _) => {
                self.away_for <= LEAST_AWAY.max(time / 10) || now - self.since >= time / 2
            }
            (Reader::Away, Side::Server) => false,
            (Reader::NotStarted, Side::Client) => {
                backlog.bytes < STILL_SENDING_BYTES && !backlog.is_full()
            }
            (Reader::NotStarted, Side::Server) | (Reader::Away, Side::Client) => backlog.bytes == 0,
        }
    }
}

#[cfg(test)]
mod tests;
