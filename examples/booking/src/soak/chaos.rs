//! Breaks the wires, injects faults and reloads the config at random, and watches the limits meanwhile.

use std::fmt::{self, Write};
use std::time::Duration;

use seawall::{BoxError, Downstream, DownstreamTotals, Fault, Priority, Registry};
use tokio::time::{Instant, sleep};

use super::wire::{Condition, Wire};
use crate::backends::Backends;
use crate::protect::{Downstreams, INBOUND};

const FAULTS: [Condition; 4] =
    [Condition::Hang, Condition::Reset, Condition::Drip, Condition::Dead];

/// Half of the changes heal a wire. So each is broken half the time, for about 5 s at a stretch.
const LONGEST_STEP: Duration = Duration::from_secs(1);

/// A short run takes shorter steps, so that it still meets every fault.
const FEWEST_STEPS: u32 = 24;

/// One step in this many injects a fault, which lasts for two.
const STEPS_PER_INJECTION: usize = 4;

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
            if self.rng.usize(..STEPS_PER_INJECTION) == 0 {
                self.inject(step * 2)?;
            }
            self.watch_limits(step).await?;
        }
        Ok(())
    }

    fn inject(&mut self, time: Duration) -> Result<(), BoxError> {
        let fault = Fault::new().delay(Duration::from_millis(self.rng.u64(1..500)));
        let fault = if self.rng.bool() { fault.error() } else { fault };
        let Dependency { downstream, .. } =
            &self.dependencies[self.rng.usize(..self.dependencies.len())];
        Ok(downstream.set_fault(fault.share(self.rng.f64().max(0.1)), time)?)
    }

    /// Each dependency is offered about 1,000 calls a second, and answers in 10 ms.
    fn reload(&mut self) -> Result<(), BoxError> {
        let (rng, mut config) = (&mut self.rng, String::new());
        for Dependency { downstream, .. } in &self.dependencies {
            let (limit, timeout) = (rng.usize(10..100), rng.u32(200..1000));
            let mut one_of = |values: &[&'static str]| values[rng.usize(..values.len())];
            let settings = [
                ("breaker.window", one_of(&["'100 calls'", "'200 calls'"])),
                ("queue", one_of(&["false", "{ length = 50, wait = '50ms' }"])),
                ("retry", one_of(&["false", "true"])),
                ("hedge", one_of(&["false", "true", "{ after = '5ms' }"])),
                ("deadline", one_of(&["'off'", "'600ms'"])),
                ("rate", one_of(&["'off'", "'500 per 100ms'", "'5 per 10ms'"])),
            ];
            writeln!(
                config,
                "[downstream.{}]\nlimit = {limit}\ntimeout = '{timeout}ms'",
                downstream.name()
            )?;
            settings.iter().try_for_each(|(key, value)| writeln!(config, "{key} = {value}"))?;
        }
        writeln!(config, "[inbound.{INBOUND}]\nrate = '{} per 10ms'", rng.u32(8..40))?;
        self.registry.apply(&config.parse()?)?;
        self.reloads += 1;
        Ok(())
    }

    /// A soak proves nothing of a part that it never used.
    pub(super) fn check_that_all_was_used(&self) -> Result<(), BoxError> {
        let all = || self.dependencies.iter().map(|it| &it.downstream);
        let totals = all().fold(DownstreamTotals::default(), |sum, it| sum + it.totals());
        let mut endpoints = all().flat_map(|it| it.snapshot().endpoints).map(|it| it.attempts);
        let own = self.registry.inbound_or_new(INBOUND).snapshot();
        let uses = [
            ("a retry", totals.retries),
            ("a hedge", totals.hedges),
            ("a rate", totals.rejected_rate_limited),
            ("an injected fault", all().map(|it| it.snapshot().faults_injected).sum()),
            ("a second endpoint", endpoints.nth(1).unwrap_or(0)),
            ("a deadline", own.totals().timed_out + own.totals().expired),
            (
                "each priority",
                Priority::ALL.map(|it| own.totals_of(it).served).into_iter().min().unwrap_or(0),
            ),
        ];
        uses.iter()
            .find(|(_, count)| *count == 0)
            .map_or(Ok(()), |(what, _)| Err(format!("it never used {what}").into()))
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
            let (name, totals) = (downstream.name(), downstream.totals());
            write!(
                f,
                "\n  {name}: {} successes, {} failures, {} retries, {} hedges, {} over the rate, {} injected, opened {} times, filled {times_full} times.",
                totals.successes, totals.failures, totals.retries, totals.hedges, totals.rejected_rate_limited, downstream.snapshot().faults_injected, totals.opened
            )
        })
    }
}
