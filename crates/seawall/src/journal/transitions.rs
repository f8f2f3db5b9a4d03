//! Which of a breaker's changes of state are events, and in what words.

use std::sync::Arc;

use seawall_breaker::{Cause, Counts, State, Transition};

use super::{Event, EventKind, Journal};

impl Journal {
    pub(crate) fn note_transition(
        &self,
        &Transition { ref name, to, cause, counts, .. }: &Transition,
    ) {
        let Counts { calls, failures, slow, consecutive, .. } = counts;
        let (kind, why) = match (to, cause) {
            (State::Open, Cause::FailureRate) => {
                (EventKind::Opened, format!("{failures} of {calls} calls failed"))
            }
            (State::Open, Cause::SlowRate) => {
                (EventKind::Opened, format!("{slow} of {calls} calls were slow"))
            }
            (State::Open, Cause::Consecutive) => {
                (EventKind::Opened, format!("{consecutive} calls failed in a row"))
            }
            (State::Open, _) => (EventKind::Opened, cause.to_string().replace('_', " ")),
            (State::Closed, _) if cause != Cause::Fleet => {
                (EventKind::Closed, cause.to_string().replace('_', " "))
            }
            _ => return,
        };
        let (pages, key) = (self.pages(), (*name != self.name).then_some(name));
        let label = self.faults().snapshot().map_or("", |_| ", under an injected fault");
        let mut events = pages.events.lock();
        let is_news = match cause {
            // A trial that the fleet asked for is the only one that can be the first to open it.
            Cause::TrialsFailed => key.is_none() && !events.ends_open(),
            Cause::Override => key.is_none(),
            _ => true,
        };
        if is_news {
            let named = key.map(|key| format!("{key}: ")).unwrap_or_default();
            let error = self.recent_error().filter(|it| cause != Cause::Override && it.of == *name);
            let event =
                Event::now(Some(Arc::clone(&self.name)), kind, format_args!("{named}{why}{label}"));
            events.push_from(key.cloned(), Event { error: error.map(|it| it.text), ..event });
        }
    }
}
