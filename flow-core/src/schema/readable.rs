//! Rows as people read them: named members, dates as text. Files and messages both use it.

use jiff::fmt::strtime;
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use super::{Column, Hints, Notation, Schema, TimeScale, Type};
use crate::decimal;
use crate::row::{Cell, Cells};
use crate::time::{parse_instant, utc_clock};
use crate::yson::{self, Scalar, Yson};

/// An encoded row that serializes as a map, for JSON. It displays as JSON.
pub struct ReadableRow<'a>(pub &'a Schema, pub &'a [u8]);

/// One value, as [`ReadableRow`] shows it in a column with no hints.
pub struct ReadableCell<'a>(pub &'a Type, pub Cell<'a>);

/// How a number is written whose digits must all be kept.
#[derive(Clone, Copy)]
enum Exact {
    /// As JSON's own number, which has any length.
    Json,
    /// As text, since a number with a fraction is floating-point in YSON.
    Text,
}

struct Row<'a> {
    schema: &'a Schema,
    encoded: &'a [u8],
    exact: Exact,
}

#[derive(Clone, Copy)]
struct Value<'a> {
    ty: &'a Type,
    cell: Cell<'a>,
    hints: &'a Hints,
    exact: Exact,
}

impl<'a> ReadableRow<'a> {
    /// The same row for YSON, where decimals are text.
    pub fn for_yson(&self) -> impl Serialize + 'a {
        Row { schema: self.0, encoded: self.1, exact: Exact::Text }
    }
}

impl Column {
    /// One of its values, as [`ReadableRow`] shows it.
    pub fn readable<'a>(&'a self, cell: Cell<'a>) -> impl Serialize + 'a {
        Value::of(self, cell, Exact::Json)
    }
}

impl Serialize for ReadableRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Row { schema: self.0, encoded: self.1, exact: Exact::Json }.serialize(serializer)
    }
}

impl std::fmt::Display for ReadableRow<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).unwrap_or_else(|error| format!("({error})")))
    }
}

impl Serialize for ReadableCell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Value { ty: self.0, cell: self.1, hints: Hints::none(), exact: Exact::Json }
            .serialize(serializer)
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let mut cells = Cells::new(self.encoded).map_err(S::Error::custom)?;
        for column in &self.schema.columns {
            let cell = cells
                .next()
                .transpose()
                .map_err(S::Error::custom)?
                .map_or(Cell::Null, |(_, cell)| cell);
            if column.expression.is_none() {
                map.serialize_entry(&column.name, &Value::of(column, cell, self.exact))?;
            }
        }
        map.end()
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { ty, cell, .. } = *self;
        match &self.hints.notation {
            Some(Notation::Unit(unit)) if let Some(micros) = self.micros() => {
                return self.exact.serialize(unit.count(micros).to_string(), serializer);
            }
            Some(Notation::Format(format)) if let Some(instant) = self.instant() => {
                // Committed output must be written, and ISO 8601 is read under any format.
                let is_date = ty.time_scale() == Some(TimeScale::Days);
                let text = match self.hints.zone.as_ref().filter(|_| !is_date) {
                    Some(zone) => strtime::format(format, &zone.local(instant)),
                    None => strtime::format(format, instant),
                };
                let text = text.unwrap_or_else(|_| instant.to_string());
                return serializer.serialize_str(&text);
            }
            _ => {}
        }
        if let Some(text) = ty.time_scale().and_then(|scale| self.time_text(scale)) {
            return serializer.serialize_str(&text);
        }

        match cell {
            Cell::Null => serializer.serialize_none(),
            Cell::Int(value) => serializer.serialize_i64(value),
            Cell::Uint(value) => serializer.serialize_u64(value),
            Cell::Bool(value) => serializer.serialize_bool(value),
            // JSON would turn these into null.
            Cell::Double(value) if !value.is_finite() => serializer.collect_str(&value),
            Cell::Double(value) if *ty.required() == Type::Float => {
                serializer.serialize_f32(value as f32)
            }
            Cell::Double(value) => serializer.serialize_f64(value),
            Cell::String(bytes) => self.string(bytes, serializer),
            Cell::Any(raw) | Cell::Composite(raw) => self.nested(raw, serializer),
        }
    }
}

impl Exact {
    fn serialize<S: Serializer>(self, digits: String, serializer: S) -> Result<S::Ok, S::Error> {
        match (digits.parse(), self) {
            (Ok(whole), _) => serializer.serialize_i64(whole),
            (Err(_), Self::Json) => {
                RawValue::from_string(digits).map_err(S::Error::custom)?.serialize(serializer)
            }
            (Err(_), Self::Text) => serializer.serialize_str(&digits),
        }
    }
}

impl<'a> Value<'a> {
    fn of(column: &'a Column, cell: Cell<'a>, exact: Exact) -> Self {
        Self { ty: &column.ty, cell, hints: &column.hints, exact }
    }

    /// `None` unless it is one time.
    fn micros(&self) -> Option<i64> {
        match (self.cell, self.ty.time_scale()) {
            (cell, Some(scale)) => (cell.integer()? * scale.micros()).try_into().ok(),
            (Cell::String(text), None) => {
                Some(parse_instant(str::from_utf8(text).ok()?)?.as_microsecond())
            }
            _ => None,
        }
    }

    fn instant(&self) -> Option<jiff::Timestamp> {
        jiff::Timestamp::from_microsecond(self.micros()?).ok()
    }

    /// `None` for years past 9999, which stay numbers.
    fn time_text(&self, scale: TimeScale) -> Option<String> {
        Some(match scale {
            TimeScale::Days => utc_clock(self.micros()?.into())?.date().to_string(),
            TimeScale::Seconds | TimeScale::Micros => match self.instant() {
                Some(instant) => instant.to_string(),
                None => format!("{}Z", utc_clock(self.micros()?.into())?),
            },
            TimeScale::Interval => jiff::SignedDuration::from_micros(self.micros()?).to_string(),
        })
    }

    fn string<S: Serializer>(&self, bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
        match *self.ty.required() {
            Type::Uuid if let Ok(uuid) = uuid::Uuid::from_slice(bytes) => {
                serializer.collect_str(&uuid)
            }
            Type::Decimal { precision, scale } => match decimal::from_wire(bytes, precision) {
                Ok(unscaled) => self.exact.serialize(decimal::to_text(unscaled, scale), serializer),
                // NaN and the infinities have no digits, and read back from their bytes.
                Err(_) => serializer.serialize_bytes(bytes),
            },
            _ => match str::from_utf8(bytes) {
                Ok(text) => serializer.serialize_str(text),
                Err(_) => serializer.serialize_bytes(bytes),
            },
        }
    }

    fn nested<S: Serializer>(&self, raw: &'a [u8], serializer: S) -> Result<S::Ok, S::Error> {
        let inner = |ty, cell| Value { ty, cell, ..*self };
        match self.ty.required() {
            _ if raw == b"#" => serializer.serialize_none(),
            Type::Any | Type::Opaque(_) => {
                yson::from_slice::<Yson>(raw).map_err(S::Error::custom)?.serialize(serializer)
            }
            option @ Type::Optional(_) => {
                inner(option, items(raw)?.next().unwrap_or(Cell::Null)).serialize(serializer)
            }
            Type::List(item) => serializer.collect_seq(items(raw)?.map(|cell| inner(item, cell))),
            Type::Tuple(types) => serializer
                .collect_seq(types.iter().zip(items(raw)?).map(|(ty, cell)| inner(ty, cell))),
            Type::Struct(members) => serializer.collect_map(
                members
                    .iter()
                    .zip(items(raw)?)
                    .map(|(member, cell)| (&member.name, Value::of(member, cell, self.exact))),
            ),
            Type::Dict(key, value) => {
                let mut pairs = Vec::new();
                for pair in items(raw)? {
                    let mut pair = items(pair.yson().unwrap_or_default())?;
                    let mut next = |ty| inner(ty, pair.next().unwrap_or(Cell::Null));
                    pairs.push((Value { hints: Hints::none(), ..next(key) }, next(value)));
                }
                // A JSON object takes only text and integers as keys.
                if key.range().is_some() && !key.is_optional()
                    || matches!(**key, Type::Utf8 | Type::Uuid)
                {
                    serializer.collect_map(pairs)
                } else {
                    serializer.collect_seq(pairs)
                }
            }
            _ => {
                let scalar = yson::scalar(raw).map_err(S::Error::custom)?.unwrap_or(Scalar::Entity);
                Value { cell: Cell::from(&scalar), ..*self }.serialize(serializer)
            }
        }
    }
}

fn items<E: serde::ser::Error>(raw: &[u8]) -> Result<impl Iterator<Item = Cell<'_>>, E> {
    let mut items = Vec::new();
    yson::for_each_item(raw, |item| {
        items.push(Cell::Any(item));
        Ok(())
    })
    .map_err(E::custom)?;
    Ok(items.into_iter())
}
