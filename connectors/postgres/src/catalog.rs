//! What the server says of a table.

use flow_core::Result;
use postgres::GenericClient;

use super::columns::SqlType;
use super::database::classify;
use super::table_name::TableName;

pub struct Table {
    /// With its schema.
    pub name: TableName,
    pub columns: Vec<TableColumn>,
}

pub struct TableColumn {
    pub name: String,
    pub ty: SqlType,
    /// Its type as SQL spells it.
    pub type_name: String,
    pub is_required: bool,
    pub has_default: bool,
    pub is_generated: bool,
}

const SCHEMA: &str = "SELECT n.nspname::text FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace \
    WHERE c.oid = to_regclass($1)";

/// A domain counts as the type that it is made from.
const COLUMNS: &str = "SELECT a.attname::text, format_type(a.atttypid, a.atttypmod), \
        coalesce(b.typname, t.typname)::text, \
        CASE WHEN b.oid IS NULL THEN a.atttypmod ELSE t.typtypmod END, \
        ARRAY(SELECT enumlabel::text FROM pg_enum WHERE enumtypid = coalesce(b.oid, t.oid)), \
        a.attnotnull OR t.typnotnull, \
        a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL, \
        a.attgenerated <> '' \
    FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid LEFT JOIN pg_type b ON b.oid = t.typbasetype \
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum";

impl Table {
    /// `None` if there is no such table or view.
    pub fn find(client: &mut impl GenericClient, name: &TableName) -> Result<Option<Self>> {
        let sql_name = name.to_string();
        let Some(schema) = client.query_opt(SCHEMA, &[&sql_name]).map_err(classify)? else {
            return Ok(None);
        };
        let mut columns = Vec::new();
        for row in client.query(COLUMNS, &[&sql_name]).map_err(classify)? {
            columns.push(TableColumn {
                name: row.try_get(0)?,
                type_name: row.try_get(1)?,
                ty: SqlType::new(row.try_get(2)?, row.try_get(3)?, row.try_get(4)?),
                is_required: row.try_get(5)?,
                has_default: row.try_get(6)?,
                is_generated: row.try_get(7)?,
            });
        }
        let name = TableName { schema: Some(schema.try_get(0)?), name: name.name.clone() };
        Ok(Some(Self { name, columns }))
    }

    /// The column `name`, or else the one that an unquoted `name` would mean.
    pub fn column(&self, name: &str) -> Option<&TableColumn> {
        let named = |name: &str| self.columns.iter().find(|column| column.name == name);
        named(name).or_else(|| named(&name.to_lowercase()))
    }
}
