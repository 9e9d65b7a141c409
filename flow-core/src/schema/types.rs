//! The type system of YTsaurus tables.

use std::fmt;
use std::ops::RangeInclusive;

use super::{Hints, Opaque, Wire};
use crate::decimal;

/// The logical type of a column, or of a value inside one.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the variants bear the names of YTsaurus's own types")]
pub enum Type {
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Float,
    Double,
    Boolean,
    String,
    Utf8,
    Json,
    Uuid,
    Decimal { precision: u8, scale: u8 },
    Date,
    Datetime,
    Timestamp,
    Interval,
    Date32,
    Datetime64,
    Timestamp64,
    Interval64,
    Any,
    Optional(Box<Type>),
    List(Box<Type>),
    Dict(Box<Type>, Box<Type>),
    Tuple(Vec<Type>),
    Struct(Vec<Column>),
    Opaque(Box<Opaque>),
}

/// One column of a [`Schema`](super::Schema), or one member of a struct.
#[derive(Clone, Debug)]
pub struct Column {
    /// Its name, by which everything binds.
    pub name: String,
    /// Its type, which is [`Type::Optional`] unless the column is required.
    pub ty: Type,
    /// For a computed column of a key, how to compute it.
    pub expression: Option<String>,
    /// How files hold it. Comparing columns skips this.
    pub hints: Hints,
}

impl Column {
    /// A plain column.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, expression: None, hints: Hints::default() }
    }
}

impl PartialEq for Column {
    fn eq(&self, other: &Self) -> bool {
        let Self { name, ty, expression, hints: _ } = self;
        *name == other.name && *ty == other.ty && *expression == other.expression
    }
}

/// What the integer of a date or time type counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TimeScale {
    /// Days since 1970.
    Days,
    /// Seconds since 1970.
    Seconds,
    /// Microseconds since 1970.
    Micros,
    /// A length of time in microseconds.
    Interval,
}

impl TimeScale {
    /// The microseconds in one unit.
    pub fn micros(self) -> i128 {
        match self {
            Self::Days => 86_400_000_000,
            Self::Seconds => 1_000_000,
            Self::Micros | Self::Interval => 1,
        }
    }
}

/// The types that a single word names.
pub(super) const SIMPLE: [(&str, Type); 24] = [
    ("int8", Type::Int8),
    ("int16", Type::Int16),
    ("int32", Type::Int32),
    ("int64", Type::Int64),
    ("uint8", Type::Uint8),
    ("uint16", Type::Uint16),
    ("uint32", Type::Uint32),
    ("uint64", Type::Uint64),
    ("float", Type::Float),
    ("double", Type::Double),
    ("boolean", Type::Boolean),
    ("string", Type::String),
    ("utf8", Type::Utf8),
    ("json", Type::Json),
    ("uuid", Type::Uuid),
    ("date", Type::Date),
    ("datetime", Type::Datetime),
    ("timestamp", Type::Timestamp),
    ("interval", Type::Interval),
    ("date32", Type::Date32),
    ("datetime64", Type::Datetime64),
    ("timestamp64", Type::Timestamp64),
    ("interval64", Type::Interval64),
    ("any", Type::Any),
];

/// The narrow time types end with the year 2105; the wide ones span this many days each way.
const NARROW_DAYS: i128 = 49_673;
/// To the end of the year 9999, which databases use for "never". A cluster stops at `NARROW_DAYS`.
const CALENDAR_DAYS: i128 = 2_932_897;
const WIDE_DAYS: i128 = 53_375_808;

impl Type {
    /// The type without its outer `Optional`.
    #[inline]
    pub fn required(&self) -> &Type {
        match self {
            Self::Optional(inner) => inner,
            other => other,
        }
    }

    /// The type with an outer `Optional`, if it has none.
    pub fn nullable(self) -> Type {
        if self.is_optional() { self } else { Self::Optional(Box::new(self)) }
    }

    /// Whether null is a value of the type.
    #[inline]
    pub fn is_optional(&self) -> bool {
        match self {
            Self::Optional(_) => true,
            Self::Opaque(opaque) => opaque.is_null(),
            _ => false,
        }
    }

    /// How its values travel.
    #[inline]
    pub fn wire(&self) -> Wire {
        use Type::*;
        match self.required() {
            Int8 | Int16 | Int32 | Int64 | Interval | Date32 | Datetime64 | Timestamp64
            | Interval64 => Wire::Int,
            Uint8 | Uint16 | Uint32 | Uint64 | Date | Datetime | Timestamp => Wire::Uint,
            Float | Double => Wire::Double,
            Boolean => Wire::Bool,
            String | Utf8 | Json | Uuid | Decimal { .. } => Wire::String,
            Any => Wire::Any,
            Optional(_) | List(_) | Dict(..) | Tuple(_) | Struct(_) => Wire::Composite,
            Opaque(opaque) => opaque.wire,
        }
    }

    /// What it counts, if it is a date or time type.
    pub fn time_scale(&self) -> Option<TimeScale> {
        match self.required() {
            Self::Date | Self::Date32 => Some(TimeScale::Days),
            Self::Datetime | Self::Datetime64 => Some(TimeScale::Seconds),
            Self::Timestamp | Self::Timestamp64 => Some(TimeScale::Micros),
            Self::Interval | Self::Interval64 => Some(TimeScale::Interval),
            _ => None,
        }
    }

    /// Whether it is a date or time type, or text, which holds a time in ISO 8601.
    pub fn can_hold_time(&self) -> bool {
        self.time_scale().is_some() || matches!(self.required(), Self::String | Self::Utf8)
    }

    /// Whether a cell of this type can be taken, as it is, for one of `other`.
    pub fn travels_like(&self, other: &Type) -> bool {
        match (self.required(), other.required()) {
            // The bytes of a decimal do not say where its point is.
            (
                &Self::Decimal { precision, scale },
                &Self::Decimal { precision: digits, scale: places },
            ) => scale == places && decimal::width(precision) == decimal::width(digits),
            (Self::Decimal { .. }, rest) | (rest, Self::Decimal { .. }) => *rest == Self::String,
            _ => self.wire() == other.wire(),
        }
    }

    /// The values of a type that travels as an integer.
    #[inline]
    pub fn range(&self) -> Option<RangeInclusive<i128>> {
        const DAY: i128 = 86_400;
        const DAY_MICROS: i128 = DAY * 1_000_000;
        let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
        let unsigned = |bits: u32| 0..=(1 << bits) - 1;
        let unsigned_time = |per_day: i128| 0..=CALENDAR_DAYS * per_day - 1;
        let wide = |per_day: i128| -(WIDE_DAYS + 1) * per_day..=WIDE_DAYS * per_day - 1;
        Some(match self.required() {
            Self::Int8 => signed(8),
            Self::Int16 => signed(16),
            Self::Int32 => signed(32),
            Self::Int64 => signed(64),
            Self::Uint8 => unsigned(8),
            Self::Uint16 => unsigned(16),
            Self::Uint32 => unsigned(32),
            Self::Uint64 => unsigned(64),
            Self::Date => 0..=NARROW_DAYS - 1,
            Self::Datetime => unsigned_time(DAY),
            Self::Timestamp => unsigned_time(DAY_MICROS),
            Self::Interval => 1 - NARROW_DAYS * DAY_MICROS..=NARROW_DAYS * DAY_MICROS - 1,
            Self::Date32 => wide(1),
            Self::Datetime64 => wide(DAY),
            Self::Timestamp64 => wide(DAY_MICROS),
            Self::Interval64 => -2 * WIDE_DAYS * DAY_MICROS..=2 * WIDE_DAYS * DAY_MICROS,
            _ => return None,
        })
    }

    /// Whether a Rust field of this inferred type can read and write a column of type `column`.
    ///
    /// Nulls and ranges are left to each value.
    pub fn binds_to(&self, column: &Type) -> bool {
        use Type::*;
        let is_instant =
            |ty: &Type| matches!(ty.time_scale(), Some(TimeScale::Seconds | TimeScale::Micros));
        match (self.required(), column.required()) {
            (Any, _) | (_, Any) => true,
            (_, Opaque(_)) => false,
            (List(field), List(column)) => field.binds_to(column),
            (field @ Optional(_), column @ Optional(_)) => field.binds_to(column),
            (Dict(key, value), Dict(column_key, column_value)) => {
                key.binds_to(column_key) && value.binds_to(column_value)
            }
            (Struct(fields), Struct(members)) => fields.iter().all(|field| {
                let member = members.iter().find(|member| member.name == field.name);
                member.map_or(field.ty.is_optional(), |member| field.ty.binds_to(&member.ty))
            }),
            (Uuid, column) => matches!(column, Uuid | String | Utf8),
            (Decimal { .. }, column) => matches!(column, Decimal { .. } | String | Utf8),
            (Datetime, Uint32 | Uint64 | Int64) => true,
            (field, String | Utf8) if field.time_scale().is_some() => {
                field.time_scale() != Some(TimeScale::Interval)
            }
            (field, column) if field.time_scale().is_some() => {
                field.time_scale() == column.time_scale() || is_instant(field) && is_instant(column)
            }
            (field, column) => field.wire() == column.wire() && field.wire() != Wire::Composite,
        }
    }

    pub(super) fn simple_name(&self) -> Option<&'static str> {
        match self {
            Self::Opaque(opaque) => (opaque.wire != Wire::Composite).then_some(opaque.name),
            _ => SIMPLE.iter().find(|(_, ty)| ty == self).map(|(name, _)| *name),
        }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision}, {scale})"),
            Self::Optional(inner) => write!(f, "optional<{inner}>"),
            Self::List(item) => write!(f, "list<{item}>"),
            Self::Dict(key, value) => write!(f, "dict<{key}, {value}>"),
            Self::Tuple(items) => {
                write!(f, "tuple<{}>", Vec::from_iter(items.iter().map(Self::to_string)).join(", "))
            }
            Self::Struct(members) => {
                f.write_str("struct")?;
                write_columns(f, members)
            }
            Self::Opaque(opaque) => f.write_str(opaque.name),
            simple => f.write_str(simple.simple_name().unwrap_or_default()),
        }
    }
}

pub(super) fn write_columns(f: &mut fmt::Formatter<'_>, columns: &[Column]) -> fmt::Result {
    let columns = columns.iter().map(|column| format!("{}: {}", column.name, column.ty));
    write!(f, "({})", Vec::from_iter(columns).join(", "))
}
