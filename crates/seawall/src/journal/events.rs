//! What has happened to a downstream or a registry, as far back as there is room for.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use seawall_core::internal::brief;

/// Of its own breaker's events, of its keys' and endpoints' breakers' together, and of all others.
const MOST_KEPT: usize = 50;

/// Something that happened, from [`Downstream::events`](crate::Downstream::events).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When it happened.
    pub at: SystemTime,
    /// The downstream's name. An inbound's events and a registry's own have none.
    pub downstream: Option<Arc<str>>,
    /// The inbound's name, if it is about one.
    pub inbound: Option<Arc<str>>,
    /// What kind of thing it was.
    pub kind: EventKind,
    /// What it was, in at most 400 bytes.
    pub detail: String,
    /// For a breaker's event, the text of the downstream's last error, if that came in the minute before and from
    /// the same key.
    pub error: Option<String>,
}

/// The kind of an [`Event`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// A breaker opened. Its failed trials are not events of their own.
    Opened,
    /// It closed again.
    Closed,
    /// An override was set or cleared.
    Override,
    /// A fault was set or cleared, or its time ran out.
    Fault,
    /// Shadow mode began or ended.
    Mode,
    /// A config changed something, or followed one that was refused.
    Reload,
    /// A config was refused, and changed nothing.
    ReloadFailed,
}

/// The variant's name in snake case, such as `reload_failed`.
impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = ["opened", "closed", "override", "fault", "mode", "reload", "reload_failed"];
        f.pad(names[*self as usize])
    }
}

impl Event {
    pub(crate) fn now(
        downstream: Option<Arc<str>>,
        kind: EventKind,
        detail: impl fmt::Display,
    ) -> Self {
        Self {
            at: SystemTime::now(),
            downstream,
            inbound: None,
            kind,
            detail: brief(detail),
            error: None,
        }
    }

    fn is_of_a_breaker(&self) -> bool {
        matches!(self.kind, EventKind::Opened | EventKind::Closed)
    }
}

/// Each has the name of the key whose breaker it is about, if any.
#[derive(Default)]
pub(crate) struct Events(VecDeque<(Option<Arc<str>>, Event)>);

impl Events {
    pub(crate) fn push(&mut self, event: Event) {
        self.push_from(None, event);
    }

    /// Room is made by whichever breaker has the most events, so one that flaps pushes out only its own.
    pub(super) fn push_from(&mut self, key: Option<Arc<str>>, event: Event) {
        let class = (key.is_some(), event.is_of_a_breaker());
        self.0.push_back((key, event));
        let alike = || {
            self.0
                .iter()
                .enumerate()
                .filter(|(_, (key, it))| (key.is_some(), it.is_of_a_breaker()) == class)
        };
        if alike().count() > MOST_KEPT {
            let mut counts = HashMap::<_, usize>::new();
            alike().for_each(|(_, (key, _))| *counts.entry(key).or_default() += 1);
            let oldest = alike().min_by_key(|(_, (key, _))| Reverse(counts[key])).map(|(at, _)| at);
            oldest.and_then(|at| self.0.remove(at));
        }
    }

    /// Whether the last event of its own breaker was its opening.
    pub(super) fn ends_open(&self) -> bool {
        let last = self.0.iter().rfind(|(key, it)| key.is_none() && it.is_of_a_breaker());
        last.is_some_and(|(_, it)| it.kind == EventKind::Opened)
    }

    #[cfg(feature = "config")]
    pub(crate) fn last_kind(&self) -> Option<EventKind> {
        self.0.back().map(|(_, it)| it.kind)
    }

    pub(crate) fn list(&self) -> Vec<Event> {
        self.0.iter().map(|(_, it)| it.clone()).collect()
    }
}
