//! What is known of one of a provider's quotas. It is handed the time.
//!
//! A server says what is left and when that resets, but not how. A window gives everything back at the reset,
//! and a bucket gives a little all the time. So nothing is expected before the reset, until the readings show a bucket.

use std::time::Duration;

use seawall_core::internal::Quota;
use tokio::time::Instant;

/// Calls that are sent this close together may reach the server in either order.
const REORDERING: Duration = Duration::from_millis(250);

/// Servers round their resets to this.
const SECOND: Duration = Duration::from_secs(1);

/// A quota, as the answer to one call gave it.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    pub(super) quota: Quota,
    /// What that call took from it. `None` if the call was refused.
    pub(super) took: Option<u64>,
    pub(super) sent: Instant,
    pub(super) heard: Instant,
    /// The number of that call, and of the last to be sent before its answer came.
    pub(super) number: u64,
    pub(super) last_sent: u64,
}

impl Reading {
    /// What there was before that call.
    fn before(&self) -> u64 {
        self.quota.remaining.saturating_add(self.took.unwrap_or(0))
    }

    /// A reset of zero was rounded down.
    fn resets_at(&self) -> Instant {
        self.heard + if self.quota.reset.is_zero() { SECOND } else { self.quota.reset }
    }
}

pub(super) struct Allowance {
    last: Reading,
    /// The reading with the most left, since the last window began.
    fullest: Quota,
    /// What comes back each second, at the least.
    refill: f64,
    /// The most that it has been seen to hold.
    most: u64,
    resets_at: Instant,
    /// The most that there has been since the last reset that was waited for.
    after_reset: Option<u64>,
    /// That reset, if calls have gone on from it with no break.
    resumed_at: Option<Instant>,
}

impl Allowance {
    pub(super) fn new(reading: Reading) -> Self {
        Self {
            last: reading,
            fullest: reading.quota,
            refill: 0.0,
            most: reading.before(),
            resets_at: reading.resets_at(),
            after_reset: None,
            resumed_at: None,
        }
    }

    pub(super) fn quota(&self) -> &Quota {
        &self.last.quota
    }

    pub(super) fn resets_at(&self) -> Instant {
        self.resets_at
    }

    /// Whether nothing at all will go before the reset.
    pub(super) fn is_spent(&self) -> bool {
        self.quota().remaining == 0 && self.refill == 0.0
    }

    fn level(&self, now: Instant) -> f64 {
        self.quota().remaining as f64 + self.refill * (now - self.last.heard).as_secs_f64()
    }

    /// Until there is enough for `need`, besides what the `unanswered` calls may yet take.
    pub(super) fn wait(
        &self,
        need: u64,
        unanswered: u64,
        has_waited: bool,
        now: Instant,
    ) -> Duration {
        let Reading { quota: Quota { remaining, limit, .. }, sent, heard, .. } = self.last;
        let limit = limit.map(|limit| limit.max(remaining));
        let need = need.min(limit.unwrap_or(need)).max(1);
        let wanted = need.saturating_add(unanswered);
        let Some(since_reset) = now.checked_duration_since(self.resets_at) else {
            let short = wanted as f64 - self.level(now);
            let refilled =
                Duration::try_from_secs_f64(short / self.refill).unwrap_or(Duration::MAX);
            return if short <= 0.0 { Duration::ZERO } else { refilled.min(self.resets_at - now) };
        };
        // Some resets bring only a part. Then, and for a line until that is known, one call goes ahead to
        // find out. Another follows after each step, in case it has hung.
        let fresh = match self.after_reset {
            Some(fresh) if fresh >= self.most - self.most / 20 => fresh,
            None if !has_waited => limit.unwrap_or(u64::MAX),
            _ => 0,
        };
        let step = SECOND.max((heard - sent) * 2);
        let steps = since_reset.div_duration_f64(step) as u32;
        let scouts = need.saturating_mul(u64::from(steps) + 1).min(limit.unwrap_or(self.most));
        if wanted <= remaining.max(fresh).max(scouts).max(need) {
            return Duration::ZERO;
        }
        step.saturating_mul(steps.saturating_add(1)).saturating_sub(since_reset).max(SECOND / 1_000)
    }

    /// A call has ended, and its answer did not say what it took.
    pub(super) fn deduct(&mut self, amount: u64) {
        self.last.quota.remaining = self.quota().remaining.saturating_sub(amount);
    }

    /// Answers come in any order. Of two whose order at the server is in doubt, the lower is believed.
    pub(super) fn hear(&mut self, new: Reading) {
        self.note_what_resets_bring(&new);
        let old = self.last;
        let is_later = new.number > old.last_sent || new.sent > old.sent + REORDERING;
        let is_lower =
            new.heard >= self.resets_at || new.quota.remaining as f64 <= self.level(new.heard);
        if !is_later && (new.sent + REORDERING < old.sent || !is_lower) {
            return;
        }
        let Quota { remaining, reset, .. } = new.quota;
        // Readings of one window round its end up in different ways, and the earliest is the truest.
        let is_same_end = remaining < old.quota.remaining
            && new.took.is_some()
            && [reset, old.quota.reset].iter().all(|it| !it.is_zero() && it.subsec_nanos() == 0)
            && new.heard < self.resets_at
            && (self.resets_at..self.resets_at + SECOND).contains(&new.resets_at());
        if !is_same_end {
            self.resets_at = new.resets_at();
        }
        let is_new_window =
            remaining > old.quota.remaining.max(self.most / 2) && reset > old.quota.reset;
        if remaining >= self.fullest.remaining || is_new_window || new.took.is_none() {
            self.fullest = new.quota;
        }
        // A window's reset only comes nearer. A bucket's moves away as it is drawn on, and brings back
        // at least what has been drawn.
        let is_bucket =
            !self.fullest.reset.is_zero() && reset > self.fullest.reset + (new.heard - new.sent);
        let drawn = (self.fullest.remaining - remaining) as f64;
        self.refill = if is_bucket { drawn / reset.as_secs_f64() } else { 0.0 };
        // Its fullest reading, if exact, shows the same rate. Otherwise these resets are only for the next call.
        if self.fullest.reset.subsec_nanos() > 0 {
            let lacked = self.most.saturating_sub(self.fullest.remaining) as f64 + 1.0;
            self.refill = self.refill.min(lacked / self.fullest.reset.as_secs_f64());
        }
        self.last = new;
    }

    fn note_what_resets_bring(&mut self, new: &Reading) {
        self.most = self.most.max(new.before()).min(new.quota.limit.unwrap_or(u64::MAX));
        if new.sent >= self.resets_at {
            let was_awaited = self.quota().remaining <= self.most / 10;
            self.resumed_at =
                (was_awaited && new.sent < self.resets_at + SECOND).then_some(self.resets_at);
            self.after_reset = self.resumed_at.map(|_| 0).or(self.after_reset);
        }
        if self.resumed_at.is_some_and(|at| new.sent >= at) {
            self.after_reset = self.after_reset.max(Some(new.before()));
        }
        // A reset that is due while most is spent may be only the time until the next call fits.
        if new.quota.reset <= new.heard - new.sent
            && (1..self.most / 2).contains(&new.quota.remaining)
        {
            (self.after_reset, self.resumed_at) = (Some(0), None);
        }
    }
}

#[cfg(test)]
mod tests;
