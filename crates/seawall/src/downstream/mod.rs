//! One handle for all that protects a dependency, and the one path that its calls take.
//!
//! Read it in this order:
//!
//! 1. [`settings`]: who owns each, and the copy that a call takes.
//! 2. [`driver`]: a call's retries, hedges and endpoints. [`attempt`] takes each of them through the rest.
//! 3. [`admit`]: the deadline, an open breaker, the rate ([`pace`]), the bulkhead, and the breaker's permit.
//! 4. [`send`]: readiness and the call itself, under the timeout. [`sent`] notes what is seen meanwhile.
//! 5. [`settle`]: the verdict, whose fault it was ([`blame`]), the permits and the [`latency`].
//!
//! A [`call`] to a service, a [`closure`] and a future to [`run`] are the three kinds of work. [`service`],
//! [`balance`], [`keyed`] and `middleware` only start calls, and `serve` runs an `Inbound`'s.
//! [`control`] changes a running downstream and its [`keys`], and [`observe`] reads what its attempts [`trace`].

mod admit;
mod attempt;
mod balance;
mod blame;
mod builder;
mod call;
mod closure;
mod control;
mod dispatch;
mod driver;
mod hedging;
mod hooks;
mod keyed;
mod keys;
mod latency;
#[cfg(feature = "reqwest-middleware")]
mod middleware;
mod observe;
mod options;
mod pace;
mod run;
mod send;
mod sent;
#[cfg(feature = "http")]
mod serve;
mod service;
mod settings;
mod settle;
mod totals;
mod trace;
#[cfg(feature = "http")]
mod turns;
mod unused;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use seawall_breaker::internal::Circuit;
use seawall_breaker::{CircuitBreaker, CircuitBreakerSnapshot};
use seawall_bulkhead::internal::Client;
use seawall_bulkhead::{Bulkhead, BulkheadSnapshot};
use seawall_core::internal::sync::Mutex;
use seawall_core::protocol::{Protocol, TimesOut};
use seawall_fallback::FallbackCounter;
use tokio::time::Instant;

pub use self::balance::BalancedService;
pub use self::builder::DownstreamBuilder;
pub use self::call::DownstreamFuture;
pub use self::closure::CallFuture;
use self::control::Control;
pub use self::control::OverrideChange;
pub(crate) use self::driver::Purpose;
use self::hedging::Hedging;
pub use self::hooks::{FleetHooks, SharesRate};
pub use self::keyed::KeyedDownstreamLayer;
use self::latency::Latencies;
pub use self::latency::LatencySnapshot;
pub use self::observe::Observed;
use self::pace::Rates;
pub use self::run::RunFuture;
pub use self::service::{DownstreamLayer, DownstreamService};
use self::settings::SettingsCell;
pub(crate) use self::settings::{CallSettings, Settings};
pub use self::totals::{DownstreamTotals, KeyReading, Reading};
pub use self::trace::AttemptReport;
#[cfg(feature = "http")]
pub(crate) use self::{
    dispatch::Dispatch,
    serve::{Served, Server, Serving},
    turns::Turns,
};
use crate::endpoints::Rosters;
use crate::journal::Journal;
use crate::retry::TokenBucket;
use crate::{EndpointSnapshot, FaultSnapshot, FleetView, RateSnapshot};

/// A dependency's circuit breaker, bulkhead and timeout, applied in the right order. Clones share
/// their state.
///
/// ```
/// use std::time::Duration;
///
/// use seawall::{BoxError, Boxed, Downstream};
/// use tower::{ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let maps = Downstream::builder("maps").limit(60).timeout(Duration::from_millis(500)).build()?;
///
/// // Around a service.
/// let client = ServiceBuilder::new()
///     .layer(maps.layer(Boxed::new()))
///     .service_fn(async |hotel: u32| Ok::<_, BoxError>(format!("map of {hotel}")));
/// assert_eq!(client.oneshot(7).await?, "map of 7");
///
/// // Around any future.
/// assert_eq!(maps.run(Boxed::new(), async { "7".parse::<u32>() }).await?, 7);
/// # Ok(())
/// # }
/// ```
///
/// With the feature `reqwest-middleware`, it also goes into that crate's `ClientBuilder::with`.
#[derive(Clone)]
pub struct Downstream(Arc<Parts>);

struct Parts {
    name: Arc<str>,
    /// A key points at its parent's.
    settings: SettingsCell,
    breaker: CircuitBreaker,
    bulkhead: Client,
    rates: Rates,
    budget: TokenBucket,
    hedging: Hedging,
    rosters: Rosters,
    /// A key shares its parent's.
    journal: Arc<Journal>,
    latencies: Latencies,
    /// When an attempt that the deadline had [cut short](settings::Terms::is_short) last timed out.
    last_short_timeout: Mutex<Option<Instant>>,
    fallbacks: FallbackCounter,
    fleet: Mutex<Option<FleetView>>,
    control: Mutex<Control>,
}

impl Parts {
    fn new(
        name: Arc<str>,
        settings: Arc<CallSettings>,
        breaker: CircuitBreaker,
        bulkhead: Client,
        latencies: Latencies,
        (journal, fallbacks): (Arc<Journal>, FallbackCounter),
    ) -> Self {
        let scribe = Arc::clone(&journal);
        breaker.on_transition(move |transition| scribe.note_transition(transition));
        Self {
            name,
            budget: TokenBucket::new(&settings.retries.unwrap_or_default()),
            hedging: Hedging::new(settings.hedge),
            rosters: Rosters::default(),
            journal,
            settings: SettingsCell::new(settings),
            breaker,
            bulkhead,
            rates: Rates::default(),
            latencies,
            last_short_timeout: Mutex::default(),
            fallbacks,
            fleet: Mutex::default(),
            control: Mutex::default(),
        }
    }

    #[inline]
    fn circuit(&self) -> &Circuit {
        Circuit::of(&self.breaker)
    }

    fn snapshot_with(&self, breaker: CircuitBreakerSnapshot) -> DownstreamSnapshot {
        let Parts { settings, bulkhead, budget, latencies, fallbacks, .. } = self;
        let (retries, retries_over_budget) = budget.counts();
        let (hedges, hedges_over_budget) = self.hedging.budget.counts();
        let meter = self.rates.meter();
        DownstreamSnapshot {
            breaker,
            bulkhead: bulkhead.snapshot(),
            timeout: settings.get().attempt_time(),
            latency: latencies.snapshot(),
            retries,
            retries_over_budget,
            hedges,
            hedges_won: self.hedging.won.get(),
            hedges_over_budget,
            endpoints: self.rosters.snapshot(),
            rejected_no_endpoint: self.rosters.rejected.get(),
            rate: meter.and_then(|meter| meter.snapshot()),
            rejected_rate_limited: meter.map_or(0, |meter| meter.rejected.get()),
            shadowed_rate_limited: meter.map_or(0, |meter| meter.shadowed.get()),
            fault: self.journal.faults().snapshot(),
            faults_injected: self.journal.faults.struck.get(),
            fallbacks_answered: fallbacks.answered(),
            fallbacks_unanswered: fallbacks.unanswered(),
            fleet: *self.fleet.lock(),
        }
    }
}

impl Downstream {
    /// The default breaker, a limit of 100 and a timeout of 10 s.
    pub fn new(name: impl fmt::Display) -> Self {
        Self::builder(name).build().expect("the defaults are valid")
    }

    /// Starts one with settings of your own.
    pub fn builder(name: impl fmt::Display) -> DownstreamBuilder {
        DownstreamBuilder::new(name.to_string())
    }

    /// Its name, as it appears in rejections and logs.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// A layer that protects a service. The service must be `Clone`, because each call takes a
    /// copy along to wait for its readiness under the timeout.
    pub fn layer<P: Protocol>(&self, protocol: P) -> DownstreamLayer<P> {
        DownstreamLayer::new(protocol, self.clone())
    }

    /// Runs `future` as one call, or rejects it unpolled. Nothing happens until the first poll.
    ///
    /// A future cannot be run twice, so this never retries. [`call`](Self::call) does.
    pub fn run<P, F, T, E>(&self, protocol: P, future: F) -> RunFuture<F, P>
    where
        F: Future<Output = Result<T, E>>,
        P: TimesOut<T, E>,
    {
        RunFuture::new(self.clone(), protocol, future)
    }

    /// Its circuit breaker. An override or a mode that is set on this reaches neither the downstream's
    /// keys nor its fleet, so use [`set_override`](Self::set_override) and
    /// [`set_shadow`](Self::set_shadow).
    pub fn breaker(&self) -> &CircuitBreaker {
        &self.0.breaker
    }

    /// Its bulkhead. A limit or a mode that is set on this reaches every downstream that shares it.
    pub fn bulkhead(&self) -> &Bulkhead {
        self.0.bulkhead.bulkhead()
    }

    /// The counter for its fallbacks. Give it to a fallback's `count_in`, and they show in
    /// [`snapshot`](Self::snapshot).
    pub fn fallback_counter(&self) -> FallbackCounter {
        self.0.fallbacks.clone()
    }

    /// Its state, load and counts now, without its keys'. [`totals`](Self::totals) has those too.
    pub fn snapshot(&self) -> DownstreamSnapshot {
        self.0.snapshot_with(self.0.breaker.snapshot())
    }
}

impl fmt::Debug for Downstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Downstream").field("name", &self.name()).finish_non_exhaustive()
    }
}

/// A [`Downstream`] at one moment. The counts run from when it was built.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DownstreamSnapshot {
    /// Its circuit breaker.
    pub breaker: CircuitBreakerSnapshot,
    /// Its bulkhead. If that is shared, `shadow` is this downstream's own mode, and the rest is for
    /// all who use it.
    pub bulkhead: BulkheadSnapshot,
    /// The most time that an attempt gets: the timeout, or the deadline if that is shorter.
    /// `Duration::MAX` means no limit.
    pub timeout: Duration,
    /// How long its recent attempts took.
    pub latency: LatencySnapshot,
    /// Retries that were sent.
    pub retries: u64,
    /// Retries that the budget refused.
    pub retries_over_budget: u64,
    /// Hedges that were sent.
    pub hedges: u64,
    /// Hedges whose answer the caller got.
    pub hedges_won: u64,
    /// Hedges that their budget refused.
    pub hedges_over_budget: u64,
    /// The endpoints that it [balances](Downstream::balance) over. If there are more than 100, these
    /// are the first 100, with those whose breakers are not closed in front.
    pub endpoints: Vec<EndpointSnapshot>,
    /// Calls that found no endpoint at all.
    pub rejected_no_endpoint: u64,
    /// Its rates, if it has any or follows its provider's.
    pub rate: Option<RateSnapshot>,
    /// Calls that were over a rate, and could not wait for long enough.
    pub rejected_rate_limited: u64,
    /// Calls that would have been, but for shadow mode.
    pub shadowed_rate_limited: u64,
    /// The [fault](Downstream::set_fault) that is being injected, if any.
    pub fault: Option<FaultSnapshot>,
    /// Attempts that a fault has struck. A downstream and its keys are counted together.
    pub faults_injected: u64,
    /// Calls that a fallback answered, if one counts in [`Downstream::fallback_counter`].
    pub fallbacks_answered: u64,
    /// Calls that needed that fallback and still failed.
    pub fallbacks_unanswered: u64,
    /// What the other instances see, while `seawall-fleet` is in touch with them.
    pub fleet: Option<FleetView>,
}
