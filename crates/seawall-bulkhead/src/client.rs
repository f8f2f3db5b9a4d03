//! A bulkhead as one downstream or inbound uses it.

use std::time::Duration;

use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Issuer, Stopwatch, Ticket};
use seawall_core::{Priority, Rejected, Scope};
use tokio::time::Instant;

use crate::codel::{Advice, Codel, SHORT, TARGET, brief_wait};
use crate::lag::{Lag, NOTICEABLE};
use crate::ledger::Ledger;
use crate::limiter::Slot;
use crate::mode::Switch;
use crate::waiter::{Admission, Asking, QueueLimits};
use crate::{Bulkhead, BulkheadSnapshot};

/// One user of a bulkhead, with a shadow mode of its own.
#[derive(Debug)]
pub struct Client {
    bulkhead: Bulkhead,
    shadow: Switch,
    server: Option<Box<Server>>,
}

#[derive(Debug, Default)]
struct Server {
    /// These keep its queue short. Their holder must not take the ledger's lock.
    codel: Mutex<[Codel; Priority::ALL.len()]>,
    lag: Mutex<Lag>,
}

impl Client {
    pub fn new(bulkhead: Bulkhead) -> Self {
        let shadow = bulkhead.0.with_ledger(|_| bulkhead.0.modes.add_client());
        Self { bulkhead, shadow, server: None }
    }

    /// One for the requests that a server takes. The bulkhead must be adaptive.
    pub fn for_server(bulkhead: Bulkhead) -> Self {
        bulkhead.0.adapt(|controller| controller.expect_long_calls());
        let mut client = Self::new(bulkhead);
        client.server = Some(Box::default());
        client
    }

    pub fn is_for_server(&self) -> bool {
        self.server.is_some()
    }

    pub fn bulkhead(&self) -> &Bulkhead {
        &self.bulkhead
    }

    pub fn is_shadowing(&self) -> bool {
        self.bulkhead.0.modes.of(&self.shadow)
    }

    pub fn set_shadow(&self, shadow: bool) {
        self.bulkhead.0.with_ledger(|_| self.bulkhead.0.modes.set_for(&self.shadow, shadow));
    }

    pub fn snapshot(&self) -> BulkheadSnapshot {
        BulkheadSnapshot { shadow: self.is_shadowing(), ..self.bulkhead.snapshot() }
    }

    /// Asks for a permit. `queue` is asked only if none is free.
    #[inline(always)]
    pub fn enter(
        &self,
        scope: &Scope,
        asking: Asking,
        queue: impl FnOnce() -> QueueLimits,
    ) -> Admission {
        if asking != Asking::ForAPlace && self.bulkhead.0.try_take() {
            return Admission::Admitted(Slot::Permit);
        }
        // A copy, so that the caller's can stay in registers.
        self.enter_full(&{ *scope }, asking, queue())
    }

    /// Takes a permit if one is free. Finding none is no rejection, and is not counted.
    pub fn try_enter(&self) -> Option<Slot> {
        self.bulkhead.0.try_take().then_some(Slot::Permit)
    }

    #[inline(never)]
    fn enter_full(&self, scope: &Scope, asking: Asking, queue: QueueLimits) -> Admission {
        let has_room = |ledger: &mut _, queue: &mut _| self.has_room(ledger, queue, scope.rank());
        let shadow = self.is_shadowing();
        Admission::when_full(&self.bulkhead.0, queue, (scope, asking), shadow, has_room)
    }

    /// Under a lasting overload, a server keeps only a few waiters of each priority, and not for long.
    fn has_room(&self, ledger: &mut Ledger, queue: &mut QueueLimits, priority: Priority) -> bool {
        let (limiter, gauge) = (&self.bulkhead.0, &self.bulkhead.0.gauge);
        let Some(Server { codel, .. }) = self.server.as_deref() else { return true };
        let ((baseline, is_probing), now, mut codel) =
            (limiter.progress(), Instant::now(), codel.lock());
        // After a cut nobody is admitted for a moment, and so even a line that the server can bear grows.
        let is_probing = is_probing || gauge.read().excess() > 0;
        let advice = Priority::ALL.map(|each| {
            let advice =
                codel[each as usize].observe(ledger.ahead_of(gauge, each, now), is_probing, now);
            while advice == Advice::Trim
                && ledger.ahead_of(gauge, each, now).waiters > SHORT
                && ledger.shed_chosen(gauge, |line| line.oldest_of(each))
            {}
            advice
        });
        if advice[priority as usize] == Advice::WaitBriefly {
            queue.wait = queue.wait.min(brief_wait(baseline));
        }
        matches!(advice[priority as usize], Advice::Wait | Advice::WaitBriefly)
    }

    /// A server's call has run out of time, or lost its caller.
    #[cold]
    pub fn gave_up(&self, priority: Priority, arrived: Instant) {
        if let Some(Server { codel, .. }) = self.server.as_deref() {
            let (now, behind) = (Instant::now(), &mut codel.lock()[..=priority as usize]);
            behind.iter_mut().for_each(|it| it.note_giving_up(arrived, now));
        }
    }

    /// A server's call has waited this long for its turn in the runtime, with its permit.
    #[inline]
    pub fn was_scheduled_after(&self, wait: Duration, now: Instant) {
        if wait >= NOTICEABLE {
            self.server.iter().for_each(|server| server.lag.lock().note(wait, now));
        }
        if wait >= TARGET {
            self.bulkhead.0.adapt(|controller| controller.note_busy_runtime());
        }
    }

    /// About how long a request may have waited before a server read it.
    pub fn unseen_wait(&self, now: Instant) -> Duration {
        self.server.as_ref().map_or(Duration::ZERO, |server| server.lag.lock().unseen_wait(now))
    }

    /// Fills in the ticket of a call that holds `slot` and is sent now, if the limit learns from it.
    #[inline]
    pub fn start(&self, slot: Slot, ticket: &mut Ticket) {
        if slot == Slot::Permit {
            self.bulkhead.0.start(ticket);
        }
    }

    /// Leaves `time` out of a call's latency, because it was not the dependency's.
    pub fn discount(&self, ticket: &mut Ticket, time: Duration) {
        if let Stopwatch::Running(_) = ticket.stopwatch {
            ticket.stopwatch.discount(time);
            self.bulkhead.0.adapt(|controller| controller.note_upload());
        }
    }

    /// Who hears how the call with such a ticket goes.
    #[inline]
    pub fn issuer(&self) -> &(impl Issuer + use<>) {
        &*self.bulkhead.0
    }

    #[inline]
    pub fn vacate(&self, slot: Slot) {
        self.bulkhead.0.vacate(slot);
    }

    /// Counts and returns the rejection of a call that ran out of time before it could be sent.
    pub fn time_out(&self) -> Rejected {
        self.bulkhead.0.time_out()
    }

    /// The same, if it was its scope's time.
    pub fn expire(&self) -> Rejected {
        self.bulkhead.0.expire()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.bulkhead.0.with_ledger(|_| self.bulkhead.0.modes.remove_client(&self.shadow));
    }
}
