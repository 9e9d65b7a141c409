//! Names in SQL.

use std::fmt;

use flow_connector_api::Url;
use flow_core::{Result, bail};

/// PostgreSQL cuts a longer name short, in silence.
const MOST_BYTES: usize = 63;

/// It displays as SQL.
#[derive(Clone, PartialEq)]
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

/// The option `table`, as `NAME` or `SCHEMA.NAME`. It displays as it was typed.
#[derive(Clone)]
pub struct GivenName {
    /// In the letter case that it was typed in.
    pub as_typed: TableName,
    /// As SQL reads it: a plain word without quotes is in lower case.
    pub as_sql: TableName,
}

/// The first name of a path, as typed and as SQL reads it, and what follows its dot.
fn first_name(path: &str) -> ([String; 2], Option<&str>) {
    if let Some(rest) = path.strip_prefix('"') {
        let mut ends = rest.match_indices('"').map(|(at, _)| rest.split_at(at));
        let is_end = |(inner, after): &(&str, &str)| {
            !inner.replace("\"\"", "").contains('"') && (*after == "\"" || after.starts_with("\"."))
        };
        if let Some((inner, after)) = ends.find(is_end) {
            let name = inner.replace("\"\"", "\"");
            return ([name.clone(), name], after.strip_prefix("\"."));
        }
    }
    let (name, rest) = path.split_once('.').map_or((path, None), |(name, rest)| (name, Some(rest)));
    let is_word = name.chars().all(|c| c.is_alphanumeric() || "_$".contains(c));
    ([name.to_owned(), if is_word { name.to_ascii_lowercase() } else { name.to_owned() }], rest)
}

impl GivenName {
    pub fn of(url: &Url) -> Result<Self> {
        let Some(given) = url.option("table") else { bail!("name the table, with `?table=NAME`") };
        Self::parse(given)
    }

    fn parse(given: &str) -> Result<Self> {
        let (schemas, names) = match first_name(given) {
            (names, None) => (None, names),
            (schemas, Some(rest)) => match first_name(rest) {
                (names, None) => (Some(schemas), names),
                _ => (Some(schemas), [rest.to_owned(), rest.to_owned()]),
            },
        };
        schemas.iter().flatten().chain(&names).try_for_each(|name| check_name(name))?;
        let [as_typed, as_sql] = [0, 1].map(|way| TableName {
            schema: schemas.as_ref().map(|schemas| schemas[way].clone()),
            name: names[way].clone(),
        });
        Ok(Self { as_typed, as_sql })
    }
}

impl fmt::Display for GivenName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_typed.fmt(f)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_words_are_folded() {
        let as_sql = |given| GivenName::parse(given).unwrap().as_sql.to_string();
        assert_eq!(as_sql("Sales.PageViews"), r#""sales"."pageviews""#);
        assert_eq!(as_sql(r#""A.b"."Say ""Hi""""#), r#""A.b"."Say ""Hi""""#);
        assert_eq!(as_sql("Page Views"), r#""Page Views""#);
    }
}
