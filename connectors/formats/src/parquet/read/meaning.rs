//! What Parquet's annotations mean.

use flow_core::schema::TimeUnit;
use parquet::basic::{self, ConvertedType, LogicalType};
use parquet::data_type::Int96;
use parquet::schema::types::ColumnDescriptor;

use crate::typed::{DAY_NANOS, Meaning, Value};

const JULIAN_DAY_OF_1970: i128 = 2_440_588;
impl Meaning {
    /// `duration` is the unit that the footer notes for the column.
    pub(super) fn of(column: &ColumnDescriptor, duration: Option<TimeUnit>) -> Self {
        let unit = |unit: &basic::TimeUnit| match unit {
            basic::TimeUnit::MILLIS => TimeUnit::Millis,
            basic::TimeUnit::MICROS => TimeUnit::Micros,
            basic::TimeUnit::NANOS => TimeUnit::Nanos,
        };
        // The crate fills in the older kind of annotation wherever there is one.
        match (column.logical_type_ref(), column.converted_type()) {
            (Some(LogicalType::Timestamp(time)), _) if !time.is_adjusted_to_u_t_c => {
                Self::Local(unit(&time.unit))
            }
            (Some(LogicalType::Timestamp(time)), _) => Self::Instant(unit(&time.unit)),
            (Some(LogicalType::Time(time)), _) => Self::TimeOfDay(unit(&time.unit)),
            (Some(LogicalType::Uuid), _) => Self::Uuid,
            (Some(LogicalType::Float16), _) => Self::HalfFloat,
            (_, ConvertedType::TIMESTAMP_MILLIS) => Self::Instant(TimeUnit::Millis),
            (_, ConvertedType::TIMESTAMP_MICROS) => Self::Instant(TimeUnit::Micros),
            (_, ConvertedType::TIME_MILLIS) => Self::TimeOfDay(TimeUnit::Millis),
            (_, ConvertedType::TIME_MICROS) => Self::TimeOfDay(TimeUnit::Micros),
            (_, ConvertedType::DATE) => Self::Date,
            (_, ConvertedType::INTERVAL) => Self::Interval,
            (_, ConvertedType::JSON) => Self::Json,
            (_, ConvertedType::DECIMAL) => Self::Decimal { scale: column.type_scale() },
            (_, ConvertedType::UINT_8 | ConvertedType::UINT_16) => Self::Unsigned,
            (_, ConvertedType::UINT_32 | ConvertedType::UINT_64) => Self::Unsigned,
            _ => duration.map_or(Self::Plain, Self::Duration),
        }
    }
}

/// The timestamp of Spark and Hive: nanoseconds, and a Julian day.
pub(super) fn of_int96(value: &Int96) -> Value<'static> {
    let words = value.data();
    let nanos = (u64::from(words[1]) << 32 | u64::from(words[0])).cast_signed();
    let days = i128::from(words[2].cast_signed()) - JULIAN_DAY_OF_1970;
    let nanos = days * DAY_NANOS + i128::from(nanos);
    // Spark's own microseconds wrap around as it writes them, in years that are far enough off.
    Value::Instant(i128::from(nanos.div_euclid(1000) as i64) * 1000 + nanos.rem_euclid(1000))
}
