//! The admission of an attempt whose downstream has a [meter](crate::meter), and the end of its payment.
//!
//! It may wait for rate, then for a permit, and for rate again if that has gone meanwhile. All of those
//! waits together take no longer than the queue allows.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use seawall_bulkhead::internal::{QueueLimits, Waiter, WaiterId};
use seawall_core::Rejected;
use seawall_core::internal::{Alarm, Gate, Notice, WatcherId, deadline_after};
use seawall_core::protocol::Judges;
use tokio::time::Instant;

use super::admit::Admitting;
use super::settings::Terms;
use super::settle::Permits;
use super::unused::Unused;
use super::{Downstream, Parts};
use crate::endpoints::Roster;
use crate::meter::{Ask, Meter, RateSettings, Receipt};

/// A downstream gets its meter when it is first given a rate.
#[derive(Default)]
pub(super) struct Rates {
    meter: OnceLock<Arc<Meter>>,
    shadow: AtomicBool,
}

impl Rates {
    #[inline]
    pub(super) fn meter(&self) -> Option<&Arc<Meter>> {
        self.meter.get()
    }

    pub(super) fn settings(&self) -> RateSettings {
        self.meter().map(|meter| meter.settings()).unwrap_or_default()
    }

    pub(super) fn configure(&self, name: &Arc<str>, settings: RateSettings) {
        if settings != self.settings() {
            self.meter.get_or_init(|| Arc::new(Meter::new(Arc::clone(name)))).configure(settings);
        }
    }

    pub(super) fn is_shadowing(&self) -> bool {
        self.shadow.load(Relaxed)
    }

    pub(super) fn set_shadow(&self, shadow: bool) {
        self.shadow.store(shadow, Relaxed);
        self.meter().into_iter().for_each(|meter| meter.wake());
    }
}

/// It is empty until the attempt has to wait.
#[derive(Default)]
pub(super) struct Pacing(Option<Box<Turn>>);

struct Turn {
    downstream: Downstream,
    id: WaiterId,
    since: Instant,
    /// The end of all of its waiting.
    until: Option<Instant>,
    alarm: Pin<Box<Alarm>>,
    /// It hears at once if the breaker opens.
    watcher: WatcherId,
    for_permit: Option<Pin<Box<Waiter>>>,
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.downstream.0.meter().leave(self.id);
        self.downstream.0.circuit().unpark(&self.watcher);
    }
}

impl Pacing {
    pub(super) fn waited_since(&self) -> Option<Instant> {
        self.0.as_ref().map(|turn| turn.since)
    }

    /// Ready once `permits` has paid and holds the bulkhead's permit, or only shadow mode lets it through.
    #[inline(never)]
    pub(super) fn poll(
        &mut self,
        permits: &mut Permits,
        (terms, roster): (&Terms, Option<&Roster>),
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        loop {
            let (downstream, ask) = (&permits.downstream, terms.ask(self.id(), roster));
            let parts = &*downstream.0;
            let next = match self.0.as_mut().and_then(|turn| turn.for_permit.take()) {
                Some(waiter) => Admitting::Queued(waiter),
                None => match Admitting::if_stopped(parts, terms, None) {
                    Some(stopped) => stopped,
                    None if parts.meter().is_clear(&ask) || parts.rates.is_shadowing() => {
                        Admitting::enter(parts, terms, self.end_of_queue(parts, terms))
                    }
                    None => {
                        ready!(self.poll_rate(downstream, terms, &ask, cx))?;
                        continue;
                    }
                },
            };
            let slot = match next {
                Admitting::Ready(slot) => slot,
                Admitting::Rejected(rejected) => return Poll::Ready(Err(rejected)),
                Admitting::Joined(Some(mut waiter)) | Admitting::Queued(mut waiter) => {
                    let polled = waiter.as_mut().poll(cx);
                    let Poll::Ready(slot) = polled else {
                        self.wait_for_permit(downstream, terms, waiter);
                        return Poll::Pending;
                    };
                    slot?
                }
                _ => return Poll::Ready(Ok(())),
            };
            if permits.pay(terms, &ask) {
                permits.slot = Some(slot);
                return Poll::Ready(Ok(()));
            }
            permits.downstream.0.bulkhead.vacate(slot);
        }
    }

    fn id(&self) -> Option<WaiterId> {
        self.0.as_ref().map(|turn| turn.id)
    }

    /// A scope's deadline has a rejection of its own, so the bulkhead is left to watch for that.
    fn end_of_queue(&self, parts: &Parts, terms: &Terms) -> Option<Instant> {
        let until = self.0.as_ref().and_then(|turn| turn.until);
        let is_own = |&until: &_| Some(until) != terms.scope.deadline();
        until.filter(|_| !parts.bulkhead.is_for_server()).filter(is_own).or(terms.deadline)
    }

    fn turn(&mut self, downstream: &Downstream, id: WaiterId, until: Option<Instant>) -> &mut Turn {
        self.0.get_or_insert_with(|| {
            let (downstream, alarm) = (downstream.clone(), Box::pin(Alarm::at(None)));
            let (watcher, for_permit) = Default::default();
            Box::new(Turn {
                downstream,
                id,
                since: Instant::now(),
                until,
                alarm,
                watcher,
                for_permit,
            })
        })
    }

    /// Ready when it should look again.
    fn poll_rate(
        &mut self,
        downstream: &Downstream,
        terms: &Terms,
        ask: &Ask,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Rejected>> {
        let (parts, meter) = (&*downstream.0, downstream.0.meter());
        let (id, length, until) = match &self.0 {
            Some(turn) => (turn.id, None, turn.until),
            None => {
                let queue = parts.queue_for_rate(terms);
                (meter.new_id(), Some(queue.length), terms.end_of_wait(queue))
            }
        };
        let due = meter.sit((id, ask), (length, until), cx.waker())?;
        let turn = self.turn(downstream, id, until);
        parts.circuit().park(&mut turn.watcher, cx.waker());
        // Either may have changed before this was there to be woken.
        if !parts.circuit().is_admitting() || parts.rates.is_shadowing() || due <= Instant::now() {
            return Poll::Ready(Ok(()));
        }
        turn.alarm.set(Alarm::at(Some(due)));
        turn.alarm.as_mut().poll(cx).map(Ok)
    }

    /// It leaves the line for rate. If it has to come back, it goes before those who have not been this far.
    fn wait_for_permit(
        &mut self,
        downstream: &Downstream,
        terms: &Terms,
        waiter: Pin<Box<Waiter>>,
    ) {
        let (parts, meter) = (&*downstream.0, downstream.0.meter());
        let id = self.id().unwrap_or_else(|| meter.new_id());
        let turn = self.turn(downstream, id, terms.end_of_wait(parts.queue_for_rate(terms)));
        meter.leave(turn.id);
        (turn.id.is_new, turn.for_permit) = (false, Some(waiter));
    }
}

impl Parts {
    fn meter(&self) -> &Arc<Meter> {
        self.rates.meter().expect("a meter is never taken away")
    }

    /// The terms of a call whose code gives it a cost.
    #[inline(always)]
    pub(super) fn at_cost(&self, terms: Terms, cost: Option<u64>) -> Terms {
        let Some(cost) = cost else { return terms };
        if self.rates.meter().is_none() {
            self.warn_of(Unused::CostMark);
        }
        Terms { cost, has_cost: true, ..terms }
    }

    /// A server tells its caller to wait, and holds nothing meanwhile.
    fn queue_for_rate(&self, terms: &Terms) -> QueueLimits {
        match self.bulkhead.is_for_server() {
            true => QueueLimits::default(),
            false => self.queue(terms.scope.rank()),
        }
    }
}

impl Terms {
    pub(super) fn ask<'a>(&self, id: Option<WaiterId>, roster: Option<&'a Roster>) -> Ask<'a> {
        Ask { cost: self.cost, priority: self.scope.rank(), id, roster }
    }

    fn end_of_wait(&self, queue: QueueLimits) -> Option<Instant> {
        deadline_after(Instant::now(), queue.wait).into_iter().chain(self.end()).min()
    }
}

impl Permits {
    /// Returns whether the attempt may go.
    pub(super) fn pay(&mut self, terms: &Terms, ask: &Ask) -> bool {
        let parts = &*self.downstream.0;
        let Some(meter) = parts.rates.meter() else { return true };
        let shadow = parts.rates.is_shadowing().then(|| parts.queue_for_rate(terms));
        let Some(Receipt { has_paid_call, bill }) = meter.pay(ask, shadow) else { return false };
        match (terms.has_cost, bill.as_ref().map(|bill| bill.charge.is_some())) {
            (false, Some(true)) => parts.warn_of(Unused::CostRate),
            (true, None) => parts.warn_of(Unused::CostMark),
            _ => {}
        }
        (self.is_metered, self.has_paid_call, *self.bill) = (true, has_paid_call, bill);
        true
    }

    /// Reads what the attempt's result says of the provider's quotas, and gives its response the charge.
    /// Returns the pause, if it was refused for its rate.
    #[inline(never)]
    pub(super) fn hear<R, P: Judges<R>>(
        &mut self,
        protocol: &P,
        result: &mut Result<R, P::Error>,
    ) -> Option<Duration> {
        self.has_gone_out &= protocol.rejection(result).is_none();
        let mut notice = None;
        if let (Ok(response), Some(bill), true) = (result, &*self.bill, self.has_gone_out) {
            if bill.need.is_some() {
                notice = protocol.notice(response);
                if notice.is_none() {
                    self.downstream.0.warn_of(Unused::Headers);
                }
            }
            bill.charge.iter().for_each(|charge| protocol.label(response, || charge.clone()));
        }
        let notice = notice.unwrap_or_default();
        self.close_bill(&notice);
        notice.refusal
    }

    #[inline(never)]
    pub(super) fn close_bill(&mut self, notice: &Notice) {
        self.is_metered = false;
        let notice = self.has_gone_out.then_some(notice);
        let paid_at =
            self.has_paid_call.then(|| self.sent.as_ref().map_or_else(Instant::now, |it| it.at));
        self.downstream.0.meter().close(paid_at, self.bill.as_deref_mut(), notice);
    }
}
