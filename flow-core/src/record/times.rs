//! Dates, instants and lengths of time. Each takes the unit of the column that it meets.

use std::time::{Duration, SystemTime};

use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::Offset;

use super::scalars::{mismatch, scalar_of};
use super::{Encoder, FlowType};
use crate::Result;
use crate::row::Cell;
use crate::schema::{TimeScale, Type, Wire};
use crate::time::{Timestamp, parse_instant, utc_clock};
use crate::wording::excerpt;
use crate::yson::Scalar;

/// Microseconds, from a column that counts in its own unit, or else in `own`.
fn read_micros(cell: Cell<'_>, ty: &Type, own: TimeScale) -> Result<i64> {
    match scalar_of(cell)? {
        Scalar::String(text) if own != TimeScale::Interval => Ok(parse_instant(&text)
            .ok_or_else(|| format!("{} is not an ISO 8601 date and time", excerpt(&text)))?
            .as_microsecond()),
        other => {
            let cell = Cell::from(&other);
            let number = cell.integer().ok_or_else(|| mismatch("a time", cell))?;
            Ok((number * ty.time_scale().unwrap_or(own).micros()).try_into()?)
        }
    }
}

fn write_micros(micros: i128, ty: &Type, own: TimeScale, out: &mut Encoder<'_>) -> Result {
    if ty.wire() != Wire::String {
        return out.integer(micros.div_euclid(ty.time_scale().unwrap_or(own).micros()), true, ty);
    }
    let instant = jiff::Timestamp::from_microsecond(micros.try_into()?)?;
    let printer = DateTimePrinter::new();
    let mut text = String::with_capacity(32);
    match own {
        TimeScale::Days => {
            printer.print_date(&Offset::UTC.to_datetime(instant).date(), &mut text)?
        }
        _ => printer.print_timestamp(&instant, &mut text)?,
    }
    out.text(&text, ty)
}

fn instant(micros: i64) -> Result<jiff::Timestamp> {
    const PROBLEM: &str =
        "a `jiff::Timestamp` ends on 9999-12-30; make the field a `Timestamp` or a date";
    Ok(jiff::Timestamp::from_microsecond(micros).map_err(|_| PROBLEM)?)
}

/// The column type of a field under `#[column(wide)]`, whose times may be before 1970.
pub fn widened(ty: Type) -> Type {
    let inside = |inner: Box<Type>| Box::new(widened(*inner));
    match ty {
        Type::Optional(inner) => Type::Optional(inside(inner)),
        Type::List(item) => Type::List(inside(item)),
        Type::Dict(key, value) => Type::Dict(inside(key), inside(value)),
        Type::Datetime => Type::Datetime64,
        Type::Timestamp => Type::Timestamp64,
        Type::Interval => Type::Interval64,
        other => other,
    }
}

macro_rules! times {
    ($($rust:ty: $column:ident, $scale:ident, |$micros:ident| $from:expr, |$value:ident| $to:expr;)*) => {$(
        impl<'a> FlowType<'a> for $rust {
            const HOLDS_TIME: bool = matches!(TimeScale::$scale, TimeScale::Seconds | TimeScale::Micros);
            const TIME_SCALE: Option<TimeScale> = Some(TimeScale::$scale);

            fn column_type() -> Type {
                Type::$column
            }

            fn decode(cell: Cell<'a>, ty: &Type) -> Result<Self> {
                let $micros = read_micros(cell, ty, TimeScale::$scale)?;
                Ok($from)
            }

            fn encode(&self, ty: &Type, out: &mut Encoder<'_>) -> Result {
                let $value = *self;
                write_micros($to, ty, TimeScale::$scale, out)
            }
        }
    )*};
}

times! {
    Timestamp: Datetime, Seconds,
        |micros| Timestamp::from_secs(u64::try_from(micros).map_err(|_| "the time is before 1970")? / 1_000_000),
        |time| i128::from(time.as_secs()) * 1_000_000;
    jiff::Timestamp: Timestamp, Micros,
        |micros| instant(micros)?,
        |time| time.as_microsecond().into();
    SystemTime: Timestamp, Micros,
        |micros| instant(micros)?.try_into()?,
        |time| jiff::Timestamp::try_from(time)?.as_microsecond().into();
    jiff::civil::Date: Date32, Days,
        |micros| utc_clock(micros.into()).ok_or("the date is past the year 9999")?.date(),
        |date| date.duration_since(jiff::civil::date(1970, 1, 1)).as_micros();
    Duration: Interval, Interval,
        |micros| Duration::from_micros(micros.try_into().map_err(|_| "a `Duration` cannot be negative")?),
        |duration| duration.as_micros().try_into()?;
    jiff::SignedDuration: Interval, Interval,
        |micros| jiff::SignedDuration::from_micros(micros),
        |duration| duration.as_micros();
}
