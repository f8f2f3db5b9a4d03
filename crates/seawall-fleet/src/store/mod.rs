//! The commands. A round with no news is one read, whose size does not depend on the fleet's,
//! and one script if any rate is shared.

mod address;
mod format;
mod servers;

use std::sync::LazyLock;
use std::time::Duration;

use redis::{ErrorKind, FromRedisValue, RedisError, ServerErrorKind, ToRedisArgs};
use seawall::internal::excerpt;
use tokio::time::Instant;

pub(crate) use self::address::Address;
pub(crate) use self::format::{Moment, RateField, Record, Report, Stamp};
use self::servers::Connection;
use crate::quorum::Counts;

/// An instance that has not been heard from for this long is dropped from the counts.
const LEASE: Duration = Duration::from_secs(10);

/// A lease outlasts two renewals that are missed.
const RENEW_EVERY: Duration = Duration::from_secs(3);

static REPORT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("report.lua")));
static REPLACE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("replace.lua")));
static SHARE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("share.lua")));

/// Shares and demands are stored as whole numbers of these parts of a rate.
const PARTS: f64 = 1e6;

/// The `redis` crate's own would load itself on every node of a cluster, and fail while any is down.
struct Script {
    text: &'static str,
    hash: String,
}

impl Script {
    fn new(text: &'static str) -> Self {
        Self { text, hash: redis::Script::new(text).get_hash().to_owned() }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum StoreError {
    Failed(String),
    Silent,
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// One connection to the store.
pub(crate) struct Store {
    connection: Connection,
    keys: [String; 2],
    instance: String,
    /// This instance's report as it was last read or written.
    report: Option<Vec<u8>>,
    renew_at: Instant,
    must_recount: bool,
}

pub(crate) struct Page {
    /// If so, it may have lost the others' too. A new connection assumes that it has.
    pub(crate) lost_our_report: bool,
    pub(crate) rows: Vec<Row>,
}

/// What the store has on one downstream.
pub(crate) struct Row {
    pub(crate) order: Stored,
    /// `None` if they cannot be read.
    pub(crate) counts: Option<Counts>,
}

/// What an instance wants of one rate, and what it has, as shares of the whole.
pub(crate) struct Bid {
    pub(crate) demand: f64,
    pub(crate) held: f64,
    /// Whether it has never been given a share.
    pub(crate) is_new: bool,
}

/// An override's field. One that cannot be read counts as missing.
pub(crate) struct Stored {
    bytes: Vec<u8>,
    pub(crate) record: Option<Record>,
}

impl Stored {
    fn new(bytes: Option<Vec<u8>>) -> Self {
        let bytes = bytes.unwrap_or_default();
        Self { record: Record::read(&bytes), bytes }
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        self.record.is_none() && !self.bytes.is_empty()
    }

    pub(crate) fn stamp(&self) -> Option<&Stamp> {
        self.record.as_ref().map(|record| &record.stamp)
    }
}

impl Store {
    async fn open(
        connection: Connection,
        keys: [String; 2],
        instance: &str,
    ) -> Result<Self, StoreError> {
        let (instance, renew_at) = (instance.to_owned(), Instant::now());
        let mut store =
            Self { connection, keys, instance, report: None, renew_at, must_recount: false };
        // Asked outside a script, a server names the command that it will not run.
        store.now().await?;
        // This mends what would make every read fail. A store that takes no writes may still be
        // read, and the round's own report will meet the same error.
        _ = store.renew("").await;
        Ok(store)
    }

    pub(crate) fn instance(&self) -> &str {
        &self.instance
    }

    pub(crate) async fn now(&mut self) -> Result<Moment, StoreError> {
        let local = Instant::now();
        let (seconds, micros): (u32, u32) = self.connection.query(&redis::cmd("TIME")).await?;
        Ok(Moment {
            store: Duration::from_secs(seconds.into()) + Duration::from_micros(micros.into()),
            local,
        })
    }

    pub(crate) async fn read(
        &mut self,
        names: impl Iterator<Item = &String> + Clone,
    ) -> Result<Page, StoreError> {
        let mut command = redis::cmd("HMGET");
        command.arg(&self.keys[0]).arg(format::report_field(&self.instance));
        for name in names.clone() {
            command.arg(format::override_field(name)).arg(&format::count_fields(name));
        }
        let mut values = self.connection.query::<Vec<Option<Vec<u8>>>>(&command).await?.into_iter();
        let mut next = || values.next().flatten();

        let before = std::mem::replace(&mut self.report, next());
        let rows = names.map(|_| {
            let order = Stored::new(next());
            let [callers, tripped, votes] = [(); 3]
                .map(|()| next().map_or(Some(0), |bytes| serde_json::from_slice(&bytes).ok()));
            let counts = || Some(Counts { callers: callers?, tripped: tripped?, votes: votes? });
            Row { order, counts: counts() }
        });
        let rows: Vec<_> = rows.collect();
        self.must_recount |= rows.iter().any(|row| row.counts.is_none());
        Ok(Page { lost_our_report: before.is_none() || before != self.report, rows })
    }

    /// Writes `record`, or with `None` removes the field, unless that has changed from `expected`.
    /// Returns what it now holds.
    pub(crate) async fn replace(
        &mut self,
        name: &str,
        expected: &Stored,
        record: Option<&Record>,
    ) -> Result<Stored, StoreError> {
        let (field, value) = (format::override_field(name), record.map(Record::write));
        let arguments = (&field, &expected.bytes, value.unwrap_or_default());
        let stored = Stored::new(self.run(&REPLACE, arguments).await?);
        if expected.is_unreadable() {
            self.log_mended(field.as_bytes());
        }
        Ok(stored)
    }

    /// Brings this instance's report up to date and renews its lease, if either is due.
    pub(crate) async fn report(&mut self, Report(report): &Report) -> Result<(), StoreError> {
        let is_new = self.report.as_deref() != Some(report.as_bytes());
        if is_new || self.must_recount || Instant::now() >= self.renew_at {
            self.renew(if is_new { report } else { "" }).await?;
            (self.report, self.renew_at) =
                (Some(report.clone().into_bytes()), Instant::now() + RENEW_EVERY);
        }
        Ok(())
    }

    /// Returns this instance's new share of each rate.
    pub(crate) async fn share(
        &mut self,
        bids: &[(&RateField, Bid)],
    ) -> Result<Vec<f64>, StoreError> {
        let parts = |share: f64| (share.min(PARTS) * PARTS).round().to_string();
        let bids = bids.iter().flat_map(|(RateField(field), Bid { demand, held, is_new })| {
            [field.clone(), parts(*demand), parts(*held), is_new.to_string()]
        });
        let arguments = (self.instance.clone(), bids.collect::<Vec<_>>());
        let shares: Vec<u32> = self.run(&SHARE, arguments).await?;
        Ok(shares.into_iter().map(|share| f64::from(share) / PARTS).collect())
    }

    /// An empty `report` leaves the stored one.
    async fn renew(&mut self, report: &str) -> Result<(), StoreError> {
        loop {
            let (instance, lease) = (self.instance.clone(), LEASE.as_millis() as u64);
            let arguments = (instance, lease, report, std::mem::take(&mut self.must_recount));
            let (skipped, has_more_to_drop, mended): (u64, bool, Vec<Vec<u8>>) =
                self.run(&REPORT, arguments).await?;
            if skipped > 0 {
                tracing::warn!(key = ?self.keys[0], skipped, "skipped reports that cannot be read");
            }
            mended.iter().for_each(|field| self.log_mended(field));
            if !has_more_to_drop {
                return Ok(());
            }
        }
    }

    async fn run<T: FromRedisValue>(
        &mut self,
        script: &Script,
        arguments: impl ToRedisArgs,
    ) -> Result<T, RedisError> {
        let mut command = redis::cmd("EVALSHA");
        command.arg(&script.hash).arg(self.keys.len()).arg(&self.keys).arg(arguments);
        match self.connection.query(&command).await {
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::NoScript) => {
                let mut load = redis::cmd("SCRIPT");
                self.connection.query::<()>(load.arg("LOAD").arg(script.text)).await?;
                self.connection.query(&command).await
            }
            result => result,
        }
    }

    fn log_mended(&self, field: &[u8]) {
        let field = excerpt(String::from_utf8_lossy(field));
        tracing::warn!(key = ?self.keys[0], ?field, "mended a value that was wrong or could not be read");
    }
}
