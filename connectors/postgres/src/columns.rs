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
    /// Each says whether it keeps microseconds.
    Timestamp {
        is_exact: bool,
    },
    Interval {
        is_exact: bool,
    },
    Array(Box<SqlType>),
    Other,
}

/// How a column's values fare in a table's. Those that it cannot take are left to each row.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Exact,
    /// The server may round them, so that keys which differ become one.
    Rounded,
    Never,
}

impl SqlType {
    /// `labels` are those of an enum.
    pub fn new(name: &str, modifier: i32, labels: Vec<String>) -> Self {
        // That of a time has its digits in the low bits.
        let is_exact = modifier < 0 || modifier & 0xFFFF == 6;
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
            "timestamp" | "timestamptz" => Self::Timestamp { is_exact },
            "interval" => Self::Interval { is_exact },
            _ => Self::Other,
        }
    }

    pub fn fit(&self, ty: &Type) -> Fit {
        let exact_if = |is_exact| if is_exact { Fit::Exact } else { Fit::Rounded };
        let ty = ty.required();
        match (ty, ty.time_scale(), self) {
            (_, _, Self::Text(_) | Self::Json) => Fit::Exact,
            (_, Some(TimeScale::Interval), &Self::Interval { is_exact }) => exact_if(is_exact),
            (_, Some(TimeScale::Interval), _) => Fit::Never,
            (_, Some(scale), Self::Date) => exact_if(scale == TimeScale::Days),
            (_, Some(scale), &Self::Timestamp { is_exact }) => {
                exact_if(is_exact || scale != TimeScale::Micros)
            }
            (_, Some(_), _) => Fit::Never,
            // The server reads text as any of its types.
            (Type::String | Type::Utf8, ..) => match *self {
                Self::Timestamp { is_exact } | Self::Interval { is_exact } => exact_if(is_exact),
                Self::Real | Self::Double | Self::Numeric(Some(_)) => Fit::Rounded,
                _ => Fit::Exact,
            },
            (Type::Uuid, _, Self::Uuid)
            | (Type::Boolean, _, Self::Boolean)
            | (Type::Float, _, Self::Real) => Fit::Exact,
            (Type::List(_), _, Self::Array(item)) if matches!(**item, Self::Bytea | Self::Json) => {
                Fit::Never
            }
            (Type::List(list), _, Self::Array(item)) => match list.required() {
                inner @ Type::List(_) => self.fit(inner),
                inner => item.fit(inner),
            },
            (Type::Decimal { .. }, ..) => self.fit_of_exact_number(),
            _ => match (ty.wire(), self) {
                (Wire::Int | Wire::Uint, Self::Boolean) => Fit::Exact,
                (Wire::Int | Wire::Uint, _) => self.fit_of_exact_number(),
                (Wire::Double, Self::Double | Self::Numeric(None) | Self::Integer(_)) => Fit::Exact,
                (Wire::Double, Self::Real | Self::Numeric(_) | Self::Other) => Fit::Rounded,
                _ => Fit::Never,
            },
        }
    }

    /// A value that would lose a digit in an exact type is refused.
    fn fit_of_exact_number(&self) -> Fit {
        match self {
            Self::Integer(_) | Self::Numeric(_) => Fit::Exact,
            Self::Real | Self::Double | Self::Other => Fit::Rounded,
            _ => Fit::Never,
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
