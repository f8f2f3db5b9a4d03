//! A round: a batch of calls admitted since the last decision, and what they say.

use std::time::Duration;

use seawall_core::internal::Time;

use crate::codel::TARGET;

/// A difference of this many standard errors is not chance.
pub(super) const SURE: f64 = 3.0;

/// The limit is binding when it holds back more than this share of arrivals.
const BINDING: f64 = 0.02;

/// Enough calls for a mean, and at least this many for each permit so that the limit shows in them.
const USUAL_CALLS: u32 = 40;
const CALLS_PER_PERMIT: f64 = 2.0;

/// A round that has run out of time makes do with this many.
pub(super) const FEWEST_CALLS: u32 = 20;

/// It gives up on getting that many after this many have been tagged.
const MOST_CALLS: u32 = 1_000_000;

/// Waiting for the slowest tenth would delay every decision by a heavy tail.
const ENDED_SHARE: f64 = 0.9;

/// Once later calls have ended this many times the round's size, the rest of the round is hung.
const OVERTAKEN: u32 = 4;

/// Timeouts are the slowest way to fill a round. It has collapsed, and need not be filled, after this
/// many in a row, and this share of the calls in flight.
const TIMEOUTS_IN_A_ROW: f64 = 6.0;
const SHARE_IN_A_ROW: f64 = 0.3;

/// A small sample often looks steadier than the latency is, so its spread counts as at least this.
const LEAST_SPREAD: f64 = 0.4;

/// A runtime that has kept no call waiting for this long is no longer busy.
const STILL_BUSY: Duration = Duration::from_millis(100);

/// A paused clock, or a coarse one, can read zero, which has no logarithm.
const LEAST_LATENCY: f64 = 1e-6;

/// When a round has tagged enough calls.
#[derive(Clone, Copy, Debug)]
pub(super) struct Size {
    calls: u32,
    /// Or this long, once it has this many.
    fewest: u32,
    time: Duration,
}

impl Size {
    /// Where `successes` is the share of calls that give a latency, it takes more to make up.
    pub(super) fn usual(limit: f64, time: Duration, successes: f64) -> Self {
        let enough = |calls: u32| (f64::from(calls) / successes.max(0.1)) as u32;
        let calls = enough(USUAL_CALLS).max((CALLS_PER_PERMIT * limit) as u32);
        Self { calls, fewest: enough(FEWEST_CALLS).max(limit as u32), time }
    }

    /// It lasts its whole time, however many calls that is.
    pub(super) fn by_time(self) -> Self {
        Self { calls: u32::MAX, ..self }
    }
}

/// How a tagged call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Answered,
    TimedOut,
    /// An error is often quick, so its latency says nothing about a queue.
    Failed,
    /// Its caller left, or it was never sent.
    Withdrawn,
}

/// A few sums. No sample is stored.
#[derive(Debug)]
pub(super) struct Round {
    pub(super) began: Time,
    /// The first and the last time that one of a server's calls had waited long for a thread.
    busy: Option<(Time, Time)>,
    size: Size,
    tagging: bool,
    tagged: u32,
    in_flight_sum: f64,
    peak: usize,
    held_back: u32,
    /// The tagged calls that have not ended, and the sum of their starts in seconds since `began`.
    open: u32,
    open_starts: f64,
    withdrawn: u32,
    failed: u32,
    timed_out: u32,
    samples: Moments,
    /// The latest start of a call that has answered, and the timeouts of later calls since any did.
    answered: Time,
    in_a_row: u32,
    has_uploads: bool,
}

/// What a closed round says. Latency is in natural logarithms of seconds.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stats {
    pub(super) latency: Option<Latency>,
    /// The mean and the most calls in flight.
    pub(super) in_flight: f64,
    pub(super) peak: f64,
    /// The share of arrivals that found no permit free.
    pub(super) held_back: f64,
    /// The shares of its calls that failed, and that timed out or hung.
    pub(super) failed: f64,
    pub(super) timed_out: f64,
    /// The standard error of the logarithm of the share that succeeded.
    pub(super) loss_noise: f64,
    pub(super) calls: u32,
    /// Whether calls are queueing for a thread. After a pause they all start late at once, which is no queue.
    pub(super) is_runtime_busy: bool,
}

impl Stats {
    pub(super) fn is_binding(&self) -> bool {
        self.held_back > BINDING
    }

    pub(super) fn failures(&self) -> f64 {
        self.failed + self.timed_out
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Latency {
    /// The logarithm of the mean.
    pub(super) level: f64,
    /// The standard error of `level`.
    pub(super) noise: f64,
    pub(super) samples: f64,
    /// How surely latency rose with the calls in flight, in standard errors of their correlation.
    pub(super) queueing: f64,
}

impl Latency {
    /// As if each call had taken `more`.
    pub(super) fn plus(self, more: Duration) -> Self {
        let factor = 1.0 + more.as_secs_f64() / self.level.exp();
        Self { level: self.level + factor.ln(), noise: self.noise / factor, ..self }
    }
}

impl Round {
    pub(super) fn new(began: Time, size: Size) -> Self {
        Self {
            began,
            busy: None,
            size,
            tagging: true,
            tagged: 0,
            in_flight_sum: 0.0,
            peak: 0,
            held_back: 0,
            open: 0,
            open_starts: 0.0,
            withdrawn: 0,
            failed: 0,
            timed_out: 0,
            samples: Moments::default(),
            answered: Time::ZERO,
            in_a_row: 0,
            has_uploads: false,
        }
    }

    pub(super) fn is_tagging(&self) -> bool {
        self.tagging
    }

    /// Once it has all its calls, the later answers after which those still open count as hung.
    pub(super) fn overtaken_after(&self) -> Option<u32> {
        (!self.tagging).then(|| self.tagged.max(self.peak as u32).saturating_mul(OVERTAKEN))
    }

    pub(super) fn hold_back(&mut self, calls: u32) {
        self.held_back = self.held_back.saturating_add(if self.tagging { calls } else { 0 });
    }

    pub(super) fn note_busy_runtime(&mut self, now: Time) {
        self.busy.get_or_insert((now, now)).1 = now;
    }

    /// Tags a call.
    pub(super) fn admit(&mut self, in_flight: usize, now: Time) {
        self.peak = self.peak.max(in_flight);
        self.tagged += 1;
        self.in_flight_sum += in_flight as f64;
        self.open += 1;
        self.open_starts += now.since(self.began).as_secs_f64();
        let is_enough = self.tagged >= self.size.calls || now >= self.began + self.size.time;
        self.tagging = !is_enough || self.has_too_few();
    }

    pub(super) fn end(&mut self, end: End, started: Time, in_flight: usize, now: Time) {
        self.open -= 1;
        self.open_starts -= started.since(self.began).as_secs_f64();
        self.withdrawn += u32::from(end == End::Withdrawn);
        self.tagging |= self.has_too_few();
        self.failed += u32::from(end == End::Failed);
        self.timed_out += u32::from(end == End::TimedOut);
        // Calls that hang end last whenever they started, which makes no row.
        self.in_a_row += u32::from(end == End::TimedOut && started > self.answered);
        if end == End::Answered {
            (self.answered, self.in_a_row) = (self.answered.max(started), 0);
            self.samples.add(in_flight as f64, now.since(started).as_secs_f64());
        }
    }

    /// A call's time has had its upload left out. The calls that are still open may be uploading too.
    pub(super) fn note_upload(&mut self) {
        self.has_uploads = true;
    }

    /// The body of a call that had answered, in this round or an earlier one, has timed out.
    pub(super) fn body_timed_out(&mut self) {
        self.timed_out = self.timed_out.saturating_add(1);
    }

    pub(super) fn has_held_back(&self) -> bool {
        self.held_back > 0
    }

    pub(super) fn has_open_calls(&self) -> bool {
        self.open > 0
    }

    /// Their mean age, in seconds.
    pub(super) fn open_age(&self, now: Time) -> f64 {
        // A call that uploaded ends with a later start than it began with, so the sum can be too low.
        now.since(self.began).as_secs_f64()
            - self.open_starts.max(0.0) / f64::from(self.open.max(1))
    }

    pub(super) fn withdraw_open_calls(&mut self) {
        self.withdrawn += std::mem::take(&mut self.open);
    }

    /// Where `successes` is the share of calls that usually succeed, it takes a longer row.
    pub(super) fn has_collapsed(&self, successes: f64) -> bool {
        f64::from(self.in_a_row) * successes >= TIMEOUTS_IN_A_ROW
            && f64::from(self.in_a_row) >= SHARE_IN_A_ROW * self.peak as f64
    }

    pub(super) fn peak(&self) -> f64 {
        self.peak as f64
    }

    pub(super) fn is_over(&self) -> bool {
        !self.tagging && self.has_mostly_ended()
    }

    /// A call that was withdrawn says nothing, so another is tagged in its place. The size allows
    /// for failures that may have stopped, so enough successes are enough.
    fn has_too_few(&self) -> bool {
        self.tagged - self.withdrawn < self.size.fewest
            && self.tagged < MOST_CALLS
            && self.samples.count < f64::from(FEWEST_CALLS).max(self.peak as f64)
    }

    fn has_mostly_ended(&self) -> bool {
        f64::from(self.open) <= (1.0 - ENDED_SHARE) * f64::from(self.tagged - self.withdrawn)
    }

    pub(super) fn stats(&self, now: Time) -> Stats {
        let share = |part: u32, whole: u32| f64::from(part) / f64::from(whole.max(1));
        let (stragglers, hung) =
            if self.has_mostly_ended() { (self.open, 0) } else { (0, self.open) };
        let judged = self.tagged - self.withdrawn - stragglers;
        Stats {
            latency: self.latency(if self.has_uploads { 0 } else { stragglers }, now),
            in_flight: self.in_flight_sum / f64::from(self.tagged.max(1)),
            peak: self.peak as f64,
            held_back: share(self.held_back, self.held_back.saturating_add(self.tagged)),
            failed: share(self.failed, judged),
            timed_out: share(self.timed_out.saturating_add(hung), judged),
            loss_noise: (share(self.failed + self.timed_out + hung, judged)
                / self.samples.count.max(1.0))
            .sqrt(),
            calls: self.tagged,
            is_runtime_busy: (self.busy)
                .is_some_and(|(first, last)| first + TARGET <= last && now <= last + STILL_BUSY),
        }
    }

    /// The stragglers count at their mean age, since leaving out the slowest would flatter the mean.
    fn latency(&self, stragglers: u32, now: Time) -> Option<Latency> {
        let Moments { count, y, yy, .. } = self.samples;
        let stragglers = f64::from(stragglers);
        let age = self.open_age(now);
        let all = count + stragglers;
        let mean = ((y + stragglers * age) / all).max(LEAST_LATENCY);
        let variance = ((yy + stragglers * age * age) / all - mean * mean).max(0.0);
        (count > 0.0).then(|| Latency {
            level: mean.ln(),
            samples: all,
            noise: (variance.sqrt() / mean).max(LEAST_SPREAD) / all.sqrt(),
            queueing: count.sqrt() * self.samples.correlation(),
        })
    }
}

/// Sums over pairs of calls in flight at admission (x) and latency (y).
#[derive(Clone, Copy, Debug, Default)]
struct Moments {
    count: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    fn add(&mut self, x: f64, y: f64) {
        self.count += 1.0;
        self.x += x;
        self.y += y;
        self.xx += x * x;
        self.yy += y * y;
        self.xy += x * y;
    }

    /// Zero if either does not vary by more than rounding does.
    fn correlation(&self) -> f64 {
        const ROUNDING: f64 = 1e-9;
        let Self { count, x, y, xx, yy, xy } = *self;
        let (spread_x, spread_y) = (count * xx - x * x, count * yy - y * y);
        let varies = spread_x > ROUNDING * x * x && spread_y > ROUNDING * y * y;
        if varies { (count * xy - x * y) / (spread_x * spread_y).sqrt() } else { 0.0 }
    }
}

#[cfg(test)]
mod tests;
