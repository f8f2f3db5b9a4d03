//! Breaks the wires and reloads the config at random, and watches the limits meanwhile.

use std::fmt;
use std::time::Duration;

use seawall::{BoxError, Downstream, Registry};
use tokio::time::{Instant, sleep};

use super::wire::{Condition, Wire};
use crate::backends::Backends;
use crate::protect::Downstreams;

const FAULTS: [Condition; 4] =
    [Condition::Hang, Condition::Reset, Condition::Drip, Condition::Dead];

/// Half of the changes heal a wire. So each is broken half the time, for about 5 s at a stretch.
const LONGEST_STEP: Duration = Duration::from_secs(1);

/// A short run takes shorter steps, so that it still meets every fault.
const FEWEST_STEPS: u32 = 24;

pub(super) struct Chaos {
    registry: Registry,
    dependencies: Vec<Dependency>,
    /// One for each backend.
    wires: Vec<Wire>,
    rng: fastrand::Rng,
    faults: usize,
    reloads: u64,
}

struct Dependency {
    downstream: Downstream,
    times_full: u64,
}

impl Chaos {
    /// Also returns the backends as they are reached through the wires.
    pub(super) fn new(
        downstreams: &Downstreams,
        mut backends: Backends,
        seed: u64,
    ) -> Result<(Self, Backends), BoxError> {
        let mut wires = Vec::new();
        let Backends { recommendations, pricing: [first, second], maps } = &mut backends;
        for backend in [recommendations, first, second, maps] {
            let wire = Wire::lay(backend.address)?;
            backend.address = wire.address();
            wires.push(wire);
        }
        let watch = |it: &Downstream| Dependency { downstream: it.clone(), times_full: 0 };
        let dependencies = downstreams.all().map(watch).into();
        let (registry, rng) = (downstreams.registry.clone(), fastrand::Rng::with_seed(seed));
        Ok((Self { registry, dependencies, wires, rng, faults: 0, reloads: 0 }, backends))
    }

    pub(super) fn set_all(&self, condition: Condition) {
        self.wires.iter().for_each(|wire| wire.set(condition));
    }

    pub(super) async fn play(&mut self, time: Duration) -> Result<(), BoxError> {
        let (end, step) = (Instant::now() + time, LONGEST_STEP.min(time / FEWEST_STEPS));
        while Instant::now() < end {
            let wire = &self.wires[self.rng.usize(..self.wires.len())];
            let breaks = self.rng.bool();
            wire.set(if breaks { FAULTS[self.faults % FAULTS.len()] } else { Condition::Healthy });
            self.faults += usize::from(breaks);
            self.reload()?;
            self.watch_limits(step).await?;
        }
        Ok(())
    }

    fn reload(&mut self) -> Result<(), BoxError> {
        let table = |Dependency { downstream, .. }: &Dependency| {
            format!(
                "[downstream.{}]\nlimit = {}\ntimeout = '{}ms'\nbreaker.window = '{} calls'\nqueue = {}\nretry = {}\n",
                downstream.name(),
                self.rng.usize(10..100),
                self.rng.u32(200..1000),
                [100, 200][self.rng.usize(..2)],
                if self.rng.bool() { "{ length = 50, wait = '50ms' }" } else { "false" },
                self.rng.bool(),
            )
        };
        self.registry.apply(&self.dependencies.iter().map(table).collect::<String>().parse()?)?;
        self.reloads += 1;
        Ok(())
    }

    /// A limit that was just lowered may be exceeded, but only by calls that were there before.
    async fn watch_limits(&mut self, time: Duration) -> Result<(), BoxError> {
        let (end, mut before) = (Instant::now() + time, [usize::MAX; 3]);
        while Instant::now() < end {
            for (dependency, before) in self.dependencies.iter_mut().zip(&mut before) {
                let (name, now) =
                    (dependency.downstream.name(), dependency.downstream.bulkhead().snapshot());
                if now.in_flight > now.limit.max(*before) {
                    return Err(format!("{name} passed its limit: {now:?}").into());
                }
                dependency.times_full +=
                    u64::from(now.in_flight == now.limit && *before < now.limit);
                *before = now.in_flight;
            }
            sleep(Duration::from_millis(1)).await;
        }
        Ok(())
    }
}

impl fmt::Display for Chaos {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Chaos: {} faults and {} reloads.", self.faults, self.reloads)?;
        self.dependencies.iter().try_for_each(|Dependency { downstream, times_full, .. }| {
            let (name, totals) = (downstream.name(), downstream.snapshot().breaker.totals);
            write!(
                f,
                "\n  {name}: {} successes, {} failures, opened {} times, filled {times_full} times.",
                totals.successes, totals.failures, totals.opened
            )
        })
    }
}
