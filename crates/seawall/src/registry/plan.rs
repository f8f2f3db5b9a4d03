//! Working out all that a config would change, and checking it, before anything is touched.
//!
//! It takes time in proportion to the downstreams, so nothing here searches them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::discriminant;
use std::time::SystemTime;

use seawall_bulkhead::Bulkhead;
use seawall_bulkhead::internal::{Client, Id, PartitionSize, Sizing};

use super::Members;
use super::pools::PoolPlan;
use crate::downstream::Settings;
use crate::inbound::InboundSettings;
use crate::{Config, Downstream, DownstreamBuilder, LoadError};

const CHECKED: &str = "the plan was checked";

/// What only a new registry can be given.
#[derive(Default)]
pub(super) struct Start {
    pub(super) built_in: Vec<DownstreamBuilder>,
    pub(super) simulated: Option<(u64, SystemTime)>,
}

pub(super) struct Plan {
    pools: BTreeMap<String, PoolPlan>,
    /// Each is freed as its downstream is made.
    downstreams: BTreeMap<String, Box<Step>>,
    /// Those that are to be made or changed.
    inbounds: Vec<(String, InboundSettings)>,
    simulated: Option<(u64, SystemTime)>,
}

struct Step {
    settings: Settings,
    /// Its bulkhead, if that exists and is of the kind that the settings ask for.
    bulkhead: Option<Bulkhead>,
    /// The pool and the partition that are its bulkhead.
    partition: Option<(String, String)>,
    /// Set if it does not exist yet.
    builder: Option<DownstreamBuilder>,
    built_in: Option<Settings>,
}

impl Plan {
    pub(super) fn new(config: &Config, members: &Members, start: Start) -> Result<Self, LoadError> {
        config.check_defaults()?;
        let mut built_in = BTreeMap::new();
        for builder in start.built_in {
            if let Some(twin) = built_in.insert(builder.name().to_owned(), builder) {
                return Err(config.error_at(
                    &["downstream", twin.name()],
                    "two built-in downstreams have this name",
                ));
            }
        }
        let pools = members.pools.keys().chain(config.pool.keys());
        let pool_names = members.pool_names();
        let mut plan = Self {
            pools: pools
                .map(|name| (name.clone(), PoolPlan::new(config, name, members.pools.get(name))))
                .collect(),
            downstreams: BTreeMap::new(),
            inbounds: plan_inbounds(config, members)?,
            simulated: start.simulated,
        };
        let names: BTreeSet<_> = config
            .downstream
            .keys()
            .chain(members.downstreams.keys())
            .chain(built_in.keys())
            .cloned()
            .collect();
        for name in names {
            let step = plan.step(config, members, &pool_names, &name, built_in.remove(&name))?;
            plan.downstreams.insert(name, Box::new(step));
        }
        plan.pools.iter().try_for_each(|(name, pool)| config.check_pool(name, &pool.sizes))?;
        plan.read_ceilings(config)?;
        plan.agree_on_shared_bulkheads(config)?;
        Ok(plan)
    }

    fn step(
        &mut self,
        config: &Config,
        members: &Members,
        pool_names: &HashMap<Id, &str>,
        name: &str,
        builder: Option<DownstreamBuilder>,
    ) -> Result<Step, LoadError> {
        let place = ["downstream", name];
        let refuse = |key, problem: &str| config.error_at(&["downstream", name, key], problem);
        let running = members.downstreams.get(name);
        let from_builder = builder.as_ref().map(DownstreamBuilder::settings).transpose();
        let built_in = from_builder
            .map_err(|error| config.error_at(&place, error))?
            .or(running.and_then(|(_, it)| it.as_deref().copied()));

        let table = config.downstream.get(name);
        let settings = (config.resolve(name, &built_in.unwrap_or_default())?)
            .or(built_in)
            .or_else(|| running.map(|(it, _)| it.settings()))
            .expect("the name came from one of the three");

        let bulkhead = running
            .map(|(it, _)| it.bulkhead())
            .or(builder.as_ref().and_then(DownstreamBuilder::given_bulkhead));
        let current_pool =
            bulkhead.and_then(|bulkhead| pool_names.get(&Id::of_pool_around(bulkhead)).copied());
        let named_pool = table.and_then(|table| table.pool(&config.defaults));
        if let Some(pool) = named_pool.filter(|pool| !self.pools.contains_key(*pool)) {
            return Err(refuse(
                "pool",
                &format!("there is no pool {pool:?}: add a table for it, under `pool`"),
            ));
        }
        if let Some((running, _)) = running {
            let (was, is) = (Sizing::of(running.bulkhead()), settings.sizing);
            let switches_kind = discriminant(&was) != discriminant(&is);
            let pooled = [was, is].iter().any(|sizing| matches!(sizing, Sizing::Pooled(_)));
            if (switches_kind && pooled)
                || named_pool.is_some_and(|pool| Some(pool) != current_pool)
            {
                return Err(refuse(
                    "pool",
                    "a running downstream cannot join, leave or change its pool: restart to apply this",
                ));
            }
            if switches_kind {
                return Err(refuse(
                    "limit",
                    "a running downstream cannot switch between a fixed and an adaptive limit: restart to apply this",
                ));
            }
        }

        let bulkhead =
            bulkhead.filter(|it| discriminant(&Sizing::of(it)) == discriminant(&settings.sizing));
        // A guest is in a pool, and is none of its partitions.
        let partition = match (named_pool.or(current_pool), bulkhead) {
            (Some(pool), Some(own)) if Some(pool) == current_pool => {
                let is_partition = members.pools[pool]
                    .0
                    .bulkhead(own.name())
                    .is_some_and(|it| Id::of(&it) == Id::of(own));
                is_partition.then_some((pool, own.name()))
            }
            (pool, _) => pool.map(|pool| (pool, name)),
        };
        if let Some((pool, partition)) = partition {
            let plan = self.pools.get_mut(pool).expect("every pool has a plan");
            if table.is_none() && built_in.is_none() {
                plan.keep(config, partition);
            } else if table.is_some() {
                plan.set_ceiling(config, partition, name, built_in.as_ref())?;
            }
        }
        let partition = partition.map(|(pool, partition)| (pool.to_owned(), partition.to_owned()));
        let bulkhead = bulkhead.cloned();
        let builder =
            running.is_none().then(|| builder.unwrap_or_else(|| Downstream::builder(name)));
        Ok(Step { settings, bulkhead, partition, builder, built_in })
    }

    /// A partition's ceiling is known only once every downstream has had its say.
    fn read_ceilings(&mut self, config: &Config) -> Result<(), LoadError> {
        for (name, step) in &mut self.downstreams {
            let Some((pool, partition)) = &step.partition else { continue };
            let plan = self.pools.get_mut(pool).expect("every pool has a plan");
            let shared = plan.sizes.shared;
            let PartitionSize { floor, ceiling } = *plan.partition(partition);
            step.settings.sizing = Sizing::Pooled(ceiling);
            let is_configured =
                config.downstream.contains_key(name) || config.pool.contains_key(pool);
            if is_configured && (ceiling == 0 || (floor, shared) == (0, 0)) {
                let fix = format!(
                    "it could never make a call: give the partition {partition:?} a `floor` or the pool some `shared` permits, and a `ceiling` above 0"
                );
                return Err(config.error_at(&["downstream", name, "pool"], fix));
            }
        }
        Ok(())
    }

    /// Downstreams that share a bulkhead all get the limit that the config gives any of them.
    fn agree_on_shared_bulkheads(&mut self, config: &Config) -> Result<(), LoadError> {
        let mut resized = HashMap::new();
        for (name, step) in &self.downstreams {
            let Step { settings, bulkhead, built_in, .. } = &**step;
            let is_resized = built_in.is_some_and(|it| it.sizing != settings.sizing);
            let Some(bulkhead) = bulkhead.as_ref().filter(|_| is_resized) else { continue };
            let (first, sizing) =
                resized.entry(Id::of(bulkhead)).or_insert_with(|| (name.clone(), settings.sizing));
            if *sizing != settings.sizing {
                let problem = format!(
                    "it shares a bulkhead with {name:?}, whose limit differs: leave out one of the two"
                );
                return Err(config.error_at(&["downstream", first, "limit"], problem));
            }
        }
        for Step { settings, bulkhead, .. } in self.downstreams.values_mut().map(Box::as_mut) {
            if let Some((_, sizing)) = bulkhead.as_ref().and_then(|it| resized.get(&Id::of(it))) {
                settings.sizing = *sizing;
            }
        }
        Ok(())
    }

    /// Nothing here can fail.
    pub(super) fn carry_out(self, before: &Members) -> Members {
        let mut members = before.clone();
        for (name, PoolPlan { sizes, .. }) in self.pools {
            let new = |name: &String| (sizes.build(name).expect(CHECKED), None);
            let (pool, _) = members.pools.entry(name).or_insert_with_key(new);
            sizes.apply_to(pool);
        }
        let wall_clock = self.simulated.map_or_else(SystemTime::now, |(_, now)| now);
        for (name, step) in self.downstreams {
            let Step { mut settings, bulkhead, partition, builder, built_in } = *step;
            let Some(builder) = builder else {
                members.downstreams[&name].0.reconfigure(settings);
                continue;
            };
            if let Some((seed, _)) = self.simulated {
                settings.breaker.seed = Some(seed);
                settings.call.retries = settings.call.retries.map(|retries| retries.seed(seed));
            }
            let bulkhead = match (partition, bulkhead, settings.sizing) {
                (Some((pool, partition)), ..) => {
                    members.pools[&pool].0.bulkhead(&partition).expect(CHECKED)
                }
                (_, Some(given), _) => given,
                (.., Sizing::Adaptive(bounds)) => bounds.build(&name, wall_clock),
                (.., Sizing::Fixed(limit) | Sizing::Pooled(limit)) => Bulkhead::new(&name, limit),
            };
            settings.sizing.apply_to(&bulkhead);
            let downstream = builder.build_with(settings, Client::new(bulkhead));
            members.downstreams.insert(name, (downstream, built_in.map(Box::new)));
        }
        for (name, settings) in self.inbounds {
            let (running, new) = (members.inbounds.entry(name), |it: &String| {
                (settings.build(it, wall_clock), None)
            });
            running
                .and_modify(|(inbound, _)| inbound.reconfigure(settings))
                .or_insert_with_key(new);
        }
        members
    }
}

fn plan_inbounds(
    config: &Config,
    members: &Members,
) -> Result<Vec<(String, InboundSettings)>, LoadError> {
    let names: BTreeSet<_> = config.inbound.keys().chain(members.inbounds.keys()).collect();
    let plan = |name: &String| {
        let built_in = members.inbounds.get(name).and_then(|(_, it)| it.as_deref().copied());
        let settings = config.resolve_inbound(name, &built_in.unwrap_or_default());
        settings.map(|it| Some((name.clone(), it.or(built_in)?))).transpose()
    };
    names.into_iter().filter_map(plan).collect()
}
