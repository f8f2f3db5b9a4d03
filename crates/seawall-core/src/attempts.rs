use std::sync::Arc;

use crate::Charge;

/// How many attempts a call took, and which endpoint answered.
///
/// It is an extension on the HTTP and gRPC responses of a downstream that has retries, hedges or
/// endpoints. For any other result, use the call's `with_attempts`. A keyed layer's call has none, so
/// there, [lease](crate::Keyed::lease) the key's downstream and call that.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attempts {
    count: u32,
    endpoint: Option<Arc<str>>,
    charge: Option<Charge>,
}

impl Attempts {
    #[doc(hidden)]
    pub fn new(count: u32, endpoint: Option<Arc<str>>, charge: Option<Charge>) -> Self {
        Self { count, endpoint, charge }
    }

    /// The attempts that were sent, hedges included. It is zero for a call that was rejected.
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The name of the endpoint whose result the caller got, if the call was balanced.
    pub fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }

    /// What the last attempt to end was charged, if the downstream has a `cost_rate`.
    pub fn charge(&self) -> Option<&Charge> {
        self.charge.as_ref()
    }
}
