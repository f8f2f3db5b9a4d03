use std::time::Duration;

use seawall_core::Protocol;
use tower_layer::Layer;

use crate::TimeoutService;

/// Fails a call that has not ended in time, body included.
///
/// Put it inside the breaker and the bulkhead, so that they see the timeout as a failure. The time
/// runs from `call`, so it does not cover a wait in `poll_ready`.
#[derive(Clone, Debug)]
pub struct TimeoutLayer<P> {
    protocol: P,
    timeout: Duration,
    idle_timeout: Option<Duration>,
}

impl<P: Protocol> TimeoutLayer<P> {
    /// A layer that gives each call `timeout`, and delivers a timeout as `protocol` says.
    /// `Duration::MAX` means never.
    pub fn new(protocol: P, timeout: Duration) -> Self {
        Self { protocol, timeout, idle_timeout: None }
    }

    /// For event streams and downloads. The timeout then ends at the head, and the body may last for
    /// ever, but fails if it is silent for `idle_timeout`. `Duration::MAX` means never.
    #[must_use]
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout: Some(idle_timeout), ..self }
    }
}

impl<S, P: Clone> Layer<S> for TimeoutLayer<P> {
    type Service = TimeoutService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        let Self { protocol, timeout, idle_timeout } = self.clone();
        TimeoutService { inner, protocol, timeout, idle_timeout }
    }
}
