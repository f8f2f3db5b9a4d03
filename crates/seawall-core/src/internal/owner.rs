//! What the log of a breaker or a fallback says of the downstream that it belongs to.

use std::panic::RefUnwindSafe;

pub trait Owner: Send + Sync + RefUnwindSafe {
    /// `None` if there may be several.
    fn name(&self) -> Option<&str>;

    /// The `injected` field, which is there only if a fault is in force or has lately made the last error.
    fn injected(&self) -> Option<bool>;
}
