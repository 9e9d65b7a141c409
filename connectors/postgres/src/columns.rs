//! Our column types and PostgreSQL's.

use std::ops::RangeInclusive;

use flow_core::schema::{Column, Notation, TimeScale, Type, Wire};

/// What a type's modifier counts from.
const MODIFIER_BASE: i32 = 4;

/// A column's type in PostgreSQL, as far as it decides which values fit.
#[derive(Clone, PartialEq)]
pub enum SqlType {
    Integer(RangeInclusive<i128>),
    /// With its digits before and after the point, if they are limited.
    Numeric(Option<(i32, i32)>),
    Real,
    Double,
    Boolean,
    /// With the most characters that it takes.
    Text(Option<usize>),
    Enum(Vec<String>),
    Bytea,
    Json,
    Uuid,
    Date,
    Timestamp,
    Interval,
    Other,
}

impl SqlType {
    /// `labels` are those of an enum.
    pub fn new(name: &str, modifier: i32, labels: Vec<String>) -> Self {
        let modifier = Some(modifier - MODIFIER_BASE).filter(|&modifier| modifier >= 0);
        match name {
            _ if !labels.is_empty() => Self::Enum(labels),
            "int2" => Self::Integer(i16::MIN.into()..=i16::MAX.into()),
            "int4" => Self::Integer(i32::MIN.into()..=i32::MAX.into()),
            "int8" => Self::Integer(i64::MIN.into()..=i64::MAX.into()),
            "numeric" => Self::Numeric(modifier.map(|modifier| {
                // The scale is a signed number of 11 bits.
                let scale = ((modifier & 0x7FF) ^ 0x400) - 0x400;
                ((modifier >> 16) - scale, scale)
            })),
            "float4" => Self::Real,
            "float8" => Self::Double,
            "bool" => Self::Boolean,
            "text" | "citext" | "varchar" | "bpchar" => {
                Self::Text(modifier.map(|length| length as usize))
            }
            "bytea" => Self::Bytea,
            "json" | "jsonb" => Self::Json,
            "uuid" => Self::Uuid,
            "date" => Self::Date,
            "timestamp" | "timestamptz" => Self::Timestamp,
            "interval" => Self::Interval,
            _ => Self::Other,
        }
    }

    /// Whether it keeps a column's values as they are. Ranges, lengths and nulls are left to each value.
    pub fn takes(&self, column: &Column) -> bool {
        let ty = column.ty.required();
        match (ty, ty.time_scale(), self) {
            (_, Some(TimeScale::Days), _) => *self == Self::Date,
            (_, Some(TimeScale::Interval), _) => *self == Self::Interval,
            (_, Some(_), _) => *self == Self::Timestamp,
            (Type::Decimal { scale, .. }, _, Self::Numeric(digits)) => {
                digits.is_none_or(|(_, after)| after >= i32::from(*scale))
            }
            (Type::Uuid, _, Self::Uuid | Self::Text(_))
            | (Type::Json, _, Self::Json | Self::Text(_)) => true,
            (Type::String | Type::Utf8, _, Self::Text(_) | Self::Enum(_) | Self::Bytea) => true,
            (Type::String | Type::Utf8, _, Self::Timestamp) => is_time_as_text(column),
            (Type::Float, _, Self::Real) => true,
            _ => matches!(
                (column.ty.wire(), self),
                (Wire::Int | Wire::Uint, Self::Integer(_) | Self::Numeric(None | Some((_, 0..))))
                    | (Wire::Double, Self::Double | Self::Numeric(None))
                    | (Wire::Bool, Self::Boolean)
                    | (Wire::Any | Wire::Composite, Self::Json)
            ),
        }
    }
}

fn is_time_as_text(column: &Column) -> bool {
    !matches!(column.hints.notation, None | Some(Notation::Digits))
}

/// The type that a table of our making has for a column.
pub fn type_for(column: &Column) -> String {
    let name = match column.ty.required() {
        Type::Int8 | Type::Int16 | Type::Uint8 => "smallint",
        Type::Int32 | Type::Uint16 => "integer",
        Type::Int64 | Type::Uint32 => "bigint",
        Type::Uint64 => "numeric(20, 0)",
        Type::Float => "real",
        Type::Double => "double precision",
        Type::Boolean => "boolean",
        Type::String | Type::Utf8 if is_time_as_text(column) => "timestamptz",
        Type::String => "bytea",
        Type::Utf8 => "text",
        Type::Uuid => "uuid",
        Type::Decimal { precision, scale } => return format!("numeric({precision}, {scale})"),
        Type::Date | Type::Date32 => "date",
        Type::Datetime | Type::Datetime64 | Type::Timestamp | Type::Timestamp64 => "timestamptz",
        Type::Interval | Type::Interval64 => "interval",
        Type::Json
        | Type::Any
        | Type::Optional(_)
        | Type::List(_)
        | Type::Dict(..)
        | Type::Tuple(_)
        | Type::Struct(_)
        | Type::Opaque(_) => "jsonb",
    };
    name.to_owned()
}
