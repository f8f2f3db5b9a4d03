use std::sync::Arc;

use seawall_core::Protocol;
use seawall_core::internal::{Gated, WhenShut};
use tower_layer::Layer;

use crate::{CircuitBreaker, CircuitBreakerService};

/// Puts a service behind a [`CircuitBreaker`]. Every service that it wraps shares that breaker.
#[derive(Clone, Debug)]
pub struct CircuitBreakerLayer<P> {
    protocol: P,
    breaker: CircuitBreaker,
    when_shut: WhenShut,
}

impl<P: Protocol> CircuitBreakerLayer<P> {
    /// A layer that judges calls, and rejects them, as `protocol` says.
    pub fn new(protocol: P, breaker: CircuitBreaker) -> Self {
        Self { protocol, breaker, when_shut: WhenShut::Reject }
    }

    /// Makes `poll_ready` pending while the breaker is open, until a trial is due, so that a
    /// balancer routes around this endpoint.
    ///
    /// A service that was ready becomes pending when the breaker opens, which Tower's `Balance`
    /// expects. Do not use this on a server, where it would queue requests without bound.
    #[must_use]
    pub fn wait_when_open(self) -> Self {
        Self { when_shut: WhenShut::Wait, ..self }
    }
}

impl<S, P: Clone> Layer<S> for CircuitBreakerLayer<P> {
    type Service = CircuitBreakerService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        let gate = Arc::clone(&self.breaker.0);
        CircuitBreakerService(Gated::new(inner, self.protocol.clone(), gate, self.when_shut))
    }
}

seawall_core::__not_a_layer!(CircuitBreaker);
