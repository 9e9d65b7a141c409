//! One record to one edit of a table.

use std::collections::BTreeMap;

use flow_core::error::Place;
use flow_core::schema::{ReadableRow, Schema, Type};
use flow_core::table::{Edit, Op, Table};
use flow_core::wording::shorten;
use flow_core::{Error, Result};
use serde_json::value::RawValue;

use super::connect::{Described, has_placeholder, is_placeholder};
use super::envelope::{Action, Envelope};
use crate::{Dialect, RowParser};

const NO_SCHEMA: &str = "with no schema, Debezium does not say what a decimal's bytes or a time's number mean; \
    turn `schemas.enable` on, or set `decimal.handling.mode=string` and give times a `unit`";

/// Parses records into a table's edits, or into plain rows, which are upserts.
pub struct ChangeParser<'t> {
    table: &'t Table,
    whole: RowParser<'t>,
    partial: RowParser<'t>,
    key: RowParser<'t>,
    key_schema: &'t Schema,
    has_bytes: bool,
    /// The last schema that a record came with, as it was written and as it was read.
    described: (String, Described),
}

/// The columns that a [`ChangeParser`] borrows.
pub struct ChangeColumns {
    pub table: Table,
    partial: Schema,
    key: Schema,
}

impl ChangeColumns {
    /// `None` unless the rows are a table's.
    pub fn of(row: &Schema) -> Option<Self> {
        let table = Table::of_rows(row)?;
        Some(Self { partial: table.partial_row(), key: table.key_schema(), table })
    }

    pub fn parser(&self) -> ChangeParser<'_> {
        let Self { table, partial, key } = self;
        ChangeParser {
            table,
            whole: RowParser::new(&table.row),
            partial: RowParser::new(partial),
            key: RowParser::new(key),
            key_schema: key,
            has_bytes: table
                .row
                .columns
                .iter()
                .any(|column| Described::assumed_for(column).is_some()),
            described: Default::default(),
        }
    }
}

impl ChangeParser<'_> {
    /// Appends the edit, checked against the table. Only JSON has envelopes.
    pub fn parse(&mut self, dialect: &Dialect, record: &[u8], out: &mut Vec<u8>) -> Result {
        if !dialect.is_json() {
            return self
                .whole
                .parse(dialect, record, out)
                .map_err(|error| self.with_key(error, dialect, record));
        }
        let envelope = Envelope::read(record, &self.table.row)?;
        match envelope.action {
            Action::Upsert { before, after } => {
                let outcome = self.upsert(&envelope, dialect, (before, after), out);
                outcome.map_err(|error| {
                    self.with_key(self.with_advice(error, &envelope), dialect, after)
                })
            }
            Action::Delete(row) => {
                self.table.write_delete(&self.key_of(&envelope, row)?, envelope.time(), out)
            }
            Action::Truncate => self.table.write_rowless(Op::Sweep, 0, out),
            Action::Nothing => self.table.write_rowless(Op::Skip, 0, out),
        }
    }

    /// Appends the delete of a key that is a JSON object, with or without a schema around it.
    pub fn parse_delete(&mut self, key: &[u8], time: u64, out: &mut Vec<u8>) -> Result {
        let envelope = Envelope::read(key, self.key_schema)?;
        let row = if let Action::Upsert { after, .. } = envelope.action { after } else { key };
        self.table.write_delete(&self.key_of(&envelope, row)?, time, out)
    }

    fn upsert(
        &mut self,
        envelope: &Envelope<'_>,
        dialect: &Dialect,
        (before, after): (Option<&[u8]>, &[u8]),
        out: &mut Vec<u8>,
    ) -> Result {
        let start = out.len();
        let mut unchanged = Vec::new();
        let restated = self.restate(envelope, after, &mut unchanged)?;
        let parser = if unchanged.is_empty() { &mut self.whole } else { &mut self.partial };
        parser.parse(dialect, restated.as_deref().unwrap_or(after), out)?;

        // A row before that has no key says nothing, as the stored row is what counts.
        let mut moved_from =
            before.and_then(|before| self.key_of(envelope, before).ok()).unwrap_or_default();
        if !moved_from.is_empty() {
            let mut key = Vec::with_capacity(moved_from.len());
            self.table.write_key(&out[start..], &mut key)?;
            moved_from.truncate(if key == moved_from { 0 } else { moved_from.len() });
        }
        if unchanged.is_empty() && moved_from.is_empty() {
            return Ok(());
        }
        let row = out.split_off(start);
        self.table.write_edit(
            &row,
            &Edit { unchanged: &unchanged, moved_from: &moved_from, ..Edit::default() },
            out,
        )?;
        self.table.check_edit(&out[start..])
    }

    fn key_of(&mut self, envelope: &Envelope<'_>, row: &[u8]) -> Result<Vec<u8>> {
        let restated = self.restate(envelope, row, &mut Vec::new())?;
        let mut key = Vec::new();
        self.key.parse(&Dialect::JsonMessage, restated.as_deref().unwrap_or(row), &mut key)?;
        Ok(key)
    }

    /// The row as plain JSON, if it is not that already. Values that are placeholders are left out,
    /// and marked in `unchanged`.
    #[inline]
    fn restate(
        &mut self,
        envelope: &Envelope<'_>,
        row: &[u8],
        unchanged: &mut Vec<u8>,
    ) -> Result<Option<Vec<u8>>> {
        let is_of_debezium = envelope.source.is_some();
        if envelope.schema.is_none() && !(is_of_debezium && self.has_bytes) && !has_placeholder(row)
        {
            return Ok(None);
        }
        if let Some(schema) = envelope.schema.filter(|schema| schema.get() != self.described.0) {
            self.described = (
                schema.get().to_owned(),
                serde_json::from_str(schema.get()).at(|| "its `schema`")?,
            );
        }
        let described = envelope.schema.map(|_| &self.described.1);
        let described = described
            .and_then(|all| if envelope.has_op() { all.field("after") } else { Some(all) });

        let mut values: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(row)?;
        for (position, column) in self.table.row.columns.iter().enumerate() {
            let wanted = column.hints.from.as_ref().unwrap_or(&column.name);
            let in_any_case = || values.keys().find(|key| key.eq_ignore_ascii_case(wanted));
            let name =
                values.get_key_value(wanted).map(|(name, _)| name).or_else(in_any_case).cloned();
            let Some((name, value)) = name.and_then(|name| values.remove_entry(&name)) else {
                continue;
            };
            if is_placeholder(&value) {
                unchanged.resize(self.table.width(), 0);
                unchanged[position] = 1;
                continue;
            }
            let assumed =
                Described::assumed_for(column).filter(|_| is_of_debezium && described.is_none());
            let own = described.and_then(|row| row.field(&name)).or(assumed.as_ref());
            let restated = own.map(|own| own.restate(&value, &column.ty)).transpose();
            values.insert(
                name,
                restated.at(|| format!("column `{}`", column.name))?.flatten().unwrap_or(value),
            );
        }
        Ok(Some(serde_json::to_vec(&values)?))
    }

    #[cold]
    fn with_advice(&self, error: Error, envelope: &Envelope<'_>) -> Error {
        let text = error.to_string();
        let needs_schema = self.table.row.columns.iter().any(|column| {
            let is_encoded = matches!(column.ty.required(), Type::Decimal { .. })
                || column.ty.time_scale().is_some();
            is_encoded && text.starts_with(&format!("column `{}`", column.name))
        });
        match needs_schema && envelope.source.is_some() && envelope.schema.is_none() {
            true => Error::new(error.kind(), format!("{text} ({NO_SCHEMA})")),
            false => error,
        }
    }

    /// Names the key, if that at least can be read.
    #[cold]
    fn with_key(&mut self, error: Error, dialect: &Dialect, row: &[u8]) -> Error {
        let mut key = Vec::new();
        match dialect {
            Dialect::Delimited(_) | Dialect::Text(_) => error,
            _ if self.key.parse(dialect, row, &mut key).is_err() => error,
            _ => error.context(format!(
                "key {}",
                shorten(ReadableRow(self.key_schema, &key).to_string(), 200)
            )),
        }
    }
}
