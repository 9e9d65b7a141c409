//! JSON as some programs write it, which is looked at only once a record has failed.

use flow_core::schema::{Column, Type, Wire};

use super::names::Name;
use super::paths::Entries;

/// What Python and others write for numbers that JSON lacks.
const NOT_FINITE: [&[u8]; 3] = [b"NaN", b"Infinity", b"-Infinity"];

/// The plain object that a record stands for, if it is not that itself.
#[cold]
pub(super) fn restated(record: &[u8], columns: &[Column]) -> Option<Vec<u8>> {
    payload(record, columns).map(<[u8]>::to_vec).or_else(|| with_json_numbers(record, columns))
}

/// Kafka Connect puts each row beside its schema.
fn payload<'r>(record: &'r [u8], columns: &[Column]) -> Option<&'r [u8]> {
    let is_read = |column: &Column| {
        let path = column.hints.from.as_ref().unwrap_or(&column.name);
        path.split('.').next().is_some_and(|first| first.eq_ignore_ascii_case("payload"))
    };
    let entries = Entries::of_json(record).ok().filter(|_| !columns.iter().any(is_read))?;
    entries.get("schema").ok()??;
    entries.get("payload").ok()?.filter(|payload| payload.starts_with(b"{"))
}

/// Such a number becomes text where a floating-point number is read, which takes that. Elsewhere
/// `NaN` is a missing value, as pandas means it.
fn with_json_numbers(record: &[u8], columns: &[Column]) -> Option<Vec<u8>> {
    let mut restated = Vec::with_capacity(record.len());
    let mut rest = record;
    let mut depth = 0usize;
    let mut column = None;
    while let Some(&first) = rest.first() {
        if let Some(word) = NOT_FINITE.into_iter().find(|word| rest.starts_with(word)) {
            match column.map(|index: usize| &columns[index].ty) {
                Some(ty) if has_floats(ty) => restated.extend([b"\"", word, b"\""].concat()),
                Some(ty) if ty.wire() == Wire::Any || word != b"NaN" => return None,
                None if columns.iter().any(|column| column.hints.from.is_some()) => return None,
                _ => restated.extend_from_slice(b"null"),
            }
            rest = &rest[word.len()..];
            continue;
        }
        let token = rest.split_off(..if first == b'"' { string_length(rest)? } else { 1 })?;
        match token {
            b"{" | b"[" => depth += 1,
            b"}" | b"]" => depth = depth.checked_sub(1)?,
            [b'"', key @ .., _] if depth == 1 && rest.trim_ascii_start().starts_with(b":") => {
                column = Name { columns, likely: 0 }.find(key);
            }
            _ => {}
        }
        restated.extend_from_slice(token);
    }
    (restated != record).then_some(restated)
}

fn has_floats(ty: &Type) -> bool {
    match ty {
        Type::Optional(inner) | Type::List(inner) | Type::Dict(_, inner) => has_floats(inner),
        Type::Tuple(types) => types.iter().any(has_floats),
        Type::Struct(members) => members.iter().any(|member| has_floats(&member.ty)),
        other => other.wire() == Wire::Double,
    }
}

/// With its quotes.
pub(super) fn string_length(text: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Whether a record has a number that JSON lacks, outside its strings.
pub(super) fn has_non_finite(mut rest: &[u8]) -> bool {
    while !NOT_FINITE.iter().any(|word| rest.starts_with(word)) {
        let length = if rest.starts_with(b"\"") { string_length(rest) } else { Some(1) };
        if length.and_then(|length| rest.split_off(..length)).is_none() {
            return false;
        }
    }
    true
}
