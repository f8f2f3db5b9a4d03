//! Counts a call's instructions with callgrind. Unlike its time, they hardly vary with the processor.

use std::process::Command;

use seawall::BoxError;

use super::driver::CALLS;
use crate::table::{self, Case, Subject};

/// The cases that are counted, each with the highest ratio that passes.
const CASES: [(&str, Option<f64>); 8] = [
    ("a whole Downstream", None),
    ("closed breaker", Some(1.0)),
    ("bulkhead, admitting", None),
    ("rejection by an open breaker", None),
    ("breaker for one of 100 keys, against no key", None),
    ("bulkhead for one of 100 keys, against no key", None),
    ("100,000 keys against 100: breakers, in turn", Some(1.2)),
    ("100,000 keys against 100: bulkheads, in turn", Some(1.2)),
];

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Take this many samples of one subject, and print nothing. That is what callgrind runs.
    #[arg(long, hide = true, num_args = 3, value_names = ["CASE", "SUBJECT", "SAMPLES"])]
    alone: Vec<String>,
}

pub(crate) fn run(Options { alone }: Options) -> Result<bool, BoxError> {
    super::with_cases(|cases| {
        if let [case, subject, samples] = &alone[..] {
            let case = cases.into_iter().find(|it| it.name == *case).ok_or("no such case")?;
            let found = (case.subjects)().into_iter().find(|it| it.name == subject);
            let mut subject = found.ok_or("no such subject")?;
            return (0..samples.parse()?)
                .try_fold(true, |_, _: u32| (subject.sample)().map(|_| true));
        }
        table::count(cases.into_iter().filter_map(counted).collect())
    })
}

fn counted(case: Case) -> Option<Case> {
    let (name, target) = CASES.into_iter().find(|(name, _)| *name == case.name)?;
    let counted = move |Subject { name: subject, .. }| {
        // The difference leaves out whatever it takes to set the subject up and warm it.
        Subject::new(subject, move || {
            Ok((count(name, subject, "2")? - count(name, subject, "1")?) / f64::from(CALLS))
        })
    };
    Some(Case::new(name, target, move || (case.subjects)().into_iter().map(counted).collect()))
}

fn count(case: &str, subject: &str, samples: &str) -> Result<f64, BoxError> {
    let output = Command::new("valgrind")
        .args(["--tool=callgrind", "--callgrind-out-file=/dev/null"])
        .arg("--toggle-collect=seawall_bench::calls::driver::time")
        .arg(std::env::current_exe()?)
        .args(["instructions", "--alone", case, subject, samples])
        .output()
        .map_err(|error| format!("cannot run valgrind: {error}"))?;
    let report = String::from_utf8_lossy(&output.stderr);
    let total = report.lines().find_map(|line| line.split_once("Collected :"));
    let (_, total) = total.filter(|_| output.status.success()).ok_or(report.as_ref())?;
    Ok(total.trim().parse()?)
}
