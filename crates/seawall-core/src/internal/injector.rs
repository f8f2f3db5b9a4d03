//! Lets a breaker or a fallback say in its log that the trouble was made on purpose.

use std::panic::RefUnwindSafe;
use std::sync::Weak;

/// What may inject faults into the calls.
pub trait Injector: Send + Sync + RefUnwindSafe {
    /// Whether a fault is in force, or has lately made the last error.
    fn is_to_blame(&self) -> bool;
}

/// The `injected` field of a log line, which is there only if it is true.
pub fn injected(injector: Option<&Weak<dyn Injector>>) -> Option<bool> {
    injector?.upgrade()?.is_to_blame().then_some(true)
}
