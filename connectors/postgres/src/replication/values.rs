//! PostgreSQL's text for a value, to a cell.

use std::borrow::Cow;

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::schema::{Column, Type};
use flow_core::{Result, bail};
use flow_formats::write_column;
use serde_json::Value;

use crate::columns::SqlType;

/// Appends text as a line of `COPY` has it.
#[inline]
pub fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = text.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n')) {
        out.extend_from_slice(&text[..at]);
        out.extend([
            b'\\',
            match text[at] {
                b'\t' => b't',
                b'\n' => b'n',
                other => other,
            },
        ]);
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

#[inline]
pub fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.contains(&b'\\') {
        return text.into();
    }
    let mut plain = Vec::with_capacity(text.len());
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == b'\\').then(|| bytes.next()).flatten() {
            None => byte,
            Some(b'b') => 0x08,
            Some(b'f') => 0x0C,
            Some(b'n') => b'\n',
            Some(b'r') => b'\r',
            Some(b't') => b'\t',
            Some(b'v') => 0x0B,
            Some(other) => other,
        });
    }
    plain.into()
}

#[inline]
pub fn write_value(
    text: &[u8],
    (column, ty): (&Column, &SqlType),
    out: &mut Encoder<'_>,
) -> Result {
    let place = || format!("column `{}`", column.name);
    match ty {
        SqlType::Bytea => write_column(&bytes_of(text).at(place)?, column, false, out),
        SqlType::Array(item) if matches!(column.ty.required(), Type::List(_) | Type::Any) => {
            let array = read_array(&mut str::from_utf8(text)?, item).at(place)?;
            write_column(&serde_json::to_vec(&array)?, column, false, out)
        }
        _ => write_column(text, column, false, out),
    }
}

fn bytes_of(text: &[u8]) -> Result<Vec<u8>> {
    let digits = text.strip_prefix(b"\\x").ok_or("bytes are not in hexadecimal")?;
    digits.chunks(2).map(|pair| Ok(u8::from_str_radix(str::from_utf8(pair)?, 16)?)).collect()
}

/// Reads `{1,"a b",NULL}` from the front of `text`.
fn read_array(text: &mut &str, item: &SqlType) -> Result<Value> {
    // Bounds other than the usual ones come first, as `[0:1]=`.
    let (_, rest) = text.split_once('{').ok_or("an array has no `{`")?;
    *text = rest;
    let mut items = Vec::new();
    loop {
        *text = text.trim_start_matches(',');
        items.push(match text.chars().next() {
            None => bail!("an array has no `}}`"),
            Some('}') => {
                *text = &text[1..];
                return Ok(items.into());
            }
            Some('{') => read_array(text, item)?,
            Some('"') => item_value(&read_quoted(text)?, item)?,
            Some(_) => {
                let (word, rest) = text.split_at(text.find([',', '}']).unwrap_or(text.len()));
                *text = rest;
                if word == "NULL" { Value::Null } else { item_value(word, item)? }
            }
        });
    }
}

fn read_quoted(text: &mut &str) -> Result<String> {
    let mut characters = text[1..].chars();
    let mut plain = String::new();
    loop {
        match characters.next().ok_or("an array has an unclosed quote")? {
            '"' => break,
            '\\' => plain.extend(characters.next()),
            other => plain.push(other),
        }
    }
    *text = characters.as_str();
    Ok(plain)
}

fn item_value(text: &str, ty: &SqlType) -> Result<Value> {
    Ok(match ty {
        SqlType::Bytea => bytes_of(text.as_bytes())?.into(),
        SqlType::Boolean => (text == "t").into(),
        SqlType::Json | SqlType::Integer(_) => serde_json::from_str(text)?,
        _ => text.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_text_has_no_separator_and_reads_back() {
        let text = b"a\tb\nc\\N\r\\";
        let mut escaped = Vec::new();
        escape(text, &mut escaped);
        assert!(!escaped.contains(&b'\t') && !escaped.contains(&b'\n'));
        assert_eq!(*unescape(&escaped), *text);
    }

    #[test]
    fn an_array_keeps_its_nesting_its_nulls_and_its_quotes() {
        let array =
            read_array(&mut r#"[0:1][1:2]={{a,NULL},{"NULL","b,\"}"}}"#, &SqlType::Text(None))
                .unwrap();
        assert_eq!(array, serde_json::json!([["a", null], ["NULL", "b,\"}"]]));
    }
}
