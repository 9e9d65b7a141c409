//! The table that a sink writes: making it, fitting rows to it, and the statements that load them.

use flow_core::error::Place;
use flow_core::row::{Cell, Cells};
use flow_core::schema::{Column, Schema};
use flow_core::{Result, bail};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::catalog::Table;
use super::columns::{Fit, SqlType, type_for};
use super::connection::Connection;
use super::copy_text::{NULL, values_of, write_value};
use super::errors::Refusal;
use super::table_name::{TableName, check_name, quoted, quoted_list};

pub fn create(
    connection: &Connection,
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
    connection.run(&format!("CREATE TABLE {name} ({})", parts.join(", ")))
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
    cast: String,
    is_required: bool,
    is_key: bool,
}

impl Slot {
    /// Appends a value and a tab.
    #[inline]
    fn write(&self, column: &Column, cell: Cell<'_>, out: &mut Vec<u8>) -> Result {
        match cell {
            Cell::Null | Cell::Any(b"#") if self.is_required && self.ty != SqlType::Json => {
                bail!("column `{}` is null, and the table needs a value there", column.name)
            }
            cell if cell.is_null() && !self.is_required => out.extend_from_slice(NULL),
            cell => write_value(column, cell, &self.ty, out)
                .at(|| format!("column `{}`", column.name))?,
        }
        out.push(b'\t');
        Ok(())
    }
}

/// Runs a statement whose values are the first `width` columns of some lines, each as an array of text.
fn run_on_arrays<'l>(
    connection: &Connection,
    statement: &str,
    width: usize,
    lines: impl Iterator<Item = &'l [u8]>,
) -> Result {
    let mut arrays = vec![Vec::new(); width];
    for line in lines {
        for (array, value) in arrays.iter_mut().zip(values_of(line)) {
            array.push(value?);
        }
    }
    let values = Vec::from_iter(arrays.iter().map(|array| array as &(dyn ToSql + Sync)));
    connection.query(statement, &values).map(drop)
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
                Some(found) if found.ty.fit(&column.ty) == Fit::Never => misfits.push(format!(
                    "`{name}` is {}, which does not hold {} as {} would",
                    found.type_name,
                    column.ty.required(),
                    type_for(column)
                )),
                Some(found) if found.ty.fit(&column.ty) == Fit::Rounded && key.contains(name) => misfits.push(format!(
                    "the key's `{name}` is {}, which would round keys that differ into one, as {} would not",
                    found.type_name,
                    type_for(column)
                )),
                Some(found) if slots.iter().any(|slot: &Slot| slot.name == found.name) => {
                    misfits.push(format!("two of the rows' columns are its `{}`", found.name));
                }
                Some(found) => slots.push(Slot {
                    name: found.name.clone(),
                    ty: found.ty.clone(),
                    cast: found.cast.clone(),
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
            slot.write(column, cell?.1, line)?;
            if slot.is_key {
                key.extend_from_slice(&line[start..]);
            }
        }
        line.pop();
        line.push(b'\n');
        Ok(())
    }

    /// The same for its key alone.
    pub fn write_key(&self, row: &[u8], key: &mut Vec<u8>) -> Result {
        let all = self.schema.columns.iter().zip(&self.slots).zip(Cells::new(row)?);
        all.filter(|((_, slot), _)| slot.is_key)
            .try_for_each(|((column, slot), cell)| slot.write(column, cell?.1, key))
    }

    /// Deletes the rows of these keys. With none, it shows a missing right.
    pub fn delete(&self, connection: &Connection, keys: &[&[u8]]) -> Result {
        let slots = Vec::from_iter((1..).zip(self.slots.iter().filter(|slot| slot.is_key)));
        let list = |separator, item: fn(&(usize, &Slot)) -> String| {
            Vec::from_iter(slots.iter().map(item)).join(separator)
        };
        let statement = format!(
            "DELETE FROM {} AS own USING unnest({}) AS given ({}) WHERE {}",
            self.name,
            list(", ", |(number, _)| format!("${number}::text[]")),
            list(", ", |(number, _)| format!("c{number}")),
            list(" AND ", |(number, slot)| format!(
                "own.{} = given.c{number}::{}",
                quoted(&slot.name),
                slot.cast
            )),
        );
        run_on_arrays(connection, &statement, slots.len(), keys.iter().copied())
    }

    /// Adds lines, or upserts them in their order. With none, it shows a missing right or index.
    pub fn load(&self, connection: &Connection, lines: &[u8]) -> Result {
        if self.upserts() {
            return self.upsert(connection, lines);
        }
        connection
            .copy_in(&format!("COPY {} ({}) FROM STDIN", self.name, self.columns(|_| true)), lines)
    }

    /// The rows go as an array of text for each column. A temporary table would never be vacuumed.
    fn upsert(&self, connection: &Connection, lines: &[u8]) -> Result {
        let lines = lines.split_inclusive(|&byte| byte == b'\n');
        match run_on_arrays(connection, &self.upsert_statement(), self.slots.len(), lines) {
            Err(error)
                if Refusal::of(&error)
                    .is_some_and(|it| it.is(&SqlState::INVALID_COLUMN_REFERENCE)) =>
            {
                bail!(
                    "the table {} does not fit: it has no primary key or unique index on ({}); add one",
                    self.name,
                    self.columns(|slot| slot.is_key)
                )
            }
            outcome => outcome,
        }
    }

    /// Keys that differ for us may be equal for the server, as in `citext`, so the last of those is chosen there.
    fn upsert_statement(&self) -> String {
        let list = |is_chosen: fn(&Slot) -> bool, item: fn(usize, &Slot) -> String| {
            let chosen = (1..).zip(&self.slots).filter(|(_, slot)| is_chosen(slot));
            Vec::from_iter(chosen.map(|(number, slot)| item(number, slot))).join(", ")
        };
        let arrays = list(|_| true, |number, _| format!("${number}::text[]"));
        let names = list(|_| true, |number, _| format!("c{number}"));
        let casts = list(|_| true, |number, slot| format!("c{number}::{} AS c{number}", slot.cast));
        let key = list(|slot| slot.is_key, |number, _| format!("c{number}"));
        let updates =
            list(|slot| !slot.is_key, |_, slot| format!("{0} = excluded.{0}", quoted(&slot.name)));
        let action =
            if updates.is_empty() { "NOTHING".to_owned() } else { format!("UPDATE SET {updates}") };
        format!(
            "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT DISTINCT ON ({key}) {names} \
             FROM (SELECT {casts}, place FROM unnest({arrays}) WITH ORDINALITY AS given ({names}, place)) AS typed \
             ORDER BY {key}, place DESC ON CONFLICT ({}) DO {action}",
            self.name,
            self.columns(|_| true),
            self.columns(|slot| slot.is_key)
        )
    }
}
