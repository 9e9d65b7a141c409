//! Numbers, booleans and times as people type them. A spelling with two meanings is refused.

use flow_core::decimal::Number;
use flow_core::jiff::civil::Date;
use flow_core::record::{Encoder, FlowType};
use flow_core::row::Cell;
use flow_core::schema::{TimeScale, Type, Wire};
use flow_core::wording::excerpt;
use flow_core::zone::Zone;
use flow_core::{Result, bail, jiff, uuid};

use super::dates::{compact_date, duration, instant, micros};
use super::decimals::write_decimal;
use super::time_numbers::{has_one_meaning, unclear_unit, write_bare};

const A_TIME: &str = "2024-03-31T09:30:00Z, or mark the field `#[column(format = \"...\")]`";
/// The digits between two thousands separators.
const GROUP_DIGITS: usize = 3;
/// The digits that a floating-point number always keeps.
const EXACT_DIGITS: u32 = f64::DIGITS;

/// Writes a value that is no container. `decimal_comma` says that the file may write `1,5`.
pub(super) fn write_spelled(
    text: &str,
    ty: &Type,
    zone: Option<&Zone>,
    decimal_comma: bool,
    out: &mut Encoder<'_>,
) -> Result {
    let unreadable = |example| unreadable(text, ty, example);
    match (ty.wire(), ty.time_scale()) {
        (_, Some(TimeScale::Days)) if let Ok(year @ 1900..=2100) = text.parse() => {
            Err(unclear_unit(Number::new(year, 0), ty))
        }
        (Wire::Int | Wire::Uint, _) if let Ok(number) = text.parse() => {
            write_integer(number, ty, out)
        }
        (_, Some(TimeScale::Seconds | TimeScale::Micros))
            if let Some(number) = Number::parse(text) =>
        {
            write_bare(number, ty, out)
        }
        (_, Some(TimeScale::Interval)) => {
            duration(text).ok_or_else(|| unreadable("10s or PT1M30S"))?.encode(ty, out)
        }
        // A date is the one written, whatever the offset.
        (_, Some(TimeScale::Days)) if let Ok(date) = text.trim_end_matches('Z').parse::<Date>() => {
            date.encode(ty, out)
        }
        (_, Some(scale)) => {
            let is_date = scale == TimeScale::Days;
            let micros = micros(text, zone.filter(|_| !is_date))?;
            let micros =
                micros.ok_or_else(|| unreadable(if is_date { "2024-03-31" } else { A_TIME }))?;
            out.integer(micros.div_euclid(scale.micros()), true, ty)
        }
        (Wire::Int | Wire::Uint, None) => {
            let number = integer(text, decimal_comma)?.ok_or_else(|| unreadable("1234"))?;
            write_integer(number, ty, out)
        }
        (Wire::Double, _) => {
            let number = double(text, decimal_comma)?.ok_or_else(|| unreadable("1234.5"))?;
            out.scalar(Cell::Double(number), ty)
        }
        (Wire::Bool, _) => {
            boolean(text).ok_or_else(|| unreadable("true or false"))?.encode(ty, out)
        }
        (Wire::String, _) if *ty.required() == Type::Uuid => text
            .parse::<uuid::Uuid>()
            .map_err(|_| unreadable("67e55044-10b1-426f-9247-bb680e5fe0c8"))?
            .encode(ty, out),
        (Wire::String, _) if matches!(ty.required(), Type::Decimal { .. }) => {
            let number = exact_number(text, decimal_comma)?.ok_or_else(|| unreadable("1234.50"))?;
            write_decimal(number, ty, out)
        }
        (Wire::String | Wire::Any | Wire::Composite, _) => {
            out.scalar(Cell::String(text.as_bytes()), ty)
        }
    }
}

/// A date and a time, in any spelling that has one meaning.
pub(super) fn spelled_instant(
    text: &str,
    ty: &Type,
    zone: Option<&Zone>,
) -> Result<jiff::Timestamp> {
    Ok(instant(text, zone)?.ok_or_else(|| unreadable(text, ty, A_TIME))?)
}

fn unreadable(text: &str, ty: &Type, example: &str) -> String {
    let found = excerpt(text.as_bytes());
    format!("expected {}, found {found}; write it like {example}", ty.required())
}

/// Writes an integer, unless the column is a time and the number's unit would be a guess.
#[inline]
pub(super) fn write_integer(number: i128, ty: &Type, out: &mut Encoder<'_>) -> Result {
    if ty.time_scale().is_some() && !has_one_meaning(number, ty) {
        return match compact_date(number).filter(|_| ty.time_scale() == Some(TimeScale::Days)) {
            Some(date) => date.encode(ty, out),
            None => Err(unclear_unit(Number::new(number, 0), ty)),
        };
    }
    out.integer(number, true, ty)
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" | "%true" => Some(true),
        "false" | "f" | "no" | "n" | "0" | "%false" => Some(false),
        _ => None,
    }
}

/// A whole number, which may have thousands separators, a fraction of zeros, or an exponent.
fn integer(text: &str, decimal_comma: bool) -> Result<Option<i128>> {
    if text.contains(['e', 'E']) {
        return scientific_integer(text);
    }
    let plain = plain_number(text, decimal_comma)?;
    if decimal_comma && text.ends_with(".000") {
        return Err(ambiguous(text));
    }

    let whole = match plain.split_once('.') {
        Some((whole, fraction)) if fraction.bytes().all(|digit| digit == b'0') => whole,
        _ => &plain,
    };
    Ok(whole.parse().ok())
}

/// Such as `1e+05`, as R writes it, or Java's `1.0E7`.
fn scientific_integer(text: &str) -> Result<Option<i128>> {
    let Some(number) = Number::parse(&text.replace(',', ".")) else { return Ok(None) };
    let whole = number.unscaled(EXACT_DIGITS as u8, 0);
    // A spreadsheet shows 123456789012 as 1.23457E+11, and saves that.
    let is_large =
        number.floor(0).is_none_or(|whole| whole.unsigned_abs() >= 10u128.pow(EXACT_DIGITS));
    if text.contains("E+") || is_large {
        bail!(
            "{} may have been rounded, as a spreadsheet does; write all its digits",
            excerpt(text.as_bytes())
        );
    }
    Ok(whole.ok())
}

fn double(text: &str, decimal_comma: bool) -> Result<Option<f64>> {
    match text.parse() {
        Ok(number) => Ok(Some(number)),
        Err(_) => Ok(plain_number(text, decimal_comma)?.parse().ok()),
    }
}

/// A number with all its digits.
pub(super) fn exact_number(text: &str, decimal_comma: bool) -> Result<Option<Number>> {
    match Number::parse(text) {
        Some(number) => Ok(Some(number)),
        None if text.contains(char::is_alphabetic) => Ok(None),
        None => Ok(Number::parse(&plain_number(text, decimal_comma)?)),
    }
}

/// Whether a column holds numbers with a fraction.
pub(super) fn has_fractions(ty: &Type) -> bool {
    ty.wire() == Wire::Double || matches!(ty.required(), Type::Decimal { .. })
}

/// Whether a number is written as `1,5` or `1.234,5`.
pub(super) fn has_decimal_comma(text: &str) -> bool {
    matches!(decimal_mark(text, true), Ok(Some(at)) if text[at..].starts_with(','))
}

/// Refuses `4.800`, for a file that has decimal commas. Any other file means a fraction by it.
pub(super) fn refuse_thousands_point(text: &str) -> Result {
    let digits = text.trim_start_matches(['+', '-', '\u{2212}']);
    let is_group = |digits: &str| digits.bytes().all(|digit| digit.is_ascii_digit());
    match digits.split_once('.') {
        Some((first, second))
            if (1..=GROUP_DIGITS).contains(&first.len())
                && !first.starts_with('0')
                && second.len() == GROUP_DIGITS
                && is_group(first)
                && is_group(second) =>
        {
            bail!(
                "{} may be thousands or a fraction, as this file has decimal commas; write it with no thousands separator, or use points for all decimals",
                excerpt(text.as_bytes())
            )
        }
        _ => Ok(()),
    }
}

fn ambiguous(text: &str) -> flow_core::Error {
    format!(
        "{} may be thousands or a fraction; write it with no thousands separator, and a point for decimals",
        excerpt(text.as_bytes())
    )
    .into()
}

/// The number with no thousands separators and with a decimal point. Other text is left as it is.
fn plain_number(text: &str, decimal_comma: bool) -> Result<String> {
    let text = text.replace('\u{2212}', "-");
    let decimal_mark = decimal_mark(&text, decimal_comma)?;

    let whole = &text[..decimal_mark.unwrap_or(text.len())];
    let groups = Vec::from_iter(whole.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']));
    if groups.iter().skip(1).any(|group| group.len() != GROUP_DIGITS) {
        return Ok(text);
    }

    let mut plain = groups.concat();
    if let Some(at) = decimal_mark {
        plain.push('.');
        plain.push_str(&text[at + 1..]);
    }
    Ok(plain)
}

/// Where the point or comma is that begins the fraction.
fn decimal_mark(text: &str, decimal_comma: bool) -> Result<Option<usize>> {
    let marks = Vec::from_iter(text.match_indices(['.', ',']));
    match marks[..] {
        [(at, ",")] if text[at + 1..].len() == GROUP_DIGITS => {
            // No group of thousands begins with a zero.
            if !text.trim_start_matches('-').starts_with('0') {
                return Err(ambiguous(text));
            }
            Ok(decimal_comma.then_some(at))
        }
        [(at, _)] => Ok(Some(at)),
        [.., (_, before), (at, last)] if before != last => Ok(Some(at)),
        _ => Ok(None),
    }
}

/// A time in an option, in any spelling that a file may have. With no offset it is in UTC.
pub fn parse_time(text: &str) -> Result<jiff::Timestamp> {
    Ok(instant(text.trim(), None)?
        .ok_or_else(|| format!("`{text}` is no time; write it like {A_TIME}"))?)
}
