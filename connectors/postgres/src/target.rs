//! The table that a sink writes: making it, fitting rows to it, and the statements that load them.

use std::io::Write;

use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::Schema;
use flow_core::{Result, bail};
use postgres::Transaction;
use postgres::error::SqlState;

use super::catalog::Table;
use super::columns::{SqlType, type_for};
use super::copy_text::{NULL, write_value};
use super::database::classify;
use super::table_name::{TableName, check_name, quoted, quoted_list};

/// Where an upsert's rows go first. It is the session's own.
const STAGE: &str = "pg_temp.flow_stage";

pub fn create(
    transaction: &mut Transaction<'_>,
    name: &TableName,
    schema: &Schema,
    key: &[String],
) -> Result {
    let mut parts = Vec::new();
    for column in &schema.columns {
        check_name(&column.name)?;
        let nulls = if column.ty.is_optional() { "" } else { " NOT NULL" };
        parts.push(format!("{} {}{nulls}", quoted(&column.name), type_for(column)));
    }
    if !key.is_empty() {
        parts.push(format!("PRIMARY KEY ({})", quoted_list(key.iter().map(String::as_str))));
    }
    transaction
        .batch_execute(&format!("CREATE TABLE {name} ({})", parts.join(", ")))
        .map_err(classify)
}

/// A table, fitted to the columns of some rows.
pub struct Target {
    name: TableName,
    pub schema: Schema,
    /// By column of the rows.
    slots: Vec<Slot>,
}

struct Slot {
    /// The table's own spelling.
    name: String,
    ty: SqlType,
    is_required: bool,
    is_key: bool,
}

impl Target {
    /// Names every column that does not fit.
    pub fn fit(table: &Table, schema: &Schema, key: &[String]) -> Result<Self> {
        let mut slots = Vec::new();
        let mut misfits = Vec::new();
        for column in &schema.columns {
            let name = &column.name;
            match table.column(name) {
                None => misfits.push(format!(
                    "it has no column `{name}`, which could be {}",
                    type_for(column)
                )),
                Some(found) if found.is_generated => misfits.push(format!("`{name}` is generated")),
                Some(found) if !found.ty.takes(column) => misfits.push(format!(
                    "`{name}` is {}, which does not hold {} as {} would",
                    found.type_name,
                    column.ty.required(),
                    type_for(column)
                )),
                Some(found) => slots.push(Slot {
                    name: found.name.clone(),
                    ty: found.ty.clone(),
                    // A null is no key: its rows would pile up.
                    is_required: found.is_required || key.contains(name),
                    is_key: key.contains(name),
                }),
            }
        }
        let is_given = |name: &str| {
            schema.names().any(|own| table.column(own).is_some_and(|found| found.name == name))
        };
        for column in
            table.columns.iter().filter(|column| column.is_required && !column.has_default)
        {
            if !is_given(&column.name) {
                misfits.push(format!(
                    "`{}` needs a value, and the rows have no such column",
                    column.name
                ));
            }
        }
        let lacking = key.iter().filter(|name| schema.column(name).is_none());
        misfits.extend(lacking.map(|name| format!("the rows have no column `{name}` for its key")));
        if !misfits.is_empty() {
            bail!(
                "the table {} does not fit: {}; alter it, or name another",
                table.name,
                misfits.join("; ")
            );
        }
        Ok(Self { name: table.name.clone(), schema: schema.clone(), slots })
    }

    fn columns(&self, is_chosen: fn(&Slot) -> bool) -> String {
        quoted_list(self.slots.iter().filter(|slot| is_chosen(slot)).map(|slot| slot.name.as_str()))
    }

    pub fn upserts(&self) -> bool {
        self.slots.iter().any(|slot| slot.is_key)
    }

    /// Appends a row's line, and to `key` its key's values. An error says why the table cannot take it.
    pub fn write_row(&self, row: &[u8], line: &mut Vec<u8>, key: &mut Vec<u8>) -> Result {
        for ((column, slot), cell) in
            self.schema.columns.iter().zip(&self.slots).zip(Cells::new(row)?)
        {
            let start = line.len();
            match cell?.1 {
                Cell::Null | Cell::Any(b"#") if slot.is_required && slot.ty != SqlType::Json => {
                    bail!("column `{}` is null, and the table needs a value there", column.name)
                }
                cell if cell.is_null() && !slot.is_required => line.extend_from_slice(NULL),
                cell => write_value(column, cell, &slot.ty, line)
                    .at(|| format!("column `{}`", column.name))?,
            }
            line.push(b'\t');
            if slot.is_key {
                key.extend_from_slice(&line[start..]);
            }
        }
        line.pop();
        line.push(b'\n');
        Ok(())
    }

    /// Readies the session for [`load`](Self::load), which is tried with no rows, so that a missing
    /// right or index shows now.
    pub fn prepare(&self, transaction: &mut Transaction<'_>) -> Result {
        if self.upserts() {
            let Self { name, .. } = self;
            let stage = format!(
                "DROP TABLE IF EXISTS {STAGE}; \
                 CREATE TEMPORARY TABLE {STAGE} ON COMMIT DELETE ROWS AS SELECT {} FROM {name} WITH NO DATA",
                self.columns(|_| true)
            );
            transaction.batch_execute(&stage).map_err(classify)?;
        }
        self.load(transaction, std::iter::empty())
    }

    /// For an upsert, no two lines may have one key.
    pub fn load<'l>(
        &self,
        transaction: &mut Transaction<'_>,
        lines: impl Iterator<Item = &'l [u8]>,
    ) -> Result {
        let all = self.columns(|_| true);
        let first_stop = if self.upserts() { STAGE.to_owned() } else { self.name.to_string() };
        let mut copy = transaction
            .copy_in(&format!("COPY {first_stop} ({all}) FROM STDIN"))
            .map_err(classify)?;
        for text in lines {
            if let Err(error) = copy.write_all(text) {
                return Err(error.downcast().map_or_else(Into::into, classify));
            }
        }
        copy.finish().map_err(classify)?;
        if self.upserts() { self.merge(transaction) } else { Ok(()) }
    }

    /// Keys that differ for us may be equal for the server, as in `citext`, so the last of those is chosen there.
    fn merge(&self, transaction: &mut Transaction<'_>) -> Result {
        let all = self.columns(|_| true);
        let key = self.columns(|slot| slot.is_key);
        let values = self.slots.iter().filter(|slot| !slot.is_key).map(|slot| quoted(&slot.name));
        let updates = Vec::from_iter(values.map(|name| format!("{name} = excluded.{name}")));
        let action = if updates.is_empty() {
            "NOTHING".to_owned()
        } else {
            format!("UPDATE SET {}", updates.join(", "))
        };
        let statement = format!(
            "INSERT INTO {} ({all}) OVERRIDING SYSTEM VALUE \
             SELECT DISTINCT ON ({key}) {all} FROM {STAGE} ORDER BY {key}, ctid DESC \
             ON CONFLICT ({key}) DO {action}",
            self.name
        );
        match transaction.batch_execute(&statement) {
            Err(error) if error.code() == Some(&SqlState::INVALID_COLUMN_REFERENCE) => {
                bail!(
                    "the table {} does not fit: it has no primary key or unique index on ({key}); add one",
                    self.name
                )
            }
            outcome => outcome.map_err(classify),
        }
    }
}
