use std::sync::Arc;

/// What one attempt was charged against a downstream's `cost_rate`, so that its true cost can be settled.
///
/// It is an extension on HTTP and gRPC responses. For any other result, use
/// [`Attempts::charge`](crate::Attempts::charge). If it is never settled, the estimate stands.
#[derive(Clone)]
pub struct Charge(Arc<dyn Settle>);

/// The other end of a [`Charge`].
#[doc(hidden)]
pub trait Settle: Send + Sync {
    fn cost(&self) -> u64;
    fn settle(&self, cost: u64);
}

impl Charge {
    #[doc(hidden)]
    pub fn new(bill: Arc<dyn Settle>) -> Self {
        Self(bill)
    }

    /// The estimate, or what it was last settled at.
    pub fn cost(&self) -> u64 {
        self.0.cost()
    }

    /// Says what the attempt cost in all. Less than was charged is given back, and more is owed by the
    /// calls that follow. It may be called again, such as with the running total of a stream.
    pub fn settle(&self, cost: u64) {
        self.0.settle(cost);
    }
}

/// Two are equal if they are for the same attempt.
impl PartialEq for Charge {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Charge {}

impl std::fmt::Debug for Charge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Charge").field("cost", &self.cost()).finish()
    }
}
