//! Where the `seawall-fleet` crate plugs in.

/// How widespread a downstream's trouble is, across a fleet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FleetView {
    /// The instances whose own calls opened their breaker, which has not closed since.
    pub tripped: u64,
    /// Those, and the others that called it in the last minute.
    pub instances: u64,
}

/// A registry's link to its fleet.
#[cfg(feature = "config")]
pub trait FleetLink: Send + Sync {
    /// Whether the last exchange with the store went through.
    fn is_connected(&self) -> bool;

    /// Whether the overrides so far reached the store in time. If not, they follow when they can.
    fn share_overrides(&self) -> std::pin::Pin<Box<dyn Future<Output = bool> + Send + '_>>;
}
