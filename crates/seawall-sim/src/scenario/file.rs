//! Reading a scenario file.

use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use seawall::internal::{brief, excerpt};
use seawall::{BoxError, Bulkhead};
use serde::Deserialize;
use serde::de::{Deserializer, Error as _};
use toml::Spanned;

use super::number::{
    Burst, Factor, Fraction, Limit, Limiters, Millis, Rate, Retries, Seconds, Sigma, SomeMillis,
    Workers,
};
use super::{Backend, MAX_CALLS, MAX_OPEN_CALLS, Phase, Priorities, Scenario, Suite};

const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_SEEDS: usize = 100;
const DEFAULT_COSTLY_FACTOR: f64 = 10.0;

/// In seconds. Rates over less would overflow.
const SHORTEST_RUN: f64 = 0.001;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    duration_s: Spanned<Seconds>,
    #[serde(default)]
    warmup_s: Seconds,
    seeds: Option<Spanned<Vec<u64>>>,
    initial_limit: Option<Spanned<Limit>>,
    min_limit: Option<Spanned<Limit>>,
    max_limit: Option<Spanned<Limit>>,
    scenario: Spanned<Vec<ScenarioTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScenarioTable {
    name: Spanned<String>,
    #[serde(rename = "description")]
    _description: Option<String>,
    #[serde(default)]
    healthy: bool,
    limiters: Option<Limiters>,
    #[serde(default)]
    clock_skew_ms: Millis,
    #[serde(default)]
    retries: Retries,
    arrivals_per_s: Rate,
    timeout_ms: SomeMillis,
    #[serde(default)]
    backend: Backend,
    workers: Workers,
    service_median_ms: SomeMillis,
    #[serde(default)]
    service_sigma: Sigma,
    #[serde(default)]
    extra_delay_ms: Millis,
    #[serde(default)]
    error_rate: Fraction,
    burst: Option<Burst>,
    costly_share: Option<Fraction>,
    costly_factor: Option<Factor>,
    contention: Option<Fraction>,
    active_limiters: Option<Limiters>,
    priorities: Option<Priorities>,
    #[serde(default)]
    phase: Vec<PhaseTable>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PhaseTable {
    at_s: Seconds,
    arrivals_per_s: Option<Rate>,
    timeout_ms: Option<SomeMillis>,
    backend: Option<Backend>,
    workers: Option<Workers>,
    service_median_ms: Option<SomeMillis>,
    service_sigma: Option<Sigma>,
    extra_delay_ms: Option<Millis>,
    error_rate: Option<Fraction>,
    burst: Option<Burst>,
    costly_share: Option<Fraction>,
    costly_factor: Option<Factor>,
    contention: Option<Fraction>,
    active_limiters: Option<Limiters>,
    priorities: Option<Priorities>,
}

impl<'de> Deserialize<'de> for Backend {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let text = String::deserialize(input)?;
        match text.trim().to_lowercase().replace(['-', ' '], "_").as_str() {
            "normal" => Ok(Self::Normal),
            "fail_fast" => Ok(Self::FailFast),
            "hang" => Ok(Self::Hang),
            _ => Err(D::Error::unknown_variant(&text, &["normal", "fail_fast", "hang"])),
        }
    }
}

/// What is wrong, and where in the text.
type Problem = (Range<usize>, String);

pub(crate) fn load(path: &Path) -> Result<Suite, BoxError> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| format!("cannot read {} as UTF-8 text: {error}", path.display()))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{} is larger than 1 MiB", path.display()).into());
    }
    parse(&text).map_err(|(span, problem)| {
        let number = text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let line = text.lines().nth(number).unwrap_or_default().trim();
        let (problem, line) = (brief(problem), excerpt(line.replace('\t', " ")));
        format!("{}, line {}: {problem}\n    {line}", path.display(), number + 1).into()
    })
}

pub(crate) fn parse(text: &str) -> Result<Suite, Problem> {
    let file: File = toml::from_str(text)
        .map_err(|error| (error.span().unwrap_or_default(), error.message().to_owned()))?;
    let (duration, warmup) = (file.duration_s.get_ref().0, file.warmup_s.0);
    require(warmup + SHORTEST_RUN <= duration, &file.duration_s, || {
        format!(
            "`duration_s` must be above `warmup_s`, which is {warmup}, by {SHORTEST_RUN} or more"
        )
    })?;
    let seeds = file.seeds.clone().unwrap_or(Spanned::new(0..0, vec![1]));
    let runs = seeds.get_ref().len();
    require((1..=MAX_SEEDS).contains(&runs), &seeds, || {
        format!("`seeds` must have from 1 to {MAX_SEEDS} numbers")
    })?;
    require(!file.scenario.get_ref().is_empty(), &file.scenario, || {
        "there must be a `[[scenario]]`".to_owned()
    })?;
    let adaptive = adaptive(&file)?;

    let (mut scenarios, mut names) = (Vec::new(), HashSet::new());
    for table in file.scenario.into_inner() {
        let name = table.name.clone();
        require(names.insert(name.get_ref().clone()), &name, || {
            "`name` must differ from every other scenario's".to_owned()
        })?;
        let scenario = table.resolve(duration);
        check_size(&scenario, duration, runs).map_err(|problem| (name.span(), problem))?;
        scenarios.push(scenario);
    }
    Ok(Suite { duration, warmup, seeds: seeds.into_inner(), adaptive, scenarios })
}

fn require<T>(
    holds: bool,
    place: &Spanned<T>,
    problem: impl FnOnce() -> String,
) -> Result<(), Problem> {
    if holds { Ok(()) } else { Err((place.span(), problem())) }
}

fn adaptive(file: &File) -> Result<seawall::AdaptiveBuilder, Problem> {
    let value = |limit: &Spanned<Limit>| limit.get_ref().0 as usize;
    let builder = Bulkhead::adaptive_builder("simulated");
    let builder =
        file.initial_limit.iter().fold(builder, |it, limit| it.initial_limit(value(limit)));
    let builder = file.min_limit.iter().fold(builder, |it, limit| it.min_limit(value(limit)));
    let builder = file.max_limit.iter().fold(builder, |it, limit| it.max_limit(value(limit)));
    builder.clone().build().map(|_| builder).map_err(|error| {
        let place =
            if error.field() == "initial_limit" { &file.initial_limit } else { &file.min_limit };
        (place.as_ref().map(Spanned::span).unwrap_or_default(), error.to_string())
    })
}

fn check_size(scenario: &Scenario, duration: f64, runs: usize) -> Result<(), String> {
    let tries = f64::from(scenario.retries + 1);
    let calls = tries * scenario.integral(0.0, duration, |phase| phase.arrival_rate);
    let most = |of: fn(&Phase) -> f64| scenario.phases.iter().map(of).fold(0.0, f64::max);
    let open = calls.min(tries * most(|phase| phase.arrival_rate) * most(|phase| phase.timeout));
    let all = calls * runs as f64;
    if all > MAX_CALLS {
        let fix = "lower `arrivals_per_s` or `duration_s`, or use fewer `seeds`";
        return Err(format!(
            "this scenario makes {all:.0} calls, and the limit is {MAX_CALLS}: {fix}"
        ));
    }
    if open > MAX_OPEN_CALLS {
        let fix = "lower `arrivals_per_s` or `timeout_ms`";
        return Err(format!(
            "this scenario can have {open:.0} calls open, and the limit is {MAX_OPEN_CALLS}: {fix}"
        ));
    }
    Ok(())
}

impl ScenarioTable {
    fn resolve(mut self, duration: f64) -> Scenario {
        let mut now = Phase {
            at: 0.0,
            arrival_rate: self.arrivals_per_s.0,
            timeout: self.timeout_ms.0 / 1e3,
            backend: self.backend,
            workers: self.workers.0 as usize,
            service_median: self.service_median_ms.0 / 1e3,
            service_sigma: self.service_sigma.0,
            extra_delay: self.extra_delay_ms.0 / 1e3,
            error_rate: self.error_rate.0,
            burst: self.burst.map_or(1, |it| it.0 as u32),
            costly_share: self.costly_share.map_or(0.0, |it| it.0),
            costly_factor: self.costly_factor.map_or(DEFAULT_COSTLY_FACTOR, |it| it.0),
            contention: self.contention.map_or(0.0, |it| it.0),
            active_limiters: self.active_limiters.map_or(usize::MAX, |it| it.0 as usize),
            priorities: self.priorities,
        };
        let mut phases = vec![now];
        self.phase.sort_by(|a, b| a.at_s.0.total_cmp(&b.at_s.0));
        for change in self.phase.iter().filter(|change| change.at_s.0 < duration) {
            now = change.applied_to(now);
            phases.pop_if(|last| last.at == now.at);
            phases.push(now);
        }
        Scenario {
            name: self.name.into_inner(),
            healthy: self.healthy,
            limiters: self.limiters.map_or(1, |limiters| limiters.0 as usize),
            clock_skew: self.clock_skew_ms.0 / 1e3,
            retries: self.retries.0 as u32,
            phases,
        }
    }
}

impl PhaseTable {
    fn applied_to(&self, before: Phase) -> Phase {
        Phase {
            at: self.at_s.0,
            arrival_rate: self.arrivals_per_s.map_or(before.arrival_rate, |it| it.0),
            timeout: self.timeout_ms.map_or(before.timeout, |it| it.0 / 1e3),
            backend: self.backend.unwrap_or(before.backend),
            workers: self.workers.map_or(before.workers, |it| it.0 as usize),
            service_median: self.service_median_ms.map_or(before.service_median, |it| it.0 / 1e3),
            service_sigma: self.service_sigma.map_or(before.service_sigma, |it| it.0),
            extra_delay: self.extra_delay_ms.map_or(before.extra_delay, |it| it.0 / 1e3),
            error_rate: self.error_rate.map_or(before.error_rate, |it| it.0),
            burst: self.burst.map_or(before.burst, |it| it.0 as u32),
            costly_share: self.costly_share.map_or(before.costly_share, |it| it.0),
            costly_factor: self.costly_factor.map_or(before.costly_factor, |it| it.0),
            contention: self.contention.map_or(before.contention, |it| it.0),
            active_limiters: self
                .active_limiters
                .map_or(before.active_limiters, |it| it.0 as usize),
            priorities: self.priorities.or(before.priorities),
        }
    }
}
