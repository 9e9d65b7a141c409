//! A record's value to a row, or to the edit of a table. Fields bind to columns by name.

use flow_core::error::Place;
use flow_core::record::Encoder;
use flow_core::row::{Cell, begin_row, write_cell};
use flow_core::schema::{Column, ReadableRow, Schema};
use flow_core::table::{Edit, Op, Table};
use flow_core::wording::{choices, list, shorten};
use flow_core::{Result, bail};

use super::convert::{convert, find_member};
use super::{Names, Value};
use crate::changes::PLACEHOLDER;
use crate::names::needs_a_column;

/// The schemas of the values that it is given must outlive it.
pub struct RowBinder<'s> {
    rows: Columns<'s>,
    table: Option<(Table, Schema)>,
}

struct Columns<'s> {
    schema: &'s Schema,
    /// For each kind of struct that has been seen, by its address: where it has each column.
    places: Vec<(usize, Vec<Option<usize>>)>,
}

/// Whether a struct with these members is Debezium's envelope, and not a row of these columns.
pub fn is_envelope(has_member: impl Fn(&str) -> bool, columns: &Schema) -> bool {
    ["op", "before", "after"].into_iter().all(has_member) && columns.column("after").is_none()
}

/// What Debezium puts for a large value that has not changed.
#[inline]
fn is_placeholder(value: &Value<'_>) -> bool {
    match value {
        Value::Bytes(bytes) | Value::Json(bytes) => *bytes == PLACEHOLDER.as_bytes(),
        Value::List(items) if let [only] = &items[..] => is_placeholder(only),
        Value::List(items) => {
            let is_byte = |(item, byte): (&Value<'_>, u8)| matches!(item, &Value::Integer(own) if own == i64::from(byte));
            items.len() == PLACEHOLDER.len() && items.iter().zip(PLACEHOLDER.bytes()).all(is_byte)
        }
        _ => false,
    }
}

#[inline]
fn write_column(value: &Value<'_>, id: usize, column: &Column, out: &mut Vec<u8>) -> Result {
    convert(value, &column.ty, &column.hints, &mut Encoder::new(out, id))
        .at(|| format!("column `{}`", column.name))
}

impl Columns<'_> {
    /// Refuses a kind of struct that can never fill the columns.
    #[cold]
    fn find_places(&self, names: &dyn Names) -> Result<Vec<Option<usize>>> {
        let columns = &self.schema.columns;
        let places = Vec::from_iter(columns.iter().map(|column| names.position(&column.name)));
        for (column, _) in columns.iter().zip(&places).filter(|(_, place)| place.is_none()) {
            if column.hints.from.is_none() && !column.ty.is_optional() {
                bail!(
                    "it has no field `{}`; make that an `Option`, or give it a `default` ({})",
                    column.name,
                    choices(&column.name, names.iter())
                );
            }
        }
        let has_paths = columns.iter().any(|column| column.hints.from.is_some());
        if places.iter().all(Option::is_none) && needs_a_column(columns) && !has_paths {
            bail!("it has none of the columns {}, only {}", self.schema, list(names.iter()));
        }
        Ok(places)
    }

    /// With `unchanged`, placeholders are left out and marked there.
    #[inline]
    fn write(
        &mut self,
        record: &Value<'_>,
        mut unchanged: Option<&mut Vec<u8>>,
        out: &mut Vec<u8>,
    ) -> Result {
        let columns = &self.schema.columns;
        begin_row(out, columns.len());
        let Value::Struct(names, values) = record else {
            let [only] = &columns[..] else { bail!("expected a record, found {}", record.kind()) };
            return write_column(record, 0, only, out);
        };
        let address = std::ptr::from_ref(*names).addr();
        let index = self
            .places
            .iter()
            .position(|(known, _)| *known == address)
            .unwrap_or(self.places.len());
        if index == self.places.len() {
            self.places.push((address, self.find_places(*names)?));
        }
        for (id, (column, place)) in columns.iter().zip(&self.places[index].1).enumerate() {
            let value = match column.hints.from {
                None => place.and_then(|place| values.get(place)),
                Some(_) => find_member(record, column, columns),
            };
            match (value.unwrap_or(&Value::Null), &mut unchanged) {
                (value, Some(unchanged)) if is_placeholder(value) => {
                    unchanged.resize(columns.len(), 0);
                    unchanged[id] = 1;
                    write_cell(out, id, Cell::Null);
                }
                (value, _) => write_column(value, id, column, out)?,
            }
        }
        Ok(())
    }
}

/// The primary key of a row; or of a record's key, which may be the one column's bare value.
fn key_of(value: &Value<'_>, key: &Schema) -> Result<Vec<u8>> {
    let mut row = Vec::new();
    begin_row(&mut row, key.columns.len());
    for (id, column) in key.columns.iter().enumerate() {
        let is_bare = key.columns.len() == 1 && !matches!(value, Value::Struct(..));
        let own = if is_bare { Some(value) } else { find_member(value, column, &key.columns) };
        write_column(
            own.ok_or_else(|| format!("it has no field `{}`", column.name))?,
            id,
            column,
            &mut row,
        )?;
    }
    key.check_row(&row).map(|()| row)
}

impl<'s> RowBinder<'s> {
    pub fn new(schema: &'s Schema) -> Self {
        let table = Table::of_rows(schema).map(|table| {
            let key = table.key_schema();
            (table, key)
        });
        Self { rows: Columns { schema, places: Vec::new() }, table }
    }

    /// Appends the row or the edit, checked.
    #[inline]
    pub fn write(&mut self, record: &Value<'_>, out: &mut Vec<u8>) -> Result {
        let start = out.len();
        if self.table.is_none() {
            self.rows.write(record, None, out)?;
            return self.rows.schema.check_row(&out[start..]);
        }
        let part = |name| record.get(name).filter(|part| !matches!(part, Value::Null));
        let word = |name| part(name).map(Value::text).transpose();
        if !is_envelope(|name| record.get(name).is_some(), self.rows.schema) {
            return match word("__deleted")?.as_deref() {
                Some(b"true") => self.write_delete(record, 0, out),
                _ => self.write_upsert(None, record, out),
            };
        }
        match (
            word("op")?.as_deref().unwrap_or_default(),
            part("before"),
            part("after"),
            &self.table,
        ) {
            (b"r" | b"c" | b"u", before, Some(after), _) => self.write_upsert(before, after, out),
            (b"d", Some(before), ..) => {
                let millis = if let Some(&Value::Integer(millis)) = record.at("source.ts_ms") {
                    millis
                } else {
                    0
                };
                self.write_delete(before, millis.max(0).unsigned_abs() / 1000, out)
            }
            (b"t", .., Some((table, _))) => table.write_rowless(Op::Sweep, 0, out),
            (b"m", .., Some((table, _))) => table.write_rowless(Op::Skip, 0, out),
            _ => bail!(
                "a change has the `op` `c`, `u` or `r` and a row `after`, or `d` and a row `before`"
            ),
        }
    }

    /// Appends the delete of a table's row, given that row or its key.
    pub fn write_delete(&self, row: &Value<'_>, time: u64, out: &mut Vec<u8>) -> Result {
        let (table, key) = self.table.as_ref().ok_or("only a table has deletes")?;
        table.write_delete(&key_of(row, key)?, time, out)
    }

    fn write_upsert(
        &mut self,
        before: Option<&Value<'_>>,
        after: &Value<'_>,
        out: &mut Vec<u8>,
    ) -> Result {
        let (table, key_schema) = self.table.as_ref().ok_or("only a table has upserts")?;
        let key = key_of(after, key_schema)?;
        // A row before that has no key says nothing, as the stored row is what counts.
        let old_key = before.and_then(|before| key_of(before, key_schema).ok());
        let moved_from = old_key.filter(|old| *old != key).unwrap_or_default();
        let mut write = || {
            let mut unchanged = Vec::new();
            let mut row = Vec::new();
            self.rows.write(after, Some(&mut unchanged), &mut row)?;
            let start = out.len();
            table.write_edit(
                &row,
                &Edit { unchanged: &unchanged, moved_from: &moved_from, ..Edit::default() },
                out,
            )?;
            table.check_edit(&out[start..])
        };
        write().at(|| format!("key {}", shorten(ReadableRow(key_schema, &key).to_string(), 200)))
    }
}
