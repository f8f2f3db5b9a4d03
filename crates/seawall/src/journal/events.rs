//! What has happened to a downstream or a registry, as far back as there is room for.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use seawall_core::internal::brief;

/// Of a breaker's events, and as many of all others. So a flapping breaker pushes out only its own.
const MOST_KEPT: usize = 50;

/// Something that happened, from [`Downstream::events`](crate::Downstream::events).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When it happened.
    pub at: SystemTime,
    /// The downstream's name. A registry's own events have none.
    pub downstream: Option<Arc<str>>,
    /// What kind of thing it was.
    pub kind: EventKind,
    /// What it was, in at most 400 bytes.
    pub detail: String,
    /// For a breaker's event, the text of the downstream's last error before it.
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
    /// A fault was set or cleared.
    Fault,
    /// Shadow mode began or ended.
    Mode,
    /// A config changed something.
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
        Self { at: SystemTime::now(), downstream, kind, detail: brief(detail), error: None }
    }

    fn is_of_a_breaker(&self) -> bool {
        matches!(self.kind, EventKind::Opened | EventKind::Closed)
    }
}

#[derive(Default)]
pub(crate) struct Events(VecDeque<Event>);

impl Events {
    pub(crate) fn push(&mut self, event: Event) {
        let is_alike = |it: &Event| it.is_of_a_breaker() == event.is_of_a_breaker();
        if self.0.iter().filter(|it| is_alike(it)).count() == MOST_KEPT {
            self.0.iter().position(is_alike).and_then(|oldest| self.0.remove(oldest));
        }
        self.0.push_back(event);
    }

    /// Whether the last event of a breaker was its opening.
    pub(super) fn ends_open(&self) -> bool {
        self.0
            .iter()
            .rfind(|it| it.is_of_a_breaker())
            .is_some_and(|it| it.kind == EventKind::Opened)
    }

    pub(crate) fn list(&self) -> Vec<Event> {
        self.0.iter().cloned().collect()
    }
}
