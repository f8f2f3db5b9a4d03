use std::sync::Arc;
use std::time::Duration;

use seawall_core::Protocol;
use seawall_core::internal::{Gated, WhenShut};
use tower_layer::Layer;

use crate::waiter::QueueLimits;
use crate::{Bulkhead, BulkheadService, QueueLayer};

/// Puts a service behind a [`Bulkhead`]. Every service that it wraps shares that bulkhead.
#[derive(Clone, Debug)]
pub struct BulkheadLayer<P> {
    protocol: P,
    bulkhead: Bulkhead,
}

impl<P: Protocol> BulkheadLayer<P> {
    /// A layer that rejects at once when `bulkhead` is full, as `protocol` says.
    pub fn new(protocol: P, bulkhead: Bulkhead) -> Self {
        Self { protocol, bulkhead }
    }

    /// Lets up to `length` calls wait in line, each for up to `wait`. The inner service must be
    /// `Clone`, because a waiting call takes a copy of it along.
    pub fn queue(self, length: usize, wait: Duration) -> QueueLayer<P> {
        QueueLayer { layer: self, limits: QueueLimits { length, wait } }
    }
}

impl<S, P: Clone> Layer<S> for BulkheadLayer<P> {
    type Service = BulkheadService<S, P>;

    fn layer(&self, inner: S) -> Self::Service {
        let gate = Arc::clone(&self.bulkhead.0);
        BulkheadService(Gated::new(inner, self.protocol.clone(), gate, WhenShut::Reject))
    }
}

seawall_core::__not_a_layer!(Bulkhead);
