//! What a downstream shows of itself, and the faults that it can be given.

mod attempts;
mod exports;
mod faults;
mod health;
mod history;
mod watch;

use std::time::Duration;

use seawall::{BoxError, Boxed, Downstream, FallbackLayer};
use seawall_tests::{Backend, Do, HOUR, ms, secs};
use tokio::time::sleep;
use tower::{Layer, ServiceExt};

async fn call(maps: &Downstream, does: Do) -> Result<usize, BoxError> {
    maps.call(Boxed::new(), || Backend::default().oneshot(does)).await
}

async fn call_with_fallback(maps: &Downstream, does: Do) -> usize {
    let fallback =
        FallbackLayer::new(Boxed::new(), |_| async { Ok(0) }).count_in(maps.fallback_counter());
    fallback.layer(maps.layer(Boxed::new()).layer(Backend::default())).oneshot(does).await.unwrap()
}

/// Starts ten calls a second for `time`.
async fn offer<F: Future<Output: Send> + Send + 'static>(
    time: Duration,
    mut call: impl FnMut(u128) -> F,
) {
    for number in 0..time.as_millis() / 100 {
        tokio::spawn(call(number));
        sleep(ms(100)).await;
    }
}

async fn offer_to(maps: &Downstream, time: Duration, does: impl Fn(u128) -> Do) {
    offer(time, |number| {
        let (maps, does) = (maps.clone(), does(number));
        async move { call(&maps, does).await }
    })
    .await;
}
