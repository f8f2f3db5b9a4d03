//! Which keys of a downstream have series of their own, and what each series counts.
//!
//! Each count is in exactly one series: its key's, if the key has one at the scrape that first sees
//! the count, and otherwise the downstream's. When a key's series ends, the downstream's takes over
//! its counts. So no series falls, and together they are the downstream's totals.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use seawall::internal::{KeyReading, Reading};
use seawall::{DownstreamSnapshot, DownstreamTotals, State};
use tokio::time::Instant;

/// The most keys of one downstream that are named, in metrics or in JSON.
pub const MAX_NAMED_KEYS: usize = 100;

/// As far back as any alert looks.
const TROUBLED_FOR: Duration = Duration::from_secs(15 * 60);

/// What the series of a downstream or of one of its keys show.
pub(crate) struct Series<'a> {
    pub(crate) key: Option<&'a str>,
    pub(crate) now: &'a DownstreamSnapshot,
    pub(crate) totals: DownstreamTotals,
}

impl<'a> Series<'a> {
    /// The downstream's own, with all of its keys' counts.
    pub(crate) fn whole(reading: &'a Reading) -> Self {
        Self { key: None, now: &reading.own, totals: reading.totals }
    }
}

/// What the last scrape saw of one downstream's keys.
#[derive(Debug, Default)]
pub(crate) struct Scraped {
    keys: HashMap<u64, Seen>,
    series: HashMap<String, DownstreamTotals>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Seen {
    totals: DownstreamTotals,
    troubled_until: Option<Instant>,
}

impl Scraped {
    /// The series for `reading`, which must be later than the last. The downstream's come first.
    pub(crate) fn advance<'a>(&mut self, reading: &'a Reading) -> Vec<Series<'a>> {
        let (before, now) = (std::mem::take(self), Instant::now());
        let mut new_counts = HashMap::<&str, DownstreamTotals>::new();
        for key in &reading.keys {
            let seen = before.keys.get(&key.id).copied().unwrap_or_default();
            let new = key.totals - seen.totals;
            let troubled_until =
                is_trouble(&new).then(|| now + TROUBLED_FOR).or(seen.troubled_until);
            self.keys.insert(key.id, Seen { totals: key.totals, troubled_until });
            let sum = new_counts.entry(&key.name).or_default();
            *sum = *sum + new;
        }

        // To Prometheus, an empty label is no label, which would make it the downstream's own series.
        let mut keys: Vec<&KeyReading> =
            reading.keys.iter().filter(|it| !it.name.is_empty()).collect();
        keys.sort_by_cached_key(|key| {
            let is_troubled = self.keys[&key.id].troubled_until > Some(now);
            let has_series = before.series.contains_key(&key.name);
            Reverse((key.own.breaker.state != State::Closed, is_troubled, has_series))
        });
        // Two keys can print alike. They share their counters, and the first gives the gauges.
        let mut named = HashSet::new();
        let keys = keys.into_iter().filter(|key| named.insert(&key.name)).take(MAX_NAMED_KEYS);

        let mut all = vec![Series::whole(reading)];
        for KeyReading { name, own, .. } in keys {
            let totals = before.series.get(name).copied().unwrap_or_default() + new_counts[&**name];
            self.series.insert(name.clone(), totals);
            all[0].totals = all[0].totals - totals;
            all.push(Series { key: Some(name), now: own, totals });
        }
        all
    }
}

/// Whether these counts are of a kind that an alert looks for.
fn is_trouble(new: &DownstreamTotals) -> bool {
    new.opened + new.rejected() > 0 || new.cancelled > new.successes + new.failures
}
