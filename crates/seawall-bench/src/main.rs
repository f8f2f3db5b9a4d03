//! Seawall's benchmarks. Run them with `cargo run --release -p seawall-bench`.
#![allow(clippy::disallowed_methods, reason = "benchmarks measure real time")]

mod adaptive;
mod calls;
mod fleet;
mod hedge;
mod http;
mod inbound;
mod shares;
mod table;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Seawall's benchmarks. Each exits with an error if it misses a target. With no command, it times
/// a call through each layer, beside the peers.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(flatten)]
    calls: table::Options,
    #[command(subcommand)]
    benchmark: Option<Benchmark>,
}

#[derive(Subcommand)]
enum Benchmark {
    /// The instructions that a call takes, beside the peers'. It needs valgrind
    Instructions(calls::instructions::Options),
    /// An axum router with and without the layers, under wrk
    Http(table::Options),
    /// The adaptive limit on real sockets, against a backend at twice its capacity
    Adaptive,
    /// An `Inbound` on real sockets under open-loop overload, beside no protection and tower's
    Inbound(inbound::Options),
    /// Hedges on real sockets, beside none and tower's
    Hedge,
    /// 200 instances on one store: its load, the delay of news, and the doomed calls saved
    Fleet(fleet::Options),
    /// One rate across fleets of 2, 5 and 20 instances, as they join and die
    Shares(shares::Options),
}

fn main() -> Result<ExitCode, seawall::BoxError> {
    let Cli { calls, benchmark } = Cli::parse();
    let on_target = match benchmark {
        None => calls::run(&calls)?,
        Some(Benchmark::Instructions(options)) => calls::instructions::run(options)?,
        Some(Benchmark::Http(options)) => http::run(&options)?,
        Some(Benchmark::Adaptive) => adaptive::run()?,
        Some(Benchmark::Inbound(options)) => inbound::run(&options)?,
        Some(Benchmark::Hedge) => hedge::run()?,
        Some(Benchmark::Fleet(options)) => fleet::run(options)?,
        Some(Benchmark::Shares(options)) => shares::run(&options)?,
    };
    Ok(if on_target { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
