//! A dynamic table that the pipeline needs.

use std::fmt;

use flow_core::Result;
use flow_core::record::RecordType;
use flow_core::schema::{Column, Schema, Type};
use flow_core::yson::{Map, Yson};
use flow_yt::RichPath;

pub struct Table {
    pub at: RichPath,
    /// Such as "the queue that `reader` reads".
    pub purpose: String,
    /// What an existing one is held to.
    pub layout: Layout,
    pub usage: Usage,
    /// What it is created with, the schema included.
    pub attributes: Map,
}

/// A table's columns.
#[derive(Clone, Default)]
pub struct Layout {
    /// Empty for a queue.
    pub key: Schema,
    pub values: Schema,
}

/// What the pipeline does with a table's values.
#[derive(Clone, Copy)]
pub enum Usage {
    /// Flow's own code knows each column.
    System,
    /// A stream's columns are copied by name.
    Stream { is_written: bool },
    /// They are the fields of a type.
    Record { record: &'static RecordType, is_written: bool },
    /// Nothing gives its columns, so it must exist. This says how to fix that.
    Unknown { fix: &'static str },
}

/// The columns that a cluster fills in a queue. A source takes its times from the first.
pub fn queue_columns() -> [Column; 2] {
    [("$timestamp", Type::Uint64), ("$cumulative_data_weight", Type::Int64)]
        .map(|(name, ty)| Column::new(name, ty.nullable()))
}

impl Layout {
    /// Reads a table's `@schema`.
    pub fn read(schema: &Yson) -> Result<Self> {
        let spelled = schema.as_list().unwrap_or_default().iter();
        let sorted = spelled.take_while(|column| {
            column.get("sort_order").is_some_and(|order| order.as_str().is_some())
        });
        let mut key = Schema::from_yson(schema)?;
        let values = Schema { columns: key.columns.split_off(sorted.count()) };
        Ok(Self { key, values })
    }

    /// `extras` adds to a column what only storage minds.
    pub fn spell(&self, extras: impl Fn(&str, &mut Map)) -> Yson {
        let all = self.key.columns.iter().chain(&self.values.columns);
        let spelled = Schema::from_iter(all.clone().cloned()).to_spec_yson();
        let columns = spelled.as_list().unwrap_or_default().iter().zip(all).enumerate();
        let columns = columns.map(|(position, (spelled, column))| {
            let mut spelled = spelled.as_map().cloned().unwrap_or_default();
            if position < self.key.columns.len() {
                spelled.insert("sort_order", "ascending");
            }
            extras(&column.name, &mut spelled);
            spelled
        });
        let is_sorted = !self.key.columns.is_empty();
        let attributes = Map::from_iter([("strict", true), ("unique_keys", is_sorted)]);
        Yson::Attributed(attributes, Box::new(columns.collect()))
    }
}

impl Table {
    pub fn new(at: RichPath, purpose: String, layout: Layout, usage: Usage) -> Self {
        let attributes =
            Map::from_iter([("dynamic", true.into()), ("schema", layout.spell(|_, _| {}))]);
        Self { at, purpose, layout, usage, attributes }
    }

    /// Adds attributes, given as YSON. Maps are merged.
    pub fn with(mut self, attributes: &str) -> Result<Self> {
        merge(&mut self.attributes, &flow_core::yson::from_slice(attributes.as_bytes())?);
        Ok(self)
    }
}

fn merge(into: &mut Map, from: &Map) {
    for (key, value) in from.iter() {
        match (into.get_or_insert(key, Yson::Entity), value) {
            (Yson::Map(into), Yson::Map(from)) => merge(into, from),
            (old, _) => *old = value.clone(),
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "table {}: {}", self.at, self.purpose)?;
        if let Usage::Unknown { fix } = self.usage {
            return writeln!(f, "    it is only checked; if it is missing, {fix}");
        }
        for (name, value) in self.attributes.iter() {
            let name = name.escape_ascii();
            match value {
                Yson::Attributed(attributes, columns) => {
                    writeln!(f, "    {name} {}", Yson::Map(attributes.clone()))?;
                    for column in columns.as_list().unwrap_or_default() {
                        writeln!(f, "        {column}")?;
                    }
                }
                _ => writeln!(f, "    {name} {value}")?,
            }
        }
        Ok(())
    }
}
