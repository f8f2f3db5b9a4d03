//! How an inbound's requests have ended.

use std::ops::{Add, Sub};

use seawall_core::Priority;
use seawall_core::internal::sync::Counter;

macro_rules! totals {
    ($($(#[$doc:meta])* $field:ident,)+) => {
        /// An [`Inbound`](crate::Inbound)'s requests, by how they ended. Each is in one count.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct InboundTotals {
            $($(#[$doc])* pub $field: u64,)+
        }

        #[derive(Default)]
        pub(super) struct Tally {
            $(pub(super) $field: Counter,)+
        }

        impl Counters {
            pub(super) fn read(&self, priority: Priority) -> InboundTotals {
                InboundTotals { $($field: self.of(priority).$field.get(),)+ }
            }
        }

        impl Add for InboundTotals {
            type Output = Self;

            fn add(self, other: Self) -> Self {
                Self { $($field: self.$field.saturating_add(other.$field),)+ }
            }
        }

        impl Sub for InboundTotals {
            type Output = Self;

            fn sub(self, other: Self) -> Self {
                Self { $($field: self.$field.saturating_sub(other.$field),)+ }
            }
        }
    };
}

totals! {
    /// The handler answered, and not with a failure.
    served,
    /// The handler answered with a failure, or panicked.
    failed,
    /// The handler began, and the time ran out.
    timed_out,
    /// There was no room for it.
    shed,
    /// It was over a rate.
    rate_limited,
    /// Its deadline passed before its handler could begin.
    expired,
    /// Its caller left first.
    cancelled,
}

#[derive(Default)]
pub(super) struct Counters([Tally; Priority::ALL.len()]);

impl Counters {
    pub(super) fn of(&self, priority: Priority) -> &Tally {
        &self.0[priority as usize]
    }
}
