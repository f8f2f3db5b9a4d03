//! A bulkhead: it caps the calls that one dependency can hold, so that a hang there cannot use up
//! the whole service.
//!
//! ```
//! use seawall_bulkhead::{Bulkhead, BulkheadLayer};
//! use seawall_core::{BoxError, Boxed};
//! use tower::{ServiceBuilder, ServiceExt};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! let bulkhead = Bulkhead::new("pricing", 80);
//! let pricing = ServiceBuilder::new()
//!     .layer(BulkheadLayer::new(Boxed::new(), bulkhead.clone()))
//!     .service_fn(|nights: u32| async move { Ok::<_, BoxError>(nights * 120) });
//!
//! assert_eq!(pricing.oneshot(2).await?, 240);
//! assert_eq!(bulkhead.in_flight(), 0);
//! # Ok(())
//! # }
//! ```
//!
//! A full bulkhead rejects at once. [`BulkheadLayer::queue`] lets calls wait a little instead. A [`Pool`]
//! lets several bulkheads share spare permits, and [`BulkheadLayer::keyed`] gives each tenant its own.
#![forbid(unsafe_code)]

mod acquire;
mod adaptive;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod client;
mod codel;
mod future;
mod gauge;
mod handle;
mod keyed;
mod lag;
mod layer;
mod ledger;
mod limiter;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod line;
mod mode;
mod pool;
mod queue;
mod service;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod sizing;
mod snapshot;
#[allow(missing_docs, reason = "it is public only to `internal`")]
mod waiter;

pub use acquire::Acquire;
pub use adaptive::AdaptiveBuilder;
pub use future::BulkheadFuture;
pub use handle::Bulkhead;
pub use keyed::{KeyedBulkheadLayer, KeyedQueueLayer};
pub use layer::BulkheadLayer;
pub use pool::{Pool, PoolBuilder, PoolSnapshot};
pub use queue::{QueueFuture, QueueLayer, QueueService};
pub use service::BulkheadService;
pub use snapshot::BulkheadSnapshot;

/// The one way in for `seawall`, which pins this crate's exact version. It is not public API.
///
/// A pipeline makes its calls as a `Client`, and reads and changes sizes as plain data.
#[doc(hidden)]
pub mod internal {
    pub use crate::adaptive::Bounds;
    pub use crate::client::Client;
    pub use crate::limiter::Slot;
    pub use crate::line::{Line, WaiterId};
    pub use crate::pool::{PartitionSize, PoolSizes};
    pub use crate::sizing::{Id, Sizing};
    pub use crate::waiter::{Admission, Asking, QueueLimits, Waiter};
}
