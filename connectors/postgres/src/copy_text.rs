//! Values in the text format of `COPY`.
//!
//! One value that the server refuses fails its whole transaction, so what can be told from the
//! column's type is checked here, where the row can still be set aside.

use std::io::Write;

use flow_core::jiff::tz::Offset;
use flow_core::row::Cell;
use flow_core::schema::{Column, Type};
use flow_core::time::parse_instant;
use flow_core::wording::excerpt;
use flow_core::{Result, bail, decimal, jiff, uuid};

use super::columns::SqlType;

pub const NULL: &[u8] = b"\\N";
const NO_NUL: &str = "PostgreSQL's text cannot hold a NUL character";

/// Appends a value that is not null. `target` must [take](SqlType::takes) the column.
pub fn write_value(column: &Column, cell: Cell<'_>, target: &SqlType, out: &mut Vec<u8>) -> Result {
    let ty = column.ty.required();
    match (cell, cell.integer()) {
        (_, Some(number)) if let Some(scale) = ty.time_scale() => {
            write_time(number * scale.micros(), target, out)
        }
        (_, Some(number)) => {
            check_magnitude(number, target)?;
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
            Ok(())
        }
        (Cell::Double(number), _) if number.is_infinite() => {
            Ok(write!(out, "{}Infinity", if number < 0.0 { "-" } else { "" })?)
        }
        (Cell::Double(number), _) if *ty == Type::Float => Ok(write!(out, "{:?}", number as f32)?),
        (Cell::Double(number), _) => Ok(write!(out, "{number:?}")?),
        (Cell::Bool(flag), _) => Ok(out.write_all(if flag { b"t" } else { b"f" })?),
        (Cell::String(bytes), _) => write_string(bytes, ty, target, out),
        _ => write_json(&serde_json::to_vec(&column.readable(cell))?, out),
    }
}

/// `whole` is a number without its fraction.
fn check_magnitude(whole: i128, target: &SqlType) -> Result {
    let fits = match *target {
        SqlType::Integer(ref range) => range.contains(&whole),
        SqlType::Numeric(Some((before, _))) => 10u128
            .checked_pow(before.max(0) as u32)
            .is_none_or(|limit| whole.unsigned_abs() < limit),
        _ => true,
    };
    if !fits {
        bail!("{whole} is out of range for the table's column; widen it");
    }
    Ok(())
}

fn write_time(micros: i128, target: &SqlType, out: &mut Vec<u8>) -> Result {
    if *target == SqlType::Interval {
        return Ok(write!(out, "{micros} microseconds")?);
    }
    let instant = i64::try_from(micros)
        .ok()
        .and_then(|micros| jiff::Timestamp::from_microsecond(micros).ok());
    match instant.map(|instant| Offset::UTC.to_datetime(instant)).filter(|time| time.year() >= 1) {
        Some(time) if *target == SqlType::Date => Ok(write!(out, "{}", time.date())?),
        Some(time) => Ok(write!(out, "{time}Z")?),
        None => bail!("the time is outside the years 1 to 9999"),
    }
}

fn write_string(bytes: &[u8], ty: &Type, target: &SqlType, out: &mut Vec<u8>) -> Result {
    match (ty, target) {
        (&Type::Decimal { precision, scale }, _) => {
            let unscaled = decimal::from_wire(bytes, precision)?;
            check_magnitude(
                10i128.checked_pow(scale.into()).map_or(0, |unit| unscaled / unit),
                target,
            )?;
            Ok(out.write_all(decimal::to_text(unscaled, scale).as_bytes())?)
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
        SqlType::Timestamp => {
            let instant =
                parse_instant(text).ok_or_else(|| format!("{} is not a time", shown()))?;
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
