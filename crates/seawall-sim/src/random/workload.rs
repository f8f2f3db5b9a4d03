//! Workloads drawn at random. Each has a disturbance, and then a latency that has changed for good.

use clap::ValueEnum;
use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::{RngExt, SeedableRng};

/// In seconds. Every disturbance ends at the first time, and scoring starts a minute later.
const HEALED_AT: f64 = 60.0;
const SCORED_FROM: f64 = HEALED_AT + 60.0;
const DURATION: f64 = SCORED_FROM + 120.0;

/// What a workload has besides its disturbance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Kind {
    /// Nothing
    Plain,
    /// Calls arrive in bursts of up to half as many as there are workers
    Bursts,
    /// From 2% to 20% of the calls take 3 to 20 times as long
    Mixed,
    /// The workers slow down as the queue grows
    Contention,
    /// From 2 to 8 instances, of which some get their first call after the disturbance
    Late,
    /// From 20% to 90% of the calls go on failing, whatever the load
    Flaky,
}

/// A scenario file with one workload for each seed.
pub(super) fn file(seeds: impl Iterator<Item = u64>, kind: Option<Kind>) -> String {
    let kinds = Kind::value_variants();
    let draw = |seed| draw(seed, kind.unwrap_or(kinds[seed as usize % kinds.len()]));
    let head = format!("duration_s = {DURATION}\nwarmup_s = {SCORED_FROM}\n");
    seeds.map(draw).fold(head, |text, table| text + &table)
}

fn draw(seed: u64, kind: Kind) -> String {
    let mut rng = Rng::seed_from_u64(seed);
    // Each doubling is as likely as any other, so that small and slow backends are not rare.
    let mut between = |low: f64, high: f64| low * (high / low).powf(rng.random());
    let workers = between(8.0, 200.0).round();
    let (median_ms, sigma) = (between(10.0, 400.0), between(0.2, 0.8));
    let (load, change) = (between(0.3, 3.0), between(0.5, 8.0));
    let (began, severity) = (HEALED_AT - between(1.0, 20.0), between(2.0, 10.0));
    let (patience, errors) = (between(5.0, 25.0), between(0.2, 0.9));

    let (mut own, mut later, mut cost, mut slowest) = (String::new(), String::new(), 1.0, 1.0);
    match kind {
        Kind::Plain | Kind::Flaky => {}
        Kind::Bursts => own = format!("burst = {:.0}\n", between(2.0, workers / 2.0)),
        Kind::Mixed => {
            let (share, factor) = (between(0.02, 0.2), between(3.0, 20.0));
            (cost, slowest) = (1.0 + share * (factor - 1.0), factor);
            own = format!("costly_share = {share:.3}\ncostly_factor = {factor:.1}\n");
        }
        Kind::Contention => own = format!("contention = {:.3}\n", between(0.02, 0.2)),
        Kind::Late => {
            let (all, at) = (between(2.0, 8.0).round(), between(HEALED_AT, DURATION));
            own = format!("limiters = {all}\nactive_limiters = {}\n", (all / 2.0).floor());
            later = format!("    {{ at_s = {at:.1}, active_limiters = {all} }},\n");
        }
    }

    let rate = load * workers * 1e3 / (median_ms * cost * (sigma * sigma / 2.0).exp());
    let (name, disturbance) = match rng.random_range(0..5) {
        0 => ("errors", format!("error_rate = {errors:.2}")),
        1 => ("outage", "backend = \"fail_fast\"".to_owned()),
        2 => ("hang", "backend = \"hang\"".to_owned()),
        3 => ("brownout", format!("service_median_ms = {:.2}", median_ms * severity)),
        _ => ("spike", format!("arrivals_per_s = {:.2}", rate * severity)),
    };
    // The calls may go on arriving as they did, or keep their ratio to the capacity. Or the time is
    // spent on the network, which leaves the capacity as it was.
    let (median_after, rate_after, delay) = match rng.random_range(0..3) {
        0 => (median_ms * change, rate, 0.0),
        1 if change > 1.0 => (median_ms, rate, median_ms * (change - 1.0)),
        _ => (median_ms * change, rate / change, 0.0),
    };
    let errors_after = if kind == Kind::Flaky { errors } else { 0.0 };
    let timeout = patience * median_ms * change.max(1.0) * slowest;
    let kind = kind.to_possible_value().expect("no kind is hidden");
    format!(
        "\n[[scenario]]\nname = \"{seed}_{}_{name}\"\nworkers = {workers}\n\
         service_median_ms = {median_ms:.2}\nservice_sigma = {sigma:.2}\n\
         arrivals_per_s = {rate:.2}\ntimeout_ms = {timeout:.0}\n{own}phase = [\n    \
         {{ at_s = {began:.1}, {disturbance} }},\n    \
         {{ at_s = {HEALED_AT}, backend = \"normal\", error_rate = {errors_after:.2}, \
         service_median_ms = {median_after:.2}, extra_delay_ms = {delay:.2}, \
         arrivals_per_s = {rate_after:.2} }},\n{later}]\n",
        kind.get_name(),
    )
}
