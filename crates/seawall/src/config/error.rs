use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use seawall_core::internal::{brief, excerpt};
use toml::de::DeTable;

use super::values::table_name;

/// A config that could not be read or applied. It gives the line, the key and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadError {
    file: Option<PathBuf>,
    line: Option<usize>,
    key: Option<String>,
    problem: String,
}

impl LoadError {
    /// The line at fault, from 1, if the config came from TOML.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// The key at fault, such as `downstream.pricing.timeout`. One of over 100 bytes has its middle
    /// cut out.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = [
            self.file.as_ref().map(|file| file.display().to_string()),
            self.line.map(|line| format!("line {line}")),
            self.key.as_ref().map(|key| format!("`{key}`")),
        ];
        let place = place.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let text = if place.is_empty() {
            self.problem.clone()
        } else {
            format!("{place}: {}", self.problem)
        };
        // It quotes the file, and ends up in logs.
        text.chars()
            .try_for_each(|it| if it.is_control() { it.escape_debug().fmt(f) } else { it.fmt(f) })
    }
}

impl std::error::Error for LoadError {}

/// Where a config came from.
#[derive(Clone, Debug, Default)]
pub(super) struct Source {
    file: Option<PathBuf>,
    pub(super) text: Arc<str>,
}

impl Source {
    pub(super) fn file(path: &Path) -> Self {
        Self { file: Some(path.to_owned()), ..Self::default() }
    }

    pub(super) fn error(&self, problem: impl fmt::Display) -> LoadError {
        LoadError { file: self.file.clone(), line: None, key: None, problem: brief(problem) }
    }

    pub(super) fn toml_error(&self, key: Option<String>, error: &toml::de::Error) -> LoadError {
        let line = error.span().map(|span| self.line_at(span.start));
        // A syntax error has no key, so it shows its line.
        let shown = line.and_then(|line| self.text.lines().nth(line - 1)).filter(|_| key.is_none());
        let problem = match shown {
            Some(shown) => format!("{}, in `{}`", error.message(), excerpt(shown.trim())),
            None => error.message().to_owned(),
        };
        LoadError { line, key: key.map(excerpt), ..self.error(problem) }
    }

    /// The line is that of the key, or else of the nearest table around it.
    pub(super) fn error_at(&self, path: &[&str], problem: impl fmt::Display) -> LoadError {
        LoadError {
            line: self.find(path),
            key: Some(excerpt(table_name(path))),
            ..self.error(problem)
        }
    }

    fn find(&self, path: &[&str]) -> Option<usize> {
        let root = DeTable::parse(&self.text).ok()?;
        let mut table = Some(root.get_ref());
        let keys = path.iter().map_while(|name| {
            let (key, value) = table?.get_key_value(*name)?;
            table = value.get_ref().as_table();
            Some(key)
        });
        keys.last().map(|key| self.line_at(key.span().start))
    }

    fn line_at(&self, offset: usize) -> usize {
        self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
    }
}
