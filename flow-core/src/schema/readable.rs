//! Rows as people read them: named members, dates as text. Files and messages both use it.

use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};

use super::{Schema, TimeScale, Type};
use crate::row::{Cell, Cells};
use crate::yson::{self, Scalar, Yson};

/// An encoded row that serializes as a map. It displays as JSON.
pub struct ReadableRow<'a>(pub &'a Schema, pub &'a [u8]);

/// One value, as [`ReadableRow`] shows it.
pub struct ReadableCell<'a>(pub &'a Type, pub Cell<'a>);

impl Serialize for ReadableRow<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        let mut cells = Cells::new(self.1).map_err(S::Error::custom)?;
        for column in &self.0.columns {
            let cell = cells
                .next()
                .transpose()
                .map_err(S::Error::custom)?
                .map_or(Cell::Null, |(_, cell)| cell);
            if column.expression.is_none() {
                map.serialize_entry(&column.name, &ReadableCell(&column.ty, cell))?;
            }
        }
        map.end()
    }
}

impl std::fmt::Display for ReadableRow<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&serde_json::to_string(self).unwrap_or_else(|error| format!("({error})")))
    }
}

impl Serialize for ReadableCell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(ty, cell) = *self;
        if let Some(text) = cell.integer().and_then(|number| time_text(ty, number)) {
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
            Cell::String(bytes) => match (ty.required(), uuid::Uuid::from_slice(bytes)) {
                (Type::Uuid, Ok(uuid)) => serializer.collect_str(&uuid),
                _ => match str::from_utf8(bytes) {
                    Ok(text) => serializer.serialize_str(text),
                    Err(_) => serializer.serialize_bytes(bytes),
                },
            },
            Cell::Any(raw) | Cell::Composite(raw) => nested(ty, raw, serializer),
        }
    }
}

/// `None` for other types, and for years past 9999, which stay numbers.
fn time_text(ty: &Type, number: i128) -> Option<String> {
    let scale = ty.time_scale()?;
    let micros = i64::try_from(number * scale.micros()).ok()?;
    let instant = || jiff::Timestamp::from_microsecond(micros).ok();
    Some(match scale {
        TimeScale::Days => jiff::tz::Offset::UTC.to_datetime(instant()?).date().to_string(),
        TimeScale::Seconds | TimeScale::Micros => instant()?.to_string(),
        TimeScale::Interval => jiff::SignedDuration::from_micros(micros).to_string(),
    })
}

fn nested<S: Serializer>(ty: &Type, raw: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    fn items<E: serde::ser::Error>(raw: &[u8]) -> Result<impl Iterator<Item = Cell<'_>>, E> {
        let mut items = Vec::new();
        yson::for_each_item(raw, |item| {
            items.push(Cell::Any(item));
            Ok(())
        })
        .map_err(E::custom)?;
        Ok(items.into_iter())
    }

    match ty.required() {
        _ if raw == b"#" => serializer.serialize_none(),
        Type::Any => yson::from_slice::<Yson>(raw).map_err(S::Error::custom)?.serialize(serializer),
        inner @ Type::Optional(_) => {
            ReadableCell(inner, items(raw)?.next().unwrap_or(Cell::Null)).serialize(serializer)
        }
        Type::List(item) => {
            serializer.collect_seq(items(raw)?.map(|cell| ReadableCell(item, cell)))
        }
        Type::Tuple(types) => serializer
            .collect_seq(types.iter().zip(items(raw)?).map(|(ty, cell)| ReadableCell(ty, cell))),
        Type::Struct(members) => serializer.collect_map(
            members
                .iter()
                .zip(items(raw)?)
                .map(|(member, cell)| (&member.name, ReadableCell(&member.ty, cell))),
        ),
        Type::Dict(key, value) => {
            let mut pairs = Vec::new();
            for pair in items(raw)? {
                let mut pair = items(pair.yson().unwrap_or_default())?;
                let mut next = |ty| ReadableCell(ty, pair.next().unwrap_or(Cell::Null));
                pairs.push((next(key), next(value)));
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
            ReadableCell(ty, Cell::from(&scalar)).serialize(serializer)
        }
    }
}
