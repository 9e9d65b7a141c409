//! Code that is given one value per key: that of a companion, and that whose calls are undone singly.

use flow_core::Result;
use flow_core::collections::fold;

use crate::plan::{Node, Owner};
use crate::store::{Snapshot, Store, page_key, page_table};

/// Moves the pages of a node's collections into their roots, if an earlier run has kept any apart.
pub fn make_values_whole(node: &Node, store: &Store) -> Result {
    for table in node.tables.iter().filter(|table| table.owner == Owner::Itself) {
        let pages = page_table(&table.name);
        if store.len(&pages)? == 0 {
            continue;
        }
        store.rewrite(&table.name, |key, root, commit| {
            let whole = fold(root, &mut |number| {
                let key = page_key(key, number);
                let page = store.get(&pages, &key)?;
                commit.table(&pages).replace(&key, page.as_ref().map(Vec::len), None);
                Ok(page)
            })?;
            commit.table(&table.name).replace(key, Some(root.len()), Some(&whole));
            Ok(())
        })?;
    }
    Ok(())
}
