use std::sync::{Arc, Weak};

use seawall_core::FailureKind;
use seawall_core::internal::sync::Counter;
use seawall_core::internal::{Injector, Throttle, error_text, injected};

/// Counts what a fallback did. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct FallbackCounter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    answered: Counter,
    unanswered: Counter,
    /// That of the downstream whose fallbacks it counts.
    name: Option<Arc<str>>,
    injector: Option<Weak<dyn Injector>>,
    log: Throttle,
    failure_log: Throttle,
}

impl FallbackCounter {
    #[doc(hidden)]
    pub fn named(name: Arc<str>, injector: Weak<dyn Injector>) -> Self {
        Self(Arc::new(Counts { name: Some(name), injector: Some(injector), ..Counts::default() }))
    }

    /// Without a name of its own, it goes by whoever rejected the call.
    pub(crate) fn log_fallback(&self, kind: &FailureKind, failure: impl Fn() -> String) {
        let rejecter = if let FailureKind::Rejected(it) = kind { Some(it.name()) } else { None };
        let downstream = self.0.name.as_deref().or(rejecter);
        seawall_core::__log_throttled!(
            self.0.log,
            info,
            downstream,
            failure = ?error_text(failure()),
            injected = injected(self.0.injector.as_ref()),
            "falling back"
        );
    }

    pub(crate) fn log_failure(&self, failure: &str, fallback: &str) {
        let (log, downstream) = (&self.0.failure_log, self.0.name.as_deref());
        seawall_core::__log_throttled!(
            log,
            warn,
            downstream,
            failure = ?error_text(failure),
            fallback = ?error_text(fallback),
            injected = injected(self.0.injector.as_ref()),
            "a call failed, and so did its fallback"
        );
    }

    /// Calls that the fallback answered.
    pub fn answered(&self) -> u64 {
        self.0.answered.get()
    }

    /// Calls that needed the fallback and still failed: it declined, failed or had nothing stored.
    pub fn unanswered(&self) -> u64 {
        self.0.unanswered.get()
    }

    pub(crate) fn count(&self, answered: bool) {
        if answered { &self.0.answered } else { &self.0.unanswered }.increment();
    }
}
