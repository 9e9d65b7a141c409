//! Times that files write as numbers. One whose unit would be a guess is refused.

use std::ops::RangeInclusive;

use flow_core::decimal::Number;
use flow_core::record::{Encoder, FlowType};
use flow_core::schema::{TimeScale, TimeUnit, Type};
use flow_core::{Error, Result, bail, jiff};

pub(super) fn write_count(
    count: Number,
    unit: TimeUnit,
    ty: &Type,
    out: &mut Encoder<'_>,
) -> Result {
    let micros = unit.to_micros(count);
    match ty.time_scale() {
        Some(scale) => {
            let number = micros.map(|micros| i128::from(micros).div_euclid(scale.micros()));
            if let Some(number) = number.filter(|&number| is_in_range(number, ty)) {
                return out.integer(number, true, ty);
            }
        }
        None => {
            if let Some(Ok(instant)) = micros.map(jiff::Timestamp::from_microsecond) {
                return instant.encode(ty, out);
            }
        }
    }
    bail!("{count} is out of range for a time in the field's `unit`; fix it, or the unit")
}

/// Writes a number in a time column that declares no unit, unless the unit would be a guess.
pub(super) fn write_bare(number: Number, ty: &Type, out: &mut Encoder<'_>) -> Result {
    let whole = number.floor(0).filter(|&whole| has_one_meaning(whole, ty));
    out.integer(whole.ok_or_else(|| unclear_unit(number, ty))?, true, ty)
}

/// The last second of 2105. A larger number is likelier to count a smaller unit.
pub(super) const LAST_BARE_SECOND: i128 = 4_291_747_199;
/// From 1900 to 2059. A spreadsheet counts days from 1900, so its dates since 1990 are above these.
const BARE_DAYS: RangeInclusive<i128> = -25_567..=32_871;

/// Whether an integer can only count the time column's own unit.
#[inline]
pub(super) fn has_one_meaning(number: i128, ty: &Type) -> bool {
    /// As microseconds this is 1973; as milliseconds, past the year 5000.
    const ONLY_MICROS: i128 = 100_000_000_000_000;
    is_in_range(number, ty)
        && match ty.time_scale() {
            Some(TimeScale::Days) => BARE_DAYS.contains(&number),
            Some(TimeScale::Seconds) => number.abs() <= LAST_BARE_SECOND,
            Some(TimeScale::Micros) => {
                (ONLY_MICROS..=LAST_BARE_SECOND * 1_000_000).contains(&number)
            }
            _ => false,
        }
}

#[inline]
fn is_in_range(number: i128, ty: &Type) -> bool {
    ty.range().is_some_and(|range| range.contains(&number))
}

#[cold]
pub(super) fn unclear_unit(number: Number, ty: &Type) -> Error {
    if ty.time_scale() == Some(TimeScale::Days)
        && number.floor(0).is_some_and(|days| days < 100_000_000)
    {
        return format!(
            "{number} may be a year, or count days since 1970 or, as a spreadsheet does, since 1900; write it like 2024-03-31"
        )
        .into();
    }
    let is_length = ty.time_scale() == Some(TimeScale::Interval);
    let example = if is_length { "10s or 250ms" } else { "2024-03-31 or 2024-03-31T09:30:00Z" };
    // The one in which it is a date of our time.
    let likely = match number.floor(0).unwrap_or(i128::MAX) {
        _ if is_length => "ms",
        ..100_000_000_000 => "s",
        100_000_000_000..100_000_000_000_000 => "ms",
        100_000_000_000_000..100_000_000_000_000_000 => "us",
        _ => "ns",
    };
    format!(
        "the unit of {number} is unclear, or it is out of range; mark the field `#[column(unit = \"{likely}\")]` (the units are s, ms, us and ns), or write it like {example}"
    )
    .into()
}
