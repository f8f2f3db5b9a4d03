//! An `Inbound` with no settings on real sockets, beside no protection and tower's `LoadShed` over
//! `ConcurrencyLimit`. Each trial starts a new server, and is scored from its first request.

mod hops;
mod load;
mod server;

use std::time::Duration;

use clap::ValueEnum;
use seawall::Priority::{Critical, Low, Normal};
use seawall::{BoxError, Downstream};

use self::hops::Hops;
use self::load::{Caller, Sample, SlowClients};
use self::server::{Guard, Handler, Server};

const CALM: f64 = 0.7;
const SLOW_CLIENTS: usize = 200;

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// How long each stretch of load lasts
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=25))]
    seconds: u64,
    /// Run only these handlers
    #[arg(long, value_delimiter = ',')]
    handler: Vec<Handler>,
    /// Run only these guards
    #[arg(long, value_delimiter = ',')]
    guard: Vec<Guard>,
    /// Run only these trials
    #[arg(long, value_delimiter = ',')]
    trial: Vec<Trial>,
    /// The load of the overload and downstream trials, as a multiple of the capacity
    #[arg(long, default_value_t = 2.5, value_parser = overload)]
    overload: f64,
    /// Give the caller's downstream a queue of 100 calls and 100 ms
    #[arg(long)]
    queue: bool,
    /// Give each server 3 s of calm load first
    #[arg(long)]
    warm: bool,
    /// Call over one HTTP/2 connection
    #[arg(long)]
    http2: bool,
    /// Send each request with a body
    #[arg(long)]
    post: bool,
}

fn overload(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|load| (1.0..=10.0).contains(load))
        .ok_or("write a number from 1 to 10")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Trial {
    /// 0.7 of the capacity
    Calm,
    /// An overload, in which critical work is 0.3 of the capacity
    Overload,
    /// 5 times the capacity, and then 0.7
    Flood,
    /// The overload, through a downstream with its default breaker
    Downstream,
    /// Twice the capacity, all of low priority
    Low,
    /// 0.7 of the capacity, beside 200 each of stalled uploads, stalled readers and event streams
    SlowClients,
    /// Twice the capacity with a deadline of 100 ms, from axum through tonic to a future
    Hops,
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(options: &Options) -> Result<bool, BoxError> {
    fn chosen<T: ValueEnum>(given: &[T]) -> &[T] {
        if given.is_empty() { T::value_variants() } else { given }
    }
    rlimit::increase_nofile_limit(u64::MAX)?;
    let mut on_target = true;
    for &handler in chosen(&options.handler) {
        let bare = Server::start(handler, Guard::None)?;
        let capacity = Caller::new(bare.address, options)?.capacity(Duration::from_secs(3)).await?;
        println!("{handler:?}: the capacity is {capacity:.0} requests a second");
        for &trial in chosen(&options.trial) {
            for &guard in chosen(&options.guard) {
                let (figures, is_met) = play(trial, (handler, guard), capacity, options).await?;
                let is_missed = guard == Guard::Inbound && !is_met;
                let (trial, guard) = (format!("{trial:?}"), format!("{guard:?}"));
                println!(
                    "  {trial:<12}{guard:<8}{figures}{}",
                    if is_missed { "  MISSED" } else { "" }
                );
                on_target &= !is_missed;
            }
        }
    }
    Ok(on_target)
}

/// Returns its figures, and whether they meet its targets.
async fn play(
    trial: Trial,
    (handler, guard): (Handler, Guard),
    capacity: f64,
    options: &Options,
) -> Result<(String, bool), BoxError> {
    let (alone, hops) = (Server::start(handler, guard)?, Hops::start(handler, guard)?);
    let server = if trial == Trial::Hops { &hops.edge } else { &alone };
    let (time, mut caller) =
        (Duration::from_secs(options.seconds), Caller::new(server.address, options)?);
    if options.warm {
        caller.offer(Duration::from_secs(3), [(Normal, CALM * capacity), (Low, 0.0)]).await.await?;
    }
    let downstream = match options.queue {
        true => Downstream::builder("api").queue(100, Duration::from_millis(100)).build()?,
        false => Downstream::new("api"),
    };
    caller.downstream = (trial == Trial::Downstream).then(|| downstream.clone());
    caller.deadline = (trial == Trial::Hops).then_some(hops::DEADLINE);
    let offer = |rest, load: f64, critical: f64| {
        caller.offer(time, [(Critical, critical * capacity), (rest, (load - critical) * capacity)])
    };
    let goodput =
        |samples: &[Sample]| served(samples).len() as f64 / (capacity * time.as_secs_f64());
    Ok(match trial {
        Trial::Calm | Trial::SlowClients => {
            let each = if trial == Trial::Calm { 0 } else { SLOW_CLIENTS };
            let slow = SlowClients::connect(server.address, each).await?;
            // The downloads fill their sockets' buffers first, which is work and not a stall.
            tokio::time::sleep(Duration::from_secs(2)).await;
            let samples = offer(Normal, CALM, 0.0).await.await?;
            let (lost, living) = (1.0 - share_served(samples.iter()), slow.living().await);
            let streams =
                if each > 0 { format!(", {living} streams alive") } else { String::new() };
            let figures = format!("lost {:.2}%, p99 {:.0?}{streams}", lost * 100.0, p99(&samples));
            (figures, lost < 0.001 && living == each)
        }
        Trial::Overload | Trial::Downstream => {
            let samples = offer(Normal, options.overload, 0.3).await.await?;
            let (goodput, p99, opened) =
                (goodput(&samples), p99(&samples), downstream.totals().opened);
            let critical = share_served(samples.iter().filter(|it| it.priority == Critical));
            let breaker = caller.downstream.as_ref().map(|_| format!(", opened {opened} times"));
            let figures = format!(
                "goodput {goodput:.2}, critical served {:.1}%, p99 {p99:.0?}{}",
                critical * 100.0,
                breaker.unwrap_or_default(),
            );
            (figures, goodput >= 0.9 && critical >= 0.995 && p99.as_millis() < 300 && opened == 0)
        }
        Trial::Flood => {
            let flood = offer(Normal, 5.0, 0.0).await;
            let (after, flood) = (offer(Normal, CALM, 0.0).await.await?, flood.await?);
            let last = after.iter().filter(|it| it.latency.is_none()).map(|it| it.at).max();
            let (goodput, last) = (goodput(&flood), last.unwrap_or_default().as_secs_f64());
            let figures = format!(
                "goodput {goodput:.2}, p99 {:.0?}, last loss {last:.1} s after",
                p99(&flood)
            );
            (figures, goodput >= 0.85 && last < 2.0)
        }
        Trial::Low => {
            let goodput = goodput(&offer(Low, 2.0, 0.0).await.await?);
            (format!("goodput {goodput:.2}"), goodput >= 0.9)
        }
        Trial::Hops => {
            let mut samples = offer(Normal, 2.0, 0.0).await.await?;
            samples.retain(|it| it.latency.is_some_and(|latency| latency <= hops::DEADLINE));
            let ((late, latest), opened) = (hops.late(), hops.opened());
            let figures = format!(
                "goodput {:.2} in time, {late} began late by up to {latest:.0?}, opened {opened} times",
                goodput(&samples),
            );
            (figures, late == 0 && opened == 0)
        }
    })
}

fn served(samples: &[Sample]) -> Vec<Duration> {
    samples.iter().filter_map(|sample| sample.latency).collect()
}

fn share_served<'a>(samples: impl Iterator<Item = &'a Sample> + Clone) -> f64 {
    samples.clone().filter(|it| it.latency.is_some()).count() as f64 / samples.count() as f64
}

/// Of the requests that were served.
fn p99(samples: &[Sample]) -> Duration {
    let mut latencies = served(samples);
    latencies.sort();
    latencies.get(latencies.len() * 99 / 100).copied().unwrap_or_default()
}
