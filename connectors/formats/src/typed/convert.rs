//! A file's values to cells, led by the column's type.

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::Cell;
use flow_core::schema::{Column, Hints, TimeScale, Type, Wire};
use flow_core::zone::Zone;
use flow_core::{Result, bail};

use super::value::{Value, local};
use crate::decimals::{from_double, write_decimal};
use crate::values::write_text;

/// Writes `value` as `ty` holds it. One of another kind is read as its text would be.
#[inline]
/// Writes a value as a cell of the type `ty`, or fails if it does not fit.
pub fn convert(value: &Value<'_>, ty: &Type, hints: &Hints, out: &mut Encoder<'_>) -> Result {
    match (value, ty.required()) {
        (Value::Null, _) => out.scalar(Cell::Null, ty),
        (Value::Bytes(bytes), Type::String | Type::Utf8 | Type::Any)
            if hints.notation.is_none() =>
        {
            out.scalar(Cell::String(bytes), ty)
        }
        // An option of an option is a list of one.
        (_, inner @ Type::Optional(_)) => {
            out.list(ty, |list| list.item(|out| convert(value, inner, hints, out)))
        }
        (Value::List(_) | Value::Map(_) | Value::Struct(..), _) => nested(value, ty, hints, out),
        _ => single(value, ty, hints, out),
    }
}

fn single(value: &Value<'_>, ty: &Type, hints: &Hints, out: &mut Encoder<'_>) -> Result {
    let scale = ty.time_scale();
    let is_count = scale.is_none() && hints.notation.is_none();
    match (value, ty.wire()) {
        (&Value::Bool(flag), Wire::Bool | Wire::Any) => out.scalar(Cell::Bool(flag), ty),
        (&Value::Integer(number), Wire::Int | Wire::Uint | Wire::Any) if is_count => {
            out.integer(number.into(), true, ty)
        }
        (&Value::Unsigned(number), Wire::Int | Wire::Uint | Wire::Any) if is_count => {
            out.integer(number.into(), false, ty)
        }
        (&Value::Float(number), Wire::Double | Wire::Any) if is_count => {
            out.scalar(Cell::Double(number.into()), ty)
        }
        (&Value::Double(number), Wire::Double | Wire::Any) if is_count => {
            out.scalar(Cell::Double(number), ty)
        }
        (Value::Bytes(bytes), _) if *ty.required() == Type::Uuid && bytes.len() == 16 => {
            out.scalar(Cell::String(bytes), ty)
        }
        (Value::Uuid(uuid), _) if *ty.required() == Type::Uuid => {
            out.scalar(Cell::String(uuid.as_bytes()), ty)
        }
        (&Value::Local(nanos), _) => {
            let is_time =
                scale.is_some_and(|scale| scale != TimeScale::Days) || hints.notation.is_some();
            let nanos = match hints.zone.as_ref().filter(|_| is_time) {
                Some(zone) => Zone::instant_of(local(nanos)?, Some(zone))?.as_nanosecond(),
                None => nanos,
            };
            single(&Value::Instant(nanos), ty, hints, out)
        }
        (&Value::Date(nanos) | &Value::Instant(nanos), _)
            if let Some(scale) = scale.filter(|scale| *scale != TimeScale::Interval) =>
        {
            out.integer(nanos.div_euclid(scale.micros() * 1000), true, ty)
        }
        (&Value::Duration(nanos) | &Value::TimeOfDay(nanos), _)
            if scale == Some(TimeScale::Interval) =>
        {
            out.integer(nanos / 1000, true, ty)
        }
        (&Value::Double(number), _) if let Type::Decimal { scale, .. } = *ty.required() => {
            write_decimal(from_double(number, scale)?, ty, out)
        }
        (Value::Decimal { .. }, Wire::Any) => out.scalar(Cell::String(&value.text()?), ty),
        // The file says what these are, so a declared unit or format does not apply.
        (Value::Date(_) | Value::Instant(_) | Value::TimeOfDay(_) | Value::Duration(_), _) => {
            write_text(&value.text()?, ty, Hints::none(), false, out)
        }
        _ => write_text(&value.text()?, ty, hints, false, out),
    }
}

fn nested(value: &Value<'_>, ty: &Type, hints: &Hints, out: &mut Encoder<'_>) -> Result {
    match (value, ty.required()) {
        (_, Type::Json) => out.scalar(Cell::String(&serde_json::to_vec(value)?), ty),
        (Value::List(items), Type::Any) => {
            each(items, ty, out, |item, out| convert(item, &Type::Any, hints, out))
        }
        (Value::List(items), Type::List(item_type)) => {
            each(items, ty, out, |item, out| convert(item, item_type, hints, out))
        }
        (Value::List(items) | Value::Struct(_, items), Type::Tuple(types)) => {
            if items.len() != types.len() {
                bail!("expected {}, found {} items", ty.required(), items.len());
            }
            each(items.iter().zip(types), ty, out, |(item, ty), out| {
                convert(item, ty, Hints::none(), out)
            })
        }
        (Value::Map(_) | Value::Struct(..), Type::Struct(members)) => {
            each(members, ty, out, |member, out| {
                member_of(value, member, members, out).at(|| format!("member `{}`", member.name))
            })
        }
        (_, Type::Dict(key_type, value_type)) => {
            each(entries(value)?, ty, out, |(key, value), out| {
                out.list(ty, |pair| {
                    pair.item(|out| convert(key.value(), key_type, Hints::none(), out))?;
                    pair.item(|out| convert(value, value_type, hints, out))
                })
            })
        }
        (_, Type::Any) => out.map(ty, |map| {
            for (key, value) in entries(value)? {
                map.entry(&key.value().text()?, |out| convert(value, &Type::Any, hints, out))?;
            }
            Ok(())
        }),
        (_, expected) => bail!("expected {expected}, found {}", value.kind()),
    }
}

/// Writes a list.
fn each<T>(
    items: impl IntoIterator<Item = T>,
    ty: &Type,
    out: &mut Encoder<'_>,
    mut write: impl FnMut(T, &mut Encoder<'_>) -> Result,
) -> Result {
    out.list(ty, |list| {
        for item in items {
            list.item(|out| write(item, out))?;
        }
        Ok(())
    })
}

/// The value for one of `all` the members of a struct, or of the columns of a row.
pub(super) fn find_member<'p, 'v>(
    parent: &'p Value<'v>,
    member: &Column,
    all: &[Column],
) -> Option<&'p Value<'v>> {
    match &member.hints.from {
        None => parent.get(&member.name),
        Some(path) => parent.at(path).or_else(|| {
            let outer = parent.get(first_name(path));
            let is_nested = outer.map(|outer| matches!(outer, Value::Struct(..) | Value::Map(_)));
            parent.get(&member.name).filter(|_| is_as_written(path, is_nested, all))
        }),
    }
}

fn member_of(parent: &Value<'_>, member: &Column, all: &[Column], out: &mut Encoder<'_>) -> Result {
    let value = find_member(parent, member, all).unwrap_or(&Value::Null);
    if matches!(value, Value::Null) && !member.ty.is_optional() {
        bail!("a value is required");
    }
    convert(value, &member.ty, &member.hints, out)
}

enum Key<'v> {
    Stored(&'v Value<'v>),
    Name(Value<'v>),
}

impl<'v> Key<'v> {
    fn value(&self) -> &Value<'v> {
        match self {
            Self::Stored(value) => value,
            Self::Name(value) => value,
        }
    }
}

/// Those of a map, of a list of pairs, or of a struct by its names.
fn entries<'v>(value: &'v Value<'v>) -> Result<Vec<(Key<'v>, &'v Value<'v>)>> {
    match value {
        Value::Struct(members, values) => {
            let names = members.iter().map(|name| Key::Name(Value::Bytes(name.as_bytes())));
            Ok(names.zip(values).collect())
        }
        Value::Map(pairs) | Value::List(pairs) => {
            let entry = |(key, value)| (Key::Stored(key), value);
            pairs.iter().map(|pair| pair.pair().map(entry)).collect()
        }
        _ => bail!("expected a map, found {}", value.kind()),
    }
}

pub fn first_name(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

/// Whether a column that is not found along `path` is under its own name, as in our output. In
/// nested input that name means something else. `is_nested` tells of the path's first name, if the
/// input has that.
pub fn is_as_written(path: &str, is_nested: Option<bool>, columns: &[Column]) -> bool {
    let Some(is_nested) = is_nested else { return true };
    columns.iter().any(|column| {
        let nests = matches!(column.ty.required(), Type::Any | Type::Dict(..) | Type::Struct(_));
        column.name == first_name(path) && (nests || !is_nested)
    })
}
