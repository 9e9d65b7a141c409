//! Our column types and Delta's.

use flow_core::record::Encoder;
use flow_core::row::Cell;
use flow_core::schema::{Column, ReadableCell, TimeScale, Type};
use flow_core::{Result, bail, decimal, uuid};
use flow_formats::typed::{items, plain, present};
use serde_json::{Value as Json, json};

const NAMED: [(&str, Type); 11] = [
    ("byte", Type::Int8),
    ("short", Type::Int16),
    ("integer", Type::Int32),
    ("long", Type::Int64),
    ("float", Type::Float),
    ("double", Type::Double),
    ("boolean", Type::Boolean),
    ("string", Type::Utf8),
    ("binary", Type::String),
    ("date", Type::Date32),
    ("timestamp", Type::Timestamp64),
];

/// The nearest type that Delta has. It has no unsigned numbers, UUIDs, durations or JSON.
pub fn stored(ty: &Type) -> Type {
    let boxed = |ty| Box::new(stored(ty));
    match ty {
        Type::Optional(inner) => stored(inner).nullable(),
        Type::Uint8 => Type::Int16,
        Type::Uint16 => Type::Int32,
        Type::Uint32 | Type::Uint64 | Type::Interval | Type::Interval64 => Type::Int64,
        Type::Date => Type::Date32,
        Type::Datetime | Type::Datetime64 | Type::Timestamp => Type::Timestamp64,
        Type::Json | Type::Uuid | Type::Any | Type::Opaque(_) => Type::Utf8,
        Type::List(item) => Type::List(boxed(item)),
        Type::Dict(key, value) => {
            Type::Dict(Box::new(stored(key).required().clone()), boxed(value))
        }
        Type::Tuple(types) => Type::Struct(
            types
                .iter()
                .enumerate()
                .map(|(index, ty)| Column::new(format!("_{index}"), stored(ty)))
                .collect(),
        ),
        Type::Struct(members) => Type::Struct(
            members.iter().map(|member| Column::new(&member.name, stored(&member.ty))).collect(),
        ),
        same => same.clone(),
    }
}

/// A column of a [`stored`] type, as the log describes it.
pub fn field_json(column: &Column) -> Json {
    json!({ "name": column.name, "type": type_json(&column.ty), "nullable": column.ty.is_optional(), "metadata": {} })
}

fn type_json(ty: &Type) -> Json {
    match ty.required() {
        Type::Decimal { precision, scale } => format!("decimal({precision},{scale})").into(),
        Type::List(item) => {
            json!({ "type": "array", "elementType": type_json(item), "containsNull": item.is_optional() })
        }
        Type::Dict(key, value) => {
            json!({ "type": "map", "keyType": type_json(key), "valueType": type_json(value), "valueContainsNull": value.is_optional() })
        }
        Type::Struct(members) => {
            json!({ "type": "struct", "fields": Vec::from_iter(members.iter().map(field_json)) })
        }
        plain => NAMED.iter().find(|(_, ty)| ty == plain).map(|(name, _)| *name).into(),
    }
}

/// The reverse; `None` for a type that we do not write.
pub fn column_of(field: &Json) -> Option<Column> {
    Some(Column::new(field["name"].as_str()?, type_of(&field["type"], &field["nullable"])?))
}

fn type_of(json: &Json, is_nullable: &Json) -> Option<Type> {
    let inner = |ty: &str, is_nullable: &str| type_of(&json[ty], &json[is_nullable]).map(Box::new);
    let ty = match json.as_str().or(json["type"].as_str())? {
        "array" => Type::List(inner("elementType", "containsNull")?),
        "map" => Type::Dict(inner("keyType", "")?, inner("valueType", "valueContainsNull")?),
        "struct" => {
            Type::Struct(json["fields"].as_array()?.iter().map(column_of).collect::<Option<_>>()?)
        }
        name if let Some(digits) = name.strip_prefix("decimal(") => {
            let (precision, scale) = digits.strip_suffix(')')?.split_once(',')?;
            Type::Decimal {
                precision: precision.trim().parse().ok()?,
                scale: scale.trim().parse().ok()?,
            }
        }
        name => NAMED.iter().find(|(own, _)| *own == name)?.1.clone(),
    };
    Some(if is_nullable == true { ty.nullable() } else { ty })
}

/// Whether values of a [`stored`] type can go in a table's column. Nulls and ranges are left to each.
pub fn fits(ours: &Type, theirs: &Type) -> bool {
    let is_integer = |ty: &Type| ty.range().is_some() && ty.time_scale().is_none();
    match (ours.required(), theirs.required()) {
        (Type::List(ours), Type::List(theirs)) => fits(ours, theirs),
        (Type::Dict(key, value), Type::Dict(their_key, their_value)) => {
            fits(key, their_key) && fits(value, their_value)
        }
        (Type::Struct(ours), Type::Struct(theirs)) => {
            ours.len() == theirs.len()
                && ours
                    .iter()
                    .zip(theirs)
                    .all(|(a, b)| a.name.eq_ignore_ascii_case(&b.name) && fits(&a.ty, &b.ty))
        }
        (Type::Decimal { scale, .. }, Type::Decimal { scale: theirs, .. }) => scale == theirs,
        (ours, theirs) => {
            ours == theirs
                || is_integer(ours) && is_integer(theirs)
                || (ours, theirs) == (&Type::Float, &Type::Double)
        }
    }
}

/// Writes a value of `from` as a column of the type `to`, which it [`fits`], holds it.
pub fn convert(cell: Cell<'_>, from: &Type, to: &Type, out: &mut Encoder<'_>) -> Result {
    let Some((from, cell)) = present(from, cell)? else { return out.scalar(Cell::Null, to) };
    let each = |pairs: &mut dyn Iterator<Item = (&Type, &Type)>, cell, out: &mut Encoder<'_>| {
        let cells = items(cell)?;
        out.list(to, |list| {
            cells
                .into_iter()
                .zip(pairs)
                .try_for_each(|(cell, (from, to))| list.item(|out| convert(cell, from, to, out)))
        })
    };
    match (from, to.required()) {
        (Type::Any | Type::Opaque(_), _) => {
            out.scalar(Cell::String(&serde_json::to_vec(&ReadableCell(from, cell))?), to)
        }
        (Type::List(from), Type::List(to)) => {
            each(&mut std::iter::repeat((&**from, &**to)), cell, out)
        }
        (Type::Dict(key, value), Type::Dict(to_key, to_value)) => {
            let from = Type::Tuple(vec![(**key).clone(), (**value).clone()]);
            let to = Type::Struct(vec![
                Column::new("key", (**to_key).clone()),
                Column::new("value", (**to_value).clone()),
            ]);
            each(&mut std::iter::repeat((&from, &to)), cell, out)
        }
        (Type::Tuple(from), Type::Struct(to)) => {
            each(&mut from.iter().zip(to.iter().map(|member| &member.ty)), cell, out)
        }
        (Type::Struct(from), Type::Struct(to)) => {
            each(&mut from.iter().zip(to).map(|(from, to)| (&from.ty, &to.ty)), cell, out)
        }
        _ => plain(cell, |cell| single(cell, from, to, out)),
    }
}

#[inline]
fn single(cell: Cell<'_>, from: &Type, to: &Type, out: &mut Encoder<'_>) -> Result {
    match (cell, cell.integer(), from, to.required()) {
        (_, Some(seconds), ..) if from.time_scale() == Some(TimeScale::Seconds) => {
            out.integer(seconds * 1_000_000, true, to)
        }
        (_, Some(number), ..) => out.integer(number, true, to),
        (Cell::String(bytes), _, Type::Uuid, _) => {
            out.scalar(Cell::String(uuid::Uuid::from_slice(bytes)?.to_string().as_bytes()), to)
        }
        (
            Cell::String(wire),
            _,
            &Type::Decimal { precision, .. },
            &Type::Decimal { precision: wanted, .. },
        ) => out.scalar(
            Cell::String(&decimal::to_wire(decimal::from_wire(wire, precision)?, wanted)?),
            to,
        ),
        (Cell::Any(_) | Cell::Composite(_), ..) => bail!("expected {from}, found {cell}"),
        _ => out.scalar(cell, to),
    }
}
