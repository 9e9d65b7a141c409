//! Values in the text format of `COPY`.
//!
//! A value that the server refuses fails its whole transaction, and takes many more to find. So what
//! can be told from the column's type is checked here.

use std::borrow::Cow;
use std::io::Write;

use flow_core::row::Cell;
use flow_core::schema::{Column, ReadableCell, Type};
use flow_core::time::{parse_instant, utc_clock};
use flow_core::wording::excerpt;
use flow_core::{Result, bail, decimal, uuid};
use serde_json::value::RawValue;

use super::columns::SqlType;

pub const NULL: &[u8] = b"\\N";
const NO_NUL: &str = "PostgreSQL's text cannot hold a NUL character";

/// Appends a value that is not null. The column must [fit](SqlType::fit) `target`.
pub fn write_value(column: &Column, cell: Cell<'_>, target: &SqlType, out: &mut Vec<u8>) -> Result {
    let ty = column.ty.required();
    let is_text = matches!(ty, Type::String | Type::Utf8 | Type::Json);
    match (cell, cell.integer()) {
        _ if !is_text && *target == SqlType::Json => {
            write_json(&serde_json::to_vec(&column.readable(cell))?, out)
        }
        _ if !is_text && matches!(target, SqlType::Array(_)) => {
            let mut array = String::new();
            write_item(&serde_json::value::to_raw_value(&ReadableCell(ty, cell))?, &mut array)?;
            write_escaped(array.as_bytes(), out)
        }
        (_, Some(_)) if ty.time_scale().is_some() && matches!(target, SqlType::Text(_)) => {
            write_text(
                serde_json::to_string(&ReadableCell(ty, cell))?.trim_matches('"'),
                target,
                out,
            )
        }
        (_, Some(number)) if let Some(scale) = ty.time_scale() => {
            write_time(number * scale.micros(), target, out)
        }
        (_, Some(number)) => {
            check_number(number, 0, target)?;
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            Ok(())
        }
        (Cell::Double(number), _) if number.is_infinite() => {
            Ok(write!(out, "{}Infinity", if number < 0.0 { "-" } else { "" })?)
        }
        (Cell::Double(number), _) if matches!(target, SqlType::Integer(_)) => {
            Ok(write!(out, "{number}")?)
        }
        (Cell::Double(number), _) if *ty == Type::Float => Ok(write!(out, "{:?}", number as f32)?),
        (Cell::Double(number), _) => Ok(write!(out, "{number:?}")?),
        (Cell::Bool(flag), _) => Ok(write!(out, "{flag}")?),
        (Cell::String(bytes), _) => write_string(bytes, ty, target, out),
        _ => write_json(&serde_json::to_vec(&column.readable(cell))?, out),
    }
}

/// Appends JSON as an array's text has it.
fn write_item(json: &RawValue, array: &mut String) -> Result {
    let text = match json.get() {
        list if list.starts_with('[') => {
            array.push('{');
            for (index, item) in
                serde_json::from_str::<Vec<&RawValue>>(list)?.into_iter().enumerate()
            {
                array.push_str(if index > 0 { "," } else { "" });
                write_item(item, array)?;
            }
            array.push('}');
            return Ok(());
        }
        "null" => {
            array.push_str("NULL");
            return Ok(());
        }
        text if text.starts_with('"') => serde_json::from_str(text)?,
        other => other.to_owned(),
    };
    array.extend(["\"", &text.replace('\\', "\\\\").replace('"', "\\\""), "\""]);
    Ok(())
}

/// Refuses a number, with `scale` digits after its point, that is too large or would lose a digit.
#[inline]
fn check_number(unscaled: i128, scale: u8, target: &SqlType) -> Result {
    let whole = if scale == 0 { unscaled } else { unscaled / 10i128.pow(scale.into()) };
    let (fits, places) = match *target {
        SqlType::Integer(ref range) => (range.contains(&whole), 0),
        SqlType::Numeric(Some((before, after))) => {
            let limit = 10u128.checked_pow(before.max(0) as u32);
            (limit.is_none_or(|limit| whole.unsigned_abs() < limit), after)
        }
        _ => return Ok(()),
    };
    if !fits {
        bail!("{whole} is out of range for the table's column; widen it");
    }
    if let Ok(lost @ 1..) = u32::try_from(i32::from(scale) - places)
        && 10i128.checked_pow(lost).map_or(unscaled, |unit| unscaled % unit) != 0
    {
        bail!(
            "{} has more digits than the table's column keeps; widen it",
            decimal::to_text(unscaled, scale)
        );
    }
    Ok(())
}

fn write_time(micros: i128, target: &SqlType, out: &mut Vec<u8>) -> Result {
    if let SqlType::Interval { .. } = target {
        return write_interval(micros, out);
    }
    match utc_clock(micros).filter(|time| time.year() >= 1) {
        Some(time) if *target == SqlType::Date => Ok(write!(out, "{}", time.date())?),
        Some(time) => Ok(write!(out, "{time}Z")?),
        None => bail!("the time is outside the years 1 to 9999"),
    }
}

/// As a clock shows it. Before version 15, a count of microseconds must fit 32 bits.
fn write_interval(micros: i128, out: &mut Vec<u8>) -> Result {
    let sign = if micros < 0 { "-" } else { "" };
    let fraction = micros.unsigned_abs() % 1_000_000;
    let seconds = micros.unsigned_abs() / 1_000_000;
    let [hours, minutes, seconds] = [seconds / 3600, seconds / 60 % 60, seconds % 60];
    Ok(write!(out, "{sign}{hours}:{minutes:02}:{seconds:02}.{fraction:06}")?)
}

fn write_string(bytes: &[u8], ty: &Type, target: &SqlType, out: &mut Vec<u8>) -> Result {
    match (ty, target) {
        (&Type::Decimal { precision, scale }, _) => {
            let unscaled = decimal::from_wire(bytes, precision)?;
            check_number(unscaled, scale, target)?;
            let text = match target {
                SqlType::Integer(_) => (unscaled / 10i128.pow(scale.into())).to_string(),
                _ => decimal::to_text(unscaled, scale),
            };
            Ok(out.write_all(text.as_bytes())?)
        }
        (Type::Uuid, _) => write_text(&uuid::Uuid::from_slice(bytes)?.to_string(), target, out),
        (_, SqlType::Json) => write_json(bytes, out),
        (_, SqlType::Bytea) => {
            out.extend_from_slice(b"\\\\x");
            let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
            out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 0xF)]));
            Ok(())
        }
        _ => {
            let text = str::from_utf8(bytes)
                .map_err(|_| "it is not UTF-8; make the table's column bytea")?;
            write_text(text, target, out)
        }
    }
}

fn write_text(text: &str, target: &SqlType, out: &mut Vec<u8>) -> Result {
    let shown = || excerpt(text.as_bytes());
    match target {
        SqlType::Timestamp { .. } if let Some(instant) = parse_instant(text) => {
            write_time(instant.as_microsecond().into(), target, out)
        }
        SqlType::Text(Some(most)) if text.chars().count() > *most => {
            bail!("{} is longer than the table's {most} characters; widen its column", shown())
        }
        SqlType::Enum(labels) if !labels.iter().any(|label| label == text) => {
            bail!("{} is not in the table's enum; add it", shown())
        }
        _ => write_escaped(text.as_bytes(), out),
    }
}

fn write_json(json: &[u8], out: &mut Vec<u8>) -> Result {
    let is_escape =
        |at: usize| json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
    if memchr::memmem::find_iter(json, b"\\u0000").any(is_escape) {
        bail!("{NO_NUL}");
    }
    write_escaped(json, out)
}

fn write_escaped(text: &[u8], out: &mut Vec<u8>) -> Result {
    for &byte in text {
        match byte {
            0 => bail!("{NO_NUL}"),
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            plain => out.push(plain),
        }
    }
    Ok(())
}

/// The values of a line that was written here; `None` for a null.
pub fn values_of(line: &[u8]) -> impl Iterator<Item = Result<Option<Cow<'_, str>>>> {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.split(|&byte| byte == b'\t')
        .map(|value| Ok((value != NULL).then(|| str::from_utf8(value)).transpose()?.map(unescaped)))
}

fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    let plain = |part: &str| part.replace("\\t", "\t").replace("\\n", "\n").replace("\\r", "\r");
    Vec::from_iter(text.split("\\\\").map(plain)).join("\\").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_gives_back_its_values() {
        let texts = ["", "\\N", "a\tb\\t\\\n\r\\\\n"];
        let mut line = Vec::new();
        for text in texts {
            write_escaped(text.as_bytes(), &mut line).unwrap();
            line.push(b'\t');
        }
        line.extend([NULL, b"\n"].concat());
        let values = Vec::from_iter(values_of(&line).map(Result::unwrap));
        assert_eq!(values[..3], texts.map(|text| Some(text.into())));
        assert_eq!(values[3..], [None]);
    }

    #[test]
    fn no_part_of_an_interval_needs_more_than_32_bits() {
        let mut text = Vec::new();
        write_interval(-(49 * 3_600_000_000 + 61_000_001), &mut text).unwrap();
        assert_eq!(text, b"-49:01:01.000001");
    }
}
