//! The Parquet types of our columns.

use std::sync::Arc;

use flow_core::error::Place;
use flow_core::schema::{Schema, Type};
use flow_core::{Result, bail, decimal};
use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::{Type as Field, TypePtr};

pub(super) fn root(schema: &Schema) -> Result<TypePtr> {
    if schema.columns.is_empty() {
        bail!("a Parquet file needs a column, and the rows have none; name the file .jsonl");
    }
    let columns = schema.columns.iter();
    let fields = columns
        .map(|column| field(&column.name, &column.ty).at(|| format!("column `{}`", column.name)));
    let root = Field::group_type_builder("schema").with_fields(fields.collect::<Result<_>>()?);
    Ok(Arc::new(root.build()?))
}

/// The type under all options, which Parquet cannot nest.
fn present(ty: &Type) -> &Type {
    if ty.is_optional() { present(ty.required()) } else { ty }
}

/// Gives `each` the type of every leaf column, in order.
pub(super) fn for_each_leaf(ty: &Type, each: &mut impl FnMut(&Type)) {
    match present(ty) {
        Type::List(item) => for_each_leaf(item, each),
        Type::Dict(key, value) => {
            for_each_leaf(key, each);
            for_each_leaf(value, each);
        }
        Type::Tuple(items) => {
            for item in items {
                for_each_leaf(item, each);
            }
        }
        Type::Struct(members) => {
            for member in members {
                for_each_leaf(&member.ty, each);
            }
        }
        leaf => each(leaf),
    }
}

fn group(
    name: &str,
    repetition: Repetition,
    annotation: Option<LogicalType>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr> {
    if fields.is_empty() {
        bail!("Parquet has no empty struct; give it a member, or name the file .jsonl");
    }
    let group = Field::group_type_builder(name).with_repetition(repetition);
    Ok(Arc::new(group.with_logical_type(annotation).with_fields(fields).build()?))
}

fn field(name: &str, ty: &Type) -> Result<TypePtr> {
    let repetition = if ty.is_optional() { Repetition::OPTIONAL } else { Repetition::REQUIRED };
    let list = |element| {
        let repeated = group("list", Repetition::REPEATED, None, vec![element])?;
        group(name, repetition, Some(LogicalType::List), vec![repeated])
    };
    match present(ty) {
        Type::List(item) => list(field("element", item)?),
        Type::Dict(key, value) => {
            let pair = vec![field("key", key)?, field("value", value)?];
            // A map's key cannot be null.
            if key.is_optional() {
                return list(group("element", Repetition::REQUIRED, None, pair)?);
            }
            let repeated = group("key_value", Repetition::REPEATED, None, pair)?;
            group(name, repetition, Some(LogicalType::Map), vec![repeated])
        }
        Type::Tuple(items) => {
            let fields = items.iter().enumerate().map(|(at, item)| field(&at.to_string(), item));
            group(name, repetition, None, fields.collect::<Result<_>>()?)
        }
        Type::Struct(members) => {
            let fields = members.iter().map(|member| field(&member.name, &member.ty));
            group(name, repetition, None, fields.collect::<Result<_>>()?)
        }
        single => leaf(name, repetition, single),
    }
}

fn leaf(name: &str, repetition: Repetition, ty: &Type) -> Result<TypePtr> {
    let of = |physical, annotation| {
        Field::primitive_type_builder(name, physical).with_logical_type(annotation)
    };
    let integer = |bits, is_signed| {
        let physical = if bits == 64 { Physical::INT64 } else { Physical::INT32 };
        of(physical, Some(LogicalType::integer(bits, is_signed)))
    };
    let instant = |unit| of(Physical::INT64, Some(LogicalType::timestamp(true, unit)));
    let leaf = match *ty {
        Type::Int8 => integer(8, true),
        Type::Int16 => integer(16, true),
        Type::Int32 => integer(32, true),
        Type::Int64 | Type::Interval | Type::Interval64 => integer(64, true),
        Type::Uint8 => integer(8, false),
        Type::Uint16 => integer(16, false),
        Type::Uint32 => integer(32, false),
        Type::Uint64 => integer(64, false),
        Type::Float => of(Physical::FLOAT, None),
        Type::Double => of(Physical::DOUBLE, None),
        Type::Boolean => of(Physical::BOOLEAN, None),
        Type::String => of(Physical::BYTE_ARRAY, None),
        Type::Utf8 => of(Physical::BYTE_ARRAY, Some(LogicalType::String)),
        Type::Uuid => of(Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::Uuid)).with_length(16),
        Type::Date | Type::Date32 => of(Physical::INT32, Some(LogicalType::Date)),
        Type::Datetime | Type::Datetime64 => instant(TimeUnit::MILLIS),
        Type::Timestamp | Type::Timestamp64 => instant(TimeUnit::MICROS),
        Type::Decimal { precision, scale } => {
            let annotation = Some(LogicalType::decimal(scale.into(), precision.into()));
            let leaf = match decimal::width(precision) {
                4 => of(Physical::INT32, annotation),
                8 => of(Physical::INT64, annotation),
                width => of(Physical::FIXED_LEN_BYTE_ARRAY, annotation).with_length(width as i32),
            };
            leaf.with_precision(precision.into()).with_scale(scale.into())
        }
        _ => of(Physical::BYTE_ARRAY, Some(LogicalType::Json)),
    };
    Ok(Arc::new(leaf.with_repetition(repetition).build()?))
}
