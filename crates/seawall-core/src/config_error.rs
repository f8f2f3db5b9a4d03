use std::fmt;

use crate::internal::excerpt;

/// A setting that a builder refused. It names the field, its value and what is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError {
    field: &'static str,
    value: String,
    allowed: String,
    /// The other settings that it does not fit with.
    against: &'static [&'static str],
}

#[doc(hidden)]
impl ConfigError {
    pub fn new(field: &'static str, value: impl fmt::Debug, allowed: impl fmt::Display) -> Self {
        let value = excerpt(format_args!("{value:?}"));
        Self { field, value, allowed: allowed.to_string(), against: &[] }
    }

    /// `Ok` if `holds`, and otherwise the error for `field`.
    pub fn require(
        holds: bool,
        field: &'static str,
        value: impl fmt::Debug,
        allowed: impl fmt::Display,
    ) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(field, value, allowed)) }
    }

    /// Notes that changing one of `others` would mend it too.
    #[must_use]
    pub fn against(self, others: &'static [&'static str]) -> Self {
        Self { against: others, ..self }
    }

    /// Its own field, and then the others. A config file may have set only one of them.
    pub fn fields(&self) -> impl Iterator<Item = &'static str> {
        [self.field].into_iter().chain(self.against.iter().copied())
    }
}

impl ConfigError {
    /// The setting at fault, such as `"min_calls"`.
    pub fn field(&self) -> &str {
        self.field
    }

    /// The value that it was given. A long one has its middle cut out.
    pub fn value(&self) -> &str {
        &self.value
    }

    /// What it may be, in words.
    pub fn allowed(&self) -> &str {
        &self.allowed
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is {}, but must be {}", self.field, self.value, self.allowed)
    }
}

impl std::error::Error for ConfigError {}
