//! Names in SQL.

use std::fmt;

use flow_connector_api::Url;
use flow_core::{Result, bail};

/// PostgreSQL cuts a longer name short, in silence.
const MOST_BYTES: usize = 63;

/// It displays as SQL.
#[derive(Clone)]
pub struct TableName {
    pub schema: Option<String>,
    pub name: String,
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Quoted names, with commas between.
pub fn quoted_list<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    Vec::from_iter(names.into_iter().map(quoted)).join(", ")
}

pub fn check_name(name: &str) -> Result {
    if name.is_empty() || name.len() > MOST_BYTES || name.contains('\0') {
        bail!("{name:?} cannot be a name in PostgreSQL, which takes 1 to {MOST_BYTES} bytes");
    }
    Ok(())
}

impl TableName {
    /// The option `table`, as `NAME` or `SCHEMA.NAME`.
    pub fn of(url: &Url) -> Result<Self> {
        let Some(given) = url.option("table") else { bail!("name the table, with `?table=NAME`") };
        let (schema, name) =
            given.split_once('.').map_or((None, given), |(schema, name)| (Some(schema), name));
        schema.into_iter().chain([name]).try_for_each(check_name)?;
        Ok(Self { schema: schema.map(str::to_owned), name: name.to_owned() })
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(schema) = &self.schema {
            write!(f, "{}.", quoted(schema))?;
        }
        f.write_str(&quoted(&self.name))
    }
}
