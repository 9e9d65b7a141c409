//! Code that is given one value per key: that of a companion, and that whose calls are undone singly.

use flow_core::Result;
use flow_core::collections::fold;
use flow_core::operators::with_own_description;

use crate::plan::{Node, Owner};
use crate::store::{Snapshot, Store, page_key, page_table};

/// Moves into a node's values what an earlier run has kept apart: pages, and descriptions of inputs.
pub fn make_values_whole(node: &Node, store: &Store) -> Result {
    for table in node.tables.iter().filter(|table| table.owner == Owner::Itself) {
        let pages = page_table(&table.name);
        if store.len(&pages)? == 0 && table.input_descriptions.is_empty() {
            continue;
        }
        store.rewrite(&table.name, |key, root, commit| {
            let whole = fold(root, &mut |number| {
                let key = page_key(key, number);
                let page = store.get(&pages, &key)?;
                commit.table(&pages).replace(&key, page.as_ref().map(Vec::len), None);
                Ok(page)
            })?;
            let whole = with_own_description(&whole, &table.input_descriptions)?;
            if *whole != *root {
                commit.table(&table.name).replace(key, Some(root.len()), Some(&whole));
            }
            Ok(())
        })?;
    }
    Ok(())
}
