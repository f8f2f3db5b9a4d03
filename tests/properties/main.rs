//! Random inputs, from a fixed seed. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for others.

mod attempts;
mod extremes;
mod inbound;
mod model;
mod operations;
mod permits;
mod promises;
mod rates;
mod text;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn in_paused_time<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(tokio::task::coop::unconstrained(test))
}
