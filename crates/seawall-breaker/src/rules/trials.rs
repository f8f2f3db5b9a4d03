//! The calls that a half-open breaker admits, and what their results decide.

use std::time::Duration;

use hashlink::LinkedHashMap;
use seawall_core::internal::Time;

use super::{CallResult, Settings};
use crate::{Cause, Counts};

#[derive(Debug, Default)]
pub(super) struct Trials {
    /// The trials that hold a slot, oldest first, by serial number.
    leases: LinkedHashMap<u64, Lease>,
    counts: Counts,
    /// Whether a closed breaker was told to check. One call decides, since it has seen nothing wrong.
    pub(super) is_probe: bool,
    /// What the last trial took to answer.
    pub(super) latency: Duration,
}

#[derive(Debug)]
struct Lease {
    began: Time,
    /// What the trial will count as if its body outlasts the lease.
    streaming: Option<CallResult>,
}

impl Trials {
    pub(super) fn probe() -> Self {
        Self { is_probe: true, ..Self::default() }
    }

    fn needed(&self, settings: &Settings) -> u64 {
        if self.is_probe { 1 } else { settings.trial_calls.into() }
    }

    pub(super) fn counts(&self) -> Counts {
        self.counts
    }

    pub(super) fn has_room(&self, settings: &Settings) -> bool {
        self.leases.len() as u64 + self.counts.calls < self.needed(settings)
    }

    pub(super) fn begin(&mut self, serial: u64, now: Time) {
        self.leases.insert(serial, Lease { began: now, streaming: None });
    }

    /// Notes a good head. False if the trial's lease has already ended.
    pub(super) fn answered(&mut self, serial: u64, result: CallResult) -> bool {
        self.leases.get_mut(&serial).map(|lease| lease.streaming = Some(result)).is_some()
    }

    /// Frees a trial's slot. False if its lease has already ended.
    pub(super) fn end(&mut self, serial: u64) -> bool {
        self.leases.remove(&serial).is_some()
    }

    pub(super) fn next_lease_end(&self, settings: &Settings) -> Time {
        self.leases.front().map_or(Time::NEVER, |(_, lease)| lease.began + settings.trial_lease)
    }

    /// Frees the oldest trial's slot, and returns its result if it was streaming a good answer.
    pub(super) fn end_oldest_lease(&mut self) -> Option<CallResult> {
        self.leases.pop_front()?.1.streaming
    }

    pub(super) fn record(&mut self, result: CallResult) {
        let counts = &mut self.counts;
        counts.calls += 1;
        counts.failures += u64::from(result.failed);
        counts.slow += u64::from(result.slow);
        counts.consecutive = if result.failed { counts.consecutive + 1 } else { 0 };
    }

    /// Failure is decided as soon as it is certain, to spare the dependency. Passing takes every
    /// result.
    pub(super) fn decision(&self, settings: &Settings) -> Option<Cause> {
        let (trip, needed) = (&settings.trip, self.needed(settings));
        let failed = match trip.failure_rate {
            Some(_) => trip.broken_rate(self.counts, self.counts.calls.max(needed)).is_some(),
            None => self.counts.failures > 0,
        };
        if failed || trip.is_streak(self.counts) {
            Some(Cause::TrialsFailed)
        } else {
            (self.counts.calls >= needed).then_some(Cause::TrialsPassed)
        }
    }
}
