//! Times that files write as text, in the unit or the format that the field declares.

use flow_core::decimal::Number;
use flow_core::record::{Encoder, FlowType};
use flow_core::row::Cell;
use flow_core::schema::{FormattedTime, Notation, TimeScale, Type};
use flow_core::time::parse_instant;
use flow_core::zone::Zone;
use flow_core::{Result, jiff};

use super::spelling::{exact_number, spelled_instant, write_spelled};
use super::time_numbers::{unclear_unit, write_count};

/// Writes a time that is given as text, in a column that [can hold one](Type::can_hold_time).
pub(super) fn write_time(
    text: &str,
    ty: &Type,
    notation: &Notation,
    zone: Option<&Zone>,
    decimal_comma: bool,
    out: &mut Encoder<'_>,
) -> Result {
    let is_text_column = ty.time_scale().is_none();
    match notation {
        Notation::Format(format) => write_formatted(text.trim(), format, zone, ty, out),
        Notation::Unit(unit) if let Some(count) = exact_number(text.trim(), decimal_comma)? => {
            write_count(count, *unit, ty, out)
        }
        Notation::Unit(_) if is_text_column => {
            spelled_instant(text.trim(), ty, zone)?.encode(ty, out)
        }
        _ if is_text_column => match Number::parse(text.trim()) {
            // ISO 8601 has dates that are all digits.
            Some(number) if parse_instant(text).is_none() => Err(unclear_unit(number, ty)),
            // Whatever reads the text later would take it for UTC.
            _ if zone.is_some() && text.parse::<jiff::Timestamp>().is_err() => {
                spelled_instant(text.trim(), ty, zone)?.encode(ty, out)
            }
            _ => out.scalar(Cell::String(text.as_bytes()), ty),
        },
        _ => write_spelled(text.trim(), ty, zone, decimal_comma, out),
    }
}

fn write_formatted(
    text: &str,
    format: &str,
    zone: Option<&Zone>,
    ty: &Type,
    out: &mut Encoder<'_>,
) -> Result {
    match FormattedTime::parse(format, text, zone) {
        Ok(time) if ty.time_scale() == Some(TimeScale::Days) => time.date.encode(ty, out),
        Ok(time) => time.instant.encode(ty, out),
        // With its offset, ISO 8601 has one meaning, whatever the format.
        Err(error) => text.parse::<jiff::Timestamp>().map_err(|_| error)?.encode(ty, out),
    }
}
