//! Simulates Seawall's downstreams in virtual time, and sizes bulkheads.
#![forbid(unsafe_code)]

mod chart;
mod check;
mod engine;
mod random;
mod report;
mod run;
mod scenario;
mod score;
mod size;
mod subject;
mod timeline;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Simulates Seawall's downstreams in virtual time, and sizes bulkheads.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Play the scenarios in a file, and score them
    Run(run::Options),
    /// Draw workloads at random, play them, and count those that are on target
    Random(random::Options),
    /// Say how big a bulkhead should be
    Size(size::Options),
    /// Check a config file, and print every setting that it puts in effect
    Check(check::Options),
}

fn main() -> ExitCode {
    let output = match Command::parse() {
        Command::Run(options) => run::run(&options),
        Command::Random(options) => random::run(&options),
        Command::Size(options) => size::run(&options),
        Command::Check(options) => check::run(&options),
    };
    match output.and_then(|text| Ok(io::stdout().write_all(text.as_bytes())?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("seawall-sim: {error}");
            ExitCode::FAILURE
        }
    }
}
