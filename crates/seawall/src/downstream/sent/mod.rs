//! What is seen of an attempt from when it is sent: the [`Facts`] that decide whose fault its end is.
//!
//! A waiting attempt looks up now and then, and when it would become overdue. If a look comes on time and finds
//! no answer, the silence is real. Otherwise the process may have been paused, or the caller may have
//! left the future unpolled, with the answer there to be read.

use std::time::Duration;

use seawall_core::internal::{Time, UploadState, Watched, deadline_after, is_far_past, is_late_by};
use tokio::time::Instant;

use super::blame::{Carried, Facts, overdue_after};
use super::latency::Latencies;
use super::settings::Terms;

/// Most attempts have ended by then, and never look.
const FIRST_LOOK: Duration = Duration::from_millis(250);

/// After a look that is this late, the tasks that read the sockets have not had their turn either.
const LATE: Duration = Duration::from_millis(20);

/// How long they then get before the next.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(2);

/// The next hop is told a deadline in whole milliseconds, and so may give up this much before it.
const ROUNDING: Duration = Duration::from_millis(1);

/// Each [`Time`] here is counted from `at`.
#[derive(Debug)]
pub(super) struct Sent {
    pub(super) at: Instant,
    /// How long it was given.
    pub(super) time: Duration,
    /// Whether the deadline [cut it short](super::settings::Terms::is_short).
    pub(super) is_short: bool,
    /// What it would have been given, if its scope's deadline comes first, and otherwise zero.
    uncut_time: Time,
    /// Whether the downstream's own timer ended it before its head.
    pub(super) has_timed_out: bool,
    /// Whether it ended with an error in place of a head.
    pub(super) is_unanswered: bool,
    pub(super) is_in_body: bool,
    is_stream: bool,
    /// The last look that came on time.
    looked: Time,
    /// When this process last came out of a pause.
    resumed: Time,
    /// Since when it has been waiting for the dependency, or never.
    waiting: Time,
    /// The longest that the dependency has kept it waiting, as a time from zero.
    longest_silence: Time,
}

impl Sent {
    #[inline]
    pub(super) fn new(at: Instant, time: Duration, is_short: bool) -> Self {
        let [looked, resumed, waiting, longest_silence] = [Time::ZERO; 4];
        let [has_timed_out, is_unanswered, is_in_body, is_stream] = [false; 4];
        Self {
            at,
            time,
            is_short,
            uncut_time: Time::ZERO,
            has_timed_out,
            is_unanswered,
            is_in_body,
            is_stream,
            looked,
            resumed,
            waiting,
            longest_silence,
        }
    }

    /// Has it end at its scope's `deadline`, if that comes first.
    #[inline]
    pub(super) fn cut_by_scope(&mut self, deadline: Instant) {
        let left = deadline.saturating_duration_since(self.at);
        if left < self.time {
            (self.uncut_time, self.time) = (Time::ZERO + self.time, left);
        }
    }

    pub(super) fn is_cut_by_scope(&self) -> bool {
        self.uncut_time != Time::ZERO
    }

    /// It goes on as a stream, which has only the deadlines of `terms`.
    pub(super) fn become_stream(&mut self, terms: &Terms) {
        (self.is_stream, self.is_short, self.uncut_time) = (true, false, Time::ZERO);
        self.time = terms.within(Duration::MAX, self.at);
        terms.scope.after_head().deadline().into_iter().for_each(|at| self.cut_by_scope(at));
    }

    #[inline]
    pub(super) fn deadline(&self) -> Option<Instant> {
        deadline_after(self.at, self.time)
    }

    #[inline]
    pub(super) fn elapsed(&self, now: Instant) -> Time {
        Time::ZERO + now.into_std().duration_since(self.at.into_std())
    }

    /// Notes a pause, if a look that was `due` is far too late.
    pub(super) fn check_pause(&mut self, due: Instant) {
        if is_far_past(due) {
            self.resumed = self.elapsed(Instant::now());
        }
    }

    /// A look that was `due` has found no answer. Returns when to look again, if it came too late.
    pub(super) fn look(&mut self, due: Instant, now: Instant) -> Option<Instant> {
        if is_late_by(due, LATE) {
            self.check_pause(due);
            return Some(now + LOOK_AGAIN_AFTER);
        }
        self.looked = self.elapsed(now);
        None
    }

    /// When it will have been silent for `silence` if nothing changes, unless a look has seen that.
    pub(super) fn silent_for(&self, silence: Duration, upload: UploadState) -> Option<Instant> {
        let since =
            if upload.is_awaited { self.elapsed(Instant::now()) } else { self.owed(upload) };
        let at = since + silence;
        (self.looked < at).then(|| deadline_after(self.at, at.since(Time::ZERO)))?
    }

    /// When to look next: as it would become overdue, and each time that its age doubles.
    pub(super) fn next_look(
        &self,
        latencies: &Latencies,
        request: Option<&Watched>,
    ) -> Option<Instant> {
        let age = self.looked.max(self.resumed).since(Time::ZERO);
        let routine = deadline_after(self.at, age.saturating_mul(2).max(FIRST_LOOK));
        let silence = latencies.known_slowest().map(overdue_after);
        let overdue = silence.and_then(|silence| self.silent_for(silence, upload_of(request)));
        routine.into_iter().chain(overdue).min()
    }

    /// The head has come, after `elapsed`. Returns how much of that was not the dependency's.
    #[inline]
    pub(super) fn answered(&mut self, elapsed: Time, request: Option<&Watched>) -> Duration {
        if self.resumed == Time::ZERO && request.is_none_or(|it| it.upload.is_none()) {
            self.longest_silence = elapsed;
            return Duration::ZERO;
        }
        self.answered_after_delay(elapsed, upload_of(request))
    }

    fn answered_after_delay(&mut self, elapsed: Time, upload: UploadState) -> Duration {
        let owed = if upload.is_awaited { elapsed } else { self.owed(upload) };
        // The answer may have come at any time in a pause, so little is learned from one that had any.
        let reading =
            if self.resumed == Time::ZERO { self.reading(upload) } else { Default::default() };
        self.longest_silence = Time::ZERO + reading.into_iter().fold(elapsed.since(owed), Ord::max);
        owed.since(Time::ZERO).saturating_sub(reading.into_iter().sum())
    }

    /// It goes on in its body, whose reader has not yet asked for anything.
    pub(super) fn enter_body(&mut self) {
        (self.is_in_body, self.waiting) = (true, Time::NEVER);
    }

    pub(super) fn reader_waits(&mut self, since: Option<Instant>) {
        if since.is_none() && self.waiting != Time::NEVER {
            let silence = Time::ZERO + self.elapsed(Instant::now()).since(self.waiting);
            self.longest_silence = self.longest_silence.max(silence);
        }
        self.waiting = since.map_or(Time::NEVER, |since| self.elapsed(since));
    }

    /// Whether it has a body, and is not waiting for any of it.
    #[inline]
    pub(super) fn has_heard_since_head(&self) -> bool {
        self.is_in_body && self.waiting == Time::NEVER
    }

    #[inline]
    pub(super) fn longest_silence(&self) -> Time {
        self.longest_silence
    }

    #[cold]
    pub(super) fn facts(&self, latencies: &Latencies, request: Option<&Watched>) -> Facts {
        let (now, upload) = (self.elapsed(Instant::now()), upload_of(request));
        let silent_since = self.owed(upload).max(self.waiting);
        // In a body, its own timer does the looking.
        let looked = if self.is_in_body { now } else { self.looked };
        let is_in_http_body = self.is_in_body && request.is_some_and(|it| !it.is_grpc);
        Facts {
            elapsed: now.since(Time::ZERO),
            uploading: self
                .uploaded(upload)
                .since(Time::ZERO)
                .saturating_sub(self.reading(upload).into_iter().sum()),
            paused: self.resumed.since(Time::ZERO),
            silence: now.since(silent_since),
            witnessed: looked.since(silent_since),
            is_upload_awaited: upload.is_awaited,
            is_duplex: self.is_in_body && request.is_some_and(|it| it.is_grpc),
            has_upload_broken: upload.has_broken,
            // Only a body with a timer says when its reader waits.
            is_reader_away: is_in_http_body
                && self.has_heard_since_head()
                && (self.is_stream || self.deadline().is_some()),
            is_short: self.is_short,
            cut_from: (self.is_cut_by_scope() && now + ROUNDING >= Time::ZERO + self.time)
                .then(|| self.uncut_time.since(Time::ZERO)),
            carried: match request {
                Some(Watched { deadline: Some(time), .. }) => Carried::Deadline(*time),
                // A client's own setting cannot be seen. It shows as an error, or in an HTTP body.
                Some(_) if !self.is_unanswered && !is_in_http_body => Carried::None,
                _ => Carried::Unseen,
            },
            slowest: latencies.known_slowest(),
            is_overtaken: latencies.has_succeeded_since(self.at),
        }
    }

    #[inline]
    fn uploaded(&self, upload: UploadState) -> Time {
        upload.moved_at.map_or(Time::ZERO, |at| self.elapsed(at))
    }

    /// How long the dependency took to begin reading the upload, and its longest stop after that.
    #[inline]
    fn reading(&self, upload: UploadState) -> [Duration; 2] {
        let start = upload.started_at.map_or(Time::ZERO, |at| self.elapsed(at));
        [start.since(Time::ZERO), upload.longest_gap]
    }

    /// From when the time has been the dependency's alone.
    #[inline]
    fn owed(&self, upload: UploadState) -> Time {
        self.uploaded(upload).max(self.resumed)
    }
}

#[inline]
pub(super) fn upload_of(request: Option<&Watched>) -> UploadState {
    request.and_then(|it| it.upload.as_ref()).map(|it| it.state()).unwrap_or_default()
}

#[cfg(test)]
mod tests;
