//! A provider's word on its quotas, and the calls that it has not yet answered.

mod allowance;
mod pace;

use std::sync::Arc;
use std::time::Duration;

use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Notice, Unit};
use tokio::time::Instant;

use self::allowance::{Allowance, Reading};
use self::pace::Pace;

/// A provider's further quotas are not followed.
const MOST_ALLOWANCES: usize = 8;

/// What an attempt needs of a provider.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub(crate) cost: u64,
    pub(crate) has_waited: bool,
}

/// A downstream has one, and so has each endpoint. Its lock is the last to be taken.
#[derive(Default)]
pub(crate) struct Provider(Mutex<Book>);

#[derive(Default)]
struct Book {
    allowances: Vec<Allowance>,
    paused_until: Option<Instant>,
    pace: Option<Pace>,
    sent: u64,
    unanswered: u64,
    /// It is wide enough for any sum of costs.
    unanswered_cost: u128,
}

/// What `calls` that together cost `cost` take from a quota.
fn amount(unit: Unit, calls: u64, cost: u128) -> u64 {
    match unit {
        Unit::Calls => calls,
        Unit::Cost => cost.try_into().unwrap_or(u64::MAX),
        Unit::Unknown => 0,
    }
}

impl Provider {
    /// Until such an attempt may be sent, unless an answer comes first.
    pub(crate) fn wait(&self, Need { cost, has_waited }: Need, now: Instant) -> Duration {
        let book = self.0.lock();
        let waits = book.allowances.iter().map(|allowance| {
            let unit = allowance.quota().unit;
            let unanswered = amount(unit, book.unanswered, book.unanswered_cost);
            allowance.wait(amount(unit, 1, cost.into()), unanswered, has_waited, now)
        });
        let paced = book.pace.as_ref().map(|pace| pace.wait(has_waited, now));
        waits
            .chain(paced)
            .chain(book.paused_until.map(|until| until - now))
            .max()
            .unwrap_or_default()
    }

    /// For how long nothing at all may be sent.
    pub(crate) fn pause(&self, now: Instant) -> Duration {
        let book = self.0.lock();
        let spent = book.allowances.iter().filter(|it| it.is_spent()).map(Allowance::resets_at);
        spent.chain(book.paused_until).max().map_or(Duration::ZERO, |until| until - now)
    }

    /// The fewest calls that it last said were left, of the quotas that have not reset since.
    pub(crate) fn remaining(&self, now: Instant) -> Option<u64> {
        let book = self.0.lock();
        let quotas = book.allowances.iter().filter(|it| now < it.resets_at()).map(Allowance::quota);
        quotas.filter(|it| it.unit == Unit::Calls).map(|it| it.remaining).min()
    }

    pub(crate) fn send(self: &Arc<Self>, cost: u64, now: Instant) -> Flight {
        let book = &mut *self.0.lock();
        book.pace.iter_mut().for_each(|pace| pace.send(now));
        book.sent += 1;
        book.unanswered += 1;
        book.unanswered_cost += u128::from(cost);
        Flight { provider: Arc::clone(self), number: book.sent, cost, sent: now }
    }
}

/// An attempt that its provider has not answered. It must be ended.
pub(crate) struct Flight {
    provider: Arc<Provider>,
    number: u64,
    cost: u64,
    sent: Instant,
}

impl Flight {
    /// `notice` is `None` if it never went out, and empty if it had no answer.
    pub(super) fn end(self, notice: Option<&Notice>, now: Instant) {
        let Self { provider, number, cost, sent } = self;
        let book = &mut *provider.0.lock();
        book.unanswered -= 1;
        book.unanswered_cost -= u128::from(cost);
        let Some(notice @ Notice { quotas, refusal, is_complete }) = notice else { return };
        book.paused_until = book.paused_until.max(refusal.map(|pause| now + pause));

        if refusal.is_some() || !quotas.is_empty() {
            let (last, told) = (book.pace.take(), refusal.zip(notice.spent_policy()));
            book.pace = told.map(|(pause, policy)| Pace::after(last, policy, now + pause));
        }

        // A server may list only the quota that is nearest to running out.
        book.allowances.retain_mut(|it| {
            let is_over = *is_complete && sent >= it.resets_at();
            if quotas.is_empty() {
                it.deduct(amount(it.quota().unit, 1, cost.into()));
            }
            quotas.iter().any(|quota| quota.id == it.quota().id)
                || !is_over && (quotas.is_empty() || it.quota().remaining == 0)
        });
        for &quota in quotas {
            let took = refusal.is_none().then(|| amount(quota.unit, 1, cost.into()));
            let reading = Reading { quota, took, sent, heard: now, number, last_sent: book.sent };
            match book.allowances.iter().position(|it| it.quota().id == quota.id) {
                Some(known) => book.allowances[known].hear(reading),
                None if book.allowances.len() == MOST_ALLOWANCES => {}
                None => book.allowances.push(Allowance::new(reading)),
            }
        }
    }
}

#[cfg(test)]
mod tests;
