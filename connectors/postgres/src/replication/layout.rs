//! What the catalog says of a table that is followed. The log says nothing when that changes.

use flow_core::schema::{Column, TimeScale};
use flow_core::table::Table as Rows;
use flow_core::wording::list;
use flow_core::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::catalog::Table;
use crate::connection::Connection;
use crate::table_name::{quoted, quoted_list};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub id: u32,
    /// As SQL, with its schema.
    pub name: String,
    /// For each of the input's columns.
    pub columns: Vec<SourceColumn>,
    /// The tables that hold its rows: itself, or its partitions.
    pub leaves: Vec<Leaf>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SourceColumn {
    pub name: String,
    /// One that is dropped and added again has another.
    number: i16,
    pub type_id: u32,
    /// With what it rounds values to, but not a length, which changes no value.
    type_name: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Leaf {
    pub id: u32,
    /// Whether it may have had rows before it became a partition.
    was_attached: bool,
}

/// How a table differs from what it was.
pub enum Difference {
    None,
    /// Rows have come or gone with a partition, which the log does not tell of.
    Partitions,
    /// In words.
    Breaking(String),
}

/// None of these takes a lock on the table, so they never wait for its writers.
const COLUMNS: &str = "SELECT attname::text, attnum, atttypid, \
    format_type(atttypid, CASE WHEN atttypid = 'varchar'::regtype THEN NULL ELSE atttypmod END) \
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped";
const TREE: &str = "WITH RECURSIVE tree (id, was_attached) AS (SELECT $1::oid, false UNION ALL \
        SELECT i.inhrelid, tree.was_attached OR NOT (i.xmin = t.xmin) FROM tree JOIN pg_inherits i ON i.inhparent = tree.id \
        JOIN pg_type t ON t.typrelid = i.inhrelid) \
    SELECT c.oid, was_attached, c.relkind::text, c.relispartition, c.relreplident::text, c.oid::regclass::text \
    FROM tree JOIN pg_class c ON c.oid = tree.id ORDER BY c.oid";
const KEYS: &str = "SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid \
        AND attnum = ANY ((indkey::int2[])[0:indnkeyatts - 1])), indisprimary, indisreplident, \
        indisprimary OR NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = indrelid AND attnum = ANY (indkey::int2[]) AND NOT attnotnull) \
    FROM pg_index WHERE indrelid = $1 AND indisunique AND indisvalid AND indimmediate AND indpred IS NULL AND indexprs IS NULL";

impl Layout {
    /// Refuses a table whose changes could not be followed, or whose writers would fail if they were.
    pub fn of(connection: &Connection, table: &Table, rows: &Rows) -> Result<Self> {
        let mut names = Vec::new();
        for column in &rows.row.columns {
            let name = column.hints.from.as_ref().unwrap_or(&column.name);
            match table.column(name) {
                None => bail!("it has no column `{name}`; add it, or take the field out"),
                Some(found) if found.is_generated => {
                    bail!(
                        "`{name}` is generated, so its changes are not sent; take the field out, and compute it in a `map`"
                    )
                }
                Some(found) => names.push(found.name.as_str()),
            }
        }
        check_tree(
            connection,
            table,
            &Vec::from_iter(rows.key.iter().map(|&position| names[position])),
        )?;
        let layout = Self::read(connection, table.id, &table.name.to_string(), &names)??;
        rows.row.columns.iter().zip(&layout.columns).try_for_each(check_precision)?;
        Ok(layout)
    }

    /// The inner error is a column that is missing, in words.
    fn read(
        connection: &Connection,
        id: u32,
        name: &str,
        wanted: &[&str],
    ) -> Result<Result<Self, String>> {
        let found = connection.query(COLUMNS, &[&id])?;
        let mut columns = Vec::new();
        for &name in wanted {
            let Some(row) =
                found.iter().find(|row| row.try_get(0).is_ok_and(|own: &str| own == name))
            else {
                return Ok(Err(format!("its column `{name}` was dropped or renamed")));
            };
            columns.push(SourceColumn {
                name: name.to_owned(),
                number: row.try_get(1)?,
                type_id: row.try_get(2)?,
                type_name: row.try_get(3)?,
            });
        }
        let mut leaves = Vec::new();
        for row in connection.query(TREE, &[&id])? {
            if row.try_get::<_, &str>(2)? != "p" {
                leaves.push(Leaf { id: row.try_get(0)?, was_attached: row.try_get(1)? });
            }
        }
        Ok(Ok(Self { id, name: name.to_owned(), columns, leaves }))
    }

    /// Takes in the partitions that have been created since, unless more than that has changed.
    pub fn refresh(&mut self, connection: &Connection) -> Result<Difference> {
        let id = connection.query("SELECT to_regclass($1)::oid", &[&self.name])?.pop();
        if id.map(|row| row.try_get(0)).transpose()? != Some(Some(self.id)) {
            return Ok(Difference::Breaking("it was dropped, renamed or replaced".to_owned()));
        }
        let names = Vec::from_iter(self.columns.iter().map(|column| column.name.as_str()));
        Ok(match Self::read(connection, self.id, &self.name, &names)? {
            Ok(now) => self.take(now),
            Err(problem) => Difference::Breaking(problem),
        })
    }

    /// The same, given how it is now.
    pub fn take(&mut self, now: Self) -> Difference {
        if now.id != self.id {
            return Difference::Breaking(format!(
                "it is not the table {} that was read so far",
                self.name
            ));
        }
        if let Some((old, new)) =
            self.columns.iter().zip(&now.columns).find(|(old, new)| old != new)
        {
            return Difference::Breaking(match old.number == new.number {
                true => format!(
                    "its column `{}` was {}, and is now {}",
                    old.name, old.type_name, new.type_name
                ),
                false => format!("its column `{}` was dropped, and is now another", old.name),
            });
        }
        let has_lost = self.leaves.iter().any(|old| !now.has_leaf(old.id));
        if has_lost || now.leaves.iter().any(|new| new.was_attached && !self.has_leaf(new.id)) {
            return Difference::Partitions;
        }
        *self = now;
        Difference::None
    }

    pub fn has_leaf(&self, id: u32) -> bool {
        self.leaves.binary_search_by_key(&id, |leaf| leaf.id).is_ok()
    }

    pub fn copy_statement(&self) -> String {
        let columns = quoted_list(self.columns.iter().map(|column| column.name.as_str()));
        format!("COPY (SELECT {columns} FROM {}) TO STDOUT", self.name)
    }
}

/// A copy of a table must equal it, so a field may not cut fractions of a second off.
fn check_precision((field, column): (&Column, &SourceColumn)) -> Result {
    let has_fractions =
        column.type_name.starts_with("timestamp") && !column.type_name.contains("(0)");
    if has_fractions && field.ty.time_scale() == Some(TimeScale::Seconds) {
        bail!(
            "`{}` has fractions of a second, which a `Timestamp` would drop; make the field a `flow_runtime::jiff::Timestamp`",
            column.name
        );
    }
    Ok(())
}

/// A table with no replica identity refuses updates once it is published.
fn check_tree(connection: &Connection, table: &Table, key: &[&str]) -> Result {
    if table.is_unlogged {
        bail!(
            "it is unlogged, so its changes are not sent; run ALTER TABLE {} SET LOGGED",
            table.name
        );
    }
    let mut is_partitioned = false;
    for row in connection.query(TREE, &[&table.id])? {
        let id: u32 = row.try_get(0)?;
        let name: &str = row.try_get(5)?;
        match row.try_get(2)? {
            "r" | "p" if id != table.id && !row.try_get::<_, bool>(3)? => {
                bail!(
                    "{name} inherits from it, and keys are not unique across the two; follow each by itself"
                )
            }
            "r" => check_key(connection, (id, name), row.try_get(4)?, key)?,
            "p" => is_partitioned = true,
            _ => bail!(
                "{name} is no table, so it has no changes to follow; name its tables, or read it with --table"
            ),
        }
    }
    // A partition that is created later has the default identity.
    if is_partitioned {
        check_key(connection, (table.id, &table.name.to_string()), "d", key)?;
    }
    Ok(())
}

/// `identity` is the table's `relreplident`.
fn check_key(
    connection: &Connection,
    (id, name): (u32, &str),
    identity: &str,
    key: &[&str],
) -> Result {
    let mut is_unique = false;
    let mut is_sent = identity == "f";
    for index in connection.query(KEYS, &[&id])? {
        let columns: Vec<&str> = index.try_get(0)?;
        is_unique |= index.try_get(3)? && columns.iter().all(|column| key.contains(column));
        let is_identity =
            identity == "d" && index.try_get(1)? || identity == "i" && index.try_get(2)?;
        is_sent |= is_identity && key.iter().all(|column| columns.contains(column));
    }
    let columns = Vec::from_iter(key.iter().map(|column| quoted(column))).join(", ");
    if !is_unique {
        bail!(
            "nothing keeps {} unique in {name}; give the message that table's own `primary_key`, or run ALTER TABLE {name} ADD PRIMARY KEY ({columns})",
            list(key)
        );
    }
    if !is_sent {
        bail!(
            "the updates and deletes of {name} would not say which {} they had; run ALTER TABLE {name} REPLICA IDENTITY FULL",
            list(key)
        );
    }
    Ok(())
}
