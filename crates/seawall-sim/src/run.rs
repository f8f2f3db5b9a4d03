//! `seawall-sim run`.

use std::path::PathBuf;
use std::sync::Mutex;
use std::thread;

use indicatif::{ProgressBar, ProgressStyle};
use seawall::{BoxError, Config, Downstream, Registry};

use crate::scenario::{self, Scenario, Suite};
use crate::score::Score;
use crate::subject::{Limit, Subject};
use crate::timeline::Timeline;
use crate::{chart, engine, report};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// A TOML file of scenarios
    file: PathBuf,
    /// Each instance's bulkhead
    #[arg(long, value_name = "adaptive|none|N", default_value = "adaptive")]
    limit: Limit,
    /// Give each instance the default circuit breaker, and score it
    #[arg(long)]
    breaker: bool,
    /// Take each instance's whole downstream from this config file: its limit, breaker, queue, times
    /// and retries
    #[arg(long, value_name = "FILE", requires = "downstream", conflicts_with = "limit")]
    config: Option<PathBuf>,
    /// The downstream in the config file to simulate
    #[arg(long, value_name = "NAME", requires = "config")]
    downstream: Option<String>,
    /// Draw the first seed's load, limit, latency and breaker state in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Print one line of JSON for each scenario, instead of a table
    #[arg(long)]
    json: bool,
}

/// A scenario's mean score, and its first seed over time.
pub(crate) struct Outcome<'a> {
    pub(crate) scenario: &'a Scenario,
    pub(crate) score: Score,
    pub(crate) timeline: Timeline,
}

pub(crate) fn run(options: &Options) -> Result<String, BoxError> {
    let mut suite = scenario::load(&options.file)?;
    let Options { limit, breaker, .. } = *options;
    let subject = match options.config.as_ref().zip(options.downstream.as_ref()) {
        Some((path, name)) => configured(Config::load(path)?, name, &mut suite)?,
        None => Subject::Plain { limit, adaptive: suite.adaptive.clone(), breaker },
    };

    // Find a bad path before the work, and leave any file that is there as it is till after.
    let cannot_write = |path: &PathBuf, error| format!("cannot write {}: {error}", path.display());
    if let Some(path) = &options.svg {
        std::fs::File::options()
            .create(true)
            .append(true)
            .open(path)
            .map_err(|error| cannot_write(path, error))?;
    }
    let outcomes = play_all(&suite, &subject)?;
    if let Some(path) = &options.svg {
        std::fs::write(path, chart::draw(&outcomes, suite.duration)?)
            .map_err(|error| cannot_write(path, error))?;
    }
    let with_breaker = breaker || options.config.is_some();
    if options.json {
        report::json(&outcomes, with_breaker)
    } else {
        Ok(report::table(&outcomes, with_breaker))
    }
}

/// Also shortens the scenarios' timeouts to the downstream's, since a backend that is slower than
/// either is scored as down.
fn configured(config: Config, name: &str, suite: &mut Suite) -> Result<Subject, BoxError> {
    let registry = Registry::from_config(&config)?;
    let downstream = registry.downstream(name).ok_or_else(|| {
        let all = registry.downstreams();
        let names: Vec<_> = all.iter().map(Downstream::name).collect();
        seawall::internal::brief(format_args!(
            "the config has no downstream {name:?}, only {names:?}"
        ))
    })?;
    let timeout = downstream.snapshot().timeout;
    for phase in suite.scenarios.iter_mut().flat_map(|scenario| &mut scenario.phases) {
        phase.timeout = phase.timeout.min(timeout.as_secs_f64());
    }
    Ok(Subject::Configured { config: Box::new(config), name: name.to_owned() })
}

/// Runs share nothing, so the threads that play them cannot change the result.
pub(crate) fn play_all<'a>(
    suite: &'a Suite,
    subject: &Subject,
) -> Result<Vec<Outcome<'a>>, String> {
    let runs = suite
        .scenarios
        .iter()
        .flat_map(|scenario| suite.seeds.iter().map(move |&seed| (scenario, seed)));
    let style =
        ProgressStyle::with_template("{bar:40} {pos}/{len} runs").expect("a valid template");
    let bar = ProgressBar::new(runs.clone().count() as u64).with_style(style);
    bar.tick();

    let (runs, results) = (Mutex::new(runs.enumerate()), Mutex::new(Vec::new()));
    let next = || runs.lock().expect("taking a run cannot panic").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((index, (scenario, seed))) = next() {
                    let result = engine::simulate(suite, scenario, subject, seed).map(
                        |(score, timeline)| {
                            (score, (index % suite.seeds.len() == 0).then_some(timeline))
                        },
                    );
                    results.lock().expect("adding a result cannot panic").push((index, result));
                    bar.inc(1);
                }
            });
        }
    });
    bar.finish_and_clear();

    let mut results = results.into_inner().expect("adding a result cannot panic");
    results.sort_by_key(|(index, ..)| *index);
    let mut results =
        results.into_iter().map(|(_, result)| result).collect::<Result<Vec<_>, _>>()?;
    let by_scenario = suite.scenarios.iter().zip(results.chunks_mut(suite.seeds.len()));
    let outcome = |(scenario, runs): (_, &mut [(Score, Option<Timeline>)])| Outcome {
        scenario,
        score: Score::mean(&runs.iter().map(|run| run.0).collect::<Vec<_>>()),
        timeline: runs[0].1.take().unwrap_or_default(),
    };
    Ok(by_scenario.map(outcome).collect())
}
