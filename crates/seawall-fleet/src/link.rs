//! What the registry, and so the admin router, can ask of a running fleet.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use seawall::internal::FleetLink;
use tokio::sync::{mpsc, oneshot};

/// Enough for a round that is under way and for the next, unless the store is very slow.
const SHARE_TIMEOUT: Duration = Duration::from_millis(1500);

/// Callers that can ask between two rounds. More wait for room.
const MAX_WAITING: usize = 64;

/// Is told whether the next round went through.
pub(crate) type Waiter = oneshot::Sender<bool>;

pub(crate) struct Link {
    /// `Relaxed`: it is only reported.
    connected: AtomicBool,
    waiters: mpsc::Sender<Waiter>,
}

impl Link {
    pub(crate) fn new() -> (Self, mpsc::Receiver<Waiter>) {
        let (waiters, receiver) = mpsc::channel(MAX_WAITING);
        (Self { connected: AtomicBool::new(false), waiters }, receiver)
    }

    pub(crate) fn set_connected(&self, connected: bool) {
        self.connected.store(connected, Ordering::Relaxed);
    }
}

impl FleetLink for Link {
    fn is_connected(&self) -> bool {
        self.connected.load(Ordering::Relaxed)
    }

    fn share_overrides(&self) -> Pin<Box<dyn Future<Output = bool> + Send + '_>> {
        let ask = async {
            let (waiter, answer) = oneshot::channel();
            self.waiters.send(waiter).await.is_ok() && answer.await == Ok(true)
        };
        Box::pin(async { tokio::time::timeout(SHARE_TIMEOUT, ask).await == Ok(true) })
    }
}
