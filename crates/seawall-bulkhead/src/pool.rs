//! Bulkheads that each have a floor, and share the rest.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use seawall_core::ConfigError;
use seawall_core::internal::sync::Mutex;

use crate::Bulkhead;
use crate::ledger::Ledger;
use crate::limiter::Limiter;

/// Permits divided among partitions: a floor for each, and a shared part that any may borrow.
///
/// A partition always gets its floor at once, whatever the others do. Beyond it, it borrows shared
/// permits up to its ceiling, and repays those first. Idle floors are not lent. Clones share state.
///
/// ```
/// # use seawall_bulkhead::Pool;
/// let pool = Pool::builder("outbound")
///     .partition_with_ceiling("pricing", 40, 80)
///     .partition_with_ceiling("maps", 20, 50)
///     .shared(60)
///     .build()?;
///
/// let maps = pool.bulkhead("maps").unwrap();
/// assert_eq!((maps.limit(), pool.snapshot().limit), (50, 120));
/// # Ok::<(), seawall_core::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct Pool(Arc<Inner>);

struct Inner {
    name: String,
    /// Locked before the ledger, where both are.
    partitions: Mutex<BTreeMap<String, Bulkhead>>,
    ledger: Arc<Mutex<Ledger>>,
}

impl Pool {
    /// Starts a pool with no partitions and nothing shared.
    pub fn builder(name: impl fmt::Display) -> PoolBuilder {
        PoolBuilder { name: name.to_string(), partitions: Vec::new(), shared: 0 }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The partition of that name. Its [`set_limit`](Bulkhead::set_limit) sets its ceiling, and one
    /// below its floor holds it there.
    pub fn bulkhead(&self, partition: &str) -> Option<Bulkhead> {
        self.0.partitions.lock().get(partition).cloned()
    }

    /// The partitions, in order of name. Guests are not among them.
    pub fn partitions(&self) -> Vec<Bulkhead> {
        self.0.partitions.lock().values().cloned().collect()
    }

    /// A new bulkhead with no floor, which borrows up to `ceiling` shared permits.
    ///
    /// The pool keeps no record of a guest, so it is gone when its last clone and call are. Make
    /// them in a [`Keyed`](seawall_core::Keyed), for tenants that are not known in advance.
    pub fn guest(&self, name: impl fmt::Display, ceiling: usize) -> Bulkhead {
        member(&name.to_string(), 0, ceiling, &self.0.ledger)
    }

    /// Changes the shared part under load. A smaller one cancels nothing, and lends nothing until
    /// what is borrowed is below it.
    ///
    /// # Errors
    ///
    /// If the total would overflow.
    pub fn set_shared(&self, shared: usize) -> Result<(), ConfigError> {
        self.change(|sizes| {
            sizes.shared = shared;
            total(shared, sizes.floors(), "shared", shared).map(drop)
        })
    }

    /// Changes a partition's floor under load. Calls above a lower floor count as borrowed.
    ///
    /// A higher floor applies at once. So if it was taken from a part that is still in use, the pool
    /// is above its total until those calls end.
    ///
    /// # Errors
    ///
    /// If there is no such partition, the floor is above its ceiling, or the total would overflow.
    pub fn set_floor(&self, partition: &str, floor: usize) -> Result<(), ConfigError> {
        self.change(|sizes| {
            let unknown =
                || ConfigError::new("partition", partition, "the name of one of the pool's");
            let size = sizes.partitions.get_mut(partition).ok_or_else(unknown)?;
            let within =
                format!("at most the `ceiling` of {partition:?}, which is {}", size.ceiling);
            ConfigError::require(floor <= size.ceiling, "floor", floor, within)?;
            size.floor = floor;
            total(sizes.shared, sizes.floors(), "floor", floor).map(drop)
        })
    }

    /// Its size and use now.
    pub fn snapshot(&self) -> PoolSnapshot {
        let (partitions, ledger) = (self.0.partitions.lock(), self.0.ledger.lock());
        let (shared, borrowed) = (ledger.shared(), ledger.borrowed());
        let floors: usize = partitions.values().map(|partition| partition.0.gauge.floor()).sum();
        let readings = partitions.values().map(|partition| partition.0.gauge.read());
        let on_floors: usize = readings.map(|now| now.in_flight() - now.excess()).sum();
        PoolSnapshot { limit: shared + floors, shared, borrowed, in_flight: on_floors + borrowed }
    }

    pub(crate) fn ledger(&self) -> &Arc<Mutex<Ledger>> {
        &self.0.ledger
    }

    /// Has `edit` change its sizes, and add partitions. They take effect together, or not at all.
    fn change<E>(&self, edit: impl FnOnce(&mut PoolSizes) -> Result<(), E>) -> Result<(), E> {
        let mut partitions = self.0.partitions.lock();
        // The lock on the partitions moves into the closure, so it is released before anyone is woken.
        Ledger::with(&self.0.ledger, move |ledger| {
            let mut sizes = PoolSizes::read(&partitions, ledger);
            edit(&mut sizes)?;
            // Nothing is lent until every floor is in place.
            ledger.set_shared(0);
            for (name, PartitionSize { floor, ceiling }) in sizes.partitions {
                let new = |name: &String| member(name, floor, ceiling, &self.0.ledger);
                let Bulkhead(partition) = partitions.entry(name).or_insert_with_key(new);
                ledger.resize(&partition.gauge, floor, ceiling);
            }
            ledger.set_shared(sizes.shared);
            Ok(())
        })
    }
}

/// A pool's sizes as plain data.
#[derive(Clone, Debug, Default, PartialEq)]
#[allow(missing_docs, reason = "it is public only to `internal`")]
pub struct PoolSizes {
    pub shared: usize,
    pub partitions: BTreeMap<String, PartitionSize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "it is public only to `internal`")]
pub struct PartitionSize {
    pub floor: usize,
    pub ceiling: usize,
}

/// No floor and no ceiling.
impl Default for PartitionSize {
    fn default() -> Self {
        Self { floor: 0, ceiling: usize::MAX }
    }
}

#[allow(missing_docs, reason = "it is public only to `internal`")]
impl PoolSizes {
    pub fn of(pool: &Pool) -> Self {
        Self::read(&pool.0.partitions.lock(), &pool.0.ledger.lock())
    }

    /// It must name every partition that `pool` has.
    pub fn apply_to(self, pool: &Pool) {
        let Ok(()) = pool.change(|sizes| {
            *sizes = self;
            Ok::<_, Infallible>(())
        });
    }

    pub fn build(&self, name: &str) -> Result<Pool, ConfigError> {
        let partitions = self.partitions.clone().into_iter().collect();
        PoolBuilder { name: name.to_owned(), partitions, shared: self.shared }.build()
    }

    fn read(partitions: &BTreeMap<String, Bulkhead>, ledger: &Ledger) -> Self {
        let sizes = partitions.iter().map(|(name, Bulkhead(it))| {
            (name.clone(), PartitionSize { floor: it.gauge.floor(), ceiling: it.gauge.ceiling() })
        });
        Self { shared: ledger.shared(), partitions: sizes.collect() }
    }

    fn floors(&self) -> impl Iterator<Item = usize> {
        self.partitions.values().map(|size| size.floor)
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// A pool at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolSnapshot {
    /// The floors and the shared part together.
    pub limit: usize,
    /// The permits that may be borrowed.
    pub shared: usize,
    /// Those that are.
    pub borrowed: usize,
    /// The calls of every partition and guest.
    pub in_flight: usize,
}

/// Builds a [`Pool`].
#[derive(Clone, Debug)]
#[must_use]
pub struct PoolBuilder {
    name: String,
    partitions: Vec<(String, PartitionSize)>,
    shared: usize,
}

impl PoolBuilder {
    /// Adds a partition with `floor` permits of its own, and no ceiling. If it hangs it takes every
    /// shared permit, so prefer [`partition_with_ceiling`](Self::partition_with_ceiling).
    pub fn partition(self, name: impl fmt::Display, floor: usize) -> Self {
        self.partition_with_ceiling(name, floor, usize::MAX)
    }

    /// Adds a partition with `floor` permits of its own, which holds at most `ceiling` in all.
    pub fn partition_with_ceiling(
        mut self,
        name: impl fmt::Display,
        floor: usize,
        ceiling: usize,
    ) -> Self {
        self.partitions.push((name.to_string(), PartitionSize { floor, ceiling }));
        self
    }

    /// The permits that any partition or guest may borrow. Default: none.
    pub fn shared(self, shared: usize) -> Self {
        Self { shared, ..self }
    }

    /// Builds the pool.
    ///
    /// # Errors
    ///
    /// If two partitions have one name, a ceiling is below its floor, or the total is zero or
    /// overflows.
    pub fn build(self) -> Result<Pool, ConfigError> {
        let some = "at least 1 when no partition has a `floor`, or the pool is empty";
        let floors = self.partitions.iter().map(|(_, size)| size.floor);
        let total = total(self.shared, floors, "shared", self.shared)?;
        ConfigError::require(total > 0, "shared", self.shared, some)?;

        let ledger = Arc::<Mutex<Ledger>>::default();
        ledger.lock().set_shared(self.shared);
        let mut partitions = BTreeMap::new();
        for (name, PartitionSize { floor, ceiling }) in self.partitions {
            let above = format!("at least the `floor` of {name:?}, which is {floor}");
            ConfigError::require(ceiling >= floor, "ceiling", ceiling, above)?;
            let is_new =
                partitions.insert(name.clone(), member(&name, floor, ceiling, &ledger)).is_none();
            ConfigError::require(is_new, "partition", name, "a name that no other partition has")?;
        }
        Ok(Pool(Arc::new(Inner { name: self.name, partitions: Mutex::new(partitions), ledger })))
    }
}

/// An overflow is blamed on `field`, which was given `value`.
fn total(
    shared: usize,
    mut floors: impl Iterator<Item = usize>,
    field: &'static str,
    value: usize,
) -> Result<usize, ConfigError> {
    let fits = || format!("such that every `floor` and `shared` add up to at most {}", usize::MAX);
    floors
        .try_fold(shared, usize::checked_add)
        .ok_or_else(|| ConfigError::new(field, value, fits()))
}

pub(crate) fn member(
    name: &str,
    floor: usize,
    ceiling: usize,
    ledger: &Arc<Mutex<Ledger>>,
) -> Bulkhead {
    Bulkhead(Arc::new(Limiter::new(name.into(), floor, ceiling, Arc::clone(ledger))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ceiling_may_equal_its_floor() {
        let builds = |ceiling| {
            Pool::builder("pool").shared(4).partition_with_ceiling("a", 2, ceiling).build().is_ok()
        };
        assert_eq!([1, 2].map(builds), [false, true]);
    }
}
