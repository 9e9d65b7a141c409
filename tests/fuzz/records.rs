//! What the targets for file formats share.

use std::ops::Range;
use std::sync::LazyLock;

use flow_core::schema::{Column, Notation, Schema, TimeUnit, Type};

use flow_formats::{Dialect, Frame};

/// Columns are named `a`, `b` and so on, which the fuzzer can guess.
static SCHEMAS: LazyLock<Vec<Schema>> = LazyLock::new(|| {
    use Type::*;
    let members = vec![Column::new("a", Int8), Column::new("b", Utf8.nullable())];
    let containers = [
        Any,
        List(Box::new(Int64)),
        Dict(Box::new(Uint8), Box::new(Double)),
        Tuple(vec![Boolean, Date]),
        Struct(members),
    ];
    vec![
        schema([Utf8, Int64, Boolean]),
        schema([String, Uint64, Int32, Uint32].map(Type::nullable)),
        schema([Double, Float, Uint8, Uuid, Json].map(Type::nullable)),
        schema([Date, Datetime, Timestamp, Interval, Timestamp64].map(Type::nullable)),
        schema(containers.map(Type::nullable)),
        schema([Optional(Box::new(Int64.nullable()))]),
        schema(
            [(9, 0), (18, 2), (38, 38)]
                .map(|(precision, scale)| Decimal { precision, scale }.nullable()),
        ),
        declared_times(),
        nested(),
    ]
});

fn declared_times() -> Schema {
    let mut schema = schema([Type::Timestamp, Type::Utf8, Type::Date32].map(Type::nullable));
    let notations = [
        Notation::Unit(TimeUnit::Seconds),
        Notation::Unit(TimeUnit::Nanos),
        Notation::Format("%d/%m/%y %z".into()),
    ];
    for (column, notation) in schema.columns.iter_mut().zip(notations) {
        column.hints.notation = Some(notation);
    }
    schema
}

fn nested() -> Schema {
    let mut schema = schema([Type::Int64, Type::Utf8].map(Type::nullable));
    for (column, path) in schema.columns.iter_mut().zip(["a.b", "c.a.b"]) {
        column.hints.from = Some(path.into());
    }
    schema
}

fn schema(types: impl IntoIterator<Item = Type>) -> Schema {
    ('a'..).zip(types).map(|(name, ty)| Column::new(name, ty)).collect()
}

/// An input's first byte, a digit in the seeds, chooses the schema, and the rest is a file.
pub fn split(input: &[u8]) -> Option<(&'static Schema, &[u8])> {
    let (&choice, text) = input.split_first()?;
    Some((&SCHEMAS[usize::from(choice.wrapping_sub(b'0')) % SCHEMAS.len()], text))
}

/// The records of a file, which must be the same whether it arrives whole or in two parts.
pub fn records<'t>(dialect: &Dialect, text: &'t [u8]) -> Vec<&'t [u8]> {
    let mut whole = Vec::new();
    let end = frame(dialect, text, 0, true, &mut whole);
    assert_eq!(end, text.len(), "some of the file was left unread");

    for cut in [text.len() / 2, text.len().saturating_sub(1), text.len()] {
        let mut in_parts = Vec::new();
        let reached = frame(dialect, &text[..cut], 0, false, &mut in_parts);
        frame(dialect, text, reached, true, &mut in_parts);
        assert_eq!(in_parts, whole, "cut at {cut}");
    }
    whole.into_iter().map(|record| &text[record]).collect()
}

/// Adds the records from `start` on, and returns where to go on once there is more text.
fn frame(
    dialect: &Dialect,
    text: &[u8],
    mut start: usize,
    at_end: bool,
    records: &mut Vec<Range<usize>>,
) -> usize {
    loop {
        match dialect.frame(&text[start..], at_end) {
            Frame::Record(record) => {
                assert!(!record.is_empty(), "a reader would never get past an empty record");
                records.push(start + record.start..start + record.end);
                start += record.end;
            }
            Frame::Blank(length) | Frame::Partial(length) => return start + length,
        }
    }
}

/// The row, or the text of its refusal.
pub fn outcome(parse: impl FnOnce(&mut Vec<u8>) -> flow_core::Result) -> Result<Vec<u8>, String> {
    let mut row = Vec::new();
    parse(&mut row).map_err(|error| error.to_string())?;
    Ok(row)
}
