//! The messages that a schema may import with no reference, and the single values that they stand for.

use flow_core::jiff::civil::{Date, date};
use flow_core::schema::{Schema, Type};
use flow_formats::typed::{DAY_NANOS, Meaning, Value};

const SECOND_NANOS: i128 = 1_000_000_000;
const WRAPPED: [(&str, &str); 9] = [
    ("Double", "double"),
    ("Float", "float"),
    ("Int64", "int64"),
    ("UInt64", "uint64"),
    ("Int32", "int32"),
    ("UInt32", "uint32"),
    ("Bool", "bool"),
    ("String", "string"),
    ("Bytes", "bytes"),
];

#[derive(Clone, Copy)]
pub enum WellKnown {
    Timestamp,
    Duration,
    Date,
    TimeOfDay,
    Decimal,
    /// It is whichever of its fields is set.
    Wrapper,
    /// JSON, as `Struct`, `ListValue` and `Value` have it.
    Json,
}

/// Their files, with only what decoding needs.
pub fn files() -> [String; 3] {
    let wrappers =
        WRAPPED.map(|(name, ty)| format!("message {name}Value {{ {ty} value = 1; }}")).concat();
    let own = "message Timestamp { int64 seconds = 1; int32 nanos = 2; } message Duration { int64 seconds = 1; int32 nanos = 2; }
        message Empty {} message Any { string type_url = 1; bytes value = 2; } message FieldMask { repeated string paths = 1; }
        message Struct { map<string, Value> fields = 1; } message ListValue { repeated Value values = 1; }
        message Value { oneof kind { double number = 2; string text = 3; bool flag = 4; Struct object = 5; ListValue list = 6; } }";
    let types = "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }
        message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }
        message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }
        message LatLng { double latitude = 1; double longitude = 2; } message Decimal { string value = 1; }";
    let decimal = "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }";
    [("google.protobuf", &*(wrappers + own)), ("google.type", types), ("confluent.type", decimal)]
        .map(|(package, messages)| format!("syntax = \"proto3\"; package {package}; {messages}"))
}

impl WellKnown {
    pub fn of(full_name: &str) -> Option<Self> {
        Some(match full_name.rsplit_once('.')? {
            ("google.protobuf", "Timestamp") => Self::Timestamp,
            ("google.protobuf", "Duration") => Self::Duration,
            ("google.protobuf", "Struct" | "ListValue" | "Value") => Self::Json,
            ("google.protobuf", name)
                if WRAPPED.iter().any(|(own, _)| name.strip_suffix("Value") == Some(own)) =>
            {
                Self::Wrapper
            }
            ("google.type", "Decimal") => Self::Wrapper,
            ("google.type", "Date") => Self::Date,
            ("google.type", "TimeOfDay") => Self::TimeOfDay,
            ("confluent.type", "Decimal") => Self::Decimal,
            _ => return None,
        })
    }

    /// `None` for a wrapper, which has that of its field.
    pub fn column_type(self) -> Option<Type> {
        Some(match self {
            Self::Timestamp => Type::Timestamp64,
            Self::Duration | Self::TimeOfDay => Type::Interval,
            Self::Date => Type::Date32,
            Self::Decimal => Schema::ANY_DECIMAL,
            Self::Json => Type::Any,
            Self::Wrapper => return None,
        })
    }

    pub fn value_of<'a>(self, fields: Vec<Value<'a>>) -> Value<'a> {
        use Value::{Bytes, Integer};
        let nanos =
            |seconds: i64, nanos: i64| i128::from(seconds) * SECOND_NANOS + i128::from(nanos);
        match (self, &fields[..]) {
            (Self::Wrapper | Self::Json, _) => fields
                .into_iter()
                .find(|field| !matches!(field, Value::Null))
                .unwrap_or(Value::Null),
            (Self::Timestamp, &[Integer(seconds), Integer(part)]) => {
                Value::Instant(nanos(seconds, part))
            }
            (Self::Duration, &[Integer(seconds), Integer(part)]) => {
                Value::Duration(nanos(seconds, part))
            }
            (
                Self::TimeOfDay,
                &[Integer(hours), Integer(minutes), Integer(seconds), Integer(part)],
            ) => Value::TimeOfDay(
                nanos(hours, 0) * 3600 + nanos(minutes, 0) * 60 + nanos(seconds, part),
            ),
            (Self::Decimal, &[Bytes(digits), _, Integer(scale)]) => {
                Meaning::Decimal { scale: scale as i32 }.of_bytes(digits)
            }
            (Self::Date, &[Integer(year), Integer(month), Integer(day)])
                if let Some(days) = days(year, month, day) =>
            {
                Value::Date(days * DAY_NANOS)
            }
            _ => Value::Unreadable("it is no whole date or time"),
        }
    }
}

/// Since 1970.
fn days(year: i64, month: i64, day: i64) -> Option<i128> {
    let own = Date::new(
        year.try_into().ok().filter(|year| *year != 0)?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .ok()?;
    Some(own.duration_since(date(1970, 1, 1)).as_nanos() / DAY_NANOS)
}
