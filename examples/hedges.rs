//! Hedges for a read that now and then stalls. The delay is learned, and no caller waits out a stall.

use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use seawall::{BoxError, Downstream, Hedge, Wrapped};
use tokio::time::{Instant, sleep};

const STALL: Duration = Duration::from_secs(5);

/// Time is paused, so this ends at once.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<(), BoxError> {
    let (attempts, mut slowest) = (AtomicU32::new(0), Duration::ZERO);

    let search = Downstream::builder("search").hedge(Hedge::new()).build()?;
    let find = || search.call_hedged(Wrapped::new(), || query(&attempts));

    for _ in 0..1_000 {
        let start = Instant::now();
        find().await?;
        slowest = slowest.max(start.elapsed());
    }
    let hedges = search.snapshot().hedges;
    println!("The slowest of 1,000 calls took {slowest:?}, not {STALL:?}, for {hedges} hedges.");
    assert!(slowest < STALL / 10 && hedges <= 50);
    Ok(())
}

/// One attempt in a hundred stalls.
async fn query(attempts: &AtomicU32) -> Result<(), Infallible> {
    let stalls = attempts.fetch_add(1, Ordering::Relaxed) % 100 == 99;
    sleep(if stalls { STALL } else { Duration::from_millis(10) }).await;
    Ok(())
}

#[test]
fn runs() -> Result<(), BoxError> {
    main()
}
