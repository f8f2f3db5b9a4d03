//! What an issuer remembers about each call.

use std::mem;
use std::time::Duration;

use super::{Issuer, Time};
use crate::{Outcome, Verdict};

/// What an issuer wants to remember about one call. It is plain data, so that erasing the issuer's
/// type allocates nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    /// The stretch of the issuer's life in which the call was admitted.
    pub period: u32,
    /// A number for this call, if the issuer needs one.
    pub serial: u64,
    /// The calls in flight as this one began, if the issuer learns from its load.
    pub in_flight: usize,
    pub stopwatch: Stopwatch,
    /// Whether the issuer wants to hear of its head, even with no stopwatch running.
    pub awaits_head: bool,
    /// Whether the issuer keeps this call on a list.
    pub listed: bool,
    /// Whether the call has had its verdict.
    pub judged: bool,
}

impl Ticket {
    /// That of a call that its issuer need not hear from.
    pub const NO_VERDICT: Self = Self {
        period: 0,
        serial: 0,
        in_flight: 0,
        stopwatch: Stopwatch::Off,
        awaits_head: false,
        listed: false,
        judged: true,
    };

    /// Tells `issuer` of a good head, if it wants to know.
    #[inline]
    pub fn answered(&mut self, issuer: &(impl Issuer + ?Sized)) {
        if !self.judged && (self.awaits_head || matches!(self.stopwatch, Stopwatch::Running(_))) {
            issuer.answered(self);
        }
    }

    /// Gives `issuer` the call's verdict, unless it has had one.
    #[inline]
    pub fn record(&mut self, issuer: &(impl Issuer + ?Sized), verdict: Verdict) {
        if !mem::replace(&mut self.judged, true) {
            issuer.record(self, verdict);
        }
    }
}

/// A call's time to its head.
#[derive(Clone, Copy, Debug, Default)]
pub enum Stopwatch {
    /// Nobody needs to know, so no clock is read.
    #[default]
    Off,
    Running(Time),
    /// The reading, as the time at which a call that began at zero would have answered.
    Stopped(Time),
}

impl Stopwatch {
    #[inline]
    pub fn read(self, now: Time) -> Duration {
        match self {
            Self::Off => Duration::ZERO,
            Self::Running(start) => now.since(start),
            Self::Stopped(reading) => reading.since(Time::ZERO),
        }
    }

    /// Leaves out `time`, which was not the dependency's.
    pub fn discount(&mut self, time: Duration) {
        if let Self::Running(start) = self {
            *start = *start + time;
        }
    }

    pub fn stop(&mut self, now: Time) {
        *self = Self::Stopped(Time::ZERO + self.read(now));
    }
}

/// A [`Ticket`] in three words, as a guard keeps it. A future is put together and moved one field at a
/// time, so with a ticket's own fields that would be a fifth of a call's instructions.
///
/// `word` lies between the others. Side by side, they are read as one just after they were written as
/// two, and the processor stalls.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct PackedTicket {
    serial: u64,
    /// From the low bits up: a byte of flags, three of calls in flight, and the period.
    word: u64,
    time: Time,
}

const JUDGED: u64 = 1;
const LISTED: u64 = 1 << 1;
const AWAITS_HEAD: u64 = 1 << 2;
const RUNNING: u64 = 1 << 3;
const STOPPED: u64 = 1 << 4;

/// More calls in flight count as this many.
const MOST_IN_FLIGHT: usize = (1 << 24) - 1;

impl From<Ticket> for PackedTicket {
    #[inline(always)]
    fn from(ticket: Ticket) -> Self {
        let (stopwatch, time) = match ticket.stopwatch {
            Stopwatch::Off => (0, Time::ZERO),
            Stopwatch::Running(time) => (RUNNING, time),
            Stopwatch::Stopped(time) => (STOPPED, time),
        };
        let flag = |flag: u64, set: bool| if set { flag } else { 0 };
        let word = u64::from(ticket.period) << u32::BITS
            | (ticket.in_flight.min(MOST_IN_FLIGHT) as u64) << u8::BITS
            | flag(JUDGED, ticket.judged)
            | flag(LISTED, ticket.listed)
            | flag(AWAITS_HEAD, ticket.awaits_head)
            | stopwatch;
        Self { word, serial: ticket.serial, time }
    }
}

impl PackedTicket {
    #[inline]
    pub(super) fn unpack(self) -> Ticket {
        let stopwatch = match self.word & (RUNNING | STOPPED) {
            RUNNING => Stopwatch::Running(self.time),
            STOPPED => Stopwatch::Stopped(self.time),
            _ => Stopwatch::Off,
        };
        Ticket {
            period: self.period(),
            serial: self.serial,
            in_flight: (self.word >> u8::BITS) as usize & MOST_IN_FLIGHT,
            stopwatch,
            awaits_head: self.word & AWAITS_HEAD != 0,
            listed: self.word & LISTED != 0,
            judged: self.word & JUDGED != 0,
        }
    }

    /// As [`Ticket::answered`].
    #[inline]
    pub(super) fn answered(&mut self, issuer: &(impl Issuer + ?Sized)) {
        if self.word & (AWAITS_HEAD | RUNNING) != 0 {
            let mut ticket = self.unpack();
            ticket.answered(issuer);
            *self = ticket.into();
        }
    }

    /// As [`Ticket::record`].
    #[inline]
    pub(super) fn record(&mut self, issuer: &(impl Issuer + ?Sized), verdict: Verdict) {
        let before = mem::replace(self, Self { word: self.word | JUDGED, ..*self });
        if !before.record_quickly(issuer, verdict) {
            issuer.record(&self.unpack(), verdict);
        }
    }

    /// Returns whether that leaves `issuer` with nothing more to hear. The ticket is not marked.
    #[inline(always)]
    pub(super) fn record_quickly(self, issuer: &(impl Issuer + ?Sized), verdict: Verdict) -> bool {
        let is_plain = self.word as u32 == 0 && verdict.outcome() == Outcome::Success;
        (is_plain && issuer.count_success(self.period())) || self.word & JUDGED != 0
    }

    #[inline]
    fn period(self) -> u32 {
        (self.word >> u32::BITS) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_loses_nothing_but_calls_in_flight_beyond_the_most() {
        let time = Time::ZERO + Duration::from_nanos(7);
        for stopwatch in [Stopwatch::Off, Stopwatch::Running(time), Stopwatch::Stopped(time)] {
            for (bits, in_flight) in (0..8).zip([0, 1, 0xff_ffff, 0x100_0000].into_iter().cycle()) {
                let (period, serial) = (u32::MAX - bits, u64::MAX - 1);
                let [awaits_head, listed, judged] = [1, 2, 4].map(|bit| bits & bit != 0);
                let ticket =
                    Ticket { period, serial, in_flight, stopwatch, awaits_head, listed, judged };
                assert_eq!(
                    format!("{:?}", PackedTicket::from(ticket).unpack()),
                    format!("{:?}", Ticket { in_flight: in_flight.min(0xff_ffff), ..ticket })
                );
            }
        }
    }
}
