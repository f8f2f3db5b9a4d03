//! A downstream's rates: its own [buckets](bucket), its [provider's word](provider), and the [line] for both.
//!
//! An attempt first asks whether it could pay, and pays only once it also has the bulkhead's permit. So a
//! wait for rate holds no permit, and calls that queued for one cannot leave together on old payments.

mod bill;
mod bucket;
mod line;
mod provider;
mod settings;
mod snapshot;
mod state;

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use seawall_bulkhead::internal::{QueueLimits, WaiterId};
use seawall_core::internal::sync::{AtomicU64, Counter, Mutex, Ordering::Relaxed};
use seawall_core::internal::{Activity, deadline_after, defer_wakes};
use seawall_core::{Priority, Rejected};
use tokio::time::Instant;

use self::bill::Account;
pub(crate) use self::bill::{Bill, Receipt};
use self::line::Seat;
pub(crate) use self::provider::{Need, Provider};
pub(crate) use self::settings::RateSettings;
pub use self::snapshot::{BucketSnapshot, RateSnapshot};
use self::state::State;
use crate::endpoints::Roster;

/// A waiter looks this often, for what does not wake it: new endpoints, or one before it that has stalled.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Meter {
    name: Arc<str>,
    /// It is taken before a roster's lock.
    state: Mutex<State>,
    provider: Arc<Provider>,
    waiters: AtomicU64,
    /// The estimates of the charges that can still be settled.
    unsettled: AtomicU64,
    pub(crate) rejected: Counter,
    pub(crate) shadowed: Counter,
}

/// An attempt, as it asks for rate.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub(crate) cost: u64,
    pub(crate) priority: Priority,
    /// Set once it has had to wait.
    pub(crate) id: Option<WaiterId>,
    /// Set if it may go to any of these endpoints.
    pub(crate) roster: Option<&'a Roster>,
}

/// How much of a fleet's rate one instance wants.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// The attempts that have asked for rate since it was built, whether or not they got it.
    pub asked: u64,
    /// Those that are in line.
    pub waiting: usize,
    /// The seconds of the fleet's rate that each uses.
    pub load: f64,
    /// The share that it is using.
    pub share: f64,
    /// Whether the fleet gave it that.
    pub is_granted: bool,
}

impl Ask<'_> {
    fn need(&self) -> Need {
        Need { cost: self.cost, has_waited: self.id.is_some() }
    }
}

impl Meter {
    pub(crate) fn new(name: Arc<str>) -> Self {
        let (state, provider, rejected, shadowed) = Default::default();
        let (waiters, unsettled) = (AtomicU64::new(0), AtomicU64::new(0));
        Self { name, state, provider, waiters, unsettled, rejected, shadowed }
    }

    fn with_state<T>(&self, work: impl FnOnce(&mut State, Instant) -> T) -> T {
        defer_wakes(|| work(&mut self.state.lock(), Instant::now()))
    }

    /// Makes a change that the first waiter may be waiting for.
    fn change(&self, work: impl FnOnce(&mut State, Instant)) {
        self.with_state(|state, now| {
            work(state, now);
            state.seats.wake_first(now);
        });
    }

    pub(crate) fn settings(&self) -> RateSettings {
        self.state.lock().settings
    }

    pub(crate) fn configure(&self, settings: RateSettings) {
        self.change(|state, now| state.configure(settings, now));
    }

    pub(crate) fn wake(&self) {
        self.change(|_, _| {});
    }

    /// `None` unless its rates are a fleet's.
    pub(crate) fn demand(&self) -> Option<Demand> {
        self.state.lock().demand()
    }

    pub(crate) fn grant(&self, share: f64) {
        self.change(|state, now| {
            state.granted = Some(share);
            state.configure(state.settings, now);
        });
    }

    /// The least that `wait` gives for the providers that the attempt could go to.
    fn of_providers(
        &self,
        state: &State,
        ask: &Ask,
        wait: impl Fn(&Provider) -> Duration,
    ) -> Duration {
        match ask.roster {
            _ if !state.settings.follows_headers => Duration::ZERO,
            Some(roster) => roster.least_wait(wait),
            None => wait(&self.provider),
        }
    }

    /// Until it could pay, if it were first.
    fn wait(&self, state: &State, ask: &Ask, now: Instant) -> Duration {
        state.wait(ask.cost, now).max(self.of_providers(state, ask, |it| it.wait(ask.need(), now)))
    }

    fn can_pay(&self, state: &mut State, ask: &Ask, now: Instant) -> bool {
        let id = ask.id.unwrap_or(WaiterId { is_new: true, number: u64::MAX });
        state.seats.is_next(id, ask.priority, now) && self.wait(state, ask, now).is_zero()
    }

    /// Whether it could pay now. This counts as demand, unless it has asked before.
    pub(crate) fn is_clear(&self, ask: &Ask) -> bool {
        self.with_state(|state, now| {
            state.asked += u64::from(ask.id.is_none());
            self.can_pay(state, ask, now)
        })
    }

    /// In shadow mode it always goes. It pays only if it could have waited for its turn in `shadow`'s queue.
    pub(crate) fn pay(self: &Arc<Self>, ask: &Ask, shadow: Option<QueueLimits>) -> Option<Receipt> {
        self.with_state(|state, now| {
            let pays = match shadow {
                Some(queue) => self.wait(state, ask, now) <= state.longest_wait(queue),
                None => self.can_pay(state, ask, now).then_some(true)?,
            };
            if !pays {
                self.shadowed.increment();
            }
            let number = pays.then(|| state.pay(ask.cost, now)).flatten();
            let charge = state.cost.is_some().then(|| Account::open(self, number, ask.cost));
            let need = state.settings.follows_headers.then(|| ask.need());
            let mut bill = (charge.is_some() || need.is_some())
                .then(|| Box::new(Bill { charge, need, flight: None }));
            if ask.roster.is_none() {
                bill.iter_mut().for_each(|bill| bill.address(&self.provider));
            }
            Some(Receipt { has_paid_call: pays && state.calls.is_some(), bill })
        })
    }

    /// Of two waiters with one priority, the one that got its id first is served first.
    pub(crate) fn new_id(&self) -> WaiterId {
        WaiterId { is_new: true, number: self.waiters.fetch_add(1, Relaxed) }
    }

    /// Takes a seat or keeps it, and returns when to look again. A newcomer gives its queue's `length`.
    pub(crate) fn sit(
        &self,
        (id, ask): (WaiterId, &Ask),
        (length, until): (Option<usize>, Option<Instant>),
        waker: &Waker,
    ) -> Result<Instant, Rejected> {
        let mut waker = Some(waker.clone());
        let seated = self.with_state(|state, now| {
            let (wait, ahead) = (self.wait(state, ask, now), state.seats.ahead_of(ask.priority));
            let for_call = state.wait_for_call(if length.is_some() { ahead } else { 0 }, now);
            // Cost may be refunded, an answer may bring more quota, and a fleet may give a larger share.
            let own =
                for_call.max(state.wait_for_cost(ask.cost, self.unsettled.load(Relaxed), now));
            let sure = (self.of_providers(state, ask, |provider| provider.pause(now)))
                .max(if state.share().is_none() { own } else { Duration::ZERO });
            let is_in_time = until.is_none_or(|until| now < until && sure <= until - now);
            if !is_in_time
                || state.seats.is_displaced(id)
                || length.is_some_and(|length| !state.seats.make_room(ask.priority, length))
            {
                return Err((wait.max(for_call), state.settings.calls));
            }
            let due = match state.seats.is_next(id, ask.priority, now) {
                true => deadline_after(now, wait),
                false => state.seats.grace_ends(),
            };
            let due = due.into_iter().chain(until).fold(now + LOOK_EVERY, Ord::min);
            Ok((due, state.seats.sit(id, ask.priority, Seat { waker: waker.take(), due })))
        });
        seated.map(|(due, _last_seat)| due).map_err(|(wait, rate)| {
            self.rejected.increment();
            Rejected::rate_limited(Arc::clone(&self.name), wait, rate.map(|it| it.policy()))
        })
    }

    pub(crate) fn leave(&self, id: WaiterId) {
        let _seat = self.with_state(|state, now| state.seats.leave(id, now));
    }

    /// Evicting a key would refill its buckets, and forget its pause.
    pub(crate) fn activity(&self) -> Activity {
        let (state, now) = (self.state.lock(), Instant::now());
        let is_drawn_on =
            [&state.calls, &state.cost].into_iter().flatten().any(|it| it.lack(now) > 0.0);
        if is_drawn_on || !self.provider.pause(now).is_zero() {
            Activity::Busy
        } else {
            Activity::Idle
        }
    }
}
