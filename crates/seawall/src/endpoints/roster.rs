//! The state of a list of endpoints, without their services, so that a downstream can read it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use seawall_breaker::internal::{Change, Circuit, Settings, TransitionLog};
use seawall_breaker::{CircuitBreaker, State, Transition};
use seawall_core::internal::sync::{Counter, Mutex};
use seawall_core::internal::{Clock, Gate, Time};
use tokio::time::Instant;

use super::choice::{Candidate, choose};
use super::health::{Patience, Vitals};
use crate::downstream::Purpose;
use crate::journal::{Journal, Journals};
use crate::meter::{Need, Provider};

/// The most endpoints in a downstream's snapshot, and so in its metrics.
const MOST_SHOWN: usize = 100;

/// One that is only costly gets at most one probe in this many turns of each endpoint.
const TURNS_PER_PROBE: u64 = 20;

/// One of a downstream's [`Endpoints`](crate::Endpoints) at one moment. The counts run from when it joined.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct EndpointSnapshot {
    /// The name that it was given.
    pub name: String,
    /// Whether it serves only while the others cannot.
    pub standby: bool,
    /// That of its own breaker.
    pub state: State,
    /// The attempts that are waiting for its answer.
    pub in_flight: usize,
    /// An estimate of its time to a head, once it has answered or kept an attempt waiting.
    pub latency: Option<Duration>,
    /// The attempts that were sent to it.
    pub attempts: u64,
    /// Those that were its own failures.
    pub failures: u64,
    /// For how much longer it will take no call, if its rate headers are followed.
    pub paused_for: Option<Duration>,
}

pub(super) struct Endpoint {
    pub(super) name: Arc<str>,
    breaker: CircuitBreaker,
    pub(super) health: Mutex<Vitals>,
    pub(super) provider: Arc<Provider>,
    attempts: Counter,
    pub(super) failures: Counter,
}

impl Endpoint {
    pub(super) fn circuit(&self) -> &Circuit {
        Circuit::of(&self.breaker)
    }

    fn is_closed(&self) -> bool {
        is_closed(&self.breaker)
    }
}

/// It takes no lock while the breaker is healthy.
pub(crate) fn is_closed(breaker: &CircuitBreaker) -> bool {
    Circuit::of(breaker).is_clear() || breaker.state() == State::Closed
}

/// Its lock is taken before an endpoint's.
pub(crate) struct Roster {
    pub(super) clock: Clock,
    list: Mutex<List>,
    log: Arc<TransitionLog>,
    /// Those of the downstreams that balance over it.
    journals: Arc<Journals>,
}

struct List {
    /// The standbys come last.
    members: Vec<Member>,
    primaries: usize,
    rules: Settings,
    choices: u64,
    rng: fastrand::Rng,
    /// Kept between choices, to save allocating it.
    candidates: Vec<Candidate>,
}

struct Member {
    endpoint: Arc<Endpoint>,
    /// The number of the last choice that fell on it.
    chosen: u64,
}

impl Roster {
    pub(super) fn new() -> Self {
        let (members, candidates, rules) = (Vec::new(), Vec::new(), Settings::default());
        let list = List {
            members,
            primaries: 0,
            rules,
            choices: 0,
            rng: fastrand::Rng::new(),
            candidates,
        };
        let journals = Arc::default();
        let log = TransitionLog::for_many(Arc::<Journals>::downgrade(&journals));
        Self { clock: Clock::start(), list: Mutex::new(list), log, journals }
    }

    /// Returns where the members were that these have replaced.
    pub(super) fn replace(&self, are_standbys: bool, names: Vec<String>) -> Range<usize> {
        let List { members, primaries, rules, choices, .. } = &mut *self.list.lock();
        let range = if are_standbys { *primaries..members.len() } else { 0..*primaries };
        let known: HashMap<_, _> =
            members.iter().map(|it| (&*it.endpoint.name, &it.endpoint)).collect();
        let member = |name: &String| {
            let endpoint = known.get(&**name).map(|&it| Arc::clone(it)).unwrap_or_else(|| {
                let name: Arc<str> = name.as_str().into();
                let breaker = rules.build(Arc::clone(&name), CircuitBreaker::builder(""));
                Circuit::of(&breaker).log_to(&self.log);
                breaker.on_transition(self.scribe());
                let (provider, attempts, failures) = Default::default();
                Arc::new(Endpoint {
                    name,
                    breaker,
                    health: Mutex::new(Vitals::NEW),
                    provider,
                    attempts,
                    failures,
                })
            });
            Member { endpoint, chosen: *choices }
        };
        let new: Vec<_> = names.iter().map(member).collect();
        if !are_standbys {
            *primaries = new.len();
        }
        members.splice(range.clone(), new);
        range
    }

    fn scribe(&self) -> impl Fn(&Transition) + use<> {
        let journals = Arc::clone(&self.journals);
        move |transition| {
            let mut transition = transition.clone();
            transition.name = format!("endpoint {}", transition.name).into();
            journals.all().iter().for_each(|journal| journal.note_transition(&transition));
        }
    }

    /// Gives each endpoint's breaker these settings.
    fn set_rules(&self, rules: Settings) {
        let mut list = self.list.lock();
        list.rules = rules;
        rules.seed.into_iter().for_each(|seed| list.rng.seed(seed));
        for Member { endpoint, .. } in &list.members {
            endpoint.circuit().change(Change::Settings(rules));
        }
    }

    pub(super) fn retry_after_cap(&self) -> Duration {
        self.list.lock().rules.retry_after_cap
    }

    /// Picks an endpoint for an attempt that is sent `now`, and gives its place in the list.
    pub(super) fn choose(
        &self,
        (purpose, need): (Purpose, Option<Need>),
        tried: &[Arc<Endpoint>],
        patience: Patience,
        now: Time,
    ) -> Option<(usize, Arc<Endpoint>)> {
        let List { members, primaries, choices, rng, candidates, .. } = &mut *self.list.lock();
        *choices += 1;
        candidates.clear();
        for (at, Member { endpoint, chosen }) in members.iter().enumerate() {
            let (is_closed, admits) = (endpoint.is_closed(), endpoint.circuit().rules_admit());
            let mut health = endpoint.health.lock();
            let is_overlooked = *choices - chosen > TURNS_PER_PROBE * members.len() as u64;
            let is_in_doubt = !is_closed || health.streak(now) > 0 || is_overlooked;
            candidates.push(Candidate {
                is_standby: at >= *primaries,
                is_spent: need
                    .is_some_and(|it| !endpoint.provider.wait(it, Instant::now()).is_zero()),
                symptoms: u8::from(!is_closed) + u8::from(health.seems_sick(patience, now)),
                was_tried: tried.iter().any(|it| Arc::ptr_eq(it, endpoint)),
                hung_for: health.hung_for(now),
                sits_out: rng.f64() >= health.share(is_closed, now),
                wants_probe: is_in_doubt && admits && health.waiting == 0 && now >= health.probe_at,
                chosen: *chosen,
                latency: health.slowness(now),
                burden: health.burden(),
            });
        }
        let at = choose(candidates, purpose, rng)?;
        let Member { endpoint, chosen } = &mut members[at];
        *chosen = *choices;
        endpoint.health.lock().send(now);
        endpoint.attempts.increment();
        Some((at, Arc::clone(endpoint)))
    }

    /// The least that `wait` gives for any endpoint. It is worth waiting for one whose breaker admits a call.
    pub(crate) fn least_wait(&self, wait: impl Fn(&Provider) -> Duration) -> Duration {
        let list = self.list.lock();
        let waits = list
            .members
            .iter()
            .map(|it| (!it.endpoint.circuit().rules_admit(), wait(&it.endpoint.provider)));
        waits.min().map_or(Duration::ZERO, |(_, wait)| wait)
    }

    /// Whether any endpoint but those `left_out` shows no sign of trouble.
    pub(super) fn has_well_besides(
        &self,
        left_out: impl Fn(&Arc<Endpoint>) -> bool,
        patience: Patience,
    ) -> bool {
        let (list, now) = (self.list.lock(), self.clock.now());
        list.members.iter().any(|Member { endpoint, .. }| {
            let is_well =
                |health: &mut Vitals| health.streak(now) == 0 && !health.seems_sick(patience, now);
            !left_out(endpoint) && endpoint.is_closed() && is_well(&mut endpoint.health.lock())
        })
    }

    pub(super) fn snapshot(&self) -> Vec<EndpointSnapshot> {
        let list = self.list.lock();
        let read = |(at, Member { endpoint, .. }): (usize, &Member)| {
            let (state, health) = (endpoint.breaker.state(), endpoint.health.lock());
            EndpointSnapshot {
                name: endpoint.name.to_string(),
                standby: at >= list.primaries,
                state,
                in_flight: health.waiting,
                latency: health.latency.map(Duration::from_secs_f64),
                attempts: endpoint.attempts.get(),
                failures: endpoint.failures.get(),
                paused_for: Some(endpoint.provider.pause(Instant::now()))
                    .filter(|it| !it.is_zero()),
            }
        };
        list.members.iter().enumerate().map(read).collect()
    }
}

/// The lists that one downstream balances over, for as long as anyone holds them.
#[derive(Default)]
pub(crate) struct Rosters {
    all: Mutex<Vec<Weak<Roster>>>,
    /// Calls that found their list empty.
    pub(crate) rejected: Counter,
}

impl Rosters {
    pub(crate) fn add(&self, roster: &Arc<Roster>, rules: Settings, journal: &Arc<Journal>) {
        roster.journals.add(journal);

        let mut all = self.all.lock();
        all.retain(|it| it.strong_count() > 0);
        if !all.iter().any(|it| it.as_ptr() == Arc::as_ptr(roster)) {
            all.push(Arc::downgrade(roster));
            roster.set_rules(rules);
        }
    }

    #[cfg(feature = "config")]
    pub(crate) fn set_rules(&self, rules: Settings) {
        self.all.lock().iter().filter_map(Weak::upgrade).for_each(|roster| roster.set_rules(rules));
    }

    /// Each name once. If there are too many to show, those in trouble come first.
    pub(crate) fn snapshot(&self) -> Vec<EndpointSnapshot> {
        let rosters: Vec<_> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        let mut all: Vec<_> = rosters.iter().flat_map(|roster| roster.snapshot()).collect();
        let mut seen = HashSet::new();
        all.retain(|it| seen.insert(it.name.clone()));
        if all.len() > MOST_SHOWN {
            all.sort_by_key(|it| it.state == State::Closed);
            all.truncate(MOST_SHOWN);
        }
        all
    }
}
