//! What a downstream remembers for those who watch it: its [timeline], [histograms](histogram), [events] and
//! last error. Its keys write in the same one. Nothing that admits a call reads it.

mod events;
mod faults;
mod histogram;
mod several;
mod timeline;
mod transitions;

use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, SystemTime};

use seawall_breaker::internal::TransitionLog;
use seawall_core::internal::sync::Mutex;
use seawall_core::internal::{Clock, Ending, Listener, Throttle, Time, contain, error_text};
use seawall_core::{Outcome, Verdict};
use seawall_fallback::FallbackCounter;

pub(crate) use self::events::Events;
pub use self::events::{Event, EventKind};
use self::histogram::Histogram;
pub use self::histogram::{BOUNDS, Buckets};
pub(crate) use self::several::Journals;
use self::timeline::Timeline;
pub use self::timeline::{Calls, Health, SLOT};
use crate::AttemptReport;
use crate::fault::Faults;

pub(crate) struct Journal {
    pub(crate) name: Arc<str>,
    clock: Clock,
    pub(crate) fallbacks: FallbackCounter,
    /// A bit for each kind of unused setting that has been logged.
    pub(crate) warned: AtomicU8,
    pub(crate) faults: Faults,
    has_listeners: AtomicBool,
    /// Made on first use.
    pages: OnceLock<Box<Pages>>,
}

#[derive(Default)]
pub(crate) struct Pages {
    /// When the present slot of the timeline ends, in nanoseconds.
    slot_ends: AtomicU64,
    /// The attempts that succeeded, and the others.
    attempts: [Histogram; 2],
    waits: Histogram,
    /// The calls that ended in each [`Mishap`].
    mishaps: [AtomicU64; 4],
    /// The attempts that are overdue, and how many had succeeded when the last of them became so.
    overdue: [AtomicU64; 2],
    timeline: Mutex<Timeline>,
    /// What plain layers had counted when the timeline was last read.
    last_read: Mutex<Calls>,
    events: Mutex<Events>,
    last_error: Mutex<Option<LastError>>,
    listeners: Mutex<Arc<[Listener<Observation>]>>,
    /// For the breakers of its keys.
    key_log: OnceLock<Arc<TransitionLog>>,
    failure_log: Throttle,
    pub(crate) retry_log: Throttle,
    pub(crate) hedge_log: Throttle,
}

/// What an exporter hears of as it happens. Each has the name of the downstream, and never of a key.
#[derive(Debug)]
pub enum Observation {
    /// An attempt has ended.
    Attempt(Arc<str>, AttemptReport),
    /// One has waited this long in a queue, and was then admitted or rejected.
    Wait(Arc<str>, Duration),
}

#[derive(Clone)]
struct LastError {
    at: Time,
    /// The downstream, or the key.
    of: Arc<str>,
    text: String,
    is_injected: bool,
}

/// An older error is not offered as the reason for anything.
const ERROR_EXPLAINS_FOR: Duration = Duration::from_secs(60);

/// How a call ends without a good answer.
#[derive(Clone, Copy)]
pub(crate) enum Mishap {
    Failed,
    TimedOut,
    Rejected,
    Abandoned,
}

impl Mishap {
    /// By what its caller got, whoever's fault that was.
    pub(crate) fn of(verdict: Verdict) -> Option<Self> {
        match verdict.outcome() {
            Outcome::Success => None,
            _ if verdict.ending() == Ending::Abandoned => Some(Self::Abandoned),
            _ if verdict.ran_out() => Some(Self::TimedOut),
            outcome => {
                (outcome == Outcome::Failure || verdict.should_fall_back()).then_some(Self::Failed)
            }
        }
    }
}

/// A downstream's recent past, as it stands now.
#[derive(Debug, Default)]
pub struct Past {
    /// What callers have lately got, and since when, unless there have been no calls for a minute.
    pub recent: Option<(SystemTime, Calls)>,
    /// The attempts that are overdue, unless another has succeeded since.
    pub overdue: u64,
    /// When each slot that had calls began, from the oldest.
    pub slots: Vec<(SystemTime, Calls)>,
    /// The last stretch in which it was not well, to within a slot.
    pub trouble: Option<Range<SystemTime>>,
    /// The text of its last error, and when that came.
    pub last_error: Option<(SystemTime, String)>,
}

impl Journal {
    pub(crate) fn new(name: Arc<str>, clock: Clock) -> Arc<Self> {
        Arc::new_cyclic(|journal: &Weak<Self>| {
            let fallbacks = FallbackCounter::of(journal.clone());
            let (warned, faults, has_listeners, pages) = Default::default();
            Self { name, clock, fallbacks, warned, faults, has_listeners, pages }
        })
    }

    #[inline]
    pub(crate) fn pages(&self) -> &Pages {
        self.pages.get_or_init(Box::default)
    }

    /// Counts an attempt that `took` so long to its head, and has ended by about `now`.
    #[inline]
    pub(crate) fn count_attempt(&self, is_success: bool, took: Time, now: Time) {
        self.pages_at(now).attempts[usize::from(!is_success)].record(took.nanos_since(Time::ZERO));
    }

    #[cold]
    pub(crate) fn count_mishap(&self, mishap: Mishap) {
        self.pages_at(self.clock.now()).mishaps[mishap as usize].fetch_add(1, Relaxed);
    }

    pub(crate) fn begin_overdue(&self) {
        let Pages { overdue: [count, successes_then], attempts: [successes, _], .. } = self.pages();
        count.fetch_add(1, Relaxed);
        successes_then.store(successes.count(), Relaxed);
    }

    #[cold]
    pub(crate) fn end_overdue(&self) {
        self.pages().overdue[0].fetch_sub(1, Relaxed);
    }

    /// The attempt that has just ended so does not end its call.
    pub(crate) fn retract(&self, mishap: Mishap) {
        let count = &self.pages().mishaps[mishap as usize];
        _ = count.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    }

    #[cold]
    pub(crate) fn count_wait(&self, time: Duration) {
        self.pages().waits.record((Time::ZERO + time).nanos_since(Time::ZERO));
        self.tell(|| Observation::Wait(Arc::clone(&self.name), time));
    }

    #[inline]
    fn pages_at(&self, now: Time) -> &Pages {
        let pages = self.pages();
        if now.nanos_since(Time::ZERO) >= pages.slot_ends.load(Relaxed) {
            self.begin_slot(now);
        }
        pages
    }

    #[cold]
    fn begin_slot(&self, now: Time) {
        let (pages, slot) = (self.pages(), slot_of(now));
        let mut timeline = pages.timeline.lock();
        timeline.advance(slot, self.totals());
        pages.slot_ends.fetch_max((slot + 1) * SLOT.as_nanos() as u64, Relaxed);
    }

    fn totals(&self) -> Calls {
        let Pages { attempts: [successes, _], mishaps, .. } = self.pages();
        let [failed, timed_out, rejected, abandoned] =
            mishaps.each_ref().map(|it| it.load(Relaxed));
        let (succeeded, fallbacks) = (successes.count(), self.fallbacks.answered());
        Calls { succeeded, failed, timed_out, rejected, abandoned, fallbacks }
    }

    /// Plain layers that are built from the downstream's parts write nothing here. So until a call does,
    /// this goes by the totals of those `parts`, and takes what is new in them to have happened now.
    pub(crate) fn past(&self, parts: Calls) -> Past {
        if self.pages.get().is_none() && parts == Calls::default() {
            return Past::default();
        }
        let (pages, now, wall) = (self.pages(), self.clock.now(), SystemTime::now());
        let mut timeline = pages.timeline.lock();
        let is_unused = pages.slot_ends.load(Relaxed) == 0;
        let totals = if is_unused { parts } else { self.totals() };
        let before =
            if is_unused { std::mem::replace(&mut *pages.last_read.lock(), parts) } else { totals };
        timeline.advance(slot_of(now), before);
        let [overdue, successes_then] = pages.overdue.each_ref().map(|it| it.load(Relaxed));
        let on_the_wall = |time: Time| wall - now.since(time);
        let start_of = |slot: u64| on_the_wall(Time::ZERO + SLOT * slot as u32);
        Past {
            recent: timeline.recent(slot_of(now), totals).map(|(slot, it)| (start_of(slot), it)),
            overdue: if successes_then == totals.succeeded { overdue } else { 0 },
            slots: timeline
                .slots(totals)
                .into_iter()
                .map(|(slot, it)| (start_of(slot), it))
                .collect(),
            trouble: timeline.trouble(totals).map(|it| start_of(it.start)..start_of(it.end)),
            last_error: pages.last_error.lock().clone().map(|it| (on_the_wall(it.at), it.text)),
        }
    }

    /// The times of its attempts, and of its waits.
    pub(crate) fn histograms(&self) -> [Buckets; 2] {
        let Some(pages) = self.pages.get() else { return Default::default() };
        let attempts = pages.attempts.iter().fold(Buckets::default(), |sum, it| it.add_to(sum));
        [attempts, pages.waits.add_to(Buckets::default())]
    }

    /// An attempt of `downstream`, which may be a key, has failed.
    #[cold]
    pub(crate) fn note_error(&self, downstream: &Arc<str>, error: &str, is_injected: bool) {
        let label = if is_injected { "(injected) " } else { "" };
        let (pages, error) = (self.pages(), error_text(format_args!("{label}{error}")));
        seawall_core::__log_throttled!(
            pages.failure_log,
            info,
            ?downstream,
            ?error,
            "an attempt failed"
        );
        let (at, of) = (self.clock.now(), Arc::clone(downstream));
        *pages.last_error.lock() = Some(LastError { at, of, text: error, is_injected });
    }

    fn recent_error(&self) -> Option<LastError> {
        let error = self.pages.get()?.last_error.lock().clone();
        error.filter(|it| self.clock.now() < it.at + ERROR_EXPLAINS_FOR)
    }

    pub(crate) fn note(&self, kind: EventKind, detail: impl Display) {
        self.note_end_of_fault();
        self.pages().events.lock().push(Event::now(Some(Arc::clone(&self.name)), kind, detail));
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        self.note_end_of_fault();
        self.pages.get().map(|pages| pages.events.lock().list()).unwrap_or_default()
    }

    pub(crate) fn listen(&self, listener: Listener<Observation>) {
        let mut listeners = self.pages().listeners.lock();
        *listeners = listeners.iter().cloned().chain([listener]).collect();
        self.has_listeners.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn has_listeners(&self) -> bool {
        self.has_listeners.load(Relaxed)
    }

    pub(crate) fn tell(&self, observation: impl FnOnce() -> Observation) {
        if self.has_listeners() {
            let (listeners, observation) =
                (Arc::clone(&self.pages().listeners.lock()), observation());
            listeners.iter().for_each(|listener| contain(|| listener(&observation)));
        }
    }
}

fn slot_of(time: Time) -> u64 {
    time.nanos_since(Time::ZERO) / SLOT.as_nanos() as u64
}
