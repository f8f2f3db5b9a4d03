//! Scores as a table, or as lines of JSON.

use seawall::{BoxError, Priority};
use serde::Serialize;

use crate::run::Outcome;
use crate::scenario::Scenario;
use crate::score::{BreakerScore, Score};

pub(crate) fn json(outcomes: &[Outcome<'_>], with_breaker: bool) -> Result<String, BoxError> {
    #[derive(Serialize)]
    struct Line<'a> {
        name: &'a str,
        #[serde(flatten)]
        score: Score,
        #[serde(flatten)]
        breaker: Option<BreakerScore>,
    }

    let line = |&Outcome { scenario, score, .. }: &Outcome<'_>| {
        let line =
            Line { name: &scenario.name, score, breaker: with_breaker.then_some(score.breaker) };
        Ok(serde_json::to_string(&line)? + "\n")
    };
    outcomes.iter().map(line).collect()
}

pub(crate) fn table(outcomes: &[Outcome<'_>], with_breaker: bool) -> String {
    let mut rows =
        vec![["scenario", "goodput", "p99 ratio", "rejected"].map(str::to_owned).to_vec()];
    let more: &[&str] = if with_breaker {
        &["opens after", "doomed", "refused", "back after"]
    } else {
        &["on target"]
    };
    rows[0].extend(more.iter().map(|&title| title.to_owned()));
    let heals = |scenario: &Scenario| scenario.fault().is_some_and(|(_, end)| end.is_some());
    let with_recovery = outcomes.iter().any(|it| heals(it.scenario));
    rows[0].extend(
        ["attempts"].into_iter().chain(with_recovery.then_some("recovered")).map(str::to_owned),
    );
    let served = |score: &Score, priority: Priority| score.served?.0[priority as usize];
    let mut priorities = Priority::ALL.to_vec();
    priorities.retain(|&priority| outcomes.iter().any(|it| served(&it.score, priority).is_some()));
    rows[0].extend(priorities.iter().map(|priority| format!("{} served", priority.as_str())));

    for Outcome { scenario, score, .. } in outcomes {
        let cell = |figure: Option<f64>, digits: usize, unit: &str| {
            figure.map_or("-".to_owned(), |it| format!("{it:.digits$}{unit}"))
        };
        let mut row = vec![
            scenario.name.escape_debug().to_string(),
            cell(score.goodput, 3, ""),
            cell(score.p99_ratio, 2, ""),
            cell(score.rejected.map(|share| share * 100.0), 2, "%"),
        ];
        if with_breaker {
            let BreakerScore { open_s, doomed, refused, back_s } = score.breaker;
            row.extend([
                cell(open_s, 2, " s"),
                cell(doomed, 0, ""),
                cell(refused, 0, ""),
                cell(back_s, 2, " s"),
            ]);
        } else {
            row.push(if score.is_on_target(scenario.healthy) { "yes" } else { "no" }.to_owned());
        }
        row.push(cell(score.attempts, 2, ""));
        row.extend(with_recovery.then(|| match score.recovered_s {
            None if heals(scenario) => "never".to_owned(),
            seconds => cell(seconds, 1, " s"),
        }));
        row.extend(
            priorities.iter().map(|&it| cell(served(score, it).map(|share| share * 100.0), 1, "%")),
        );
        rows.push(row);
    }

    let widths: Vec<_> = (0..rows[0].len())
        .map(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0))
        .collect();
    let line = |row: &Vec<String>| {
        let figures =
            row.iter().zip(&widths).skip(1).map(|(cell, &width)| format!("  {cell:>width$}"));
        format!("{:<1$}{2}\n", row[0], widths[0], figures.collect::<String>())
    };
    rows.iter().map(line).collect()
}
