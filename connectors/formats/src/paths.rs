//! Finding the values of columns that are read `from` nested fields.

use std::borrow::Cow;
use std::fmt;

use flow_core::record::FlowType;
use flow_core::row::Cell;
use flow_core::schema::{Column, Type};
use flow_core::wording::excerpt;
use flow_core::{Result, bail, yson};
use serde::Deserialize;
use serde::de::{self, Deserializer};
use serde_json::value::RawValue;

use super::syntax::{Syntax, json_message};

pub(super) fn has_paths(columns: &[Column]) -> bool {
    columns.iter().any(|column| column.hints.from.is_some())
}

/// The keys of a map, with their values still unread.
pub(super) struct Entries<'a> {
    entries: Vec<(Cow<'a, [u8]>, &'a [u8])>,
    syntax: Syntax,
}

impl<'a> Entries<'a> {
    pub fn of_json(raw: &'a [u8]) -> serde_json::Result<Self> {
        let mut json = serde_json::Deserializer::from_slice(raw);
        let entries = json.deserialize_map(JsonEntries)?;
        json.end()?;
        Ok(entries)
    }

    pub fn of_yson(raw: &'a [u8]) -> Result<Self> {
        let mut entries = Vec::new();
        yson::for_each_entry(raw, |key, value| {
            entries.push((Vec::<u8>::decode(Cell::Any(key), &Type::String)?.into(), value));
            Ok(())
        })?;
        Ok(Self { entries, syntax: Syntax::Yson })
    }

    /// `None` if the value is not a map.
    pub fn of_value(raw: &'a [u8], syntax: Syntax) -> Result<Option<Self>> {
        if !is_map(raw) {
            return Ok(None);
        }
        Ok(Some(match syntax {
            Syntax::Json => Self::of_json(raw).map_err(|error| json_message(&error))?,
            Syntax::Yson => Self::of_yson(raw)?,
        }))
    }

    /// The value for one of `columns`; `None` if it is optional and has none.
    pub fn value_of(&self, column: &Column, columns: &[Column]) -> Result<Option<&'a [u8]>> {
        let Some(path) = &column.hints.from else { return self.own_value(column, columns) };
        let found = match self.follow(path)? {
            Some(value) => Some(value),
            None if self.is_flat(columns)? => self.own_value(column, columns)?,
            None => None,
        };
        if found.is_none() && !column.ty.is_optional() {
            bail!("there is no `{path}` to read it from; supply it, or make the field an `Option`");
        }
        Ok(found)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The value under a column's name. A key that is another column's very name is that one's.
    fn own_value(&self, column: &Column, columns: &[Column]) -> Result<Option<&'a [u8]>> {
        let is_free = |key: &[u8]| columns.iter().all(|other| other.name.as_bytes() != key);
        self.find(&column.name, is_free)
    }

    /// Whether the map is as output is, with each column under its own name.
    ///
    /// In nested input, a key of that name means something else.
    fn is_flat(&self, columns: &[Column]) -> Result<bool> {
        for path in columns.iter().filter_map(|column| column.hints.from.as_deref()) {
            let root = path.split('.').next().unwrap_or(path);
            let Some(value) = self.get(root)?.or(self.get(path)?) else { continue };

            let is_its_value = |column: &Column| {
                let holds_maps =
                    matches!(column.ty.required(), Type::Any | Type::Dict(..) | Type::Struct(_));
                column.name == root && (holds_maps || !is_map(value))
            };
            if !columns.iter().any(is_its_value) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A key may itself have dots, as in input that has been flattened.
    fn follow(&self, path: &str) -> Result<Option<&'a [u8]>> {
        if let Some(value) = self.get(path)? {
            return Ok(Some(value));
        }
        for (dot, _) in path.match_indices('.') {
            if let Some(outer) = self.get(&path[..dot])?
                && let Some(inner) = Self::of_value(outer, self.syntax)?
                && let Some(value) = inner.follow(&path[dot + 1..])?
            {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// The key that is `name`, or else is so but for its case.
    pub fn get(&self, name: &str) -> Result<Option<&'a [u8]>> {
        self.find(name, |_| true)
    }

    fn find(&self, name: &str, may_differ: impl Fn(&[u8]) -> bool) -> Result<Option<&'a [u8]>> {
        let name = name.as_bytes();
        let has_exact = self.entries.iter().any(|(key, _)| **key == *name);
        let mut found = self.entries.iter().filter(|(key, _)| {
            if has_exact {
                **key == *name
            } else {
                key.eq_ignore_ascii_case(name) && may_differ(key)
            }
        });
        match (found.next(), found.next()) {
            (_, Some(_)) => bail!("{} is given twice; keep one", excerpt(name)),
            (only, None) => Ok(only.map(|(_, value)| *value)),
        }
    }
}

fn is_map(raw: &[u8]) -> bool {
    raw.trim_ascii_start().starts_with(b"{")
}

/// A key, borrowed unless it has escapes.
#[derive(Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, [u8]>);

struct JsonEntries;

impl<'de> de::Visitor<'de> for JsonEntries {
    type Value = Entries<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of columns")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((Key(key), value)) = map.next_entry::<Key<'de>, &RawValue>()? {
            entries.push((key, value.get().as_bytes()));
        }
        Ok(Entries { entries, syntax: Syntax::Json })
    }
}
