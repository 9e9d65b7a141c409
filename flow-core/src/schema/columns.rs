//! A schema as a list of columns.

use super::types::write_columns;
use super::{Column, Type};

/// The columns of a stream, a key or a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// In the order of the row's values.
    pub columns: Vec<Column>,
}

impl Schema {
    /// How far another format's types are followed to make columns of them. Deeper values are `any`.
    pub const MOST_DERIVED_DEPTH: usize = 12;
    /// The column for decimals whose format does not fix their scale.
    pub const ANY_DECIMAL: Type = Type::Decimal { precision: 28, scale: 9 };

    /// The columns for records of this type: a struct's members, or else one that is called `value`.
    pub fn of_records(ty: Type) -> Self {
        match ty.required() {
            Type::Struct(members) => Self { columns: members.clone() },
            _ => Self { columns: vec![Column::new("value", ty)] },
        }
    }

    /// If these are the columns of Debezium's envelope, those of its rows.
    pub fn envelope_row(&self) -> Option<Self> {
        let after = self.column("op").and(self.column("before")).and(self.column("after"))?;
        Some(Self::of_records(after.ty.clone()))
    }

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
