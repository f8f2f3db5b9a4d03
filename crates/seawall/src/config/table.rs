//! A table of a config, read and written by the rows that describe its keys.

use std::fmt;

use seawall_core::internal::excerpt;
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor,
};

use super::draft::Draft;
use super::values::{Form, visit_scalars};

/// Dotted keys, with their values in TOML.
pub(crate) type Listing = Vec<(String, String)>;

/// The keys that a table may have. The two slices are in step.
#[derive(Clone, Copy)]
pub(super) struct Keys {
    pub(super) names: &'static [&'static str],
    pub(super) rows: &'static [Key],
}

/// A key that takes a value, or a table, or either.
#[derive(Clone, Copy)]
pub(super) struct Key {
    value: Option<Value>,
    table: Option<Keys>,
    is_listed: fn(&Draft) -> bool,
    is_inline: bool,
}

#[derive(Clone, Copy)]
struct Value {
    hint: &'static str,
    is_verbatim: bool,
    /// `None` if the text is not of the key's form.
    set: fn(&mut Draft, &str) -> Option<()>,
    /// `None` if it is not set.
    show: fn(&Draft) -> Option<String>,
}

impl Key {
    pub(super) const fn value<F: Form>(
        set: fn(&mut Draft, &str) -> Option<()>,
        show: fn(&Draft) -> Option<String>,
    ) -> Self {
        let value = Value { hint: F::HINT, is_verbatim: F::IS_VERBATIM, set, show };
        Self { value: Some(value), table: None, is_listed: |_| true, is_inline: false }
    }

    pub(super) const fn table(keys: Keys) -> Self {
        Self { value: None, table: Some(keys), is_listed: |_| true, is_inline: false }
    }

    /// Lets a flag be given as a table of settings, which turns it on.
    pub(super) const fn or_table(self, keys: Keys) -> Self {
        let Some(flag) = self.value else { panic!("only a flag can also be a table") };
        let value = Value { hint: "a table of its settings, or false", ..flag };
        Self { value: Some(value), table: Some(keys), ..self }
    }

    pub(super) const fn listed_if(self, is_listed: fn(&Draft) -> bool) -> Self {
        Self { is_listed, ..self }
    }

    /// Lists its table on one line.
    pub(super) const fn listed_inline(self) -> Self {
        Self { is_inline: true, ..self }
    }
}

impl Keys {
    pub(super) fn list(&self, draft: &Draft) -> Listing {
        let mut listing = Listing::new();
        for (name, key) in
            self.names.iter().zip(self.rows).filter(|(_, key)| (key.is_listed)(draft))
        {
            let shown = key.value.and_then(|value| (value.show)(draft));
            let table = key.table.filter(|_| shown.as_deref() != Some("false"));
            match table.map(|keys| keys.list(draft).into_iter()) {
                Some(keys) if key.is_inline => {
                    let keys: Vec<_> =
                        keys.map(|(key, value)| format!("{key} = {value}")).collect();
                    listing.push((name.to_string(), format!("{{ {} }}", keys.join(", "))));
                }
                Some(keys) => {
                    listing.extend(keys.map(|(key, value)| (format!("{name}.{key}"), value)))
                }
                None => listing.extend(shown.map(|shown| (name.to_string(), shown))),
            }
        }
        listing
    }
}

/// The keys that a file gave one table. Each value is known to be of its key's form.
#[derive(Clone, Debug, Default)]
pub(super) struct Table(Vec<Entry>);

#[derive(Clone, Debug)]
struct Entry {
    /// Such as `["breaker", "cooldown"]`.
    path: Vec<&'static str>,
    text: String,
    set: fn(&mut Draft, &str) -> Option<()>,
}

impl Table {
    pub(super) fn read<'de, D: Deserializer<'de>>(keys: Keys, input: D) -> Result<Self, D::Error> {
        let mut table = Self::default();
        Reader { key: Key::table(keys), path: Vec::new(), table: &mut table }.deserialize(input)?;
        Ok(table)
    }

    pub(super) fn apply_to(&self, draft: &mut Draft) {
        for Entry { text, set, .. } in &self.0 {
            set(draft, text).expect("it was checked when it was read");
        }
    }

    /// The text of the key with this name, whichever sub-table it is in.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.find(name).map(|entry| &*entry.text)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The way from this table to the key with this name.
    pub(super) fn path_to(&self, name: &str) -> Option<&[&'static str]> {
        self.find(name).map(|entry| &*entry.path)
    }

    fn find(&self, name: &str) -> Option<&Entry> {
        self.0.iter().find(|entry| entry.path.last() == Some(&name))
    }
}

/// Reads what a file gives one key into `table`.
struct Reader<'a> {
    key: Key,
    path: Vec<&'static str>,
    table: &'a mut Table,
}

impl Reader<'_> {
    /// Keeps `text`, if it is of the key's form.
    fn accept(&mut self, text: &str) -> Option<()> {
        let set = self.key.value?.set;
        set(&mut Draft::default(), text)?;
        self.table.0.push(Entry { path: self.path.clone(), text: text.to_owned(), set });
        Some(())
    }

    fn inner(&mut self, keys: Keys, at: usize) -> Reader<'_> {
        let path = [&self.path, &keys.names[at..=at]].concat();
        Reader { key: keys.rows[at], path, table: self.table }
    }
}

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        match (self.key.value, self.key.table) {
            (None, Some(keys)) => input.deserialize_struct("Table", keys.names, self),
            // In formats that have one, a null leaves a key out.
            _ => input.deserialize_option(self),
        }
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key.value.map_or("a table of settings", |value| value.hint))
    }

    fn visit_none<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_some<D: Deserializer<'de>>(mut self, input: D) -> Result<(), D::Error> {
        if self.key.value.is_some_and(|value| value.is_verbatim) {
            return String::deserialize(input).map(|text| _ = self.accept(&text));
        }
        input.deserialize_any(self)
    }

    visit_scalars!();

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        let Some(keys) = self.key.table else {
            return Err(Error::invalid_type(de::Unexpected::Map, &self));
        };
        // If the key is also a flag, a table turns it on.
        self.accept("true");
        let mut is_given = vec![false; keys.names.len()];
        while let Some(at) = map.next_key_seed(KeyName(keys.names))? {
            if std::mem::replace(&mut is_given[at], true) {
                return Err(Error::duplicate_field(keys.names[at]));
            }
            map.next_value_seed(self.inner(keys, at))?;
        }
        Ok(())
    }

    /// As for any struct, the values may come in order. Some programs write an empty table as `[]`.
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut values: A) -> Result<(), A::Error> {
        let (None, Some(keys)) = (self.key.value, self.key.table) else {
            return Err(Error::invalid_type(de::Unexpected::Seq, &self));
        };
        for at in 0..keys.names.len() {
            if values.next_element_seed(self.inner(keys, at))?.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// Reads a key's name as its index among these.
struct KeyName(&'static [&'static str]);

impl<'de> DeserializeSeed<'de> for KeyName {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<usize, D::Error> {
        let name = String::deserialize(input)?;
        let at = self.0.iter().position(|known| *known == name);
        at.ok_or_else(|| Error::unknown_field(&excerpt(name), self.0))
    }
}
