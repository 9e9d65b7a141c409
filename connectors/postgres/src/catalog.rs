//! What the server says of a table.

use flow_core::{Result, bail};

use super::columns::SqlType;
use super::connection::Connection;
use super::table_name::{GivenName, TableName};

pub struct Table {
    /// With its schema.
    pub name: TableName,
    /// Another table of the same name has another.
    pub id: u32,
    /// Whether a crash of the server empties it, or one of its partitions.
    pub is_unlogged: bool,
    pub columns: Vec<TableColumn>,
}

pub struct TableColumn {
    pub name: String,
    pub ty: SqlType,
    /// What follows `::` to read text as its type. It has no length, which a cast would cut text to.
    pub cast: String,
    /// Its type as SQL spells it.
    pub type_name: String,
    pub is_required: bool,
    pub has_default: bool,
    pub is_generated: bool,
}

const TABLE: &str = "SELECT n.nspname::text, c.oid, \
        c.relpersistence = 'u' OR EXISTS (SELECT FROM pg_partition_tree(c.oid) t \
            JOIN pg_class p ON p.oid = t.relid WHERE p.relpersistence = 'u') \
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = to_regclass($1)";

/// A domain counts as the type that it is made from.
const COLUMNS: &str = "SELECT a.attname::text AS name, format_type(a.atttypid, a.atttypmod) AS type_name, \
        b.typname::text AS base, item.typname::text AS item, \
        CASE WHEN b.oid = t.oid THEN a.atttypmod ELSE t.typtypmod END AS modifier, \
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = b.oid) AS labels, \
        format_type(b.oid, -1) || coalesce(' COLLATE ' || c.collnamespace::regnamespace::text \
            || '.' || quote_ident(c.collname), '') AS cast, \
        a.attnotnull OR t.typnotnull AS is_required, \
        a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL AS has_default, \
        a.attgenerated <> '' AS is_generated \
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid \
        JOIN pg_type b ON b.oid = coalesce(nullif(t.typbasetype, 0), t.oid) \
        LEFT JOIN pg_type item ON item.oid = b.typelem AND b.typcategory = 'A' \
        LEFT JOIN pg_collation c ON c.oid = a.attcollation AND NOT c.collisdeterministic \
    WHERE a.attrelid = $1 AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

/// The id of the table that has a name now.
pub fn id_of(connection: &Connection, name: &TableName) -> Result<Option<u32>> {
    let rows = connection.query("SELECT to_regclass($1)::oid", &[&name.to_string()])?;
    Ok(rows.first().map(|row| row.try_get(0)).transpose()?.flatten())
}

impl Table {
    /// The table or view that SQL would mean, or else the one that has the name as it was typed.
    pub fn find(connection: &Connection, given: &GivenName) -> Result<Option<Self>> {
        let GivenName { as_typed, as_sql } = given;
        let by_sql = Self::named(connection, as_sql)?;
        if as_typed == as_sql {
            return Ok(by_sql);
        }
        match (by_sql, Self::named(connection, as_typed)?) {
            (Some(_), Some(_)) => bail!(
                "there are both {as_sql} and {as_typed}; write the name in lower case, or in double quotes"
            ),
            (by_sql, as_typed) => Ok(by_sql.or(as_typed)),
        }
    }

    fn named(connection: &Connection, name: &TableName) -> Result<Option<Self>> {
        let Some(table) = connection.query(TABLE, &[&name.to_string()])?.pop() else {
            return Ok(None);
        };
        let id: u32 = table.try_get(1)?;
        let mut columns = Vec::new();
        for row in connection.query(COLUMNS, &[&id])? {
            let modifier = row.try_get("modifier")?;
            columns.push(TableColumn {
                name: row.try_get("name")?,
                ty: match row.try_get("item")? {
                    Some(item) => {
                        SqlType::Array(Box::new(SqlType::new(item, modifier, Vec::new())))
                    }
                    None => SqlType::new(row.try_get("base")?, modifier, row.try_get("labels")?),
                },
                cast: row.try_get("cast")?,
                type_name: row.try_get("type_name")?,
                is_required: row.try_get("is_required")?,
                has_default: row.try_get("has_default")?,
                is_generated: row.try_get("is_generated")?,
            });
        }
        let name = TableName { schema: Some(table.try_get(0)?), name: name.name.clone() };
        Ok(Some(Self { name, id, is_unlogged: table.try_get(2)?, columns }))
    }

    /// The column `name`; or the one that an unquoted `name` would mean; or the only one that has it
    /// in another letter case.
    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        let named = |name: &str| self.columns.iter().find(|column| column.name == name);
        named(name).or_else(|| named(&name.to_lowercase())).or_else(|| {
            let mut alike =
                self.columns.iter().filter(|column| column.name.eq_ignore_ascii_case(name));
            alike.next().filter(|_| alike.next().is_none())
        })
    }
}
