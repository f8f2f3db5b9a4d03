//! Numbers that are checked as they are read, so that an error has the line of the value.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, Unexpected, Visitor};

/// Declares number types, each with what it allows, in words and as a test.
macro_rules! numbers {
    ($($name:ident: $allowed:literal, $test:expr;)+) => {$(
        #[derive(Clone, Copy, Debug, Default)]
        pub(super) struct $name(pub(super) f64);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_f64(Number { allowed: $allowed, test: $test }).map(Self)
            }
        }
    )+};
}

numbers! {
    Seconds: "a number of seconds from 0 to 604800 (a week)", |n| (0.0..=604_800.0).contains(&n);
    Millis: "a number of milliseconds from 0 to 3600000", |n| (0.0..=3.6e6).contains(&n);
    SomeMillis: "a number of milliseconds from 0.001 to 3600000", |n| (0.001..=3.6e6).contains(&n);
    Rate: "a number of calls a second from 0 to 10000000", |n| (0.0..=1e7).contains(&n);
    Sigma: "a number from 0 to 5", |n| (0.0..=5.0).contains(&n);
    Fraction: "a fraction from 0 to 1, such as 0.2 for 20%", |n| (0.0..=1.0).contains(&n);
    Workers: "a whole number from 0 to 10000000", |n| n.fract() == 0.0 && (0.0..=1e7).contains(&n);
    Limiters: "a whole number from 1 to 1000", |n| n.fract() == 0.0 && (1.0..=1e3).contains(&n);
    Burst: "a whole number from 1 to 10000", |n| n.fract() == 0.0 && (1.0..=1e4).contains(&n);
    Factor: "a number from 1 to 1000", |n| (1.0..=1e3).contains(&n);
    Retries: "a whole number from 0 to 100", |n| n.fract() == 0.0 && (0.0..=100.0).contains(&n);
    Limit: "a whole number from 1 to 1000000000", |n| n.fract() == 0.0 && (1.0..=1e9).contains(&n);
}

struct Number {
    allowed: &'static str,
    test: fn(f64) -> bool,
}

impl Number {
    fn check<E: Error>(self, value: f64, shown: Unexpected<'_>) -> Result<f64, E> {
        // Adding zero makes -0.0 positive. As a rate, it would put each arrival before the last.
        if (self.test)(value) { Ok(value + 0.0) } else { Err(E::invalid_value(shown, &self)) }
    }
}

impl Visitor<'_> for Number {
    type Value = f64;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.allowed)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<f64, E> {
        self.check(value, Unexpected::Float(value))
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<f64, E> {
        self.check(value as f64, Unexpected::Signed(value))
    }
}
