//! `seawall-sim random`.

mod workload;

use seawall::BoxError;

use self::workload::Kind;
use crate::run::{Outcome, play_all};
use crate::score::Score;
use crate::subject::{Limit, Subject};
use crate::{report, scenario};

/// A draw is on target with this goodput and this p99 ratio. One under the last figure has collapsed.
const GOODPUT: f64 = 0.9;
const P99_RATIO: f64 = 2.5;
const COLLAPSED: f64 = 0.7;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The first draw's seed. Each further draw takes the next
    #[arg(long, default_value_t = 1)]
    seed: u32,
    /// How many workloads to draw
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=2_000))]
    draws: u32,
    /// Draw only this kind, instead of each in turn
    #[arg(long)]
    kind: Option<Kind>,
    /// Each instance's bulkhead
    #[arg(long, value_name = "adaptive|none|N", default_value = "adaptive")]
    limit: Limit,
    /// Print the workloads as a scenario file, and do not play them
    #[arg(long, conflicts_with = "json")]
    toml: bool,
    /// Print one line of JSON for each draw, instead of the misses and a summary
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(options: &Options) -> Result<String, BoxError> {
    let seeds = (u64::from(options.seed)..).take(options.draws as usize);
    let text = workload::file(seeds, options.kind);
    if options.toml {
        return Ok(text);
    }
    let suite = scenario::parse(&text).map_err(|(_, problem)| problem)?;
    let adaptive = suite.adaptive.clone();
    let outcomes =
        play_all(&suite, &Subject::Plain { limit: options.limit, adaptive, breaker: false })?;
    if options.json {
        return report::json(&outcomes, false);
    }

    let goodput = |score: &Score| score.goodput.unwrap_or_default();
    let worst = outcomes.iter().map(|it| goodput(&it.score)).fold(f64::INFINITY, f64::min);
    let collapsed = outcomes.iter().filter(|it| goodput(&it.score) < COLLAPSED).count();
    let is_missed = |Outcome { score, .. }: &Outcome<'_>| {
        goodput(score) < GOODPUT || score.p99_ratio.is_none_or(|ratio| ratio > P99_RATIO)
    };
    let missed: Vec<_> = outcomes.into_iter().filter(is_missed).collect();
    let table =
        if missed.is_empty() { String::new() } else { report::table(&missed, false) + "\n" };
    Ok(format!(
        "{table}{} of {} draws have goodput of at least {GOODPUT} and a p99 ratio of at most {P99_RATIO}.\n\
         {collapsed} have goodput under {COLLAPSED}, and the least is {worst:.3}.\n",
        options.draws as usize - missed.len(),
        options.draws,
    ))
}
