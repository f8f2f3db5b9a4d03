//! Several places that can serve one dependency's calls.
//!
//! [`health`] has the rules for one endpoint, and [`choice`] those for picking among them. Both are
//! handed the time. The [`roster`] holds their state, and a call's [`route`] is its way through it.

mod choice;
mod follow;
mod health;
mod roster;
mod route;

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::sync::Arc;

use seawall_core::internal::sync::Mutex;

pub(crate) use self::health::Patience;
pub use self::roster::EndpointSnapshot;
pub(crate) use self::roster::{Roster, Rosters, is_closed};
pub(crate) use self::route::{Route, Visit};

/// The replicas of one dependency, each a named service. Give it to
/// [`Downstream::balance`](crate::Downstream::balance). Clones share their list and their state.
///
/// Each attempt goes to the better of two healthy endpoints, and another attempt goes elsewhere.
///
/// ```
/// use seawall::{BoxError, Boxed, Downstream, Endpoints, Retries};
/// use tower::{ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// let replica = |is_up| service_fn(move |()| async move { if is_up { Ok(7) } else { Err("down") } });
/// let endpoints = Endpoints::new([("a", replica(false))]).standby([("b", replica(true))]);
/// let maps = Downstream::builder("maps").retry(Retries::new()).build()?;
/// let client = maps.balance(Boxed::new(), endpoints).replay_with(|&()| Some(()));
/// assert_eq!(client.oneshot(()).await?, 7);
/// # Ok(())
/// # }
/// ```
pub struct Endpoints<S> {
    /// In the roster's order. Its lock is taken first.
    services: Arc<Mutex<Vec<S>>>,
    roster: Arc<Roster>,
}

impl<S> Endpoints<S> {
    /// Of two with one name, only the first is kept. With none, calls are rejected until there are some.
    pub fn new(endpoints: impl IntoIterator<Item = (impl Display, S)>) -> Self {
        let new = Self::default();
        new.set(endpoints);
        new
    }

    /// Adds endpoints that serve only while the others cannot.
    #[must_use]
    pub fn standby(self, endpoints: impl IntoIterator<Item = (impl Display, S)>) -> Self {
        self.set_standby(endpoints);
        self
    }

    /// Replaces all but the standbys. One whose name stays keeps its state, and takes the new service.
    /// Calls that are under way go on.
    pub fn set(&self, endpoints: impl IntoIterator<Item = (impl Display, S)>) {
        self.replace(false, endpoints);
    }

    /// The same, for the standbys.
    pub fn set_standby(&self, endpoints: impl IntoIterator<Item = (impl Display, S)>) {
        self.replace(true, endpoints);
    }

    /// Each endpoint now, with the standbys last.
    pub fn snapshot(&self) -> Vec<EndpointSnapshot> {
        self.roster.snapshot()
    }

    pub(crate) fn roster(&self) -> &Arc<Roster> {
        &self.roster
    }

    fn replace(&self, are_standbys: bool, endpoints: impl IntoIterator<Item = (impl Display, S)>) {
        let (mut seen, mut names, mut services) = (HashSet::new(), Vec::new(), Vec::new());
        for (name, service) in endpoints {
            let name = name.to_string();
            if seen.insert(name.clone()) {
                names.push(name);
                services.push(service);
            } else {
                tracing::warn!(endpoint = ?name, "two endpoints have one name, so only the first is used");
            }
        }
        let mut all = self.services.lock();
        let range = self.roster.replace(are_standbys, names);
        // The old services are foreign code, so they are dropped outside the lock.
        let _old: Vec<S> = all.splice(range, services).collect();
        drop(all);
    }
}

#[cfg(feature = "http")]
impl<S: Clone> Endpoints<seawall_http::Origin<S>> {
    /// One endpoint for each URL, named by it. They share `client`, which is reqwest's or hyper's. A
    /// request's own scheme and host are ignored.
    ///
    /// # Errors
    ///
    /// If there is no URL, or one is not an [`Origin`](crate::Origin)'s.
    pub fn origins(
        client: S,
        urls: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Self, crate::ConfigError> {
        let origin = |url: &str| {
            Ok((url.trim().to_owned(), seawall_http::Origin::new(client.clone(), url)?))
        };
        let origins =
            urls.into_iter().map(|url| origin(url.as_ref())).collect::<Result<Vec<_>, _>>()?;
        crate::ConfigError::require(
            !origins.is_empty(),
            "origins",
            format_args!("empty"),
            "at least one URL",
        )?;
        Ok(Self::new(origins))
    }
}

/// None yet, as for [`follow_dns`](Endpoints::follow_dns) to fill.
impl<S> Default for Endpoints<S> {
    fn default() -> Self {
        Self { services: Arc::default(), roster: Arc::new(Roster::new()) }
    }
}

impl<S> Clone for Endpoints<S> {
    fn clone(&self) -> Self {
        Self { services: Arc::clone(&self.services), roster: Arc::clone(&self.roster) }
    }
}

impl<S> fmt::Debug for Endpoints<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.snapshot().iter().map(|it| &it.name)).finish()
    }
}
