//! Agreeing on a downstream's override. The change with the highest stamp stands, and whoever has
//! it writes it to a store that lacks it.

use std::time::Duration;

use seawall::Downstream;
use seawall::internal::{FleetHooks, OverrideChange, excerpt};

use crate::store::{Moment, Record, Stamp, Store, StoreError, Stored};

/// Writes that may lose a race with another instance before the rest is left to the next round.
const ATTEMPTS: usize = 3;

pub(crate) struct Overrides {
    downstream: Downstream,
    /// The latest change that this instance knows, and the local one that carries it out.
    latest: Option<(Stamp, OverrideChange)>,
}

impl Overrides {
    pub(crate) fn new(downstream: Downstream) -> Self {
        Self { downstream, latest: None }
    }

    pub(crate) fn has_news(&self) -> bool {
        self.unstamped().is_some()
    }

    /// Adopts `stored` or replaces it. False if that is still to do.
    pub(crate) async fn reconcile(
        &mut self,
        store: &mut Store,
        mut stored: Stored,
    ) -> Result<bool, StoreError> {
        for _ in 0..ATTEMPTS {
            let unstamped = self.unstamped();
            if unstamped.is_none() && self.stamp() == stored.stamp() && !stored.is_unreadable() {
                return Ok(true);
            }
            let now = store.now().await?;
            if let Some(change) = unstamped {
                self.latest =
                    Some((self.stamp_for(change, &stored, now, store.instance()), change));
            }
            match (&stored.record, &self.latest) {
                (Some(record), _) if stored.stamp() >= self.stamp() => self.adopt(record, now),
                (_, Some((stamp, change))) => {
                    let record = Record::new(stamp.clone(), change.hold_at(now.local), now);
                    stored = store.replace(self.downstream.name(), &stored, Some(&record)).await?;
                }
                (_, None) => stored = store.replace(self.downstream.name(), &stored, None).await?,
            }
        }
        Ok(!self.has_news() && self.stamp() == stored.stamp())
    }

    fn stamp(&self) -> Option<&Stamp> {
        self.latest.as_ref().map(|(stamp, _)| stamp)
    }

    /// A change that was made here, and that the fleet has not heard of.
    fn unstamped(&self) -> Option<OverrideChange> {
        self.downstream.last_override().filter(|&change| Some(change) != self.last_stamped())
    }

    fn last_stamped(&self) -> Option<OverrideChange> {
        self.latest.as_ref().map(|&(_, change)| change)
    }

    /// The highest version seen plus one puts a change after those that this instance knew of. But
    /// an operator can set an override on one instance and clear it on another that has yet to hear.
    /// So the version is also at least the store's time when the change was made.
    fn stamp_for(
        &self,
        change: OverrideChange,
        stored: &Stored,
        now: Moment,
        instance: &str,
    ) -> Stamp {
        let given = now.store.saturating_sub(now.local.saturating_duration_since(change.at));
        // A version that is ahead of the store's clock does not say when it was made.
        let undated = stored.stamp().filter(|it| u128::from(it.version) > now.store.as_micros());
        Stamp::after(self.stamp().max(undated), given.as_micros() as u64, instance)
    }

    /// Does nothing if a change has been made here meanwhile.
    fn adopt(&mut self, record: &Record, now: Moment) {
        let (hold, expected) = (record.hold_at(now), self.last_stamped());
        let Some(change) = self.downstream.adopt_override(hold, expected) else { return };
        self.latest = Some((record.stamp.clone(), change));

        let (name, by) = (self.downstream.name(), excerpt(&record.stamp.by));
        match hold {
            Some((state, time)) => {
                let lasting = (time != Duration::MAX).then_some(tracing::field::debug(time));
                tracing::warn!(?name, %state, lasting, ?by, "override set by the fleet");
            }
            None if expected.is_some() => {
                tracing::warn!(?name, ?by, "override cleared by the fleet")
            }
            None => {}
        }
    }
}
