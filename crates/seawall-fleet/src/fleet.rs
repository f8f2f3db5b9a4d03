//! The task that keeps an instance in step with the store.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall::{ConfigError, Registry};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use crate::JoinError;
use crate::backoff::{LONGEST_WAIT, wait_after};
use crate::link::{Link, Waiter};
use crate::member::Member;
use crate::quorum::Quorum;
use crate::shares::Shares;
use crate::store::{Address, Report, Store, StoreError};

/// How often the local breakers are read. A change there starts a round at once.
const LOOK_EVERY: Duration = Duration::from_millis(100);

/// How often the store is read. With a look, news takes at most half a second.
const ROUND_EVERY: Duration = Duration::from_millis(400);

/// A store that takes longer over a whole round is taken to be gone, and is connected to afresh.
const ROUND_TIMEOUT: Duration = Duration::from_secs(2);

/// After the store has lost reports, the time that the other instances get to send theirs again.
const SETTLING: Duration = LONGEST_WAIT.saturating_add(Duration::from_secs(1));

/// An instance's place in a fleet. Nothing is shared until it is [run](Self::run).
#[must_use = "a fleet does nothing unless it is run"]
pub struct Fleet {
    registry: Registry,
    address: Address,
    quorum: Quorum,
    link: Arc<Link>,
    waiters: mpsc::Receiver<Waiter>,
    members: BTreeMap<String, Member>,
    shares: Shares,
    /// Until then, the counts may be too low.
    unsettled_until: Instant,
}

impl Fleet {
    /// Joins `registry` to the instances that use the same store and `name`. It covers every
    /// downstream, with those that are added later. This does not wait for the store.
    ///
    /// | Store | URL |
    /// | --- | --- |
    /// | One server | `redis://[user:password@]host[:port][/db]` |
    /// | Behind Sentinel | `redis+sentinel://[user:password@]host[:port],…/master[/db]` |
    /// | A Cluster | `redis+cluster://[user:password@]host[:port],…` |
    ///
    /// If the sentinels need a login of their own, add `?sentinel_username=…&sentinel_password=…`.
    ///
    /// # Errors
    ///
    /// If the URL cannot be used, the name is empty, or the registry is in a fleet already.
    pub fn join(registry: &Registry, url: &str, name: &str) -> Result<Self, JoinError> {
        let address = Address::new(url, name)?;
        let (link, waiters) = Link::new();
        let link = Arc::new(link);
        if !registry.set_fleet(Arc::<Link>::downgrade(&link)) {
            return Err(JoinError("the registry is in a fleet already".to_owned()));
        }
        Ok(Self {
            registry: registry.clone(),
            address,
            quorum: Quorum::default(),
            link,
            waiters,
            members: BTreeMap::new(),
            shares: Shares::default(),
            unsettled_until: Instant::now(),
        })
    }

    /// The votes that make this instance try a downstream: `share` of the instances that called it
    /// in the last minute, and `at_least` that many. Default: 0.05 and 2.
    ///
    /// # Errors
    ///
    /// If `share` is not from 0 to 1, or `at_least` is zero.
    pub fn quorum(mut self, share: f64, at_least: u32) -> Result<Self, ConfigError> {
        self.quorum = Quorum::new(share, at_least)?;
        Ok(self)
    }

    /// Keeps in step with the store, and reconnects by itself. It never returns: drop it to leave
    /// the fleet. Overrides and shares of rates then stay as they are, and this instance's votes soon expire.
    pub async fn run(mut self) {
        let (mut store, mut last_noted, mut failures) = (None, None, 0_u32);
        let (mut next_round, mut waiters) = (Instant::now(), Vec::new());
        loop {
            let has_news = self.look();
            if Instant::now() >= next_round || !waiters.is_empty() || (has_news && store.is_some())
            {
                next_round = Instant::now() + ROUND_EVERY;
                let result = timeout(ROUND_TIMEOUT, self.round(&mut store)).await;
                let result = result.unwrap_or(Err(StoreError::Silent));
                failures = if result.is_ok() { 0 } else { failures.saturating_add(1) };
                if failures > 0 {
                    next_round =
                        Instant::now() + wait_after(failures, ROUND_EVERY, fastrand::f64());
                }
                self.note(result.as_ref().err(), &mut last_noted);
                waiters.drain(..).for_each(|waiter: Waiter| _ = waiter.send(result == Ok(true)));
            }
            let wait = LOOK_EVERY.min(next_round.saturating_duration_since(Instant::now()));
            _ = timeout(wait, self.waiters.recv_many(&mut waiters, usize::MAX)).await;
        }
    }

    /// Reads the local downstreams. Returns whether there is something new to tell the store.
    fn look(&mut self) -> bool {
        let (now, mut has_news) = (Instant::now(), false);
        for downstream in self.registry.downstreams() {
            let member = self.members.entry(downstream.name().to_owned());
            has_news |= member.or_insert_with(|| Member::new(downstream)).look(now);
        }
        has_news
    }

    /// Returns whether the store now has every override that this instance has, or a later one.
    /// The connection is put back only if all went well, so a round that is given up closes it.
    async fn round(&mut self, connection: &mut Option<Store>) -> Result<bool, StoreError> {
        // A new connection shows no counts until they include this instance's own report.
        let has_reported = connection.is_some();
        let mut store = match connection.take() {
            Some(store) => store,
            None => self.address.connect().await?,
        };
        let page = store.read(self.members.keys()).await?;
        if page.lost_our_report {
            self.unsettled_until = Instant::now() + SETTLING;
        }
        let is_settled = Instant::now() >= self.unsettled_until;
        let mut all_shared = true;
        for (member, row) in self.members.values_mut().zip(page.rows) {
            all_shared &= member.overrides.reconcile(&mut store, row.order).await?;
            member.hear(row.counts.filter(|_| has_reported), self.quorum, is_settled);
        }
        store
            .report(&Report::of(self.members.iter().map(|(name, it)| (&**name, it.status()))))
            .await?;
        self.shares.renew(&self.registry, &mut store).await?;
        *connection = Some(store);
        Ok(all_shared)
    }

    /// Logs how a round went, if that differs from the `last` one.
    fn note(&self, error: Option<&StoreError>, last: &mut Option<Option<String>>) {
        self.link.set_connected(error.is_none());
        if error.is_some() {
            self.members.values().for_each(Member::forget_view);
        }
        let error = error.map(|error| self.address.describe(error));
        if last.replace(error.clone()).as_ref() == Some(&error) {
            return;
        }
        let (fleet, instance) = (self.address.fleet(), self.address.instance());
        match error {
            None => tracing::info!(?fleet, ?instance, "connected to the fleet's store"),
            Some(error) => {
                tracing::warn!(
                    ?fleet,
                    ?error,
                    "cannot use the fleet's store, so carrying on alone"
                );
            }
        }
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.members.values().for_each(Member::forget_view);
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").field("name", &self.address.fleet()).finish_non_exhaustive()
    }
}
