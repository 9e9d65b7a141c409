//! A schema as a list of columns.

use super::Column;
use super::types::write_columns;

/// The columns of a stream, a key or a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// In the order of the row's values.
    pub columns: Vec<Column>,
}

impl Schema {
    /// Where the column `name` is.
    pub fn position(&self, name: &str) -> Option<usize> {
        self.columns.iter().position(|column| column.name == name)
    }

    /// The column `name`.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The columns' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|column| column.name.as_str())
    }

    /// The schema without its computed columns.
    pub fn plain(&self) -> Schema {
        self.columns.iter().filter(|column| column.expression.is_none()).cloned().collect()
    }
}

impl FromIterator<Column> for Schema {
    fn from_iter<I: IntoIterator<Item = Column>>(columns: I) -> Self {
        Self { columns: columns.into_iter().collect() }
    }
}

impl std::fmt::Display for Schema {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write_columns(f, &self.columns)
    }
}
