//! An application's downstreams, inbounds and pools, by name.

mod change;
mod plan;
mod pools;
mod reload;
mod watch;

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use seawall_bulkhead::Pool;
use seawall_bulkhead::internal::{Id, PoolSizes};
use seawall_core::ConfigError;
use seawall_core::internal::Listener;
use seawall_core::internal::sync::{Mutex, MutexGuard};

pub use self::change::Change;
use self::change::InEffect;
use self::plan::{Plan, Start};
pub use self::watch::Watch;
use crate::config::table_name;
use crate::downstream::Settings;
use crate::fleet::FleetLink;
use crate::inbound::InboundSettings;
use crate::journal::{Events, Observation};
use crate::{Config, Downstream, DownstreamBuilder, Inbound, LoadError};

/// Downstreams, inbounds and pools by name, which a [`Config`] can change while they run. Clones share them.
///
/// ```
/// use seawall::{Config, Downstream, Registry};
///
/// let built_in = [Downstream::builder("maps").limit(60)];
/// let registry = Registry::from_config_over(&Config::default(), built_in)?;
/// let maps = registry.downstream("maps").unwrap();
///
/// let changes = registry.apply(&"downstream.maps.limit = 30".parse()?)?;
/// assert_eq!(changes[0].to_string(), "downstream.maps.limit: 60 -> 30");
/// assert_eq!(maps.bulkhead().limit(), 30);
/// # Ok::<(), seawall::LoadError>(())
/// ```
#[derive(Clone, Default)]
pub struct Registry(Arc<Inner>);

#[derive(Default)]
struct Inner {
    /// Replaced whole, so that no reader holds a lock while a breaker's listener runs.
    members: Mutex<Arc<Members>>,
    /// Held by whoever is working out the next `members`.
    changing: Mutex<Changing>,
    fleet: Mutex<Option<Weak<dyn FleetLink>>>,
    /// Those that belong to no downstream.
    events: Mutex<Events>,
}

#[derive(Default)]
struct Changing {
    /// The fingerprint of the last config.
    applied: Option<u64>,
    /// Every downstream that joins gets these.
    listeners: Vec<Listener<Observation>>,
}

impl Changing {
    fn welcome(&self, downstream: &Downstream) {
        self.listeners.iter().for_each(|listener| downstream.listen(Arc::clone(listener)));
    }
}

#[derive(Clone, Default)]
struct Members {
    /// Each with the settings that its code gave it, if it was not made by a config.
    downstreams: BTreeMap<String, (Downstream, Option<Box<Settings>>)>,
    pools: BTreeMap<String, (Pool, Option<PoolSizes>)>,
    inbounds: BTreeMap<String, (Inbound, Option<Box<InboundSettings>>)>,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// A registry with the downstreams, inbounds and pools that `config` names.
    ///
    /// # Errors
    ///
    /// If the config's settings are at odds with each other.
    pub fn from_config(config: &Config) -> Result<Self, LoadError> {
        Self::from_config_over(config, [])
    }

    /// Like [`from_config`](Self::from_config), over built-in settings. Each of `built_in` is built
    /// with what the config says of it, or as it is if the config leaves it out.
    ///
    /// # Errors
    ///
    /// If the settings are at odds with each other, or two builders have one name.
    pub fn from_config_over(
        config: &Config,
        built_in: impl IntoIterator<Item = DownstreamBuilder>,
    ) -> Result<Self, LoadError> {
        let start = Start { built_in: built_in.into_iter().collect(), ..Start::default() };
        let registry = Self::new();
        registry.apply_from(config, start).map(|_| registry)
    }

    /// Adds a downstream that was made in code. Later configs change it from the settings that it
    /// has now, and one that leaves it out restores those.
    ///
    /// # Errors
    ///
    /// If the name is taken.
    pub fn add(&self, downstream: &Downstream) -> Result<(), ConfigError> {
        let member = (downstream.clone(), Some(Box::new(downstream.settings())));
        let added = self.add_to(|members| &mut members.downstreams, downstream.name(), member);
        added.map(|changing| changing.welcome(downstream))
    }

    /// Adds a pool that was made in code, as [`add`](Self::add) does a downstream.
    ///
    /// # Errors
    ///
    /// If the name is taken.
    pub fn add_pool(&self, pool: &Pool) -> Result<(), ConfigError> {
        self.add_to(
            |members| &mut members.pools,
            pool.name(),
            (pool.clone(), Some(PoolSizes::of(pool))),
        )
        .map(drop)
    }

    /// Adds an inbound that was made in code, as [`add`](Self::add) does a downstream.
    ///
    /// # Errors
    ///
    /// If the name is taken.
    pub fn add_inbound(&self, inbound: &Inbound) -> Result<(), ConfigError> {
        let member = (inbound.clone(), Some(Box::new(inbound.settings())));
        self.add_to(|members| &mut members.inbounds, inbound.name(), member).map(drop)
    }

    fn add_to<T>(
        &self,
        map: fn(&mut Members) -> &mut BTreeMap<String, T>,
        name: &str,
        member: T,
    ) -> Result<MutexGuard<'_, Changing>, ConfigError> {
        let changing = self.0.changing.lock();
        let mut members = self.0.members.lock();
        let map = map(Arc::make_mut(&mut members));
        ConfigError::require(
            !map.contains_key(name),
            "name",
            name,
            "one that the registry does not have yet",
        )?;
        map.insert(name.to_owned(), member);
        Ok(changing)
    }

    /// Applies `config` to the running downstreams, inbounds and pools, all or nothing, and returns what
    /// changed. They keep their state: an open breaker stays open, and calls keep their permits.
    ///
    /// What the config names for the first time is made. What it no longer names goes back to its
    /// built-in settings, or if it has none, stays as it is. A breaker's listener may run during
    /// this, and must not itself apply a config or add to the registry.
    ///
    /// # Errors
    ///
    /// If the settings are at odds with each other, or would switch a running downstream between a
    /// fixed and an adaptive limit, or between pools.
    pub fn apply(&self, config: &Config) -> Result<Vec<Change>, LoadError> {
        self.reload(config, false)
    }

    /// Returns the changes to each table that has any.
    fn apply_from(
        &self,
        config: &Config,
        start: Start,
    ) -> Result<BTreeMap<String, Vec<Change>>, LoadError> {
        let (mut changing, old) = (self.0.changing.lock(), self.members());
        let (plan, before) = (Plan::new(config, &old, start)?, old.tables());
        let members = Arc::new(plan.carry_out(&old));
        let new =
            members.downstreams.iter().filter(|(name, _)| !old.downstreams.contains_key(*name));
        new.for_each(|(_, (downstream, _))| changing.welcome(downstream));
        changing.applied = Some(config.fingerprint());
        *self.0.members.lock() = Arc::clone(&members);
        Ok(Change::between(&before, &members.tables()))
    }

    /// The downstream of that name.
    pub fn downstream(&self, name: &str) -> Option<Downstream> {
        self.members().downstreams.get(name).map(|(downstream, _)| downstream.clone())
    }

    /// Every downstream, in order of name.
    pub fn downstreams(&self) -> Vec<Downstream> {
        self.members().downstreams.values().map(|(downstream, _)| downstream.clone()).collect()
    }

    /// The inbound of that name.
    pub fn inbound(&self, name: &str) -> Option<Inbound> {
        self.members().inbounds.get(name).map(|(inbound, _)| inbound.clone())
    }

    /// The inbound of that name, which is added with the default settings if there is none yet. So a
    /// config may name it or not.
    pub fn inbound_or_new(&self, name: &str) -> Inbound {
        let _changing = self.0.changing.lock();
        let mut members = self.0.members.lock();
        let entry = Arc::make_mut(&mut members).inbounds.entry(name.to_owned());
        let new = || (Inbound::new(name), Some(Box::default()));
        entry.or_insert_with(new).0.clone()
    }

    /// Every inbound, in order of name.
    pub fn inbounds(&self) -> Vec<Inbound> {
        self.members().inbounds.values().map(|(inbound, _)| inbound.clone()).collect()
    }

    /// The pool of that name.
    pub fn pool(&self, name: &str) -> Option<Pool> {
        self.members().pools.get(name).map(|(pool, _)| pool.clone())
    }

    /// Every pool, in order of name.
    pub fn pools(&self) -> Vec<Pool> {
        self.members().pools.values().map(|(pool, _)| pool.clone()).collect()
    }

    /// The pool that `downstream` is a partition or a guest of, if this has it.
    #[doc(hidden)]
    pub fn pool_of(&self, downstream: &Downstream) -> Option<Pool> {
        let id = Id::of_pool_around(downstream.bulkhead());
        self.members()
            .pools
            .values()
            .map(|(pool, _)| pool)
            .find(|it| Id::of_pool(it) == id)
            .cloned()
    }

    /// Every setting that is in effect, as a config file.
    pub fn to_toml(&self) -> String {
        let mut text = String::new();
        for (name, table) in self.members().tables() {
            let gap = if text.is_empty() { "" } else { "\n" };
            _ = writeln!(text, "{gap}[{name}]");
            table.list().iter().for_each(|(key, value)| _ = writeln!(text, "{key} = {value}"));
        }
        text
    }

    /// False if it is in a fleet already.
    #[doc(hidden)]
    pub fn set_fleet(&self, link: Weak<dyn FleetLink>) -> bool {
        let mut fleet = self.0.fleet.lock();
        fleet.take_if(|link| link.strong_count() == 0);
        Weak::ptr_eq(fleet.get_or_insert_with(|| link.clone()), &link)
    }

    #[doc(hidden)]
    pub fn fleet(&self) -> Option<Arc<dyn FleetLink>> {
        self.0.fleet.lock().as_ref()?.upgrade()
    }

    fn members(&self) -> Arc<Members> {
        Arc::clone(&self.0.members.lock())
    }
}

seawall_core::__debug_by_name!(Registry);

/// As [`Registry::from_config`], with nothing left to chance or to the system's clock.
pub fn simulated_registry(
    config: &Config,
    seed: u64,
    wall_clock: SystemTime,
) -> Result<Registry, LoadError> {
    let (registry, simulated) = (Registry::new(), Some((seed, wall_clock)));
    registry.apply_from(config, Start { simulated, ..Start::default() }).map(|_| registry)
}

impl Members {
    fn pool_names(&self) -> HashMap<Id, &str> {
        self.pools.values().map(|(pool, _)| (Id::of_pool(pool), pool.name())).collect()
    }

    /// The settings in effect, by table.
    fn tables(&self) -> BTreeMap<String, InEffect> {
        let pool_names = self.pool_names();
        let pools = (self.pools.iter()).map(|(name, (pool, _))| {
            (table_name(&["pool", name]), InEffect::Pool(PoolSizes::of(pool)))
        });
        let downstreams = self.downstreams.iter().map(|(name, (downstream, _))| {
            let pool = pool_names.get(&Id::of_pool_around(downstream.bulkhead()));
            let settings = Box::new(downstream.settings_to_list());
            (
                table_name(&["downstream", name]),
                InEffect::Downstream(settings, pool.map(|&it| it.into())),
            )
        });
        let inbounds = self.inbounds.iter().map(|(name, (inbound, _))| {
            (table_name(&["inbound", name]), InEffect::Inbound(Box::new(inbound.settings())))
        });
        downstreams.chain(pools).chain(inbounds).collect()
    }
}
