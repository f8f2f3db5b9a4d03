//! Keeping a list of endpoints in step with DNS, or any other look-up.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Endpoints;

/// The most endpoints that a look-up can give. Any more are left out.
const MOST_FOUND: usize = 1_000;

/// A look-up that takes longer has failed.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

/// Until a look-up has worked, the next comes within this time.
const FIRST_PACE: Duration = Duration::from_secs(1);

/// No two come closer than this.
const LEAST_PACE: Duration = Duration::from_millis(10);

impl<S: Clone> Endpoints<S> {
    /// Looks `host` up now and then `every` so often, and has one endpoint for each of its addresses.
    /// `host` is a name and a port, such as `maps.internal:80`. Otherwise it is as [`follow`](Self::follow).
    pub fn follow_dns<H: Display, C: FnMut(SocketAddr) -> S>(
        self,
        host: H,
        every: Duration,
        connect: C,
    ) -> impl Future<Output = ()> + use<S, H, C> {
        let host: Arc<str> = host.to_string().into();
        // This is what tokio's `lookup_host` does, without the crates that its feature brings in.
        let look_up = move || {
            let host = Arc::clone(&host);
            let failed = |error, host| io::Error::other(format!("{host:?}: {error}"));
            let resolve = move || host.to_socket_addrs().map_err(|error| failed(error, host));
            async { tokio::task::spawn_blocking(resolve).await? }
        };
        self.follow(look_up, every, connect)
    }

    /// Calls `look_up` now and then `every` so often, and has one endpoint for each address that it gives,
    /// up to 1,000. `connect` makes the service for an address that is new. Standbys are left alone.
    ///
    /// A look-up that fails, finds nothing or takes 30 s keeps the last endpoints, and the first of a run is
    /// logged. Spawn this future. It ends once nothing else holds the endpoints.
    pub async fn follow<A, F, I, E>(
        self,
        mut look_up: impl FnMut() -> F,
        every: Duration,
        mut connect: impl FnMut(A) -> S,
    ) where
        A: Display,
        F: Future<Output = Result<I, E>>,
        I: IntoIterator<Item = A>,
        E: Display,
    {
        let (mut known, mut was_failing) = (BTreeMap::new(), false);
        let alive = self.into_weak();
        while alive().is_some() {
            let problem = match timeout(LOOKUP_TIMEOUT, look_up()).await {
                Ok(Ok(found)) => {
                    alive().and_then(|it| it.adopt(found, &mut known, &mut connect).err())
                }
                Ok(Err(error)) => Some(error.to_string()),
                Err(_) => Some("it timed out".to_owned()),
            };
            if !std::mem::replace(&mut was_failing, problem.is_some())
                && let Some(problem) = problem
            {
                tracing::warn!(
                    ?problem,
                    "a look-up of endpoints failed, so the last ones are kept"
                );
            }
            let pace = if known.is_empty() { every.min(FIRST_PACE) } else { every };
            sleep(pace.max(LEAST_PACE)).await;
        }
    }

    /// Gives the endpoints for as long as something else holds them.
    fn into_weak(self) -> impl Fn() -> Option<Self> {
        let (services, roster) = (Arc::downgrade(&self.services), Arc::downgrade(&self.roster));
        move || Some(Self { services: services.upgrade()?, roster: roster.upgrade()? })
    }

    fn adopt<A: Display>(
        &self,
        found: impl IntoIterator<Item = A>,
        known: &mut BTreeMap<String, S>,
        connect: &mut impl FnMut(A) -> S,
    ) -> Result<(), String> {
        let mut now = BTreeMap::new();
        for address in found.into_iter().take(MOST_FOUND) {
            now.entry(address.to_string())
                .or_insert_with_key(|name| known.remove(name).unwrap_or_else(|| connect(address)));
        }
        if now.is_empty() {
            return Err("it found no address".to_owned());
        }
        self.set(now.clone());
        *known = now;
        Ok(())
    }
}
