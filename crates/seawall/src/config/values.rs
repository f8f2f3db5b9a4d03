//! Values as people write them. What is ambiguous is refused, with the way to write it.

use std::fmt;
use std::marker::PhantomData;
use std::time::Duration;

use seawall_breaker::Window;
use seawall_core::internal::parse_time;
use seawall_ratelimit::Rate;
use serde::de::{Deserialize, Deserializer, Error, Visitor};

const OFF: &str = r#""off""#;

/// One way to write a value. A number, a word and a boolean are all read as lower-case text.
pub(super) trait Form {
    type Value;

    /// What to write, to follow "write".
    const HINT: &str;

    /// Whether it must be a string, and keeps its case and its spaces.
    const IS_VERBATIM: bool = false;

    fn read(text: &str) -> Option<Self::Value>;

    /// The value in TOML, unless it is not set.
    fn write(value: &Self::Value) -> Option<String>;
}

/// A value, or `"off"`.
#[derive(Clone, Copy, Debug)]
pub(super) struct OrOff<F>(F);

impl<F: Form> Form for OrOff<F> {
    type Value = Option<F::Value>;

    const HINT: &str = F::HINT;

    fn read(text: &str) -> Option<Self::Value> {
        if matches!(text, "off" | "none" | "false") { Some(None) } else { F::read(text).map(Some) }
    }

    fn write(value: &Self::Value) -> Option<String> {
        value.as_ref().map_or(Some(OFF.to_owned()), F::write)
    }
}

/// A value that is not set until it is given.
pub(super) struct Unset<F>(F);

impl<F: Form> Form for Unset<F> {
    type Value = Option<F::Value>;

    const HINT: &str = F::HINT;
    const IS_VERBATIM: bool = F::IS_VERBATIM;

    fn read(text: &str) -> Option<Self::Value> {
        F::read(text).map(Some)
    }

    fn write(value: &Self::Value) -> Option<String> {
        F::write(value.as_ref()?)
    }
}

pub(super) struct Time;

impl Form for Time {
    type Value = Duration;

    const HINT: &str = r#"a time with its unit, in quotes, such as "500ms" or "2s""#;

    fn read(text: &str) -> Option<Duration> {
        if text == "never" { Some(Duration::MAX) } else { parse_time(text) }
    }

    fn write(&time: &Duration) -> Option<String> {
        Some(match time {
            Duration::MAX => quoted("never"),
            _ => quoted(&humantime::format_duration(time).to_string()),
        })
    }
}

/// A time after which something happens. One that is `"off"` never does.
pub(super) struct Timer;

impl Form for Timer {
    type Value = Duration;

    const HINT: &str = Time::HINT;

    fn read(text: &str) -> Option<Duration> {
        OrOff::<Time>::read(text).map(|time| time.unwrap_or(Duration::MAX))
    }

    fn write(time: &Duration) -> Option<String> {
        Time::write(time)
    }
}

macro_rules! whole_numbers {
    ($($number:ty: $hint:literal),+) => {$(
        impl Form for $number {
            type Value = Self;

            const HINT: &str = $hint;

            fn read(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn write(number: &Self) -> Option<String> {
                Some(number.to_string())
            }
        }
    )+};
}

whole_numbers!(u32: "a whole number from 0 to 4294967295", u64: "a whole number", usize: "a whole number");

impl Form for bool {
    type Value = Self;

    const HINT: &str = "true or false";

    fn read(text: &str) -> Option<Self> {
        match text {
            "true" | "on" | "yes" => Some(true),
            "false" | "off" | "no" => Some(false),
            _ => None,
        }
    }

    fn write(flag: &Self) -> Option<String> {
        Some(flag.to_string())
    }
}

/// Above 1 it must be a percentage, since `50` could mean either.
pub(super) struct Share;

impl Form for Share {
    type Value = f64;

    const HINT: &str = r#"a fraction such as 0.5, or a percentage in quotes such as "50%""#;

    fn read(text: &str) -> Option<f64> {
        match text.strip_suffix('%') {
            // Read as one literal, 33.3% is the same float as 0.333. Dividing would not give that.
            Some(percent) => format!("{}e-2", percent.trim()).parse().ok(),
            None => text.parse().ok().filter(|share| (0.0..=1.0).contains(share)),
        }
    }

    fn write(&share: &f64) -> Option<String> {
        Some(if share <= 1.0 { share.to_string() } else { format!("\"{}%\"", share * 100.0) })
    }
}

impl Form for Window {
    type Value = Self;

    const HINT: &str = r#"a count such as "100 calls", or a time such as "10s""#;

    fn read(text: &str) -> Option<Self> {
        match text.strip_suffix("calls").or(text.strip_suffix("call")) {
            Some(calls) => calls.trim().parse().ok().map(Self::calls),
            None => parse_time(text).map(Self::time),
        }
    }

    fn write(window: &Self) -> Option<String> {
        match window {
            Self::Calls(calls) => Some(format!("\"{calls} calls\"")),
            Self::Time(length) => Time::write(length),
            _ => None,
        }
    }
}

/// Its burst is a key of its own.
impl Form for Rate {
    type Value = Self;

    const HINT: &str = r#"a whole number and a time, in quotes, such as "500/min" or "20 per 5s""#;

    fn read(text: &str) -> Option<Self> {
        let (count, period) = text.split_once('/').or(text.split_once("per"))?;
        let period = parse_time(period.trim()).or(parse_time(&format!("1{}", period.trim())))?;
        Some(Self::per(count.trim().replace('_', "").parse().ok()?, period))
    }

    fn write(rate: &Self) -> Option<String> {
        let period = match humantime::format_duration(rate.period()).to_string().as_str() {
            "1s" => "s".to_owned(),
            "1m" => "min".to_owned(),
            period => period.to_owned(),
        };
        Some(quoted(&format!("{}/{period}", rate.count())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Fixed(usize),
    Adaptive,
}

impl Form for Limit {
    type Value = Self;

    const HINT: &str = r#"a whole number above 0, or "adaptive""#;

    fn read(text: &str) -> Option<Self> {
        if text == "adaptive" {
            Some(Self::Adaptive)
        } else {
            text.parse().ok().filter(|&limit| limit > 0).map(Self::Fixed)
        }
    }

    fn write(limit: &Self) -> Option<String> {
        if let Self::Fixed(limit) = limit { usize::write(limit) } else { Some(quoted("adaptive")) }
    }
}

/// Whether it is in shadow mode.
pub(super) struct Mode;

impl Form for Mode {
    type Value = bool;

    const HINT: &str = r#""enforce" or "shadow""#;

    fn read(text: &str) -> Option<bool> {
        matches!(text, "enforce" | "shadow").then(|| text == "shadow")
    }

    fn write(&shadow: &bool) -> Option<String> {
        Some(quoted(if shadow { "shadow" } else { "enforce" }))
    }
}

pub(super) struct Name;

impl Form for Name {
    type Value = String;

    const HINT: &str = "a name in quotes";
    const IS_VERBATIM: bool = true;

    fn read(text: &str) -> Option<String> {
        Some(text.to_owned())
    }

    fn write(name: &String) -> Option<String> {
        Some(quoted(name))
    }
}

/// The dotted form of `path`, with quotes where TOML needs them.
pub(crate) fn table_name(path: &[&str]) -> String {
    let is_bare = |key: &str| {
        !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
    };
    path.iter()
        .map(|&key| if is_bare(key) { key.to_owned() } else { quoted(key) })
        .collect::<Vec<_>>()
        .join(".")
}

/// A basic string, which stays on one line.
fn quoted(text: &str) -> String {
    let escape = |it: char| match it {
        '"' | '\\' => format!("\\{it}"),
        _ if it.is_control() => format!("\\u{:04X}", u32::from(it)),
        _ => it.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Gives a visitor a method for each kind of scalar, which hands it to `accept` as lower-case text.
macro_rules! visit_scalars {
    () => {
        visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
    };
    ($($method:ident: $scalar:ty),+) => {$(
        fn $method<E: Error>(mut self, value: $scalar) -> Result<Self::Value, E> {
            self.accept(&value.to_string().trim().to_lowercase()).ok_or_else(|| {
                let hint = &self as &dyn serde::de::Expected;
                let value = seawall_core::internal::excerpt(format_args!("{value:?}"));
                E::custom(format_args!("{value} cannot be used: write {hint}"))
            })
        }
    )+};
}

pub(super) use visit_scalars;

/// Deserializes a value of the form `F`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Parsed<F: Form>(pub(super) F::Value);

struct Scalar<F>(PhantomData<F>);

impl<F: Form> Scalar<F> {
    fn accept(&mut self, text: &str) -> Option<Parsed<F>> {
        F::read(text).map(Parsed)
    }
}

impl<F: Form> Visitor<'_> for Scalar<F> {
    type Value = Parsed<F>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(F::HINT)
    }

    visit_scalars!();
}

impl<'de, F: Form> Deserialize<'de> for Parsed<F> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Scalar(PhantomData))
    }
}
