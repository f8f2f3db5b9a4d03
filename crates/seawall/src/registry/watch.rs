//! Applying a file whenever it changes.
//!
//! It reads the file on a timer. That sees a swapped link or a rename as it sees a write, on any file system.

use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::Registry;
use crate::{Config, LoadError};

const READ_EVERY: Duration = Duration::from_millis(250);

/// Half of a file can be valid, so it must read the same this many more times.
const STEADY_READS: u32 = 4;

impl Registry {
    /// A future that [applies](Self::apply) the file at `path` whenever that has changed and then stayed the same
    /// for a second. It never ends, so spawn it.
    ///
    /// A file that is missing, empty or bad changes nothing, and is logged. Nor does one whose text is that
    /// of the config that was last applied, so it does not undo `set_shadow`.
    pub fn watch(&self, path: impl AsRef<Path>) -> Watch {
        let (registry, path) = (self.clone(), path.as_ref().to_owned());
        Watch { watcher: Watcher { registry, path, is_strict: false }, running: None }
    }
}

/// The future of [`Registry::watch`].
#[must_use = "futures do nothing unless polled"]
pub struct Watch {
    watcher: Watcher,
    running: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

seawall_core::__debug_by_name!(Watch);

impl Watch {
    /// Has it apply the file [strictly](Registry::apply_strictly), so that a misspelt name changes nothing.
    pub fn strict(self) -> Self {
        Self { watcher: Watcher { is_strict: true, ..self.watcher }, running: None }
    }
}

impl Future for Watch {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { watcher, running } = self.get_mut();
        running.get_or_insert_with(|| Box::pin(watcher.clone().run())).as_mut().poll(cx)
    }
}

#[derive(Clone)]
struct Watcher {
    registry: Registry,
    path: PathBuf,
    is_strict: bool,
}

type Contents = Result<Vec<u8>, LoadError>;

impl Watcher {
    async fn run(self) {
        let (mut last, mut handled, mut steady) = (None, None, 0);
        loop {
            let path = self.path.clone();
            // This fails only while the runtime shuts down.
            let Ok(contents) = tokio::task::spawn_blocking(move || Config::read(&path)).await
            else {
                return;
            };
            steady =
                if last.as_ref() == Some(&contents) { (steady + 1).min(STEADY_READS) } else { 0 };
            if steady == STEADY_READS && handled.as_ref() != Some(&contents) {
                self.apply(handled.insert(contents.clone()));
            }
            last = Some(contents);
            tokio::time::sleep(READ_EVERY).await;
        }
    }

    fn apply(&self, contents: &Contents) {
        let config = contents.clone().and_then(|bytes| Config::parse_file(&bytes, &self.path));
        match config.and_then(Config::unless_empty) {
            Ok(config) if self.registry.has_applied(&config) => self.registry.note_success(),
            // A failure has been logged.
            Ok(config) => drop(self.registry.reload(&config, self.is_strict)),
            Err(error) => self.registry.note_failure(&error),
        }
    }
}
