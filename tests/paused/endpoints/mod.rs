//! A downstream that balances over several endpoints.

mod lists;
mod sickness;
mod standbys;

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::{BoxFuture, try_join_all};
use seawall::service::BalancedService;
use seawall::{Attempts, BoxError, Boxed, Downstream, Endpoints, Retries};
use seawall_tests::{Backend, Do, ms, secs};
use tokio::time::{Instant, sleep};
use tower::Service;

const HEALTHY: Do = Do::Succeed(ms(10));

/// An endpoint that does as it was last told.
#[derive(Clone)]
struct Replica(Arc<Mutex<Do>>, Backend);

impl Replica {
    fn new(does: Do) -> Self {
        Self(Arc::new(Mutex::new(does)), Backend::default())
    }

    fn set(&self, does: Do) {
        *self.0.lock().unwrap() = does;
    }

    fn calls(&self) -> usize {
        self.1.calls()
    }
}

impl Service<()> for Replica {
    type Response = usize;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<usize, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, (): ()) -> Self::Future {
        self.1.call(*self.0.lock().unwrap())
    }
}

/// Each is named by its place.
fn replicas<const N: usize>(does: [Do; N]) -> ([Replica; N], Endpoints<Replica>) {
    let replicas = does.map(Replica::new);
    (replicas.clone(), Endpoints::new(replicas.into_iter().enumerate()))
}

type Client = BalancedService<Replica, Boxed, seawall::protocol::ReplayWith<()>>;

fn balance(maps: &Downstream, endpoints: &Endpoints<Replica>) -> Client {
    maps.balance(Boxed::new(), endpoints.clone()).replay_with(|&()| Some(()))
}

fn retrying() -> Downstream {
    Downstream::builder("maps").timeout(secs(1)).retry(Retries::new()).build().unwrap()
}

struct Fate {
    is_ok: bool,
    took: Duration,
    attempts: Attempts,
}

/// Makes 200 calls a second for `time`. What it returns waits for them to end.
async fn offer(client: &Client, time: Duration) -> impl Future<Output = Vec<Fate>> + use<> {
    let mut calls = Vec::new();
    for _ in 0..time.as_millis() / 5 {
        let (call, start) = (client.clone().call(()).with_attempts(), Instant::now());
        calls.push(tokio::spawn(async move {
            let (result, attempts) = call.await;
            Fate { is_ok: result.is_ok(), took: start.elapsed(), attempts }
        }));
        sleep(ms(5)).await;
    }
    async { try_join_all(calls).await.unwrap() }
}

fn share(fates: &[Fate], is_counted: impl Fn(&Fate) -> bool) -> f64 {
    fates.iter().filter(|it| is_counted(it)).count() as f64 / fates.len() as f64
}

fn share_of(fates: &[Fate], endpoint: &str) -> f64 {
    share(fates, |it| it.is_ok && it.attempts.endpoint() == Some(endpoint))
}
