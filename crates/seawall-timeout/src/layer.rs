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
}

impl<P: Protocol> TimeoutLayer<P> {
    /// A layer that gives each call `timeout`, and delivers a timeout as `protocol` says.
    /// `Duration::MAX` means never.
    pub fn new(protocol: P, timeout: Duration) -> Self {
        Self { protocol, timeout }
    }
}

impl<S, P: Clone> Layer<S> for TimeoutLayer<P> {
    type Service = TimeoutService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        TimeoutService { inner, protocol: self.protocol.clone(), timeout: self.timeout }
    }
}
