//! Rate limits: for a server's callers, for a downstream's own calls, and by its provider's word.

mod cost;
mod limiter;
mod mock;
mod provider;
mod settings;
mod waiting;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use seawall::{BoxError, Boxed, Downstream, DownstreamBuilder, Priority, Rate, Reason, Scope};
use seawall_tests::{HOUR, reason};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

fn metered(rate: Rate) -> DownstreamBuilder {
    Downstream::builder("llm").rate(rate).timeout(HOUR)
}

/// When calls went out, in milliseconds since it was made, and what each cost.
#[derive(Clone)]
struct Sent(Instant, Arc<Mutex<Vec<(u128, u64)>>>);

type Call = JoinHandle<Result<(), BoxError>>;

impl Sent {
    fn new() -> Self {
        Self(Instant::now(), Arc::default())
    }

    fn note(&self, cost: u64) {
        self.1.lock().unwrap().push((self.0.elapsed().as_millis(), cost));
    }

    fn all(&self) -> Vec<(u128, u64)> {
        self.1.lock().unwrap().clone()
    }

    fn times(&self) -> Vec<u128> {
        self.all().into_iter().map(|(at, _)| at).collect()
    }

    fn call(&self, llm: &Downstream, cost: u64) -> Call {
        self.call_in(Scope::new(), llm, cost, Duration::ZERO)
    }

    fn call_as(&self, priority: Priority, llm: &Downstream, cost: u64) -> Call {
        self.call_in(Scope::new().priority(priority), llm, cost, Duration::ZERO)
    }

    fn call_in(&self, scope: Scope, llm: &Downstream, cost: u64, takes: Duration) -> Call {
        let sent = self.clone();
        let attempt = move || {
            sent.note(cost);
            async move {
                if !takes.is_zero() {
                    sleep(takes).await;
                }
                Ok::<_, BoxError>(())
            }
        };
        tokio::spawn(scope.run(llm.call(Boxed::new(), attempt).cost(cost)))
    }
}

/// Why each was rejected, if it was.
async fn endings<const N: usize>(calls: [Call; N]) -> [Option<Reason>; N] {
    let results = futures::future::try_join_all(calls).await.unwrap();
    std::array::from_fn(|at| reason(&results[at]))
}

const LIMITED: Option<Reason> = Some(Reason::RateLimited);
