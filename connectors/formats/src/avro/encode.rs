//! Our columns as an Avro schema, and rows in its binary encoding.

use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{Column, ReadableCell, Schema, TimeScale, Type};
use flow_core::{Result, bail, decimal, uuid, varint};
use serde_json::{Value as Json, json};

use crate::typed::{items, plain, present, twos_complement};

/// Refuses what is no name in Avro, or in Protobuf.
pub fn check_name(name: &str) -> Result {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_word || name.bytes().next().is_none_or(|first| first.is_ascii_digit()) {
        bail!("`{name}` cannot name a field there; rename it to letters, digits and `_`");
    }
    Ok(())
}

/// A record of this name. Those in it are named by their paths.
pub fn schema_json(name: &str, schema: &Schema) -> Result<String> {
    Ok(record(name, &schema.columns)?.to_string())
}

fn record(name: &str, members: &[Column]) -> Result<Json> {
    let field = |member: &Column| {
        check_name(&member.name)?;
        let mut field = json!({ "name": member.name, "type": type_json(&format!("{name}__{}", member.name), &member.ty)? });
        if member.ty.is_optional() {
            field["default"] = Json::Null;
        }
        Ok(field)
    };
    Ok(
        json!({ "type": "record", "name": name, "fields": members.iter().map(field).collect::<Result<Vec<_>>>()? }),
    )
}

fn type_json(name: &str, ty: &Type) -> Result<Json> {
    let logical = |base, logical| json!({ "type": base, "logicalType": logical });
    let named = |name: &str, ty: &Type| Column::new(name, ty.clone());
    Ok(match ty {
        Type::Optional(inner) if inner.is_optional() => type_json(name, inner)?,
        Type::Optional(inner) => json!(["null", type_json(name, inner)?]),
        Type::Int8 | Type::Int16 | Type::Int32 | Type::Uint8 | Type::Uint16 => "int".into(),
        Type::Int64 | Type::Uint32 | Type::Uint64 => "long".into(),
        Type::Float => "float".into(),
        Type::Double => "double".into(),
        Type::Boolean => "boolean".into(),
        Type::String => "bytes".into(),
        Type::Utf8 => "string".into(),
        Type::Uuid => logical("string", "uuid"),
        Type::Decimal { precision, scale } => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
        }
        Type::Date | Type::Date32 => logical("int", "date"),
        Type::Datetime | Type::Datetime64 => logical("long", "timestamp-millis"),
        Type::Timestamp | Type::Timestamp64 => logical("long", "timestamp-micros"),
        // Avro has no names for these two, and Kafka Connect's sinks know Debezium's.
        Type::Interval | Type::Interval64 => {
            json!({ "type": "long", "connect.name": "io.debezium.time.MicroDuration" })
        }
        Type::Json | Type::Any | Type::Opaque(_) => {
            json!({ "type": "string", "connect.name": "io.debezium.data.Json" })
        }
        Type::List(item) => json!({ "type": "array", "items": type_json(name, item)? }),
        Type::Dict(key, value) if **key == Type::Utf8 => {
            json!({ "type": "map", "values": type_json(name, value)? })
        }
        Type::Dict(key, value) => {
            json!({ "type": "array", "items": record(name, &[named("key", key), named("value", value)])? })
        }
        Type::Tuple(types) => {
            let members =
                types.iter().enumerate().map(|(index, ty)| named(&format!("_{index}"), ty));
            record(name, &Vec::from_iter(members))?
        }
        Type::Struct(members) => record(name, members)?,
    })
}

#[inline]
pub(super) fn write_long(number: i64, out: &mut Vec<u8>) {
    varint::write(out, (number << 1 ^ number >> 63) as u64);
}

#[inline]
pub(super) fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

/// Appends a row, as [`schema_json`] describes it.
pub fn encode_row(schema: &Schema, row: &[u8], out: &mut Vec<u8>) -> Result {
    let mut cells = Cells::new(row)?;
    for column in &schema.columns {
        let cell = cells.next().transpose()?.map_or(Cell::Null, |(_, cell)| cell);
        encode(&column.ty, cell, out).at(|| format!("column `{}`", column.name))?;
    }
    Ok(())
}

fn encode(ty: &Type, cell: Cell<'_>, out: &mut Vec<u8>) -> Result {
    let value = present(ty, cell)?;
    if ty.is_optional() {
        write_long(value.is_some().into(), out);
    }
    let Some((ty, cell)) = value else { return Ok(()) };
    match ty {
        Type::Any | Type::Opaque(_) => serde_json::to_vec(&ReadableCell(ty, cell))
            .map(|json| write_bytes(&json, out))
            .map_err(Into::into),
        Type::List(item) => block(cell, out, |cell, out| encode(item, cell, out)),
        Type::Dict(key, value) => block(cell, out, |pair, out| members([&**key, value], pair, out)),
        Type::Tuple(types) => members(types, cell, out),
        Type::Struct(all) => members(all.iter().map(|member| &member.ty), cell, out),
        _ => plain(cell, |cell| single(ty, cell, out)),
    }
}

fn block(
    list: Cell<'_>,
    out: &mut Vec<u8>,
    write: impl Fn(Cell<'_>, &mut Vec<u8>) -> Result,
) -> Result {
    let items = items(list)?;
    if !items.is_empty() {
        write_long(items.len() as i64, out);
    }
    items.into_iter().try_for_each(|item| write(item, out))?;
    out.push(0);
    Ok(())
}

fn members<'t>(
    types: impl IntoIterator<Item = &'t Type>,
    cell: Cell<'_>,
    out: &mut Vec<u8>,
) -> Result {
    // Optional members at the end may be left out.
    let mut items = items(cell)?.into_iter();
    types.into_iter().try_for_each(|ty| encode(ty, items.next().unwrap_or(Cell::Null), out))
}

#[inline]
fn single(ty: &Type, cell: Cell<'_>, out: &mut Vec<u8>) -> Result {
    match (ty, cell) {
        (_, cell) if let Some(number) = cell.integer() => {
            let factor = if ty.time_scale() == Some(TimeScale::Seconds) { 1000 } else { 1 };
            let too_large =
                |_| format!("{number} is past Avro's `long`; make the field a `Decimal` or text");
            write_long(i64::try_from(number * factor).map_err(too_large)?, out);
        }
        (Type::Float, Cell::Double(number)) => out.extend((number as f32).to_le_bytes()),
        (_, Cell::Double(number)) => out.extend(number.to_le_bytes()),
        (_, Cell::Bool(flag)) => out.push(flag.into()),
        (Type::Uuid, Cell::String(bytes)) => {
            write_bytes(uuid::Uuid::from_slice(bytes)?.to_string().as_bytes(), out)
        }
        (&Type::Decimal { precision, .. }, Cell::String(wire)) => {
            write_bytes(&twos_complement(decimal::from_wire(wire, precision)?), out)
        }
        (_, Cell::String(bytes)) => write_bytes(bytes, out),
        _ => bail!("expected {ty}, found {cell}"),
    }
    Ok(())
}
