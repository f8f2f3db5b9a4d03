//! Settings from a file.

mod downstream;
mod draft;
mod error;
mod inbound;
mod keys;
mod pool;
mod table;
mod values;

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use seawall_bulkhead::internal::PoolSizes;
use seawall_core::ConfigError;
use serde::Deserialize;

pub(crate) use self::downstream::DownstreamTable;
pub use self::error::LoadError;
use self::error::Source;
pub(crate) use self::inbound::InboundTable;
pub(crate) use self::pool::PoolTable;
pub(crate) use self::table::Listing;
pub(crate) use self::values::table_name;
use crate::downstream::Settings;
use crate::inbound::InboundSettings;

const MAX_BYTES: usize = 1 << 20;

/// Settings for downstreams, inbounds and pools, to give to a [`Registry`](crate::Registry).
///
/// ```
/// let config: seawall::Config = r#"
///     [defaults]
///     timeout = "1s"
///
///     [downstream.pricing]
///     limit = 80
///     breaker = { failure_rate = "50%", overdue_after = "2s" }
/// "#.parse()?;
/// # Ok::<(), seawall::LoadError>(())
/// ```
///
/// It is `Deserialize`, so it can also be a field of an application's own settings, in any format
/// that describes itself.
///
/// Reading it checks each key and the form of its value. Whether the settings fit together depends
/// on those that they change, so that is checked when a registry takes it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub(crate) defaults: DownstreamTable,
    pub(crate) downstream: BTreeMap<String, DownstreamTable>,
    pub(crate) pool: BTreeMap<String, PoolTable>,
    pub(crate) inbound: BTreeMap<String, InboundTable>,
    #[serde(skip)]
    source: Source,
}

impl Config {
    /// Reads a TOML file of at most 1 MiB.
    ///
    /// # Errors
    ///
    /// If it cannot be read, or as [`from_toml`](Self::from_toml).
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Self::parse_file(&Self::read(path.as_ref())?, path.as_ref())
    }

    pub(crate) fn read(path: &Path) -> Result<Vec<u8>, LoadError> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Source::file(path).error(format_args!("cannot be read: {error}")))?;
        Ok(bytes)
    }

    pub(crate) fn parse_file(bytes: &[u8], path: &Path) -> Result<Self, LoadError> {
        Self::parse(bytes, Source::file(path))
    }

    /// A file with nothing but comments is more likely cut short than meant.
    pub(crate) fn unless_empty(self) -> Result<Self, LoadError> {
        let is_blank = |line: &str| matches!(line.trim_start().chars().next(), None | Some('#'));
        if self.source.text.trim_start_matches('\u{feff}').lines().all(is_blank) {
            return Err(self
                .source
                .error("it is empty. To go back to the built-in settings, write `[defaults]`"));
        }
        Ok(self)
    }

    /// It is the same for two with the same text.
    pub(crate) fn fingerprint(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(&self.source.text)
    }

    /// Reads TOML of at most 1 MiB.
    ///
    /// # Errors
    ///
    /// If a key is unknown, or a value is ambiguous or of the wrong kind.
    pub fn from_toml(text: &str) -> Result<Self, LoadError> {
        Self::parse(text.as_bytes(), Source::default())
    }

    fn parse(bytes: &[u8], mut source: Source) -> Result<Self, LoadError> {
        if bytes.len() > MAX_BYTES {
            return Err(source.error("a config may be at most 1 MiB"));
        }
        let text = str::from_utf8(bytes)
            .map_err(|error| source.error(format_args!("save it as UTF-8: {error}")))?;
        source.text = text.into();
        let toml =
            toml::Deserializer::parse(text).map_err(|error| source.toml_error(None, &error))?;
        let config = serde_path_to_error::deserialize(toml)
            .map_err(|error| source.toml_error(Some(error.path().to_string()), error.inner()))?;
        Ok(Self { source, ..config })
    }

    /// An error about the key at `path`, with its line if this came from TOML.
    pub(crate) fn error_at(&self, path: &[&str], problem: impl std::fmt::Display) -> LoadError {
        self.source.error_at(path, problem)
    }

    /// `before` as this changes it for the downstream `name`, if it has a table for that.
    pub(crate) fn resolve(
        &self,
        name: &str,
        before: &Settings,
    ) -> Result<Option<Settings>, LoadError> {
        let Some(table) = self.downstream.get(name) else { return Ok(None) };
        let blame = |error| self.blame(&["downstream", name], table, &error);
        table.resolve(&self.defaults, before).map(Some).map_err(blame)
    }

    /// The same, for an inbound.
    pub(crate) fn resolve_inbound(
        &self,
        name: &str,
        before: &InboundSettings,
    ) -> Result<Option<InboundSettings>, LoadError> {
        let Some(table) = self.inbound.get(name) else { return Ok(None) };
        table.resolve(before).map(Some).map_err(|error| {
            let path = error.fields().find_map(|field| table.0.path_to(field));
            self.error_at(&[&["inbound", name], path.unwrap_or_default()].concat(), error)
        })
    }

    /// Checks `[defaults]`, if there is no downstream with which it will be checked.
    pub(crate) fn check_defaults(&self) -> Result<(), LoadError> {
        let checked =
            if self.downstream.is_empty() { self.defaults.check_as_defaults() } else { Ok(()) };
        checked.map_err(|error| self.blame(&["defaults"], &self.defaults, &error))
    }

    /// Checks the sizes that the pool `name` is to have, if this has a table for it.
    pub(crate) fn check_pool(&self, name: &str, sizes: &PoolSizes) -> Result<(), LoadError> {
        let Some(table) = self.pool.get(name) else { return Ok(()) };
        let place = || [vec!["pool", name], table.path_to_fault(sizes)].concat();
        sizes.build(name).map(drop).map_err(|error| self.error_at(&place(), error))
    }

    /// Puts `error` at a key that it involves: in the table at `place`, or else in the defaults.
    fn blame(&self, place: &[&str], table: &DownstreamTable, error: &ConfigError) -> LoadError {
        let path = [(place, table), (&["defaults"], &self.defaults)].into_iter().find_map(
            |(place, table)| {
                error
                    .fields()
                    .find_map(|field| table.0.path_to(field))
                    .map(|path| [place, path].concat())
            },
        );
        self.error_at(path.as_deref().unwrap_or(place), error)
    }
}

impl FromStr for Config {
    type Err = LoadError;

    fn from_str(text: &str) -> Result<Self, LoadError> {
        Self::from_toml(text)
    }
}
