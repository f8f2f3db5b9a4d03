//! Machinery shared by Seawall's own crates, which pin this crate's exact version.
//!
//! Nothing here, and nothing marked `#[doc(hidden)]`, is public API.

mod abridge;
mod admitted;
mod causes;
mod events;
mod gate;
mod guard;
mod macros;
mod owner;
mod parked;
mod quota;
mod rare;
mod request;
pub mod sync;
mod throttle;
mod ticket;
mod time;
mod wake;

pub use tower::Layer;
pub use tower::load::Load;

pub use self::abridge::{brief, debug_line, error_text, excerpt};
pub use self::admitted::{Admitted, poll_yield};
pub use self::causes::causes;
pub use self::events::{Listener, Outbox, contain};
pub use self::gate::{Gate, Gated, WhenShut};
pub use self::guard::{Guard, Hold, InFlight, Issuer, on_panic};
pub use self::owner::Owner;
pub use self::parked::{WatcherId, Watchers};
pub use self::quota::{LONGEST_DEBT, Notice, Policy, Quota, Unit};
pub use self::rare::Rare;
pub use self::request::{Stamp, Tape, Taping, Tripwire, Upload, UploadState, Watched};
pub use self::throttle::Throttle;
pub use self::ticket::{PackedTicket, Stopwatch, Ticket};
#[cfg(feature = "humantime")]
pub use self::time::parse_time;
pub use self::time::{
    Alarm, AtomicTime, BodyLimit, Clock, Time, deadline_after, is_far_past, is_late_by,
};
pub use self::wake::{defer_wakes, wake};
pub use crate::charge::Settle;
pub use crate::keyed::{Activity, Keys};
pub use crate::outcome::Ending;
#[cfg(feature = "grpc")]
pub use crate::status::{PUSHBACK, code_of, judge_code, push_back};
pub use crate::timed_out::{DelayedBy, judge_timeout};

/// Keeps a public trait for Seawall's own types.
pub trait Sealed {}

/// `Clone`, with an error that says why a layer needs it.
#[diagnostic::on_unimplemented(
    message = "a queue or a `Downstream` needs a service that is `Clone`, and `{Self}` is not",
    label = "a call that waits takes a clone of the service with it",
    note = "make it `Clone`, or put tower's `Buffer` around it. A bulkhead with no queue takes any service"
)]
pub trait CloneToWait: Clone {}

#[diagnostic::do_not_recommend]
impl<S: Clone> CloneToWait for S {}

/// Nothing implements this. It gives the error for a handle that is used as a layer. From a method
/// call the compiler shows only its name.
#[diagnostic::on_unimplemented(
    message = "a `{Self}` is not a layer until it has a protocol",
    label = "a handle was given where a layer is needed",
    note = "use `downstream.layer(protocol)`, `CircuitBreakerLayer::new(protocol, breaker)` or `BulkheadLayer::new(protocol, bulkhead)`",
    note = "the protocol is `Axum::new()` for a router, `Reqwest::new()` or `HttpClient::new()` for a client, or `Boxed::new()` for any other service"
)]
pub trait GivenAProtocolToMakeALayer {}
