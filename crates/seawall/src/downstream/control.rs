//! Changing a downstream while it runs, together with the ones that it has made for its keys.

use std::fmt::Display;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use arc_swap::ArcSwap;
use seawall_breaker::CircuitBreaker;
use seawall_bulkhead::{Bulkhead, Sizing};
use seawall_core::internal::sync::Mutex;
use seawall_core::{ConfigError, KeyOf, Keyed};
use seawall_fallback::FallbackCounter;

use super::rushed::LastMiss;
use super::{Downstream, Limits, Order, Shared};
use crate::FleetView;
use crate::retry::TokenBucket;

/// All of a downstream's settings that are plain data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    pub(crate) sizing: Sizing,
    pub(crate) limits: Limits,
    pub(crate) breaker: seawall_breaker::Settings,
    pub(crate) shadow: bool,
}

impl Settings {
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        let Limits { timeout, deadline, retries, .. } = self.limits;
        ConfigError::require(!timeout.is_zero(), "timeout", timeout, "above zero")?;
        ConfigError::require(!deadline.is_zero(), "deadline", deadline, "above zero")?;
        if let Sizing::Adaptive(bounds) = self.sizing {
            bounds.check()?;
        }
        retries.iter().try_for_each(crate::Retries::check)?;
        self.breaker.check()
    }
}

/// What the operator last asked for, and who must hear of it.
#[derive(Default)]
pub(super) struct Control {
    pub(super) order: Option<Order>,
    pub(super) fleet: Option<FleetView>,
    /// Counts the reloads, so that whoever passes one on can tell that there has been another.
    reloads: u64,
    keys: Vec<(String, Weak<Shared>)>,
    /// The length at which `keys` is next cleared of those that were evicted.
    prune_at: usize,
}

impl Downstream {
    pub(super) fn assemble(
        breaker: CircuitBreaker,
        bulkhead: Bulkhead,
        fallbacks: FallbackCounter,
        settings: Settings,
    ) -> Self {
        let Settings { limits, shadow, .. } = settings;
        if shadow {
            breaker.set_shadow(true);
            bulkhead.set_shadow(true);
        }
        Self(Arc::new(Shared {
            name: breaker.name().into(),
            breaker,
            bulkhead,
            limits: ArcSwap::from_pointee(limits),
            bucket: Arc::new(TokenBucket::new(&limits.retries.unwrap_or_default())),
            fallbacks,
            last_miss: LastMiss::default(),
            control: Mutex::default(),
        }))
    }

    /// A downstream for each key, such as each host, with this one's settings and override. They
    /// follow this one through reloads, and are named `name/key`. The limit is for each key. In
    /// a pool each is a guest, which borrows shared permits and has no use of a floor.
    ///
    /// Each call of this makes downstreams of its own. To have two clients share a key's limit and
    /// breaker, clone the [`Keyed`].
    ///
    /// ```
    /// # use seawall::{Boxed, Downstream, DownstreamLayer};
    /// let shards = Downstream::builder("shards").limit(20).build()?;
    /// let layer = DownstreamLayer::keyed(Boxed::new(), shards.per_key(16, |user: &u64| user % 16));
    /// # Ok::<(), seawall::ConfigError>(())
    /// ```
    pub fn per_key<Req, K>(&self, max_keys: usize, key: impl KeyOf<Req, K>) -> Keyed<Req, K, Self>
    where
        K: Display + Hash + Eq + Clone + Send + Sync + 'static,
    {
        let (parent, overflow) = (self.clone(), self.make_for("(overflow)".to_owned()));
        Keyed::new(max_keys, key, move |key: &K| parent.make_for(key.to_string()))
            .overflow_to(overflow)
    }

    /// The downstreams that [`per_key`](Self::per_key) has made and not evicted, oldest first, each
    /// with its key as text. That of the overflow is `(overflow)`, and two may have the same.
    pub fn keys(&self) -> Vec<(String, Self)> {
        let keys = self.0.control.lock().keys.clone();
        keys.into_iter().filter_map(|(key, shared)| Some((key, Self(shared.upgrade()?)))).collect()
    }

    /// In shadow mode the breaker and the limit count what they would have rejected, and admit it.
    /// The timeout and overrides still apply.
    ///
    /// This reaches every [key](Self::per_key). It lasts until a registry next applies a config.
    pub fn set_shadow(&self, shadow: bool) {
        self.breaker().set_shadow(shadow);
        self.bulkhead().set_shadow(shadow);
        self.pass_settings_on();
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            sizing: self.bulkhead().sizing(),
            limits: **self.0.limits.load(),
            breaker: self.breaker().settings(),
            shadow: self.breaker().snapshot().shadow,
        }
    }

    /// The settings must have been checked, and their sizing be of the kind that it has.
    #[cfg(feature = "config")]
    pub(crate) fn reconfigure(&self, settings: Settings) {
        self.adopt(settings);
        self.pass_settings_on();
    }

    fn pass_settings_on(&self) {
        self.0.control.lock().reloads += 1;
        self.keys().iter().for_each(|(_, key)| self.pass_settings_to(key));
    }

    fn adopt(&self, settings: Settings) {
        let Shared { breaker, bulkhead, limits, bucket, .. } = &*self.0;
        breaker.reconfigure(settings.breaker);
        breaker.set_shadow(settings.shadow);
        bulkhead.resize(settings.sizing);
        bulkhead.set_shadow(settings.shadow);
        if limits.swap(Arc::new(settings.limits)).retries != settings.limits.retries {
            bucket.reconfigure(&settings.limits.retries.unwrap_or_default());
        }
    }

    /// No lock is held, since a breaker's listeners may run, so it goes round again if another
    /// reload came meanwhile.
    fn pass_settings_to(&self, key: &Self) {
        let reloads = || self.0.control.lock().reloads;
        let mut passed = None;
        while let now = reloads()
            && passed.replace(now) != Some(now)
        {
            key.adopt(self.settings());
        }
    }

    fn make_for(&self, key: String) -> Self {
        let (name, settings) = (format!("{}/{key}", self.name()), self.settings());
        let mut breaker = CircuitBreaker::builder(&name);
        breaker.settings = settings.breaker;
        let breaker = breaker.build().expect("the settings were checked");
        let made = Self::assemble(
            breaker,
            self.bulkhead().sibling(&name),
            FallbackCounter::default(),
            settings,
        );

        let mut control = self.0.control.lock();
        if control.keys.len() >= control.prune_at {
            control.keys.retain(|(_, shared)| shared.strong_count() > 0);
            control.prune_at = control.keys.len() * 2;
        }
        control.keys.push((key, Arc::downgrade(&made.0)));
        let order = control.order;
        drop(control);
        self.pass_settings_to(&made);
        order.into_iter().for_each(|order| order.give_to(&made, true));
        made
    }
}
