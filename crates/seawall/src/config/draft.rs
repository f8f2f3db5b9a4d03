//! A downstream's settings in the shape of its keys, and the rules that tie one key to another.

use seawall_breaker::internal::{Settings as BreakerSettings, TripRules};
use seawall_bulkhead::internal::{Bounds, QueueLimits, Sizing};
use seawall_core::ConfigError;

use super::table::Table;
use super::values::Limit;
use crate::downstream::{CallSettings, Settings};
use crate::inbound::ClientLimits;
use crate::meter::RateSettings;
use crate::{Hedge, Rate, Retries};

/// Every key has one field here, which it can set whatever the other keys say.
pub(super) struct Draft {
    pub(super) limit: Option<Limit>,
    pub(super) bounds: Bounds,
    pub(super) pool: Option<String>,
    /// Its `retries` and its `hedge` are each two of the fields below.
    pub(super) call: CallSettings,
    pub(super) has_retries: bool,
    pub(super) retries: Retries,
    pub(super) has_hedge: bool,
    pub(super) hedge: Hedge,
    pub(super) has_queue: bool,
    /// The bursts of its two rates are the next two fields.
    pub(super) rates: RateSettings,
    pub(super) rate_burst: Option<u64>,
    pub(super) cost_rate_burst: Option<u64>,
    pub(super) shadow: bool,
    pub(super) allows_faults: bool,
    pub(super) breaker: BreakerSettings,
    /// Only an inbound has these.
    pub(super) clients: ClientLimits,
}

impl Default for Draft {
    fn default() -> Self {
        Self::new(&Settings::default())
    }
}

impl Draft {
    /// One for tables to change. It has no `limit` or `pool` until one of them gives it.
    pub(super) fn new(
        &Settings { call, breaker, sizing, rates, shadow, allows_faults }: &Settings,
    ) -> Self {
        Self {
            limit: None,
            bounds: if let Sizing::Adaptive(bounds) = sizing { bounds } else { Bounds::default() },
            pool: None,
            call,
            has_retries: call.retries.is_some(),
            retries: call.retries.unwrap_or_default(),
            has_hedge: call.hedge.is_some(),
            hedge: call.hedge.unwrap_or_default(),
            has_queue: true,
            rates,
            rate_burst: rates.calls.and_then(Rate::given_burst),
            cost_rate_burst: rates.cost.and_then(Rate::given_burst),
            shadow,
            allows_faults,
            breaker,
            clients: ClientLimits::default(),
        }
    }

    /// One to list, with whatever follows from other settings written out.
    pub(super) fn in_effect(settings: &Settings, pool: Option<&str>) -> Self {
        let mut draft = Self { pool: pool.map(str::to_owned), ..Self::new(settings) };
        draft.limit = match settings.sizing {
            Sizing::Pooled(usize::MAX) => None,
            Sizing::Fixed(limit) | Sizing::Pooled(limit) => Some(Limit::Fixed(limit)),
            Sizing::Adaptive(_) => Some(Limit::Adaptive),
        };
        draft.bounds.initial = Some(draft.bounds.initial());
        draft.has_queue = draft.call.queue.length > 0 && !draft.call.queue.wait.is_zero();
        draft.breaker.trip.min_calls =
            draft.has_window().then(|| draft.breaker.trip.calls_needed());
        draft
    }

    pub(super) fn is_adaptive(&self) -> bool {
        self.limit == Some(Limit::Adaptive)
    }

    pub(super) fn has_window(&self) -> bool {
        self.breaker.trip.window().is_some()
    }

    /// Whether the other keys, read without `damped`, would mean something else.
    pub(super) fn must_say_damped(&self) -> bool {
        let trip = self.breaker.trip;
        trip.is_damped() != TripRules { damped: None, ..trip }.is_damped()
    }

    /// Follows each table. What is switched off loses its settings, and a key that needs another
    /// is refused without it. `has` says which keys the table named.
    pub(super) fn reconcile(&mut self, has: impl Fn(&str) -> bool) -> Result<(), ConfigError> {
        if !self.has_queue {
            self.call.queue = QueueLimits::default();
        }
        if !self.has_retries {
            self.retries = Retries::new();
        }
        if !self.has_hedge {
            self.hedge = Hedge::new();
        }
        self.reconcile_bursts(&has)?;
        let trip = &mut self.breaker.trip;
        if trip.failure_rate.is_none() {
            let needs_rate = "left out unless there is a `failure_rate`";
            ConfigError::require(!has("window"), "window", trip.window, needs_rate)
                .map_err(|error| error.against(&["failure_rate"]))?;
            let some_rule = "a rate unless `consecutive` is on, or the breaker would never open";
            ConfigError::require(trip.consecutive.is_some(), "failure_rate", "off", some_rule)
                .map_err(|error| error.against(&["consecutive"]))?;
            trip.window = TripRules::NONE.window;
            trip.min_calls.take_if(|_| !has("min_calls"));
            trip.slow_after.take_if(|_| !has("slow_after"));
            trip.slow_rate.take_if(|_| !has("slow_rate"));
            trip.damped.take_if(|&mut is_damped| is_damped && !has("damped"));
        }
        match (trip.slow_after, trip.slow_rate) {
            (Some(time), None) => {
                Err(ConfigError::new("slow_after", time, "given together with a `slow_rate`"))
            }
            (None, Some(rate)) if has("slow_rate") && !has("slow_after") => {
                Err(ConfigError::new("slow_rate", rate, "given together with a `slow_after`"))
            }
            (None, _) => {
                trip.slow_rate = None;
                Ok(())
            }
            (Some(_), Some(_)) => Ok(()),
        }
    }

    pub(super) fn reconcile_bursts(
        &mut self,
        has: impl Fn(&str) -> bool,
    ) -> Result<(), ConfigError> {
        for (rate, burst, key, needs) in [
            (self.rates.calls, &mut self.rate_burst, "rate_burst", "rate"),
            (self.rates.cost, &mut self.cost_rate_burst, "cost_rate_burst", "cost_rate"),
        ] {
            if let Some(burst) = burst.take_if(|_| rate.is_none()).filter(|_| has(key)) {
                return Err(ConfigError::new(
                    key,
                    burst,
                    format!("left out unless there is a `{needs}`"),
                ));
            }
        }
        Ok(())
    }

    /// Refuses an adaptive limit's bounds in a table whose limit turns out to be fixed.
    pub(super) fn check_bounds(table: &Table, sizing: Sizing) -> Result<(), ConfigError> {
        let mut given = ["initial_limit", "min_limit", "max_limit"]
            .into_iter()
            .filter_map(|bound| Some((bound, table.get(bound)?)));
        match (sizing, given.next()) {
            (Sizing::Adaptive(_), _) | (_, None) => Ok(()),
            (_, Some((bound, value))) => {
                let adaptive = r#"left out unless `limit` is "adaptive""#;
                Err(ConfigError::new(bound, format_args!("{value}"), adaptive))
            }
        }
    }

    /// Checks a queue that a table has named. One from code may have a length and no wait.
    pub(super) fn check_queue(&self) -> Result<(), ConfigError> {
        let QueueLimits { length, wait } = self.call.queue;
        ConfigError::require(
            (length == 0) == wait.is_zero(),
            "queue",
            format_args!("{{ length = {length}, wait = {wait:?} }}"),
            r#"a table with both a `length` and a `wait` above zero, such as { length = 100, wait = "50ms" }, or false"#,
        )
    }

    /// The settings that it comes to, unchecked. `before` is how the bulkhead was sized.
    pub(super) fn finish(&self, before: Sizing) -> Result<Settings, ConfigError> {
        let is_pooled = self.pool.is_some() || matches!(before, Sizing::Pooled(_));
        let sizing = match (self.limit, before) {
            (Some(Limit::Adaptive), _) if is_pooled => {
                let number = "a number for a downstream in a `pool`";
                return Err(ConfigError::new("limit", "adaptive", number).against(&["pool"]));
            }
            (Some(Limit::Fixed(ceiling)), _) if is_pooled => Sizing::Pooled(ceiling),
            (None, Sizing::Fixed(_) | Sizing::Adaptive(_)) if is_pooled => {
                Sizing::Pooled(usize::MAX)
            }
            (Some(Limit::Fixed(limit)), _) => Sizing::Fixed(limit),
            (Some(Limit::Adaptive), _) | (None, Sizing::Adaptive(_)) => {
                Sizing::Adaptive(self.bounds)
            }
            (None, _) => before,
        };
        let call = CallSettings {
            retries: self.has_retries.then_some(self.retries),
            hedge: self.has_hedge.then_some(self.hedge),
            ..self.call
        };
        let with = |rate: Rate, burst: Option<u64>| {
            let rate = Rate::per(rate.count(), rate.period());
            burst.map_or(rate, |burst| rate.burst(burst))
        };
        let rates = RateSettings {
            calls: self.rates.calls.map(|rate| with(rate, self.rate_burst)),
            cost: self.rates.cost.map(|rate| with(rate, self.cost_rate_burst)),
            ..self.rates
        };
        Ok(Settings {
            call,
            breaker: self.breaker,
            sizing,
            rates,
            shadow: self.shadow,
            allows_faults: self.allows_faults,
        })
    }
}
