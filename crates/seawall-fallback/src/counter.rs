use std::sync::{Arc, Weak};

use seawall_core::FailureKind;
use seawall_core::internal::sync::Counter;
use seawall_core::internal::{Owner, Throttle, error_text};

/// Counts what a fallback did. Clones share the counts.
#[derive(Clone, Debug, Default)]
pub struct FallbackCounter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    answered: Counter,
    unanswered: Counter,
    /// The downstream whose fallbacks it counts.
    owner: Option<Weak<dyn Owner>>,
    log: Throttle,
    failure_log: Throttle,
}

impl FallbackCounter {
    #[doc(hidden)]
    pub fn of(owner: Weak<dyn Owner>) -> Self {
        Self(Arc::new(Counts { owner: Some(owner), ..Counts::default() }))
    }

    fn owner(&self) -> Option<Arc<dyn Owner>> {
        self.0.owner.as_ref()?.upgrade()
    }

    /// Without a name of its own, it goes by whoever rejected the call.
    pub(crate) fn log_fallback(&self, kind: &FailureKind, failure: impl Fn() -> String) {
        let rejecter = if let FailureKind::Rejected(it) = kind { Some(it.name()) } else { None };
        let owner = self.owner();
        let downstream = owner.as_deref().and_then(Owner::name).or(rejecter);
        seawall_core::__log_throttled!(
            self.0.log,
            info,
            downstream,
            failure = ?error_text(failure()),
            injected = owner.as_deref().and_then(Owner::injected),
            "falling back"
        );
    }

    pub(crate) fn log_failure(&self, failure: &str, fallback: &str) {
        let (log, owner) = (&self.0.failure_log, self.owner());
        let downstream = owner.as_deref().and_then(Owner::name);
        seawall_core::__log_throttled!(
            log,
            warn,
            downstream,
            failure = ?error_text(failure),
            fallback = ?error_text(fallback),
            injected = owner.as_deref().and_then(Owner::injected),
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
