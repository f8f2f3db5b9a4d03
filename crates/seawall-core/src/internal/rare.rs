use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// An `Option` that is `None` by the end of a healthy call. Dropping it is then one comparison, where an
/// `Option`'s is a call to a function that is too large to inline.
#[derive(Debug)]
pub struct Rare<T>(ManuallyDrop<Option<T>>);

impl<T> Rare<T> {
    pub const NONE: Self = Self::new(None);

    #[inline]
    pub const fn new(value: Option<T>) -> Self {
        Self(ManuallyDrop::new(value))
    }

    #[cold]
    #[inline(never)]
    fn clear(&mut self) {
        drop(self.0.take());
    }
}

impl<T> Deref for Rare<T> {
    type Target = Option<T>;

    #[inline]
    fn deref(&self) -> &Option<T> {
        &self.0
    }
}

impl<T> DerefMut for Rare<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Option<T> {
        &mut self.0
    }
}

impl<T> Drop for Rare<T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.is_some() {
            self.clear();
        }
    }
}
