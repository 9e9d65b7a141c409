//! What a format's numbers or bytes stand for.

use flow_core::schema::{TimeUnit, Type};
use flow_core::uuid::Uuid;

use super::value::{DAY_NANOS, Value};

const TOO_MANY_DIGITS: &str = "the decimal has more than 38 digits, the most that can be read";

#[derive(Clone, Copy)]
pub enum Meaning {
    Plain,
    Unsigned,
    HalfFloat,
    Json,
    Uuid,
    Decimal {
        scale: i32,
    },
    Date,
    Instant(TimeUnit),
    Local(TimeUnit),
    TimeOfDay(TimeUnit),
    Duration(TimeUnit),
    /// Months, days and milliseconds.
    Interval,
}

impl Meaning {
    /// The column for such values; `None` if they are plain. `precision` is a decimal's.
    pub fn column_type(self, precision: i32) -> Option<Type> {
        let digits = |count: i32| count.clamp(0, 38) as u8;
        Some(match self {
            Self::Plain => return None,
            Self::Unsigned => Type::Uint64,
            Self::HalfFloat => Type::Float,
            Self::Json => Type::Any,
            Self::Uuid => Type::Uuid,
            Self::Decimal { scale } => Type::Decimal {
                precision: digits(precision.max(scale).max(1)),
                scale: digits(scale),
            },
            Self::Date => Type::Date32,
            Self::Instant(_) | Self::Local(_) => Type::Timestamp64,
            Self::TimeOfDay(_) | Self::Duration(_) | Self::Interval => Type::Interval,
        })
    }

    /// That of a logical type of Kafka Connect or of Debezium.
    pub fn of_connect(name: &str) -> Self {
        use TimeUnit::{Micros, Millis, Nanos};
        let is_theirs =
            name.starts_with("io.debezium.") || name.starts_with("org.apache.kafka.connect.");
        match name.rsplit('.').next().filter(|_| is_theirs).unwrap_or_default() {
            "Date" => Self::Date,
            "Timestamp" => Self::Local(Millis),
            "MicroTimestamp" => Self::Local(Micros),
            "NanoTimestamp" => Self::Local(Nanos),
            "Time" => Self::TimeOfDay(Millis),
            "MicroTime" => Self::TimeOfDay(Micros),
            "NanoTime" => Self::TimeOfDay(Nanos),
            "MicroDuration" => Self::Duration(Micros),
            "Json" => Self::Json,
            "Uuid" => Self::Uuid,
            _ => Self::Plain,
        }
    }

    #[inline]
    pub fn of_int32(self, number: i32) -> Value<'static> {
        match self {
            Self::Unsigned => Value::Unsigned(number.cast_unsigned().into()),
            _ => self.of_int64(number.into()),
        }
    }

    #[inline]
    pub fn of_int64(self, number: i64) -> Value<'static> {
        let nanos = |unit: TimeUnit| i128::from(number) * i128::from(unit.nanos());
        match self {
            Self::Unsigned => Value::Unsigned(number.cast_unsigned()),
            Self::Decimal { scale } => decimal(Some(number.into()), scale),
            Self::Date => Value::Date(i128::from(number) * DAY_NANOS),
            Self::Instant(unit) => Value::Instant(nanos(unit)),
            Self::Local(unit) => Value::Local(nanos(unit)),
            Self::TimeOfDay(unit) => Value::TimeOfDay(nanos(unit)),
            Self::Duration(unit) => Value::Duration(nanos(unit)),
            _ => Value::Integer(number),
        }
    }

    #[inline]
    pub fn of_bytes(self, bytes: &[u8]) -> Value<'_> {
        match self {
            Self::Json => Value::Json(bytes),
            Self::Decimal { scale } => decimal(big_endian(bytes), scale),
            Self::Uuid if let Ok(uuid) = Uuid::from_slice(bytes) => Value::Uuid(uuid),
            Self::HalfFloat if let Ok(bits) = bytes.try_into() => {
                Value::Float(half_float(u16::from_le_bytes(bits)))
            }
            Self::Interval if let ([months, days, millis], []) = bytes.as_chunks() => {
                let count = |bytes: &[u8; 4]| i128::from(u32::from_le_bytes(*bytes));
                match count(months) {
                    0 => Value::Duration(count(days) * DAY_NANOS + count(millis) * 1_000_000),
                    _ => {
                        Value::Unreadable("months have no fixed length; write the interval in days")
                    }
                }
            }
            _ => Value::Bytes(bytes),
        }
    }
}

fn decimal(unscaled: Option<i128>, scale: i32) -> Value<'static> {
    // Java's may be negative.
    let factor = 10i128.checked_pow(scale.min(0).unsigned_abs());
    match (
        unscaled.zip(factor).and_then(|(digits, factor)| digits.checked_mul(factor)),
        scale.max(0).try_into(),
    ) {
        (Some(unscaled), Ok(scale)) => Value::Decimal { unscaled, scale },
        _ => Value::Unreadable(TOO_MANY_DIGITS),
    }
}

fn big_endian(bytes: &[u8]) -> Option<i128> {
    let sign = if bytes.first().is_some_and(|first| *first >= 0x80) { -1 } else { 0 };
    bytes.iter().try_fold(sign, |high: i128, &byte| Some(high.checked_mul(256)? + i128::from(byte)))
}

fn half_float(bits: u16) -> f32 {
    let fraction = f32::from(bits & 0x3ff);
    let size = match bits >> 10 & 0x1f {
        0 => fraction * 2f32.powi(-24),
        0x1f if fraction == 0.0 => f32::INFINITY,
        0x1f => f32::NAN,
        exponent => (1024.0 + fraction) * 2f32.powi(i32::from(exponent) - 25),
    };
    if bits >> 15 == 0 { size } else { -size }
}
