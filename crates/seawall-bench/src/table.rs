//! Samples every subject in turn, so that a noisy moment hits them all, and prints the ratios.

use std::num::NonZeroUsize;

use seawall::BoxError;
use serde::Serialize;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    /// Run only the cases whose names contain this
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
    only: String,
    /// The samples to take of each subject
    #[arg(long, default_value = "41")]
    pub(crate) rounds: NonZeroUsize,
}

/// Something to time. A sample is nanoseconds for each call.
pub(crate) struct Subject {
    pub(crate) name: &'static str,
    pub(crate) sample: Box<dyn FnMut() -> Result<f64, BoxError>>,
    samples: Vec<f64>,
}

impl Subject {
    pub(crate) fn new(
        name: &'static str,
        sample: impl FnMut() -> Result<f64, BoxError> + 'static,
    ) -> Self {
        Self { name, sample: Box::new(sample), samples: Vec::new() }
    }

    fn timing(&self) -> Timing {
        let [low, median_ns, high] = quartiles(self.samples.iter().copied());
        Timing { name: self.name, median_ns, spread: (high - low) / median_ns }
    }

    /// The median of the rounds' ratios, in which a change of the machine's speed cancels out.
    fn ratio_to(&self, other: &Self) -> f64 {
        quartiles(self.samples.iter().zip(&other.samples).map(|(ours, theirs)| ours / theirs))[1]
    }
}

fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarters| values[(values.len() - 1) * quarters / 4])
}

/// A comparison of the first subject with the fastest of the rest.
pub(crate) struct Case {
    pub(crate) name: String,
    /// The highest ratio that passes.
    target: Option<f64>,
    pub(crate) subjects: Box<dyn FnOnce() -> Vec<Subject>>,
}

impl Case {
    pub(crate) fn new(
        name: impl Into<String>,
        target: impl Into<Option<f64>>,
        subjects: impl FnOnce() -> Vec<Subject> + 'static,
    ) -> Self {
        Self { name: name.into(), target: target.into(), subjects: Box::new(subjects) }
    }
}

#[derive(Serialize)]
struct Timing {
    name: &'static str,
    median_ns: f64,
    /// The interquartile range, as a share of the median.
    spread: f64,
}

#[derive(Serialize)]
struct Row {
    case: String,
    ratio: f64,
    target: Option<f64>,
    met: Option<bool>,
    subjects: Vec<Timing>,
}

impl Row {
    fn new(case: String, target: Option<f64>, subjects: Vec<Subject>) -> Self {
        let ratio =
            subjects[1..].iter().map(|it| subjects[0].ratio_to(it)).fold(f64::NAN, f64::max);
        let subjects = subjects.iter().map(Subject::timing).collect();
        Self { case, ratio, target, met: target.map(|most| ratio <= most), subjects }
    }

    fn print(&self, figure: fn(&Timing) -> String) {
        let word = if self.met == Some(false) { "MISSED" } else { "met" };
        let verdict = self.target.map(|most| format!("  at most {most:.2}: {word}"));
        println!("{:<68}{:>6.3}x{}", self.case, self.ratio, verdict.unwrap_or_default());
        self.subjects.iter().for_each(|it| println!("    {:<28}{}", it.name, figure(it)));
    }
}

/// Returns whether every target was met.
pub(crate) fn run(cases: Vec<Case>, options: &Options) -> Result<bool, BoxError> {
    let chosen = cases.into_iter().filter(|case| case.name.contains(&options.only));
    let mut cases: Vec<_> = chosen.map(|it| (it.name, it.target, (it.subjects)())).collect();
    if cases.is_empty() {
        return Err(format!("no case has {:?} in its name", options.only).into());
    }
    // Round zero warms the caches, and is not kept.
    for round in 0..=options.rounds.get() {
        for (case, _, subjects) in &mut cases {
            for turn in 0..subjects.len() {
                let at = (round + turn) % subjects.len();
                let Subject { name, sample, samples } = &mut subjects[at];
                let sample = sample().map_err(|error| format!("{case}, {name}: {error}"))?;
                samples.extend((round > 0).then_some(sample));
            }
        }
    }

    let rows = cases.into_iter().map(|(name, target, subjects)| Row::new(name, target, subjects));
    let rows: Vec<_> = rows.collect();
    if options.json {
        println!("{}", serde_json::to_string_pretty(&rows)?);
    } else {
        println!("Medians and interquartile ranges. A ratio is the first to the fastest other.\n");
        let figure =
            |it: &Timing| format!("{:>10.1} ns  {:>5.1}%", it.median_ns, it.spread * 100.0);
        rows.iter().for_each(|row| row.print(figure));
    }
    Ok(rows.iter().all(|row| row.met != Some(false)))
}

/// As [`run`], for subjects whose samples are counts. Those do not vary, so one of each is enough.
pub(crate) fn count(cases: Vec<Case>) -> Result<bool, BoxError> {
    println!("Instructions for each call. A ratio is the first to the least of the others.\n");
    cases.into_iter().try_fold(true, |all_met, case| {
        let mut subjects = (case.subjects)();
        for Subject { sample, samples, .. } in &mut subjects {
            samples.push(sample()?);
        }
        let row = Row::new(case.name, case.target, subjects);
        row.print(|it| format!("{:>10.0}", it.median_ns));
        Ok(all_met && row.met != Some(false))
    })
}
