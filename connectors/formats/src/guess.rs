//! The columns that would hold a sample of text. Its later rows may prove a guess wrong.

use std::collections::BTreeMap;

use flow_core::schema::{Column, Schema, Type};
use flow_core::{Result, bail, uuid};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::delimited::{Escape, Field, split};
use crate::framing::{Frame, delimited};
use crate::{Dialect, FileFormat, begins_array, dates};

const SAMPLED_ROWS: usize = 1000;

/// `text` is the top of a file, or all of it.
pub fn guess_columns(text: &[u8], format: FileFormat, is_whole: bool) -> Result<Schema> {
    let dialect = match format {
        FileFormat::Csv | FileFormat::Tsv => return of_delimited(text, is_whole),
        FileFormat::Text => return Ok(Schema::from_iter([Column::new("line", Type::Utf8)])),
        FileFormat::Yson => {
            bail!("the columns of YSON are not guessed; name a file of another format")
        }
        FileFormat::JsonLines => Dialect::JsonLines,
        FileFormat::Json => Dialect::Json { is_array: begins_array(text) == Some(true) },
    };
    let records = records(text, |rest| dialect.frame(rest, is_whole));
    let values =
        Vec::from_iter(records.iter().filter_map(|record| serde_json::from_slice(record).ok()));
    match of_json(&values, 0).required() {
        Type::Struct(members) => Ok(Schema { columns: members.clone() }),
        _ => bail!("it has no JSON object to tell its columns by"),
    }
}

fn records(mut text: &[u8], frame: impl Fn(&[u8]) -> Frame) -> Vec<&[u8]> {
    let mut records = Vec::new();
    while let (Frame::Record(record), ..SAMPLED_ROWS) = (frame(text), records.len()) {
        records.push(&text[record.clone()]);
        text = &text[record.end..];
    }
    records
}

/// The separator and the width are those that most rows agree on, and the header is the first such row.
fn of_delimited(text: &[u8], is_whole: bool) -> Result<Schema> {
    let rows_by = |delimiter: u8| {
        let mut by_width = BTreeMap::<_, Vec<Vec<Field<'_>>>>::new();
        for record in records(text, |rest| delimited(rest, delimiter, is_whole)) {
            let mut cells = Vec::new();
            if split(record, delimiter, Escape::Doubled, |cell| cells.push(cell.unpadded())).is_ok()
            {
                by_width.entry(cells.len()).or_default().push(cells);
            }
        }
        by_width.into_values().max_by_key(Vec::len)
    };
    let best = b"|;\t,"
        .iter()
        .filter_map(|&delimiter| rows_by(delimiter))
        .max_by_key(|rows| (rows[0].len() > 1, rows.len(), rows[0].len()));
    let Some([header, rows @ ..]) = best.as_deref() else {
        bail!("it has no header to tell its columns by")
    };
    let column = |(index, name): (usize, &Field<'_>)| {
        let cells = rows
            .iter()
            .map(|row| &row[index])
            .filter(|cell| !cell.is_null(&Type::Double.nullable(), false));
        let texts =
            Vec::from_iter(cells.map(|cell| String::from_utf8_lossy(&cell.text).into_owned()));
        let ty =
            of_numbers(&texts).or_else(|| of_flags(&texts)).unwrap_or_else(|| of_texts(&texts));
        Column::new(
            String::from_utf8_lossy(&name.text),
            if texts.len() < rows.len() { ty.nullable() } else { ty },
        )
    };
    Ok(header.iter().enumerate().filter(|(_, name)| !name.is_blank()).map(column).collect())
}

fn of_flags(texts: &[impl AsRef<str>]) -> Option<Type> {
    let is_flag =
        |text: &str| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false");
    (!texts.is_empty() && texts.iter().all(|text| is_flag(text.as_ref()))).then_some(Type::Boolean)
}

/// Numbers that all have the same places are amounts, and one with a zero before it is a code.
fn of_numbers(texts: &[impl AsRef<str>]) -> Option<Type> {
    let all = || texts.iter().map(AsRef::as_ref);
    let is_code = |text: &str| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
    let places = |text: &str| {
        Some(text.split_once(['.', ','])?.1.len()).filter(|_| !text.contains(['e', 'E']))
    };
    let scale = places(all().next()?);
    if all().any(|text| is_code(text) || text.replace(',', ".").parse::<f64>().is_err()) {
        return None;
    }
    Some(match scale {
        _ if all().all(|text| text.parse::<i64>().is_ok()) => Type::Int64,
        _ if all().all(|text| !text.contains(['.', ',', 'e', 'E'])) => {
            Type::Decimal { precision: 28, scale: 0 }
        }
        Some(scale @ 2..=6) if all().all(|text| places(text) == Some(scale)) => {
            Type::Decimal { precision: 18, scale: scale as u8 }
        }
        _ => Type::Double,
    })
}

fn of_texts(texts: &[String]) -> Type {
    let all = |is_so: fn(&str) -> bool| !texts.is_empty() && texts.iter().all(|text| is_so(text));
    match all(|text| {
        text.len() >= 8
            && !text.bytes().all(|byte| byte.is_ascii_digit())
            && matches!(dates::instant(text, None), Ok(Some(_)))
    }) {
        true if all(|text| !text.contains(':')) => Type::Date32,
        true => Type::Timestamp64,
        false if all(|text| text.len() == 36 && uuid::Uuid::try_parse(text).is_ok()) => Type::Uuid,
        false => Type::Utf8,
    }
}

/// An object's entries, in its order.
struct Entries<'j>(Vec<(String, &'j RawValue)>);

impl<'j> Deserialize<'j> for Entries<'j> {
    fn deserialize<D: Deserializer<'j>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

impl<'j> Visitor<'j> for Entries<'j> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'j>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

fn each_as<'j, T: Deserialize<'j>>(texts: &[&'j str]) -> Option<Vec<T>> {
    texts.iter().map(|text| serde_json::from_str(text).ok()).collect()
}

fn of_json(values: &[&RawValue], depth: usize) -> Type {
    let texts =
        Vec::from_iter(values.iter().map(|value| value.get()).filter(|text| *text != "null"));
    if texts.is_empty() || depth > Schema::MOST_DERIVED_DEPTH {
        return Type::Any.nullable();
    }
    let of_lists =
        |lists: Vec<Vec<&RawValue>>| Type::List(Box::new(of_json(&lists.concat(), depth + 1)));
    let ty = of_numbers(&texts)
        .or_else(|| of_flags(&texts))
        .or_else(|| each_as(&texts).map(|strings| of_texts(&strings)))
        .or_else(|| each_as(&texts).map(of_lists))
        .or_else(|| of_objects(&each_as(&texts)?, depth))
        .unwrap_or(Type::Any);
    if texts.len() < values.len() { ty.nullable() } else { ty }
}

fn of_objects(objects: &[Entries<'_>], depth: usize) -> Option<Type> {
    let mut members = BTreeMap::new();
    for (name, value) in objects.iter().flat_map(|object| &object.0) {
        let place = members.len();
        members.entry(name).or_insert((place, Vec::new())).1.push(*value);
    }
    let mut members = Vec::from_iter(members);
    members.sort_by_key(|(_, (place, _))| *place);
    let member = |(name, (_, values)): &(&String, (usize, Vec<&RawValue>))| {
        let ty = of_json(values, depth + 1);
        Column::new(*name, if values.len() < objects.len() { ty.nullable() } else { ty })
    };
    (!members.is_empty()).then(|| Type::Struct(members.iter().map(member).collect()))
}
