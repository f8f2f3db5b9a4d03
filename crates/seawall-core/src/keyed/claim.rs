//! What keeps a key from being evicted while a call uses its handle.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::internal::{Guard, Hold, Issuer, Ticket};
use crate::permit::Held;
use crate::{Permit, Verdict};

/// Where a handle is kept: a key's entry, or the overflow. It is released once for each claim.
pub trait Holder<H>: Issuer {
    /// Empty only until the first claim has made the handle.
    fn cell(&self) -> &OnceLock<H>;
}

/// It is two words, and becomes a whole [`Permit`] only if it must follow a call into its body.
pub struct Claim<I: Issuer + ?Sized = dyn Issuer>(Option<Arc<I>>);

/// A claim through which the handle can be used.
pub(super) type Found<H> = Claim<dyn Holder<H>>;

/// The handle that keys share when there is no room for them. It is never evicted.
pub(super) struct Overflow<H>(pub(super) OnceLock<H>);

impl Claim {
    pub(super) const NONE: Self = Self(None);

    #[inline]
    pub(super) fn is_held(&self) -> bool {
        self.0.is_some()
    }
}

impl<H: 'static> Found<H> {
    /// `make` runs once for each holder, under no lock.
    #[inline]
    pub(super) fn new<I: Holder<H>>(holder: Arc<I>, make: impl FnOnce(&I) -> H) -> Self {
        // It is released even if `make` panics.
        let mut claim = Claim(Some(holder));
        if let Some(holder) = &claim.0 {
            holder.cell().get_or_init(|| make(holder));
        }
        Self(claim.0.take().map(|holder| holder as _))
    }

    #[inline]
    pub(super) fn without_handle(mut self) -> Claim {
        Claim(self.0.take().map(|holder| holder as _))
    }
}

impl<H: 'static> Deref for Found<H> {
    type Target = H;

    #[inline]
    fn deref(&self) -> &H {
        self.0.as_ref().and_then(|holder| holder.cell().get()).expect("`new` made it")
    }
}

impl Hold for Claim {
    fn record(&mut self, _: Verdict) {}

    fn into_permit(mut self) -> Permit {
        let guard =
            self.0.take().map_or_else(Guard::inert, |it| Guard::new(it, Ticket::NO_VERDICT));
        Permit(Held::Guard(guard))
    }

    #[inline]
    fn finish(self, _: Verdict) {}
}

impl<I: Issuer + ?Sized> Drop for Claim<I> {
    #[inline]
    fn drop(&mut self) {
        if let Some(holder) = &self.0 {
            holder.release();
        }
    }
}

impl<I: Issuer + ?Sized> std::fmt::Debug for Claim<I> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Claim").finish_non_exhaustive()
    }
}

impl<H: Send + Sync + 'static> Holder<H> for Overflow<H> {
    fn cell(&self) -> &OnceLock<H> {
        &self.0
    }
}

impl<H: Send + Sync + 'static> Issuer for Overflow<H> {
    fn answered(&self, _: &mut Ticket) {}

    fn record(&self, _: &Ticket, _: Verdict) {}

    fn release(&self) {}
}
