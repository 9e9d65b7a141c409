//! Numbers, booleans and dates as people type them. A spelling with two meanings is refused.

use flow_core::jiff::civil::{Date, Time};
use flow_core::jiff::tz::Offset;
use flow_core::record::{Encoder, FlowType};
use flow_core::row::Cell;
use flow_core::schema::{TimeScale, Type, Wire};
use flow_core::time::{parse_duration, parse_instant};
use flow_core::wording::excerpt;
use flow_core::{Result, bail, jiff, uuid};

/// Writes a value that is no container. `decimal_comma` says that the file may write `1,5`.
pub(super) fn write_spelled(
    text: &str,
    ty: &Type,
    decimal_comma: bool,
    out: &mut Encoder<'_>,
) -> Result {
    let unreadable = |example: &str| {
        format!(
            "expected {}, found {}; write it like {example}",
            ty.required(),
            excerpt(text.as_bytes())
        )
    };
    match (ty.wire(), ty.time_scale()) {
        (Wire::Int | Wire::Uint, _) if let Ok(number) = text.parse() => {
            write_integer(number, ty, out)
        }
        (_, Some(TimeScale::Interval)) => {
            let duration = text
                .parse::<jiff::SignedDuration>()
                .ok()
                .or_else(|| parse_duration(text)?.try_into().ok());
            duration.ok_or_else(|| unreadable("10s or PT1M30S"))?.encode(ty, out)
        }
        (_, Some(scale)) => {
            let instant = instant(text)?.ok_or_else(|| {
                unreadable(if scale == TimeScale::Days {
                    "2024-03-31"
                } else {
                    "2024-03-31T09:30:00Z"
                })
            })?;
            // A date is the one written, whatever the offset.
            match text.parse::<Date>() {
                Ok(date) if scale == TimeScale::Days => date.encode(ty, out),
                _ => instant.encode(ty, out),
            }
        }
        (Wire::Int | Wire::Uint, None) => {
            let plain = plain_number(text, decimal_comma)?;
            let whole = plain
                .split_once('.')
                .filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'))
                .map_or(plain.as_str(), |(whole, _)| whole);
            if decimal_comma && text.ends_with(".000") {
                return Err(ambiguous(text));
            }
            write_integer(whole.parse().map_err(|_| unreadable("1234"))?, ty, out)
        }
        (Wire::Double, _) => {
            let number = match text.parse() {
                Ok(number) => number,
                Err(_) => {
                    plain_number(text, decimal_comma)?.parse().map_err(|_| unreadable("1234.5"))?
                }
            };
            out.scalar(Cell::Double(number), ty)
        }
        (Wire::Bool, _) => match text.to_ascii_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" | "%true" => true.encode(ty, out),
            "false" | "f" | "no" | "n" | "0" | "%false" => false.encode(ty, out),
            _ => Err(unreadable("true or false").into()),
        },
        (Wire::String, _) if *ty.required() == Type::Uuid => text
            .parse::<uuid::Uuid>()
            .map_err(|_| unreadable("67e55044-10b1-426f-9247-bb680e5fe0c8"))?
            .encode(ty, out),
        (Wire::String | Wire::Any | Wire::Composite, _) => {
            out.scalar(Cell::String(text.as_bytes()), ty)
        }
    }
}

/// Writes an integer, unless the column is a time and the number's unit would be a guess.
#[inline]
pub(super) fn write_integer(number: i128, ty: &Type, out: &mut Encoder<'_>) -> Result {
    /// As microseconds this is 1973; as milliseconds, past the year 5000.
    const ONLY_MICROS: i128 = 100_000_000_000_000;
    match ty.time_scale() {
        None | Some(TimeScale::Seconds) => {}
        Some(TimeScale::Micros) if number >= ONLY_MICROS => {}
        Some(TimeScale::Interval) => {
            bail!("the unit of {number} is unclear; write it like 10s or 250ms")
        }
        Some(_) => bail!(
            "the unit of {number} is unclear; write it like 2024-03-31 or 2024-03-31T09:30:00Z"
        ),
    }
    out.integer(number, true, ty)
}

fn ambiguous(text: &str) -> flow_core::Error {
    format!("{} may be thousands or a fraction; write it with no thousands separator, and a point for decimals", excerpt(text.as_bytes())).into()
}

/// The number with no thousands separators and with a decimal point. Other text is left as it is.
fn plain_number(text: &str, decimal_comma: bool) -> Result<String> {
    let text = text.replace('\u{2212}', "-");
    let marks = Vec::from_iter(text.match_indices(['.', ',']));
    let decimal = match marks[..] {
        [(at, ",")] if text.len() - at == 4 && !text.trim_start_matches('-').starts_with('0') => {
            return Err(ambiguous(&text));
        }
        [(at, mark)] => Some(at).filter(|_| mark == "." || decimal_comma || text.len() - at != 4),
        [.., (_, before), (at, last)] if before != last => Some(at),
        _ => None,
    };
    let (whole, fraction) =
        decimal.map_or((text.as_str(), None), |at| (&text[..at], Some(&text[at + 1..])));
    let groups = Vec::from_iter(whole.split([',', '.', ' ', '\'', '\u{a0}', '\u{202f}']));
    if groups.iter().skip(1).any(|group| group.len() != 3) {
        return Ok(text);
    }
    Ok(groups.concat() + &fraction.map(|digits| format!(".{digits}")).unwrap_or_default())
}

/// A date with or without a time. One with no offset is UTC.
fn instant(text: &str) -> Result<Option<jiff::Timestamp>> {
    let text = text.strip_suffix("UTC").map_or(text, str::trim_end);
    if let Some(instant) = parse_instant(text)
        .or_else(|| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok())
    {
        return Ok(Some(instant));
    }
    let clock_at = text.find(':').and_then(|colon| text[..colon].rfind([' ', 'T']));
    let (day, clock) = clock_at
        .map_or((text, "00:00"), |at| (text[..at].trim_end_matches([',', ' ']), &text[at + 1..]));
    let time = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"]
        .iter()
        .find_map(|format| Time::strptime(format, clock).ok());
    Ok(date(day)?
        .zip(time)
        .and_then(|(date, time)| Offset::UTC.to_timestamp(date.to_datetime(time)).ok()))
}

fn date(text: &str) -> Result<Option<Date>> {
    let text = text.replace(['-', '/'], " ").replace(',', "");
    // A year of two digits could be in any century.
    let read = |format: &str| Date::strptime(format, &text).ok().filter(|date| date.year() >= 1000);
    match (read("%d %m %Y"), read("%m %d %Y")) {
        (Some(one), Some(other)) if one != other => {
            bail!("the date may be {one} or {other}; write it as one of those")
        }
        (Some(only), _) | (_, Some(only)) => Ok(Some(only)),
        _ => {
            Ok(["%Y %m %d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y"]
                .into_iter()
                .find_map(read))
        }
    }
}
