//! The journals of all the downstreams that share a list of endpoints.

use std::sync::{Arc, Weak};

use seawall_core::internal::Owner;
use seawall_core::internal::sync::Mutex;

use super::Journal;

#[derive(Default)]
pub(crate) struct Journals(Mutex<Vec<Weak<Journal>>>);

impl Journals {
    pub(crate) fn add(&self, journal: &Arc<Journal>) {
        let mut journals = self.0.lock();
        journals.retain(|it| it.strong_count() > 0 && it.as_ptr() != Arc::as_ptr(journal));
        journals.push(Arc::downgrade(journal));
    }

    pub(crate) fn all(&self) -> Vec<Arc<Journal>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Owner for Journals {
    fn name(&self) -> Option<&str> {
        None
    }

    fn injected(&self) -> Option<bool> {
        self.all().iter().find_map(|journal| journal.injected())
    }
}
