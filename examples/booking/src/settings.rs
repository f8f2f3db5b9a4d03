//! The config file, at the start and on SIGHUP.

use std::io;
use std::path::{Path, PathBuf};

use seawall::{Config, LoadError, Registry};

use crate::protect::{INBOUND, LIMITS};

pub(crate) fn load(path: Option<&Path>) -> Result<Config, LoadError> {
    path.map_or(Ok(Config::default()), Config::load)
}

/// A config may name any downstream or inbound, so a misspelt name makes one that nothing uses.
pub(crate) fn warn_of_strangers(registry: &Registry) {
    let known = LIMITS.map(|(name, _)| name);
    for stranger in registry.downstreams().iter().filter(|it| !known.contains(&it.name())) {
        tracing::warn!(name = ?stranger.name(), ?known, "a config has made a downstream that is never called");
    }
    for stranger in registry.inbounds().iter().filter(|it| it.name() != INBOUND) {
        tracing::warn!(name = ?stranger.name(), known = INBOUND, "a config has made an inbound that guards nothing");
    }
}

/// Applies the file again at each SIGHUP from now on.
#[cfg(unix)]
pub(crate) fn reload_on_hangup(registry: Registry, path: Option<PathBuf>) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut hangups = signal(SignalKind::hangup())?;
    tokio::spawn(async move {
        while hangups.recv().await.is_some() {
            // The registry logs what it changes or refuses.
            match load(path.as_deref()).map(|config| registry.apply(&config)) {
                Ok(Err(_)) => {}
                Ok(Ok(changes)) => {
                    warn_of_strangers(&registry);
                    tracing::info!(changes = changes.len(), "config reloaded");
                }
                Err(error) => tracing::error!("config not reloaded, and nothing changed: {error}"),
            }
        }
    });
    Ok(())
}

#[cfg(not(unix))]
pub(crate) fn reload_on_hangup(_: Registry, _: Option<PathBuf>) -> io::Result<()> {
    Ok(())
}
