//! What a table has after some changes.

use std::collections::BTreeMap;

use flow_core::Result;
use flow_core::row::{Cell, Cells};
use flow_core::table::Table;

/// A value of a key, in the order that a person expects.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Ordered<'a> {
    Null,
    Number(i128),
    Bytes(&'a [u8]),
}

/// Its rows, in the order of their keys.
pub fn contents(table: &Table, changes: &[Vec<u8>]) -> Result<Vec<Vec<u8>>> {
    let mut rows = BTreeMap::new();
    for change in changes {
        let key = table.key.iter().map(|&position| {
            Ok(match Cells::at(change, position)? {
                Cell::String(bytes) | Cell::Any(bytes) | Cell::Composite(bytes) => {
                    Ordered::Bytes(bytes)
                }
                Cell::Bool(flag) => Ordered::Number(flag.into()),
                other => other.integer().map_or(Ordered::Null, Ordered::Number),
            })
        });
        let key = key.collect::<Result<Vec<_>>>()?;
        match table.read_change(change)?.after() {
            Some(row) => rows.insert(key, row.to_vec()),
            None => rows.remove(&key),
        };
    }
    Ok(rows.into_values().collect())
}
